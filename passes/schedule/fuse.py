"""Fuses kernels that pass values to each other within one thread, or that share a loop body."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from passes.model.scop import Scop
from passes.schedule import tree
from passes.schedule.dependences import Edges
from passes.schedule.graph import stays_at_one_point
from passes.schedule.transforms import sums
from passes.schedule.tree import Node, Parallel, Part

_MOST_AXES = 4
"""Beyond this, only the order in which the axes already stand is tried."""
_FEW = 32
"""So many iterations, as over the components of a vector, are better than scratch memory."""


def fuse(scop: Scop, nodes: Sequence[Node], edges: Edges) -> list[Node]:
    result: list[Node] = []
    for node in nodes:
        result.append(node)
        position: int | None = len(result) - 1
        while position is not None:
            position = _fuse_backwards(scop, result, position, edges)
    return result


def _fuse_backwards(scop: Scop, nodes: list[Node], position: int, edges: Edges) -> int | None:
    """Merges one kernel with an earlier one, and returns where the result stands."""
    second = nodes[position]
    for earlier in reversed(range(position)):
        first, between = nodes[earlier], nodes[earlier + 1 : position]
        if not isinstance(first, Parallel) or not isinstance(second, Parallel):
            continue
        can_rise = not _depends(between, [second], edges)
        if (can_rise or not _depends([first], between, edges)) and (
            fused := _fused(scop, first, second, edges)
        ):
            nodes[earlier : position + 1] = [fused, *between] if can_rise else [*between, fused]
            return earlier if can_rise else position - 1
    return None


def _depends(sources: Sequence[Node], sinks: Sequence[Node], edges: Edges) -> bool:
    pairs = itertools.product(tree.parts(sources), tree.parts(sinks))
    return any((source.name, sink.name) in edges for source, sink in pairs)


def _fused(scop: Scop, first: Parallel, second: Parallel, edges: Edges) -> Parallel | None:
    if first.rank == second.rank == 0:
        fits = sums.can_share_a_kernel(first.parts, second.parts)
        return _joined(first.parts, second.parts) if fits else None
    rank = min(first.rank, second.rank)
    linked = [(a, b) for a in first.parts for b in second.parts if (a.name, b.name) in edges]
    scratch = max((_scratch_rank(scop, a, b) for a, b in linked), default=0)
    if rank == 0 or (first.rank != second.rank and not scratch):
        return None
    for left, right in _alignments(first, second):
        pairs = zip((*first.parts, *second.parts), (*left, *right), strict=True)
        saves = scratch > rank or (
            first.rank != second.rank and all(_loses_little(*each) for each in pairs)
        )
        if first.rank != second.rank and not saves:
            continue
        points = {part.name: part.point for part in (*left, *right)}
        if linked:
            fits = all(
                stays_at_one_point(edges[a.name, b.name], a, points[a.name], b, points[b.name])
                for a, b in linked
            )
        else:
            fits = any(_share_a_body(a, b) for a in left for b in right)
        if fits and (saves or len(_main_loops([*left, *right])) <= 1):
            return _joined(left, right)
    return None


def _joined(first: Sequence[Part], second: Sequence[Part]) -> Parallel:
    return Parallel(tuple(sorted([*first, *second], key=lambda part: part.statement.position)))


def _alignments(first: Parallel, second: Parallel) -> Iterator[tuple[list[Part], list[Part]]]:
    """The ways to match the axes of two grids. The larger one's spare axes become loops."""
    larger = second if second.rank >= first.rank else first
    rank = min(first.rank, second.rank)
    orders = itertools.permutations(range(larger.rank), rank)
    for order in itertools.islice(orders, None if larger.rank <= _MOST_AXES else 1):
        moved = [
            replace(part, point=tuple(part.point[axis] for axis in order)) for part in larger.parts
        ]
        yield (list(first.parts), moved) if larger is second else (moved, list(second.parts))


def _scratch_rank(scop: Scop, source: Part, sink: Part) -> int:
    """The dimensions of the scratch memory that a value would need if the two ran apart."""
    array = scop.arrays[source.statement.target.array]
    if array.name not in sink.statement.arrays or not array.expanded:
        return 0
    passed = min(len(part.point) + len(part.loops) for part in (source, sink))
    return min(passed, len(source.statement.target.subscripts) - len(source.hosts))


def _loses_little(before: Part, after: Part) -> bool:
    """Says whether the axes that become a thread's loops have only a few points each."""
    sets = before.statement.sets
    ends = (sets.constant_extent(before.domain, e) for e in before.point if e not in after.point)
    return all(low is not None and high is not None and high - low < _FEW for low, high in ends)


def _share_a_body(first: Part, second: Part) -> bool:
    shared = first.statement.iterators[: first.statement.shared_depth(second.statement)]
    return first.point == second.point and all(
        variable.text in shared for each in first.point for variable in each.variables
    )


def _main_loops(parts: Sequence[Part]) -> set[tuple[int, ...]]:
    """The source loops that threads would run. A kernel with just one can be tiled along it."""
    return {
        part.statement.position[: part.statement.iterators.index(part.loops[0]) + 1]
        for part in parts
        if part.loops
    }
