"""The operations that make an array of which any cell can be computed alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba.core import errors, ir, types
from numba.extending import register_jitable

from . import scalars, views
from .code import Int, Value, value
from .operation import Operation, Result, Site, UnsupportedError, Var
from .program import Call, Program
from .scalars import Scalar, cast
from .values import Array, Axis, Cells, Lazy, broadcast, broadcast_steps, constant, scattered, zero

_MISMATCH = "shape mismatch: objects cannot be broadcast to a single shape"


def mapped(
    site: Site,
    operands: Sequence[Array],
    axes: Sequence[Axis],
    result: Any,
    compute: Callable[..., Value],
) -> Lazy:
    """Returns the array whose cells are computed from the operands' cells, each a `Scalar`."""

    def bind(lengths: Sequence[Int]) -> Cells:
        sources = [(each.dtype, each.stretched(site.code, lengths)) for each in operands]
        return lambda at: compute(*(Scalar(dtype, cells(at)) for dtype, cells in sources))

    reads = tuple(read for each in operands for read in each.reads)
    return Lazy(tuple(axes), result.dtype, result.layout, reads, bind)


def _lazy(
    program: Program, operands: Sequence[Var], result: Any, emit: Callable[[Site], Array]
) -> Operation:
    if not all(program.is_array(each) or program.is_number(each) for each in operands):
        raise UnsupportedError
    arrays = [each for each in operands if program.is_array(each)]
    streamed = [each for each in arrays if program.type(each).ndim == result.ndim]
    return Operation(Result.LAZY, emit, arrays, streamed)


def _map(
    program: Program,
    operands: Sequence[Var],
    result: Any,
    compute: Callable[..., Value],
    message: Callable[[int], str] = lambda _: _MISMATCH,
) -> Operation:
    """`compute` is given the `Code`, and then the cells."""

    def emit(site: Site) -> Lazy:
        arrays = list(map(site.operand, operands))
        axes = broadcast(site.code, arrays, message)
        return mapped(site, arrays, axes, result, partial(compute, site.code))

    return _lazy(program, operands, result, emit)


def expression(program: Program, fused: Any, result: Any) -> Operation:
    """Takes the tree that Numba has made of some operators and ufuncs."""
    operands = sorted(set(fused.list_vars()), key=lambda each: each.name)

    def compute(code: Any, *cells: Scalar) -> Value:
        given = {each.name: cell for each, cell in zip(operands, cells, strict=True)}

        def evaluate(node: Any) -> Scalar:
            if isinstance(node, ir.Var):
                return given[node.name]
            if isinstance(node, ir.Const):
                type_ = code.context.typing_context.resolve_value_type_prefer_literal(node.value)
                plain = types.unliteral(type_)
                return Scalar(
                    type_, code.context.get_constant_generic(code.builder, plain, node.value)
                )
            return scalars.apply(code, node[0], *map(evaluate, node[1]))

        return cast(code, evaluate(fused.expr), result.dtype)

    def message(number: int) -> str:
        place = errors.loc_info.get("loc")
        where = f'\nFile "{place.filename}", line {place.line}, ' if place else ""
        return f"unable to broadcast argument {number} to output array{where}"

    return _map(program, operands, result, compute, message)


def copy(program: Program, call: Call, result: Any) -> Operation:
    array = call.arguments("a", "dtype")[0] if call.function == "astype" else call.arguments("a")[0]
    if not program.is_array(array):
        raise UnsupportedError
    return _map(program, [array], result, lambda code, cell: cast(code, cell, result.dtype))


def where(program: Program, call: Call, result: Any) -> Operation:
    def compute(code: Any, test: Scalar, *sides: Scalar) -> Value:
        common = code.context.typing_context.unify_types(*(types.unliteral(e.type) for e in sides))
        chosen = code.builder.select(
            cast(code, test, types.boolean), *(cast(code, each, common) for each in sides)
        )
        return cast(code, Scalar(common, chosen), result.dtype)

    return _map(program, call.arguments("condition", "x", "y", required=3), result, compute)


@register_jitable  # type: ignore[untyped-decorator]
def _at_least(cell: Any, limit: Any) -> Any:
    return max(cell, limit)


@register_jitable  # type: ignore[untyped-decorator]
def _at_most(cell: Any, limit: Any) -> Any:
    return min(cell, limit)


def clip(program: Program, call: Call, result: Any) -> Operation:
    array, *given = call.arguments("a", "a_min", "a_max")
    limits = {
        f: e for f, e in zip((_at_least, _at_most), given, strict=True) if not program.is_none(e)
    }
    if not limits or not all(isinstance(program.type(e), types.Number) for e in limits.values()):
        raise UnsupportedError

    def compute(code: Any, cell: Scalar, *values: Scalar) -> Value:
        for function, limit in zip(limits, values, strict=True):
            cell = scalars.apply(code, function, cell, limit)
        return cast(code, cell, result.dtype)

    return _map(program, [array, *limits.values()], result, compute)


def outer(program: Program, call: Call, result: Any) -> Operation:
    operands = call.arguments("a", "b", required=2)
    if not all(program.is_array(each) and program.type(each).ndim == 1 for each in operands):
        raise UnsupportedError

    def emit(site: Site) -> Lazy:
        code, vectors = site.code, list(map(site.memory, operands))

        def bind(lengths: Sequence[Int]) -> Cells:
            sides = [
                (e.dtype, e.stretched(code, [n])) for e, n in zip(vectors, lengths, strict=True)
            ]

            def cell(at: Sequence[Int]) -> Value:
                factors = (Scalar(t, cells([n])) for (t, cells), n in zip(sides, at, strict=True))
                return cast(code, scalars.apply(code, np.multiply, *factors), result.dtype)

            return cell

        axes = tuple(each.axes[0] for each in vectors)
        return Lazy(axes, result.dtype, result.layout, scattered(*vectors), bind)

    return _lazy(program, operands, result, emit)


