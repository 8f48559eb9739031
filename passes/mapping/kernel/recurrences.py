"""Passes in registers the values that a thread's loop stores and reads back soon after.

    for (j...) p[j] = f(p[j - 1])      becomes      r = p[first - 1]; for (j...) p[j] = r = f(r)

That takes memory out of the recurrence, and leaves reads that can be fetched ahead.
"""

from __future__ import annotations

from dataclasses import replace

import islpy as isl

from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.stages import Stages
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Buffer
from passes.model import expr
from passes.model.expr import Access, moving
from passes.model.scop import affine

_FURTHEST = 4
_LAST_IN_ITERATION = 1 << 20


def forward_recurrences(task: Task) -> Task:
    stages = Stages.of(task) if task.options.use_private else None
    for name in [work.name for work in task.works if work.loops]:
        if stages is None:
            break
        writer = next(work for work in stages.during if work.name == name)
        if changed := _forwarded(stages, writer):
            task, stages = changed, Stages.of(changed)
    return task


def _forwarded(stages: Stages, writer: Work) -> Task | None:
    task, loop, target = stages.task, stages.loop, writer.target
    rivals = [work for work in stages.during if work.target.array == target.array]
    if target.array not in task.arrays or writer.guard or len(rivals) > 1:
        return None
    if not any(each.step(loop).constant for each in target.subscripts):
        return None
    if scalar_bytes(target.type) != task.arrays[target.array].cell:
        return None
    earlier = [target.substitute({loop: var(loop) - each}) for each in range(_FURTHEST + 1)]
    reads = [
        (work, use, distance)
        for work in stages.during
        for use in affine(work.reads)
        for distance, cell in enumerate(earlier)
        if use.access.same_value(cell) and (distance or stages.is_later(work, writer))
    ]
    first, last = task.sets.extent(writer.domain, var(loop), [*task.hosts, *task.axes])
    unbroken = writer.points.intersect(task.sets.where(var(loop).between(first, last)))
    if not reads or not unbroken.is_subset(writer.domain):
        return None
    if not all(use.domain.is_subset(writer.domain) for _, use, _ in reads):
        return None
    size, furthest = scalar_bytes(target.type), max(distance for _, _, distance in reads)
    names = (f"register{len(task.private) + each}" for each in range(furthest + 1))
    registers = [Access(name, (), target.type, size) for name in names]
    works = []
    for work in task.works:
        moves = {use.access: registers[distance] for w, use, distance in reads if w is work}
        moved = replace(work.moved(moving(moves)), target=work.target)
        if work is writer:
            works.append(replace(moved, name=f"{work.name}_value", target=registers[0]))
            moved = replace(work, value=expr.read(registers[0]), time=(*work.time, poly(1)))
        works.append(moved)
    place = stages.place
    for back in range(furthest, 0, -1):
        needed = (
            task.sets.substitute(use.domain, {loop: first + distance - back})
            for _, use, distance in reads
            if distance >= back
        )
        start = expr.read(target.substitute({loop: first - back}))
        late = poly(_LAST_IN_ITERATION + len(task.private) + furthest - back)
        time = (*writer.time[: place + 1], late, *writer.time[place + 2 :])
        early = tuple(each.substitute({loop: first - 1}) for each in time)
        load = _move(writer, registers[back], start, task.sets.union(needed), (), early)
        if not all(w.precedes(load) for w in stages.before if w.target.array == target.array):
            return None
        works.insert(0, load)
        shifted = expr.read(registers[back - 1])
        works.append(_move(writer, registers[back], shifted, writer.domain, (loop,), time))
    return task.with_works(works, [Buffer(each.array, False, size) for each in registers])


def _move(
    model: Work,
    target: Access,
    value: expr.Expr,
    domain: isl.Set,
    loops: tuple[str, ...],
    time: tuple[Poly, ...],
) -> Work:
    name = f"{'shift' if loops else 'load'}_{target.array}"
    return Work(name, domain, loops, time, target, value, None, model.sets)
