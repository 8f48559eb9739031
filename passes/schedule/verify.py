"""Checks a schedule against the accesses alone, without the analyses that produced it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import islpy as isl

from passes.algebra import budget
from passes.algebra.poly import Poly, poly, var
from passes.model.scop import Scop
from passes.schedule.tree import Node, Parallel, Part, Schedule

_Times = tuple[Sequence[Poly], Sequence[Poly], Sequence[Poly], Sequence[Poly]]
"""An instance's launch, its block, its phase within that block, and its point."""


def verify(schedule: Schedule) -> None:
    """Asserts that each instance runs once, and that conflicting accesses keep their order."""
    with schedule.scop.sets.within(budget.SCHEDULE_CHECK):
        _verify(schedule)


def _verify(schedule: Schedule) -> None:
    scop, placed = schedule.scop, list(_placed(schedule.nodes, []))
    assert sorted(part.name for part, _ in placed) == sorted(s.name for s in scop.statements)
    lengths = [max(map(len, each)) for each in zip(*(times for _, times in placed), strict=True)]
    depth = max(each.depth for each in scop.statements)
    launch, block, phase, point, source = {}, {}, {}, {}, {}
    for part, times in placed:
        launch[part], block[part], phase[part], point[part] = (
            _over_hosts(part, [*values, *[poly(0)] * (length - len(values))])
            for values, length in zip(times, lengths, strict=True)
        )
        source[part] = part.statement.relation(
            part.statement.domain, "", part.statement.time(depth)
        )
        for each in (launch, block, phase):
            assert each[part].is_single_valued(), f"{part.name} runs more than once"
        assert launch[part].domain().is_equal(source[part].domain()), f"{part.name} is incomplete"
    for first, second in itertools.product(launch, repeat=2):
        for conflict in _conflicts(scop, first, second):
            left = conflict.intersect(source[first].lex_lt_map(source[second]))
            for level, is_ordered in (
                (launch, True),
                (block, False),
                (phase, True),
                (point, False),
            ):
                if is_ordered:
                    left = left.subtract(level[first].lex_lt_map(level[second]))
                together = level[first].apply_range(level[second].reverse())
                assert left.is_subset(together), f"the schedule reorders {left.subtract(together)}"


def _placed(nodes: Sequence[Node], outer: list[Poly]) -> Iterator[tuple[Part, _Times]]:
    for number, node in enumerate(nodes):
        launch = [*outer, poly(number)]
        if isinstance(node, Parallel):
            yield from ((part, (launch, [], [], part.point)) for part in node.parts)
        elif node.across is None:
            yield from _placed(node.body, [*launch, var(node.iterator)])
        else:
            for part, (phase, _, _, point) in _placed(node.body, [var(node.iterator)]):
                yield part, (launch, [var(each) for each in node.across], phase, point)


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
