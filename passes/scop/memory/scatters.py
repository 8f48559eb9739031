"""Stores through arrays of indices, which run in parallel where the indices are distinct.

    for (i...) p[list[i]] += v[i];

The inspector checks that no two values of `i` lead to the same cell. To the dependence analysis the
statement is then `p[i] += v[i]`, though the kernel still stores where the index says.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from passes.algebra.poly import poly, var
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.model import expr
from passes.model.expr import Expr, Gather, Load
from passes.model.inspection import Inspection
from passes.model.scop import Scop, Statement
from passes.rejection import Reason, Rejection


def rejection(statement: Statement, places: Mapping[Instruction, str], why: str) -> Rejection:
    return Rejection(
        Reason.NonAffineWrite, statement.origin, f"{places[statement.origin]}, and {why}"
    )


def require_own_arrays(statements: Sequence[Statement], places: Mapping[Instruction, str]) -> None:
    """Rejects a scatter unless its array is otherwise only read by itself, at the same cell."""
    for each in (each for each in statements if not each.target.is_affine):
        name = each.target.array
        others = (other for other in statements if other is not each and name in other.arrays)
        loads = (node for node in expr.walk(each.value, each.guard) if isinstance(node, Load))
        if any(others) or not all(
            _is_own(each, node) for node in loads if node.access.array == name
        ):
            raise rejection(each, places, "uses that array at other subscripts too")


def _is_own(statement: Statement, load: Load) -> bool:
    is_alike = isinstance(load, Gather) and load.type == statement.target.type
    return is_alike and expr.are_alike(load.operands[0], statement.value.operands[1])


def with_distinct_cells(scop: Scop, check: Inspection) -> Scop:
    """Gives a scatter the iterators of the inspection that checks it as its subscripts."""
    old = scop.statement(check.statement)
    target = replace(old.target, subscripts=tuple(map(var, check.iterators)))

    def change(node: Expr) -> Expr:
        is_own = isinstance(node, Gather) and node.access.array == target.array
        return Gather(node.type, node.operands, target) if is_own else node

    guard = old.guard and expr.rewrite(old.guard, change)
    new = replace(old, target=target, value=expr.rewrite(old.value, change), guard=guard)
    size = scalar_bytes(target.type)
    array = replace(scop.arrays[target.array], cell=size, strides=(poly(size),))
    statements = tuple(new if each is old else each for each in scop.statements)
    return replace(scop, statements=statements, arrays={**scop.arrays, array.name: array})
