"""Python's operators on expressions, for writing kernels that compute with their own data."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass

from passes.algebra.poly import Operand, Poly, poly, var
from passes.ir import syntax
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import Assign, Buffer, Fetch, Node, when
from passes.model import expr
from passes.model.expr import Access, Constant, Expr, Index, Op


@dataclass(frozen=True, eq=False)
class Value:
    """Integers are signed, and wrap. A number or polynomial takes the other operand's type."""

    node: Expr

    @property
    def type(self) -> str:
        return self.node.type

    def _with(self, other: Like, type_: str, opcode: str, detail: str = "") -> Value:
        return Value(Op(type_, (self.node, typed(self.type, other).node), opcode, detail))

    def _arithmetic(self, opcode: str, other: Like) -> Value:
        return self._with(other, self.type, opcode if syntax.bits(self.type) else f"f{opcode}")

    def _comparison(self, order: str, other: Like) -> Value:
        if syntax.bits(self.type):
            return self._with(other, "i1", "icmp", order if order == "eq" else f"s{order}")
        return self._with(other, "i1", "fcmp", f"o{order}")

    def __add__(self, other: Like) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Like) -> Value:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Like) -> Value:
        return self._arithmetic("mul", other)

    def __and__(self, other: Like) -> Value:
        return self._with(other, self.type, "and")

    def __or__(self, other: Like) -> Value:
        return self._with(other, self.type, "or")

    def __xor__(self, other: Like) -> Value:
        return self._with(other, self.type, "xor")

    def __invert__(self) -> Value:
        return self ^ -1

    def __lt__(self, other: Like) -> Value:
        return self._comparison("lt", other)

    def __le__(self, other: Like) -> Value:
        return self._comparison("le", other)

    def __gt__(self, other: Like) -> Value:
        return self._comparison("gt", other)

    def __ge__(self, other: Like) -> Value:
        return self._comparison("ge", other)

    def equals(self, other: Like) -> Value:
        return self._comparison("eq", other)

    def min(self, other: Like) -> Value:
        return self._with(other, self.type, "call", "smin")

    def max(self, other: Like) -> Value:
        return self._with(other, self.type, "call", "smax")

    def select(self, if_true: Value, if_false: Like) -> Value:
        """Both sides are evaluated."""
        sides = if_true.node, typed(if_true.type, if_false).node
        return Value(Op(if_true.type, (self.node, *sides), "select"))

    def cast(self, opcode: str, type_: str) -> Value:
        return self if type_ == self.type else Value(Op(type_, (self.node,), opcode))

    def rounded(self, type_: str) -> Value:
        """The value in either floating-point type."""
        return self.cast("fpext" if type_ == "double" else "fptrunc", type_)


Like = Value | Poly | float


def typed(type_: str, value: Like) -> Value:
    if isinstance(value, Value):
        assert value.type == type_, f"{value.node} is no {type_}"
        return value
    if isinstance(value, Poly):
        return Value(Index(type_, (), value))
    if syntax.bits(type_):
        return Value(expr.constant(type_, int(value)))
    return Value(Constant(type_, (), "0x" + struct.pack(">d", value).hex().upper()))


@dataclass(frozen=True, eq=False)
class Cell(Value):
    """A place in memory. As a value, it is read anew by each assignment that uses it."""

    access: Access

    @classmethod
    def at(cls, array: str, type_: str, *subscripts: Operand) -> Cell:
        access = Access(array, tuple(map(poly, subscripts)), type_, scalar_bytes(type_))
        return cls(expr.read(access), access)

    def set(self, value: Like, only_if: Value | None = None) -> Assign:
        return Assign(self.access, typed(self.type, value).node, only_if.node if only_if else None)


class Buffers:
    """Declares a kernel's private and shared buffers as they are first used."""

    def __init__(self) -> None:
        self.declared: dict[str, Buffer] = {}

    def declare(self, buffer: Buffer) -> str:
        known = self.declared.setdefault(buffer.name, buffer)
        assert known == buffer, f"{buffer.name} is declared in two ways"
        return buffer.name

    def register(self, name: str, type_: str) -> Cell:
        return Cell.at(self.declare(Buffer(name, False, scalar_bytes(type_))), type_)


def branch(test: Value, body: Iterable[Node], otherwise: Iterable[Node] = ()) -> list[Node]:
    """An `if` on data."""
    return [Fetch("holds", test.node), *when(~var("holds").equals(0), body, otherwise)]
