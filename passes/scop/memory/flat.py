"""Splits a loop over all the cells of a matrix into loops over its rows and columns.

    for (i < n*m) A[i] = 0;      becomes      for (i < n) for (j < m) A[i*m + j] = 0;

Only then can its accesses be compared with those of the loops that go row by row.
"""

from __future__ import annotations

from dataclasses import replace

from passes.algebra.bounds import coefficients
from passes.algebra.poly import Poly, var
from passes.model import expr
from passes.model.scop import Assumption, Scop, Statement, iterator
from passes.model.strides import parametric_strides, ratio

_NEGATIVE = "the length of a row is negative"


def split_flat_loops(scop: Scop) -> Scop:
    """Takes a model whose subscripts are byte offsets."""
    while scop.sets.products and (split := _split_one(scop)):
        scop = split
    return scop


def _split_one(scop: Scop) -> Scop | None:
    for name in sorted(scop.written):
        pairs = [(each, use) for each, use in scop.uses_of(name) if use.access.subscripts]
        strides = parametric_strides([use.access.subscripts[0] for _, use in pairs])
        for statement, use in pairs if strides else ():
            if coefficients(offset := use.access.subscripts[0]) is None:
                continue
            for depth in range(statement.depth):
                step = offset.step(iterator(depth))
                if step == 0 or not step.is_invariant:
                    continue
                for length in (ratio(stride, step) for stride in reversed(strides)):
                    is_row = length is not None and length.constant is None
                    if length and is_row and (result := _split(scop, statement, depth, length)):
                        return result
    return None


def _split(scop: Scop, member: Statement, depth: int, length: Poly) -> Scop | None:
    """Splits the loop at `depth` around a statement, if it runs over whole rows of `length`."""
    sets, counter = scop.sets, var(iterator(depth))
    inside = [each for each in scop.statements if each.shared_depth(member) > depth]
    if sets.products.keys().isdisjoint(sets.names(member.domain)):
        return None
    first, last = sets.extent(member.domain, counter)
    count = last - first + 1
    rows = ratio(count, length)
    if rows is None or rows == 1 or max(map(len, count.terms), default=0) < 2:
        return None
    whole = sets.where(counter.between(first, last))
    for each in inside:
        is_box = each.domain.is_equal(sets.drop(each.domain, [counter.text]).intersect(whole))
        if not is_box or _tests(each, counter.text):
            return None
    split = {each: _with_rows(each, depth, first, rows, length) for each in inside}
    runs = sets.condition(sets.union(sets.keep(each.domain) for each in inside))
    return replace(
        scop,
        statements=tuple(split.get(each, each) for each in scop.statements),
        assumptions=(*scop.assumptions, Assumption(_NEGATIVE, ~runs | (length >= 1))),
    )


def _tests(statement: Statement, counter: str) -> bool:
    """Whether a counter is used in a way that has to stay affine."""
    nodes = expr.walk(statement.value, statement.guard)
    if any(isinstance(node, expr.Test) and counter in node.condition.names for node in nodes):
        return True
    offsets = [each for use in statement.uses for each in use.access.subscripts]
    return not all(each.step(counter).is_invariant for each in offsets)


def _with_rows(
    statement: Statement, depth: int, first: Poly, rows: Poly, length: Poly
) -> Statement:
    sets, row, column = statement.sets, var(iterator(depth)), var(iterator(depth + 1))
    deeper = {iterator(n): var(iterator(n + 1)) for n in range(depth + 1, statement.depth)}
    values = {row.text: first + row * length + column, **deeper}
    rest = sets.drop(statement.domain, [row.text]).gist(sets.where(rows * length >= 1))
    box = sets.where(row.between(0, rows - 1) & column.between(0, length - 1))
    position = statement.position
    return replace(
        statement,
        depth=statement.depth + 1,
        domain=(sets.substitute(rest, deeper) if deeper else rest).intersect(box),
        position=(*position[: depth + 1], 0, *position[depth + 1 :]),
        target=statement.target.substitute(values),
        value=expr.instantiate(statement.value, values),
        guard=statement.guard and expr.instantiate(statement.guard, values),
    )
