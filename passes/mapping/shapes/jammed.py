"""Loops whose neighbouring points read the same cells, as a convolution's do.

A thread takes a small block of points, and runs their loops as one. Each operand is then loaded
once for all the points that use it, and every point keeps its own order.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from passes.algebra import poly as algebra
from passes.algebra.poly import poly, var
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Task
from passes.mapping.kernel.tiles import Span, none_in
from passes.mapping.looptree import (
    THREAD,
    For,
    If,
    Launch,
    Let,
    Node,
    Variant,
    repeat,
    walk,
    when,
)
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET
from passes.model.scop import affine

_ROWS = 4
"""A block has so many rows of threads."""
_LENGTH = 4
"""Points along each jammed axis."""
_FEWEST_THREADS = 1 << 15
_MOST_REGISTERS = TARGET.registers // 4
_LARGEST_BODY = 400


def jammed(task: Task) -> list[Node] | None:
    if not task.options.use_private:
        return None
    interior = task.sets.intersection(work.points for work in task.works)
    if interior.is_empty() or not (axes := [a for a in task.axes[1:] if _is_shared(task, a)]):
        return None
    control = [node for node in walk(program(task.works, interior)) if isinstance(node, For | If)]
    bound = {name for node in control for name in node.condition.names}
    bound |= {name for node in control if isinstance(node, For) for name in node.first.names}
    room = min(_MOST_REGISTERS // max(task.registers, 1), _LARGEST_BODY // task.size)
    axes = [each for each in axes if each not in bound][: (room >= _LENGTH) + (room >= _LENGTH**2)]
    if not axes:
        return None
    own = replace(task, axes=(task.axes[0], *axes, *(a for a in task.axes[1:] if a not in axes)))
    grid = Grid(own)
    blocks = grid.cut([TARGET.warp, _ROWS * _LENGTH, _LENGTH][: len(axes) + 1])
    spans = [Span(axis, var(f"{axis}_start"), _LENGTH) for axis in axes]
    own_copy = partial(task.at_point, [var(f"{axis}_offset") for axis in axes])
    first_copy = partial(task.at_point, [poly(0)] * len(axes))
    together = program(task.works, interior, own_copy)
    apart = program(task.works, task.launched, first_copy, unroll=1)
    body = [
        Let(task.axes[0], corner(task.axes[0]) + THREAD[0]),
        Let(str(spans[0].start), corner(axes[0]) + THREAD[1] * _LENGTH),
        *(Let(str(span.start), corner(span.name)) for span in spans[1:]),
        *when(
            none_in(task, interior.complement(), *spans),
            _jam(together, spans),
            _each_point(apart, spans, 1),
        ),
    ]
    buffers = (replace(b, shape=(*[_LENGTH] * len(axes), *b.shape)) for b in task.private)
    variant = Variant(0, grid.each_tile(body), tuple(buffers))
    launch = Launch(
        "jammed", blocks, (poly(TARGET.warp), poly(_ROWS), poly(1)), TARGET.warp * _ROWS, (variant,)
    )
    counts = [grid.count[axis] for axis in own.axes]
    is_wide = algebra.all_of(count >= 4 * _LENGTH for count in counts[: len(axes) + 1])
    is_large = algebra.product(counts) >= _FEWEST_THREADS * _LENGTH ** len(axes)
    return [*grid.setup, *when(is_wide & is_large, grid.launches(launch), general(task))]


def _is_shared(task: Task, axis: str) -> bool:
    """Whether a loop reads something that does not move along an axis."""
    return any(
        use.access.array in task.arrays
        and axis not in use.access.names
        and not use.access.names.isdisjoint(work.loops)
        for work in task.works
        for use in affine(work.reads)
    )


def _each_point(body: Iterable[Node], spans: Sequence[Span], unroll: int) -> list[Node]:
    nodes = list(body)
    for span in spans:
        offset = f"{span.name}_offset"
        point = Let(span.name, span.start + var(offset))
        nodes = [repeat(offset, span.length, [point, *nodes], unroll)]
    return nodes


def _jam(body: Iterable[Node], spans: Sequence[Span]) -> tuple[Node, ...]:
    """Moves the loops over the points inside all others."""
    result: list[Node] = []
    for node in body:
        if isinstance(node, For):
            result.append(replace(node, body=_jam(node.body, spans)))
        elif isinstance(node, If):
            result.append(If(node.condition, _jam(node.body, spans), _jam(node.otherwise, spans)))
        else:
            result += _each_point([node], spans, 0)
    return tuple(result)
