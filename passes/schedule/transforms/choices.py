"""Brings the nested choices of an update into the form in which reductions are recognised.

The model repeats a branch's condition in each branch inside it. So `if (wet && x > m) m = x` is
`wet ? ((wet ? x > m : false) ? x : m) : m`, which here becomes `wet ? (x > m ? x : m) : m`.
The result has the same value, but may evaluate more, so it serves only for matching.
"""

from __future__ import annotations

from passes.model import expr
from passes.model.expr import Choice, Expr, Op

_DEEPEST = 6

_Facts = tuple[tuple[Expr, bool], ...]
"""The conditions of the choices around a node, each with the value that it has there."""


def without_negation(condition: Expr) -> tuple[Expr, bool]:
    """Returns a condition without the negations around it, and whether it was negated."""
    is_negated = False
    while (
        isinstance(condition, Op)
        and condition.opcode == "xor"
        and repr(condition.operands[1]) in ("1", "true")
    ):
        condition, is_negated = condition.operands[0], not is_negated
    return condition, is_negated


def untangled(value: Expr, array: str, facts: _Facts = (), depth: int = _DEEPEST) -> Expr:
    """Drops the choices that are decided, and moves the tests that read `array` inwards."""
    if not isinstance(value, Choice) or not depth:
        return value
    chooser, *sides = value.operands
    chooser, is_negated = without_negation(untangled(chooser, array, facts, depth - 1))
    left, right = reversed(sides) if is_negated else sides
    for known, holds in facts:
        if expr.are_alike(known, chooser):
            return untangled(left if holds else right, array, facts, depth - 1)
    left = untangled(left, array, (*facts, (chooser, True)), depth - 1)
    right = untangled(right, array, (*facts, (chooser, False)), depth - 1)
    if isinstance(left, Choice) and value.type != "i1" and array in expr.arrays(chooser):
        mask, *inner = left.operands
        if array not in expr.arrays(mask):
            masked = (
                each if expr.are_alike(each, right) else expr.choice(chooser, each, right)
                for each in inner
            )
            return expr.choice(mask, *masked)
    return expr.choice(chooser, left, right)
