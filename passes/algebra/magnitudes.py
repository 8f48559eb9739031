"""Bounds on the absolute values of polynomials, and of every step in computing them."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Mapping

from passes.algebra.poly import Atom, Binary, Compare, Condition, Junction, Poly, Select, var

Magnitudes = Mapping[str, int]
"""A bound for some variables. The others may hold any 64-bit value."""

UNKNOWN = 1 << 63


def magnitude(value: Poly, known: Magnitudes) -> int:
    return sum(
        abs(factor) * math.prod(max(1, _of_atom(each, known)) for each in monomial)
        for monomial, factor in value.terms.items()
    )


def _of_atom(value: Atom, known: Magnitudes) -> int:
    if not isinstance(value, Binary | Select):
        return known.get(value.text, UNKNOWN)
    left, right = magnitude(value.left, known), magnitude(value.right, known)
    if isinstance(value, Binary) and value.kind == "div":
        return left // (value.right.constant or 1) + 1
    return right if isinstance(value, Binary) and value.kind == "mod" else max(left, right)


def of_counter(name: str, first: Poly, condition: Condition, step: Poly, known: Magnitudes) -> int:
    """For a loop that counts upwards while a condition holds."""
    limits = [
        magnitude(limit, known)
        for each in condition.conjuncts()
        if isinstance(each, Compare)
        and each.relation == ">="
        and (factor := each.value.step(name).constant or 0) < 0
        and name not in (limit := each.value - var(name) * factor).names
    ]
    return max(magnitude(first, known), min(limits, default=UNKNOWN) + magnitude(step, known))


def negative_below(value: Poly, most: int) -> int:
    """A limit, up to `most`: the value is negative if all its variables are smaller than that."""

    def highest(size: int) -> int:
        return value.offset + magnitude(value - value.offset, dict.fromkeys(value.names, size))

    return bisect.bisect_left(range(most), 0, key=highest)


def ordered(term: Poly | Condition, size_matters: bool = False) -> Iterator[Poly]:
    """The parts of a term that must not overflow. The others are right modulo 2**64 if they do."""
    if isinstance(term, Junction):
        for part in term.parts:
            yield from ordered(part)
    elif isinstance(term, Compare):
        yield from ordered(term.value, term.relation == ">=")
    elif isinstance(term, Poly):
        if size_matters:
            yield term
        for each in (each for monomial in term.terms for each in monomial):
            if isinstance(each, Select):
                yield from ordered(each.condition)
                yield from (*ordered(each.left, size_matters), *ordered(each.right, size_matters))
            elif isinstance(each, Binary):
                is_mask = each.kind == "mod" and (each.right.constant or 0).bit_count() == 1
                yield from (*ordered(each.left, not is_mask), *ordered(each.right, not is_mask))
