"""Follows calls of compiled functions, so that their loops can join those of their callers.

A helper is compiled again by our pipeline, but only as far as IR. The dispatcher that the user
holds is left as it is.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numba import extending
from numba.core import ir, ir_utils, registry, types

Follower = Callable[[Any], Any]
"""Returns the dispatcher that is to be called in place of another."""


def follow(function: Any, follower: Follower) -> None:
    """Edits a function's untyped IR, wherever it names a dispatcher only to call it."""
    statements = [each for block in function.blocks.values() for each in block.body]
    passed = {each.name for statement in statements for each in _arguments(statement)}
    for each in statements:
        if isinstance(each, ir.Assign) and each.target.name not in passed:
            callee = _constant(function, each.value)
            if isinstance(callee, registry.CPUDispatcher) and not callee.is_compiling:
                each.value = ir.Global(callee.__name__, follower(callee), each.loc)
    function._definitions = ir_utils.build_definitions(function.blocks)


def is_formula(function: Any, arguments: Sequence[Any]) -> bool:
    """Says whether a call has nothing to gain from us: no array, no loop and no further helper."""
    named = inspect.getclosurevars(function)
    return (
        all(isinstance(each, types.Number | types.Boolean | types.Omitted) for each in arguments)
        and not any("JUMP_BACKWARD" in each.opname for each in dis.get_instructions(function))
        and not any(
            each is np or extending.is_jitted(each)
            for each in (*named.globals.values(), *named.nonlocals.values())
        )
    )


def _arguments(statement: Any) -> list[Any]:
    """Returns the variables that a statement uses other than as a callee."""
    if not isinstance(statement, ir.Assign):
        return list(statement.list_vars())
    source = statement.value
    if not isinstance(source, ir.Expr):
        return [source] if isinstance(source, ir.Var) else []
    return [each for each in source.list_vars() if source.op != "call" or each is not source.func]


def _constant(function: Any, source: Any) -> Any:
    if isinstance(source, ir.Global | ir.FreeVar):
        return source.value
    if isinstance(source, ir.Expr) and source.op == "getattr":
        owner = _constant(function, ir_utils.guard(ir_utils.get_definition, function, source.value))
        return vars(owner).get(source.attr) if isinstance(owner, ModuleType) else None
    return None
