"""The library calls of complex arithmetic, as expressions in real and imaginary parts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise.pairs import PAIR
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.model.expr import Constant, Expr, Op, constant

PRODUCT_PARTS = ("product.real", "product.imaginary")
"""These stay one operation until code is generated: nearly all of their work is never done."""
_SIGNATURES = {
    "@__muldc3": ("product", "{ double, double }", ["double"] * 4),
    "@__mulsc3": ("product", PAIR, ["float"] * 4),
    "@cexp": ("exp", "{ double, double }", ["double"] * 2),
    "@cexpf": ("exp", PAIR, ["float"] * 2),
    "@cabs": ("abs", "double", ["double"] * 2),
    "@cabsf": ("abs", "float", ["float"] * 2),
    "@carg": ("arg", "double", ["double"] * 2),
    "@cargf": ("arg", "float", ["float"] * 2),
}
_LARGEST_EXPONENT = {"float": 88, "double": 709}


def function(flow: ControlFlow, call: Instruction) -> tuple[str, tuple[Value, ...]] | None:
    """Our name for the complex function that a call computes, and its real arguments."""
    if call.opcode != "call" or call.parts.detail not in _SIGNATURES:
        return None
    name, result, expected = _SIGNATURES[call.parts.detail]
    parts = tuple(part for each in call.operands for part in _parts(flow, each))
    fits = call.parts.type == result and [each.type for each in parts] == expected
    return (name, parts) if fits else None


def _parts(flow: ControlFlow, value: Value) -> list[Value]:
    lanes: dict[int | None, Value] = {}
    source = flow.definitions.get(value.text)
    while value.type == PAIR and source and source.opcode == "insertelement":
        lanes.setdefault(source.operands[2].integer, source.operands[1])
        source = flow.definitions.get(source.operands[0].text)
    return [lanes[0], lanes[1]] if lanes.keys() == {0, 1} else [value]


def build(name: str, part: int, operands: tuple[Expr, ...]) -> Expr:
    """The real part (0) or the imaginary part (1) of a function's result."""
    if name == "product":
        return _call(PRODUCT_PARTS[part], *operands)
    if name == "exp":
        return _exponential(part, *operands)
    return _call("hypot", *operands) if name == "abs" else _call("atan2", *reversed(operands))


def product(node: Op) -> Expr:
    """One of `PRODUCT_PARTS`. C's Annex G keeps the product of an infinity from being NaN."""

    def multiplied(a: Expr, b: Expr, c: Expr, d: Expr) -> tuple[list[Expr], list[Expr]]:
        terms = [_op("fmul", *pair) for pair in ((a, c), (b, d), (a, d), (b, c))]
        return terms, [_op("fsub", *terms[:2]), _op("fadd", *terms[2:])]

    part, factors = PRODUCT_PARTS.index(node.detail), node.operands
    terms, plain = multiplied(*factors)
    is_lost = _op("and", *map(_is_nan, plain))
    is_infinite = _any([_is_infinite(each) for each in (*factors, *terms)])
    direction = multiplied(*_direction(factors[:2]), *_direction(factors[2:]))[1][part]
    recovered = _op("fmul", _infinity(node.type), direction)
    return _select(_op("and", is_lost, is_infinite), recovered, plain[part])


def _direction(number: Sequence[Expr]) -> list[Expr]:
    """Where a number points: with 1 for its infinite parts, and 0 for NaNs."""
    zero, one = (constant(number[0].type, each) for each in (0, 1))
    is_infinite = _any([_is_infinite(each) for each in number])
    return [
        _select(
            is_infinite,
            _call("copysign", _select(_is_infinite(each), one, zero), each),
            _select(_is_nan(each), zero, each),
        )
        for each in number
    ]


def _exponential(part: int, x: Expr, y: Expr) -> Expr:
    zero, one, two = (constant(x.type, each) for each in (0, 1, 2))
    # The product may be finite where exp(x) is not.
    is_large = _compare("ogt", x, constant(x.type, _LARGEST_EXPONENT[x.type]))
    size = _call("exp", _select(is_large, _op("fdiv", x, two), x))
    turned = _op("fmul", size, _call(("cos", "sin")[part], y))
    result = _op("fmul", turned, _select(is_large, size, one))
    if part:
        result = _select(_compare("oeq", y, zero), y, result)
    limit = _select(_compare("olt", x, zero), zero, result if part else x)
    return _select(_op("and", _is_infinite(x), _is_nan(result)), limit, result)


def _op(opcode: str, left: Expr, right: Expr) -> Expr:
    return Op(left.type, (left, right), opcode)


def _call(name: str, *operands: Expr) -> Expr:
    return Op(operands[0].type, operands, "call", name)


def _select(test: Expr, left: Expr, right: Expr) -> Expr:
    return Op(left.type, (test, left, right), "select")


def _compare(predicate: str, left: Expr, right: Expr) -> Expr:
    return Op("i1", (left, right), "fcmp", predicate)


def _any(tests: Sequence[Expr]) -> Expr:
    return reduce(lambda one, other: _op("or", one, other), tests)


def _infinity(type_: str) -> Expr:
    return Constant(type_, (), "0x7FF0000000000000")


def _is_nan(value: Expr) -> Expr:
    return _compare("uno", value, value)


def _is_infinite(value: Expr) -> Expr:
    return _compare("oeq", _call("fabs", value), _infinity(value.type))
