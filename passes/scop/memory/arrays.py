"""Gives each array of a region its shape, and its statements the matching subscripts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import islpy as isl

from passes.algebra import budget
from passes.algebra.poly import TRUE, Condition, poly
from passes.algebra.sets import Sets
from passes.ir.layout import scalar_bytes
from passes.model.delinearise import Shape, distinct_cells, shapes
from passes.model.expr import Access, moving
from passes.model.scop import Array, Assumption, Scop, Statement, iterator
from passes.rejection import Reason, Rejection
from passes.scop.analysis import Analysis
from passes.scop.lift.statements import Statements
from passes.scop.memory import objects
from passes.scop.memory.sections import split_sections

_MOST_OFFSETS = 8
_ODD_STRIDES = "at subscripts that fit no rectangular shape"


def shape_arrays(analysis: Analysis, lifted: Statements, scop: Scop) -> Scop:
    """Takes a model whose subscripts are byte offsets, and that has no arrays yet."""
    for name in dict.fromkeys(name for each in scop.statements for name in sorted(each.arrays)):
        base = lifted.memory.bases.get(name)
        if base is None:
            type_ = next(scop.uses_of(name))[1].access.type
            label, is_result = lifted.variables.labels.get(name, "result"), name in lifted.results
            array = Array(
                name, label, None, scalar_bytes(type_), is_local=not is_result, is_result=is_result
            )
            scop = replace(scop, arrays={**scop.arrays, name: array})
            continue
        label, size = analysis.uniforms.parameters[base].label, objects.fixed_size(analysis, base)
        array = Array(name, label, base, 1, (poly(1),), size, objects.is_local(analysis, base))
        is_fresh = array.is_local and objects.is_fresh(analysis, base)
        array = replace(array, is_fresh=is_fresh, is_on_device=analysis.uniforms.is_on_device(base))
        scop = _shaped_whole_or_in_sections(scop, array)
    return scop


def overruns(array: Array) -> str:
    """Returns the violation of the assumption that an array has the shape that it was given."""
    return f"a subscript of '{array.label}' runs past the end of its row"


def _shaped_whole_or_in_sections(scop: Scop, array: Array) -> Scop:
    """An array that fits no one shape may hold several matrices, as a multigrid's levels do."""
    if not scop.region.in_sections:
        try:
            return _shaped(scop, array, must_be_typical=True)
        except Rejection:
            if not _is_one_sweep(scop, array.name):
                raise
    scop, sections = split_sections(scop, array)
    for each in sections:
        scop = _shaped(scop, each, must_be_typical=False)
    return scop


def _is_one_sweep(scop: Scop, name: str) -> bool:
    """Says whether the region is one nest whose outer loop moves along the array that it writes.

    Any other region has smaller ones inside, in each of which the array can have its own shape.
    """
    targets = (each.target for each in scop.statements if each.target.array == name)
    return len(scop.region.loops) == 1 and all(iterator(0) in each.names for each in targets)


def _shaped(scop: Scop, array: Array, *, must_be_typical: bool) -> Scop:
    """Takes the first shape that ordinary sizes fit, or else the first that any sizes might."""
    pairs = scop.affine_uses_of(array.name)
    if not pairs:
        return replace(scop, arrays={**scop.arrays, array.name: array})
    writers = (statement for statement, use in pairs if use.is_write)
    place = next(writers, pairs[0][0]).origin
    reason = Reason.NonAffineWrite if array.name in scop.written else Reason.NonAffineRead
    rejection = Rejection(reason, pairs[0][0].origin, f"'{array.label}' {_ODD_STRIDES}")
    violation = overruns(array)
    found: list[Scop] = []
    for shape in shapes(scop.sets, [use for _, use in pairs]):
        result = _with_shape(scop, array, shape)
        if array.name not in scop.written:
            return result
        rejection = Rejection(Reason.AssumptionNeverHolds, pairs[0][0].origin, violation)
        if _has_flat_walk(result, array.name):
            continue
        touched = [result.cells(use) for _, use in result.affine_uses_of(array.name)]
        distinct = distinct_cells(scop.sets, shape.strides, shape.cell, touched)
        if must_be_typical and not distinct.is_typical:
            continue
        if distinct.condition != TRUE:
            if _never_holds(scop.sets, distinct.condition, [domain for domain, _ in touched]):
                continue
            added = Assumption(violation, distinct.condition, place)
            result = replace(result, assumptions=(*result.assumptions, added))
        if distinct.is_typical:
            found = [result]
            break
        found.append(result)
    if not found:
        raise rejection
    _limit_offsets(found[0], array.name)
    return found[0]


def _never_holds(sets: Sets, condition: Condition, domains: Sequence[isl.Set]) -> bool:
    """Says whether a condition plainly fails wherever all the domains have an instance."""
    with suppress(budget.BudgetExceededError), sets.within(budget.GLANCE):
        return sets.implies(sets.intersection(map(sets.keep, domains)), ~condition)
    return False


def _with_shape(scop: Scop, array: Array, shape: Shape) -> Scop:
    moves: dict[Statement, dict[Access, Access]] = {}
    for (statement, use), subscripts in zip(
        scop.affine_uses_of(array.name), shape.subscripts, strict=True
    ):
        moves.setdefault(statement, {})[use.access] = replace(use.access, subscripts=subscripts)
    return replace(
        scop,
        arrays={**scop.arrays, array.name: replace(array, cell=shape.cell, strides=shape.strides)},
        statements=tuple(_moved(each, moves.get(each)) for each in scop.statements),
    )


def _limit_offsets(scop: Scop, name: str) -> None:
    """Dependence analysis has a case for each order in which unrelated offsets can lie."""
    offsets = {
        monomial
        for _, use in scop.uses_of(name)
        for each in use.access.subscripts
        for monomial in each.split()[1].terms
        if monomial
    }
    if name in scop.written and len(offsets) > _MOST_OFFSETS:
        label = scop.arrays[name].label
        problem = f"the subscripts of '{label}' have more than {_MOST_OFFSETS} different offsets"
        raise Rejection(Reason.TooComplex, next(scop.uses_of(name))[0].origin, problem)


def _moved(statement: Statement, moves: dict[Access, Access] | None) -> Statement:
    return statement.moved(moving(moves)) if moves else statement


def _has_flat_walk(scop: Scop, name: str) -> bool:
    """Says whether one nest walks all `n*m` cells in a row, where another takes them row by row.

    A walk whose length has nothing to do with the rows is taken to be of that kind too.
    """
    strides, sets = scop.arrays[name].strides, scop.sets
    row_length = frozenset().union(*(stride.names for stride in strides))
    walks, known = [], set(row_length)
    for _, use in scop.affine_uses_of(name):
        *outer, last = use.access.subscripts
        if not all(each.is_invariant for each in outer):
            known.update(n for each in sets.names(use.domain) for n in sets.meaning(each).names)
        elif outer and not last.is_invariant:
            walks.append(sets.extent(use.domain, last)[1])
    is_product = any(
        len(monomial) > 1 and any(atom.text in row_length for atom in monomial)
        for end in walks
        for monomial in end.terms
    )
    return is_product or bool(row_length and any(e.names and not e.names & known for e in walks))
