"""The operations that give another look at an array's cells."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numba.core import types

from .code import Code, Int, is_same
from .operation import Operation, Result, Site, UnsupportedError, Var
from .program import Call, Program
from .scalars import Scalar
from .subscripts import Subscript
from .values import Axis, Memory, dense_strides

Shape = Callable[[Site], list[Int]]


def shape(program: Program, variables: Sequence[Var]) -> Shape:
    """Reads a shape from one tuple, or from an integer for each axis."""
    given = [program.type(each) for each in variables]
    is_tuple = len(given) == 1 and isinstance(given[0], types.BaseTuple)
    members = list(given[0]) if is_tuple else given
    if not all(
        isinstance(each, types.Integer) and (each.signed or each.bitwidth < 64) for each in members
    ):
        raise UnsupportedError
    known: list[Hashable] = (
        program.items(variables[0]) if is_tuple else list(map(program.integer, variables))
    )

    def lengths(site: Site) -> list[Int]:
        values = [site.scalar(each).value for each in variables]
        if is_tuple:
            values = [site.code.builder.extract_value(values[0], n) for n in range(len(members))]
        return [
            site.integer(k, Scalar(t, v)) for k, t, v in zip(known, members, values, strict=True)
        ]

    return lengths


def _view(array: Var, look: Callable[[Site, Memory], Memory]) -> Operation:
    return Operation(Result.VIEW, lambda site: look(site, site.memory(array)), [array])


def subscripted(program: Program, expression: Any, result: Any) -> Operation:
    subscript = Subscript(program, expression, program.type(expression.value).ndim)
    return _view(expression.value, lambda site, array: subscript.view(site, array, result.layout))


def whole(array: Var) -> Operation:
    return _view(array, lambda _, memory: memory)


def permuted(array: Var, order: Sequence[int], result: Any) -> Operation:
    def look(_: Site, memory: Memory) -> Memory:
        axes, strides = (tuple(each[n] for n in order) for each in (memory.axes, memory.strides))
        return memory.view(axes=axes, strides=strides, layout=result.layout)

    return _view(array, look)


def transpose(program: Program, call: Call, result: Any) -> Operation:
    array, *given = (*call.positional, *call.keywords.values())
    order: Sequence[Any] = range(result.ndim)[::-1]
    if len(given) == 1 and isinstance(program.type(given[0]), types.BaseTuple):
        order = program.items(given[0])
    elif given:
        order = list(map(program.constant, given))
    if len(order) != result.ndim or set(order) != set(range(result.ndim)):
        raise UnsupportedError
    return permuted(array, order, result)


def flip(program: Program, call: Call, result: Any) -> Operation:
    (array,) = call.arguments("m")

    def look(site: Site, memory: Memory) -> Memory:
        code = site.code
        data = memory.address(code, [code.sub(each, 1) for each in memory.lengths])
        strides = tuple(code.mul(each, -1) for each in memory.strides)
        return memory.view(data=data, strides=strides, layout=result.layout)

    return _view(array, look)


def ravel(program: Program, call: Call, result: Any) -> Operation:
    (array,) = call.arguments("a")
    return _reshaped(program, array, lambda _: [-1])


def reshape(program: Program, call: Call, result: Any) -> Operation:
    array, *given = (*call.positional, *call.keywords.values())
    return _reshaped(program, array, shape(program, given))


def _reshaped(program: Program, array: Var, given: Shape) -> Operation:
    if program.type(array).layout != "C":
        raise UnsupportedError

    def look(site: Site, memory: Memory) -> Memory:
        code, wanted = site.code, given(site)
        size, most = code.product(memory.lengths), code.product([e.bound for e in memory.axes])
        is_flat = len(wanted) == 1 and is_same(wanted[0], -1)
        lengths = [size] if is_flat else _fitted(code, wanted, size)
        axes = tuple(
            Axis(length, code.select(code.compare(each, "<", 0), most, each), is_same(each, 1))
            for length, each in zip(lengths, wanted, strict=True)
        )
        return memory.view(axes=axes, strides=dense_strides(code, axes, "C"), in_bytes=False)

    return _view(array, look)


def _fitted(code: Code, wanted: Sequence[Int], size: Int) -> list[Int]:
    """Returns the lengths of a reshaped array. A negative one takes what the others leave."""
    negative = [code.compare(each, "<", 0) for each in wanted]
    known = code.product(
        [code.select(n, 1, each) for n, each in zip(negative, wanted, strict=True)]
    )
    is_empty = code.compare(known, "==", 0)
    rest = code.select(is_empty, 0, code.quotient(size, code.select(is_empty, 1, known)))
    twice = code.any(
        *(code.all(one, other) for n, one in enumerate(negative) for other in negative[:n])
    )
    total = code.mul(known, code.select(code.any(*negative), rest, 1))
    is_plain = code.all(
        *(code.compare(each, ">=", 0) for each in wanted),
        code.compare(code.product(wanted), "==", size),
    )
    for problem, message in (
        (twice, "multiple negative shape values"),
        (code.compare(total, "!=", size), "total size of new array must be unchanged"),
    ):
        code.fail_if(code.usually(is_plain, False, problem), ValueError, message)
    return [
        code.usually(is_plain, each, code.select(is_negative, rest, each))
        for each, is_negative in zip(wanted, negative, strict=True)
    ]
