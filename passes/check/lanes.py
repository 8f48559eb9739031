"""Polynomials and conditions, evaluated for many threads or statement instances at once."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from passes.algebra.poly import Atom, Binary, Compare, Condition, Junction, Poly, Select

Numbers = Any
"""An array with a number for each lane, or one plain number if all lanes agree."""

LANE = "lane number"
"""A variable that is always an array. In a kernel it numbers the threads of the whole grid."""

_RELATIONS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}
_PLAIN: dict[str, Callable[[int, int], int]] = {
    "div": lambda left, right: left // (right or 1),
    "mod": lambda left, right: left % (right or 1),
    "min": min,
    "max": max,
}
_BY_LANE = {"div": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum}


class Scope(dict[str, Numbers]):
    """The variables of the active lanes. `kept` picks these lanes from those of the outer scope."""

    def __init__(self, outer: dict[str, Numbers], kept: Numbers = None) -> None:
        self._outer, self._kept = outer, kept

    def __missing__(self, name: str) -> Numbers:
        value = self._outer[name]
        self[name] = value = value if self._kept is None else picked(value, self._kept)
        return value

    def where(self, holds: Numbers) -> Scope | None:
        """An inner scope for the lanes in which something holds, if there are any."""
        if not isinstance(holds, np.ndarray):
            return Scope(self) if holds else None
        count = np.count_nonzero(holds)
        return Scope(self, None if count == len(holds) else holds) if count else None

    def each(self, value: Numbers) -> Numbers:
        """A value as an array."""
        return value if isinstance(value, np.ndarray) else np.full(len(self[LANE]), _wrapped(value))

    def number(self, value: Poly) -> Numbers:
        plain, by_lane = 0, None
        for monomial, factor in value.terms.items():
            term, scale = None, factor
            for atom in monomial:
                part = self._atom(atom)
                if isinstance(part, np.ndarray):
                    term = part if term is None else term * part
                else:
                    scale *= part
            if term is None:
                plain += scale
            else:
                term = term if scale == 1 else term * _wrapped(scale)
                by_lane = term if by_lane is None else by_lane + term
        if by_lane is None:
            return plain
        return by_lane + _wrapped(plain) if plain else by_lane

    def _atom(self, atom: Atom) -> Numbers:
        if isinstance(atom, Binary):
            left, right = self.number(atom.left), self.number(atom.right)
            if isinstance(left, int) and isinstance(right, int):
                return _PLAIN[atom.kind](left, right)
            return _BY_LANE[atom.kind](_wrapped(left), _wrapped(right))
        if isinstance(atom, Select):
            holds = self.holds(atom.condition)
            if not isinstance(holds, np.ndarray):
                return self.number(atom.left if holds else atom.right)
            sides = (_wrapped(self.number(each)) for each in (atom.left, atom.right))
            return np.where(holds, *sides)
        return self[atom.text]

    def holds(self, condition: Condition) -> Numbers:
        if isinstance(condition, Compare):
            return _RELATIONS[condition.relation](self.number(condition.value), 0)
        assert isinstance(condition, Junction)
        by_lane = []
        for part in condition.parts:
            if isinstance(holds := self.holds(part), np.ndarray):
                by_lane.append(holds)
            elif holds != condition.is_all:
                return holds
        join = operator.and_ if condition.is_all else operator.or_
        return reduce(join, by_lane) if by_lane else condition.is_all


def picked(value: Numbers, kept: Numbers) -> Numbers:
    return value[kept] if isinstance(value, np.ndarray) else value


def negated(holds: Numbers) -> Numbers:
    return ~holds if isinstance(holds, np.ndarray) else not holds


def _wrapped(value: Numbers) -> Numbers:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63) if isinstance(value, int) else value
