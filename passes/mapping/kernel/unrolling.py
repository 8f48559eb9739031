"""Unrolls the short loops that index a thread's own arrays, so that those can live in registers."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from passes.algebra.poly import FALSE, poly
from passes.mapping.looptree import Assign, For, If, Node, walk
from passes.model import expr

_MOST_ITERATIONS = 32
_MOST_STATEMENTS = 256
"""In one loop, once it is written out."""


def unroll_over(nodes: Iterable[Node], private: Collection[str]) -> list[Node]:
    """Takes the names of the thread's own arrays."""
    return [_unrolled(each, private) for each in nodes]


def _unrolled(node: Node, private: Collection[str]) -> Node:
    if isinstance(node, If):
        body, otherwise = (tuple(unroll_over(e, private)) for e in (node.body, node.otherwise))
        return replace(node, body=body, otherwise=otherwise)
    if not isinstance(node, For):
        return node
    loop = replace(node, body=tuple(unroll_over(node.body, private)))
    whole = replace(loop, unroll=0)
    is_short = _iterations(loop) is not None and _size([whole]) <= _MOST_STATEMENTS
    return whole if is_short and _indexes(loop, private) else loop


def _iterations(loop: For) -> int | None:
    if loop.first.constant is None or loop.step.constant is None:
        return None
    values = (poly(loop.first.offset + n * loop.step.offset) for n in range(_MOST_ITERATIONS + 1))
    tests = (loop.condition.substitute({loop.name: each}) for each in values)
    is_fixed = loop.condition.names == {loop.name}
    return next((n for n, test in enumerate(tests) if is_fixed and test == FALSE), None)


def _size(nodes: Iterable[Node]) -> int:
    total = 0
    for node in nodes:
        if isinstance(node, For):
            total += _size(node.body) * ((node.unroll == 0 and _iterations(node)) or 1)
        else:
            total += _size((*node.body, *node.otherwise)) if isinstance(node, If) else 1
    return total


def _indexes(loop: For, private: Collection[str]) -> bool:
    for node in walk(loop.body):
        if isinstance(node, Assign):
            reads = (
                e.access for e in expr.walk(node.value, node.guard) if isinstance(e, expr.Read)
            )
            if any(e.array in private and loop.name in e.names for e in (node.target, *reads)):
                return True
    return False
