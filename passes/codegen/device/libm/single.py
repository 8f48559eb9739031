"""The functions for floats. They compute with doubles, and round once at the end."""

from __future__ import annotations

from math import inf, nan, pi

from passes.codegen.device.libm import constants, powers
from passes.codegen.device.libm.builder import Body, Real, Word, fma
from passes.codegen.types import I32, I64

_ROUNDER = 1.5 * 2**52
_LOG_START = 0x3F33_0000
_LEAST = 2.0**-149


def exp(body: Body, x: Real) -> Real:
    overflows, vanishes, is_least = constants.EXPF_LIMITS
    wide, per_unit = x.widened(), constants.EXP_STEPS_PER_UNIT / 4
    rounded = fma(wide, per_unit, _ROUNDER)
    result = _exp2(body, rounded.bits, fma(wide, per_unit, -(rounded - _ROUNDER)), 1 / 32)

    def extreme() -> list[Real]:
        return [
            result.unless(x < is_least, _LEAST).unless(x < vanishes, 0).unless(x > overflows, inf)
        ]

    return body.rarely(abs(x) > 88, extreme, [result])[0]


def _exp2(body: Body, k: Word, r: Real, unit: float) -> Real:
    """Computes 2^(k/32 + r * unit)."""
    (root,) = body.row("expf_table", [each[1:] for each in constants.EXP_TABLE[::4]], k & 31)
    c1, c2, c3 = (c * unit**n for n, c in enumerate(constants.EXP2F_POLYNOMIAL, 1))
    return (fma(fma(r, c3, c2), r * r, fma(r, c1, 1)) * (root + (k << 47)).as_real).narrowed()


def log(body: Body, x: Real) -> Real:
    def of_pattern(pattern: Word) -> Real:
        k, point, r = _reduced(body, pattern, "logf_table", constants.LOGF_TABLE)
        c2, c3, c4 = constants.LOGF_POLYNOMIAL
        r2 = r * r
        return fma(fma(r2, c4, fma(r, c3, c2)), r2, fma(k, constants.LN2, point) + r).narrowed()

    return powers.logarithm(body, x, of_pattern)


def power(body: Body, x: Real, y: Real) -> Real:
    def magnitude(pattern: Word) -> Real:
        k, point, r = _reduced(body, pattern, "powf_table", constants.POWF_TABLE)
        c1, c2, c3, c4, c5 = constants.POWF_POLYNOMIAL
        r2 = r * r
        log2 = fma(fma(r, c5, c4), r2 * r2, fma(fma(r, c3, c2), r2, fma(r, c1, point + k)))
        exponent = y.widened() * log2
        rounded = exponent + _ROUNDER / 32
        result = _exp2(body, rounded.bits, exponent - (rounded - _ROUNDER / 32), 1)

        def extreme() -> list[Real]:
            small = result.unless(exponent < -149, _LEAST).unless(exponent <= -150, 0)
            return [small.unless(exponent > constants.POWF_LIMIT, inf)]

        return body.rarely(abs(exponent) > 126, extreme, [result])[0]

    return powers.power(body, x, y, magnitude)


def _reduced(
    body: Body, pattern: Word, name: str, table: constants.Table
) -> tuple[Real, Real, Real]:
    """Writes a number as 2^k * c * (1 + r). Returns k, the table's logarithm of c, and r."""
    distance = pattern - _LOG_START
    k = distance.shifted_with_sign(23)
    inverse, point = (each.as_real for each in body.row(name, table, distance >> 19 & 15))
    return k.converted(), point, fma((pattern - (k << 23)).as_real.widened(), inverse, -1)


def sin(body: Body, x: Real) -> Real:
    return _sine(body, x, 0).unless(x.equals(0), x)


def cos(body: Body, x: Real) -> Real:
    return _sine(body, x, 1)


def _sine(body: Body, x: Real, phase: int) -> Real:
    """Computes sin(x + phase * pi/2)."""
    wide = x.widened()
    near = wide.unless(~(abs(x) < 120), 0)
    turns = ((near * (2 / pi * 2**24)).truncated() + (1 << 23)).shifted_with_sign(24)

    def far() -> list[Word]:
        body.leave_if(~(abs(x) < inf), lambda: x.like(nan))
        count, rest = _far_reduction(body, x.bits)
        sign = x.bits.shifted_with_sign(31)
        return [(count ^ sign) - sign, rest.unless(x < 0, -rest).bits]

    usual = [turns, fma(-turns.converted(), pi / 2, wide).bits]
    turns, rest = body.rarely(~(abs(x) < 120), far, usual)
    quadrant, r = turns + phase, rest.as_real
    s3, s5, s7 = constants.SINF_POLYNOMIAL
    c2, c4, c6, c8 = constants.COSF_POLYNOMIAL
    r2 = r * r
    r3, r4 = r * r2, r2 * r2
    sine = fma(r3 * r2, fma(r2, s7, s5), fma(r3, s3, r))
    cosine = fma(r4 * r2, fma(r2, c8, c6), fma(r4, c4, fma(r2, c2, 1)))
    size = cosine.unless((quadrant & 1).equals(0), sine).narrowed()
    return (size.bits ^ (quadrant & 2) << 30).as_real


def _far_reduction(body: Body, pattern: Word) -> tuple[Word, Real]:
    """Returns the quarter turns in a large float's magnitude, modulo 4, and the angle left over.

    The mantissa is multiplied by the 96 bits of 2/pi that matter at its exponent.
    """
    windows = [constants.TWO_OVER_PI >> 184 - 8 * byte & 0xFFFF_FFFF for byte in range(24)]
    rows = [windows[first : first + 9 : 4] for first in range(16)]
    high, middle, low = body.row("two_over_pi", rows, pattern >> 26 & 15)
    mantissa = ((pattern & 0x7F_FFFF | 0x80_0000) << (pattern >> 23 & 7)).resized(I64)
    fraction = (mantissa * high << 32) + mantissa * middle + (mantissa * low >> 32)
    count = fraction + (1 << 61) >> 62
    return count.resized(I32), (fraction - (count << 62)).converted() * (pi / 2**63)


def hypot(body: Body, x: Real, y: Real) -> Real:
    a, b = x.widened(), y.widened()
    result = fma(a, a, b * b).call("sqrt").narrowed()
    is_infinite = abs(x).equals(inf) | abs(y).equals(inf)
    return result.unless(is_infinite & ~(powers.is_signalling(x) | powers.is_signalling(y)), inf)
