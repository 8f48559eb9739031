"""The offload plan of a free-form nest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from passes.algebra import budget, limits
from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly
from passes.ir.layout import scalar_bytes
from passes.mapping.freeform import findings
from passes.mapping.freeform.findings import LONGEST, OPERATIONS
from passes.mapping.freeform.folds import reductions
from passes.mapping.freeform.kernels import EXITED, Kernels
from passes.mapping.freeform.private import Copies
from passes.mapping.host.aliasing import Aliasing, aliasing
from passes.mapping.host.cost import CALL, DIVISION, LEAST_WEIGHED, Work, serial_of_sum
from passes.mapping.host.footprints import Footprint
from passes.mapping.host.inspector import Refusal
from passes.mapping.looptree import address
from passes.mapping.plan import Plan
from passes.model import expr, steps
from passes.model.expr import Access, Load
from passes.model.extents import NOTHING, Extent, hull
from passes.model.freeform import MARKED, FreeForm, Mix, Role, Update
from passes.model.scop import Array
from passes.model.steps import Store
from passes.options import Options
from passes.rejection import Reason, Rejection

_FEWEST_POINTS = 64
_ENOUGH_POINTS = 1 << 14
"""So many keep a GPU busy, however long each one takes."""
_OPERATIONS_OF_LAUNCH = 1000
"""One thread does about so many in the time that a region for an inner loop would take."""
_INSTEAD = "so the loops inside it are tried"
_ROUGH_MARGIN = 8
_ISSUED_TOGETHER = 2
"""Of a thread's operations, about so many do not wait for each other."""
_CHAINED_SHARE = 4
"""A CPU does not vectorise such a body, which costs it as much as if one operation in so many
waited for the one before."""
_SHORT_BODY = 32
"""A CPU overlaps the iterations of a body with so few operations, and is then twice as fast."""


def plan(model: FreeForm, options: Options) -> Plan:
    scop, points = model.scop, model.points
    if not options.process_unprofitable and (points.constant or _FEWEST_POINTS) < _FEWEST_POINTS:
        raise Rejection(Reason.Unprofitable)
    sizes = _access_sizes(model)
    found = findings.found(model)
    copies = [
        Copies(
            array,
            found[trace],
            min(own) if len(own := sizes[array.name]) == 1 else None,
            not _is_scratch(array, trace.strides),
        )
        for trace in model.traces
        if trace.private_axes
        and model.roles.get(trace.array) is Role.OWNED
        and (array := scop.arrays[trace.array])
    ]
    if copies and model.totals:  # A scan's threads have no copies of their own.
        raise Rejection(Reason.NoParallelism, None, f" through '{copies[0].array.label}'")
    hidden = {each.array.name for each in copies if not each.is_kept}
    cells = {name: math.gcd(*each) for name, each in sizes.items()}
    touched = [
        _footprint(model, array, cells[name])
        for name, array in scop.arrays.items()
        if array.base and name not in hidden
    ]
    kernels = Kernels(model, copies, {each.array.name: each.touched for each in touched})
    host, scratch = kernels.host(), kernels.scratch
    if model.folds:
        afterwards, memory = reductions(model, list(kernels.lists.values()), options)
        host, scratch = host + afterwards, scratch + memory
    inspector = findings.inspector(model, cells, hidden)
    is_wide = (points >= _ENOUGH_POINTS) | (points * _OPERATIONS_OF_LAUNCH >= LONGEST)
    preferences = [Refusal(f"it has too few iterations for their length, {_INSTEAD}", ~is_wide)]
    work: Work | None = None
    estimate = (
        model.mix.operations
        * _slowness(model.mix)
        * points
        * (_ROUGH_MARGIN if model.mix.is_rough else 1)
    )
    if options.min_compute is None:
        work = _work(model, kernels)
        is_profitable = estimate >= LEAST_WEIGHED
        preferences += [Refusal(f"it has too few iterations, {_INSTEAD}", points < _FEWEST_POINTS)]
    else:
        least = min(options.min_compute, limits.LARGEST_WORK)
        is_profitable = estimate >= least if least > 0 else TRUE
    with scop.sets.within(budget.MAPPING):
        overlaps = Aliasing() if options.ignore_aliasing else _aliasing(model, touched)
    return Plan(
        scop,
        algebra.all_of(each > 0 for each in model.counts),
        is_profitable,
        work,
        overlaps,
        tuple(touched),
        tuple(scratch),
        tuple(host),
        {},
        replace(inspector, preferences=tuple(preferences)),
        EXITED if model.has_exits else None,
        _largest_piece(model),
    )


