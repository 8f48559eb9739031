"""The dependence graph among the parts of one host iteration."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

import islpy as isl

from passes.algebra.poly import Poly
from passes.schedule.dependences import Edges
from passes.schedule.tree import Part


def restricted(edges: Edges, parts: Sequence[Part]) -> Edges:
    """The dependences that have both ends in the given parts."""
    by_name = {part.name: part for part in parts}
    result = {}
    for (source, sink), relation in edges.items():
        if source in by_name and sink in by_name:
            inside = relation.intersect_domain(by_name[source].instances)
            inside = inside.intersect_range(by_name[sink].instances)
            if not inside.is_empty():
                result[source, sink] = inside.coalesce()
    return result


def among(edges: Edges, parts: Sequence[Part]) -> Edges:
    names = {part.name for part in parts}
    return {pair: relation for pair, relation in edges.items() if names.issuperset(pair)}


def renamed(edges: Edges, wholes: Mapping[str, str]) -> Edges:
    """The dependences among pieces, given the statement that each was cut from."""
    return {
        (source, sink): edges[pair]
        .set_tuple_name(isl.dim_type.in_, source)
        .set_tuple_name(isl.dim_type.out, sink)
        for source, sink in itertools.product(wholes, repeat=2)
        if (pair := (wholes[source], wholes[sink])) in edges
    }


def is_parallel(edges: Edges, parts: Sequence[Part]) -> bool:
    """Whether no dependence leads from one point to another."""
    named = {part.name: part for part in parts}
    return all(
        stays_at_one_point(relation, named[a], named[a].point, named[b], named[b].point)
        for (a, b), relation in edges.items()
    )


def never_decreases(edges: Edges, parts: Sequence[Part], value: Poly) -> bool:
    """Whether no dependence leads to an instance at which a function of the iterators is less."""
    at = {p.name: p.statement.relation(p.statement.sets.universe, "", [value]) for p in parts}
    return all(relation.is_subset(at[a].lex_le_map(at[b])) for (a, b), relation in edges.items())


def components(parts: Sequence[Part], pairs: Iterable[tuple[str, str]]) -> list[list[Part]]:
    """The strongly connected components, in an order that is legal and close to the source's."""
    reaches = {part.name: {part.name} for part in parts}
    for source, sink in pairs:
        if source in reaches and sink in reaches:
            reaches[source].add(sink)
    for middle in reaches:
        for targets in reaches.values():
            if middle in targets:
                targets |= reaches[middle]
    pending, result = list(parts), []
    while pending:
        first = next(
            part.name
            for part in pending
            if all(o.name in reaches[part.name] for o in pending if part.name in reaches[o.name])
        )
        result.append([part for part in pending if first in reaches[part.name]])
        pending = [part for part in pending if first not in reaches[part.name]]
    return result


def stays_at_one_point(
    relation: isl.Map,
    source: Part,
    source_point: Sequence[Poly],
    sink: Part,
    sink_point: Sequence[Poly],
) -> bool:
    """Whether both ends of every dependence in a relation are at the same point."""
    universe = source.statement.sets.universe
    at_source = source.statement.relation(universe, "", list(source_point))
    at_sink = sink.statement.relation(universe, "", list(sink_point))
    return relation.is_subset(at_source.apply_range(at_sink.reverse()))
