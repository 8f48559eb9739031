"""Answers questions about a function in Numba's typed IR."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from numba.core import ir, types
from numba.parfors.parfor import Parfor

from .operation import UnsupportedError, Var


@dataclass(frozen=True)
class Call:
    """A call of a function, or of an array's method with the array as its first argument."""

    function: Any
    """The function, or the method's name."""
    positional: tuple[Var, ...]
    keywords: dict[str, Var]

    def arguments(self, *names: str, required: int = 1) -> list[Var]:
        """Returns the arguments in this order, with None for those that are not given."""
        given = dict(zip(names, self.positional, strict=False)) | self.keywords
        is_known = len(self.positional) <= len(names) and given.keys() <= set(names)
        if not is_known or not given.keys() >= set(names[:required]):
            raise UnsupportedError
        return [given.get(each) for each in names]


def is_number(type_: Any) -> bool:
    return isinstance(type_, types.Number | types.Boolean)


def is_array(type_: Any) -> bool:
    """Says whether a type is that of the arrays that are lowered here."""
    return (
        type(type_) is types.Array and type_.ndim > 0 and type_.aligned and is_number(type_.dtype)
    )


def _assignments(statements: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yields each target with its value. Those of a parallel loop count as unknown."""
    for each in statements:
        if isinstance(each, ir.Assign):
            yield each.target.name, each.value
        elif isinstance(each, Parfor):
            inner = (s for block in (each.init_block, *each.loop_body.values()) for s in block.body)
            yield from ((name, each) for name, _ in _assignments(list(inner)) for _ in range(2))


class Program:
    def __init__(self, blocks: dict[int, Any], typemap: Any, *, may_reorder: bool) -> None:
        self.blocks, self._typemap = blocks, typemap
        self.may_reorder = may_reorder
        """Whether the user lets floating-point sums be reordered."""
        self.values: dict[str, list[Any]] = defaultdict(list)
        """All that is assigned to each variable."""
        for block in blocks.values():
            for name, value in _assignments(block.body):
                self.values[name].append(value)

    def type(self, variable: Var) -> Any:
        """A method of an array has the type of the array, which it is only another name for."""
        found = self._typemap[variable.name]
        return (
            found.this if isinstance(found, types.BoundFunction) and is_array(found.this) else found
        )

    def is_method(self, variable: Var) -> bool:
        return isinstance(self._typemap[variable.name], types.BoundFunction)

    def is_array(self, variable: Var | None) -> bool:
        return variable is not None and is_array(self.type(variable))

    def is_number(self, variable: Var | None) -> bool:
        return variable is not None and is_number(self.type(variable))

    def is_none(self, variable: Var | None) -> bool:
        return variable is None or self.type(variable) is types.none

    def definition(self, variable: Var) -> Any:
        """Returns the one value of a variable, through copies, or None if it has several."""
        while len(values := self.values[variable.name]) == 1:
            if not isinstance(values[0], ir.Var):
                return values[0]
            variable = values[0]
        return None

    def expression(self, variable: Var, kind: str) -> Any:
        found = self.definition(variable)
        return found if isinstance(found, ir.Expr) and found.op == kind else None

    def constant(self, variable: Var) -> int | None:
        type_ = self.type(variable)
        if isinstance(type_, types.IntegerLiteral):
            return int(type_.literal_value)
        given = self.definition(variable)
        is_known = type_ == types.intp and isinstance(given, ir.Const) and type(given.value) is int
        return given.value if is_known else None

    def integer(self, variable: Var) -> Hashable:
        """Returns an integer's value if that is known, or else what equal ones in a block share."""
        if (known := self.constant(variable)) is not None:
            return known
        values, type_ = self.values[variable.name], self.type(variable)
        if len(values) != 1:
            return object()
        if isinstance(source := values[0], ir.Expr) and source.op == "binop":
            operands = source.lhs, source.rhs
            if all(isinstance(self.type(each), types.Integer) for each in operands):
                return source.fn, type_, *((self.type(e), self.integer(e)) for e in operands)
        return str(variable.name)

    def items(self, variable: Var) -> list[Hashable]:
        """Returns the same for each member of a tuple of integers."""
        if built := self.expression(variable, "build_tuple"):
            return list(map(self.integer, built.items))
        known = self.definition(variable)
        if isinstance(known, ir.Const | ir.Global | ir.FreeVar):
            return list(map(int, known.value))
        return [object() for _ in self.type(variable)]

    def call(self, expression: Any) -> Call | None:
        if expression.op != "call" or expression.vararg or expression.varkwarg:
            return None
        callee = self._typemap[expression.func.name]
        given = tuple(expression.args), dict(expression.kws)
        if isinstance(callee, types.BoundFunction):
            method = self.expression(expression.func, "getattr")
            if method is None or not is_array(callee.this):
                return None
            return Call(method.attr, (expression.func, *given[0]), given[1])
        return Call(callee.typing_key, *given) if isinstance(callee, types.Function) else None
