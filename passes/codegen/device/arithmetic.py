"""The operations on which processors disagree, written out so that kernels follow the host.

LLVM leaves their results open for some operands. Each is spelled here with operations that are
fully defined, so the GPU and the emulator both give what the host's scalar instruction gives.
"""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I32, I64, IrType, IrValue
from passes.model.arithmetic import Arithmetic
from passes.model.expr import Op


def like_host(
    builder: ir.IRBuilder, host: Arithmetic, node: Op, operands: Sequence[IrValue]
) -> IrValue | None:
    """Returns None for an operation that is the same everywhere."""
    if node.opcode in ("shl", "lshr", "ashr"):
        return _shift(builder, node.opcode, *operands)
    if node.opcode in ("fptosi", "fptoui"):
        type_ = types.ir_type(node.type)
        convert = _x86_conversion if host.is_x86 else _saturating_conversion
        return builder.trunc(convert(builder, host, node.opcode, operands[0], type_.width), type_)
    if node.detail in ("minnum", "maxnum") and host.is_x86 and not node.may_reorder:
        first, second = operands
        wins = builder.fcmp_ordered("<" if node.detail == "minnum" else ">", second, first)
        wins = builder.or_(wins, builder.fcmp_unordered("uno", first, first))
        return builder.select(wins, second, first)
    return None


def _shift(builder: ir.IRBuilder, opcode: str, value: IrValue, count: IrValue) -> IrValue:
    """Only the low five bits of the count matter, or six for a 64-bit value."""
    wide = I64 if value.type.width > 32 else I32
    extended = (builder.sext if opcode == "ashr" else builder.zext)(value, wide)
    masked = builder.and_(builder.zext(count, wide), wide(wide.width - 1))
    return builder.trunc(getattr(builder, opcode)(extended, masked), value.type)


def _saturating_conversion(
    builder: ir.IRBuilder, _: Arithmetic, opcode: str, value: IrValue, width: int
) -> IrValue:
    type_ = I64 if width > 32 else I32
    name = f"llvm.{opcode if width >= 32 else 'fptosi'}.sat.{type_}.{value.type.intrinsic_name}"
    return types.call(builder, name, type_, [value])


def _x86_conversion(
    builder: ir.IRBuilder, host: Arithmetic, opcode: str, value: IrValue, width: int
) -> IrValue:
    type_ = I64 if width > 32 else I32
    if opcode == "fptosi" or width < 32:
        return _signed(builder, value, type_)
    if host.converts_unsigned:
        fits = builder.and_(
            builder.fcmp_ordered(">", value, value.type(-1)),
            builder.fcmp_ordered("<", value, value.type(2.0**width)),
        )
        return builder.select(fits, builder.fptoui(value, type_), type_(-1))
    low = _signed(builder, value, I64)
    if width == 32:
        return low
    high = _signed(builder, builder.fsub(value, value.type(2.0**63)), I64)
    return builder.or_(low, builder.and_(high, builder.ashr(low, I64(63))))


def _signed(builder: ir.IRBuilder, value: IrValue, type_: IrType) -> IrValue:
    """A NaN, or a number that is out of range, becomes the most negative integer."""
    size = types.call(builder, f"llvm.fabs.{value.type.intrinsic_name}", value.type, [value])
    fits = builder.fcmp_ordered("<", size, value.type(2.0 ** (type_.width - 1)))
    return builder.select(fits, builder.fptosi(value, type_), type_(-(1 << type_.width - 1)))
