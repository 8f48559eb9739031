"""Gives each array of a region its shape, and its statements the matching subscripts."""

from __future__ import annotations

from dataclasses import replace

from passes.algebra.poly import TRUE, poly
from passes.ir.layout import scalar_bytes
from passes.rejection import Reason, Rejection
from passes.scop import objects
from passes.scop.analysis import Analysis
from passes.scop.delinearise import delinearise, distinct_cells
from passes.scop.expr import Access, moving
from passes.scop.model import Array, Assumption, Scop, Statement
from passes.scop.statements import Statements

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
        array = replace(array, is_on_device=analysis.uniforms.is_on_device(base))
        scop = _shaped(scop, replace(array, windows=tuple(lifted.values.windows.get(base, ()))))
        _limit_offsets(scop, name)
    return scop


def _shaped(scop: Scop, array: Array) -> Scop:
    pairs = list(scop.uses_of(array.name))
    if not pairs:
        return replace(scop, arrays={**scop.arrays, array.name: array})
    violation = f"a subscript of '{array.label}' runs past the end of its row"
    for constant_strides in (True, False):
        shape = delinearise(scop.sets, [use for _, use in pairs], constant_strides=constant_strides)
        if shape is None:
            reason = Reason.NonAffineWrite if array.name in scop.written else Reason.NonAffineRead
            raise Rejection(reason, pairs[0][0].origin, f"'{array.label}' {_ODD_STRIDES}")
        moves: dict[Statement, dict[Access, Access]] = {}
        for (statement, use), subscripts in zip(pairs, shape.subscripts, strict=True):
            moves.setdefault(statement, {})[use.access] = replace(use.access, subscripts=subscripts)
        result = replace(
            scop,
            arrays={
                **scop.arrays,
                array.name: replace(array, cell=shape.cell, strides=shape.strides),
            },
            statements=tuple(_moved(each, moves.get(each)) for each in scop.statements),
        )
        if array.name not in scop.written:
            return result
        _reject_flat_walks(result, array.name, violation)
        touched = [result.cells(use) for _, use in result.uses_of(array.name)]
        distinct = distinct_cells(scop.sets, shape.strides, shape.cell, touched)
        if distinct == TRUE:
            return result
        runs = scop.sets.intersection(scop.sets.keep(domain) for domain, _ in touched)
        if not scop.sets.implies(runs, ~distinct):
            return replace(
                result, assumptions=(*result.assumptions, Assumption(violation, distinct))
            )
    raise Rejection(Reason.AssumptionNeverHolds, pairs[0][0].origin, violation)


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


def _reject_flat_walks(scop: Scop, name: str, violation: str) -> None:
    """One nest may walk all `n*m` cells in a row where another takes them row by row."""
    strides = scop.arrays[name].strides
    row_length = frozenset().union(*(stride.names for stride in strides))
    for statement, use in scop.uses_of(name):
        *outer, last = use.access.subscripts
        if outer and all(each.is_invariant for each in outer) and not last.is_invariant:
            for monomial in scop.sets.extent(use.domain, last)[1].terms:
                if len(monomial) > 1 and any(atom.text in row_length for atom in monomial):
                    raise Rejection(Reason.AssumptionNeverHolds, statement.origin, violation)
