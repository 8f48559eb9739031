"""Builds the polyhedral model of a region."""

from __future__ import annotations

from dataclasses import replace

from passes.algebra import budget
from passes.model import expr
from passes.model.region import Region
from passes.model.scop import Scop, dependencies
from passes.options import Options
from passes.rejection import limit, no_effect
from passes.scop.affine.conditions import Conditions
from passes.scop.affine.control import Control, UnknownTripCount
from passes.scop.affine.induction import Induction
from passes.scop.affine.integers import Integers
from passes.scop.affine.rows import Rows, find_tables
from passes.scop.affine.speculation import identify_parameters
from passes.scop.affine.uniforms import Uniforms
from passes.scop.analysis import Analysis
from passes.scop.assumptions import Assumptions
from passes.scop.detect.errno import reject_if_errno_is_read
from passes.scop.detect.screen import screen
from passes.scop.lift.accumulators import NoAccumulatorError
from passes.scop.lift.repeats import folded
from passes.scop.lift.simplify import simplified
from passes.scop.lift.statements import Statements
from passes.scop.memory.arrays import shape_arrays
from passes.scop.memory.flat import split_flat_loops
from passes.scop.memory.hoisting import with_unchanged_slots
from passes.scop.memory.inspectors import with_inspections

_MOST_STATEMENTS = 128
_MOST_PARAMETERS = 256
_MOST_BOUNDS = 12
"""In a region of several nests, where isl has a case for each choice of empty ones."""


def build(region: Region, options: Options) -> Scop:
    """Raises `Rejection` if the region has no exact model."""
    last: UnknownTripCount | None = None
    """The reason for folding the latest loop that has a store."""
    while True:
        try:
            return _build(region, options)
        except NoAccumulatorError:
            assert last
            raise last from None
        except UnknownTripCount as rejection:
            if (simpler := folded(region, rejection.loop)) is None:
                raise
            region, last = simpler, rejection if rejection.loop.writes() else last


def _build(region: Region, options: Options) -> Scop:
    analysis = analysis_of(region, options)
    screen(analysis)
    reject_if_errno_is_read(region)
    with analysis.sets.within(budget.MODEL if len(region.loops) == 1 else budget.MODEL_OF_SEVERAL):
        identify_parameters(analysis)
        names = {n for b in region.blocks for n in analysis.sets.names(analysis.control.domain(b))}
        if len(region.loops) > 1:
            bounds = [name for name in names if analysis.sets.meaning(name).is_invariant]
            limit(len(bounds), _MOST_BOUNDS, "different bounds")
        if not region.tables and (tables := find_tables(analysis)):
            return _build(replace(region, tables=tables), options)
        lifted = Statements(analysis)
        analysis.rows.note_needs()
        statements = simplified(lifted.finished(), list(lifted.variables.labels))
        if not statements:
            analysis.control.reject_endless()
            raise no_effect(has_exits=bool(region.error_exits))
        limit(len(statements), _MOST_STATEMENTS, "statements")
        scop = Scop(
            analysis.sets,
            region,
            {},
            {},
            statements,
            (),
            lifted.live_outs,
            analysis.operations.arithmetic,
            analysis.operations.rewrites(),
        )
        scop = split_flat_loops(with_unchanged_slots(analysis, scop))
        scop = Assumptions(analysis, shape_arrays(analysis, lifted, scop)).completed()
        scop = analysis.rows.completed(scop) if region.tables else scop
        scop = with_inspections(scop, lifted.values.unbounded)
    scop = without_unused_parameters(scop)
    limit(len(scop.parameters), _MOST_PARAMETERS, "parameters")
    return scop


def analysis_of(region: Region, options: Options) -> Analysis:
    analysis = Analysis(region, options)
    analysis.uniforms = Uniforms(analysis)
    analysis.integers = Integers(analysis)
    analysis.induction = Induction(analysis)
    analysis.conditions = Conditions(analysis)
    analysis.control = Control(analysis)
    analysis.rows = Rows(analysis)
    return analysis


def without_unused_parameters(scop: Scop) -> Scop:
    used = {array.base for array in scop.arrays.values() if array.base}
    used.update(
        name for array in scop.arrays.values() for each in array.strides for name in each.names
    )
    extents = (use.access.extent for each in scop.statements for use in each.uses)
    used.update(name for each in extents if each for name in each.names)
    used.update(name for each in scop.assumptions for name in each.condition.names)
    used.update(name for each in scop.row_checks for name in each.names)
    used |= expr.names(*(each.value for each in scop.live_outs))
    for statement in scop.statements:
        used |= expr.names(statement.value, statement.guard) | statement.target.names
        for name in scop.sets.names(statement.domain):
            used |= scop.sets.meaning(name).names
    for parameter in reversed(list(scop.parameters.values())):
        if parameter.name in used:
            used |= dependencies(parameter)
    return replace(scop, parameters={n: each for n, each in scop.parameters.items() if n in used})
