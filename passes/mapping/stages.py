"""Tasks whose threads run one main loop, and the pipeline that feeds such a loop tile by tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.looptree import Barrier, CommitCopies, For, Let, Node, WaitCopies, repeat, when
from passes.mapping.tiles import Span
from passes.mapping.work import Task, Work

CHUNK_START = var("chunk_start")
"""The first iteration of the main loop in the chunk that is being copied or computed."""


@dataclass(frozen=True, eq=False)
class Stages:
    """Each thread runs `before`, then `during` for each value of `loop`, then `after`."""

    task: Task
    before: tuple[Work, ...]
    loop: str
    during: tuple[Work, ...]
    after: tuple[Work, ...]

    @classmethod
    def of(cls, task: Task) -> Stages | None:
        during = tuple(work for work in task.works if work.loops)
        if not during or any(work.loops != during[0].loops[:1] for work in during):
            return None
        loop = during[0].loops[0]
        place = during[0].time.index(var(loop))
        for work in during:
            is_same_loop = work.time[: place + 1] == during[0].time[: place + 1]
            if not is_same_loop or any(loop in each.names for each in work.time[:place]):
                return None
        rest = [work for work in task.works if not work.loops]
        before = tuple(work for work in rest if all(map(work.precedes, during)))
        after = tuple(work for work in rest if work not in before)
        if not all(each.precedes(work) for work in after for each in (*before, *during)):
            return None
        return cls(task, before, loop, during, after)

    @cached_property
    def instances(self) -> isl.Set:
        return self.task.sets.union(work.domain for work in self.during)

    @cached_property
    def longest(self) -> int | None:
        """The most iterations that the loop can have, if there is a limit."""
        low, high = self.task.sets.constant_extent(self.instances, var(self.loop))
        return None if low is None or high is None else high - low + 1

    def pipeline(
        self,
        tile: list[Span],
        chunk: int,
        slots: int,
        load: Callable[[Poly], list[Node]],
        compute: Callable[[Poly], list[Node]],
    ) -> list[Node]:
        """Runs the loop in chunks, for a block's tile of points.

        `load` and `compute` take a slot of shared memory. With several slots, `load` is
        asynchronous and runs that many chunks, less one, ahead.
        """
        first, count, step = var("chunks_first"), var("chunks"), var("chunk")

        def at(number: Poly, action: Callable[[Poly], list[Node]]) -> list[Node]:
            return [Let(str(CHUNK_START), first + number * chunk), *action(number % slots)]

        setup = self._chunks(tile, chunk)
        if slots == 1:
            body = [*at(step, load), Barrier(), *compute(poly(0)), Barrier()]
            return [*setup, repeat("chunk", count, body, 1)]
        ahead = step + slots - 1
        body = [
            WaitCopies(slots - 2),
            Barrier(),
            *when(ahead < count, at(ahead, load)),
            CommitCopies(),
            *when(step >= 0, at(step, compute)),
        ]
        return [
            *setup,
            For("chunk", poly(1 - slots), step < count, poly(1), tuple(body), 1),
            Barrier(),
        ]

    def _chunks(self, tile: list[Span], chunk: int) -> list[Node]:
        task, sets = self.task, self.task.sets
        inside = self.instances.intersect(
            sets.where(algebra.all_of(span.condition for span in tile))
        )
        spanned = [span.name for span in tile]
        given = [
            *task.hosts,
            *(a for a in task.axes if a not in spanned),
            *(str(s.start) for s in tile),
        ]
        low, high = sets.extent(inside, var(self.loop), given)
        if not low.is_invariant:
            low -= low % chunk
        has_work = sets.condition(sets.keep(inside, given), task.launched)
        count = algebra.select(has_work, (high - var("chunks_first")) // chunk + 1, 0)
        return [Let("chunks_first", low), Let("chunks", count)]
