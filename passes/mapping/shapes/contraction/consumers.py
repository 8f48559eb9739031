"""A contraction inside a loop that consumes each result at once, as in a search for the nearest.

    for (i...) for (c...) { d = 0; for (k...) d += f(x[i][k], y[c][k]); if (d < least) ... }

A block takes a tile of points, and goes through the middle loop a tile at a time. It computes the
tile's sums as any contraction does, and leaves them in shared memory. One thread for each point
then consumes them in order, so they never reach global memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from passes.algebra.poly import poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid
from passes.mapping.kernel.program import program
from passes.mapping.kernel.stages import Stages
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import THREAD, Barrier, Buffer, For, Launch, Let, Node, Variant, when
from passes.mapping.shapes.contraction.kernel import Contraction
from passes.mapping.shapes.contraction.shape import kernels
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET
from passes.model.expr import Access, moving

_UNROLL = 4


@dataclass(frozen=True, eq=False)
class _Nest:
    """Each point runs `before`, then `producers` and `consumers` for each `loop`, then `after`."""

    task: Task
    before: list[Work]
    loop: str
    producers: list[Work]
    consumers: list[Work]
    after: list[Work]

    @property
    def sums(self) -> list[Access]:
        return list(dict.fromkeys(work.target for work in self.producers))

    def stages(self, axis: str) -> Stages | None:
        """The producers as a task of their own, in which the middle loop is an axis."""
        task, names = self.task, {each.array for each in self.sums}
        inner = replace(
            task,
            works=tuple(replace(work, loops=work.loops[1:]) for work in self.producers),
            axes=(self.loop, axis, *(each for each in task.axes if each != axis)),
            private=tuple(each for each in task.private if each.name in names),
        )
        return Stages.of(inner)


def consumed_contraction(task: Task) -> list[Node] | None:
    if not (task.axes and task.options.use_shared and task.options.use_private):
        return None
    nests = (_nest(task, work) for work in task.works if len(work.loops) == 2)
    if (nest := next(filter(None, nests), None)) is None:
        return None
    for stages in filter(None, map(nest.stages, task.axes)):
        for kernel in kernels(stages):
            room = TARGET.portable.shared_bytes - sum(each.size for each in _results(nest, kernel))
            if kernel.is_worthwhile() and kernel.slot_bytes <= room:
                has_sums = task.sets.condition(kernel.task.launched, task.launched)
                is_suited = has_sums & kernel.is_suited() & task.is_narrow
                return when(is_suited, _launch(nest, kernel), general(task))
    return None


def _nest(task: Task, deepest: Work) -> _Nest | None:
    loop = deepest.loops[0]
    place = next(number for number, each in enumerate(deepest.time) if loop in each.names)
    inside = [
        work
        for work in task.works
        if work.loops[:1] == (loop,) and work.time[: place + 1] == deepest.time[: place + 1]
    ]
    if deepest.time[place] != var(loop) or (others := task.around(inside)) is None:
        return None
    before, after = others
    # Within one iteration of the middle loop, its counter is like an axis.
    within = {work: replace(work, loops=work.loops[1:]) for work in inside}
    deep = [each for each in within.values() if each.loops]
    sums = {work.target.array for work in deep}
    producers = [
        work
        for work, own in within.items()
        if work.target.array in sums and not all(each.precedes(own) for each in deep)
    ]
    consumers = [work for work in inside if work not in producers]
    users = [w for w in task.works if any(use.access.array in sums for use in w.uses)]
    if not consumers or any(work not in inside for work in users):
        return None
    pairs = itertools.product(producers, (work for work in consumers if work in users))
    if not all(within[one].precedes(within[other]) for one, other in pairs):
        return None
    nest = _Nest(task, before, loop, producers, consumers, after)
    return nest if _are_independent(nest, within) else None


def _are_independent(nest: _Nest, within: Mapping[Work, Work]) -> bool:
    """Whether each iteration starts its sums afresh, and from nothing else that the task writes."""
    task, sums = nest.task, nest.sums
    written = {work.target.array for work in task.works}
    if any(each.subscripts or each.array in task.arrays for each in sums):
        return False
    reads = (use.access for work in nest.producers for use in work.reads)
    if any(each.array in written and each not in sums for each in reads):
        return False
    for total in sums:
        uses = [(w, u) for w in within.values() for u in w.uses if u.access.array == total.array]
        (start, first_use), *others = uses
        if start.guard or start.loops or not first_use.is_write:
            return False
        if not all(
            use.access == total and start.precedes(work) and work.domain.is_subset(start.domain)
            for work, use in others
        ):
            return False
    return True


def _results(nest: _Nest, kernel: Contraction) -> list[Buffer]:
    shape = (kernel.layout.height, kernel.layout.width + 1)
    return [Buffer(f"all_{each.array}", True, scalar_bytes(each.type), shape) for each in nest.sums]


def _launch(nest: _Nest, kernel: Contraction) -> list[Node]:
    task, layout, across, down = nest.task, kernel.layout, kernel.across, kernel.down
    sets, results = task.sets, _results(nest, kernel)
    grid = Grid(replace(task, axes=kernel.task.axes[1:]))
    blocks = grid.cut([layout.height])
    instances = sets.union(
        sets.drop(w.domain, w.loops[1:]) for w in nest.producers + nest.consumers
    )
    first, last = sets.extent(instances, var(nest.loop), task.hosts)
    subscripts = tuple(var(span.name) - span.start for span in (down, across))
    shared = {
        total: Access(buffer.name, subscripts, total.type, buffer.cell)
        for total, buffer in zip(nest.sums, results, strict=True)
    }
    in_tile = sets.where(across.condition)
    consumers = [
        replace(work.moved(moving(shared)), domain=work.domain.intersect(in_tile))
        for work in nest.consumers
    ]

    def each_point(works: Sequence[Work]) -> list[Node]:
        body = program(works, task.launched, unroll=_UNROLL)
        return when(THREAD[0] < layout.height, [Let(down.name, down.start + THREAD[0]), *body])

    before, consume, after = map(each_point, (nest.before, consumers, nest.after))
    own = [each for each in task.private if each not in kernel.task.private]
    reserved = sum(each.size for each in results)
    variants = []
    for architecture in kernel.architectures:
        body, buffers = kernel.block(architecture, shared, reserved)
        tile = (*body, Barrier(), *consume, Barrier())
        tiles = For(str(across.start), first, across.start <= last, poly(layout.width), tile, 1)
        nodes = (*layout.lanes(), *grid.each_tile([*before, tiles, *after]))
        variants.append(Variant(architecture.number, nodes, (*own, *buffers, *results)))
    block = (poly(layout.threads), poly(1), poly(1))
    launch = Launch(
        "consumed contraction",
        blocks,
        block,
        layout.threads,
        tuple(variants),
        kernel.resident(reserved),
        task.magnitudes,
    )
    return [*grid.setup, *grid.launches(launch)]
