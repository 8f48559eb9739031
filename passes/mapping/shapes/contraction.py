"""Nests that accumulate over a shared index, as a matrix product does.

A block takes a tile of cells, and each thread keeps a few dozen of them in registers. The
operands, whatever depends on the loop and on only one of the two axes, pass through shared memory
a chunk at a time. Every cell still adds its terms in source order.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.stages import CHUNK_START, Stages
from passes.mapping.kernel.task import Task, Work, may_trap
from passes.mapping.kernel.tiles import Span, Tile, none_in
from passes.mapping.looptree import (
    THREAD,
    Assign,
    Buffer,
    For,
    Launch,
    Let,
    MatrixMultiply,
    Node,
    Variant,
    copy,
    repeat,
    unrolled,
    when,
)
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET, Architecture
from passes.model import expr
from passes.model.expr import Access, Expr, Op, Placement, Read
from passes.model.scop import affine

_CHUNK = 16
_GROUP = TARGET.matrix.steps
_LANE_ROWS, _LANE_COLUMNS = TARGET.matrix.lane_rows, TARGET.matrix.lane_columns
_SLOTS = 2
"""A third gains less than the fourth block on a multiprocessor that it would crowd out."""
_LARGEST_UNROLLED_BODY = 4
_PADDING = 4
"""Keeps the four steps and eight rows that a warp reads at once in different banks."""
_MOST_REGISTERS = TARGET.registers * 9 // 16
"""The number of registers that the cells of one thread may take."""
_SHORTEST = 8
_LARGEST_BODY = 64
_UNFUSED = (
    "its product could use the tensor cores if multiply-adds were fused, as they are in C with "
    "-march=native"
)

_ROW, _COLUMN, _STEP = var("cell_row"), var("cell_column"), var("step")
_LANE_ROW, _LANE_COLUMN = var("lane_row"), var("lane_column")


@dataclass(frozen=True)
class _Layout:
    """The lanes of a warp stand in rows and columns, as the tensor cores want them."""

    rows: int
    """A thread has so many rows of cells, spread over the tile. Its columns come in pairs."""
    columns: int
    warps_down: int = 2
    warps_across: int = 2

    @property
    def height(self) -> int:
        return _LANE_ROWS * self.rows * self.warps_down

    @property
    def width(self) -> int:
        return _LANE_COLUMNS * self.columns * self.warps_across

    @property
    def threads(self) -> int:
        return TARGET.warp * self.warps_down * self.warps_across

    def lanes(self) -> list[Node]:
        warp, lane = THREAD[0] // TARGET.warp, THREAD[0] % TARGET.warp
        return [
            Let("warp_top", warp // self.warps_across * _LANE_ROWS * self.rows),
            Let("warp_left", warp % self.warps_across * _LANE_COLUMNS * self.columns),
            Let(str(_LANE_ROW), lane // _LANE_COLUMNS),
            Let(str(_LANE_COLUMN), lane % _LANE_COLUMNS),
        ]


def contraction(task: Task) -> list[Node] | None:
    if len(task.axes) < 2 or not (task.options.use_shared and task.options.use_private):
        return None
    stages = Stages.of(task)
    if stages is None or (stages.longest or _SHORTEST) < _SHORTEST:
        return None
    if any(work.target.array in task.arrays for work in stages.during):
        return None
    size, registers = stages.size, task.registers
    layouts = [_Layout(4, 8), _Layout(4, 4), _Layout(2, 4)]
    if registers == 1 and size <= _LARGEST_BODY // 8:
        layouts.insert(0, _Layout(8, 8))  # narrow arithmetic outruns shared memory otherwise
    layout = next(
        (each for each in layouts if each.rows * each.columns * registers <= _MOST_REGISTERS), None
    )
    if layout is None or size > _LARGEST_BODY:
        return None
    for across, down in itertools.permutations(task.axes, 2):
        others = (axis for axis in task.axes if axis not in (across, down))
        kernel = _Contraction(
            replace(stages, task=replace(task, axes=(across, down, *others))), layout
        )
        if kernel.is_worthwhile():
            return when(kernel.is_suited(), kernel.launch(), general(task))
    return None


@dataclass(frozen=True, eq=False)
class _Contraction:
    stages: Stages
    layout: _Layout

    @property
    def task(self) -> Task:
        return self.stages.task

    @cached_property
    def across(self) -> Span:
        return Span(self.task.axes[0], corner(self.task.axes[0]), self.layout.width)

    @cached_property
    def down(self) -> Span:
        return Span(self.task.axes[1], corner(self.task.axes[1]), self.layout.height)

    @cached_property
    def chunk(self) -> Span:
        return Span(self.stages.loop, CHUNK_START, _CHUNK)

    @cached_property
    def operands(self) -> dict[Access, Tile]:
        task, sets = self.task, self.task.sets
        uses = [use for work in self.stages.during for use in affine(work.reads)]
        result: dict[Access, Tile] = {}
        for access in dict.fromkeys(use.access for use in uses):
            own, other = (
                (self.across, self.down)
                if self.across.name in access.names
                else (self.down, self.across)
            )
            if other.name not in access.names and access in self.stages.streamed:
                # Tensor cores hand a factor from lanes beyond the edge to those inside it.
                unused = [span.name for span in (own, other) if span.name not in access.names]
                needed = sets.drop(sets.union(u.domain for u in uses if u.access == access), unused)
                spans = (
                    (self.chunk, own) if task.is_contiguous(access, own.name) else (own, self.chunk)
                )
                result[access] = Tile(f"tile{len(result)}", access, needed, *spans, _PADDING)
        return result

    @property
    def _slot_bytes(self) -> int:
        return sum(tile.buffer(1).size for tile in self.operands.values())

    def is_worthwhile(self) -> bool:
        for span in (self.across, self.down):
            low, high = self.task.sets.constant_extent(self.task.points, var(span.name))
            if low is not None and high is not None and high - low < _SHORTEST:
                return False
            if not any(span.name in access.names for access in self.operands):
                return False
        return self._slot_bytes <= TARGET.portable.shared_bytes

    def is_suited(self) -> algebra.Condition:
        """At run time: whether the tiles will not be nearly empty, and indices fit in 32 bits."""
        task = self.task
        extents = (
            task.sets.extent(self.stages.instances, var(span.name), task.hosts)
            for span in (self.across, self.down, self.chunk)
        )
        is_wide = algebra.all_of(last - first + 1 >= _SHORTEST for first, last in extents)
        return is_wide & task.is_narrow

    def launch(self) -> list[Node]:
        grid = Grid(self.task)
        blocks = grid.cut([self.layout.width, self.layout.height])
        architectures = TARGET.variants(uses_matrices=bool(self._factors))
        variants = [self._variant(grid, each) for each in architectures]
        block = (poly(self.layout.threads), poly(1), poly(1))
        resident = 4 if self._factors and len(self.task.axes) == 2 else 3
        launch = Launch(
            "contraction", blocks, block, self.layout.threads, tuple(variants), resident
        )
        launch = replace(launch, magnitudes=self.task.magnitudes, advice=self._advice())
        return [*grid.setup, *grid.launches(launch)]

    def _advice(self) -> str:
        value = self.stages.during[0].value
        is_sum = isinstance(value, Op) and value.opcode in ("fadd", "fsub")
        has_product = any(isinstance(each, Op) and each.opcode == "fmul" for each in value.operands)
        return _UNFUSED if is_sum and has_product and value.type == "double" else ""

    def _variant(self, grid: Grid, architecture: Architecture) -> Variant:
        task, layout, tiles = self.task, self.layout, self.operands.values()
        most = _SLOTS if architecture.has_async_copies else 1
        slots = min(most, architecture.shared_bytes // self._slot_bytes)
        mma_rows = architecture.matrix_tiles if self._factors else 0

        def load(slot: Poly) -> list[Node]:
            return [
                n
                for tile in tiles
                for n in tile.load(task, slot, layout.threads, is_async=slots > 1)
            ]

        def compute(slot: Poly) -> list[Node]:
            if not mma_rows:
                step = [Let(self.chunk.name, CHUNK_START + _STEP), *self._step(slot, _STEP)]
                unroll = 0 if self.stages.size <= _LARGEST_UNROLLED_BODY else _GROUP
                whole = repeat(str(_STEP), _CHUNK, step, unroll)
                return when(self._is_whole(self.chunk), [whole], self._ragged(slot, self.chunk))
            group = Span(self.chunk.name, var("group_start"), _GROUP)
            product = self._tensor_cores(slot, mma_rows)
            each_group = [
                Let(str(group.start), CHUNK_START + _STEP * _GROUP),
                *when(self._is_whole(group), [product], self._ragged(slot, group)),
            ]
            return when(
                self._is_whole(self.chunk),
                [unrolled(str(_STEP), _CHUNK // _GROUP, [product])],
                [repeat(str(_STEP), _CHUNK // _GROUP, each_group, 1)],
            )

        body = [
            *self._each_cell(
                [*self._cleared(), *program(self.stages.before, task.launched, self._own)]
            ),
            *self.stages.pipeline([self.across, self.down], _CHUNK, slots, load, compute),
            *self._each_cell(program(self.stages.after, task.launched, self._own)),
        ]
        has_work = ~none_in(task, task.points, self.across, self.down)
        buffers = [
            replace(each, shape=(layout.rows, layout.columns, *each.shape)) for each in task.private
        ]
        buffers += [each for tile in tiles for each in (tile.buffer(slots), self._fragment(tile))]
        return Variant(
            architecture.number,
            (*layout.lanes(), *grid.each_tile(when(has_work, body))),
            tuple(buffers),
        )

    def _cleared(self) -> list[Node]:
        """Cells beyond the edge compute too, so they start from a defined value."""
        cells = dict.fromkeys(
            work.target for work in self.stages.during if not work.target.subscripts
        )
        return [Assign(self._own(cell), expr.constant(cell.type, 0)) for cell in cells]

    def _own(self, access: Access, row: Poly = _ROW, column: Poly = _COLUMN) -> Access:
        return self.task.at_point((row, column), access)

    def _offsets(self, row: Poly = _ROW, column: Poly = _COLUMN) -> dict[str, Poly]:
        return {
            self.down.name: var("warp_top") + _LANE_ROW + row * _LANE_ROWS,
            self.across.name: var("warp_left")
            + _LANE_COLUMN * 2
            + column // 2 * 2 * _LANE_COLUMNS
            + column % 2,
        }

    def _values(self, offsets: dict[str, Poly]) -> dict[str, Poly]:
        spans = (self.across, self.down, self.chunk)
        return {
            span.name: span.start + offsets[span.name] for span in spans if span.name in offsets
        }

    def _each_cell(self, body: Iterable[Node]) -> list[Node]:
        point = [Let(name, value) for name, value in self._values(self._offsets()).items()]
        columns = unrolled(str(_COLUMN), self.layout.columns, [*point, *body])
        return [unrolled(str(_ROW), self.layout.rows, [columns])]

    def _staged(self, slot: Poly, offsets: dict[str, Poly]) -> Placement:
        tiles = self.operands
        return lambda access: (
            tiles[access].cell(slot, offsets) if access in tiles else self._own(access)
        )

    def _is_whole(self, steps: Span) -> algebra.Condition:
        """Whether some steps need no tests."""
        return none_in(self.task, self._idle, self.across, self.down, steps)

    @cached_property
    def _idle(self) -> isl.Set:
        """Where a work must not run. A cell that is never stored may compute anything."""
        task = self.task
        is_harmless = all(map(self._is_harmless, self.stages.during))
        cells = task.points if is_harmless else task.sets.universe
        return cells.subtract(task.sets.intersection(work.domain for work in self.stages.during))

    def _is_harmless(self, work: Work) -> bool:
        """Whether it can run for any cell: it cannot trap, and stays in the tiles and registers."""
        inside = (
            use.access in self.operands
            or not (use.access.array in self.task.arrays or use.access.subscripts)
            for use in work.uses
        )
        return all(inside) and not may_trap(work.value, work.guard)

    def _step(self, slot: Poly, step: Poly) -> list[Node]:
        place = self._staged(slot, self._offsets() | {self.chunk.name: step})
        return self._each_cell(work.instance(None, place) for work in self.stages.during)

    def _fragment(self, tile: Tile) -> Buffer:
        """A thread's share of one step of an operand."""
        is_across = self.across in (tile.rows, tile.columns)
        length = self.layout.columns if is_across else self.layout.rows
        return Buffer(f"{tile.name}_fragment", False, tile.buffer(1).cell, (length,))

    def _ragged(self, slot: Poly, steps: Span) -> list[Node]:
        """Tests each instance. Operands are fetched beforehand, so that cells still share them."""
        task, loop = self.task, var(steps.name)
        offsets = self._offsets() | {steps.name: loop - CHUNK_START}
        fetches, moves = [], {}
        for access, tile in self.operands.items():
            fragment = self._fragment(tile)
            counter = _COLUMN if self.across in (tile.rows, tile.columns) else _ROW
            moves[access] = Access(fragment.name, (counter,), access.type, fragment.cell)
            fetch = copy(moves[access], tile.cell(slot, offsets))
            fetches.append(unrolled(str(counter), fragment.shape[0], [fetch]))
        body: list[Node] = []
        for work in self.stages.during:
            instance = work.instance(None, lambda access: moves.get(access) or self._own(access))
            body += when(task.sets.condition(work.domain, task.launched), [instance])
        has_work = ~none_in(task, self.stages.instances, self.across, self.down)
        step = when(has_work, [*fetches, *self._each_cell(body)])
        return [
            For(steps.name, steps.start, loop < steps.start + steps.length, poly(1), tuple(step), 1)
        ]

    @cached_property
    def _factors(self) -> tuple[Expr, Expr] | None:
        """The factor that varies down and the one that varies across, of a fused multiply-add."""
        work, *others = self.stages.during
        value = work.value
        if others or work.guard or work.target.subscripts or value.type != "double":
            return None
        if not isinstance(value, Op) or value.detail != "fma":
            return None
        first, second, addend = value.operands
        if not isinstance(addend, Read) or addend.access != work.target:
            return None
        reads = (node for node in expr.walk(first, second) if isinstance(node, expr.Load))
        if not all(node.access in self.operands for node in reads):
            return None
        for down, across in ((first, second), (second, first)):
            if self.across.name not in expr.names(down) and self.down.name not in expr.names(
                across
            ):
                return down, across
        return None

    def _tensor_cores(self, slot: Poly, rows: int) -> Node:
        assert self._factors is not None
        step = {self.chunk.name: _STEP * _GROUP + _LANE_COLUMN}
        own_rows = [_ROW * rows + each for each in range(rows)]

        def factor(value: Expr, offsets: dict[str, Poly]) -> Expr:
            return expr.instantiate(value, self._values(offsets), self._staged(slot, offsets))

        left = [factor(self._factors[0], self._offsets(row) | step) for row in own_rows]
        column = {self.across.name: var("warp_left") + _COLUMN * 2 * _LANE_COLUMNS + _LANE_ROW}
        right = factor(self._factors[1], self._offsets() | column | step)
        target = self.stages.during[0].target
        cells = [self._own(target, row, _COLUMN * 2 + each) for row in own_rows for each in (0, 1)]
        columns = unrolled(
            str(_COLUMN),
            self.layout.columns // 2,
            [MatrixMultiply(tuple(cells), tuple(left), right)],
        )
        return unrolled(str(_ROW), self.layout.rows // rows, [columns])
