"""The code of a contraction's blocks.

A block takes a tile of cells, and each thread keeps a few dozen of them in registers. The
operands, whatever depends on the loop and on only one of the two axes, pass through shared memory
a chunk at a time. Every cell still adds its terms in source order.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Binary, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.registers import fetched_ahead
from passes.mapping.kernel.stages import CHUNK_START, Stages
from passes.mapping.kernel.task import Task, Work, may_trap
from passes.mapping.kernel.tiles import VECTOR, Span, Tile, none_in
from passes.mapping.looptree import (
    Assign,
    Buffer,
    For,
    Launch,
    Let,
    MatrixMultiply,
    Node,
    Scratch,
    Variant,
    copy,
    repeat,
    unrolled,
    when,
)
from passes.mapping.shapes.contraction.layout import Layout
from passes.mapping.shapes.contraction.products import Products
from passes.mapping.target import TARGET, Architecture
from passes.model import expr
from passes.model.expr import Access, Expr, Op, Placement
from passes.model.scop import affine

SHORTEST = 8
"""Tiles would be nearly empty if the loop or one of the two axes were shorter."""
_UNROLL, _LONG_UNROLL = 4, 16
_LARGEST_UNROLLED_BODY = 4
_PADDING = 4
"""Keeps the four steps and eight rows that a warp reads at once in different banks."""
_UNFUSED = (
    "its product could use the tensor cores if multiply-adds were fused, as they are in C with "
    "-march=native"
)

_ROW, _COLUMN, _STEP = var("cell_row"), var("cell_column"), var("step")


def _divisors(access: Access) -> set[str]:
    """Returns the variables by which subscripts divide, as the digits of a collapsed index do."""
    atoms = (each for subscript in access.subscripts for each in algebra.atoms(subscript))
    rights = (e.right for e in atoms if isinstance(e, Binary) and e.kind in ("div", "mod"))
    return {str(each) for each in rights if each.names == {str(each)}}


@dataclass(frozen=True, eq=False)
class Contraction:
    """The first axis of the task runs across the tile, and the second down it."""

    stages: Stages
    layout: Layout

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
        return Span(self.stages.loop, CHUNK_START, self.layout.chunk)

    @cached_property
    def operands(self) -> dict[Access, Tile]:
        task, sets = self.task, self.task.sets
        uses = [use for work in self.stages.during for use in affine(work.reads)]
        result: dict[Access, Tile] = {}
        for access in self._staged_accesses:
            own, other = (
                (self.across, self.down)
                if self.across.name in access.names
                else (self.down, self.across)
            )
            # Tensor cores hand a factor from lanes beyond the edge to those inside it.
            unused = [span.name for span in (own, other) if span.name not in access.names]
            needed = sets.drop(sets.union(u.domain for u in uses if u.access == access), unused)
            needed = sets.universe if access.array in task.padded else needed
            spans = (self.chunk, own) if task.is_contiguous(access, own.name) else (own, self.chunk)
            # The lanes of a warp read every other row of such a tile, unless tensor cores do.
            is_spread = spans[0] is self.across and not self.products
            padding = max(VECTOR // scalar_bytes(access.type), 1 if is_spread else _PADDING)
            result[access] = Tile(f"tile{len(result)}", access, needed, *spans, padding)
        return result

    @cached_property
    def _staged_accesses(self) -> list[Access]:
        both = {self.across.name, self.down.name}
        return [each for each in self.stages.streamed if not both <= each.names]

    @cached_property
    def products(self) -> Products | None:
        during, staged = self.stages.during, self._staged_accesses
        return Products.of(during, staged, self.down.name, self.across.name)

    @property
    def slot_bytes(self) -> int:
        return sum(tile.buffer(1).size for tile in self.operands.values())

    @property
    def has_all_its_slots(self) -> bool:
        """Whether the newest GPUs have room for as many chunks as the layout asks for."""
        return self._slots(TARGET.architectures[-1], 0) == self.layout.slots

    def _slots(self, architecture: Architecture, reserved: int) -> int:
        most = self.layout.slots if architecture.has_async_copies else 1
        return min(most, (architecture.shared_bytes - reserved) // self.slot_bytes)

    def _matrix_tiles(self, architecture: Architecture) -> int:
        return self.products.tiles(architecture, self.layout.rows) if self.products else 0

    @property
    def architectures(self) -> list[Architecture]:
        """Those that each need other code than the one before."""
        found: dict[tuple[bool, int], Architecture] = {}
        for each in TARGET.architectures:
            found.setdefault((each.has_async_copies, self._matrix_tiles(each)), each)
        return list(found.values())

    def resident(self, reserved: int = 0) -> int:
        """Returns how many blocks should share a multiprocessor, and so its registers."""
        shared = reserved + self.slot_bytes * self._slots(TARGET.architectures[-1], reserved)
        is_plain = not any(map(_divisors, self.operands))
        is_light = self.products and not self.products.is_integer and is_plain
        most = 4 if is_light and len(self.task.axes) == 2 else 3
        most = min(most, TARGET.resident_threads // (self.layout.threads + self.layout.loaders))
        return min(most, TARGET.processor_shared_bytes // shared)

    def is_worthwhile(self) -> bool:
        for span in (self.across, self.down):
            low, high = self.task.sets.constant_extent(self.task.points, var(span.name))
            if low is not None and high is not None and high - low < SHORTEST:
                return False
            if not any(span.name in access.names for access in self.operands):
                return False
        return self.slot_bytes <= TARGET.portable.shared_bytes

    def is_suited(self) -> algebra.Condition:
        """At run time: whether the tiles will not be nearly empty, and indices fit in 32 bits."""
        task = self.task
        extents = (
            task.sets.extent(self.stages.instances, var(span.name), task.hosts)
            for span in (self.across, self.down, self.chunk)
        )
        is_wide = algebra.all_of(last - first + 1 >= SHORTEST for first, last in extents)
        return is_wide & task.is_narrow

    def launch(self, scratch: tuple[Scratch, ...] = ()) -> list[Node]:
        grid = Grid(self.task)
        blocks = grid.cut([self.layout.width, self.layout.height])
        has_work = ~none_in(self.task, self.task.points, self.across, self.down)
        variants = []
        for architecture in self.architectures:
            body, buffers = self.block(architecture, {})
            tile = grid.each_tile(when(has_work, body), from_last=self._lengthens)
            nodes = (*self.layout.lanes(), *tile)
            variants.append(Variant(architecture.number, nodes, buffers))
        threads = self.layout.threads + self.layout.loaders
        block = (poly(threads), poly(1), poly(1))
        launch = Launch("contraction", blocks, block, threads, tuple(variants), self.resident())
        launch = replace(launch, magnitudes=self.task.magnitudes, advice=self._advice())
        divisors = {each for _, use in self.task.uses() for each in _divisors(use.access)}
        launch = replace(launch, divisors=tuple(sorted(divisors)), scratch=scratch)
        launch = replace(launch, is_in_registers=not self.layout.loaders)
        return [*grid.setup, *grid.launches(launch)]

    @cached_property
    def _lengthens(self) -> bool:
        """Whether the sums grow longer down the result. The longest should start first."""
        task, stages = self.task, self.stages
        first, last = task.sets.extent(
            stages.instances, var(stages.loop), [*task.hosts, *task.axes]
        )
        return ((last - first).step(self.down.name).constant or 0) > 0

    def _advice(self) -> str:
        value = self.stages.during[0].value
        is_sum = isinstance(value, Op) and value.opcode in ("fadd", "fsub")
        has_product = any(isinstance(each, Op) and each.opcode == "fmul" for each in value.operands)
        return _UNFUSED if is_sum and has_product and value.type == "double" else ""

    def block(
        self, architecture: Architecture, results: Mapping[Access, Access], reserved: int = 0
    ) -> tuple[list[Node], tuple[Buffer, ...]]:
        """Returns what one block does for its tile, and the buffers that it needs.

        It ends by copying some private scalars of every cell to their `results`. The caller has
        `reserved` so many bytes of shared memory.
        """
        task, layout, tiles = self.task, self.layout, self.operands.values()
        slots = self._slots(architecture, reserved)
        buffers = [
            replace(each, shape=(layout.rows, layout.columns, *each.shape)) for each in task.private
        ]
        if layout.rows == 1 and slots == 1:
            # Unless it runs ahead, staging gains nothing for so few cells.
            body = program(task.works, task.launched, self._own, _LONG_UNROLL // 2)
            return when(layout.computes, self._each_cell(body)), tuple(buffers)

        def load(slot: Poly) -> list[Node]:
            threads = layout.loaders or layout.threads
            nodes = (n for e in tiles for n in e.load(task, slot, threads, is_async=slots > 1))
            return when(layout.loads, nodes)

        def compute(slot: Poly) -> list[Node]:
            rows = self._matrix_tiles(architecture)
            nodes = self._on_tensor_cores(slot, rows) if rows else self._in_threads(slot)
            return when(layout.computes, nodes)

        ends = [copy(result, self._own(scalar)) for scalar, result in results.items()]
        before, early = self._each_row(self.stages.before, "early", self._cleared(), [])
        after, late = self._each_row(self.stages.after, "late", [], ends)
        body = [
            *when(layout.computes, before),
            *self.stages.pipeline([self.across, self.down], layout.chunk, slots, load, compute),
            *when(layout.computes, after),
        ]
        buffers += [*early, *late]
        buffers += [each for tile in tiles for each in (tile.buffer(slots), self._fragment(tile))]
        return body, tuple(buffers)

    def _each_row(
        self, works: Sequence[Work], name: str, first: Sequence[Node], last: Sequence[Node]
    ) -> tuple[list[Node], list[Buffer]]:
        """Runs works for each cell. A row's reads all come first, so that it waits only once."""
        task, columns = self.task, self.layout.columns
        loads, works, buffers = fetched_ahead(task, works, name)

        def place(access: Access) -> Access:
            is_own = any(access.array == each.name for each in buffers)
            return replace(access, subscripts=(_COLUMN,)) if is_own else self._own(access)

        rest = [*first, *program(works, task.launched, place), *last]
        nodes = self._each_cell(program(loads, task.launched, place), rest)
        return nodes, [replace(each, shape=(columns,)) for each in buffers]

    def _in_threads(self, slot: Poly) -> list[Node]:
        layout = self.layout
        step = [Let(self.chunk.name, CHUNK_START + _STEP), *self._step(slot, _STEP)]
        is_short = self.stages.size <= _LARGEST_UNROLLED_BODY or layout.rows == 1
        unroll = _LONG_UNROLL if is_short else _UNROLL
        whole = repeat(str(_STEP), layout.chunk, step, 0 if unroll == layout.chunk else unroll)
        if layout.chunk < 4 * _LONG_UNROLL:
            return when(self._is_whole(self.chunk), [whole], self._ragged(slot, self.chunk))
        group = Span(self.chunk.name, var("group_start"), _LONG_UNROLL)
        start, offset = var("group") * group.length, var("group") * group.length + _STEP
        step = [Let(self.chunk.name, CHUNK_START + offset), *self._step(slot, offset)]
        steps = [unrolled(str(_STEP), group.length, step)]
        each_group = [
            Let(str(group.start), CHUNK_START + start),
            *when(self._is_whole(group), steps, self._ragged(slot, group)),
        ]
        groups = repeat("group", layout.chunk // group.length, each_group, 1)
        return when(self._is_whole(self.chunk), [whole], [groups])

    def _on_tensor_cores(self, slot: Poly, rows: int) -> list[Node]:
        assert self.products is not None
        group = Span(self.chunk.name, var("group_start"), self.products.steps)
        count = self.layout.chunk // group.length
        multiply = [self._multiply(slot, rows, each) for each in self.products.terms]
        each_group = [
            Let(str(group.start), CHUNK_START + _STEP * group.length),
            *when(self._is_whole(group), multiply, self._ragged(slot, group)),
        ]
        return when(
            self._is_whole(self.chunk),
            [unrolled(str(_STEP), count, multiply)],
            [repeat(str(_STEP), count, each_group, 1)],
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
        return {self.down.name: self.layout.down(row), self.across.name: self.layout.across(column)}

    def _values(self, offsets: dict[str, Poly]) -> dict[str, Poly]:
        spans = (self.across, self.down, self.chunk)
        return {
            span.name: span.start + offsets[span.name] for span in spans if span.name in offsets
        }

    def _each_cell(self, *bodies: Iterable[Node]) -> list[Node]:
        """In each row, one body runs for all the cells before the next does."""
        point = [Let(name, value) for name, value in self._values(self._offsets()).items()]
        row = [unrolled(str(_COLUMN), self.layout.columns, [*point, *e]) for e in bodies if e]
        return [unrolled(str(_ROW), self.layout.rows, row)]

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

    def _multiply(self, slot: Poly, rows: int, target: Access) -> Node:
        """Adds one group of steps to a sum, in all of a warp's cells."""
        products, layout = self.products, self.layout
        assert products is not None

        def factors(side: int, offsets: dict[str, Poly]) -> list[Expr]:
            value = products.lane_factor(target, side)
            steps = (_STEP * products.steps + each for each in products.lane_steps())
            places = (offsets | {self.chunk.name: each} for each in steps)
            return [expr.instantiate(value, self._values(p), self._staged(slot, p)) for p in places]

        own_rows = [_ROW * rows + each for each in range(rows)]
        left = [each for row in own_rows for each in factors(0, self._offsets(row))]
        right = factors(1, self._offsets() | {self.across.name: layout.across_in_factor(_COLUMN)})
        cells = [self._own(target, row, _COLUMN * 2 + each) for row in own_rows for each in (0, 1)]
        instruction = MatrixMultiply(tuple(cells), tuple(left), tuple(right))
        columns = unrolled(str(_COLUMN), layout.columns // 2, [instruction])
        return unrolled(str(_ROW), layout.rows // rows, [columns])
