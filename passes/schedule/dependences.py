"""Which statement instances must stay in order, from isl's dataflow analysis."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import islpy as isl

from passes.algebra.budget import LARGEST_DATAFLOW_PROBLEM, BudgetExceededError
from passes.algebra.poly import var
from passes.model.scop import Scop, Statement, Use, iterator

_FEW_LOOPS = 8

Edges = Mapping[tuple[str, str], isl.Map]
"""For a pair of statement names, { earlier instance -> later instance }."""


@dataclass(frozen=True)
class Dataflow:
    """The dependences through one array that the region writes."""

    flow: Edges
    """From a write to the reads that may see its value."""
    false: Edges
    """From a read or a write to the writes that may next overwrite its cell."""
    live_in: isl.UnionMap
    """{ instance -> cell } for the reads that may see a value from before the region."""


@dataclass(frozen=True)
class Dependences:
    by_array: Mapping[str, Dataflow]

    def edges(self) -> Edges:
        return merged(each for flow in self.by_array.values() for each in (flow.flow, flow.false))


def merged(parts: Iterable[Edges]) -> Edges:
    result: dict[tuple[str, str], isl.Map] = {}
    for part in parts:
        for pair, relation in part.items():
            result[pair] = result[pair].union(relation).coalesce() if pair in result else relation
    return result


def union(scop: Scop, relations: Iterable[isl.Map]) -> isl.UnionMap:
    empty = isl.UnionMap.empty(scop.sets.universe.get_space())
    return reduce(lambda total, each: total.union(isl.UnionMap.from_map(each)), relations, empty)


def maps(relation: isl.UnionMap) -> list[isl.Map]:
    listed = relation.get_map_list()
    return sorted(
        (listed.get_at(each) for each in range(len(listed))), key=lambda m: str(m.get_space())
    )


def _source_tree(statements: Sequence[Statement], level: int) -> isl.Schedule:
    """Returns the order of the source as a tree, with which isl's dataflow analysis is quicker."""
    sets = statements[0].sets
    children: list[isl.Schedule] = []
    ordered = sorted(statements, key=lambda each: each.position)
    for _, group in itertools.groupby(ordered, key=lambda each: each.position[level]):
        members = list(group)
        if members[0].depth == level:  # They are one statement, or the disjoint pieces of one.
            points = (sets.lift(sets.universe, each.name, each.iterators) for each in members)
            children += (isl.Schedule.from_domain(isl.UnionSet.from_set(each)) for each in points)
            continue
        counters = (each.relation(sets.universe, "", [var(iterator(level))]) for each in members)
        loop = reduce(isl.UnionMap.union, map(isl.UnionMap.from_map, counters))
        band = isl.MultiUnionPwAff.from_union_map(loop)
        children.append(_source_tree(members, level + 1).insert_partial_schedule(band))
    return reduce(isl.Schedule.sequence, children)


def analyse(scop: Scop) -> Dependences:
    for uses in (each for name in scop.written for each in _slices(scop, name)):
        size = len(uses) * sum(use.is_write for _, use in uses)
        if size > LARGEST_DATAFLOW_PROBLEM and len(scop.region.levels) > _FEW_LOOPS:
            raise BudgetExceededError
    return Dependences({name: dataflow(scop, name) for name in sorted(scop.written)})


def dataflow(scop: Scop, array: str) -> Dataflow:
    flows = [_dataflow(scop, uses) for uses in _slices(scop, array)]
    return Dataflow(
        merged(each.flow for each in flows),
        merged(each.false for each in flows),
        reduce(isl.UnionMap.union, (each.live_in for each in flows)),
    )


def _slices(scop: Scop, array: str) -> Iterable[list[tuple[Statement, Use]]]:
    """Uses with different constant subscripts never meet, and isl's work is quadratic in uses."""
    uses = list(scop.uses_of(array))
    keys = [[each.constant for each in scop.cells(use)[1]] for _, use in uses]
    axes = [values for values in zip(*keys, strict=True) if None not in values]
    slices: dict[tuple[int | None, ...], list[tuple[Statement, Use]]] = {}
    for number, pair in enumerate(uses):
        slices.setdefault(tuple(values[number] for values in axes), []).append(pair)
    return slices.values()


def _dataflow(scop: Scop, uses: list[tuple[Statement, Use]]) -> Dataflow:
    touched = [(use, scop.touched(statement, use)) for statement, use in uses]
    reads = union(scop, (cells for use, cells in touched if not use.is_write))
    # isl's work is quadratic in the pieces, and a stencil's neighbours merge into a few.
    reads = reads.coalesce()
    must = union(scop, (cells for use, cells in touched if use.is_write and use.is_certain))
    may = union(scop, (cells for use, cells in touched if use.is_write and not use.is_certain))
    users = {statement for statement, _ in uses}
    order = _source_tree([each for each in scop.statements if each in users], 0)

    def compute(sinks: isl.UnionMap, may_sources: isl.UnionMap) -> isl.UnionFlow:
        problem = isl.UnionAccessInfo.from_sink(sinks).set_must_source(must)
        return problem.set_may_source(may_sources).set_schedule(order).compute_flow()

    flow = compute(reads, may)
    false = compute(must.union(may), may.union(reads))
    return Dataflow(_edges(flow), _edges(false), flow.get_may_no_source())


def _edges(flow: isl.UnionFlow) -> Edges:
    return {
        (
            each.get_tuple_name(isl.dim_type.in_) or "",
            each.get_tuple_name(isl.dim_type.out) or "",
        ): each
        for each in maps(flow.get_may_dependence().coalesce())
        if not each.is_empty()
    }


def agree_on(relation: isl.Map, level: int) -> isl.Map:
    """The pairs that are in the same iteration of the loop at one level."""
    return relation.equate(isl.dim_type.in_, level, isl.dim_type.out, level)


def carried_at(relation: isl.Map, level: int) -> bool:
    """Whether some pair is in one iteration of each outer loop, but not of this one."""
    inner = reduce(agree_on, range(level), relation)
    return not inner.is_subset(agree_on(inner, level))
