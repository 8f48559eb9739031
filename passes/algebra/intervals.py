"""Bounds on a polynomial whose variables all lie between zero and one limit."""

from __future__ import annotations

import bisect

from passes.algebra.poly import Atom, Binary, Poly, Select

Interval = tuple[int, int]


def largest_limit(value: Poly, most: int) -> int | None:
    """The largest limit, up to `most`, under which the value is sure to be negative."""
    count = bisect.bisect_left(range(most + 1), 0, key=lambda each: _bounds(value, each, {})[1])
    return count - 1 if count else None


def _bounds(value: Poly, limit: int, known: dict[Atom, Interval]) -> Interval:
    low = high = 0
    for monomial, factor in value.terms.items():
        term = factor, factor
        for each in monomial:
            if each not in known:
                known[each] = _atom(each, limit, known)
            corners = [a * b for a in term for b in known[each]]
            term = min(corners), max(corners)
        low, high = low + term[0], high + term[1]
    return low, high


def _atom(value: Atom, limit: int, known: dict[Atom, Interval]) -> Interval:
    if not isinstance(value, Binary | Select):
        return 0, limit
    left, right = _bounds(value.left, limit, known), _bounds(value.right, limit, known)
    if isinstance(value, Select):
        return min(left[0], right[0]), max(left[1], right[1])
    if value.kind == "mod":
        return 0, max(right[1] - 1, 0)
    if value.kind == "div":
        corners = [a // max(b, 1) for a in left for b in right]
        return min(corners), max(corners)
    choose = min if value.kind == "min" else max
    return choose(left[0], right[0]), choose(left[1], right[1])
