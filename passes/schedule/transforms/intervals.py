"""Tiles a dynamic programme over intervals, such as a matrix chain or the folding of a sequence.

    for (each interval [low, high], after those inside it)
      for (k...) t[low][high] = max(t[low][high], t[low][k] + t[k + 1][high] + ...)

The tiles on one diagonal are independent. For most values of k, both parts of an interval lie in
earlier tiles, so those terms are a contraction. Within a tile, each of the others is taken in at
the step after its last part is known. That regroups the terms, so the reduction must be one of
integers, or allow it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from passes.algebra.poly import TRUE, Condition, Poly, var
from passes.ir import syntax
from passes.ir.layout import scalar_bytes
from passes.model import expr
from passes.model.expr import Access, Op
from passes.model.scop import Array, Scop, Statement, iterator
from passes.schedule import graph, tree
from passes.schedule.dependences import Edges
from passes.schedule.transforms import rewriting
from passes.schedule.transforms.combiners import Combiner, combiner
from passes.schedule.tree import HostLoop, Node, Parallel, Part

_TILE = 32
_MOST_STATEMENTS = 8
_ROOM = 8
"""Positions are spread out by this factor, so that the pieces of a statement fit in."""
_K = var(iterator(2))


@dataclass(frozen=True)
class _Splits:
    """The statement that tries each split of an interval."""

    statement: Statement
    low: Poly
    high: Poly
    split: Poly
    """The end of the first part."""
    rest: Poly
    """The start of the second."""
    how: Combiner


@dataclass(frozen=True)
class _Pieces:
    """The statements that take the place of the one with the splits."""

    far: Sequence[Statement]
    """These start a partial result from the splits whose parts are both in other tiles."""
    near: Sequence[Statement]
    """These add the other splits. Their loop counts steps, up to that of their own interval."""
    merge: Statement
    whole: Statement
    """This serves the tiles on the main diagonal, which hold both parts of every split."""


def tiled(
    scop: Scop, nodes: Sequence[Node], number: int, edges: Edges
) -> tuple[tuple[Node, ...], Array] | None:
    """Returns the nodes with one of them tiled, and the array which that needs."""
    loop = nodes[number]
    assert isinstance(loop, HostLoop)
    parts = tree.parts(loop.body)
    statements = [part.statement for part in parts]
    deep, *others = sorted(statements, key=lambda each: -each.depth)
    if deep.depth != 3 or len(parts) > _MOST_STATEMENTS or any(len(e.hosts) > 1 for e in parts):
        return None
    if any(each.depth != 2 or each.shared_depth(deep) < 2 for each in others):
        return None
    found = next(_readings(scop, _unguarded(scop, deep), statements), None)
    if found is None or not _grows_outwards(found, parts, graph.among(edges, parts)):
        return None
    size = scalar_bytes(deep.target.type)
    array = rewriting.temporary(scop.arrays[deep.target.array], f"far_{deep.name}", size)
    partial = Access(array.name, (found.low, found.high), deep.target.type, size)
    waves = _waves(found, loop.iterator, _pieces(found, partial), [*map(_spread, others)])

    def spread(node: Node) -> Node:
        if isinstance(node, HostLoop):
            return replace(node, body=tuple(map(spread, node.body)))
        return Parallel(tuple(replace(e, statement=_spread(e.statement)) for e in node.parts))

    return tuple(waves if each is loop else spread(each) for each in nodes), array


def _spread(statement: Statement) -> Statement:
    places = (each * _ROOM if n == 2 else each for n, each in enumerate(statement.position))
    return replace(statement, position=tuple(places))


def _unguarded(scop: Scop, statement: Statement) -> Statement:
    """Makes a choice of a guard, if the cell is sure to be written anyway."""
    cell = statement.target
    if statement.guard is None or not any(
        each.guard is None
        and each.target.same_value(cell)
        and each.depth == each.shared_depth(statement) == 2
        and statement.domain.is_subset(each.domain)
        for each in scop.statements
    ):
        return statement
    value = expr.choice(statement.guard, statement.value, expr.read(cell))
    return replace(statement, value=value, guard=None)


def _readings(scop: Scop, statement: Statement, peers: Sequence[Statement]) -> Iterator[_Splits]:
    """Yields the ways in which the statement's reads are the two parts of an interval."""
    sets, cell, name = scop.sets, statement.target, str(_K)
    written = {each.target.array for each in peers}
    reads = [
        use.access
        for use in statement.reads
        if use.access.array in written and not use.access.same_value(cell)
    ]
    if len(reads) != 2 or name in cell.names or reads[0].array != reads[1].array:
        return
    table = scop.arrays[reads[0].array]
    if any(
        not e.is_affine or len(e.subscripts) != 2 or scalar_bytes(e.type) != table.cell
        for e in reads
    ):
        return
    if not all(sets.implies(statement.domain, _differs(each, cell, table)) for each in reads):
        return
    hidden = statement.moved(lambda each: replace(each, array="") if each in reads else each)
    how = combiner(cell, hidden.value, hidden.guard)
    if how is None or not how.commutes or (statement.guard and not syntax.bits(cell.type)):
        return
    for (first, second), axis in itertools.product(itertools.permutations(reads), (0, 1)):
        low, split = first.subscripts[axis], first.subscripts[1 - axis]
        rest, high = second.subscripts[axis], second.subscripts[1 - axis]
        own = (low, high) if axis == 0 else (high, low)
        if (
            name not in low.names | high.names
            and split.step(name).constant in (1, -1)
            and (rest - split).constant in (0, 1)
            and sets.implies(statement.domain, (rest > low) & (split < high))
            and all(e.target.subscripts == own for e in peers if e.target.array == table.name)
        ):
            yield _Splits(statement, low, high, split, rest, how)


