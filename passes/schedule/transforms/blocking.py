"""Runs a factorisation or a triangular solve in panels of several pivots.

Such a loop finishes one row or column in each step, and updates all the later ones. Within a panel
of steps, only the panel's own rows and columns are read again. So the statements are split by where
they write: the corner goes first, then the tiles beside it, each in one block. The rest takes all
the panel's updates at once, which is a contraction.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.model.scop import Scop
from passes.schedule import graph, tree
from passes.schedule.dependences import Edges
from passes.schedule.tree import HostLoop, Node, Parallel, Part

_PANEL = 32
_MOST_PIECES = 16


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

    @property
    def far(self) -> list[Poly]:
        return [c for c, near in zip(self.coordinates, self.near, strict=True) if near is None]


def blocked(scop: Scop, loop: HostLoop, edges: Edges) -> HostLoop | None:
    parts = tree.parts(loop.body)
    if any(part.loops for part in parts):
        return None
    pivots = _pivots(scop, parts, loop.iterator)
    pieces = {p.part.name: p for part in parts for p in _pieces(part, loop.iterator, pivots)}
    if not len(parts) < len(pieces) <= _MOST_PIECES:
        return None
    edges = graph.renamed(edges, {name: piece.whole for name, piece in pieces.items()})
    edges = graph.restricted(edges, [piece.part for piece in pieces.values()])
    body: list[Node] = []
    for component in graph.components([piece.part for piece in pieces.values()], edges):
        inside = [pieces[part.name] for part in component]
        own = graph.among(edges, component)
        if len(inside) == 1 and inside[0].far and graph.is_parallel(own, component):
            body.append(Parallel(tuple(component)))
        elif tiles := _tiles(inside, own, loop.iterator):
            body.append(tiles)
        else:
            return None
    is_deferred = any(isinstance(node, Parallel) for node in body)
    return HostLoop(loop.iterator, tuple(body)) if is_deferred else None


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


def _pieces(part: Part, time: str, pivots: Sequence[Poly]) -> Iterator[_Piece]:
    """From here on, the loop's iterator counts panels."""
    statement, sets = part.statement, part.statement.sets
    step = part.solve(time)
    coordinates: list[Poly] = []
    for subscript in statement.target.subscripts:
        if not part.is_determined(subscript, coordinates):
            coordinates.append(subscript)
    turns = [_turn(part, each, time, pivots) for each in coordinates]
    start = var(time) * _PANEL
    panel = sets.drop(part.domain, [time]).intersect(
        sets.where((step - start).between(0, _PANEL - 1))
    )
    choices = ([None] if turn is None else [turn - start, None] for turn in turns)
    for number, near in enumerate(itertools.product(*choices)):
        sides = (
            turn - start >= _PANEL if own is None else own < _PANEL
            for turn, own in zip(turns, near, strict=True)
            if turn is not None
        )
        domain = panel.intersect(sets.where(algebra.all_of(sides))).coalesce()
        if not domain.is_empty():
            name, instances = f"{statement.name}_{number}", sets.drop(domain, part.hosts)
            piece = replace(statement, name=name, domain=instances)
            own = replace(part, statement=piece, domain=domain)
            yield _Piece(own, statement.name, step - start, near, tuple(coordinates))


def _turn(part: Part, subscript: Poly, time: str, pivots: Sequence[Poly]) -> Poly | None:
    """The step at which a subscript becomes the pivot, if that is never in the past."""
    for pivot in pivots:
        turn = var(time) + (subscript - pivot) * pivot.step(time)
        if part.statement.sets.implies(part.domain, turn >= var(time)):
            return turn
    return None


def _tiles(pieces: Sequence[_Piece], edges: Edges, time: str) -> HostLoop | None:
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
            local = point[point.index(None)] = far - var(name) * _PANEL
            domain = domain.intersect(sets.where(local.between(0, _PANEL - 1)))
        hosts = (*part.hosts, *across, step)
        parts.append(Part(part.statement, domain, hosts, tuple(filter(None, point))))
    phases = graph.components(parts, graph.restricted(edges, parts))
    if any(len(phase) > 1 or phase[0].loops or len(phase[0].point) > 2 for phase in phases):
        return None
    return HostLoop(step, tuple(Parallel(tuple(phase)) for phase in phases), across)
