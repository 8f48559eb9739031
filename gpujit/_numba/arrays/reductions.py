"""Sums, extremes and their places, each with the order of terms and the errors of Numba's own."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba.core import types

from . import scalars
from .assignments import fill
from .code import Code, Int, Value, value
from .operation import Operation, Result, Site, UnsupportedError, Var
from .program import Call, Program
from .scalars import Scalar, cast
from .values import Array, Axis, Lazy, Memory, constant, zero

_NO_PLACE = (1 << 63) - 1


@contextmanager
def each_cell(code: Code, array: Array) -> Iterator[Scalar]:
    """Goes through the cells in the order of Numba's iterator, and skips those masked out."""
    mask = array.mask.cells(code) if isinstance(array, Lazy) and array.mask else None
    cells = array.cells(code)
    with code.nest(array.lengths, array.layout) as at, code.when(mask(at) if mask else True):
        yield Scalar(array.dtype, cells(at))


def _accumulate(code: Code, total: Value, dtype: Any, function: Any, term: Scalar) -> None:
    old = Scalar(dtype, code.builder.load(total))
    code.builder.store(cast(code, scalars.apply(code, function, old, term), dtype), total)


def _added(code: Code, total: Value, term: Scalar, dtype: Any) -> Value:
    operands = Scalar(dtype, total), Scalar(dtype, cast(code, term, dtype))
    return cast(code, scalars.apply(code, operator.add, *operands), dtype)


def _step(code: Code, counter: Value) -> Value:
    """Adds 1 to a variable, and returns its old value."""
    code.builder.store(code.add(old := code.builder.load(counter), 1), counter)
    return old


def _array_and_axis(program: Program, call: Call, *names: str) -> tuple[Var, int | None]:
    """Returns no axis for a vector."""
    array, *given = call.arguments("a", *names)
    if not program.is_array(array):
        raise UnsupportedError
    if not given or program.is_none(given[0]):
        return array, None
    axis, rank = program.constant(given[0]), program.type(array).ndim
    if axis is None or not -rank <= axis < rank:
        raise UnsupportedError
    return array, axis % rank if rank > 1 else None


def _without(items: Sequence[Any], axis: int) -> list[Any]:
    return [*items[:axis], *items[axis + 1 :]]


def _reduction(
    array: Var, result: Any, emit: Callable[[Site], Any], *, filters: bool = False
) -> Operation:
    kind = Result.STORED if isinstance(result, types.Array) else Result.SCALAR
    return Operation(kind, emit, [array], [array], filters)


def total(program: Program, call: Call, result: Any) -> Operation:
    array, axis = _array_and_axis(program, call, "axis")

    def of_all(site: Site) -> Value:
        code = site.code
        sum_ = code.variable(zero(code, result))
        with each_cell(code, site.operand(array)) as term:
            code.builder.store(_added(code, code.builder.load(sum_), term, result), sum_)
        return code.builder.load(sum_)

    def along(site: Site) -> Memory:
        assert axis is not None
        code, terms = site.code, site.operand(array)
        sums = site.allocate(_without(terms.axes, axis))
        fill(code, sums, constant(sums.dtype, zero(code, sums.dtype)), "C")
        cells = terms.cells(code)
        with code.nest(terms.lengths, terms.layout) as at:
            place, term = _without(at, axis), Scalar(terms.dtype, cells(at))
            sums.store(code, place, _added(code, sums.load(code, place), term, sums.dtype))
        return sums

    return _reduction(array, result, of_all if axis is None else along, filters=axis is None)


def product(program: Program, call: Call, result: Any) -> Operation:
    array, _ = _array_and_axis(program, call)
    if isinstance(result, types.Integer) and not result.signed:
        raise UnsupportedError

    def emit(site: Site) -> Value:
        code = site.code
        so_far = code.variable(cast(code, Scalar(types.intp, value(1)), result))
        with each_cell(code, site.operand(array)) as factor:
            _accumulate(code, so_far, result, operator.mul, factor)
        return code.builder.load(so_far)

    return _reduction(array, result, emit, filters=True)


