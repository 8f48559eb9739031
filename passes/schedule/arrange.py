"""Builds the schedule from the outside in.

The statements are split as far as their dependences allow. A component with parallel loops
becomes a kernel. Any other gets a host loop, the source's own or one from isl's scheduler,
whichever leaves less sequential work, and the same is then done for one iteration of that loop.
Last, neighbouring kernels are fused again where that saves memory traffic.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from passes.algebra.poly import var
from passes.rejection import Reason, Rejection
from passes.schedule import graph, tree
from passes.schedule.bands import Band, Row, outer_band
from passes.schedule.dependences import Dependences, Edges, carried_at
from passes.schedule.fuse import fuse
from passes.schedule.privatise import privatise
from passes.schedule.tree import HostLoop, Node, Parallel, Part, Schedule
from passes.scop.model import Scop, iterator

_BUDGET = 6_000_000
_NO_SOURCE_LOOP = 1 << 10
"""The level under a loop that isl chose."""


def schedule(scop: Scop) -> Schedule:
    with scop.sets.budget(_BUDGET):
        scop, found = privatise(scop)
        parts = [Part(each, each.domain) for each in scop.statements]
        nodes = _arrange(scop, parts, found.edges(), 0)
        _require_parallelism(scop, found, nodes)
    return Schedule(scop, found, tuple(nodes))


def _arrange(scop: Scop, parts: Sequence[Part], edges: Edges, level: int) -> list[Node]:
    nodes: list[Node] = []
    for cluster in graph.components(parts, [*edges, *_ties(scop, parts, level)]):
        inside = {part.name for part in cluster}
        nodes += _cluster(
            scop, cluster, {p: r for p, r in edges.items() if inside.issuperset(p)}, level
        )
    return fuse(scop, nodes, edges)


def _ties(scop: Scop, parts: Sequence[Part], level: int) -> list[tuple[str, str]]:
    """Keeps the users of a private copy in one host loop, where they can share one cell again."""
    return [
        (part.name, other.name)
        for part in parts
        if scop.arrays[part.statement.target.array].expanded > level
        for user in parts
        if part.statement.target.array in user.statement.arrays
        for part, other in ((part, user), (user, part))
    ]


def _cluster(scop: Scop, cluster: list[Part], edges: Edges, level: int) -> list[Node]:
    pieces: list[tuple[list[Part], Edges, Band]] = []
    for component in graph.components(cluster, edges):
        inside = {part.name for part in component}
        own = {pair: relation for pair, relation in edges.items() if inside.issuperset(pair)}
        pieces.append((component, own, outer_band(scop, component, own)))
    if all(band.parallel or not any(part.loops for part in parts) for parts, _, band in pieces):
        return [_launch(parts, band.parallel) for parts, _, band in pieces]
    candidates = []
    if min(cluster[0].statement.shared_depth(part.statement) for part in cluster) > level:
        row = {part.name: var(iterator(level)) for part in cluster}
        candidates.append([_host_loop(scop, cluster, edges, row, level + 1)])
        placed = tree.parts(candidates[0])
        host_depth = len(cluster[0].hosts) + 1
        if all(len(part.hosts) == host_depth and (part.point or not part.loops) for part in placed):
            return candidates[0]
    candidates.append([
        _host_loop(scop, parts, own, band.sequential, _NO_SOURCE_LOOP)
        if band.sequential and max(len(part.loops) for part in parts) > 1
        else _launch(parts, band.parallel)
        for parts, own, band in pieces
    ])  # fmt: skip
    return min(candidates, key=_sequential_work)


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
    return max(len(p.hosts) + len(p.loops) for p in parts), max(len(part.hosts) for part in parts)


def _require_parallelism(scop: Scop, found: Dependences, nodes: list[Node]) -> None:
    """A nest that is all sequential stays in a region only beside deeper, parallel ones."""
    parts = tree.parts(nodes)
    deepest = max((len(p.hosts) + len(p.point) + len(p.loops) for p in parts if p.point), default=0)
    for place in dict.fromkeys(part.statement.position[0] for part in parts):
        nest = [part for part in parts if part.statement.position[0] == place]
        worst = max(nest, key=lambda part: len(part.loops) + len(part.hosts))
        is_sequential = not any(
            part.point for part in nest if part.loops or not worst.loops or part.hosts
        )
        if is_sequential and worst.loops and len(worst.loops) + len(worst.hosts) >= deepest:
            raise Rejection(
                Reason.NoParallelism, worst.statement.origin, _culprit(scop, found, nest)
            )
    if not deepest:
        raise Rejection(Reason.NoParallelism)


def _culprit(scop: Scop, found: Dependences, nest: list[Part]) -> str:
    depths = {part.name: part.statement.depth for part in nest}
    for kind in ("flow", "false"):
        for name, flow in found.by_array.items():
            for (source, sink), relation in getattr(flow, kind).items():
                shared = min(depths.get(source, 0), depths.get(sink, 0))
                if any(carried_at(relation, level) for level in range(shared)):
                    return _advice(scop, name, source == sink and kind == "flow")
    return ""


def _advice(scop: Scop, array: str, is_recurrence: bool) -> str:
    text = f" through '{scop.arrays[array].label}'"
    writers = [each for each in scop.statements if each.target.array == array]
    if is_recurrence and any(
        each.target.type in ("float", "double")
        and any(use.access == each.target for use in each.reads)
        for each in writers
    ):
        text += (
            "; a floating-point sum or product runs in parallel only where it may be reordered "
            "(-polly-acc-fastmath or -ffast-math)"
        )
    return text
