"""Tiles the host loops that would otherwise launch a short kernel for each of many steps."""

from __future__ import annotations

from dataclasses import replace

from passes.algebra.sets import BudgetExceededError
from passes.schedule import tree
from passes.schedule.blocking import blocked
from passes.schedule.tree import HostLoop, Node, Parallel, Schedule
from passes.schedule.wavefronts import tiled

_BUDGET = 3_000_000
_FEWEST_STEPS = 64


def tile(schedule: Schedule) -> Schedule:
    """The result runs the same instances on the same arrays, but may have split statements."""
    scop, edges = schedule.scop, schedule.dependences.edges()

    def change(node: Node) -> Node:
        if isinstance(node, Parallel):
            return node
        if any(isinstance(each, HostLoop) for each in node.body):
            return replace(node, body=tuple(map(change, node.body)))
        if _is_short(node):
            return node
        try:
            with scop.sets.budget(_BUDGET):
                return blocked(scop, node, edges) or tiled(scop, node, edges) or node
        except BudgetExceededError:
            return node

    nodes = tuple(map(change, schedule.nodes))
    statements = sorted((part.statement for part in tree.parts(nodes)), key=lambda s: s.position)
    return replace(schedule, scop=replace(scop, statements=tuple(statements)), nodes=nodes)


def _is_short(loop: HostLoop) -> bool:
    part = tree.parts(loop.body)[0]
    low, high = part.statement.sets.constant_extent(part.domain, part.solve(loop.iterator))
    return low is not None and high is not None and high - low < _FEWEST_STEPS
