"""Runs a factorisation or a triangular solve in panels of several pivots.

Such a loop finishes one row or column in each step, and updates all the later ones. Within a panel
of steps, only the panel's own rows and columns are read again. So the statements are split by where
they write: the corner goes first, then the tiles beside it, each in one block. The rest takes all
the panel's updates at once, which is a contraction. That is bound by memory, so the cells beyond a
group of panels wait for all of the group's updates.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.model.scop import Scop
from passes.schedule import graph, tree
from passes.schedule.dependences import Edges
from passes.schedule.tree import HostLoop, Node, Parallel, Part

_PANEL, _PANEL_OF_VECTORS = 32, 64
"""The number of steps in a panel. A block holds a square of so many cells."""
_GROUP = 8
"""The number of panels in a group."""
_MOST_PIECES = 16
_NOW, _LATER = "_now", "_later"


@dataclass(frozen=True, eq=False)
class _Piece:
    part: Part
    """Its instances in one panel, at the points that they had."""
    whole: str
    """The statement that it was cut from."""
    time: Poly
    """The step, counted from the panel's first."""
    near: tuple[Poly | None, ...]
    """For each of `coordinates`, its distance from the panel's start, unless it lies beyond."""
    coordinates: tuple[Poly, ...]
    turns: tuple[Poly | None, ...]
    """For each of `coordinates`, the step at which it becomes the pivot."""

    @property
    def far(self) -> list[Poly]:
        return [c for c, near in zip(self.coordinates, self.near, strict=True) if near is None]


def blocked(scop: Scop, loop: HostLoop, edges: Edges) -> HostLoop | None:
    parts = tree.parts(loop.body)
    if any(part.loops for part in parts):
        return None
    pivots = _pivots(scop, parts, loop.iterator)
    is_vector = all(len(part.statement.target.subscripts) < 2 for part in parts)
    width = _PANEL_OF_VECTORS if is_vector else _PANEL
    pieces = {p.part.name: p for e in parts for p in _pieces(e, loop.iterator, pivots, width)}
    if not len(parts) < len(pieces) <= _MOST_PIECES:
        return None
    edges = graph.renamed(edges, {name: piece.whole for name, piece in pieces.items()})
    edges = graph.restricted(edges, [piece.part for piece in pieces.values()])
    body: list[Node] = []
    last: list[Node] = []
    for component in graph.components([piece.part for piece in pieces.values()], edges):
        inside = [pieces[part.name] for part in component]
        own = graph.among(edges, component)
        if len(inside) == 1 and inside[0].far and graph.is_parallel(own, component):
            now, later = _deferred(inside[0], pieces, edges, loop.iterator)
            for nodes, part in ((body, now), (last, later)):
                if part:
                    _append(nodes, part, inside[0], edges)
        elif tiles := _tiles(inside, own, loop.iterator, width):
            body.append(tiles)
        else:
            return None
    is_deferred = any(isinstance(node, Parallel) for node in (*body, *last))
    return HostLoop(loop.iterator, (*body, *last)) if is_deferred else None


def _append(nodes: list[Node], part: Part, piece: _Piece, edges: Edges) -> None:
    """Lets the two triangles of an update share a kernel."""
    other = nodes[-1].parts[0] if nodes and isinstance(nodes[-1], Parallel) else None
    if other and other.point == part.point and other.statement.target == part.statement.target:
        names = {other.name.removesuffix(_NOW).removesuffix(_LATER), piece.part.name}
        is_alone = len(tree.parts(nodes[-1:])) == 1
        if is_alone and not any({*pair} == names for pair in edges):
            nodes[-1] = Parallel((other, part))
            return
    nodes.append(Parallel((part,)))


def _deferred(
    piece: _Piece, pieces: Mapping[str, _Piece], edges: Edges, time: str
) -> tuple[Part | None, Part | None]:
    """Returns what must run in each panel, and what can wait for the last of a group."""
    part, sets = piece.part, piece.part.statement.sets
    if len(piece.far) < 2 or None in piece.turns or len(part.hosts) > 1:
        return part, None

    def group(each: _Piece) -> Poly:
        return (each.time + var(time) * _PANEL) // (_GROUP * _PANEL)

    def named(suffix: str, domain: isl.Set) -> Part | None:
        own = replace(part.statement, name=part.name + suffix, domain=sets.drop(domain, [time]))
        return None if domain.is_empty() else replace(part, statement=own, domain=domain)

    steps = {time: piece.time + var(time) * _PANEL}
    end = (group(piece) + 1) * _GROUP * _PANEL
    beyond = sets.where(
        algebra.all_of(e.substitute(steps) >= end for e in piece.turns if e is not None)
    )
    waiting = part.statement.domain.intersect(beyond)
    for (source, sink), relation in edges.items():
        if source == part.name:
            early = part.statement.relation(waiting, "", [group(piece)]).lex_ge_map(
                pieces[sink].part.statement.relation(sets.universe, "", [group(pieces[sink])])
            )
            needed = relation.intersect(early).range()
            allowed = sets.lift(
                waiting if sink == source else sets.empty,
                sink,
                pieces[sink].part.statement.iterators,
            )
            if not needed.is_subset(allowed):
                return part, None
    later = sets.bind(waiting, [time], [group(piece) * _GROUP + _GROUP - 1])
    return named(_NOW, part.domain.subtract(beyond).coalesce()), named(_LATER, later)


