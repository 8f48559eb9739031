"""A loop of small phases that one block runs for its tile: a panel, or a piece of a wavefront.

The tile is loaded into shared memory, stepped there with a barrier after each phase, and stored.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import poly, var
from passes.mapping.grid import Grid
from passes.mapping.looptree import (
    THREAD,
    Barrier,
    Buffer,
    CommitCopies,
    For,
    Launch,
    Let,
    Node,
    Variant,
    WaitCopies,
    when,
)
from passes.mapping.program import program
from passes.mapping.windows import Ranges, Window, windows
from passes.mapping.work import Task, moving

_FEWEST_THREADS = 256
"""Those without a point still help to load and store."""
_SHARED = {0: 48 << 10, 80: 96 << 10}


def blockwise(phases: Sequence[Task], time: str, across: Sequence[str]) -> list[Node]:
    """The phases' points, and `time`, have constant bounds. `across` tells the tiles apart."""
    sets, phases = phases[0].sets, [each.oriented() for each in phases]
    boxes = [_box(each, [time, *each.axes]) for each in phases]
    ranges = {
        replace(work, loops=tuple(box)): box
        for phase, box in zip(phases, boxes, strict=True)
        for work in phase.works
    }
    outer = tuple(name for name in phases[0].hosts if name not in (time, *across))
    whole = replace(phases[0], works=tuple(ranges), axes=tuple(across), hosts=outer)
    points = (math.prod(high - low + 1 for low, high in [*b.values()][1:]) for b in boxes)
    threads = max(_FEWEST_THREADS, *points)
    first, last = (pick(box[time][n] for box in boxes) for n, pick in enumerate((min, max)))
    tiles = sets.shadow(whole.points, [*outer, *across])
    known = tiles.intersect(sets.where(var(time).between(first, last)))
    grid = Grid(whole, of_tiles=True)
    blocks = grid.cut([])
    private: dict[str, Buffer] = {each.name: each for phase in phases for each in phase.private}
    variants = []
    for architecture, room in _SHARED.items():
        kept = windows(whole, ranges, room) if whole.options.use_shared else []
        works, step = iter(whole.works), []
        for phase, box in zip(phases, boxes, strict=True):
            own = replace(phase, works=tuple(next(works) for _ in phase.works))
            step += [*_phase(own, box, kept, known), Barrier()]
        loads, stores = (
            [
                node
                for each in kept
                for node in each.transfer(tiles, threads, stores=out, is_async=architecture >= 80)
            ]
            for out in (False, True)
        )
        loads += [CommitCopies(), WaitCopies(0)] * (architecture >= 80)
        loop = For(time, poly(first), var(time) <= last, poly(1), tuple(step), 1)
        body = [*loads, Barrier(), loop, *stores, Barrier()]
        tile = grid.each_tile(when(sets.condition(tiles), body))
        variants.append(Variant(architecture, tile, (*private.values(), *(w.buffer for w in kept))))
    block = (poly(threads), poly(1), poly(1))
    return [*grid.setup, Launch("blockwise", blocks, block, threads, tuple(variants))]


def _box(phase: Task, names: Sequence[str]) -> Ranges:
    result = {}
    for name in names:
        low, high = phase.sets.constant_extent(phase.points, var(name))
        assert low is not None
        assert high is not None
        result[name] = low, high
    return result


def _phase(phase: Task, box: Ranges, kept: Sequence[Window], known: isl.Set) -> list[Node]:
    rest, lets = THREAD[0], []
    for axis in phase.axes:
        low, high = box[axis]
        lets.append(Let(axis, low + (rest if axis == phase.axes[-1] else rest % (high - low + 1))))
        rest //= high - low + 1
    works = [
        replace(
            work.moved(moving({a: b for w in kept for a, b in w.moves(work).items()})), loops=()
        )
        for work in phase.works
    ]
    inside = algebra.all_of(var(axis).between(*box[axis]) for axis in phase.axes)
    count = math.prod(box[axis][1] - box[axis][0] + 1 for axis in phase.axes)
    body = program(works, known.intersect(phase.sets.where(inside)))
    return when(THREAD[0] < count, [*lets, *body])