def _largest_piece(model: FreeForm) -> int | None:
    traces = [model.trace_of(name) for name, role in model.roles.items() if role is Role.OWNED]
    strides = [each.constant for trace in traces for each in trace.strides or [LONGEST]]
    is_fixed = len(model.counts) > 1 and strides and None not in strides
    return max(abs(each or 0) for each in strides) if is_fixed else None


def _is_scratch(array: Array, strides: Sequence[Poly] | None) -> bool:
    """Says whether the program can do without a stack array, since each point has a whole copy."""
    return array.is_local and all(each == 0 for each in strides or [poly(1)])


def _access_sizes(model: FreeForm) -> dict[str, set[int]]:
    """An array whose loads are all unused still has an extent."""
    every = list(steps.walk(model.body))
    accesses: list[Access] = [e.access for e in every if isinstance(e, Store | Update)]
    accesses += [e.access for e in expr.walk(*steps.roots(model.body)) if isinstance(e, Load)]
    sizes: dict[str, set[int]] = {}
    for each in accesses:
        sizes.setdefault(each.array, set()).add(scalar_bytes(each.type))
    return {name: sizes.get(name, {1}) for name in model.scop.arrays}


def _footprint(model: FreeForm, array: Array, cell: int) -> Footprint:
    own = [each for trace, each in findings.found(model).items() if trace.array == array.name]
    role, bound = model.roles.get(array.name), model.bounds.get(array.name, NOTHING)
    touched = copied_in = hull([bound, *(each.extent() for each in own)])
    written, is_overwritten = touched if role else NOTHING, FALSE if role else TRUE
    is_uncertain: Condition = TRUE
    if role in MARKED:
        written, is_overwritten = own[0].extent(of_writes=True), own[0]["is_covered"] > 0
        is_needed = ~is_overwritten | (own[0]["is_exposed"] > 0)
        copied_in = hull([bound, own[0].extent().only_if(is_needed)])
        is_uncertain = TRUE if model.has_exits else ~is_overwritten
    if array.size:
        is_uncertain &= ~Extent(poly(0), poly(array.size)).covers(touched)
    return Footprint(
        array, touched, copied_in, written, True, is_overwritten, is_uncertain, cell, 8
    )


def _aliasing(model: FreeForm, touched: Sequence[Footprint]) -> Aliasing:
    """The summary knows no order of accesses, so only a call in place may read a snapshot."""

    def reads_first(written: Array, other: Array) -> Condition:
        if (written.name, other.name) not in model.in_place:
            return FALSE
        return address(written.base or "").equals(address(other.base or ""))

    found = aliasing(model.scop, model.scop, touched, model.scop.sets.universe)
    pairs = (replace(e, reads_first=reads_first(e.written, e.other)) for e in found.pairs)
    return replace(found, pairs=tuple(pairs))


def _work(model: FreeForm, kernels: Kernels) -> Work:
    mix = model.mix
    sorting = algebra.total(
        algebra.select(each.is_used, each.found["most_of_cell"] * each.found["most_of_cell"], 0)
        for each in kernels.logs.values()
    )
    summing = algebra.total(serial_of_sum(e.length, poly(1)) for e in kernels.lists.values())
    reduced = sum(len([*each.reductions()]) for each in kernels.lists.values())
    around = bool(kernels.logs) + bool(kernels.kept)
    return Work(
        operations=OPERATIONS,
        divisions=OPERATIONS // mix.steps * mix.divisions,
        calls=OPERATIONS // mix.steps * mix.calls,
        chained=OPERATIONS // (_CHAINED_SHARE * (2 if mix.steps <= _SHORT_BODY else 1)),
        strided=poly(0),
        launches=poly(1 + bool(model.totals) + 2 * around + 3 * reduced),
        serial=LONGEST // _ISSUED_TOGETHER + sorting + summing,
        doubles=OPERATIONS // mix.steps * mix.doubles,
        inspected=OPERATIONS // algebra.maximum(mix.operations, 1) * mix.inspecting,
    )


def _slowness(mix: Mix) -> int:
    """Returns roughly how many plain operations the average one of a body is worth."""
    return 1 + (mix.divisions * DIVISION + mix.calls * CALL) // mix.steps
