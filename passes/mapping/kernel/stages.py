"""Tasks whose threads run one main loop, and the pipeline that feeds such a loop tile by tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task, Work
from passes.mapping.kernel.tiles import Span
from passes.mapping.looptree import Barrier, CommitCopies, For, Let, Node, WaitCopies, repeat, when
from passes.model.expr import Access
from passes.model.scop import Use, affine

CHUNK_START = var("chunk_start")
"""The first iteration of the main loop in the chunk that is being copied or computed."""
_ROUND = 16
"""A loop that starts at a multiple of this is aligned well enough."""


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
        during = tuple(sorted(during, key=lambda work: [each.offset for each in work.time]))
        if not during or any(work.loops != during[0].loops[:1] for work in during):
            return None
        loop = during[0].loops[0]
        place = _place(during[0], loop)
        for work in during:
            if work.time[: place + 1] != during[0].time[: place + 1]:
                return None
            # Positions alone must order one iteration: other counters agree among the statements.
            rest_of_time = zip(work.time[place + 1 :], during[0].time[place + 1 :], strict=True)
            if work.time[place].step(loop) != 1 or any(
                (a - b).constant is None for a, b in rest_of_time
            ):
                return None
        if (others := task.around(during)) is None:
            return None
        before, after = map(tuple, others)
        return cls(task, before, loop, during, after)

    @cached_property
    def instances(self) -> isl.Set:
        return self.task.sets.union(work.domain for work in self.during)

    @cached_property
    def longest(self) -> int | None:
        """The most iterations that the loop can have, if there is a limit."""
        sets = self.task.sets
        again = sets.substitute(self.instances, {self.loop: var("again")})
        others = sets.drop(again, self.task.axes).intersect(self.instances)
        _, furthest = sets.constant_extent(others, var("again") - var(self.loop))
        return None if furthest is None else furthest + 1

    @property
    def size(self) -> int:
        """The nodes in the expressions of one iteration."""
        return sum(work.size for work in self.during)

    def is_as_long_as(self, count: int) -> Condition:
        """At run time: whether the loop spans so many iterations."""
        task, sets = self.task, self.task.sets
        first, last = sets.extent(self.instances, var(self.loop), task.hosts)
        runs = sets.condition(sets.keep(self.instances, task.hosts), task.launched)
        return runs & (last - first + 1 >= count)

    def is_later(self, work: Work, other: Work) -> bool:
        """Whether work comes after another within one iteration."""
        return [each.offset for each in work.time] > [each.offset for each in other.time]

    @property
    def place(self) -> int:
        """Where the loop's counter stands in the time of its works."""
        return _place(self.during[0], self.loop)

    @cached_property
    def streamed(self) -> dict[Access, isl.Set]:
        """The reads that move with the loop and can be made ahead of it, and where each is made."""
        reads: dict[Access, list[tuple[Work, Use]]] = {}
        for work in self.during:
            for use in affine(work.reads):
                if use.access.array in self.task.arrays and self.loop in use.access.names:
                    reads.setdefault(use.access, []).append((work, use))
        return {
            access: self.task.sets.union(use.domain for _, use in uses)
            for access, uses in reads.items()
            if not any(self._sees_own_write(work, use) for work, use in uses)
        }

    def _sees_own_write(self, reader: Work, read: Use) -> bool:
        """No other thread writes what this one reads, or the two would not be parallel."""
        sets, access, then = self.task.sets, read.access, {self.loop: var("then")}
        cell = self.task.arrays[access.array].cell
        for writer in (*self.before, *self.during):
            if writer.target.array != access.array:
                continue
            if scalar_bytes(writer.target.type) != cell or scalar_bytes(access.type) != cell:
                return True
            pairs = zip(writer.target.substitute(then).subscripts, access.subscripts, strict=True)
            meets, written = algebra.all_of(a.equals(b) for a, b in pairs), writer.domain
            if writer.loops:
                written = sets.substitute(written, then)
                meets &= var("then") < var(self.loop) + int(self.is_later(reader, writer))
            if not sets.implies(read.domain.intersect(written), ~meets):
                return True
        return False

    def pipeline(
        self,
        tile: list[Span],
        chunk: int,
        slots: int,
        load: Callable[[Poly], list[Node]],
        compute: Callable[[Poly], list[Node]],
        store: Callable[[Poly], list[Node]] | None = None,
    ) -> list[Node]:
        """Runs the loop in chunks, for a block's tile of points.

        `load` and `compute` take a slot of shared memory. With several slots, `load` is
        asynchronous and runs that many chunks, less one, ahead, and `store` runs one chunk behind.
        """
        first, count, step = var("chunks_first"), var("chunks"), var("chunk")

        def at(number: Poly, action: Callable[[Poly], list[Node]]) -> list[Node]:
            return [Let(str(CHUNK_START), first + number * chunk), *action(number % slots)]

        setup = self._chunks(tile, chunk)
        if slots == 1:
            body = [*at(step, load), Barrier(), *compute(poly(0)), Barrier()]
            body += [*store(poly(0)), Barrier()] if store else []
            return [*setup, repeat("chunk", count, body, 1)]
        ahead, end = step + slots - 1, count + int(store is not None)
        body = [
            WaitCopies(slots - 2),
            Barrier(),
            *when(ahead < count, at(ahead, load)),
            CommitCopies(),
            *when(step.between(0, count - 1) if store else step >= 0, at(step, compute)),
        ]
        if store:
            body += when(step >= 1, at(step - 1, store))
        return [
            *setup,
            For("chunk", poly(1 - slots), step < end, poly(1), tuple(body), 1),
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
        if not low.is_invariant and low.content % _ROUND:
            low -= low % chunk
        has_work = sets.condition(sets.keep(inside, given), task.launched)
        count = algebra.select(has_work, (high - var("chunks_first")) // chunk + 1, 0)
        return [Let("chunks_first", low), Let("chunks", count)]


def _place(work: Work, loop: str) -> int:
    return next(number for number, each in enumerate(work.time) if loop in each.names)
