"""Collapses the indices of a tensor contraction into those of a matrix product.

    C[a][b][i][j] += A[a][k][i][l] * B[b][l][k][j]

Here `a` and `i` become one axis, `b` and `j` another, and `k` and `l` one loop that keeps their
order. Each old index is a digit of its new one, and the host computes the bases.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Let
from passes.model import expr
from passes.model.scop import affine

_FEWEST_AXES = 4
"""With fewer and one loop, the spare axis is left to the grid, where it needs no divisions."""


def collapse(task: Task) -> tuple[list[Let], Task]:
    """Returns what the host must compute first, and the new task, which may be the old one."""
    if not (during := _in_the_only_nest(task)):
        return [], task
    loops = during[0].loops
    if len(loops) == 1 and len(task.axes) < _FEWEST_AXES:
        return [], task
    reads = (use.access for work in during for use in affine(work.reads))
    operands = [each for each in dict.fromkeys(reads) if not each.names.isdisjoint(loops)]
    # Neighbouring points of a sliding window share their reads, which a product would not use.
    indices = {*loops, *task.axes}
    if any(len(each.names & indices) > 1 for access in operands for each in access.subscripts):
        return [], task
    groups: dict[tuple[bool, ...], list[str]] = {}
    for axis in task.axes:
        groups.setdefault(tuple(axis in each.names for each in operands), []).append(axis)
    free = [axes for users, axes in groups.items() if any(users) and not all(users)]
    if len(free) < 2:
        return [], task
    setup: list[Let] = []
    if len(loops) > 1:
        if not (merged := with_one_loop(task, setup)):
            return [], task
        task = merged
    for axes in free:
        if len(axes) > 1 and (timed := _without_axes_in_time(task, axes)):
            task = _merged(timed, axes, setup) or task
    return setup, task


def with_one_loop(task: Task, setup: list[Let]) -> Task | None:
    """Collapses a thread's only nest, if it is perfect, and adds to what the host computes."""
    if not (during := _in_the_only_nest(task)) or len(during[0].loops) < 2:
        return None
    timed = _with_one_counter(task, during)
    return timed and _merged(timed, during[0].loops[::-1], setup)


def _in_the_only_nest(task: Task) -> list[Work]:
    """Returns the works that are in loops, or none unless all are in the same ones."""
    during = [work for work in task.works if work.loops]
    return during if all(work.loops == during[0].loops for work in during) else []


def _with_one_counter(task: Task, during: Sequence[Work]) -> Task | None:
    """Gives a perfect nest the times of one loop, which has the name of its innermost."""
    loops, time = during[0].loops, during[0].time
    places = [number for number, each in enumerate(time) if not each.names.isdisjoint(loops)]
    if [time[each] for each in places] != [var(each) for each in loops]:
        return None
    end = places[-1] + 1
    if any(work.time[:end] != time[:end] for work in during):
        return None
    if (others := task.around(during)) is None:
        return None
    before, after = others
    works = [
        *(replace(work, time=(poly(0), *work.time)) for work in before),
        *(replace(work, time=(poly(1), var(loops[-1]), *work.time[end:])) for work in during),
        *(replace(work, time=(poly(2), *work.time)) for work in after),
    ]
    return task.with_works(works, [])


def _without_axes_in_time(task: Task, axes: Sequence[str]) -> Task | None:
    """Takes axes out of the works' times, if the order within a thread does not depend on them."""
    zeros = dict.fromkeys(axes, poly(0))
    for one, other in itertools.combinations(task.works, 2):
        gaps = (a - b for a, b in zip(one.time, other.time, strict=True))
        deciding = itertools.takewhile(lambda gap: not gap.constant, gaps)
        if any(not gap.names.isdisjoint(axes) for gap in deciding):
            return None
    works = (replace(w, time=tuple(each.substitute(zeros) for each in w.time)) for w in task.works)
    return replace(task, works=tuple(works))


def _merged(task: Task, names: Sequence[str], setup: list[Let]) -> Task | None:
    """Lets the first and fastest of some indices count through all, if they range over a box."""
    sets, counter = task.sets, names[0]
    users = [work for work in task.works if counter in (*task.axes, *work.loops)]
    instances = sets.union(work.domain for work in users)
    ends = [sets.extent(instances, var(name), task.hosts) for name in names]
    inside = algebra.all_of(var(n).between(*pair) for n, pair in zip(names, ends, strict=True))
    if not inside.is_affine or any(_tests(work, names) for work in users):
        return None
    box, others = sets.where(inside), {work: sets.drop(work.domain, names) for work in users}
    if not all(others[work].intersect(box).is_subset(work.domain) for work in users):
        return None
    lets: list[Let] = []

    def on_host(name: str, value: Poly) -> Poly:
        if value.constant is None:
            lets.append(Let(name, value))
        return var(name) if value.constant is None else value

    counts = [
        on_host(f"{name}_base", algebra.maximum(last - first + 1, 1))
        for name, (first, last) in zip(names, ends, strict=True)
    ]
    total = on_host(f"{counter}_values", algebra.product(counts))
    digits, rest = {}, var(counter)
    for name, (first, _), count in zip(names, ends, counts, strict=True):
        digits[name] = first + (rest if name == names[-1] else rest % count)
        rest //= count
    # The bases are part of the domain, so that the host checks that they fit in 32 bits too.
    line = sets.where(var(counter).between(0, total - 1) & algebra.all_of(n >= 1 for n in counts))

    def merged(work: Work) -> Work:
        return replace(
            work.restated(digits),
            domain=others[work].intersect(line),
            loops=tuple(name for name in work.loops if name not in names[1:]),
        )

    setup += lets
    return replace(
        task,
        works=tuple(merged(work) if work in users else work for work in task.works),
        axes=tuple(axis for axis in task.axes if axis not in names[1:]),
        hosts=(*task.hosts, *(each.name for each in lets)),
    )


def _tests(work: Work, names: Sequence[str]) -> bool:
    """Whether a work tests one of some indices. isl could not follow a test of a digit."""
    nodes = expr.walk(work.value, work.guard)
    return any(isinstance(n, expr.Test) and not n.condition.names.isdisjoint(names) for n in nodes)
