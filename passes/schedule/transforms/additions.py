"""Recognises a statement that only adds floating-point terms to its own cell.

    if (c) s = s - a;      is      s = s + (c ? -a : -0.0)

Each such rewriting keeps every bit. Adding -0.0 changes no number, not even a zero of either sign.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from passes.model import expr
from passes.model.expr import Access, Choice, Constant, Expr, Op, Read

_MOST_TERMS = 16

Term = tuple[Expr, ...]
"""An addend, or the two factors of a fused multiply-add."""


@dataclass(frozen=True)
class Additions:
    type: str
    """What the additions compute in. If that is wider than the cell, each result is rounded."""
    terms: tuple[Term, ...]
    """These are the terms of one instance, in order."""
    condition: Expr | None = None
    """If this is given and fails, the statement sets the cell to `otherwise` instead. The model
    does that to the scalar of a loop which runs under a condition."""
    otherwise: Expr | None = None

    @property
    def roots(self) -> list[Expr | None]:
        """All that the statement computes apart from the sum itself."""
        return [self.condition, *(each for term in self.terms for each in term)]


def additions(cell: Access, value: Expr, guard: Expr | None) -> Additions | None:
    if cell.type not in ("float", "double"):
        return None
    if guard is not None:
        value = Choice(value.type, (guard, value, expr.read(cell)))
    condition = otherwise = None
    if isinstance(value, Choice) and isinstance(value.operands[2], Constant):
        condition, value, otherwise = value.operands
        if _carriers(cell, condition):
            return None
    terms = _Matcher(cell, value).terms(value)
    if not terms or len(types := {each.type for term in terms for each in term}) > 1:
        return None
    return Additions(types.pop(), tuple(terms), condition, otherwise)


def are_compatible(statements: Sequence[Additions]) -> bool:
    """Whether they differ only in their terms."""
    first = statements[0]
    return all(
        each.type == first.type
        and _are_alike(each.condition, first.condition)
        and _are_alike(each.otherwise, first.otherwise)
        for each in statements
    )


def _are_alike(one: Expr | None, other: Expr | None) -> bool:
    return one is other if one is None or other is None else expr.are_alike(one, other)


def _carriers(cell: Access, root: Expr) -> set[Expr]:
    """The nodes whose values depend on a cell."""
    found: set[Expr] = set()
    for node in expr.walk(root):
        is_cell = isinstance(node, Read) and node.access.same_value(cell)
        if is_cell or not found.isdisjoint(node.operands):
            found.add(node)
    return found


def padded(term: Term, type_: str, width: int) -> Term:
    """A term with `width` operands: a missing term is -0.0, and an addend a product with 1."""
    return (*term, *(Constant(type_, (), text) for text in ("-0.0", "1.0")[len(term) : width]))


def _is(node: Expr, opcode: str) -> bool:
    return isinstance(node, Op) and node.opcode == opcode


class _Matcher:
    def __init__(self, cell: Access, root: Expr) -> None:
        self._type, self._carriers = cell.type, _carriers(cell, root)
        self._known: dict[Expr, list[Term] | None] = {}

    def terms(self, node: Expr) -> list[Term] | None:
        """What must be added to the cell's old value to get a node's."""
        if node not in self._known:
            is_sum = node in self._carriers and node.type == self._type
            found = self._match(node) if is_sum else None
            self._known[node] = None if found and len(found) > _MOST_TERMS else found
        return self._known[node]

    def _match(self, node: Expr) -> list[Term] | None:
        if isinstance(node, Read):
            return []
        if isinstance(node, Choice) or _is(node, "select"):
            return self._chosen(*node.operands)
        is_wide = _is(node, "fptrunc")
        if (found := self._addition(node.operands[0] if is_wide else node)) is None:
            return None
        old, term = found
        if is_wide and not _is(old, "fpext"):
            return None
        earlier = self.terms(old.operands[0] if is_wide else old)
        return None if earlier is None else [*earlier, term]

    def _addition(self, node: Expr) -> tuple[Expr, Term] | None:
        """The running sum that an operation takes, and the term that it adds."""
        carried = [n for n, each in enumerate(node.operands) if each in self._carriers]
        if _is(node, "fadd") and len(carried) == 1:
            return node.operands[carried[0]], (node.operands[1 - carried[0]],)
        if _is(node, "fsub") and carried == [0]:
            return node.operands[0], (Op(node.type, node.operands[1:], "fneg"),)
        if isinstance(node, Op) and node.detail == "fma" and carried == [2]:
            return node.operands[2], node.operands[:2]
        return None

    def _chosen(self, test: Expr, if_true: Expr, if_false: Expr) -> list[Term] | None:
        left, right = self.terms(if_true), self.terms(if_false)
        if test in self._carriers or left is None or right is None:
            return None
        result: list[Term] = []
        for pair in zip_longest(left, right, fillvalue=()):
            if len(types := {each.type for term in pair for each in term}) > 1:
                return None
            type_, width = types.pop(), max(map(len, pair))
            sides = (padded(term, type_, width) for term in pair)
            result.append(tuple(expr.choice(test, *each) for each in zip(*sides, strict=True)))
        return result
