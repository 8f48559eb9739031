"""Turns a sequential reduction into a tree of partial results.

    for (k...) s += a[k]
becomes
    part[k / 256] += a[k];  more[c / 256] += part[c];  s += more[c]

Each group is a run of consecutive iterations, and groups are combined in order. So a minimum or
maximum still picks among equal values, such as the two zeros, as the source does. Where the order
does not matter, the groups interleave instead, and neighbouring threads read neighbouring cells.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import islpy as isl

from passes.algebra.poly import Poly, var
from passes.ir import syntax
from passes.ir.layout import scalar_bytes
from passes.model import expr
from passes.model.expr import Access, Expr, Op
from passes.model.scop import Array, Scop, Statement, iterator
from passes.schedule.dependences import Dependences
from passes.schedule.transforms import rewriting
from passes.schedule.transforms.combiners import Combiner, combiner

_GROUP = 256
_MOST_LEVELS = 2
"""One loop gets so many levels of groups. What they leave runs in one thread."""
_INTERLEAVED = (1 << 17, 1 << 11, 1 << 6)
"""The number of groups at each level."""


def parallelise(scop: Scop, found: Dependences, name: str) -> Scop | None:
    scop = rewriting.with_room(scop)
    statement = scop.statement(name)
    outer, how = (
        _outer_depth(scop, statement),
        combiner(statement.target, statement.value, statement.guard),
    )
    if how is None or outer == statement.depth:
        return None
    tree = _Tree(scop, statement, outer, how)
    groupings = list(_groupings(statement, outer, how))
    for grouping in groupings:
        tree.add_level(grouping)
    others = (each for each in scop.statements if each is not statement)
    return (
        rewriting.rebuilt(scop, [*others, *tree.done, tree.root()], tree.arrays)
        if groupings
        else None
    )


def _outer_depth(scop: Scop, statement: Statement) -> int:
    """How many loops are around those in which the statement has its one cell to itself."""
    own = statement.target.names
    moving = [level + 1 for level, name in enumerate(statement.iterators) if name in own]
    shared = [
        statement.shared_depth(other)
        for other in scop.statements
        if other is not statement and statement.target.array in other.arrays
    ]
    return max([0, *moving, *shared])


def _groupings(statement: Statement, outer: int, how: Combiner) -> Iterator[list[Poly]]:
    """For each level of the tree, the group of an instance of the level below."""
    names = [var(each) for each in statement.iterators]
    for depth in range(statement.depth - 1, outer, -1):
        yield names[:depth]
    low, high = statement.sets.constant_extent(statement.domain, names[outer])
    if how.commutes and statement.depth == outer + 1 and _starts_in_one_place(statement):
        for count in _INTERLEAVED:
            if low is None or high is None or high - low >= 2 * count:
                yield [*names[:outer], names[outer] % count]
        return
    for level in range(1, _MOST_LEVELS + 1):
        if low is None or high is None or high - low >= _GROUP**level:
            yield [*names[:outer], names[outer] // _GROUP]


def _starts_in_one_place(statement: Statement) -> bool:
    """Whether its innermost loop does. Interleaved groups of any other take isl minutes."""
    *outer, inner = statement.iterators
    points = statement.sets.values(statement.domain, var(inner), outer)
    return not outer or statement.sets.least(points).is_invariant


class _Tree:
    def __init__(self, scop: Scop, statement: Statement, outer: int, how: Combiner) -> None:
        self._model, self._outer, self._how = scop.arrays[statement.target.array], outer, how
        self._source = statement
        self.done: list[Statement] = []
        self.arrays: list[Array] = []
        self.top = statement
        """What updates the real cell so far."""
        if statement.guard is not None:
            value = expr.choice(statement.guard, statement.value, expr.read(statement.target))
            self.top = replace(statement, value=value, guard=None)
        self._result = how.identity
        self._restarts: Expr | None = None
        if how.restarts_on is not None:
            self._restarts = Op("i1", (how.restarts_on, how.restarts_on), "fcmp", "uno")

    def add_level(self, grouping: list[Poly]) -> None:
        below, sets, cell = self.top, self._source.sets, self._source.target
        names = [iterator(each) for each in range(len(grouping))]
        groups = sets.flatten(below.relation(below.domain, "", grouping).range().coalesce(), names)
        own = tuple(map(var, names))
        partial = self._array("part", cell.type, grouping)
        self._start(groups, replace(partial, subscripts=own), self._how.identity)
        self.done.append(below.moved(lambda access: partial if access.same_value(cell) else access))
        result = expr.read(replace(partial, subscripts=own))
        value = self._how.combine(expr.read(cell), result)
        if self._restarts is not None:
            flag = self._array("restart", "i1", grouping)
            self._start(groups, replace(flag, subscripts=own), expr.constant("i1", 0))
            seen = Op("i1", (expr.read(flag), self._restarts), "or")
            place = (*below.position[:-1], below.position[-1] + 1)
            self.done.append(
                replace(
                    below,
                    name=f"{below.name}_nan",
                    position=place,
                    target=flag,
                    value=seen,
                    guard=None,
                )
            )
            self._restarts = expr.read(replace(flag, subscripts=own))
            value = Op(cell.type, (self._restarts, result, value), "select")
        self.top = self._statement("combine", groups, len(names), len(self.arrays), cell, value)
        self._result = result

    def root(self) -> Statement:
        """A cell that the source writes only under a condition may not even exist otherwise."""
        if self._source.guard is None or self._restarts is not None:
            return self.top
        whole = f"i{8 * scalar_bytes(self._result.type)}"
        sides = tuple(
            each if syntax.bits(each.type) else Op(whole, (each,), "bitcast")
            for each in (self._result, self._how.identity)
        )
        return replace(self.top, guard=Op("i1", sides, "icmp", "ne"))

    def _array(self, role: str, type_: str, subscripts: list[Poly]) -> Access:
        name, size = f"{role}{len(self.arrays)}_{self._source.name}", scalar_bytes(type_)
        self.arrays.append(
            replace(rewriting.temporary(self._model, name, size), expanded=self._outer)
        )
        return Access(name, tuple(subscripts), type_, size)

    def _start(self, groups: isl.Set, target: Access, value: Expr) -> None:
        self.done.append(
            self._statement(
                "start", groups, len(target.subscripts), -len(self.arrays), target, value
            )
        )

    def _statement(
        self, role: str, domain: isl.Set, depth: int, shift: int, target: Access, value: Expr
    ) -> Statement:
        """In loops of its own, `shift` places before or after the source's."""
        source, outer = self._source, self._outer
        position = (
            *source.position[:outer],
            *[source.position[outer] + shift] * (depth - outer + 1),
        )
        name = f"{source.name}_{role}{abs(shift)}"
        return replace(
            source,
            name=name,
            depth=depth,
            domain=domain,
            position=position,
            target=target,
            value=value,
            guard=None,
        )
