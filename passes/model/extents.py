"""Ranges of an array's bytes, in terms of the region's parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from passes.algebra import poly as algebra
from passes.algebra.limits import LARGEST_TERM
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly


@dataclass(frozen=True)
class Extent:
    """The bytes from `start` up to `end`, counted from an array's base, if `exists`."""

    start: Poly
    end: Poly
    exists: Condition = TRUE

    @property
    def first(self) -> Poly:
        return algebra.select(self.exists, self.start, 0)

    @property
    def size(self) -> Poly:
        return algebra.select(self.exists, self.end - self.start, 0)

    @property
    def names(self) -> frozenset[str]:
        return self.start.names | self.end.names | self.exists.names

    def only_if(self, condition: Condition) -> Extent:
        return Extent(self.start, self.end, self.exists & condition)

    def covers(self, other: Extent) -> Condition:
        if self == other:
            return TRUE
        return ~other.exists | (self.exists & (self.start <= other.start) & (other.end <= self.end))


NOTHING = Extent(poly(0), poly(0), FALSE)


def hull(ranges: Iterable[Extent]) -> Extent:
    by_condition: dict[Condition, list[Extent]] = {}
    for each in dict.fromkeys(ranges):
        if each.exists != FALSE:
            by_condition.setdefault(each.exists, []).append(each)
    merged = [
        Extent(
            algebra.minimum(*(r.start for r in group)),
            algebra.maximum(*(r.end for r in group)),
            exists,
        )
        for exists, group in by_condition.items()
    ]
    if len(merged) <= 1:
        return merged[0] if merged else NOTHING
    return Extent(
        algebra.minimum(
            *(algebra.select(each.exists, each.start, LARGEST_TERM) for each in merged)
        ),
        algebra.maximum(*(algebra.select(each.exists, each.end, -LARGEST_TERM) for each in merged)),
        algebra.any_of(by_condition),
    )
