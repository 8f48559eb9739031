"""Long, light loops over memory: matrix times vector, sums, and sweeps along rows or columns.

Such a loop waits for memory, and has too few threads to hide that. Here a block takes a few
points. All its threads fetch their operands, several chunks ahead and coalesced whichever way the
array lies, while one thread for each point runs the loop in source order.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.stages import CHUNK_START, Stages
from passes.mapping.kernel.task import Task
from passes.mapping.kernel.tiles import Span, Tile
from passes.mapping.looptree import THREAD, Barrier, Buffer, Launch, Let, Node, Variant, when
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET, Architecture
from passes.model import expr
from passes.model.arithmetic import is_library_call
from passes.model.expr import Access

_THREADS = 128
_POINTS = 16
_SLOTS = 3
_SLOT_BYTES = 24 << 10
_SHORTEST = 48
"""Loops that are shorter would leave most of a chunk empty."""
_LARGEST_BODY = 64
_LENGTHS = (512, 256, 128, 64, 32)
_UNROLL = 8
_ENOUGH_POINTS = 1 << 15
"""So many threads hide the wait by themselves, if their reads coalesce."""
_NO_AXIS = Span("no_axis", poly(0), 1)


def staged(task: Task) -> list[Node] | None:
    kernel = Staged.of(task, _THREADS)
    if kernel is None:
        return None
    is_suited = kernel.stages.is_as_long_as(_SHORTEST)
    if task.axes and not any(
        kernel.points == tile.rows for tile in (kernel.tiles | kernel.results).values()
    ):
        first, last = task.extent(task.axes[0])
        is_suited &= last - first < _ENOUGH_POINTS
    return when(is_suited, kernel.launch(), general(task))


@dataclass(frozen=True, eq=False)
class Staged:
    stages: Stages
    length: int
    """Of a chunk."""
    threads: int

    @classmethod
    def of(cls, task: Task, threads: int) -> Staged | None:
        stages = Stages.of(task) if task.options.use_shared else None
        if stages is None or (stages.longest or _SHORTEST) < _SHORTEST:
            return None
        nodes = [node for work in stages.during for node in expr.walk(work.value, work.guard)]
        if task.axes and (any(map(is_library_call, nodes)) or stages.size > _LARGEST_BODY):
            return None
        kernel = next(filter(cls._fits, (cls(stages, each, threads) for each in _LENGTHS)), None)
        return kernel if kernel and kernel._is_worthwhile() else None

    @property
    def task(self) -> Task:
        return self.stages.task

    @cached_property
    def points(self) -> Span:
        if not self.task.axes:
            return _NO_AXIS
        return Span(self.task.axes[0], corner(self.task.axes[0]), _POINTS)

    @cached_property
    def chunk(self) -> Span:
        return Span(self.stages.loop, CHUNK_START, self.length)

    @cached_property
    def tiles(self) -> dict[Access, Tile]:
        task, sets = self.task, self.task.sets
        result: dict[Access, Tile] = {}
        for access, domain in self.stages.streamed.items():
            padding = 16 // scalar_bytes(access.type)
            if self.points.name not in access.names:
                domain = sets.drop(domain, [self.points.name])
                spans = _NO_AXIS, self.chunk
            elif task.is_contiguous(access, self.points.name):
                spans, padding = (self.chunk, self.points), 0
            else:
                spans = self.points, self.chunk
            result[access] = Tile(f"tile{len(result)}", access, domain, *spans, padding)
        return result

    @cached_property
    def results(self) -> dict[Access, Tile]:
        """The stores that would not coalesce. They too pass through shared memory."""
        task, during = self.task, self.stages.during
        result: dict[Access, Tile] = {}
        for work in during:
            target = work.target
            others = [
                use for each in during for use in each.reads if use.access.array == target.array
            ]
            if (
                task.axes
                and task.is_contiguous(target, self.chunk.name)
                and not task.is_contiguous(target, self.points.name)
                and work.guard is None
                and self._moves_on(target)
                and sum(each.target.array == target.array for each in during) == 1
                and all(use.access in self.stages.streamed for use in others)
            ):
                name = f"result{len(result)}"
                result[target] = Tile(name, target, work.domain, self.points, self.chunk, 1)
        return result

    def _moves_on(self, target: Access) -> bool:
        """Whether no two iterations store to the same byte. A tile is copied out in any order."""
        is_one_cell = scalar_bytes(target.type) == self.task.arrays[target.array].cell
        return is_one_cell and any(
            each.step(self.chunk.name).constant for each in target.subscripts
        )

    def _fits(self) -> bool:
        is_filled = (
            self.length <= (self.stages.longest or self.length) or self.length < _SHORTEST * 2
        )
        tiles = (*self.tiles.values(), *self.results.values())
        return is_filled and sum(tile.buffer(1).size for tile in tiles) <= _SLOT_BYTES

    def _is_worthwhile(self) -> bool:
        task, axis = self.task, self.points.name
        if not task.axes or self.results:
            return bool(self.tiles or self.results)
        matrices = [access for access in self.tiles if axis in access.names]
        # What neighbouring points share, as in a convolution, the cache serves well enough.
        matrices = [
            a
            for a in matrices
            if not (task.is_contiguous(a, axis) and task.is_contiguous(a, self.chunk.name))
        ]
        return any(len(task.axes) == 1 or not task.is_contiguous(each, axis) for each in matrices)

    def launch(self) -> list[Node]:
        grid = Grid(self.task)
        blocks = grid.cut([_POINTS] if self.task.axes else [])
        variants = []
        for architecture in TARGET.variants():
            body, buffers = self.block(architecture)
            variants.append(Variant(architecture.number, grid.each_tile(body), buffers))
        block = (poly(self.threads), poly(1), poly(1))
        launch = Launch("staged", blocks, block, self.threads, tuple(variants))
        return [*grid.setup, *grid.launches(launch)]

    def block(self, architecture: Architecture) -> tuple[list[Node], tuple[Buffer, ...]]:
        """What one block does for its tile, and the buffers that it needs."""
        task, stages, tiles = self.task, self.stages, self.tiles.values()
        slots = _SLOTS if architecture.has_async_copies else 1

        def load(slot: Poly) -> list[Node]:
            return [n for t in tiles for n in t.load(task, slot, self.threads, is_async=slots > 1)]

        spans = [self.points] if task.axes else []
        body = [
            *self._each_point(program(stages.before, task.launched)),
            *stages.pipeline(spans, self.length, slots, load, self._compute),
            *self._each_point(program(stages.after, task.launched)),
        ]
        results = (tile.buffer(1) for tile in self.results.values())
        return body, (*task.private, *(tile.buffer(slots) for tile in tiles), *results)

    def _each_point(self, body: list[Node]) -> list[Node]:
        point = Let(self.points.name, self.points.start + THREAD[0])
        return when(THREAD[0] < self.points.length, [point, *body])

    def _compute(self, slot: Poly) -> list[Node]:
        """isl bounds each thread's loop within the chunk, so that its body needs no tests."""
        offsets = {_NO_AXIS.name: poly(0), self.chunk.name: var(self.chunk.name) - CHUNK_START}
        offsets.setdefault(self.points.name, THREAD[0])
        inside = self.task.sets.where(self.chunk.condition)

        def place(access: Access) -> Access:
            return self.tiles[access].cell(slot, offsets) if access in self.tiles else access

        targets = {access: tile.cell(0, offsets) for access, tile in self.results.items()}
        works = [
            replace(
                work.moved(place),
                target=targets.get(work.target, work.target),
                domain=work.domain.intersect(inside),
            )
            for work in self.stages.during
        ]
        body = self._each_point(program(works, self.task.launched, unroll=_UNROLL))
        stores = [tile.store(self.task, self.threads) for tile in self.results.values()]
        return [*body, Barrier(), *stores] if stores else body
