"""The values that say when code runs: tests, the ways into a block, and a loop's iterations."""

from __future__ import annotations

from dataclasses import dataclass

import islpy as isl

from passes.algebra.poly import Condition, Poly
from passes.ir.syntax import Value


@dataclass(frozen=True)
class Truth:
    """An `i1` that is true exactly where `condition` holds, provided that `needs` do."""

    condition: Condition
    needs: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Flag:
    """A value is one of `cases`, or with `holds` false is none of them."""

    value: Value
    cases: tuple[int, ...]
    holds: bool


@dataclass(frozen=True)
class Either:
    """One of several ways was taken."""

    ways: tuple[tuple[Condition, Predicate], ...]


Predicate = tuple[Flag | Either, ...]
"""All of these hold. A later one may only be evaluated if the earlier ones do."""


@dataclass(frozen=True)
class Reach:
    """When a block or edge runs, given that the current iteration of its loop has started."""

    where: isl.Set
    predicate: Predicate = ()


@dataclass(frozen=True)
class Iterations:
    """The values that a loop's counter takes, given that the loop is entered."""

    where: isl.Set
    stops: isl.Set
    """The iterations that, if they are reached, are the last."""
    endless: isl.Set


@dataclass(frozen=True)
class Counter:
    """A loop's iterator. It starts at `first` and grows by one in each iteration."""

    name: str
    first: Poly
