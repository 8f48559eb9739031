"""Finds the statements whose loops do nothing but fold many values into one cell.

Such loops look sequential to the dependence analysis, but will not run that way. `reductions.py`
makes a tree of those that may be regrouped, and `mapping/sums` runs a floating-point sum in
parallel without regrouping it. So they must not make the scheduler give up a good schedule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from passes.algebra.poly import Poly, var
from passes.model import expr
from passes.model.scop import Scop, Statement
from passes.schedule.transforms.additions import Additions, additions, are_compatible
from passes.schedule.transforms.combiners import combiner
from passes.schedule.tree import Part

_FEW_INSTANCES = 256
"""One thread runs so many in about the time of a launch."""
_MOST_STATEMENTS = 8
_FEW_POINTS, _LONG_ENOUGH = 16, 1 << 15
"""So many sums of so many terms take less time one after the other than in a thread each."""


def marked(scop: Scop, component: list[Part]) -> list[Part]:
    """A strongly connected component, with `is_reduction` and `is_sum` set where they hold."""
    first = component[0].statement
    if len(component) > _MOST_STATEMENTS or not all(
        part.statement.target.same_value(first.target) for part in component
    ):
        return component
    is_regrouped = len(component) == 1 and bool(combiner(first.target, first.value, first.guard))
    if not (is_regrouped or _form_a_sum(component)) or not any(p.loops for p in component):
        return component
    if not all(_has_one_cell(scop, part) and _is_steady(part) for part in component):
        return component
    if not all(_agree(component[0], part, first.target.names) for part in component[1:]):
        return component
    is_sum = not is_regrouped and any(
        _most_points(part, [*map(var, part.loops)]) > _FEW_INSTANCES for part in component
    )
    return [replace(part, is_reduction=True, is_sum=is_sum) for part in component]


def only_sums_into(array: str, statements: Sequence[Statement], level: int) -> bool:
    """Whether, in the loop at a level, some statements only add terms to one cell of an array."""
    return all(
        each.target.array == array
        and each.target.names.isdisjoint(each.iterators[level:])
        and _additions(each)
        for each in statements
        if array in each.arrays
    )


def can_share_a_kernel(first: Sequence[Part], second: Sequence[Part]) -> bool:
    """Whether two kernels without a grid can become one, which has one sum at most.

    Its first thread runs the other parts, before or after the sum, and all threads read the terms.
    """
    if any(part.is_sum for part in second):
        first, second = second, first
    members = [part for part in first if part.is_sum]
    if not members:
        return True
    found = [_additions(part.statement) for part in members]
    inputs = expr.arrays(*(root for each in found if each for root in each.roots))
    outer = _outer_depth(members)

    def is_beside(other: Part, member: Part) -> bool:
        shared = other.statement.iterators[: other.statement.shared_depth(member.statement)]
        return len(shared) <= outer and _agree(other, member, frozenset(shared))

    return all(
        not (other.loops or other.is_sum)
        and other.statement.target.array not in inputs
        and all(is_beside(other, member) for member in members)
        for other in second
    )


def are_few_and_long(parts: Sequence[Part]) -> bool:
    """Whether a kernel seems to have a long sum at each of its points, and few points."""
    looping = [part for part in parts if part.loops]
    return (
        bool(looping)
        and all(_additions(part.statement) for part in looping)
        and all(_most_points(part, part.point) <= _FEW_POINTS for part in parts)
        and all(_most_points(part, [*map(var, part.loops)]) > _LONG_ENOUGH for part in looping)
    )


def _most_points(part: Part, axes: Sequence[Poly]) -> float:
    """A bound on how many combinations of some values a part has, for any parameters."""
    extents = (part.statement.sets.constant_extent(part.domain, each) for each in axes)
    return math.prod(math.inf if a is None or b is None else b - a + 1 for a, b in extents)


def _additions(statement: Statement) -> Additions | None:
    return additions(statement.target, statement.value, statement.guard)


def _form_a_sum(parts: Sequence[Part]) -> bool:
    found = [each for part in parts if (each := _additions(part.statement))]
    if len(found) < len(parts) or not are_compatible(found):
        return False
    outer = _outer_depth(parts)
    inner = {name for part in parts for name in part.statement.iterators[outer:]}
    return inner.isdisjoint(expr.names(found[0].condition))


def _outer_depth(parts: Sequence[Part]) -> int:
    """How many of the source's loops are around those of a sum."""
    return min((p.statement.iterators.index(p.loops[0]) for p in parts if p.loops), default=0)


def _agree(one: Part, other: Part, names: frozenset[str]) -> bool:
    """Whether two parts have the same values of some iterators, in one step of the host."""
    sets, hosts = one.statement.sets, one.hosts
    own, theirs = (sets.keep(part.domain, [*hosts, *names]) for part in (one, other))
    return own.intersect(sets.keep(theirs, hosts)).is_subset(theirs)


def _has_one_cell(scop: Scop, part: Part) -> bool:
    """Whether all instances update the same cell, which no other access of theirs reaches."""
    statement, cell = part.statement, part.statement.target
    if not all(part.is_determined(each, ()) for each in cell.subscripts):
        return False
    for use in statement.reads:
        other = use.access
        if other.array == cell.array and not other.same_value(cell):
            meets = other.meets(cell, scop.arrays[cell.array].cell)
            if not scop.sets.implies(use.domain.intersect(part.domain), ~meets):
                return False
    return True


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