def mean(program: Program, call: Call, result: Any) -> Operation:
    array, _ = _array_and_axis(program, call)
    if not isinstance(result, types.Float):
        raise UnsupportedError

    def emit(site: Site) -> Value:
        code, terms = site.code, site.operand(array)
        is_filtered = isinstance(terms, Lazy) and terms.mask is not None
        sum_, counter = code.variable(zero(code, result)), code.variable(0)
        with each_cell(code, terms) as term:
            _accumulate(code, sum_, result, operator.add, term)
            if is_filtered:
                _step(code, counter)
        count = code.builder.load(counter) if is_filtered else value(code.product(terms.lengths))
        operands = Scalar(result, code.builder.load(sum_)), Scalar(types.intp, count)
        ratio = cast(code, scalars.apply(code, operator.truediv, *operands), result)
        return code.select(
            code.compare(count, "==", 0), code.context.get_constant(result, math.nan), ratio
        )

    return _reduction(array, result, emit, filters=True)


class _Extreme:
    """The least or the greatest of some cells so far. NaNs are left to its user."""

    def __init__(self, code: Code, dtype: Any, *, is_least: bool) -> None:
        self._code, self._dtype, self._relation = code, dtype, "<" if is_least else ">"
        if isinstance(dtype, types.Float):
            worst = math.inf if is_least else -math.inf
        else:
            worst = dtype.maxval if is_least else dtype.minval
        self.best = code.variable(code.context.get_constant(dtype, worst))

    def offer(self, cell: Scalar) -> Value:
        """Returns whether the cell is the new extreme."""
        builder = self._code.builder
        operands = self._relation, cell.value, (old := builder.load(self.best))
        if isinstance(self._dtype, types.Float):
            wins = builder.fcmp_ordered(*operands, flags=self._flags())
        else:
            wins = (builder.icmp_signed if self._dtype.signed else builder.icmp_unsigned)(*operands)
        builder.store(builder.select(wins, cell.value, old), self.best)
        return wins

    def _flags(self) -> list[str]:
        """The search starts at an infinity. Numba adds `ninf` only to what has no flag yet."""
        given = self._code.context.fastmath.flags if self._code.context.fastmath else set()
        return [each for each in ("nnan", "nsz") if given & {each, "fast"}] or ["contract"]


def _is_nan(code: Code, cell: Scalar) -> Any:
    is_float = isinstance(cell.type, types.Float)
    return is_float and code.builder.fcmp_unordered("uno", cell.value, cell.value)


def _ordered(program: Program, call: Call, *names: str) -> tuple[Var, int | None, bool]:
    array, axis = _array_and_axis(program, call, *names)
    if not isinstance(program.type(array).dtype, types.Float | types.Integer):
        raise UnsupportedError
    return array, axis, "min" in getattr(call.function, "__name__", call.function)


def _is_empty(code: Code, lengths: Sequence[Int]) -> Any:
    return code.any(*(code.compare(each, "<=", 0) for each in lengths))


def extreme(program: Program, call: Call, result: Any) -> Operation:
    array, _, is_least = _ordered(program, call)
    name = "minimum" if is_least else "maximum"

    def emit(site: Site) -> Value:
        code, cells = site.code, site.operand(array)
        message = f"zero-size array to reduction operation {name} which has no identity"
        code.fail_if(_is_empty(code, cells.lengths), ValueError, message)
        found, nans = _Extreme(code, result, is_least=is_least), code.variable(0)
        with each_cell(code, cells) as cell:
            found.offer(cell)
            if is_nan := _is_nan(code, cell):
                seen = code.builder.zext(is_nan, value(0).type)
                code.builder.store(code.builder.or_(code.builder.load(nans), seen), nans)
        best = code.builder.load(found.best)
        if not isinstance(result, types.Float):
            return best
        has_nan = code.compare(code.builder.load(nans), "!=", 0)
        return code.select(has_nan, code.context.get_constant(result, math.nan), best)

    return _reduction(array, result, emit)


