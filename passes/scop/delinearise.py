"""Recovers the dimensions of an array from the byte offsets at which it is accessed.

    8*n*i + 8*j + 8   becomes   [i][j + 1]   with strides (8*n, 8)

Any such split gives the right addresses. It gives the right dependences only if different
subscripts mean different cells, which `distinct_cells` leaves for the guard to check.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import Condition, Monomial, Poly, Select, poly
from passes.algebra.sets import Sets
from passes.ir.layout import scalar_bytes
from passes.scop.model import Use


@dataclass(frozen=True)
class Shape:
    cell: int
    strides: tuple[Poly, ...]
    subscripts: list[tuple[Poly, ...]]
    """For each use, in the order given."""


def delinearise(sets: Sets, uses: Sequence[Use], *, constant_strides: bool = True) -> Shape | None:
    offsets = [use.access.subscripts[0] for use in uses]
    strides = parametric_strides(offsets)
    rows = [_divide(offset, strides) for offset in offsets]
    if not all(part.is_affine for row in rows for part in row):
        return None
    sizes = [scalar_bytes(use.access.type) for use in uses]
    cell = math.gcd(*sizes, *(row[-1].content for row in rows))
    fixed = _constant_strides([row[-1] // cell for row in rows]) if constant_strides else []
    rows = [[*row[:-1], *_split(row[-1] // cell, fixed)] for row in rows]
    strides += [poly(each * cell) for each in (*fixed, 1)]
    for use, row in zip(uses, rows, strict=True):
        for axis in range(len(strides) - 1, 0, -1):
            _carry(sets, use.domain, row, axis, ratio(strides[axis - 1], strides[axis]))
    if len(strides) > 1 and max(sizes) == cell and all(row[-1] == 0 for row in rows):
        strides, rows = strides[:-1], [row[:-1] for row in rows]
    return Shape(cell, tuple(strides), [tuple(row) for row in rows])


def parametric_strides(offsets: list[Poly]) -> list[Poly]:
    """The strides that are not plain numbers, from the outermost to the innermost."""
    strides: list[Poly] = []
    factors = [each for offset in offsets for each in (coefficients(offset) or {}).values()]
    for _ in range(8):
        rests = (_divide(each * algebra.var("x"), strides)[-1].step("x") for each in factors)
        left = [rest for rest in rests if rest.constant is None]
        if not left:
            break
        lead = min((each.lead for each in left), key=len)
        alike = [each * (1 if each.terms[lead] > 0 else -1) for each in left if each.lead == lead]
        unit = math.gcd(*(each.terms[lead] for each in alike))
        votes = Counter(each for each in alike if each.terms[lead] == unit)
        # A diagonal walk has the factor n + 1, so among equals the shorter one is the real stride.
        best = max(votes, key=lambda each: (len(each.terms) == 1, votes[each]), default=None)
        strides.append(best or Poly({lead: unit}))
        strides.sort(key=lambda each: -len(each.lead))
    return strides


def _quotient(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = Counter(monomial)
    rest.subtract(divisor)
    return None if min(rest.values(), default=0) < 0 else tuple(sorted(rest.elements(), key=str))


def _divide(value: Poly, strides: list[Poly]) -> list[Poly]:
    """The multiple of each stride that is in a value, and then the rest."""
    result = []
    for stride in strides:
        lead = stride.lead
        terms = {}
        for monomial, factor in value.terms.items():
            rest = _quotient(monomial, lead)
            if rest is not None and factor % stride.terms[lead] == 0 and Poly({rest: 1}).is_affine:
                terms[rest] = factor // stride.terms[lead]
        value -= Poly(terms) * stride
        chosen, value = _divide_choices(value, stride)
        result.append(Poly(terms) + chosen)
    return [*result, value]


def _divide_choices(value: Poly, stride: Poly) -> tuple[Poly, Poly]:
    """LLVM writes `(t & 1) * n` as `t & 1 ? n : 0`, which is still a choice of rows."""
    rows = poly(0)
    for monomial, factor in value.terms.items():
        if len(monomial) == 1 and isinstance(choice := monomial[0], Select):
            left, right = (ratio(side * factor, stride) for side in (choice.left, choice.right))
            if left is not None and right is not None:
                rows += algebra.select(choice.condition, left, right)
                value -= Poly({monomial: factor})
    return rows, value


def _constant_strides(indices: list[Poly]) -> list[int]:
    """A factor is a stride if some subscript also has a variable with a smaller one."""
    votes: Counter[int] = Counter()
    # In `f[i]`, `f[n + i]` ... `f[8*n + i]`, the parameter is a length and no row's number.
    offsets = {(m, abs(f)) for index in indices for m, f in index.split()[1].terms.items() if m}
    multiples = Counter(monomial for monomial, _ in offsets)
    for index in indices:
        factors = {abs(f) for m, f in index.terms.items() if m and multiples[m] <= 2}
        varying = {abs(factor) for factor in index.split()[0].terms.values()}
        votes.update(
            each
            for each in factors
            if any(each > low and (each >= 8 * low or {each, low} <= varying) for low in factors)
        )
    chosen: list[int] = []
    for each in sorted(votes, key=lambda each: (-votes[each], each % 2, each)):
        if all(max(each, other) % min(each, other) == 0 for other in chosen):
            chosen.append(each)
    return sorted(chosen, reverse=True)


def _split(index: Poly, strides: list[int]) -> list[Poly]:
    result = []
    for stride in strides:
        nearest = {m: (f + (stride - 1) // 2) // stride for m, f in index.terms.items()}
        result.append(Poly(nearest))
        index -= result[-1] * stride
    return [*result, index]


def ratio(outer: Poly, inner: Poly) -> Poly | None:
    """`outer / inner`, if that leaves no remainder."""
    quotient, rest = _divide(outer, [inner])
    return quotient if rest == 0 else None


def _carry(sets: Sets, domain: isl.Set, row: list[Poly], axis: int, length: Poly | None) -> None:
    """Moves whole rows between two subscripts: `[i + 1][-1]` is really `[i][length - 1]`."""
    if length is None or domain.is_empty():
        return
    low, high = sets.constant_extent(domain, row[axis])
    if length.constant is None:
        is_negative = high is not None and high < 0
        wraps = low is None and sets.implies(domain, row[axis] + length >= 0)
        rows = -1 if is_negative or (wraps and not sets.implies(domain, row[axis] >= 0)) else 0
    elif low is not None and high is not None:
        rows = (low + high) // 2 // length.offset
    elif low is not None:
        rows = (low + length.offset // 8) // length.offset
    else:
        rows = 0 if high is None else high // length.offset
    row[axis] -= length * rows
    row[axis - 1] += rows


def distinct_cells(
    sets: Sets,
    strides: Sequence[Poly],
    cell: int,
    touched: Sequence[tuple[isl.Set, tuple[Poly, ...]]],
) -> Condition:
    """Holds only if no two of the touched subscripts name overlapping memory."""
    if all(stride.constant is not None for stride in strides) and len(strides) == 1:
        return algebra.TRUE
    spans = []
    for axis in range(len(strides)):
        merged = sets.all_values((domain, subscripts[axis]) for domain, subscripts in touched)
        spans.append(sets.optimum(merged, lambda p: sets.poly(p.dim_max(0).sub(p.dim_min(0)))))
    axes = list(range(len(strides)))[::-1]
    is_nested = all(ratio(a, b) is not None for a, b in itertools.pairwise(strides))
    orders = (
        [axes]
        if is_nested
        else [axes, axes[::-1]]
        if len(axes) > 3
        else itertools.permutations(axes)
    )
    layouts = []
    for order in orders:
        covered, fits = poly(cell), []
        for axis in order:
            size = algebra.maximum(strides[axis], -strides[axis])
            fits.append((spans[axis] <= 0) | (size >= covered))
            covered += size * spans[axis]
        layouts.append(algebra.all_of(fits))
    is_used = sets.condition(sets.union(sets.keep(domain) for domain, _ in touched))
    return ~is_used | algebra.any_of(layouts)
