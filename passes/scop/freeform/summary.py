"""Sums up a free-form nest as a `Scop`, for the stages that treat all regions alike.

It has the nest's arrays, parameters and assumptions. There is a statement for each written array,
and the first of them mentions all the parameters and math functions that the body uses.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from passes.algebra.poly import poly
from passes.ir.instruction import Instruction
from passes.model import expr, steps
from passes.model.arithmetic import is_library_call
from passes.model.expr import Access, Expr, Index, Op, Uniform
from passes.model.extents import NOTHING
from passes.model.freeform import FreeForm
from passes.model.scop import Array, Assumption, HostLoad, Scop, Statement
from passes.rejection import Reason, Rejection
from passes.scop.analysis import Analysis
from passes.scop.assumptions import HUGE, Assumptions
from passes.scop.build import without_unused_parameters
from passes.scop.freeform.addresses import Site
from passes.scop.memory import objects
from passes.scop.memory.accesses import array_name

_MOST_POINTS = 1 << 31
_NO_ARRAY = Array("nothing", "", None, 1)
"""The target of the one statement of a nest that writes no array."""


def summary(
    analysis: Analysis, model: FreeForm, sites: Sequence[Site], assumptions: Iterable[Assumption]
) -> Scop:
    _find_domains_of_loads(analysis)
    loads = (each.definition for each in analysis.uniforms.parameters.values())
    if any(isinstance(each, HostLoad) and array_name(each.base) in model.buffers for each in loads):
        raise Rejection(Reason.AssumptionNeverHolds, None, "it changes one of its own bounds")
    bases = dict.fromkeys(each.base for each in sites if array_name(each.base) not in model.buffers)
    arrays = [_NO_ARRAY, *(_array(analysis, each) for each in bases)]
    stores = {array_name(each.base): each.instruction for each in reversed(sites) if each.is_write}
    origins = {name: stores[name] for name in model.roles}
    origins = origins or {_NO_ARRAY.name: analysis.region.loops[0].header.terminator}
    statements = tuple(
        Statement(
            f"S{number}", 0, analysis.sets.universe, (number,), Access(name, (), "i8", 1, NOTHING),
            steps.number(0, "i8") if number else _mentions(model), None, origin, analysis.sets,
        )
        for number, (name, origin) in enumerate(origins.items())
    )  # fmt: skip
    scop = replace(
        model.scop,
        arrays={each.name: each for each in arrays},
        statements=statements,
        assumptions=(Assumption(HUGE, model.points < _MOST_POINTS), *assumptions),
    )
    return without_unused_parameters(Assumptions(analysis, scop).completed())


def _find_domains_of_loads(analysis: Analysis) -> None:
    """The tests around the host's loads may name values and loads that the body has no use for."""
    done: set[Instruction] = set()
    loads = analysis.uniforms.loads
    while pending := [each for listed in loads.values() for each in listed if each not in done]:
        done.update(pending)
        for each in pending:
            analysis.control.domain(analysis.block(each))


def _array(analysis: Analysis, base: str) -> Array:
    label, size = analysis.uniforms.parameters[base].label, objects.fixed_size(analysis, base)
    array = Array(
        array_name(base), label, base, 1, (poly(1),), size, objects.is_local(analysis, base)
    )
    return replace(array, is_on_device=analysis.uniforms.is_on_device(base))


def _mentions(model: FreeForm) -> Expr:
    terms = [*model.counts, model.mix.operations]
    terms += [stride for each in model.traces for stride in each.strides or ()]
    terms += [end for each in model.bounds.values() for end in (each.start, each.end, each.size)]
    terms += [offset for each in model.folds for offset in each.result.subscripts]
    roots = steps.roots((*model.body, *model.first_point, *model.every_point, *model.counting))
    roots += [*(each.first for each in model.totals), *(each.first for each in model.folds)]
    roots += [each.first for fold in model.folds for each in fold.followers]
    kept = (e for e in expr.walk(*roots) if isinstance(e, Uniform | Index) or is_library_call(e))
    return Op("i8", (*kept, *(Index("i64", (), each) for each in terms)), "mentions")
