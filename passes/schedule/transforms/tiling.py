"""Tiles the host loops that would otherwise launch a short kernel for each of many steps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from passes.algebra import budget
from passes.algebra.budget import BudgetExceededError
from passes.algebra.poly import var
from passes.model.scop import Scop, affine, iterator
from passes.schedule import tree
from passes.schedule.arrange import host_loops
from passes.schedule.dependences import Edges
from passes.schedule.transforms import intervals
from passes.schedule.transforms.blocking import blocked
from passes.schedule.transforms.wavefronts import tiled
from passes.schedule.tree import HostLoop, Node, Parallel, Part, Schedule

_FEWEST_STEPS = 64


def tile(schedule: Schedule) -> Schedule:
    """The result may have split statements, and a new array where it regroups a reduction."""
    scop, edges = schedule.scop, schedule.dependences.edges()

    def change(node: Node) -> Node:
        if isinstance(node, HostLoop) and any(isinstance(each, HostLoop) for each in node.body):
            body = tuple(map(change, node.body))
            return node if body == node.body else replace(node, body=body)
        try:
            with scop.sets.within(budget.TILING):
                return next(filter(None, _choices(scop, node, edges)), node)
        except BudgetExceededError:
            return node

    nodes, arrays = tuple(map(change, schedule.nodes)), dict(scop.arrays)
    for number, node in enumerate(nodes):
        if node is schedule.nodes[number] and isinstance(node, HostLoop) and _is_long(node):
            with suppress(BudgetExceededError), scop.sets.within(budget.TILING):
                if found := intervals.tiled(scop, nodes, number, edges):
                    nodes, arrays[found[1].name] = found
    statements = sorted((part.statement for part in tree.parts(nodes)), key=lambda s: s.position)
    scop = replace(scop, statements=tuple(statements), arrays=arrays)
    return replace(schedule, scop=scop, nodes=nodes)


def _choices(scop: Scop, node: Node, edges: Edges) -> Iterator[HostLoop | None]:
    if isinstance(node, Parallel) and not node.rank:
        yield None if any(part.is_sum for part in node.parts) else _in_steps(scop, node)
    elif _has_pivots_in_threads(node):
        parts = [_unplaced(part, node) for part in tree.parts([node])]
        loops = filter(_is_long, host_loops(scop, parts, edges))
        yield from (blocked(scop, each, edges) for each in loops)
    elif isinstance(node, HostLoop) and _is_long(node):
        yield from (each(scop, node, edges) for each in (blocked, tiled))


def _has_pivots_in_threads(node: Node) -> bool:
    """Whether a thread's loop sums over earlier results, as in a left-looking factorisation."""
    parts = tree.parts([node])
    written = {part.statement.target.array for part in parts}
    return any(
        use.access.array in written
        and (use.access.names - part.statement.target.names) & {*part.loops}
        for part in parts
        if len(part.loops) + isinstance(node, HostLoop) == 2
        for use in affine(part.statement.reads)
    )


def _unplaced(part: Part, node: Node) -> Part:
    own = [node.iterator] if isinstance(node, HostLoop) else []
    hosts = tuple(name for name in part.hosts if name not in own)
    return Part(part.statement, part.statement.sets.drop(part.domain, own), hosts)


def _in_steps(scop: Scop, launch: Parallel) -> HostLoop | None:
    """Makes a host loop of the outer loop of one thread, so that its inner loop can be staged."""
    first = launch.parts[0]
    if max(len(part.loops) for part in launch.parts) != 2 or first.hosts:
        return None
    if not all(first.statement.shared_depth(part.statement) for part in launch.parts):
        return None
    name, counter = tree.host_iterator(0), var(iterator(0))
    parts = (
        Part(part.statement, scop.sets.bind(part.domain, [name], [counter]), (name,))
        for part in launch.parts
    )
    return HostLoop(name, (Parallel(tuple(parts)),))


def _is_long(loop: HostLoop) -> bool:
    part = tree.parts(loop.body)[0]
    low, high = part.statement.sets.constant_extent(part.domain, part.solve(loop.iterator))
    return low is None or high is None or high - low >= _FEWEST_STEPS
