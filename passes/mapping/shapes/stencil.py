"""Time-stepped stencils in one or two dimensions, several steps to a launch.

A block loads a tile with a margin, steps it in shared memory, and stores the core, which the stale
rim has not reached. Neighbouring blocks compute the margins twice, and since they need each
other's old values, launches alternate between the arrays and a second buffer.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.storage import box
from passes.mapping.kernel.task import Task, Work
from passes.mapping.kernel.tiles import Span, none_in
from passes.mapping.looptree import (
    THREAD,
    Assign,
    Barrier,
    Buffer,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    copy,
    repeat,
    when,
)
from passes.mapping.shapes.sweeps import Margins, Sweeps
from passes.mapping.target import TARGET
from passes.model import expr
from passes.model.expr import Access, Placement

_THREADS = 256
_WIDTH = 64
_CELLS = {1: (4,), 2: (16, 12, 8, 6)}
"""For each number of dimensions, how many cells one thread may take."""
_LARGEST_MARGIN = {1: 256, 2: 16}
_MOST_REGISTERS = TARGET.registers * 9 // 32
_LARGEST_BODY = 160

_PASS, _PASSES = var("pass"), var("passes")
_EachCell = Callable[[Callable[[Poly], list[Node]]], list[Node]]


def stencil(
    tasks: Sequence[Task], time: str, first: Poly, last: Poly, steps: isl.Set
) -> tuple[list[Node], list[Scratch]] | None:
    """Takes the place of a whole host loop, which runs `time` from `first` to `last`."""
    options = tasks[0].options
    if (
        not (options.use_shared and options.use_private)
        or len(tasks[0].works[0].target.subscripts) not in _CELLS
    ):
        return None
    sweeps = Sweeps.of(tasks, time, steps)
    if sweeps is None or sweeps.task.size > _LARGEST_BODY:
        return None
    rank = len(sweeps.task.axes)
    most = _LARGEST_MARGIN[rank]
    depth = bisect_right(range(1, most), most, key=lambda n: max(map(sum, sweeps.margins(n))))
    if depth * len(tasks) < 4:
        return None
    seconds = {
        name: _second_buffer(sweeps, name) for name in sweeps.written if sweeps.is_carried(name)
    }
    places = {name: place for name, (_, place) in seconds.items()}
    kernels: dict[int, _Tiling] = {}
    for architecture in TARGET.variants():
        limit = architecture.most_shared_bytes
        choices = (_Tiling(sweeps, sweeps.margins(depth), cells, places) for cells in _CELLS[rank])
        chosen = next((each for each in choices if each.fits(limit)), None)
        if chosen is None:
            return None
        if all(chosen.cells > each.cells for each in kernels.values()):
            kernels[architecture.number] = chosen
    return _passes(sweeps, kernels, first, last, depth), [
        scratch for scratch, _ in seconds.values()
    ]


def _second_buffer(sweeps: Sweeps, name: str) -> tuple[Scratch, Placement]:
    own, task = sweeps.written[name], sweeps.task
    array = replace(
        task.arrays[name], name=f"second_{task.works[0].name}_{name}", base=None, is_local=True
    )
    return box(task.sets, array, [(sweeps.cells_written(name), own)], range(len(own.subscripts)))


def _passes(
    sweeps: Sweeps, kernels: dict[int, _Tiling], first: Poly, last: Poly, depth: int
) -> list[Node]:
    """An even number of launches ends in the program's arrays. Only the first may have no step."""
    grid, steps = Grid(sweeps.task), var("steps")
    blocks = grid.cut([*kernels.values()][-1].core)
    variants = [kernel.variant(architecture, grid) for architecture, kernel in kernels.items()]
    launch = Launch(
        "stencil", blocks, (poly(_THREADS), poly(1), poly(1)), _THREADS, tuple(variants), 2
    )
    each_pass = [
        Let("first_step", first + _PASS * steps // _PASSES),
        Let("step_count", first + (_PASS + 1) * steps // _PASSES - var("first_step")),
        *grid.launches(launch),
    ]
    return [
        *grid.setup,
        Let("steps", last - first + 1),
        Let(str(_PASSES), algebra.ceil_div(steps, 2 * depth) * 2),
        repeat(str(_PASS), _PASSES, each_pass),
    ]


@dataclass(frozen=True, eq=False)
class _Tiling:
    """In two dimensions a thread has a strip of rows, which it also keeps in registers."""

    sweeps: Sweeps
    margins: Margins
    cells: int
    seconds: dict[str, Placement]
    """Where each array that carries values from step to step has its second buffer."""

    @property
    def task(self) -> Task:
        return self.sweeps.task

    @cached_property
    def spans(self) -> list[Span]:
        """The tile along each subscript."""
        is_flat = len(self.task.axes) == 1
        lengths = [_THREADS * self.cells] if is_flat else [_THREADS // _WIDTH * self.cells, _WIDTH]
        parts = zip(self.task.axes[::-1], self.margins, lengths, strict=True)
        return [Span(name, corner(name) - low, length) for name, (low, _), length in parts]

    @property
    def core(self) -> list[int]:
        """The cells that a block stores along x, and along y."""
        return [span.length - sum(m) for span, m in zip(self.spans, self.margins, strict=True)][
            ::-1
        ]

    @cached_property
    def buffers(self) -> list[Buffer]:
        shape = tuple(
            span.length + sum(r) for span, r in zip(self.spans, self.sweeps.radius, strict=True)
        )
        return [
            buffer
            for name, own in self.sweeps.written.items()
            for buffer in (
                Buffer(f"tile_{name}", True, scalar_bytes(own.type), shape),
                Buffer(f"strip_{name}", False, scalar_bytes(own.type), (self.cells,)),
            )
        ]

    def fits(self, shared: int) -> bool:
        registers = (
            sum(max(each.cell, 4) * self.cells for each in self.buffers if not each.is_shared) // 4
        )
        return (
            sum(b.size for b in self.buffers if b.is_shared) <= shared
            and registers <= _MOST_REGISTERS
        )

    def variant(self, architecture: int, grid: Grid) -> Variant:
        task = self.task
        interior = task.launched
        for work in task.works:
            is_wide = not any(
                task.sets.is_determined(work.domain, var(a), task.hosts) for a in task.axes
            )
            # A sweep over one colour of a chessboard still has the whole board as its interior.
            hull = work.domain.remove_divs()
            if is_wide and not interior.intersect(hull).is_empty():
                interior = interior.intersect(hull)
        is_inside = none_in(task, interior.complement(), *self.spans)
        body = when(
            is_inside,
            self._body(interior, is_unrolled=True),
            self._body(task.launched, is_unrolled=False),
        )
        return Variant(architecture, grid.each_tile(body, *self.core[1:]), tuple(self.buffers))

    def _local(self, cell: Poly) -> list[Poly]:
        if len(self.spans) == 1:
            return [THREAD[0] + cell * _THREADS]
        return [THREAD[0] // _WIDTH * self.cells + cell, THREAD[0] % _WIDTH]

    def _point(self, cell: Poly) -> dict[str, Poly]:
        return {
            s.name: s.start + local for s, local in zip(self.spans, self._local(cell), strict=True)
        }

    def _shared(self, access: Access, cell: Poly) -> Access:
        parts = zip(self._local(cell), self.sweeps.offsets(access), self.sweeps.radius, strict=True)
        subscripts = tuple(local + offset + low for local, offset, (low, _) in parts)
        return Access(f"tile_{access.array}", subscripts, access.type, scalar_bytes(access.type))

    def _nearest(self, access: Access, cell: Poly) -> Access:
        """Where a thread finds a value: in its registers, if that is one of its own cells."""
        if access.array not in self.sweeps.written:
            return access
        *rows, column = self.sweeps.offsets(access)
        index = (cell + sum(rows)).constant
        if column or index is None or not 0 <= index < self.cells:
            return self._shared(access, cell)
        return Access(
            f"strip_{access.array}", (poly(index),), access.type, scalar_bytes(access.type)
        )

    def _body(self, known: isl.Set, *, is_unrolled: bool) -> list[Node]:
        def each_cell(action: Callable[[Poly], list[Node]]) -> list[Node]:
            if is_unrolled:
                return [node for cell in range(self.cells) for node in action(poly(cell))]
            return [repeat("cell", self.cells, action(var("cell")), 4)]

        def holds(where: isl.Set) -> Condition:
            is_apart = where.intersect(known).is_empty()
            return algebra.FALSE if is_apart else self.task.sets.condition(where, known)

        loads, stores, sweeps = [], [], []
        for name in self.sweeps.written:
            loads += self._load(name, holds, each_cell)
            stores += self._store(name, holds(self.sweeps.cells_written(name)), each_cell)
        for work in self.task.works:
            if (runs := holds(work.domain)) != algebra.FALSE:
                sweeps += [*each_cell(partial(self._sweep, work, runs)), Barrier()]
        time = Let(self.sweeps.time, var("first_step") + var("step"))
        return [
            *loads,
            Barrier(),
            repeat("step", var("step_count"), [time, *sweeps], 1),
            *stores,
            Barrier(),
        ]

    def _put(self, own: Access, cell: Poly, value: expr.Expr, statement: str = "") -> list[Node]:
        nearest, shared = self._nearest(own, cell), self._shared(own, cell)
        return [
            Assign(nearest, value, None, statement),
            *([] if nearest == shared else [copy(shared, nearest)]),
        ]

    def _sweep(self, work: Work, runs: Condition, cell: Poly) -> list[Node]:
        point = self._point(cell)
        value = expr.instantiate(work.value, point, lambda access: self._nearest(access, cell))
        return when(runs.substitute(point), self._put(work.target, cell, value, work.name))

    def _load(
        self, name: str, holds: Callable[[isl.Set], Condition], each_cell: _EachCell
    ) -> list[Node]:
        own, written = self.sweeps.written[name], self.sweeps.cells_written(name)

        def fetch(source: Access, where: isl.Set) -> list[Node]:
            needed = holds(where)
            if needed == algebra.FALSE:
                return []
            return each_cell(
                lambda cell: when(
                    needed.substitute(self._point(cell)),
                    self._put(own, cell, expr.read(source.substitute(self._point(cell)))),
                )
            )

        result = fetch(own, self.sweeps.cells_read(name).subtract(written).coalesce())
        if second := self.seconds.get(name):
            result += when((_PASS % 2).equals(0), fetch(own, written), fetch(second(own), written))
        return result

    def _store(self, name: str, is_written: Condition, each_cell: _EachCell) -> list[Node]:
        own = self.sweeps.written[name]

        def put(target: Access) -> list[Node]:
            def one(cell: Poly) -> list[Node]:
                parts = zip(self._local(cell), self.spans, self.margins, strict=True)
                in_core = algebra.all_of(
                    n.between(low, span.length - high - 1) for n, span, (low, high) in parts
                )
                point = self._point(cell)
                return when(
                    in_core & is_written.substitute(point),
                    [copy(target.substitute(point), self._nearest(own, cell))],
                )

            return each_cell(one)

        if second := self.seconds.get(name):
            return when((_PASS % 2).equals(0), put(second(own)), put(own))
        return when(_PASS.equals(_PASSES - 1), put(own))
