"""Keeps the model's unbounded integers within what 64-bit arithmetic can compare and divide."""

from __future__ import annotations

from collections.abc import Iterable

from passes.algebra import limits
from passes.algebra.magnitudes import ordered
from passes.algebra.poly import Compare, Condition, Junction, Poly, all_of, any_of, compare

Needs = tuple[Condition, ...]


def needs_of(values: Iterable[Poly]) -> Needs | None:
    """What keeps each term of these values from overflowing. None if a number is too large."""
    needs: list[Condition] = []
    for value in values:
        for monomial, factor in value.terms.items():
            if abs(factor) > (limits.LARGEST_FACTOR if monomial else limits.LARGEST_CONSTANT):
                return None
            if (
                monomial
                and abs(factor) > limits.SAFE_FACTOR
                and (term := Poly({monomial: 1})).is_affine
            ):
                needs += _within(term, limits.LARGEST_TERM // abs(factor))
    return tuple(needs)


def fitted(condition: Condition) -> tuple[Condition, Needs] | None:
    """The same condition without huge numbers, wherever the needs hold."""
    if isinstance(condition, Junction):
        found = [each for part in condition.parts if (each := fitted(part))]
        if len(found) < len(condition.parts):
            return None
        join = all_of if condition.is_all else any_of
        return join(part for part, _ in found), tuple(n for _, needs in found for n in needs)
    assert isinstance(condition, Compare)
    value = condition.value
    if not value.is_affine:  # Only the guard evaluates it in this form, with checked arithmetic.
        return condition, ()
    if abs(value.offset) > limits.LARGEST_CONSTANT:
        rest = value - value.offset
        return compare(condition.relation, value - rest), _within(rest, limits.LARGEST_CONSTANT)
    needs = needs_of(ordered(value >= 0))
    return None if needs is None else (condition, needs)


def _within(value: Poly, limit: int) -> Needs:
    return value >= -limit, value <= limit
