"""Finds the scratch arrays that each iteration fills and reads under one data-dependent condition.

    if (wet[i]) { t[0] = a[i]; t[1] = b[i]; c[i] = t[0] * t[1]; }

To the dependence analysis a guarded store may not happen, so the reads may see earlier iterations.
But nothing reads the array where the condition fails, and zeros may as well be stored there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from passes.model import expr
from passes.model.expr import Choice, Expr, Read
from passes.model.scop import Scop, Statement
from passes.schedule import dependences
from passes.schedule.dependences import Dataflow, carried_at


def with_certain_stores(scop: Scop, name: str) -> tuple[Scop, Dataflow] | None:
    """Returns the changed model and the array's dataflow. The array must then be privatised."""
    users = [each for each in scop.statements if name in each.arrays]
    guards = [each.guard for each in users if each.target.array == name and each.guard]
    if not guards or not scop.arrays[name].is_local or not scop.is_affine(name):
        return None
    guard = min(guards, key=lambda each: len(expr.conjuncts(each)))
    level = min(users[0].shared_depth(each) for each in users)
    if not _is_fixed(scop, guard, users, level) or not all(
        _reads_only_under(each, name, part) for each in users for part in expr.conjuncts(guard)
    ):
        return None

    def change(each: Statement) -> Statement:
        if each.target.array != name or not each.guard or not expr.are_alike(each.guard, guard):
            return each
        value = expr.choice(each.guard, each.value, expr.constant(each.value.type, 0))
        return replace(each, value=value, guard=None)

    changed = replace(scop, statements=tuple(map(change, scop.statements)))
    flow = dependences.dataflow(changed, name)
    is_carried = any(carried_at(each, n) for each in flow.flow.values() for n in range(level))
    return (changed, flow) if flow.live_in.is_empty() and not is_carried else None


def _is_fixed(scop: Scop, guard: Expr, users: Sequence[Statement], level: int) -> bool:
    """Says whether a guard has one value for all users, in an iteration of the loops they share."""
    if any(expr.names(guard).intersection(each.iterators[level:]) for each in users):
        return False
    places = [each.position[: level + 1] for each in users]
    first, last, inputs = min(places), max(places), expr.arrays(guard)
    return not any(
        first <= each.position[: level + 1] <= last and each.position != last
        for each in scop.statements
        if each.target.array in inputs
    )


def _reads_only_under(statement: Statement, name: str, condition: Expr) -> bool:
    def implies(test: Expr) -> bool:
        return any(expr.are_alike(each, condition) for each in expr.conjuncts(test))

    guard = statement.guard
    exposed = {each for each in (guard, statement.value) if each}
    if guard and implies(guard):
        exposed = {guard}
    for node in reversed(list(expr.walk(*exposed))):
        if node in exposed:
            if isinstance(node, Read) and node.access.array == name:
                return False
            is_shield = isinstance(node, Choice) and implies(node.operands[0])
            exposed.update(node.operands[::2] if is_shield else node.operands)
    return True
