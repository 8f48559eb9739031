"""Polynomials and conditions as LLVM arithmetic: 32-bit where that is exact, or else 64-bit."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from llvmlite import ir

from passes.algebra.magnitudes import UNKNOWN, magnitude, of_counter
from passes.algebra.poly import (
    Atom,
    Binary,
    Compare,
    Condition,
    Junction,
    Monomial,
    Poly,
    Select,
    poly,
    var,
)
from passes.codegen.types import I1, I32, I64, IrType, IrValue, call


class Indices:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self.variables: dict[str, IrValue] = {}
        self.overflow: IrValue | None = None
        """While this is set, arithmetic is checked, and it tells whether any has overflowed."""
        self.magnitudes: dict[str, int] = {}
        self.narrows = False
        """Whether 32-bit arithmetic is worth having."""
        self._emitted: dict[tuple[Poly | Atom | Condition, int], IrValue] = {}
        self._bounds: dict[Atom, int] = {}
        self._unrolled: frozenset[str] = frozenset()
        """Counters that will be constants once LLVM has written their loops out."""
        self._expansions: dict[str, Poly] = {}
        """The variables that depend on those counters. Keeping the two parts of each apart lets
        all the iterations share the arithmetic on the other part."""
        self._reciprocals: dict[Poly, IrValue] = {}
        self._fresh = (f"_{number}_" for number in itertools.count())

    def define(self, name: str, value: IrValue, bound: int = UNKNOWN) -> None:
        if name in self.variables:
            self._bounds = {}
            self._emitted = {k: v for k, v in self._emitted.items() if name not in k[0].names}
        self.variables[name], self.magnitudes[name] = value, bound
        self._expansions.pop(name, None)

    def define_unrolled(self, name: str, counter: IrValue, bound: int) -> None:
        self._expansions[name] = self._anonymous(counter, bound)
        self._unrolled |= self._expansions[name].names

    def prepare_division(self, name: str) -> None:
        """Makes 32-bit divisions by a positive variable into products, which LLVM may hoist."""
        if name in self.variables:
            quotient = self.builder.udiv(I64(-1 << 63), self.poly(var(name)))
            self._reciprocals[var(name)] = self.builder.add(quotient, I64(1))

    def let(self, name: str, value: Poly) -> None:
        rest, unrolled = self.split(value)
        if unrolled == 0 or not unrolled.names <= self._unrolled:
            self.define(name, self.poly(value), self.magnitude(value))
        else:
            self._expansions[name] = (
                self._anonymous(self.poly(rest), self.magnitude(rest)) + unrolled
            )

    def _anonymous(self, value: IrValue, bound: int) -> Poly:
        self.define(name := next(self._fresh), value, bound)
        return var(name)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that does not dominate what follows it."""
        saved = dict(self.variables), dict(self._emitted), dict(self._expansions)
        magnitudes, bounds = dict(self.magnitudes), dict(self._bounds)
        yield
        self.variables, self._emitted, self._expansions = saved
        self.magnitudes, self._bounds = magnitudes, bounds

    def split(self, value: Poly) -> tuple[Poly, Poly]:
        """The terms that are the same in all iterations of the unrolled loops, and the others."""
        value = self.expanded(value)
        if not self._unrolled:
            return value, poly(0)
        unrolled = Poly({
            monomial: factor
            for monomial, factor in value.terms.items()
            if any(each.names & self._unrolled for each in monomial)
        })  # fmt: skip
        return value - unrolled, unrolled

    def expanded(self, value: Poly) -> Poly:
        return value.substitute(self._expansions)

    def magnitude(self, value: Poly) -> int:
        return magnitude(self.expanded(value), self.magnitudes)

    def counter_magnitude(self, name: str, first: Poly, condition: Condition, step: Poly) -> int:
        outer = {key: value for key, value in self._expansions.items() if key != name}
        first, condition = first.substitute(outer), condition.substitute(outer)
        return of_counter(name, first, condition, step.substitute(outer), self.magnitudes)

    def type_for(self, *bounds: int) -> IrType:
        return I32 if self.narrows and max(bounds) < 1 << 31 else I64

    def _common_type(self, *values: Poly) -> IrType:
        return self.type_for(*map(self.magnitude, values)) if self.narrows else I64

    def _cast(self, value: IrValue, type_: IrType) -> IrValue:
        return (self.builder.sext if type_.width == 64 else self.builder.trunc)(value, type_)

    def poly(self, value: Poly, type_: IrType = I64) -> IrValue:
        value = self.expanded(value)
        if value.constant is not None:
            return self._number(value.offset, type_)
        if (found := self._emitted.get((value, type_.width))) is None:
            own = self._common_type(value)
            result = self._sum(value, own) if own is type_ else self.poly(value, own)
            found = self._emitted[value, type_.width] = self._cast(result, type_)
        return found

    def _sum(self, value: Poly, type_: IrType) -> IrValue:
        total, is_safe = None, self.overflow is not None and self._bound(value) < UNKNOWN
        for monomial, factor in sorted(
            value.terms.items(), key=lambda term: (not term[0], term[1] < 0)
        ):
            subtracts = total is not None and factor < 0
            term = self._term(monomial, -factor if subtracts else factor, type_)
            operation = "sub" if subtracts else "add"
            total = term if total is None else self._arithmetic(operation, total, term, is_safe)
        return total

    def _term(self, monomial: Monomial, factor: int, type_: IrType) -> IrValue:
        """A guard's checked products are costly to compile, so its sums share them."""
        key = None if self.overflow is None else (Poly({monomial: factor}), -type_.width)
        if key and key in self._emitted:
            return self._emitted[key]
        parts = [self._cast(self._atom(each), type_) for each in monomial]
        if factor != 1 or not parts:
            parts.append(self._number(factor, type_))
        is_safe = key is not None and len(parts) > 1 and self._bound(key[0]) < UNKNOWN
        term = reduce(lambda a, b: self._arithmetic("mul", a, b, is_safe), parts)
        if key:
            self._emitted[key] = term
        return term

    def _bound(self, value: Poly) -> int:
        """Returns a `magnitude`, remembering each atom's, since a guard's are deeply nested."""
        result = 0
        for monomial, factor in value.terms.items():
            term = abs(factor)
            for each in monomial:
                if each not in self._bounds:
                    self._bounds[each] = max(1, self._bound_of_atom(each))
                term *= self._bounds[each]
            result += term
        return result

    def _bound_of_atom(self, value: Atom) -> int:
        if isinstance(value, Binary | Select):
            return min(max(self._bound(value.left), self._bound(value.right)) + 1, UNKNOWN)
        return self.magnitudes.get(value.text, UNKNOWN)

    def _number(self, value: int, type_: IrType) -> IrValue:
        wrapped = (value + (1 << 63)) % (1 << 64) - (1 << 63)
        if wrapped != value and self.overflow is not None:
            self.overflow = I1(1)
        return type_(wrapped)

    def _arithmetic(self, operation: str, left: IrValue, right: IrValue, is_safe: bool) -> IrValue:
        if self.overflow is None or is_safe:
            return getattr(self.builder, operation)(left, right, flags=["nsw"] * (left.type == I32))
        pair = getattr(self.builder, f"s{operation}_with_overflow")(left, right)
        self.overflow = self.builder.or_(self.overflow, self.builder.extract_value(pair, 1))
        return self.builder.extract_value(pair, 0)

    def _atom(self, value: Atom) -> IrValue:
        """Emits the value in whichever type suits it."""
        if not isinstance(value, Binary | Select):
            return self.variables[value.text]
        if (value, 0) not in self._emitted:
            type_ = self._common_type(value.left, value.right)
            left, right = self.poly(value.left, type_), self.poly(value.right, type_)
            if isinstance(value, Select):
                result = self.builder.select(self.condition(value.condition), left, right)
            elif value.kind in ("min", "max"):
                result = call(self.builder, f"llvm.s{value.kind}.{type_}", type_, [left, right])
            else:
                result = self._divide(value, left, right)
            self._emitted[value, 0] = result
        return self._emitted[value, 0]

    def _divide(self, value: Binary, left: IrValue, right: IrValue) -> IrValue:
        builder, divisor, type_ = self.builder, value.right.constant, left.type
        if divisor and divisor & (divisor - 1) == 0:
            if value.kind == "div":
                return builder.ashr(left, type_(divisor.bit_length() - 1))
            return builder.and_(left, type_(divisor - 1))
        # Flipping the bits of a negative number before and after makes the division round down.
        sign = builder.ashr(left, type_(type_.width - 1))
        size, reciprocal = builder.xor(left, sign), self._reciprocals.get(value.right)
        is_prepared = reciprocal is not None and type_ == I32
        quotient = self._scaled(size, reciprocal) if is_prepared else builder.udiv(size, right)
        quotient = builder.xor(quotient, sign)
        return quotient if value.kind == "div" else builder.sub(left, builder.mul(quotient, right))

    def _scaled(self, number: IrValue, reciprocal: IrValue) -> IrValue:
        """Returns `number * reciprocal >> 63`. Below 2**31, that is the exact quotient."""
        builder, wide = self.builder, self.builder.zext(number, I64)
        low = builder.mul(wide, builder.and_(reciprocal, I64((1 << 32) - 1)))
        high = builder.mul(wide, builder.lshr(reciprocal, I64(32)))
        total = builder.add(high, builder.lshr(low, I64(32)))
        return builder.trunc(builder.lshr(total, I64(31)), I32)

    def condition(self, value: Condition) -> IrValue:
        if self._expansions and not self._expansions.keys().isdisjoint(value.names):
            value = value.substitute(self._expansions)
        if (value, 1) not in self._emitted:
            if isinstance(value, Compare):
                result = self._compare(value)
            else:
                assert isinstance(value, Junction)
                parts = [self.condition(each) for each in value.parts] or [I1(value.is_all)]
                result = reduce(self.builder.and_ if value.is_all else self.builder.or_, parts)
            self._emitted[value, 1] = result
        return self._emitted[value, 1]

    def _compare(self, value: Compare) -> IrValue:
        """Each side keeps its own terms, so that `i < n` stays what LLVM's loop passes look for.

        In an unrolled loop, one side is what the iterations share, and the other a constant.
        """
        rest, unrolled = self.split(value.value)
        left = rest - rest.offset
        if unrolled == 0:
            left = Poly({each: factor for each, factor in left.terms.items() if factor > 0})
        right, relation = left - value.value, str(value.relation)
        if relation == ">=" and right.offset > 0:
            right, relation = right - 1, ">"
        type_ = self._common_type(left, right)
        return self.builder.icmp_signed(relation, self.poly(left, type_), self.poly(right, type_))
