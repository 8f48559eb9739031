"""Polynomials and conditions as 64-bit LLVM arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from llvmlite import ir

from passes.algebra.poly import Atom, Binary, Compare, Condition, Junction, Poly, Select
from passes.codegen.types import I1, I64, IrValue, call


class Indices:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self.variables: dict[str, IrValue] = {}
        self.overflow: IrValue | None = None
        """While this is set, arithmetic is checked, and it tells whether any has overflowed."""
        self._emitted: dict[Poly | Atom | Condition, IrValue] = {}

    def define(self, name: str, value: IrValue) -> None:
        if name in self.variables:
            self._emitted = {
                term: each for term, each in self._emitted.items() if name not in term.names
            }
        self.variables[name] = value

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that does not dominate what follows it."""
        saved = dict(self.variables), dict(self._emitted)
        yield
        self.variables, self._emitted = saved

    def poly(self, value: Poly) -> IrValue:
        if value.constant is not None:
            return self._number(value.offset)
        if value not in self._emitted:
            total = None
            for monomial, factor in sorted(
                value.terms.items(), key=lambda term: (not term[0], term[1] < 0)
            ):
                subtracts = total is not None and factor < 0
                parts = [self._atom(each) for each in monomial]
                if (abs(factor) if subtracts else factor) != 1 or not parts:
                    parts.append(self._number(-factor if subtracts else factor))
                term = reduce(lambda a, b: self._arithmetic("mul", a, b), parts)
                total = (
                    term
                    if total is None
                    else self._arithmetic("sub" if subtracts else "add", total, term)
                )
            self._emitted[value] = total
        return self._emitted[value]

    def _number(self, value: int) -> IrValue:
        wrapped = (value + (1 << 63)) % (1 << 64) - (1 << 63)
        if wrapped != value and self.overflow is not None:
            self.overflow = I1(1)
        return I64(wrapped)

    def _arithmetic(self, operation: str, left: IrValue, right: IrValue) -> IrValue:
        if self.overflow is None:
            return getattr(self.builder, operation)(left, right)
        pair = getattr(self.builder, f"s{operation}_with_overflow")(left, right)
        self.overflow = self.builder.or_(self.overflow, self.builder.extract_value(pair, 1))
        return self.builder.extract_value(pair, 0)

    def _atom(self, value: Atom) -> IrValue:
        if not isinstance(value, Binary | Select):
            return self.variables[value.text]
        if value not in self._emitted:
            left, right = self.poly(value.left), self.poly(value.right)
            if isinstance(value, Select):
                result = self.builder.select(self.condition(value.condition), left, right)
            elif value.kind in ("min", "max"):
                result = call(self.builder, f"llvm.s{value.kind}.i64", I64, [left, right])
            else:
                result = self._divide(value, left, right)
            self._emitted[value] = result
        return self._emitted[value]

    def _divide(self, value: Binary, left: IrValue, right: IrValue) -> IrValue:
        builder, divisor = self.builder, value.right.constant
        if divisor and divisor & (divisor - 1) == 0:
            if value.kind == "div":
                return builder.ashr(left, I64(divisor.bit_length() - 1))
            return builder.and_(left, I64(divisor - 1))
        # Flipping the bits of a negative number before and after makes the division round down.
        sign = builder.ashr(left, I64(63))
        quotient = builder.xor(builder.udiv(builder.xor(left, sign), right), sign)
        return quotient if value.kind == "div" else builder.sub(left, builder.mul(quotient, right))

    def condition(self, value: Condition) -> IrValue:
        if value not in self._emitted:
            if isinstance(value, Compare):
                result = self._compare(value)
            else:
                assert isinstance(value, Junction)
                parts = [self.condition(each) for each in value.parts] or [I1(value.is_all)]
                result = reduce(self.builder.and_ if value.is_all else self.builder.or_, parts)
            self._emitted[value] = result
        return self._emitted[value]

    def _compare(self, value: Compare) -> IrValue:
        """Each side keeps its own terms, so that `i < n` stays what LLVM's loop passes look for."""
        terms = value.value.terms
        left = Poly(
            {monomial: factor for monomial, factor in terms.items() if monomial and factor > 0}
        )
        right, relation = left - value.value, value.relation
        if relation == ">=" and right.offset > 0:
            return self.builder.icmp_signed(">", self.poly(left), self.poly(right - 1))
        return self.builder.icmp_signed(relation, self.poly(left), self.poly(right))
