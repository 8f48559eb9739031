"""A loop of small phases that one block runs for its tile: a panel, or a piece of a wavefront.

The tile is loaded into shared memory, stepped there with a barrier after each phase, and stored.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, poly, var
from passes.mapping.kernel.grid import Grid
from passes.mapping.kernel.program import program
from passes.mapping.kernel.registers import promote, spelt_alike
from passes.mapping.kernel.shared_promotion import Ranges, Window, windows
from passes.mapping.kernel.sliding import Sliding, sliding
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import (
    THREAD,
    Barrier,
    Buffer,
    CommitCopies,
    For,
    If,
    Launch,
    Let,
    Node,
    Variant,
    WaitCopies,
    when,
)
from passes.mapping.target import TARGET, Architecture
from passes.model.expr import moving

_UNROLL = 4
_FEWEST_THREADS = 256
"""Those without a point still help to load and store."""


def blockwise(phases: Sequence[Task], time: str, across: Sequence[str]) -> list[Node]:
    """The points, their loops and `time` have constant bounds. `across` tells the tiles apart."""
    tile = _Tile(
        tuple(promote(_with_one_target(each).oriented()) for each in phases), time, tuple(across)
    )
    sets, grid = tile.whole.sets, Grid(tile.whole, of_tiles=True)
    blocks = grid.cut([])
    has_work = sets.shadow(tile.whole.points, [*tile.whole.hosts, *across])
    full, is_full = tile.uncut()
    private = {each.name: each for phase in tile.phases for each in phase.private}
    variants = []
    for architecture in TARGET.variants():
        kept = (
            windows(tile.whole, tile.ranges, architecture.shared_bytes, is_tight=full is tile)
            if tile.whole.options.use_shared
            else []
        )
        body, own = tile.body(kept, has_work, architecture), list[Buffer]()
        if is_full != algebra.FALSE:
            works = dict(zip(tile.whole.works, full.whole.works, strict=True))
            moved = [each.for_works(works) for each in kept]
            slides = full.sliding(moved)
            body = when(is_full, full.body(moved, sets.universe, architecture, slides), body)
            own += slides.buffers if slides else ()
        buffers = (*private.values(), *own, *(each.buffer for each in kept))
        variants.append(
            Variant(
                architecture.number, grid.each_tile(when(sets.condition(has_work), body)), buffers
            )
        )
    block, resident = (
        (poly(tile.threads), poly(1), poly(1)),
        TARGET.resident_threads // tile.threads,
    )
    launch = Launch("blockwise", blocks, block, tile.threads, tuple(variants), resident)
    return [*grid.setup, *grid.launches(launch)]


@dataclass(frozen=True, eq=False)
class _Tile:
    phases: tuple[Task, ...]
    time: str
    across: tuple[str, ...]

    @cached_property
    def boxes(self) -> list[dict[str, tuple[int, int]]]:
        return [_box(each.points, each, [self.time, *each.axes]) for each in self.phases]

    @cached_property
    def ranges(self) -> dict[Work, Ranges]:
        pairs = zip(self.phases, self.boxes, strict=True)
        boxes = ((w, box | _box(w.domain, w, w.loops)) for phase, box in pairs for w in phase.works)
        return {replace(work, loops=tuple(box)): box for work, box in boxes}

    @cached_property
    def whole(self) -> Task:
        """The task whose points are tiles."""
        outer = tuple(n for n in self.phases[0].hosts if n not in (self.time, *self.across))
        return replace(self.phases[0], works=tuple(self.ranges), axes=self.across, hosts=outer)

    @property
    def threads(self) -> int:
        return max(_FEWEST_THREADS, *map(_points, self.phases, self.boxes))

    def uncut(self) -> tuple[_Tile, Condition]:
        """A tile that no edge of the domain cuts, which needs few tests, and when it is one."""
        if len(self.phases) > 1 or any(work.loops for work in self.phases[0].works):
            return self, algebra.FALSE
        sets, (phase,), (box,) = self.whole.sets, self.phases, self.boxes
        works, cut = [], []
        for work in phase.works:
            full = sets.drop(work.domain, set(sets.names(work.domain)) - box.keys()).remove_divs()
            works.append(replace(work, domain=full))
            cut.append(sets.shadow(full.subtract(work.domain), [*self.whole.hosts, *self.across]))
        uncut = replace(self, phases=(replace(phase, works=tuple(works)),))
        return uncut, ~sets.condition(sets.union(cut))

    def sliding(self, kept: Sequence[Window]) -> Sliding | None:
        """For an uncut tile of one work whose arrays are all in shared memory."""
        (work, *others), box, sets = self.whole.works, self.boxes[0], self.whole.sets
        moves = {a: b for window in kept for a, b in window.moves(work).items()}
        inside = sets.where(algebra.all_of(var(name).between(*box[name]) for name in box))
        if others or not inside.is_subset(work.domain) or not self.whole.options.use_private:
            return None
        if not all(use.access in moves for use in work.uses):
            return None
        return sliding(work, self.time, box, moving(moves))

    def body(
        self,
        kept: Sequence[Window],
        known: isl.Set,
        architecture: Architecture,
        slides: Sliding | None = None,
    ) -> list[Node]:
        time, works = var(self.time), iter(self.whole.works)
        is_async = architecture.has_async_copies
        first = min(box[self.time][0] for box in self.boxes)
        last = max(box[self.time][1] for box in self.boxes)
        in_loop = known.intersect(self.whole.sets.where(time.between(first, last)))
        before: list[Node] = []
        step: list[Node] = []
        for phase, box in zip(self.phases, self.boxes, strict=True):
            own = replace(phase, works=tuple(next(works) for _ in phase.works))
            if slides:
                before = _each_point(own, box, [Let(self.time, poly(first)), *slides.before])
            body = slides.step if slides else _phase(own, box, kept, in_loop)
            step += [*_each_point(own, box, body), Barrier()]
        return [
            *(node for each in kept for node in each.load(known, self.threads, is_async=is_async)),
            *[CommitCopies(), WaitCopies(0)] * is_async,
            Barrier(),
            *before,
            For(
                self.time, poly(first), time <= last, poly(1), tuple(step), _UNROLL if slides else 1
            ),
            *(node for each in kept for node in each.store(known, self.threads)),
            Barrier(),
        ]


def _with_one_target(phase: Task) -> Task:
    """A work of few instances may have constants for the subscripts, and so seem to lie apart."""
    cell = max((work.target for work in phase.works), key=lambda each: len(each.names))
    return replace(phase, works=tuple(spelt_alike(work, cell) for work in phase.works))


def _points(phase: Task, box: Ranges) -> int:
    return math.prod(box[axis][1] - box[axis][0] + 1 for axis in phase.axes)


def _box(points: isl.Set, owner: Task | Work, names: Sequence[str]) -> dict[str, tuple[int, int]]:
    result = {}
    for name in names:
        low, high = owner.sets.constant_extent(points, var(name))
        assert low is not None
        assert high is not None
        result[name] = low, high
    return result


def _each_point(phase: Task, box: Ranges, body: Sequence[Node]) -> list[Node]:
    rest, lets = THREAD[0], []
    for axis in phase.axes:
        low, high = box[axis]
        lets.append(Let(axis, low + (rest if axis == phase.axes[-1] else rest % (high - low + 1))))
        rest //= high - low + 1
    return [If(THREAD[0] < _points(phase, box), (*lets, *body))]


def _phase(phase: Task, box: Ranges, kept: Sequence[Window], known: isl.Set) -> list[Node]:
    works = [
        replace(
            work.moved(moving({a: b for w in kept for a, b in w.moves(work).items()})),
            loops=work.loops[len(box) :],
        )
        for work in phase.works
    ]
    inside = algebra.all_of(var(axis).between(*box[axis]) for axis in phase.axes)
    return program(works, known.intersect(phase.sets.where(inside)), unroll=_UNROLL)