def _differs(read: Access, cell: Access, table: Array) -> Condition:
    return ~read.meets(cell, table.cell) if read.array == cell.array else TRUE


def _grows_outwards(found: _Splits, parts: Sequence[Part], edges: Edges) -> bool:
    """Says whether each iteration is one interval, which depends only on those inside it."""
    ends = found.low, found.high
    whole = [Part(each.statement, each.statement.domain) for each in parts]
    return (
        all(each.statement.sets.implies(each.domain, found.low <= found.high) for each in whole)
        and all(each.is_determined(var(iterator(n)), ends) for each in whole for n in (0, 1))
        and all(graph.never_decreases(edges, whole, each) for each in (-found.low, found.high))
    )


def _pieces(found: _Splits, partial: Access) -> _Pieces:
    source, sets, cell = found.statement, found.statement.sets, found.statement.target
    low, high = found.low // _TILE, found.high // _TILE

    def piece(
        name: str, place: int, statement: Statement, depth: int = 3, last: int = 0
    ) -> Statement:
        position = *source.position[:2], source.position[2] * _ROOM + place, last
        domain = sets.drop(statement.domain, statement.iterators[depth:])
        name = f"{source.name}_{name}"
        return replace(
            statement, name=name, depth=depth, domain=domain, position=position[: depth + 1]
        )

    def where(statement: Statement, condition: Condition) -> Statement:
        return replace(statement, domain=statement.domain.intersect(sets.where(condition)))

    apart, result = where(source, low < high), expr.read(partial)
    value = (
        source.value
        if source.guard is None
        else expr.choice(source.guard, source.value, expr.read(cell))
    )
    terms = replace(apart, value=value, guard=None).moved(
        lambda e: partial if e.same_value(cell) else e
    )
    # A cell that the source writes only under a condition may not even exist otherwise.
    is_set = source.guard and Op("i1", (result, found.how.identity), "icmp", "ne")
    merge = replace(apart, value=found.how.combine(expr.read(cell), result), guard=is_set)
    tile = found.split // _TILE
    far = _counting(where(terms, (tile > low) & (tile < high)), found.split)
    early = _counting(where(terms, tile <= low), found.low + 1 - found.rest)
    late = _counting(where(terms, tile >= high), found.split + 1 - found.high)
    whole = _counting(where(source, low.equals(high)), found.split - found.low)
    return _Pieces(
        [piece("start", 0, replace(terms, value=found.how.identity), 2), piece("far", 1, far)],
        [piece("early", 2, early), piece("late", 2, late, last=1)],
        piece("merge", 3, merge, 2),
        piece("whole", 4, whole),
    )


def _counting(statement: Statement, value: Poly) -> Statement:
    """Returns a statement whose innermost iterator is a value that moves by one with its own."""
    sign = value.step(str(_K)).offset
    old = {str(_K): (_K - (value - _K * sign)) * sign}
    return replace(
        statement,
        domain=statement.sets.substitute(statement.domain, old),
        target=statement.target.substitute(old),
        value=expr.instantiate(statement.value, old),
        guard=statement.guard and expr.instantiate(statement.guard, old),
    )


def _waves(found: _Splits, wave: str, pieces: _Pieces, others: Sequence[Statement]) -> HostLoop:
    """From here on, the loop's iterator counts diagonals of tiles."""
    sets, across, step = found.statement.sets, f"{wave}_tile", f"{wave}_step"
    low, high = found.low, found.high
    down, along = low - var(across) * _TILE, high - (var(across) + var(wave)) * _TILE
    inside = down.between(0, _TILE - 1) & along.between(0, _TILE - 1)

    def phase(
        statements: Sequence[Statement], *, is_first: bool, is_near: bool = False
    ) -> Parallel:
        hosts, parts = (wave, across, step), []
        waves = sets.where(inside & (var(wave).equals(0) if is_first else var(wave) > 0))
        for each in sorted(statements, key=lambda each: each.position):
            domain = sets.bind(each.domain.intersect(waves), [step], [along - down + _K * is_near])
            name = each.name + "_first" * is_first
            own = replace(each, name=name, domain=sets.drop(domain, hosts))
            if not domain.is_empty():
                parts.append(Part(own, domain, hosts, (down, along) if is_near else (down,)))
        return Parallel(tuple(parts))

    def at_once(statement: Statement) -> Part:
        domain = sets.bind(statement.domain, [wave], [high // _TILE - low // _TILE])
        return Part(statement, domain, (wave,), (low // _TILE, low % _TILE, high % _TILE))

    first = phase([*others, pieces.whole], is_first=True)
    near = phase(pieces.near, is_first=False, is_near=True)
    later = phase([*others, pieces.merge], is_first=False)
    far = Parallel(tuple(map(at_once, pieces.far)))
    return HostLoop(
        wave, (HostLoop(step, (first,), (across,)), far, HostLoop(step, (near, later), (across,)))
    )
