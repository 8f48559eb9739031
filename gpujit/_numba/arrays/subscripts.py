"""Turns integers and slices between brackets into a view."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from numba.core import ir, types

from .code import Code, Int, Truth, is_same
from .operation import Site, UnsupportedError, Var
from .program import Program
from .scalars import Scalar
from .values import Axis, Memory, Span

_LARGEST_CONSTANT = 1 << 40


@dataclass(frozen=True)
class _Number:
    known: Hashable
    """Is as `Program.integer` gives it."""
    is_from_end: bool = False
    """Whether it is written with a minus sign."""


@dataclass(frozen=True)
class _Slice:
    start: _Number | None
    stop: _Number | None
    step: int


_Item = _Number | _Slice | None
"""None stands for a new axis."""
_ALL = _Slice(None, None, 1)


class Subscript:
    def __init__(self, program: Program, statement: Any, rank: int) -> None:
        """Takes an expression that gets an item, or a statement that sets one."""
        self._program, self._variable = program, None
        if not isinstance(statement.index, ir.Var):
            given = statement.index if isinstance(statement.index, tuple) else (statement.index,)
            items = list(map(_of_constant, given))
        else:
            self._variable = statement.index
            self._is_tuple = isinstance(program.type(statement.index), types.BaseTuple)
            items = (
                self._of_tuple(statement.index) if self._is_tuple else [self._item(statement.index)]
            )
        missing = rank - sum(each is not None and each is not ... for each in items)
        if missing < 0 or items.count(...) > 1:
            raise UnsupportedError
        self._items: list[tuple[int, _Item]] = []
        """There is one for each axis, old or new, with its position in the tuple."""
        for position, each in enumerate(items if ... in items else [*items, ...]):
            self._items += [(position, _ALL)] * missing if each is ... else [(position, each)]

    @property
    def rank(self) -> int:
        return sum(not isinstance(each, _Number) for _, each in self._items)

    def _of_tuple(self, variable: Var) -> list[Any]:
        if built := self._program.expression(variable, "build_tuple"):
            return list(map(self._item, built.items))
        if not all(isinstance(each, types.Integer) for each in self._program.type(variable)):
            raise UnsupportedError
        return list(map(_number, self._program.items(variable)))

    def _item(self, variable: Var) -> Any:
        program, type_ = self._program, self._program.type(variable)
        if type_ is types.ellipsis:
            return ...
        if not isinstance(type_, types.SliceType):
            return self._bound(variable)
        made = program.expression(variable, "call")
        call = made and program.call(made)
        if not call or call.function is not slice or len(call.positional) not in (2, 3):
            raise UnsupportedError
        start, stop, step = (*map(self._bound, call.positional), None)[:3]
        return _slice(start, stop, step.known if step else 1)

    def _bound(self, variable: Var) -> _Number | None:
        program = self._program
        if program.is_none(variable):
            return None
        if not isinstance(program.type(variable), types.Integer):
            raise UnsupportedError
        sign = program.expression(variable, "unary")
        return _number(program.integer(variable), bool(sign) and sign.fn is operator.neg)

    def view(self, site: Site, array: Memory, layout: str) -> Memory:
        code, old = site.code, iter(zip(array.axes, array.strides, strict=True))
        path: list[Int | Span] = []
        new: list[tuple[Axis, Int]] = []
        for position, item in self._items:
            if item is None:
                new.append((Axis.whole(1), 0))
                continue
            axis, stride = next(old)
            if isinstance(item, _Number):
                path.append(self._position(site, position, item, axis.length))
                continue
            start = self._end(site, position, 0, item.start)
            stop = self._end(site, position, 1, item.stop)
            span, is_unit = _span(code, item, start, stop, axis.length)
            path.append(span)
            bound = span.length if isinstance(span.length, int) else axis.bound
            new.append(
                (Axis(span.length, bound, is_unit or axis.is_unit), code.mul(stride, span.step))
            )
        is_plain = not array.whole and len(path) == len(self._items)
        return array.view(
            axes=tuple(axis for axis, _ in new),
            strides=tuple(stride for _, stride in new),
            data=array.address(code, [e.start if isinstance(e, Span) else e for e in path]),
            layout=layout,
            path=tuple(path) if is_plain else None,
        )

    def _given(self, site: Site, position: int) -> Scalar:
        whole = site.scalar(self._variable)
        if not self._is_tuple:
            return whole
        return Scalar(whole.type[position], site.code.builder.extract_value(whole.value, position))

    def _position(self, site: Site, position: int, item: _Number, length: Int) -> Int:
        code = site.code
        if isinstance(item.known, int):
            return code.add(length if item.known < 0 else 0, item.known)
        given = self._given(site, position)
        number = site.integer(item.known, given)
        if not given.type.signed:
            return number
        sides = number, code.add(number, length)
        test = code.compare(number, "<" if item.is_from_end else ">=", 0)
        return code.usually(test, *sides[:: -1 if item.is_from_end else 1])

    def _end(self, site: Site, position: int, member: int, end: _Number | None) -> Int | None:
        if end is None or isinstance(end.known, int):
            return end and end.known
        given = site.code.builder.extract_value(self._given(site, position).value, member)
        return site.integer(end.known, Scalar(types.intp, given))


def _number(known: Hashable, is_negated: bool = False) -> _Number:
    if isinstance(known, int) and abs(known) > _LARGEST_CONSTANT:
        raise UnsupportedError
    return _Number(known, known < 0 if isinstance(known, int) else is_negated)


def _slice(start: _Number | None, stop: _Number | None, step: object) -> _Slice:
    if not isinstance(step, int) or not step:
        raise UnsupportedError
    return _Slice(start, stop, step)


def _of_constant(index: object) -> Any:
    if isinstance(index, slice):
        start, stop, step = map(_of_constant, (index.start, index.stop, index.step))
        return _slice(start, stop, step.known if step else 1)
    if type(index) is int:
        return _number(index)
    if index is None or index is ...:
        return index
    raise UnsupportedError


def _span(
    code: Code, item: _Slice, start: Int | None, stop: Int | None, size: Int
) -> tuple[Span, bool]:
    """Returns a slice of an axis, and whether it has at most one cell.

    The start of an empty slice is of no importance.
    """
    if item == _ALL:
        return Span(0, size), False
    is_forward = item.step > 0
    lowest, highest = (0, size) if is_forward else (-1, code.sub(size, 1))
    defaults = ((0, 0), (1, 0)) if is_forward else ((1, -1), (0, -1))
    # Each end is a multiple of the size, 0 or 1, and a rest.
    ends: list[tuple[int, Int]] = []
    exact: list[Int] = []
    tests: list[Truth] = []
    for written, given, default in zip(
        (item.start, item.stop), (start, stop), defaults, strict=True
    ):
        ends.append(default if written is None else (int(written.is_from_end), given))
        place = code.add(code.mul(ends[-1][0], size), ends[-1][1])
        if written and not isinstance(given, int):
            is_negative = code.compare(given, "<", 0)
            tests.append(is_negative if written.is_from_end else code.compare(given, ">=", 0))
            place = code.select(is_negative, code.add(given, size), given)
        exact.append(code.minimum(code.maximum(place, lowest), highest) if written else place)
    first, last = ends if is_forward else ends[::-1]
    reach = code.add(code.mul(last[0] - first[0], size), code.sub(last[1], first[1]))
    places = [code.add(code.mul(multiple, size), rest) for multiple, rest in (first, last)]
    if first[0]:
        tests.append(code.compare(places[0], ">=", lowest))
    if not last[0]:
        tests.append(code.compare(places[1], "<=", highest))
    is_whole = code.all(*tests, code.compare(reach, ">=", 0))
    if not tests:  # Such as 1:-1, which has the length of :-2.
        distance = code.usually(is_whole, reach, 0)
    else:
        exact_reach = code.maximum(code.sub(*exact[:: -1 if is_forward else 1]), 0)
        distance = code.usually(is_whole, reach, exact_reach)
    usual_start = places[0 if is_forward else 1]
    is_sure = item.start is None or (
        is_forward and isinstance(usual_start, int) and usual_start >= 0
    )
    step = abs(item.step)
    length = code.quotient(code.add(distance, step - 1), step)
    begin = usual_start if is_sure else code.usually(is_whole, usual_start, exact[0])
    are_constants = all(isinstance(rest, int) for _, rest in ends) and first[0] == last[0]
    return Span(begin, length, item.step), are_constants and is_same(reach, 1)


def have_same_slices(one: Sequence[Int | Span], other: Sequence[Int | Span]) -> bool:
    """Says whether two views of an array have the same slices, whatever their integers are."""
    return all(
        is_same(a.start, b.start) and is_same(a.length, b.length) and a.step == b.step
        if isinstance(a, Span) and isinstance(b, Span)
        else not isinstance(a, Span) and not isinstance(b, Span)
        for a, b in zip(one, other, strict=True)
    )
