"""Inspectors: what the host runs before a region to learn where its lookups go.

    for (i...) for (k = row[i]; k < row[i + 1]; k++) s += a[k] * x[col[k]];

Nothing says how long `a`, `col` and `x` are. The inspector is the same loop with only its integer
arithmetic left. It reads `row` and `col`, and notes the first and the last byte of each lookup. Its
findings are variables of the guard, in terms of which the extents and the work are stated.
"""

from __future__ import annotations

from dataclasses import dataclass

import islpy as isl

from passes.algebra.poly import Poly, var
from passes.model import expr
from passes.model.expr import Access, Expr
from passes.model.extents import Extent

MOST_FINDINGS = 159
"""This is POLLY_MOST_FINDINGS."""
TYPICAL_TURNS = 16
"""Until the inspector has run, a loop whose bounds are data is taken to make so many turns."""


def inspected_extent(array: str) -> Extent:
    first, end = var(f"first_of_{array}"), var(f"end_of_{array}")
    return Extent(first, end, first < end)


def is_inspected(access: Access) -> bool:
    return not access.is_affine and access.extent == inspected_extent(access.array)


@dataclass(frozen=True, eq=False, repr=False)
class Probe(Expr):
    """Notes that `access` is made at the byte offset that is its operand. Its value is zero."""

    access: Access


@dataclass(frozen=True, eq=False, repr=False)
class Turn(Expr):
    """Notes one turn of an inner loop, which takes so many operations. Its value is zero."""

    operations: int


@dataclass(frozen=True, eq=False)
class Inspection:
    """For each point of `domain`, evaluating `probes` notes all the lookups of one statement."""

    name: str
    domain: isl.Set
    iterators: tuple[str, ...]
    """These are the statement's iterators that the probes depend on."""
    probes: Expr
    steering: frozenset[Expr]
    """The loads whose values decide what else the inspector loads or computes."""

    @property
    def inputs(self) -> set[str]:
        return expr.arrays(self.probes)

    @property
    def arrays(self) -> list[str]:
        """The arrays whose extents it widens."""
        probes = (each for each in expr.walk(self.probes) if isinstance(each, Probe))
        return list(dict.fromkeys(each.access.array for each in probes))

    @property
    def turn_operations(self) -> int:
        """The operations in one turn of each of its inner loops."""
        return sum(each.operations for each in expr.walk(self.probes) if isinstance(each, Turn))

    @property
    def operations(self) -> Poly:
        """The finding of how many operations its inner loops make in all."""
        return var(f"operations_of_{self.name}")

    @property
    def longest(self) -> Poly:
        """The finding of how many they make at most for one point."""
        return var(f"longest_of_{self.name}")
