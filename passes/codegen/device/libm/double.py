"""`exp`, `log` and `pow` for doubles. Each takes a point from a table, then a short polynomial."""

from __future__ import annotations

from math import inf

from passes.codegen.device.libm import constants, powers
from passes.codegen.device.libm.builder import Body, Real, Word, fma
from passes.codegen.types import I32

_ROUNDER = 1.5 * 2**52
"""Adding this to a small number leaves the nearest integer in the low bits."""
_LOG_START, _POW_START = 0x3FE6_0000_0000_0000, 0x3FE6_9555_0000_0000
"""The bits of the number, near the square root of 1/2, at which each table starts."""
_NEAR_ONE = 0x3FEE_0000_0000_0000, 0x3FF1_0900_0000_0000


def exp(body: Body, x: Real) -> Real:
    return _exp(body, x, None)


def _exp(body: Body, x: Real, x_low: Real | None) -> Real:
    """Computes e^(x + x_low) as 2^(k/128) * e^r, where r is at most ln(2)/256."""
    rounded = fma(x, constants.EXP_STEPS_PER_UNIT, _ROUNDER)
    k, steps = rounded.bits, rounded - _ROUNDER
    r = fma(steps, -constants.EXP_STEP_LOW, fma(steps, -constants.EXP_STEP_HIGH, x))
    r = r + x_low if x_low else r
    correction, root = body.row("exp_table", constants.EXP_TABLE, k & 127)
    scale, r2 = root + (k << 45), r * r
    c2, c3, c4, c5 = constants.EXP_POLYNOMIAL
    excess = fma(r2 * r2, fma(r, c5, c4), fma(r2, fma(r, c3, c2), correction.as_real + r))

    def extreme() -> list[Real]:
        smaller = (scale - (1009 << 52)).as_real
        large = fma(smaller, excess, smaller) * 2.0**1009
        result = large.unless(x < 0, _near_underflow((scale + (1022 << 52)).as_real, excess))
        return [result.unless(~(abs(x) < 1024), (x + inf).unless(x < 0, 0))]

    return body.rarely(~(abs(x) < 512), extreme, [fma(scale.as_real, excess, scale.as_real)])[0]


def _near_underflow(scale: Real, excess: Real) -> Real:
    """Computes scale * (1 + excess) / 2^1022. Adding 1 rounds a subnormal result only once."""
    product = scale * excess
    total = scale + product
    high = total + 1
    low = (total.like(1) - high + total) + (scale - total + product)
    return total.unless(total < 1, high + low - 1) * 2.0**-1022


def log(body: Body, x: Real) -> Real:
    def of_pattern(pattern: Word) -> Real:
        k, index, z = _split(pattern, _LOG_START)
        inverse, point = (
            each.as_real for each in body.row("log_table", constants.LOG_TABLE, index)
        )
        r = fma(z, inverse, -1)
        coarse = fma(k, constants.LN2_HIGH, point)
        high, r2 = coarse + r, r * r
        low = fma(k, constants.LN2_LOW, coarse - high + r)
        c2, c3, c4, c5, c6 = constants.LOG_POLYNOMIAL
        return fma(r * r2, fma(r2, fma(r, c6, c5), fma(r, c4, c3)), fma(r2, c2, low)) + high

    body.leave_if(x.bits.is_within(*_NEAR_ONE), lambda: _log_near_one(x - 1))
    return powers.logarithm(body, x, of_pattern)


def _log_near_one(r: Real) -> Real:
    """Computes log(1 + r) by a longer series, whose first two terms are taken in two parts."""
    c = constants.LOG_NEAR_ONE_POLYNOMIAL
    r2 = r * r
    r3 = r * r2
    series = r.like(c[9])
    for first in (6, 3, 0):
        series = fma(series, r3, fma(r2, c[first + 2], fma(r, c[first + 1], c[first])))
    r_high = fma(-r, 2.0**27, fma(r, 2.0**27, r))
    square = r_high * r_high
    high = fma(square, -0.5, r)
    low = fma((r - r_high) * -0.5, r_high + r, fma(square, -0.5, r - high))
    return fma(r3, series, low) + high


def power(body: Body, x: Real, y: Real) -> Real:
    def magnitude(pattern: Word) -> Real:
        high, low = _long_log(body, pattern)
        product = y * high
        return _exp(body, product, fma(y, low, fma(y, high, -product)))

    return powers.power(body, x, y, magnitude)


def _long_log(body: Body, pattern: Word) -> tuple[Real, Real]:
    """Returns a logarithm as the sum of two doubles."""
    k, index, z = _split(pattern, _POW_START)
    row = body.row("pow_table", constants.POW_TABLE, index)
    inverse, point, point_low = (each.as_real for each in row)
    r = fma(z, inverse, -1)
    coarse = fma(k, constants.LN2_HIGH, point)
    linear, half = coarse + r, r * -0.5
    square = r * half
    high = linear + square
    errors = fma(k, constants.LN2_LOW, point_low) + (coarse - linear + r)
    errors = errors + fma(half, r, -square) + (linear - high + square)
    c3, c4, c5, c6, c7, c8 = constants.POW_POLYNOMIAL
    series = fma(square, fma(square, fma(r, c8, c7), fma(r, c6, c5)), fma(r, c4, c3))
    low = fma(r * square, series, errors)
    total = high + low
    return total, high - total + low


def _split(pattern: Word, start: int) -> tuple[Real, Word, Real]:
    """Writes a number as 2^k * z, with z in a table's range. Returns k, z's row, and z."""
    distance = pattern - start
    k = distance.shifted_with_sign(52)
    return k.resized(I32).converted(), distance >> 45 & 127, (pattern - (k << 52)).as_real
