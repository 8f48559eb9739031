"""Says which statements of Numba's typed IR are lowered here."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.typing import npydecl
from numba.np import ufunc_db

from . import assignments, elementwise, products, reductions, views
from .operation import Operation, UnsupportedError, Var
from .program import Call, Program, is_array, is_number

_Rule = Callable[[Program, Call, Any], Operation]

_OF_ARRAYS: dict[str, _Rule] = {
    "copy": elementwise.copy,
    "clip": elementwise.clip,
    "transpose": views.transpose,
    "reshape": views.reshape,
    "ravel": views.ravel,
    "sum": reductions.total,
    "prod": reductions.product,
    "mean": reductions.mean,
    "min": reductions.extreme,
    "max": reductions.extreme,
    "argmin": reductions.place_of_extreme,
    "argmax": reductions.place_of_extreme,
    "cumsum": reductions.running_total,
}
"""Each is both a method and a function of NumPy's."""

_RULES: dict[Any, _Rule] = {
    **_OF_ARRAYS,
    **{getattr(np, name): rule for name, rule in _OF_ARRAYS.items()},
    **dict.fromkeys([np.amin, np.amax], reductions.extreme),
    **dict.fromkeys([np.empty, np.zeros, np.ones, np.full], elementwise.filled),
    **dict.fromkeys([np.empty_like, np.zeros_like, np.ones_like, np.full_like], elementwise.filled),
    **dict.fromkeys([np.eye, np.identity], elementwise.eye),
    **dict.fromkeys([np.triu, np.tril], elementwise.triangle),
    "astype": elementwise.copy,
    np.where: elementwise.where,
    np.outer: elementwise.outer,
    np.flip: views.flip,
}
_VIEWS = (views.transpose, views.reshape, views.ravel, views.flip, elementwise.clip)
"""The rules that take it for granted that their first argument is an array."""
_IN_PLACE = {
    function: getattr(np, name)
    for function, name in npydecl.NumpyRulesInplaceArrayOperator._op_map.items()
}


def recognise(program: Program, statement: Any) -> Operation | None:
    try:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return _store(program, statement)
        if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
            return _expression(program, statement.value, statement.target)
    except UnsupportedError:
        pass
    return None


def factors(program: Program, expression: Any) -> list[Var]:
    """Returns the operands of `@` or `np.dot`, and nothing for any other expression."""
    if expression.op == "binop" and expression.fn is operator.matmul:
        return [expression.lhs, expression.rhs]
    call = program.call(expression)
    is_dot = call and call.function in (np.dot, "dot") and not call.keywords
    return list(call.positional) if call and is_dot else []


def _store(program: Program, statement: Any) -> Operation:
    if isinstance(statement, ir.SetItem) and _is_chooser(program, statement.index):
        return assignments.chosen(program, statement.target, statement.index, statement.value)
    return assignments.sliced(program, statement)


def _is_chooser(program: Program, index: Var) -> bool:
    return program.is_array(index) and isinstance(
        program.type(index).dtype, types.Integer | types.Boolean
    )


def _expression(program: Program, expression: Any, target: Var) -> Operation | None:
    result, kind = program.type(target), expression.op
    if operands := factors(program, expression):
        return products.product(program, operands) if _is_result(result) else None
    if call := program.call(expression):
        return _call(program, call, result)
    if not is_array(result):
        return None
    if kind == "arrayexpr" and expression.ty == result:
        return elementwise.expression(program, expression, result)
    if (
        kind == "inplace_binop"
        and expression.fn in _IN_PLACE
        and program.type(expression.lhs) == result
    ):
        inputs = expression.lhs, expression.rhs
        return assignments.in_place(program, _IN_PLACE[expression.fn], inputs, expression.lhs)
    if kind not in ("getitem", "static_getitem", "getattr") or not program.is_array(
        expression.value
    ):
        return None
    if kind == "getattr":
        order = range(result.ndim)[::-1]
        return views.permuted(expression.value, order, result) if expression.attr == "T" else None
    if kind == "getitem" and _is_chooser(program, expression.index):
        return elementwise.gathered(program, expression.value, expression.index, result)
    return views.subscripted(program, expression, result)


def _is_result(type_: Any) -> bool:
    return is_array(type_) or is_number(type_)


def _call(program: Program, call: Call, result: Any) -> Operation | None:
    function, given = call.function, call.positional
    if function == "fill":
        return assignments.filled(program, *call.arguments("a", "value", required=2))
    if not _is_result(result) or not given:
        return None
    if isinstance(function, np.ufunc) and function in ufunc_db.get_ufuncs():
        has_output = (len(given), function.nout) == (function.nin + 1, 1) and not call.keywords
        if has_output and program.type(given[-1]) == result:
            return assignments.in_place(program, function, given[:-1], given[-1])
    rule = _RULES.get(function)
    if rule is None or (rule in _VIEWS and not program.is_array(given[0])):
        return None
    is_reduction = rule.__module__ == reductions.__name__
    return rule(program, call, result) if is_reduction or is_array(result) else None
