"""Emits index arithmetic, loops, errors and hints for one function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any, TypeAlias, TypeVar

from llvmlite import ir
from numba.core import cgutils

from passes.ir.analysis.hints import Hint

I1, I8, I64 = ir.IntType(1), ir.IntType(8), ir.IntType(64)
BYTES = I8.as_pointer()

Value = Any
Int: TypeAlias = int | ir.Value
"""A number that is known now, or else an `i64`. Two that are the same object are equal."""
Truth: TypeAlias = bool | ir.Value

_T = TypeVar("_T")
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def value(number: Int | Truth) -> Value:
    if isinstance(number, int):
        return I1(number) if isinstance(number, bool) else I64(number)
    return number


def is_same(one: Int, other: Int) -> bool:
    return _key(one) == _key(other)


def _key(number: Int) -> Hashable:
    return number if isinstance(number, int) else (id(number),)


class Code:
    """It folds constants, and gives the same object for the same operation within a block."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder
        self._known: dict[Hashable, Any] = {}

    def start_block(self) -> None:
        self._known = {}

    def shared(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Returns what was made for this key earlier in the block, or else makes it."""
        if key not in self._known:
            self._known[key] = make()
        known: _T = self._known[key]
        return known

    def _emitted(self, name: str, emit: Callable[..., Value], *operands: Int) -> Value:
        key = (name, *map(_key, operands))
        return self.shared(key, lambda: (emit(*map(value, operands)), operands))[0]

    # Integers.

    def add(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        if is_same(left, 0) or is_same(right, 0):
            return right if is_same(left, 0) else left
        return self._emitted("add", lambda a, b: self.builder.add(a, b, flags=["nsw"]), left, right)

    def sub(self, left: Int, right: Int) -> Int:
        if isinstance(right, int):
            return self.add(left, -right)
        return self._emitted("sub", lambda a, b: self.builder.sub(a, b, flags=["nsw"]), left, right)

    def mul(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        for one, other in ((left, right), (right, left)):
            if isinstance(one, int) and one in (0, 1):
                return other if one else 0
        return self._emitted("mul", lambda a, b: self.builder.mul(a, b, flags=["nsw"]), left, right)

    def product(self, factors: Sequence[Int]) -> Int:
        return reduce(self.mul, factors, 1)

    def quotient(self, left: Int, right: Int) -> Int:
        """Divides a number that is not negative by one that is positive."""
        if isinstance(left, int) and isinstance(right, int):
            return left // right
        return left if is_same(right, 1) else self._emitted("div", self.builder.sdiv, left, right)

    def maximum(self, left: Int, right: Int) -> Int:
        return self.select(self.compare(left, ">=", right), left, right)

    def minimum(self, left: Int, right: Int) -> Int:
        return self.select(self.compare(left, "<=", right), left, right)

    # Conditions.

    def compare(self, left: Int, relation: str, right: Int) -> Truth:
        if is_same(left, right):
            left = right = 0
        if isinstance(left, int) and isinstance(right, int):
            return bool(_RELATIONS[relation](left, right))
        emit = self.builder.icmp_signed
        return self._emitted(relation, lambda a, b: emit(relation, a, b), left, right)

    def all(self, *truths: Truth) -> Truth:
        return self._joined("and_", truths, neutral=True)

    def any(self, *truths: Truth) -> Truth:
        return self._joined("or_", truths, neutral=False)

    def _joined(self, name: str, truths: Sequence[Truth], *, neutral: bool) -> Truth:
        unknown = {id(each): each for each in truths if each is not neutral}.values()
        if any(isinstance(each, bool) for each in unknown):
            return not neutral
        emit = getattr(self.builder, name)
        return reduce(lambda a, b: self._emitted(name, emit, a, b), unknown) if unknown else neutral

    def negated(self, truth: Truth) -> Truth:
        return (
            not truth if isinstance(truth, bool) else self._emitted("not", self.builder.not_, truth)
        )

    def select(self, truth: Truth, left: Value, right: Value) -> Value:
        if isinstance(truth, bool) or is_same(left, right):
            return right if truth is False else left
        return self._emitted("select", self.builder.select, truth, left, right)

    def usually(self, truth: Truth, expected: Value, otherwise: Value) -> Value:
        """Returns the same as `select`, and lets a region assume that the condition holds."""
        if isinstance(truth, bool) or is_same(expected, otherwise):
            return self.select(truth, expected, otherwise)
        type_ = value(expected).type

        def define(builder: ir.IRBuilder, arguments: Sequence[Value]) -> None:
            builder.ret(builder.select(*arguments))

        function = self.function(
            f"{Hint.USUAL.value}{type_}", type_, [I1, type_, type_], define, "readnone willreturn"
        )
        return self._emitted(
            "usual", lambda *a: self.builder.call(function, a), truth, expected, otherwise
        )

    def is_null(self, pointer: Value) -> Value:
        return cgutils.is_null(self.builder, pointer)

    # Control flow.

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self._known = self._known, dict(self._known)
        yield
        self._known = outer

    @contextmanager
    def when(self, truth: Truth, *, likely: bool | None = None) -> Iterator[None]:
        with self._scope(), self.builder.if_then(value(truth), likely=likely):
            yield

    def fail_if(self, truth: Truth, error: type[Exception], message: str) -> None:
        def check() -> None:
            with self.when(truth, likely=False):
                self.context.call_conv.return_user_exc(self.builder, error, (message,))

        if truth is not False:
            self.shared(("checked", _key(truth)), check)

    @contextmanager
    def loop(
        self, stop: Int, shortcut: Callable[[Value], Value] | None = None, start: Int = 0
    ) -> Iterator[Value]:
        """Yields the counter. If there is a `shortcut`, it gives the bound from the counter."""
        builder = self.builder
        before = builder.block
        test, body, after = map(builder.append_basic_block, ("for.test", "for.body", "for.end"))
        builder.branch(test)
        builder.position_at_end(test)
        counter = builder.phi(I64, name="i")
        bound = shortcut(counter) if shortcut else value(stop)
        builder.cbranch(builder.icmp_signed("<", counter, bound), body, after)
        builder.position_at_end(body)
        with self._scope():
            yield counter
        counter.add_incoming(value(start), before)
        counter.add_incoming(builder.add(counter, I64(1), flags=["nsw"]), builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def nest(self, lengths: Sequence[Int], layout: str = "C") -> Iterator[list[Int]]:
        """Yields the subscripts of each cell, in the order in which that layout stores them."""
        order = range(len(lengths))[:: -1 if layout == "F" else 1]
        with ExitStack() as loops:
            counters = {
                axis: 0
                if is_same(lengths[axis], 1)
                else loops.enter_context(self.loop(lengths[axis]))
                for axis in order
            }
            yield [counters[axis] for axis in range(len(lengths))]

    def variable(self, initial: Value) -> Value:
        return cgutils.alloca_once_value(self.builder, value(initial))

    # Functions.

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        """Calls a function that is defined elsewhere."""
        values = list(map(value, arguments))
        signature = ir.FunctionType(result, [each.type for each in values])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), values
        )

    def function(
        self,
        name: str,
        result: ir.Type,
        parameters: Sequence[ir.Type],
        define: Callable[[ir.IRBuilder, Sequence[Value]], None],
        attributes: str = "",
    ) -> ir.Function:
        """Returns the module's function of that name, which `define` fills in on first use."""
        module = self.builder.module
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(result, parameters), name)
            function.linkage = "internal"
            # llvmlite's own `add` knows neither the newer attributes nor those with a value.
            set.add(function.attributes, f"noinline nounwind {attributes}")
            define(ir.IRBuilder(function.append_basic_block("entry")), function.args)
        return module.globals[name]