def place_of_extreme(program: Program, call: Call, result: Any) -> Operation:
    array, axis, is_least = _ordered(program, call, "axis")
    message = f"attempt to get arg{'min' if is_least else 'max'} of an empty sequence"

    def search(
        code: Code, dtype: Any, lengths: Sequence[Int], cells: Callable[..., Value]
    ) -> Value:
        builder, found = code.builder, _Extreme(code, dtype, is_least=is_least)
        place, first_nan = code.variable(0), code.variable(_NO_PLACE)
        with code.nest(lengths) as at:
            cell, flat = Scalar(dtype, cells(at)), _flat(code, at, lengths)
            builder.store(code.select(found.offer(cell), flat, builder.load(place)), place)
            if is_nan := _is_nan(code, cell):
                own = code.select(is_nan, flat, _NO_PLACE)
                builder.store(code.minimum(builder.load(first_nan), own), first_nan)
        nan = builder.load(first_nan)
        return code.select(code.compare(nan, "==", _NO_PLACE), builder.load(place), nan)

    def of_all(site: Site) -> Value:
        code, cells = site.code, site.operand(array)
        code.fail_if(_is_empty(code, cells.lengths), ValueError, message)
        return search(code, cells.dtype, cells.lengths, cells.cells(code))

    def along(site: Site) -> Memory:
        assert axis is not None
        code, source = site.code, site.operand(array)
        length = source.lengths[axis]
        code.fail_if(_is_empty(code, [length]), ZeroDivisionError, "integer modulo by zero")
        places, cells = site.allocate(_without(source.axes, axis)), source.cells(code)
        with code.nest(places.lengths) as at:
            found = search(
                code, source.dtype, [length], lambda k: cells([*at[:axis], *k, *at[axis:]])
            )
            places.store(code, at, found)
        return places

    return _reduction(array, result, of_all if axis is None else along)


def _flat(code: Code, subscripts: Sequence[Int], lengths: Sequence[Int]) -> Int:
    number: Int = 0
    for subscript, length in zip(subscripts, lengths, strict=True):
        number = code.add(code.mul(number, length), subscript)
    return number


def running_total(program: Program, call: Call, result: Any) -> Operation:
    array, axis = _array_and_axis(program, call, "axis")

    def of_all(site: Site) -> Memory:
        code, terms = site.code, site.operand(array)
        totals = site.allocate([Axis.whole(code.product(terms.lengths))])
        sum_, cells = code.variable(zero(code, totals.dtype)), terms.cells(code)
        with code.nest(terms.lengths) as at:
            term = Scalar(terms.dtype, cells(at))
            code.builder.store(
                new := _added(code, code.builder.load(sum_), term, totals.dtype), sum_
            )
            totals.store(code, [_flat(code, at, terms.lengths)], new)
        return totals

    def along(site: Site) -> Memory:
        assert axis is not None
        code, terms = site.code, site.operand(array)
        totals, cells = site.allocate(terms.axes), terms.cells(code)
        with code.nest(terms.lengths) as at:
            before = code.variable(zero(code, totals.dtype))
            with code.when(code.compare(at[axis], ">", 0)):
                previous = [*at[:axis], code.sub(at[axis], 1), *at[axis + 1 :]]
                code.builder.store(totals.load(code, previous), before)
            term = Scalar(terms.dtype, cells(at))
            totals.store(code, at, _added(code, code.builder.load(before), term, totals.dtype))
        return totals

    return _reduction(array, result, of_all if axis is None else along)


def compacted(site: Site, array: Lazy) -> Memory:
    """Stores the cells that a mask selects."""
    assert array.mask
    code, counter = site.code, site.code.variable(0)
    with each_cell(code, array.mask) as chosen:
        _accumulate(code, counter, types.intp, operator.add, chosen)
    result = site.allocate([Axis(code.builder.load(counter), array.axes[0].bound)])
    counter = code.variable(0)
    with each_cell(code, array) as cell:
        result.store(code, [_step(code, counter)], cell.value)
    return result
