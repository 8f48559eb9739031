"""Interval arithmetic, with ends that may depend on parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly


@dataclass(frozen=True)
class Interval:
    """The values from `low` to `high`, both included. None is no bound."""

    low: Poly | None = None
    high: Poly | None = None

    @property
    def is_natural(self) -> bool:
        return self.low is not None and self.low.constant is not None and self.low.offset >= 0

    def within(self, other: Interval) -> Interval:
        return Interval(
            _tighter(algebra.maximum, self.low, other.low),
            _tighter(algebra.minimum, self.high, other.high),
        )

    def combined(self, how: Callable[[Poly, Poly], Poly], other: Interval) -> Interval:
        return Interval(_both(how, self.low, other.low), _both(how, self.high, other.high))

    def hull(self, other: Interval) -> Interval:
        return Interval(
            _both(algebra.minimum, self.low, other.low),
            _both(algebra.maximum, self.high, other.high),
        )

    def scaled(self, factor: Poly) -> Interval:
        """`factor` is a number, or is not negative."""
        low, high = self.low and self.low * factor, self.high and self.high * factor
        return Interval(high, low) if (factor.constant or 0) < 0 else Interval(low, high)


def _both(how: Callable[[Poly, Poly], Poly], one: Poly | None, other: Poly | None) -> Poly | None:
    return None if one is None or other is None else how(one, other)


def _tighter(
    how: Callable[[Poly, Poly], Poly], one: Poly | None, other: Poly | None
) -> Poly | None:
    return _both(how, one, other) or one or other


def between(low: int, high: int) -> Interval:
    return Interval(poly(low), poly(high))


def ends(value: Poly, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Returns the least and the greatest of a linear value whose variables have these ranges."""
    total = between(value.offset, value.offset)
    for monomial, factor in value.terms.items():
        if monomial:
            term = between(*ranges[monomial[0].text]).scaled(poly(factor))
            total = total.combined(Poly.__add__, term)
    assert total.low is not None
    assert total.high is not None
    return total.low.offset, total.high.offset
