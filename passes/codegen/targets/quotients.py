"""Division without a branch, for recurrences that wait for each quotient.

PTX's own has a branch to a slow path, so no two overlap, and none shares its reciprocal. This one
refines the hardware's reciprocal, and then proves from the exact remainder that the result is the
nearest number. Only that proof matters for the bits, and nothing waits for it.
"""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I32, IrValue


@dataclass(frozen=True)
class _Format:
    suffix: str
    width: int
    digits: int
    least_dividend: int
    """The high word of 2**-900 or 2**-70. From there on, no remainder can underflow."""

    @property
    def exponent(self) -> int:
        """The mask of the exponent in the high word."""
        return (1 << 31) - (1 << self.digits - 1 - (self.width - 32))


_FORMATS = {"double": _Format("d", 64, 53, 123 << 20), "float": _Format("f", 32, 24, 57 << 23)}


def quick_quotient(
    builder: ir.IRBuilder, dividend: IrValue, divisor: IrValue
) -> tuple[IrValue, IrValue]:
    """Returns a quotient, and a word that is negative unless that is the correctly rounded one."""
    name = f"llvm.nvvm.rcp.approx.ftz.{_FORMATS[str(divisor.type)].suffix}"
    return refined(builder, dividend, divisor, types.call(builder, name, divisor.type, [divisor]))


def refined(
    builder: ir.IRBuilder, dividend: IrValue, divisor: IrValue, reciprocal: IrValue
) -> tuple[IrValue, IrValue]:
    """Returns the same from any guess at the reciprocal that has the divisor's sign."""
    type_, form = divisor.type, _FORMATS[str(divisor.type)]

    def call(name: str, *operands: IrValue) -> IrValue:
        return types.call(builder, f"llvm.{name}.{type_.intrinsic_name}", type_, operands)

    negated = builder.fneg(divisor)
    error = call("fma", negated, reciprocal, type_(1))
    reciprocal = call("fma", reciprocal, call("fma", error, error, error), reciprocal)
    rough = builder.fmul(dividend, reciprocal)
    quotient = call("fma", reciprocal, call("fma", negated, rough, dividend), rough)
    quotient = call("copysign", quotient, rough)  # A zero loses its sign in the sum.

    return quotient, _doubt(builder, form, dividend, divisor, quotient)


def _doubt(
    builder: ir.IRBuilder, form: _Format, dividend: IrValue, divisor: IrValue, quotient: IrValue
) -> IrValue:
    """Compares high words. With many predicates alive, ptxas would not overlap the divisions."""
    type_, whole = divisor.type, ir.IntType(form.width)

    def high(value: IrValue) -> IrValue:
        word = builder.lshr(builder.bitcast(value, whole), whole(form.width - 32))
        return builder.and_(builder.trunc(word, I32), I32((1 << 31) - 1))

    def integer(name: str, *operands: IrValue) -> IrValue:
        return types.call(builder, f"llvm.{name}.i32", I32, operands)

    # Half the distance to the next smaller number is a power of two, or zero near underflow.
    shrunk = builder.fmul(quotient, type_((1 - 2.0**-form.digits) * 2.0**-form.digits))
    half = builder.and_(builder.bitcast(shrunk, whole), whole(form.exponent << form.width - 32))
    bound = high(builder.fmul(divisor, builder.bitcast(half, type_)))
    bound = integer("smax", integer("smin", bound, I32(form.exponent)), I32(1))
    given = [builder.fneg(divisor), quotient, dividend]
    remainder = high(types.call(builder, f"llvm.fma.{type_.intrinsic_name}", type_, given))
    is_far = builder.sub(builder.sub(bound, I32(1)), remainder)

    size = high(dividend)
    if form.width > 32:
        low = builder.trunc(builder.bitcast(dividend, whole), I32)
        size = builder.or_(size, integer("umin", low, I32(1)))
    is_tiny = builder.and_(builder.sub(size, I32(form.least_dividend)), builder.neg(size))
    return builder.or_(is_far, is_tiny)
