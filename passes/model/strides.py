"""Guesses the strides of an array from the byte offsets at which it is accessed.

A guess is a list of strides, outermost first, without the stride of one cell. No guess can make a
program wrong, since the guard checks that different subscripts name different cells.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import Monomial, Poly, Select, poly

_MOST_STRIDES = 8


def guesses(offsets: Sequence[Poly], cell: int, *, is_written: bool) -> Iterator[list[Poly]]:
    """Yields the lists of parametric strides that are worth trying, the most likely first."""
    factors = _factors(offsets)
    likely = parametric_strides(offsets)
    found = [_refined(likely, offsets), likely, _strides(factors, keeps_padding=False)]
    more = _with_unwalked(likely, offsets, cell)
    # Strides in bytes come from a descriptor, which has one for every dimension.
    has_descriptor = any(each.content % cell for each in likely)
    rests = (divide(each, likely)[-1] for each in offsets)
    is_scaled = len(more) == len(likely) + 1 and any(len(m) > 1 for r in rests for m in r.terms)
    found.insert(0 if has_descriptor or is_scaled else len(found), more)
    if is_written and (row := _unwalked_row(likely, offsets, cell)):
        found.insert(0, [*likely, row])
    yield from map(list, dict.fromkeys(map(tuple, found)))


def parametric_strides(offsets: Sequence[Poly]) -> list[Poly]:
    """Returns the strides that are not plain numbers, from the outermost to the innermost."""
    return _strides(_factors(offsets), keeps_padding=True)


def _factors(offsets: Sequence[Poly]) -> list[Poly]:
    return [each for offset in offsets for each in (coefficients(offset) or {}).values()]


def _strides(factors: list[Poly], *, keeps_padding: bool) -> list[Poly]:
    """Adds strides until they explain the factor of each counter, up to a plain number.

    Once `n + 4` is a stride, the factor `(m + 4) * (n + 4)` is either a padded plane, or a plane
    of `m` rows and four more rows, as in a diagonal walk. `keeps_padding` chooses the first.
    """
    strides: list[Poly] = []
    for _ in range(_MOST_STRIDES):
        rests = [(each, divide(each * algebra.var("x"), strides)[-1].step("x")) for each in factors]
        left = [
            whole if keeps_padding and whole.lead == rest.lead else rest
            for whole, rest in rests
            if rest.constant is None
        ]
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


def _refined(strides: list[Poly], offsets: Sequence[Poly]) -> list[Poly]:
    """Divides each stride that some offset has a fraction of.

    In `u[2*i][j]` and `u[2*i + 1][j]` the counter moves by two rows, and only the second offset
    shows how long one row is.
    """
    result = []
    for stride in strides:
        multiples = (
            factor
            for offset in offsets
            for monomial, factor in offset.terms.items()
            if _quotient(monomial, stride.lead) is not None
        )
        parts = stride.terms[stride.lead] // math.gcd(stride.terms[stride.lead], *multiples)
        result.append(stride // parts if stride.content % parts == 0 else stride)
    return result


def _with_unwalked(strides: list[Poly], offsets: Sequence[Poly], cell: int) -> list[Poly]:
    """Adds the strides of the dimensions along which no loop moves.

    In `u(i, n) = u(i, 1)` the second stride shows only as a factor of the offsets' fixed parts.
    """
    strides = list(strides)
    unit = math.gcd(cell, *(each.content for each in strides))
    for _ in range(_MOST_STRIDES if strides else 0):
        rests = [divide(each, strides)[-1] for each in offsets]
        if not all(each.is_invariant for each in rests):
            break
        monomials = dict.fromkeys(each for rest in rests for each in rest.terms if each)
        votes = Counter(atom for each in monomials for atom in dict.fromkeys(each))
        if not votes:
            break
        best = max(votes, key=lambda atom: (votes[atom], (atom,) in monomials))
        strides.append(algebra.atom(best) * unit)
    return strides


def _unwalked_row(strides: list[Poly], offsets: Sequence[Poly], cell: int) -> Poly | None:
    """Finds the length of a row, where loops walk along rows but never from one to the next.

    In `u[v][0][i] = u[v][n][i]`, only the distances between the accesses show it.
    """
    rests = [divide(each, strides)[-1].split() for each in offsets]
    if all(varying == 0 for varying, _ in rests):
        return None
    gaps = _gaps(dict.fromkeys(fixed for _, fixed in rests))

    def has_product(row: Poly | None) -> bool:
        left = (divide(each, [row] if row else [])[-1] for each in gaps)
        return any(len(monomial) > 1 for each in left for monomial in each.terms)

    for gap in gaps if strides else ():
        row = gap // gap.content * cell
        rows = ratio(strides[-1], row)
        if rows is not None and rows.constant is None and not has_product(row):
            return row
    rows_first = [each for gap in gaps for each in (gap // gap.content * cell, gap)]
    fitting = (each for each in rows_first if not has_product(each))
    return next(fitting, None) if not strides and has_product(None) else None


def field_stride(strides: Sequence[Poly], writes: Sequence[Poly], bounds: Set[str]) -> Poly | None:
    """Finds the distance between the fields that a loop writes, as in `f(i, 1)` and `f(i, 2)`.

    A distance made of the parameters that `bounds` the loops needs no axis of its own.
    """
    starts = dict.fromkeys(each.split()[1] for each in writes)
    if len({each.split()[0] for each in writes}) > 1:
        return None
    for gap in _gaps(starts):
        inner = {name for each in strides for name in each.names}
        is_outer = not strides or len(gap.lead) > len(strides[0].lead)
        if is_outer and not gap.names <= bounds | inner:
            others = (divide(each, [gap])[-1] for each in _gaps(starts))
            return gap if all(each.constant is not None for each in others) else None
    return None


def _gaps(starts: Iterable[Poly]) -> list[Poly]:
    """Returns the distances between some offsets that are no plain numbers, the shortest first."""
    gaps = [a - b for a, b in itertools.permutations(starts, 2) if (a - b).constant is None]
    positive = (each for each in gaps if each.terms[each.lead] > 0)
    return sorted(positive, key=lambda e: (len(e.lead), e.terms[e.lead], len(e.terms)))


def constant_strides(indices: Sequence[Poly]) -> list[int]:
    """A factor is a stride if some subscript also has a variable with a smaller one."""
    votes: Counter[int] = Counter()
    # In `f[i]`, `f[n + i]` ... `f[8*n + i]`, the parameter is a length and no row's number.
    offsets = {(m, abs(f)) for index in indices for m, f in index.split()[1].terms.items() if m}
    multiples = Counter(monomial for monomial, _ in offsets)
    for index in indices:
        factors = {abs(f) for m, f in index.terms.items() if m and multiples[m] <= 2}
        # In `a[2*j + i % 2]`, the remainder chooses where a walk with a step of two starts.
        counters = (m for m in index.split()[0].terms if not _is_remainder(m))
        varying = {abs(index.terms[each]) for each in counters}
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


def _is_remainder(monomial: Monomial) -> bool:
    return any(
        isinstance(each, Select) or (isinstance(each, algebra.Binary) and each.kind == "mod")
        for each in monomial
    )


def _quotient(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = Counter(monomial)
    rest.subtract(divisor)
    return None if min(rest.values(), default=0) < 0 else tuple(sorted(rest.elements(), key=str))


def divide(value: Poly, strides: Sequence[Poly]) -> list[Poly]:
    """Returns the multiple of each stride that is in a value, and then the rest."""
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


def ratio(outer: Poly, inner: Poly) -> Poly | None:
    """Returns `outer / inner`, if that leaves no remainder."""
    quotient, rest = divide(outer, [inner])
    return quotient if rest == 0 else None
