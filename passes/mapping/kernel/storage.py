"""Chooses where scalars and private copies live: in a thread's registers, or in scratch memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.algebra.sets import Sets
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Buffer, Scratch
from passes.model.expr import Access, Placement
from passes.model.scop import Array, Scop, Use
from passes.schedule.tree import HostLoop

_LARGEST_PRIVATE = 2048
"""Bytes for one array in each thread."""

Site = tuple[Task, Work, Use]


def allocate(
    scop: Scop, tasks: Sequence[Task], around: Mapping[Task, tuple[HostLoop, ...]]
) -> tuple[list[Task], list[Scratch]]:
    """`around` gives the host loops of each task."""
    arrays = {name: array for name, array in scop.arrays.items() if array.base}
    places: dict[str, Placement] = {}
    private: dict[Task, list[Buffer]] = {}
    scratch = []
    for name, array in scop.arrays.items():
        sites = [
            (task, work, use)
            for task in tasks
            for work, use in task.uses()
            if use.access.array == name
        ]
        if array.base or not sites:
            continue
        if found := _private(array, sites):
            private.setdefault(sites[0][0], []).append(found[0])
            places[name] = found[1]
        else:
            memory, places[name] = _scratch(array, sites, around)
            arrays[name] = memory.array
            scratch.append(memory)

    def place(access: Access) -> Access:
        return places[access.array](access) if access.array in places else access

    placed = [
        replace(
            task,
            works=tuple(work.moved(place) for work in task.works),
            arrays=arrays,
            private=tuple(private.get(task, ())),
        )
        for task in tasks
    ]
    return placed, scratch


def _private(array: Array, sites: list[Site]) -> tuple[Buffer, Placement] | None:
    """A thread runs in source order, so one copy serves all the iterations that are its alone."""
    task = sites[0][0]
    if array.is_result or any(other is not task for other, _, _ in sites):
        return None
    sets, owner = task.sets, [*task.hosts, *task.axes]
    owners = (
        sets.relation(use.domain, "", [*owner, *work.loops], "", use.access.subscripts)
        .project_out(isl.dim_type.in_, len(owner), len(work.loops))
        for _, work, use in sites
    )  # fmt: skip
    if not reduce(isl.Map.union, owners).is_injective():
        return None
    starts, shape = [], []
    for axis in range(array.expanded, len(sites[0][2].access.subscripts)):
        ends = [
            sets.constant_extent(use.domain, use.access.subscripts[axis]) for _, _, use in sites
        ]
        known = [end for pair in ends for end in pair if end is not None]
        if len(known) < 2 * len(ends):
            return None
        starts.append(min(known))
        shape.append(max(known) - min(known) + 1)
    if array.cell * math.prod(shape) > _LARGEST_PRIVATE:
        return None

    def place(access: Access) -> Access:
        own = zip(access.subscripts[array.expanded :], starts, strict=True)
        return replace(access, subscripts=tuple(each - start for each, start in own))

    return Buffer(array.name, False, array.cell, tuple(shape)), place


def _scratch(
    array: Array, sites: list[Site], around: Mapping[Task, tuple[HostLoop, ...]]
) -> tuple[Scratch, Placement]:
    sets = sites[0][0].sets
    common = [
        loop
        for loop in around[sites[0][0]]
        if loop.across is None and all(loop in around[task] for task, _, _ in sites)
    ]
    axes = []
    for axis in range(len(sites[0][2].access.subscripts)):
        # A copy for each iteration of a host loop is one too many: the next can reuse it.
        if common and all(
            sets.implies(use.domain, use.access.subscripts[axis].equals(var(common[0].iterator)))
            for _, _, use in sites
        ):
            common.pop(0)
        else:
            axes.append(axis)
    return box(sets, array, [(use.domain, use.access) for _, _, use in sites], axes)


def box(
    sets: Sets, array: Array, accesses: Sequence[tuple[isl.Set, Access]], axes: Iterable[int]
) -> tuple[Scratch, Placement]:
    """Scratch memory for all that some accesses touch, told apart by the subscripts on `axes`."""
    starts: dict[int, Poly] = {}
    lengths = []
    for axis in axes:
        values = (sets.values(domain, access.subscripts[axis]) for domain, access in accesses)
        starts[axis], last = sets.extremes(reduce(isl.Set.union, values).coalesce())
        lengths.append(algebra.maximum(last - starts[axis] + 1, 0))
    strides = tuple(algebra.product(lengths[n + 1 :]) * array.cell for n in range(len(lengths)))

    def place(access: Access) -> Access:
        subscripts = tuple(access.subscripts[axis] - start for axis, start in starts.items())
        return Access(array.name, subscripts, access.type, array.cell)

    return Scratch(replace(array, strides=strides), algebra.product(lengths) * array.cell), place