def _diagonals(site: Site, axes: Sequence[Axis], result: Any) -> Lazy:
    """Returns the array whose cells say on which diagonal they are."""
    code = site.code

    def bind(lengths: Sequence[Int]) -> Cells:
        down, across = broadcast_steps(code, axes, lengths)
        return lambda at: value(code.sub(code.mul(at[1], across), code.mul(at[0], down)))

    return Lazy(tuple(axes), types.intp, result.layout, (), bind)


def triangle(program: Program, call: Call, result: Any) -> Operation:
    array, offset = call.arguments("m", "k")
    if not program.is_array(array) or program.type(array).ndim != 2:
        raise UnsupportedError
    relation = ">=" if call.function is np.triu else "<="

    def emit(site: Site) -> Lazy:
        code, matrix = site.code, site.operand(array)
        limit = cast(code, site.scalar(offset), types.intp) if offset else 0

        def compute(cell: Scalar, diagonal: Scalar) -> Value:
            is_kept = code.compare(diagonal.value, relation, limit)
            return code.select(is_kept, cast(code, cell, result.dtype), zero(code, result.dtype))

        return mapped(
            site, [matrix, _diagonals(site, matrix.axes, result)], matrix.axes, result, compute
        )

    return _lazy(program, [array], result, emit)


def _new_axes(site: Site, lengths: Sequence[Int]) -> list[Axis]:
    is_negative = site.code.any(*(site.code.compare(each, "<", 0) for each in lengths))
    site.code.fail_if(is_negative, ValueError, "negative dimensions not allowed")
    return list(map(Axis.whole, lengths))


def eye(program: Program, call: Call, result: Any) -> Operation:
    if len(call.positional) > 1:
        raise UnsupportedError
    size = call.arguments("N" if call.function is np.eye else "n", "dtype")[0]
    lengths = views.shape(program, [size, size])

    def emit(site: Site) -> Lazy:
        code, axes = site.code, _new_axes(site, lengths(site))

        def compute(diagonal: Scalar) -> Value:
            is_one = Scalar(types.boolean, code.compare(diagonal.value, "==", 0))
            return cast(code, is_one, result.dtype)

        return mapped(site, [_diagonals(site, axes, result)], axes, result, compute)

    return Operation(Result.LAZY, emit, [])


_FILLS = {"empty": None, "zeros": 0, "ones": 1}


def filled(program: Program, call: Call, result: Any) -> Operation:
    """Takes `np.empty`, `np.zeros`, `np.ones`, `np.full`, or one of them with `_like`."""
    kind, _, is_like = call.function.__name__.partition("_")
    model, *rest = call.arguments(
        "a" if is_like else "shape", *["fill_value"] * (kind == "full"), "dtype"
    )
    if (is_like and not program.is_array(model)) or (
        kind == "full" and not program.is_number(rest[0])
    ):
        raise UnsupportedError
    lengths = None if is_like else views.shape(program, [model])

    def emit(site: Site) -> Array:
        code = site.code
        axes = _new_axes(site, lengths(site)) if lengths else site.operand(model).axes
        if kind == "empty":
            return site.allocate(axes)
        given = site.scalar(rest[0]) if kind == "full" else Scalar(types.intp, value(_FILLS[kind]))
        return constant(result.dtype, cast(code, given, result.dtype), axes)

    return Operation(
        Result.STORED if kind == "empty" else Result.LAZY, emit, [model] * bool(is_like)
    )


def gathered(program: Program, array: Var, index: Var, result: Any) -> Operation:
    """Takes `array[index]`, where the index is an array of integers or a mask."""
    chooser = program.type(index)
    if chooser.dtype == types.boolean:
        if (chooser.ndim, program.type(array).ndim) != (1, 1):
            raise UnsupportedError
        return Operation(Result.FILTERED, partial(_filtered, array, index), [array, index], [index])

    def emit(site: Site) -> Lazy:
        code, source, places = site.code, site.memory(array), site.operand(index)
        axes = (*places.axes, *source.axes[1:])

        def bind(lengths: Sequence[Int]) -> Cells:
            chosen = places.stretched(code, lengths[: chooser.ndim])
            steps = broadcast_steps(code, source.axes[1:], lengths)

            def cell(at: Sequence[Int]) -> Value:
                row = wrapped(
                    site, Scalar(chooser.dtype, chosen(at[: chooser.ndim])), source.lengths[0]
                )
                return source.load(code, [row, *map(code.mul, at[chooser.ndim :], steps)])

            return cell

        return Lazy(axes, result.dtype, result.layout, scattered(source, places), bind)

    return Operation(Result.LAZY, emit, [array, index], [index] * (chooser.ndim == result.ndim))


def wrapped(site: Site, index: Scalar, length: Int) -> Int:
    """Returns a subscript that counts from the front."""
    code = site.code
    number = cast(code, index, types.intp)
    is_negative = index.type.signed and code.compare(number, "<", 0)
    return code.select(is_negative, code.add(number, length), number)


def _filtered(array: Var, index: Var, site: Site) -> Lazy:
    source, mask = site.memory(array), site.operand(index)
    cells = partial(source.load, site.code)
    return Lazy(mask.axes, source.dtype, "C", scattered(source, mask), lambda _: cells, mask)
