"""Checks a schedule against the accesses alone, without the analyses that produced it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import islpy as isl

from passes.algebra.poly import Poly, poly, var
from passes.schedule.tree import Node, Parallel, Part, Schedule
from passes.scop.model import Scop


def verify(schedule: Schedule) -> None:
    """Asserts that each instance runs once, and that conflicting accesses keep their order."""
    scop, placed = schedule.scop, list(_launch_times(schedule.nodes, []))
    assert sorted(part.name for part, _ in placed) == sorted(s.name for s in scop.statements)
    length = max(len(time) for _, time in placed)
    rank = max(len(part.point) for part, _ in placed)
    depth = max(each.depth for each in scop.statements)
    launch, point, source = {}, {}, {}
    for part, time in placed:
        launch[part] = _over_hosts(part, [*time, *[poly(0)] * (length - len(time))])
        point[part] = _over_hosts(part, [*part.point, *[poly(0)] * (rank - len(part.point))])
        source[part] = part.statement.relation(
            part.statement.domain, "", part.statement.time(depth)
        )
        assert launch[part].is_single_valued(), f"{part.name} runs more than once"
        assert launch[part].domain().is_equal(source[part].domain()), f"{part.name} is incomplete"
    for first, second in itertools.product(launch, repeat=2):
        for conflict in _conflicts(scop, first, second):
            ordered = conflict.intersect(source[first].lex_lt_map(source[second]))
            in_one_launch = launch[first].apply_range(launch[second].reverse())
            in_one_thread = in_one_launch.intersect(
                point[first].apply_range(point[second].reverse())
            )
            kept = launch[first].lex_lt_map(launch[second]).union(in_one_thread)
            assert ordered.is_subset(kept), f"the schedule reorders {ordered.subtract(kept)}"


def _launch_times(nodes: Sequence[Node], outer: list[Poly]) -> Iterator[tuple[Part, list[Poly]]]:
    for number, node in enumerate(nodes):
        if isinstance(node, Parallel):
            yield from ((part, [*outer, poly(number)]) for part in node.parts)
        else:
            yield from _launch_times(node.body, [*outer, poly(number), var(node.iterator)])


def _over_hosts(part: Part, values: list[Poly]) -> isl.Map:
    """{ instance -> values }, for all iterations of the host loops together."""
    relation = part.statement.relation(part.domain, "", values)
    for name in part.hosts:
        position = relation.find_dim_by_name(isl.dim_type.param, name)
        relation = relation.project_out(isl.dim_type.param, position, 1)
    return relation


def _conflicts(scop: Scop, first: Part, second: Part) -> Iterator[isl.Map]:
    """The pairs of instances that touch one cell, and of which one writes it."""
    one, other = first.statement, second.statement
    for a, b in itertools.product(one.uses, other.uses):
        if a.access.array == b.access.array and (a.is_write or b.is_write):
            yield scop.touched(one, a).apply_range(scop.touched(other, b).reverse())
    if one.target.array in other.gathered or other.target.array in one.gathered:
        ends = (scop.sets.lift(each.domain, each.name, each.iterators) for each in (one, other))
        yield isl.Map.from_domain_and_range(*ends)
