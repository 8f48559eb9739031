"""Asks isl's scheduler for the outermost loops of a strongly connected component."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import islpy as isl

from passes.algebra import budget
from passes.algebra.budget import BudgetExceededError
from passes.algebra.poly import Poly, var
from passes.model.scop import Scop
from passes.schedule import dependences
from passes.schedule.dependences import Edges
from passes.schedule.graph import is_parallel
from passes.schedule.solver import solve
from passes.schedule.tree import Part

_STEEPEST = 64
_WIDEST_SHIFT = 4096

Row = Mapping[str, Poly]
"""One loop of a schedule: its counter, in each statement's own iterators."""


@dataclass(frozen=True)
class Band:
    parallel: tuple[Row, ...] = ()
    sequential: Row | None = None
    """If no loop is parallel, one that may go outermost, so that those inside it can be."""


def outer_band(scop: Scop, parts: Sequence[Part], edges: Edges) -> Band:
    """The source's own loops are kept where isl finds no more parallel ones than they are."""
    own = _parallel_rows(parts, edges, _source_rows(parts))
    free = max(len(_placed(part, own).loops) for part in parts)
    if not free or (own and free == 1) or is_one_loop(parts):
        return Band(own)
    try:
        with scop.sets.within(budget.BAND):
            rows = isl_rows(scop, parts, edges)
    except BudgetExceededError:
        return Band(own)
    found = _parallel_rows(parts, edges, rows)
    if found or own:
        return Band(found if len(found) > len(own) else own)
    return Band((), rows[0] if rows else None)


def has_no_parallel_loop(parts: Sequence[Part], edges: Edges) -> bool:
    """Says whether a dependence crosses each shared loop, and each subscript of the stores."""
    targets = {part.name: part.statement.target.subscripts for part in parts}
    rank = min(map(len, targets.values()))
    axes = [{name: each[-1 - axis] for name, each in targets.items()} for axis in range(rank)]
    return not _parallel_rows(parts, edges, [*_source_rows(parts), *axes])


def is_one_loop(parts: Sequence[Part]) -> bool:
    """One statement in one loop, which leaves a schedule no choice."""
    return len(parts) == 1 and parts[0].statement.depth == 1


def _placed(part: Part, rows: Sequence[Row]) -> Part:
    return replace(part, point=tuple(row[part.name] for row in rows))


def _source_rows(parts: Sequence[Part]) -> list[Row]:
    shared = min(parts[0].statement.shared_depth(part.statement) for part in parts)
    names = parts[0].statement.iterators[:shared]
    rows = [{part.name: var(name) for part in parts} for name in names]
    if len(parts) == 1:
        subscripts = ({parts[0].name: each} for each in parts[0].statement.target.subscripts)
        rows += [each for each in subscripts if each not in rows]
    return list(rows)


def _parallel_rows(parts: Sequence[Part], edges: Edges, rows: Sequence[Row]) -> tuple[Row, ...]:
    """The rows that no dependence crosses, and that do tell instances apart."""
    result: list[Row] = []
    for row in rows:
        is_new = any(
            not part.is_determined(row[part.name], [each[part.name] for each in result])
            for part in parts
        )
        if is_new and is_parallel(edges, [_placed(part, [row]) for part in parts]):
            result.append(row)
    return tuple(result)


def isl_rows(scop: Scop, parts: Sequence[Part], edges: Edges) -> list[Row]:
    """Loops that may be nested in any order."""
    domain = reduce(isl.UnionSet.union, (isl.UnionSet.from_set(part.instances) for part in parts))
    schedule = solve(scop.sets, domain, dependences.union(scop, edges.values()))
    if schedule is None:
        return []
    node = schedule.get_root().child(0)
    if node.get_type() != isl.schedule_node_type.band:  # type: ignore[comparison-overlap]
        return []
    band = node.band_get_partial_schedule()
    iterators = {part.name: part.statement.iterators for part in parts}
    rows: list[Row] = []
    for member in range(node.band_n_member()):
        functions = band.get_union_pw_aff(member).get_pw_aff_list()
        row = {}
        for function in (functions.get_at(each) for each in range(len(functions))):
            name = function.get_domain_space().get_tuple_name(isl.dim_type.set) or ""
            row[name] = scop.sets.poly_on(function, name, iterators[name])
        rows.append(row)
    return list(itertools.takewhile(_is_dense, rows))


def _is_dense(row: Row) -> bool:
    """As its last resort, isl ignores its limits. Such a loop has mostly empty iterations."""
    offsets = [each.offset for each in row.values()]
    factors = (f for each in row.values() for monomial, f in each.terms.items() if monomial)
    return max(offsets) - min(offsets) <= _WIDEST_SHIFT and all(
        abs(f) <= _STEEPEST for f in factors
    )
