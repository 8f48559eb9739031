"""The PTX instructions that libdevice uses, written out for the CPU.

An `approx` instruction gives the correctly rounded result here. The hardware's tables are not
published, so a function that ends in one may still differ from the GPU's in its last bit or two.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I32, I64, IrType, IrValue

_FLOAT, _DOUBLE = ir.FloatType(), ir.DoubleType()
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_INTRINSICS = {"ex2": "exp2", "lg2": "log2", "round": "rint"} | {
    name: name for name in ("fabs", "fma", "sqrt", "floor", "trunc")
}
_CONVERSIONS = {"f2i": "fptosi", "d2i": "fptosi", "d2ll": "fptosi", "f2ui": "fptoui"}


class UnknownInstructionError(Exception):
    """Its argument is the name of an instruction that has no version here."""


def define(function: ir.Function, instruction: str) -> None:
    """Writes the body for an instruction that is named as in PTX or after `llvm.nvvm.`."""
    builder = ir.IRBuilder(function.append_basic_block())
    name, *modes = instruction.split(".")
    operands, type_ = list(function.args), function.ftype.return_type
    if isinstance(type_, ir.LiteralStructType):
        builder.ret(_with_carry(builder, name, operands, type_))
        return
    if "ftz" in modes:
        operands = [_flushed(builder, each) for each in operands]
    result = _result(builder, name, modes, operands, type_)
    builder.ret(_flushed(builder, result) if "ftz" in modes else result)


def _intrinsic(builder: ir.IRBuilder, name: str, *operands: IrValue) -> IrValue:
    type_ = operands[0].type
    return types.call(builder, f"llvm.{name}.{type_.intrinsic_name}", type_, operands)


def _result(
    builder: ir.IRBuilder, name: str, modes: Sequence[str], operands: list[IrValue], type_: IrType
) -> IrValue:
    first = operands[0]
    if name == "d2i" and modes[0] in ("hi", "lo"):
        bits = builder.bitcast(first, I64)
        return builder.trunc(builder.lshr(bits, I64(32 * (modes[0] == "hi"))), I32)
    if name == "lohi":
        low, high = (builder.zext(each, I64) for each in operands)
        return builder.bitcast(builder.or_(low, builder.shl(high, I64(32))), _DOUBLE)
    if name in _CONVERSIONS and modes[0] in ("rn", "rz"):
        whole = _intrinsic(builder, "rint", first) if modes[0] == "rn" else first
        intrinsic = f"llvm.{_CONVERSIONS[name]}.sat.{type_}.{first.type.intrinsic_name}"
        return types.call(builder, intrinsic, type_, [whole])
    if name == "saturate":
        return _intrinsic(
            builder, "minnum", _intrinsic(builder, "maxnum", first, type_(0)), type_(1)
        )
    if name == "setp" and modes[0] == "equ":
        return builder.select(builder.fcmp_unordered("==", *operands[:2]), *operands[2:])
    if name in ("rcp", "rsqrt"):
        return _reciprocal(builder, name, first, is_coarse=type_ == _DOUBLE and "ftz" in modes)
    if name in ("add", "fma") and type_ == _FLOAT and modes[0] in ("rm", "rz"):
        return _rounded_down(builder, operands, towards_zero=modes[0] == "rz")
    if not {"rm", "rz", "rp"}.isdisjoint(modes) or name not in _ARITHMETIC | _INTRINSICS:
        raise UnknownInstructionError(".".join([name, *modes]))
    if name in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[name])(*operands)
    return _intrinsic(builder, _INTRINSICS[name], *operands)


def _flushed(builder: ir.IRBuilder, value: IrValue) -> IrValue:
    least = value.type(2.0**-126 if value.type == _FLOAT else 2.0**-1022)
    is_subnormal = builder.fcmp_ordered("<", _intrinsic(builder, "fabs", value), least)
    return builder.select(is_subnormal, builder.fmul(value, value.type(0)), value)


def _reciprocal(builder: ir.IRBuilder, name: str, value: IrValue, *, is_coarse: bool) -> IrValue:
    """The coarse instructions read and write only the upper half of a double."""

    def cut(number: IrValue) -> IrValue:
        upper = builder.and_(builder.bitcast(number, I64), I64(-1 << 32))
        return builder.bitcast(upper, _DOUBLE) if is_coarse else number

    wide = cut(builder.fpext(value, _DOUBLE))
    result = builder.fdiv(
        _DOUBLE(1), _intrinsic(builder, "sqrt", wide) if name == "rsqrt" else wide
    )
    return builder.fptrunc(cut(result), value.type)


def _rounded_down(
    builder: ir.IRBuilder, operands: Sequence[IrValue], *, towards_zero: bool
) -> IrValue:
    """Rounds to nearest, and steps back where the exact error shows that this went too far."""
    *factors, addend = (builder.fpext(each, _DOUBLE) for each in operands)
    product = builder.fmul(*factors) if len(factors) == 2 else factors[0]
    total = builder.fadd(product, addend)
    part = builder.fsub(total, product)
    lost = builder.fadd(
        builder.fsub(product, builder.fsub(total, part)), builder.fsub(addend, part)
    )
    nearest = builder.fptrunc(total, _FLOAT)
    error = builder.fadd(builder.fsub(total, builder.fpext(nearest, _DOUBLE)), lost)
    bits = builder.bitcast(nearest, I32)
    is_negative = builder.icmp_signed("<", bits, I32(0))
    is_above, is_below = (builder.fcmp_ordered(each, error, _DOUBLE(0)) for each in "<>")
    if towards_zero:
        goes_back, step = builder.select(is_negative, is_below, is_above), I32(-1)
    else:
        goes_back, step = is_above, builder.select(is_negative, I32(1), I32(-1))
    return builder.bitcast(builder.select(goes_back, builder.add(bits, step), bits), _FLOAT)


def _with_carry(
    builder: ir.IRBuilder, name: str, operands: Sequence[IrValue], pair: IrType
) -> IrValue:
    """Does arithmetic on numbers of two words, which come and go with the low word first."""
    word = operands[0].type
    wide = ir.IntType(2 * word.width)
    words = [builder.zext(each, wide) for each in operands]

    def joined(at: int) -> IrValue:
        return builder.or_(words[at], builder.shl(words[at + 1], wide(word.width)))

    ways: dict[str, Callable[[], IrValue]] = {
        "add": lambda: builder.add(joined(0), joined(2)),
        "sub": lambda: builder.sub(joined(0), joined(2)),
        "mul": lambda: builder.mul(*words),
        "mad": lambda: builder.add(builder.mul(*words[:2]), words[2]),
    }
    if name not in ways:
        raise UnknownInstructionError(name)
    value, result = ways[name](), pair(ir.Undefined)
    for index, half in enumerate((value, builder.lshr(value, wide(word.width)))):
        result = builder.insert_value(result, builder.trunc(half, word), index)
    return result
