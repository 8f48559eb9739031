"""Tiles a wavefront, so that a launch advances by a tile of steps in place of one.

If no dependence points backwards along some axes of the grid, then tiles of steps and of those axes
depend only on tiles before them. Those with the same sum of coordinates run side by side.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.model.scop import Scop
from passes.schedule import graph, tree
from passes.schedule.dependences import Edges
from passes.schedule.tree import HostLoop, Parallel, Part

_POINTS = {1: 64, 2: 16}
"""Along each axis of a tile, by the number of axes."""
_STEPS = 64
_STEPS_THROUGH_A_VOLUME = 16
"""So that a tile of a three-dimensional array still fits in shared memory."""
_SKEWS = (0, 1, -1, 2, -2)

_Row = tuple[int, ...]
"""A factor for each axis of the grid."""


def tiled(scop: Scop, loop: HostLoop, edges: Edges) -> HostLoop | None:
    sets, parts, time = scop.sets, tree.parts(loop.body), loop.iterator
    rank = len(parts[0].point)
    if rank not in _POINTS or any(part.loops or len(part.point) != rank for part in parts):
        return None
    rows = _forward_rows(parts, time, edges)
    if rows is None or not all(_is_swept(part, time, row) for part in parts for row in rows):
        return None
    is_volume = any(len(part.statement.target.subscripts) > 2 for part in parts)
    steps, points = _STEPS_THROUGH_A_VOLUME if is_volume else _STEPS, _POINTS[rank]
    across, step = tuple(f"{time}_tile{n}" for n in range(rank)), f"{time}_step"
    start = (var(time) - algebra.total(map(var, across))) * steps

    def in_tile(part: Part) -> Part:
        """From here on, the loop's iterator counts waves of tiles."""
        point = [_along(r, part) - var(n) * points for r, n in zip(rows, across, strict=True)]
        inside = algebra.all_of(each.between(0, points - 1) for each in point)
        domain = sets.bind(sets.drop(part.domain, [time]), [step], [part.solve(time) - start])
        domain = domain.intersect(sets.where(inside & var(step).between(0, steps - 1)))
        return Part(part.statement, domain, (*part.hosts, *across, step), tuple(point))

    phases = (Parallel(tuple(map(in_tile, each.parts))) for each in tree.launches(loop.body))
    return HostLoop(time, (HostLoop(step, tuple(phases), across),))


def _along(row: _Row, part: Part) -> Poly:
    return algebra.total(axis * factor for axis, factor in zip(part.point, row, strict=True))


def _forward_rows(parts: Sequence[Part], time: str, edges: Edges) -> tuple[_Row, ...] | None:
    """A change of the grid's axes, after which no dependence points backwards along any."""
    sets, rank = parts[0].statement.sets, len(parts[0].point)
    places = {
        part.name: part.statement.relation(sets.drop(part.domain, [time]), "", part.point)
        for part in parts
    }
    distances = [
        relation.apply_domain(places[source]).apply_range(places[sink]).deltas()
        for (source, sink), relation in graph.among(edges, parts).items()
    ]
    if not distances:
        return None
    flat = sets.flatten(reduce(isl.Set.union, distances), parts[0].axes)
    rows = [
        row
        for row in sorted(itertools.product(_SKEWS, repeat=rank), key=lambda r: sum(map(abs, r)))
        if sets.implies(
            flat, algebra.total(var(a) * f for a, f in zip(parts[0].axes, row, strict=True)) >= 0
        )
    ]
    return next(filter(_is_unimodular, itertools.combinations(rows, rank)), None)


def _is_unimodular(rows: Sequence[_Row]) -> bool:
    if len(rows) == 1:
        return abs(rows[0][0]) == 1
    (a, b), (c, d) = rows
    return abs(a * d - b * c) == 1


def _is_swept(part: Part, time: str, row: _Row) -> bool:
    """Whether an axis is no longer than the loop. Waves would take too long to fill otherwise."""
    sets, outer = part.statement.sets, part.hosts[:-1]
    first, last = sets.extent(part.domain, var(time), outer)
    low, high = sets.extent(part.domain, _along(row, part), outer)
    return sets.implies(sets.keep(part.domain, outer), high - low <= (last - first) * 2 + _STEPS)
