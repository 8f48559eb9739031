"""Applies Numba's own scalar functions to the cells of arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numba.core import targetconfig, types
from numba.core.imputils import force_error_model
from numba.cpython import numbers
from numba.np import npyimpl

from .code import Code, Value

_SMALL_POWERS = range(65)


class Scalar(NamedTuple):
    type: Any
    value: Value


def cast(code: Code, scalar: Scalar, type_: Any) -> Value:
    return code.context.cast(code.builder, scalar.value, scalar.type, type_)


@contextmanager
def as_numpy(code: Code) -> Iterator[None]:
    """In an array expression, a division by zero raises nothing."""
    flags = targetconfig.ConfigStack().top().copy()
    flags.error_model = "numpy"
    with targetconfig.ConfigStack().enter(flags), force_error_model(code.context, "numpy"):
        yield


def apply(code: Code, function: Any, *operands: Scalar) -> Scalar:
    """Calls an operator or a ufunc as an array expression does."""
    typing = code.context.typing_context
    callee = typing.resolve_value_type(function)
    with as_numpy(code):
        signature = callee.get_call_type(
            typing, tuple(types.unliteral(e.type) for e in operands), {}
        )
        values = [cast(code, *each) for each in zip(operands, signature.args, strict=True)]
        exponent = getattr(operands[-1].type, "literal_value", None)
        result = small_power(code, function, signature, values[0], exponent)
        if result is None:
            result = code.context.get_function(callee, signature)(code.builder, values)
    return Scalar(signature.return_type, result)


def apply_loop(code: Code, ufunc: Any, result: Any, *operands: Scalar) -> Value:
    """Calls a ufunc as Numba does when the array for its result is given."""
    signature = result(*(types.unliteral(each.type) for each in operands))
    kernel = npyimpl._ufunc_db_function(ufunc)(code.context, code.builder, signature)
    return kernel.generate(*(each.value for each in operands))


def small_power(
    code: Code, function: Any, signature: Any, base: Value, exponent: object
) -> Value | None:
    """Returns `x ** 2` and the like as the multiplications that Numba's own code comes to."""
    result = signature.return_type
    if function not in (operator.pow, operator.ipow) or type(exponent) is not int:
        return None
    if isinstance(result, types.Complex) and exponent == 2 and signature.args[0] == result:
        square = result(result, result)
        return numbers.complex_mul_impl(code.context, code.builder, square, (base, base))
    is_real = isinstance(result, types.Float | types.Integer)
    if not (is_real and isinstance(signature.args[1], types.Integer) and exponent in _SMALL_POWERS):
        return None
    static = result(signature.args[0], types.Omitted(exponent))
    return numbers.static_power_impl(code.context, code.builder, static, [base])
