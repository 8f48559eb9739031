"""Recognises statements whose updates of one cell can be grouped freely, if kept in order."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from passes.ir import syntax
from passes.model import expr
from passes.model.expr import MIRRORED, OPPOSITE, Access, Choice, Constant, Expr, Op, Read
from passes.schedule.transforms.choices import untangled, without_negation

_INFINITY = float("inf")
_UNCHANGED = "unchanged"
_OF_NUMBERS = "numbers by "
"""Starts the kind of a minimum or maximum that is a NaN only if all its values are."""
_LAST_WINS = " of the last"
"""Ends the kind of `m = fmax(x, m)`, which keeps the later of two zeros."""
_IS_NAN, _IS_NUMBER = ("uno", "une"), ("ord", "oeq")


@dataclass(frozen=True)
class Combiner:
    """A group of updates acts on a cell as `combine(cell, what the group makes of identity)`."""

    identity: Expr
    combine: Callable[[Expr, Expr], Expr]
    restarts_on: Expr | None = None
    """For `x > e ? x : e`, the `e`: a NaN there makes the cell forget all that came before."""
    commutes: bool = False
    """Whether the updates may also change places."""


def combiner(cell: Access, value: Expr, guard: Expr | None) -> Combiner | None:
    if guard is not None:
        value = Choice(value.type, (guard, value, expr.read(cell)))
    if cell.array not in expr.arrays(value):
        return None
    value = untangled(value, cell.array)
    reads = [
        n
        for n in expr.walk(value)
        if not isinstance(n, Op | Choice) and cell.array in expr.arrays(n)
    ]
    if not reads or not all(
        isinstance(each, Read) and each.access.same_value(cell) for each in reads
    ):
        return None
    matcher = _Matcher(value, reads)
    kind = matcher.kind(value)
    if (
        kind is None
        or kind == _UNCHANGED
        or (cell.type in ("ptr", "i1") and kind not in ("and", "or", "xor"))
    ):
        return None
    if not kind.startswith("fcmp u"):
        return _combiner(kind, cell.type, None)
    challengers = _challengers_of(value, matcher)
    if not challengers or challengers != matcher.challengers:
        return None
    return _combiner(kind, cell.type, reduce(_either_nan, challengers))


def _challengers_of(value: Expr, matcher: _Matcher) -> list[Expr] | None:
    """Returns the new values, if the statement does nothing but compare with each and choose."""
    found = []
    while not isinstance(value, Read):
        chooser, *sides = value.operands
        olds = [each for each in sides if each in matcher.carries]
        if len(sides) != 2 or len(olds) != 1 or chooser not in matcher.carries:
            return None
        found += [each for each in sides if each not in matcher.carries]
        value = olds[0]
    return found


def _either_nan(one: Expr, other: Expr) -> Expr:
    """Returns a value that is a NaN if one of two is."""
    return Op(one.type, (Op("i1", (one, one), "fcmp", "uno"), one, other), "select")


class _Matcher:
    def __init__(self, root: Expr, reads: list[Expr]) -> None:
        self.carries = set(reads)
        """The nodes that depend on the cell."""
        self.challengers: list[Expr] = []
        self._kinds: dict[Expr, str | None] = dict.fromkeys(reads, _UNCHANGED)
        for node in expr.walk(root):
            if not self.carries.isdisjoint(node.operands):
                self.carries.add(node)

    def kind(self, node: Expr) -> str | None:
        """The one operation by which a node differs from the cell's old value."""
        if node not in self._kinds:
            self._kinds[node] = self._classify(node) if node in self.carries else None
        return self._kinds[node]

    def _classify(self, node: Expr) -> str | None:
        if isinstance(node, Choice) or (isinstance(node, Op) and node.opcode == "select"):
            chooser, left, right = node.operands
            if chooser in self.carries:
                return self._extreme(chooser, left, right)
            return _agreed(self.kind(left), self.kind(right))
        carried = [n for n, each in enumerate(node.operands) if each in self.carries]
        if not isinstance(node, Op) or len(carried) != 1:
            return None
        name = node.detail if node.opcode == "call" else node.opcode
        sums = {("sub", 0): "add", ("fsub", 0): "fadd", ("fma", 2): "fadd"}
        name = sums.get((name, carried[0]), name)
        if name not in _IDENTITIES or (name in ("fadd", "fmul") and not node.may_reorder):
            return None
        if name in ("minnum", "maxnum") and carried == [1]:
            name += _LAST_WINS
        return _agreed(name, self.kind(node.operands[carried[0]]))

    def _extreme(self, chooser: Expr, left: Expr, right: Expr) -> str | None:
        """`new compared with old ? new : old`, however it is turned, as that comparison."""
        chooser, is_negated = without_negation(chooser)
        if is_negated:
            left, right = right, left
        if len(tests := expr.disjuncts(chooser)) == 2:
            return self._extreme_of_numbers(tests, left, right)
        if not isinstance(chooser, Op) or chooser.opcode not in ("icmp", "fcmp"):
            return None
        family, order = chooser.detail[0], chooser.detail[1:]
        if order not in OPPOSITE:
            return None
        new, old = chooser.operands
        if new in self.carries:
            new, old, order = old, new, MIRRORED[order]
        if left in self.carries:
            left, right, order = right, left, OPPOSITE[order]
            family = {"o": "u", "u": "o"}[family] if chooser.opcode == "fcmp" else family
        if new in self.carries or not expr.are_alike(new, left) or not expr.are_alike(old, right):
            return None
        self.challengers.append(left)
        if chooser.opcode == "icmp":
            return _agreed(family + ("max" if order[0] == "g" else "min"), self.kind(old))
        return _agreed(f"fcmp {family}{order}", self.kind(old))

    def _extreme_of_numbers(self, tests: list[Expr], new: Expr, old: Expr) -> str | None:
        """Matches Fortran's MAXVAL and MINVAL: `new > old || isnan(old) ? new : old`."""
        if new in self.carries or self.kind(old) != _UNCHANGED:
            return None
        for comparison, other in (tests, reversed(tests)):
            parts = [each for each in expr.conjuncts(other) if not _tests(each, new, _IS_NUMBER)]
            if len(parts) == 1 and _tests(parts[0], old, _IS_NAN):
                kind = self._extreme(comparison, new, old) or ""
                return f"{_OF_NUMBERS}{kind}" if kind.startswith("fcmp o") else None
        return None


