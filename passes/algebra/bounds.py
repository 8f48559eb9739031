"""The range of a polynomial that is affine in the variables, but has parameters as coefficients."""

from __future__ import annotations

from dataclasses import dataclass

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Atom, Condition, Poly
from passes.algebra.sets import Sets


@dataclass(frozen=True)
class Range:
    low: Poly
    high: Poly
    is_attained: Condition
    """Where some point of the domain reaches each end. Elsewhere they are only bounds."""


def coefficients(value: Poly) -> dict[Atom, Poly] | None:
    """The fixed factor of each varying atom. None if the value is not of that form."""
    result: dict[Atom, Poly] = {}
    for monomial, factor in value.terms.items():
        varying = [each for each in monomial if not each.is_invariant]
        if len(varying) > 1 or not all(map(algebra.is_affine_atom, varying)):
            return None
        if varying:
            fixed = Poly({tuple(each for each in monomial if each.is_invariant): factor})
            result[varying[0]] = fixed + result.get(varying[0], 0)
    return result


def bounds(sets: Sets, domain: isl.Set, value: Poly) -> Range:
    """Bounds on a value that has `coefficients`, wherever the domain is not empty."""
    varying, fixed = value.split()
    parts = _parts(varying)
    low, high = fixed, fixed
    lowest, highest = [], []
    for scale, part in parts:
        least, most = sets.extent(domain, part)
        low += algebra.select(scale >= 0, scale * least, scale * most)
        high += algebra.select(scale >= 0, scale * most, scale * least)
        lowest.append(part.equals(least))
        highest.append(part.equals(most))
    if len(parts) <= 1:
        return Range(low, high, algebra.TRUE)
    runs = sets.keep(domain)
    corners = [
        sets.keep(sets.intersection([domain, *map(sets.where, each)])) for each in (lowest, highest)
    ]
    is_attained = sets.condition(sets.intersection(corners), runs)
    return Range(low, high, is_attained & algebra.all_of(scale >= 0 for scale, _ in parts))


def _parts(varying: Poly) -> list[tuple[Poly, Poly]]:
    """Splits into `sum(scale * part)`, with fixed scales and affine parts."""
    factors = coefficients(varying)
    assert factors is not None, varying
    by_scale: dict[Poly, Poly] = {}
    for atom, factor in factors.items():
        unit = factor.content * (1 if factor.terms[factor.lead] > 0 else -1)
        scale = Poly({m: f // unit for m, f in factor.terms.items()})
        by_scale[scale] = algebra.atom(atom) * unit + by_scale.get(scale, 0)
    return [(scale * part.content, part // part.content) for scale, part in by_scale.items()]
