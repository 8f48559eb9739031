"""Finds the statements whose loops do nothing but fold many values into one cell.

Such loops look sequential to the dependence analysis, but will not run that way. `reductions.py`
makes a tree of those that may be regrouped, and `mapping/sums` runs a floating-point sum in
parallel without regrouping it. So they must not make the scheduler give up a good schedule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import var
from passes.ir.layout import scalar_bytes
from passes.schedule.additions import additions
from passes.schedule.combiners import combiner
from passes.schedule.tree import Part
from passes.scop import expr
from passes.scop.model import Scop

_FEW_INSTANCES = 256
"""One thread runs so many in about the time of a launch."""


def marked(scop: Scop, component: list[Part]) -> list[Part]:
    """A strongly connected component, with `is_reduction` and `is_sum` set where they hold."""
    if len(component) > 1:
        return component
    part, statement = component[0], component[0].statement
    update = statement.target, statement.value, statement.guard
    is_regrouped = combiner(*update) is not None
    if not (is_regrouped or additions(*update)) or not _has_one_cell(scop, part):
        return component
    if not _is_long(part) or not _is_steady(part):
        return component
    return [replace(part, is_reduction=True, is_sum=not is_regrouped)]


def can_share_a_kernel(parts: Sequence[Part]) -> bool:
    """Whether parts without a grid can run as one kernel, if one of them is a sum.

    The first thread runs the others, before or after the sum, while all threads read the terms.
    """
    total = next((part for part in parts if part.is_sum), None)
    if total is None:
        return True
    own = total.statement
    found = additions(own.target, own.value, own.guard)
    assert found is not None
    inputs = expr.arrays(*found.operands)
    outer = own.iterators.index(total.loops[0])
    return all(
        not part.loops
        and part.statement.target.array not in inputs
        and part.statement.shared_depth(own) <= outer
        for part in parts
        if part is not total
    )


def _has_one_cell(scop: Scop, part: Part) -> bool:
    """Whether all instances update the same cell, which no other access of theirs reaches."""
    statement, cell = part.statement, part.statement.target
    if not part.loops or cell.array in statement.gathered:
        return False
    if not all(part.is_determined(each, ()) for each in cell.subscripts):
        return False
    for use in statement.reads:
        other = use.access
        if other.array == cell.array and not other.same_value(cell):
            if {scalar_bytes(other.type), scalar_bytes(cell.type)} != {
                scop.arrays[cell.array].cell
            }:
                return False
            pairs = zip(other.subscripts, cell.subscripts, strict=True)
            meets = algebra.all_of(a.equals(b) for a, b in pairs)
            if not scop.sets.implies(use.domain.intersect(part.domain), ~meets):
                return False
    return True


def _is_long(part: Part) -> bool:
    lengths = []
    for name in part.loops:
        low, high = part.statement.sets.constant_extent(part.domain, var(name))
        if low is None or high is None:
            return True
        lengths.append(high - low + 1)
    return math.prod(lengths) > _FEW_INSTANCES


def _is_steady(part: Part) -> bool:
    """Whether its loops have the same bounds in each iteration of the host's loops.

    Those that grow with the host's belong to a triangular solve or a factorisation. Such a nest
    has a better schedule, in which many sums advance side by side.
    """
    sets, domain = part.statement.sets, part.domain
    if not part.hosts:
        return True
    product = sets.keep(domain, part.hosts).intersect(sets.keep(domain, part.loops))
    return product.is_subset(sets.keep(domain, [*part.hosts, *part.loops]))