def _pivots(scop: Scop, parts: Sequence[Part], time: str) -> list[Poly]:
    """The subscripts that move with the loop, in terms of it: those of writes first."""
    found: dict[Poly, None] = {}
    uses = [(part, use) for part in parts for use in part.statement.uses]
    for part, use in sorted(uses, key=lambda pair: not pair[1].is_write):
        for subscript in use.access.subscripts * (use.access.array in scop.written):
            if scop.sets.is_determined(part.domain, subscript, part.hosts):
                pivot = scop.sets.solve(part.domain, subscript, part.hosts)
                if pivot.step(time).constant in (1, -1):
                    found[pivot] = None
    return list(found)


def _pieces(part: Part, time: str, pivots: Sequence[Poly], width: int) -> Iterator[_Piece]:
    """From here on, the loop's iterator counts panels."""
    statement, sets = part.statement, part.statement.sets
    step = part.solve(time)
    coordinates: list[Poly] = []
    for subscript in statement.target.subscripts:
        if not part.is_determined(subscript, coordinates):
            coordinates.append(subscript)
    turns = [_turn(part, each, time, pivots) for each in coordinates]
    start = var(time) * width
    panel = sets.drop(part.domain, [time]).intersect(
        sets.where((step - start).between(0, width - 1))
    )
    choices = ([None] if turn is None else [turn - start, None] for turn in turns)
    for number, near in enumerate(itertools.product(*choices)):
        sides = (
            turn - start >= width if own is None else own < width
            for turn, own in zip(turns, near, strict=True)
            if turn is not None
        )
        domain = panel.intersect(sets.where(algebra.all_of(sides))).coalesce()
        if not domain.is_empty():
            name, instances = f"{statement.name}_{number}", sets.drop(domain, part.hosts)
            piece = replace(statement, name=name, domain=instances)
            own = replace(part, statement=piece, domain=domain)
            yield _Piece(own, statement.name, step - start, near, tuple(coordinates), tuple(turns))


def _turn(part: Part, subscript: Poly, time: str, pivots: Sequence[Poly]) -> Poly | None:
    """The step at which a subscript becomes the pivot, if that is never in the past."""
    for pivot in pivots:
        turn = var(time) + (subscript - pivot) * pivot.step(time)
        if part.statement.sets.implies(part.domain, turn >= var(time)):
            return turn
    return None


def _tiles(pieces: Sequence[_Piece], edges: Edges, time: str, width: int) -> HostLoop | None:
    """Pieces that depend on each other, as independent tiles along their one far coordinate."""
    counts = {len(piece.far) for piece in pieces}
    if counts not in ({0}, {1}):
        return None
    across, step = (f"{time}_tile",) * counts.pop(), f"{time}_step"
    if not graph.is_parallel(edges, [replace(p.part, point=tuple(p.far)) for p in pieces]):
        return None
    parts = []
    for piece in pieces:
        sets, part = piece.part.statement.sets, piece.part
        domain = sets.bind(part.domain, [step], [piece.time])
        point = list(piece.near)
        for name, far in zip(across, piece.far, strict=True):
            local = point[point.index(None)] = far - var(name) * width
            domain = domain.intersect(sets.where(local.between(0, width - 1)))
        hosts = (*part.hosts, *across, step)
        parts.append(Part(part.statement, domain, hosts, tuple(filter(None, point))))
    edges = graph.restricted(edges, parts)
    phases = graph.components(parts, edges)
    if any(len(phase) > 1 or phase[0].loops or len(phase[0].point) > 2 for phase in phases):
        return None
    joined = phases[:1]
    for (part,) in phases[1:]:
        is_alike = len(part.point) == len(joined[-1][0].point)
        if is_alike and not any((each.name, part.name) in edges for each in joined[-1]):
            joined[-1].append(part)
        else:
            joined.append([part])
    return HostLoop(step, tuple(Parallel(tuple(phase)) for phase in joined), across)
