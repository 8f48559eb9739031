"""Tiles the host loops that would otherwise launch a short kernel for each of many steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from passes.algebra.sets import BudgetExceededError
from passes.schedule import tree
from passes.schedule.arrange import host_loops
from passes.schedule.blocking import blocked
from passes.schedule.dependences import Edges
from passes.schedule.tree import HostLoop, Node, Parallel, Schedule
from passes.schedule.wavefronts import tiled
from passes.scop.model import Scop

_BUDGET = 3_000_000
_FEWEST_STEPS = 64


def tile(schedule: Schedule) -> Schedule:
    """The result runs the same instances on the same arrays, but may have split statements."""
    scop, edges = schedule.scop, schedule.dependences.edges()

    def change(node: Node) -> Node:
        if isinstance(node, HostLoop) and any(isinstance(each, HostLoop) for each in node.body):
            body = tuple(map(change, node.body))
            return node if body == node.body else replace(node, body=body)
        try:
            with scop.sets.budget(_BUDGET):
                if isinstance(node, Parallel):
                    loops = (each for each in _as_host_loops(scop, node, edges) if _is_long(each))
                    return next(filter(None, (blocked(scop, each, edges) for each in loops)), node)
                if _is_long(node):
                    return blocked(scop, node, edges) or tiled(scop, node, edges) or node
        except BudgetExceededError:
            pass
        return node

    nodes = tuple(map(change, schedule.nodes))
    statements = sorted((part.statement for part in tree.parts(nodes)), key=lambda s: s.position)
    return replace(schedule, scop=replace(scop, statements=tuple(statements)), nodes=nodes)


def _as_host_loops(scop: Scop, launch: Parallel, edges: Edges) -> Iterator[HostLoop]:
    """A triangular solve in each thread is better run with its pivots on the host."""
    for part in launch.parts:
        statement = part.statement
        pivots = (
            name
            for use in statement.reads
            if use.access.array == statement.target.array
            for name in part.loops
            if name in use.access.names - statement.target.names
        )
        if launch.rank and len(part.loops) == 2 and next(pivots, None):
            yield from host_loops(scop, [replace(each, point=()) for each in launch.parts], edges)
            return


def _is_long(loop: HostLoop) -> bool:
    part = tree.parts(loop.body)[0]
    low, high = part.statement.sets.constant_extent(part.domain, part.solve(loop.iterator))
    return low is None or high is None or high - low >= _FEWEST_STEPS
