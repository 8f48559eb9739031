"""Long, light loops over memory: matrix times vector, sums, and sweeps along rows or columns.

Such a loop waits for memory, and has too few threads to hide that. Here a block takes a few
points. Most of its threads fetch their operands, several chunks ahead and coalesced whichever way
the array lies. In a further warp, which does nothing else, a thread for each point runs the loop.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.collapsing import with_one_loop
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.stages import CHUNK_START, Stages
from passes.mapping.kernel.task import Task, Work, may_trap
from passes.mapping.kernel.tiles import Span, Tile, none_in
from passes.mapping.looptree import (
    THREAD,
    Buffer,
    For,
    If,
    Launch,
    Let,
    Node,
    Speculation,
    Variant,
    copy,
    unrolled,
    when,
)
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET, Architecture
from passes.model import expr
from passes.model.arithmetic import is_division, is_library_call
from passes.model.expr import Access

_LOADERS = 128
_WORKER = THREAD[0] - _LOADERS
_RESIDENT = 3
"""Told that no more blocks will share its registers, ptxas reads further ahead."""
_POINTS = 16
_SLOTS = 3
_SLOT_BYTES = 24 << 10
_SHORTEST = 48
"""Loops that are shorter would leave most of a chunk empty."""
_LARGEST_BODY = 64
_LENGTHS = (512, 256, 128, 64, 32)
_UNROLL = 8
_LARGEST_GROUP = 256
"""The nodes in the iterations that are written out, so that their reads run ahead of the chain."""
_ENOUGH_POINTS = 1 << 15
"""So many threads hide the wait by themselves, if their reads coalesce."""
_FEW_POINTS, _SHORTEST_NEST = 1 << 12, 1 << 10
"""A collapsed nest needs divisions for each operand, which pay only where the GPU would idle."""
_NO_AXIS = Span("no_axis", poly(0), 1)


def staged(task: Task) -> list[Node] | None:
    kernel = Staged.of(task)
    if kernel is None:
        return None
    is_suited = kernel.stages.is_as_long_as(_SHORTEST) & task.is_narrow
    if task.axes and not any(
        kernel.points == tile.rows for tile in (kernel.tiles | kernel.results).values()
    ):
        first, last = task.extent(task.axes[0])
        is_suited &= last - first < _ENOUGH_POINTS
    return when(is_suited, kernel.launch(), general(task))


def staged_nest(task: Task) -> list[Node] | None:
    """Takes a few points that each fold a large nest, such as the channels of a batch of images."""
    setup: list[Let] = []
    if len(task.axes) != 1 or any(e.loops and e.target.array in task.arrays for e in task.works):
        return None
    merged = with_one_loop(task, setup)
    kernel = merged and Staged.of(merged)
    if not kernel or (kernel.stages.longest or _SHORTEST_NEST) < _SHORTEST_NEST:
        return None
    first, last = task.extent(task.axes[0])
    is_suited = kernel.stages.is_as_long_as(_SHORTEST_NEST) & (last - first < _FEW_POINTS)
    return [*setup, *when(is_suited & kernel.task.is_narrow, kernel.launch(), general(task))]


@dataclass(frozen=True, eq=False)
class Staged:
    stages: Stages
    length: int
    """The number of iterations that a block stages at once."""

    @classmethod
    def of(cls, task: Task) -> Staged | None:
        stages = Stages.of(task) if task.options.use_shared else None
        if stages is None or (stages.longest or _SHORTEST) < _SHORTEST:
            return None
        has_call = any(map(is_library_call, _nodes(stages.during)))
        if task.axes and (has_call or stages.size > _LARGEST_BODY):
            return None
        kernel = next(filter(cls._fits, (cls(stages, each) for each in _LENGTHS)), None)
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
        return is_filled and self._slot_bytes <= _SLOT_BYTES

    @property
    def _slot_bytes(self) -> int:
        return sum(tile.buffer(1).size for tile in (*self.tiles.values(), *self.results.values()))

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
        threads = _LOADERS + TARGET.warp
        block, bounds = (poly(threads), poly(1), poly(1)), self.task.magnitudes
        launch = Launch("staged", blocks, block, threads, tuple(variants), _RESIDENT, bounds)
        return [*grid.setup, *grid.launches(launch)]

    def block(self, architecture: Architecture) -> tuple[list[Node], tuple[Buffer, ...]]:
        """What one block does for its tile, and the buffers that it needs."""
        task, stages, tiles = self.task, self.stages, self.tiles.values()
        # With results a loop waits for their stores, and gains more from a further block.
        fitting = _SLOTS if self.results else _SLOTS * _SLOT_BYTES // self._slot_bytes
        slots = min(fitting, 2 * _SLOTS) if architecture.has_async_copies else 1

        def load(slot: Poly) -> list[Node]:
            nodes = (
                n for each in tiles for n in each.load(task, slot, _LOADERS, is_async=slots > 1)
            )
            return when(_WORKER < 0, nodes)

        def store(slot: Poly) -> list[Node]:
            return when(_WORKER < 0, (each.store(task, slot, _LOADERS) for each in results))

        def compute(slot: Poly) -> list[Node]:
            return self._compute(slot, is_unrolled=slots > 1)

        spans, results = [self.points] if task.axes else [], self.results.values()
        body = [
            *self._each_point(program(stages.before, task.launched)),
            *stages.pipeline(spans, self.length, slots, load, compute, store if results else None),
            *self._each_point(program(stages.after, task.launched)),
        ]
        held = map(self._held, results)
        return body, (*task.private, *held, *(each.buffer(slots) for each in (*tiles, *results)))

    def _each_point(self, body: list[Node]) -> list[Node]:
        point = Let(self.points.name, self.points.start + _WORKER)
        return when(_WORKER.between(0, self.points.length - 1), [point, *body])

    def _compute(self, slot: Poly, *, is_unrolled: bool) -> list[Node]:
        """isl bounds each thread's loop within the chunk, so that its body needs no tests."""
        task, sets = self.task, self.task.sets
        offsets = {_NO_AXIS.name: poly(0), self.chunk.name: var(self.chunk.name) - CHUNK_START}
        offsets.setdefault(self.points.name, _WORKER)

        def place(access: Access) -> Access:
            return self.tiles[access].cell(slot, offsets) if access in self.tiles else access

        targets = {access: tile.cell(slot, offsets) for access, tile in self.results.items()}
        works = [
            replace(
                work.moved(place),
                target=targets.get(work.target, work.target),
                domain=work.domain.intersect(sets.where(self.chunk.condition)),
            )
            for work in self.stages.during
        ]
        divides = any(map(is_division, _nodes(works)))
        body = program(works, task.launched, unroll=1 if divides else _UNROLL)
        if not is_unrolled:
            return self._each_point(body)
        idle = sets.intersection(each.domain for each in self.stages.during).complement()
        kind = Speculation if divides and self._can_be_repeated(works) else If
        whole = self._whole_chunk(works)
        return self._each_point([kind(none_in(task, idle, self.chunk), (whole,), tuple(body))])

    @cached_property
    def _group(self) -> int:
        """The number of iterations that are written out."""
        fitting = max(_LARGEST_GROUP // self.stages.size, 1)
        return min(self.length, 1 << fitting.bit_length() - 1)

    def _held(self, tile: Tile) -> Buffer:
        """A group's results. Stores to shared memory would keep later reads from running ahead."""
        return Buffer(f"{tile.name}_held", False, tile.buffer(1).cell, (self._group,))

    def _whole_chunk(self, works: Sequence[Work]) -> Node:
        held, length = {e.name: self._held(e) for e in self.results.values()}, self._group
        values = {self.chunk.name: CHUNK_START + var("group") + var("step")}
        body, stores = [], []
        for each in (work.instance(values) for work in works):
            if buffer := held.get(each.target.array):
                register = Access(buffer.name, (var("step"),), each.target.type, buffer.cell)
                stores.append(copy(each.target, register))
            body.append(replace(each, target=register) if buffer else each)
        passes = (unrolled("step", length, each) for each in (body, stores) if each)
        # In a loop that steps by one, LLVM would look for a CRC along every path through a chain of
        # choices, as for a maximum, and their number doubles with each link.
        return For("group", poly(0), var("group") < self.length, poly(length), tuple(passes), 1)

    def _can_be_repeated(self, works: Sequence[Work]) -> bool:
        """Says whether a run with wrong quotients leaves nothing that another would not replace."""
        own = {each.name for each in self.task.private}
        stored = {each.target.array for each in works} - own
        roots = [root for each in works for root in (each.value, each.guard)]
        return (
            not any(each.shape for each in self.task.private)
            and stored.isdisjoint(expr.arrays(*roots))
            and not any(each.guard for each in works if each.target.array in stored)
            and not may_trap(*roots)
        )


def _nodes(works: Iterable[Work]) -> Iterator[expr.Expr]:
    return (node for work in works for node in expr.walk(work.value, work.guard))