def _tests(test: Expr, value: Expr, predicates: tuple[str, str]) -> bool:
    """Says whether a test compares a value with itself, or by the first predicate with zero."""
    if not isinstance(test, Op) or test.opcode != "fcmp" or test.detail not in predicates:
        return False
    left, right = test.operands
    is_zero = isinstance(right, Constant) and right.text == "0.000000e+00"
    return expr.are_alike(left, value) and (
        expr.are_alike(right, value) or (is_zero and test.detail == predicates[0])
    )


def _agreed(one: str | None, other: str | None) -> str | None:
    if _UNCHANGED in (one, other):
        return other if one == _UNCHANGED else one
    return one if one == other else None


_IDENTITIES: dict[str, Callable[[int], float]] = {
    **dict.fromkeys(["add", "or", "xor", "umax"], lambda bits: 0),
    **dict.fromkeys(["and", "umin"], lambda bits: -1),
    "mul": lambda bits: 1,
    "smax": lambda bits: -(1 << bits - 1),
    "smin": lambda bits: (1 << bits - 1) - 1,
    "fadd": lambda bits: -0.0,
    "fmul": lambda bits: 1.0,
    "maximum": lambda bits: -_INFINITY,
    "minimum": lambda bits: _INFINITY,
    **dict.fromkeys(["maxnum", "minnum"], lambda bits: float("nan")),
}


def _number(type_: str, value: float) -> Expr:
    if syntax.bits(type_):
        return expr.constant(type_, int(value))
    return Constant(type_, (), "0x" + struct.pack(">d", value).hex().upper())


def _combiner_of_numbers(predicate: str, type_: str) -> Combiner:
    def combine(old: Expr, new: Expr) -> Expr:
        tests = Op("i1", (new, old), "fcmp", predicate), Op("i1", (old, old), "fcmp", "uno")
        return Op(type_, (Op("i1", tests, "or"), new, old), "select")

    return Combiner(_number(type_, float("nan")), combine)


def _combiner(kind: str, type_: str, restarts_on: Expr | None) -> Combiner:
    if kind.startswith(_OF_NUMBERS):
        return _combiner_of_numbers(kind.split()[-1], type_)

    if kind.endswith(_LAST_WINS):
        usual = _combiner(kind.removesuffix(_LAST_WINS), type_, None)
        return Combiner(usual.identity, lambda old, new: usual.combine(new, old))

    def combine(old: Expr, new: Expr) -> Expr:
        if kind.startswith("fcmp"):
            return Op(type_, (Op("i1", (new, old), "fcmp", kind[5:]), new, old), "select")
        is_call = "min" in kind or "max" in kind
        return Op(type_, (old, new), "call" if is_call else kind, kind if is_call else "")

    if kind.startswith("fcmp"):
        return Combiner(
            _number(type_, -_INFINITY if kind[6] == "g" else _INFINITY), combine, restarts_on
        )
    identity = _number(type_, _IDENTITIES[kind](syntax.bits(type_)))
    return Combiner(identity, combine, commutes=kind not in ("maxnum", "minnum"))
