"""Intrinsics that kernels lack, spelled in plain operations that give the same bits."""

from __future__ import annotations

import math
import struct
from functools import reduce

from passes.ir import syntax
from passes.model.expr import Choice, Constant, Expr, Op, constant

_FRACTION_BITS = {"float": 23, "double": 52}


def _op(opcode: str, left: Expr, right: Expr | int) -> Op:
    other = constant(left.type, right) if isinstance(right, int) else right
    return Op(left.type, (left, other), opcode)


def _icmp(predicate: str, left: Expr, right: Expr | int) -> Op:
    return Op("i1", _op("icmp", left, right).operands, "icmp", predicate)


def integer_power(base: Expr, exponent: Constant) -> Expr:
    """`llvm.powi`: squares and multiplies from the lowest bit up, as the host's code does."""
    count, factors = abs(int(exponent.text)), []
    while count:
        if count & 1:
            factors.append(base)
        base, count = _op("fmul", base, base), count >> 1
    one = constant(base.type, 1)
    result = reduce(lambda a, b: _op("fmul", a, b), factors or [one])
    return _op("fdiv", one, result) if int(exponent.text) < 0 else result


def saturating_conversion(opcode: str, type_: str, value: Expr) -> Expr:
    """`llvm.fptosi.sat` and `llvm.fptoui.sat`, as in Fortran's `int` and Rust's `as`."""
    limit = 1 << (syntax.bits(type_) - (opcode == "fptosi"))
    lowest, highest = (-limit, limit - 1) if opcode == "fptosi" else (0, -1)
    result: Expr = Op(type_, (value,), opcode)
    for predicate, bound, end in (("ole", lowest, lowest), ("oge", limit, highest), ("uno", 0, 0)):
        test = Op("i1", (value, constant(value.type, bound)), "fcmp", predicate)
        result = Op(type_, (test, constant(type_, end), result), "select")
    return result


def simplified_power(base: Expr, exponent: Expr, *, sets_errno: bool) -> Expr | None:
    """Returns what LLVM makes of `pow` with a constant argument, where that may round otherwise."""
    type_, power, radix = base.type, _number(exponent), _number(base)
    if power in (2, -1):
        return integer_power(base, Constant("i32", (), str(int(power))))
    if power == 0.5 and not sets_errno:
        root = Op(type_, (Op(type_, (base,), "call", "sqrt"),), "call", "fabs")
        infinity, negative = (Constant(type_, (), f"0x{each}FF0{'0' * 12}") for each in "7F")
        return Op(type_, (Op("i1", (base, negative), "fcmp", "oeq"), infinity, root), "select")
    if radix == 10:
        return Op(type_, (exponent,), "call", "exp10")
    if radix is None or radix == 1 or math.frexp(radix)[0] != 0.5:
        return None
    if radix == 2 and isinstance(exponent, Op) and exponent.opcode.endswith("itofp"):
        return None  # The result is exact either way.
    scaled = _op("fmul", exponent, math.frexp(radix)[1] - 1)
    return Op(type_, (scaled,), "call", "exp2")


def _number(node: Expr) -> float | None:
    """Returns the value of a `float` or `double` constant."""
    if not isinstance(node, Constant) or node.type not in _FRACTION_BITS:
        return None
    is_bits = node.text.startswith("0x")
    return struct.unpack(">d", int(node.text, 16).to_bytes(8))[0] if is_bits else float(node.text)


def three_way(name: str, type_: str, left: Expr, right: Expr) -> Expr:
    """`llvm.scmp` and `llvm.ucmp`."""
    above, below = (Op(type_, (_icmp(name[0] + p, left, right),), "zext") for p in ("gt", "lt"))
    return _op("sub", above, below)


def is_class(value: Expr, mask: Constant) -> Expr:
    """`llvm.is.fpclass`. Each class is a range of bit patterns."""
    width = 32 if value.type == "float" else 64
    normal, sign = 1 << _FRACTION_BITS[value.type], 1 << (width - 1)
    infinity = sign - normal
    quiet = infinity + normal // 2
    pattern = Op(f"i{width}", (value,), "bitcast")
    size = _op("and", pattern, sign - 1)
    positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    classes = [
        (size, infinity + 1, quiet),
        (size, quiet, sign),
        *((pattern, low - sign, high - sign) for low, high in reversed(positive)),
        *((pattern, low, high) for low, high in positive),
    ]
    result: Expr = constant("i1", 0)
    for bit, (bits, low, high) in enumerate(classes):
        if int(mask.text) >> bit & 1:
            result = _op("or", result, _icmp("ult", _op("sub", bits, low), high - low))
    return result


def overflows(name: str, left: Expr, right: Expr) -> Expr:
    """The flag of `llvm.sadd.with.overflow` and its kin. `name` is `sadd`, `umul`..."""
    is_signed, opcode, bits = name[0] == "s", name[1:], syntax.bits(left.type)
    result = _op(opcode, left, right)
    if opcode == "mul" and bits <= 32:
        wide = [Op("i64", (x,), "sext" if is_signed else "zext") for x in (left, right, result)]
        return _icmp("ne", _op("mul", wide[0], wide[1]), wide[2])
    if opcode == "mul":
        differs: Expr = _icmp("ne", _op(name[0] + "div", result, left), right)
        if is_signed:
            is_lowest = _icmp("eq", right, -(1 << (bits - 1)))
            differs = Choice("i1", (_icmp("eq", left, -1), is_lowest, differs))
        return Choice("i1", (_icmp("eq", left, 0), constant("i1", 0), differs))
    if not is_signed:
        return _icmp("ult", result, left) if opcode == "add" else _icmp("ult", left, right)
    should_fall = _icmp("slt" if opcode == "add" else "sgt", right, 0)
    return _op("xor", _icmp("slt", result, left), should_fall)
