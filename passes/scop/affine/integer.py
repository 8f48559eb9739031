"""An LLVM integer or address as a polynomial, with the conditions under which that is right."""

from __future__ import annotations

from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import TRUE, Condition, Poly, Substitution, poly
from passes.model.expr import Expr, Index, Op, Uniform


@dataclass(frozen=True)
class Integer:
    """A value that is congruent to `poly` (plus `base`, for a pointer) wherever `needs` hold."""

    poly: Poly
    bits: int
    is_signed: bool = False
    """Whether `poly` is exactly the signed value."""
    is_unsigned: bool = False
    needs: tuple[Condition, ...] = ()
    base: str | None = None

    def needing(self, *needs: Condition) -> Integer:
        kept = dict.fromkeys(need for need in (*self.needs, *needs) if need != TRUE)
        return replace(self, needs=tuple(kept))

    def substitute(self, values: Substitution) -> Integer:
        changed = replace(self, poly=self.poly.substitute(values), needs=())
        return changed.needing(*(need.substitute(values) for need in self.needs))

    def signed(self) -> Integer:
        half = 1 << (self.bits - 1)
        if self.is_signed:
            return self
        if self.poly.constant is not None:
            return literal((self.poly.offset + half) % (2 * half) - half, self.bits).needing(
                *self.needs
            )
        lowest = TRUE if self.is_unsigned else self.poly >= -half
        return replace(self, is_signed=True).needing(lowest, self.poly < half)

    def unsigned(self) -> Integer:
        limit = 1 << self.bits
        if self.is_unsigned:
            return self
        if self.poly.constant is not None:
            return literal(self.poly.offset % limit, self.bits).needing(*self.needs)
        highest = TRUE if self.is_signed else self.poly < limit
        return replace(self, is_unsigned=True).needing(self.poly >= 0, highest)

    def exact(self, *, signed: bool) -> Integer:
        return self.signed() if signed else self.unsigned()

    def expression(self, type_: str) -> Expr:
        if self.base is None:
            return Index(type_, (), self.poly)
        ends = Uniform("ptr", (), self.base), Index("i64", (), self.poly)
        return Op("ptr", ends, "getelementptr")


def literal(value: int, bits: int) -> Integer:
    return Integer(poly(value), bits, value < 1 << (bits - 1), value >= 0)


def merge(condition: Condition, left: Integer, right: Integer) -> Integer | None:
    """`condition ? left : right`."""
    if left.base != right.base:
        return None
    needs = [
        ~taken | need if need.is_affine else need
        for taken, side in ((condition, left), (~condition, right))
        for need in side.needs
    ]
    value = _select(condition, left.poly, right.poly)
    signed, unsigned = left.is_signed and right.is_signed, left.is_unsigned and right.is_unsigned
    return Integer(value, left.bits, signed, unsigned, (), left.base).needing(*needs)


def _select(condition: Condition, left: Poly, right: Poly) -> Poly:
    """Keeps strides out of a choice: `c ? i*m : m` is `(c ? i : 1) * m`."""
    factors = [each for side in (left, right) for each in (coefficients(side) or {}).values()]
    stride = next((each for each in factors if each.constant is None), None)
    if stride is None:
        return algebra.select(condition, left, right)
    name = stride.lead[0].text
    rests = [side.substitute({name: poly(0)}) for side in (left, right)]
    rows = [side.step(name) for side in (left, right)]
    if any(name in each.names for each in rows) or name not in stride.names:
        return algebra.select(condition, left, right)
    return _select(condition, *rows) * algebra.param(name) + _select(condition, *rests)
