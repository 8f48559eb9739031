"""Builds the schedule from the outside in.

The statements are split as far as their dependences allow. A component with parallel loops
becomes a kernel. Any other gets a host loop, the source's own or one from isl's scheduler,
whichever leaves less sequential work, and the same is then done for one iteration of that loop.
Last, neighbouring kernels are fused again where that saves memory traffic.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from passes.algebra.poly import total, var
from passes.model.scop import Scop, iterator
from passes.schedule import graph, tree
from passes.schedule.bands import Band, Row, has_no_parallel_loop, is_one_loop, isl_rows, outer_band
from passes.schedule.dependences import Dependences, Edges
from passes.schedule.fuse import fuse
from passes.schedule.transforms import sums
from passes.schedule.tree import HostLoop, Node, Parallel, Part, Schedule

_NO_SOURCE_LOOP = 1 << 10
"""The level under a loop that isl chose."""


def arrange(scop: Scop, found: Dependences) -> Schedule:
    parts = [Part(each, each.domain) for each in scop.statements]
    return Schedule(scop, found, tuple(_arrange(scop, parts, found.edges(), 0)))


def host_loops(scop: Scop, parts: Sequence[Part], edges: Edges) -> Iterator[HostLoop]:
    """The ways to run some parts as one host loop around kernels."""
    edges = graph.restricted(edges, parts)
    for row in isl_rows(scop, parts, edges):
        loop = _host_loop(scop, parts, edges, row, _NO_SOURCE_LOOP)
        if isinstance(loop, HostLoop) and all(isinstance(each, Parallel) for each in loop.body):
            yield loop


def sums_in_turn(schedule: Schedule) -> Schedule:
    """Makes host loops of a grid of a few long sums, so that each sum gets the whole device."""
    scop = schedule.scop

    def change(node: Node) -> Node:
        if isinstance(node, HostLoop):
            body = tuple(map(change, node.body))
            return node if body == node.body else replace(node, body=body)
        if not node.rank or not sums.are_few_and_long(node.parts):
            return node
        depth = len(node.parts[0].hosts)
        names = tuple(tree.host_iterator(depth + axis) for axis in range(node.rank))
        inner = [
            Part(p.statement, scop.sets.bind(p.domain, names, p.point), (*p.hosts, *names))
            for p in node.parts
        ]
        edges = graph.restricted(schedule.dependences.edges(), inner)
        nodes = [_launch(sums.marked(scop, each), ()) for each in graph.components(inner, edges)]
        if any(part.loops and not part.is_sum for part in tree.parts(nodes)):
            return node
        body = tuple(fuse(scop, nodes, edges))
        for name in reversed(names):
            body = (HostLoop(name, body),)
        return body[0]

    return replace(schedule, nodes=tuple(map(change, schedule.nodes)))


def _arrange(scop: Scop, parts: Sequence[Part], edges: Edges, level: int) -> list[Node]:
    nodes: list[Node] = []
    for cluster in graph.components(parts, [*edges, *_ties(scop, parts, level)]):
        nodes += _cluster(scop, cluster, graph.among(edges, cluster), level)
    return fuse(scop, nodes, edges)


def _ties(scop: Scop, parts: Sequence[Part], level: int) -> list[tuple[str, str]]:
    """Keeps the users of a private copy in one host loop, where they can share one cell again."""
    return [
        pair
        for part in parts
        if scop.arrays[part.statement.target.array].expanded > level
        for user in parts
        if part.statement.target.array in user.statement.arrays
        for pair in ((part.name, user.name), (user.name, part.name))
    ]


def _cluster(scop: Scop, cluster: list[Part], edges: Edges, level: int) -> list[Node]:
    shared = min(cluster[0].statement.shared_depth(part.statement) for part in cluster)

    @functools.cache
    def in_source_loop() -> Node:
        row = {part.name: var(iterator(level)) for part in cluster}
        return _host_loop(scop, cluster, edges, row, level + 1)

    components = graph.components(cluster, edges)
    may_step = shared == level + 1 and len(components) == 1 and len(cluster) > 1
    if may_step and has_no_parallel_loop(cluster, edges) and _is_wide(in_source_loop()):
        return [in_source_loop()]
    pieces: list[tuple[list[Part], Edges, Band]] = []
    for component in components:
        own = graph.among(edges, component)
        parts = sums.marked(scop, component)
        band = Band() if parts[0].is_reduction else outer_band(scop, parts, own)
        pieces.append((parts, own, band))
    if is_one_loop(cluster) or all(
        band.parallel or not any(part.serial_loops for part in parts) for parts, _, band in pieces
    ):
        return [_launch(parts, band.parallel) for parts, _, band in pieces]
    candidates = []
    if shared > level:
        candidates.append([in_source_loop()])
        placed = tree.parts(candidates[0])
        host_depth = len(cluster[0].hosts) + 1
        if all(len(p.hosts) == host_depth and (p.point or not p.serial_loops) for p in placed):
            return candidates[0]
    candidates.append([
        _host_loop(scop, parts, own, band.sequential, _NO_SOURCE_LOOP)
        if band.sequential and max(len(part.loops) for part in parts) > 1
        else _launch(parts, band.parallel)
        for parts, own, band in pieces
    ])  # fmt: skip
    # isl's scheduler misses the plainest wavefront when several statements update each cell.
    is_stuck = min(map(_sequential_work, candidates))[0] > len(cluster[0].hosts) + 1
    diagonal = total(var(iterator(each)) for each in range(level, shared))
    if is_stuck and shared > level + 1 and graph.never_decreases(edges, cluster, diagonal):
        row = {part.name: diagonal for part in cluster}
        candidates.append([_host_loop(scop, cluster, edges, row, _NO_SOURCE_LOOP)])
    return min(candidates, key=_sequential_work)


def _is_wide(node: Node) -> bool:
    """Says whether a host loop leaves isl's scheduler nothing to find: its kernels are all grid."""
    if not isinstance(node, HostLoop) or not all(isinstance(e, Parallel) for e in node.body):
        return False
    parts = tree.parts([node])
    return not any(part.serial_loops for part in parts) and max(len(p.point) for p in parts) > 1


def _launch(parts: Sequence[Part], rows: Sequence[Row]) -> Parallel:
    return Parallel(
        tuple(replace(part, point=tuple(row[part.name] for row in rows)) for part in parts)
    )


def _host_loop(scop: Scop, parts: Sequence[Part], edges: Edges, row: Row, level: int) -> Node:
    name = tree.host_iterator(len(parts[0].hosts))
    inner = [
        Part(
            part.statement,
            scop.sets.bind(part.domain, [name], [row[part.name]]),
            (*part.hosts, name),
        )
        for part in parts
    ]
    body = _arrange(scop, inner, graph.restricted(edges, inner), level)
    if not any(launch.rank for launch in tree.launches(body)):
        return _launch(parts, ())
    return HostLoop(name, tuple(body))


def _sequential_work(nodes: list[Node]) -> tuple[int, int]:
    """The degree of the longest chain of instances, and then that of the number of launches."""
    parts = tree.parts(nodes)
    chain = max(len(part.hosts) + len(part.serial_loops) for part in parts)
    return chain, max(len(part.hosts) for part in parts)
