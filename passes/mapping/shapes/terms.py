"""Sums of costly terms at few points: forces between bodies, kernel densities, softmax rows.

One thread for each point would leave the device waiting on divisions and math calls. Here all of
a block's threads compute a chunk of terms, and one thread for each point then adds them in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.stages import CHUNK_START, Stages
from passes.mapping.kernel.task import Task, Work
from passes.mapping.kernel.tiles import Span
from passes.mapping.looptree import THREAD, Assign, Buffer, Launch, Let, Node, Variant, repeat, when
from passes.mapping.shapes.general import general
from passes.model import expr
from passes.model.arithmetic import is_division, is_library_call
from passes.model.expr import Access, Choice, Expr, Final

_THREADS = 128
_POINTS = 16
_CHUNK = 32
_MOST_TERMS = 10
_MOST_POINTS = 1 << 16
"""With more, a thread for each point keeps the device busy."""
_UNROLL = 8

_Path = tuple[tuple[Expr, bool], ...]
"""The choices that lead to a node: each condition, and whether it holds."""


def terms(task: Task) -> list[Node] | None:
    stages = Stages.of(task) if len(task.axes) == 1 and task.options.use_shared else None
    if stages is None or (stages.longest or _CHUNK) < _CHUNK:
        return None
    points = Span(task.axes[0], corner(task.axes[0]), _POINTS)
    found = _Terms(stages, points)
    sums = [found.taken_from(work) for work in stages.during]
    if len(found.buffers) > _MOST_TERMS or not any(map(_is_costly, expr.walk(*found.values))):
        return None
    sets, chunk = task.sets, Span(stages.loop, CHUNK_START, _CHUNK)
    sums = [replace(w, domain=w.domain.intersect(sets.where(chunk.condition))) for w in sums]
    is_along_points = any(
        task.is_contiguous(each, points.name) and stages.loop in each.names
        for each in stages.streamed
    )
    fast, slow = (points, chunk) if is_along_points else (chunk, points)

    def compute_terms(_: Poly) -> list[Node]:
        row = THREAD[0] // fast.length + var("pass") * (_THREADS // fast.length)
        body = [
            Let(fast.name, fast.start + THREAD[0] % fast.length),
            Let(slow.name, slow.start + row),
            *found.nodes(),
        ]
        return [repeat("pass", _POINTS * _CHUNK // _THREADS, body, 1)]

    def each_point(works: Sequence[Work]) -> list[Node]:
        body = program(works, task.launched, unroll=_UNROLL)
        return when(THREAD[0] < _POINTS, [Let(points.name, points.start + THREAD[0]), *body])

    body = [
        *each_point(stages.before),
        *stages.pipeline([points], _CHUNK, 1, compute_terms, lambda _: each_point(sums)),
        *each_point(stages.after),
    ]
    grid = Grid(task)
    blocks = grid.cut([_POINTS])
    variant = Variant(0, grid.each_tile(body), (*task.private, *found.buffers))
    launch = Launch("terms", blocks, (poly(_THREADS), poly(1), poly(1)), _THREADS, (variant,))
    is_suited = stages.is_as_long_as(_CHUNK) & (grid.count[points.name] <= _MOST_POINTS)
    return [*grid.setup, *when(is_suited, grid.launches(launch), general(task))]


def _is_costly(node: Expr) -> bool:
    return isinstance(node, Final) or is_division(node) or is_library_call(node)


class _Terms:
    """The largest expressions that no earlier iteration has a hand in."""

    def __init__(self, stages: Stages, points: Span) -> None:
        self._stages, self._task = stages, stages.task
        self._written = {work.target.array for work in stages.task.works}
        self._subscripts = var(points.name) - points.start, var(stages.loop) - CHUNK_START
        self._found: list[tuple[Expr, Access, list[Work]]] = []

    @property
    def values(self) -> list[Expr]:
        return [value for value, _, _ in self._found]

    @property
    def buffers(self) -> list[Buffer]:
        shape = (_POINTS, _CHUNK + 1)
        return [Buffer(cell.array, True, cell.align, shape) for _, cell, _ in self._found]

    def nodes(self) -> list[Node]:
        """Terms with one domain stay together, so that LLVM computes their common parts once."""
        sets, groups = self._task.sets, dict[algebra.Condition, list[Node]]()
        for value, cell, users in self._found:
            is_needed = sets.condition(sets.union(w.domain for w in users), self._task.launched)
            groups.setdefault(is_needed, []).append(Assign(cell, value))
        return [node for condition, body in groups.items() for node in when(condition, body)]

    def taken_from(self, work: Work) -> Work:
        """The work, reading its terms from shared memory."""
        carried: set[Expr] = set()
        for node in expr.walk(work.guard, work.value):
            if self._is_state(node) or not carried.isdisjoint(node.operands):
                carried.add(node)
        done: dict[tuple[Expr, _Path], Expr] = {}

        def change(node: Expr, path: _Path) -> Expr:
            if (node, path) not in done:
                done[node, path] = changed(node, path)
            return done[node, path]

        def changed(node: Expr, path: _Path) -> Expr:
            if node not in carried:
                return self._term(node, path, work)
            if isinstance(node, Final):
                return node
            if not isinstance(node, Choice):
                return replace(node, operands=tuple(change(e, path) for e in node.operands))
            test, *sides = node.operands
            if test not in carried:
                sides = [change(e, (*path, (test, n == 0))) for n, e in enumerate(sides)]
            return replace(node, operands=(change(test, path), *sides))

        if work.guard is None:
            return replace(work, value=change(work.value, ()))
        value = work.value if work.guard in carried else change(work.value, ((work.guard, True),))
        return replace(work, value=value, guard=change(work.guard, ()))

    def _is_state(self, node: Expr) -> bool:
        if not isinstance(node, expr.Load):
            return False
        return node.access.array in self._written and node.access not in self._stages.streamed

    def _term(self, node: Expr, path: _Path, user: Work) -> Expr:
        if isinstance(node, expr.Test) or self._stages.loop not in expr.names(node):
            return node
        for test, holds in reversed(path):
            unused = expr.constant(node.type, 0)
            node = Choice(node.type, (test, node, unused) if holds else (test, unused, node))
        known = next((each for each in self._found if expr.are_alike(each[0], node)), None)
        if known is None:
            name, size = f"term{len(self._found)}", scalar_bytes(node.type)
            self._found.append(known := (node, Access(name, self._subscripts, node.type, size), []))
        known[2].append(user)
        return expr.read(known[1])
