"""The special cases that `pow` and `powf` share, and that `log` and `logf` share."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan

from passes.codegen.device.libm.builder import DOUBLE, Body, Real, Word


def logarithm(body: Body, x: Real, of_pattern: Callable[[Word], Real]) -> Real:
    """`of_pattern` takes the bits of a positive number, with a subnormal's exponent below zero."""

    def unusual() -> list[Word]:
        is_special = ~((x > 0) & (x < inf))
        body.leave_if(is_special, lambda: x.unless(x < 0, nan).unless(x.equals(0), -inf))
        return [_normalised(x)]

    return of_pattern(*body.rarely(~_is_positive_normal(x), unusual, [x.bits]))


def power(body: Body, x: Real, y: Real, magnitude: Callable[[Word], Real]) -> Real:
    """`magnitude` raises a positive number, given as for `logarithm`, to the power `y`."""

    def unusual() -> list[Word]:
        size, is_integer = abs(x), y.call("rint").equals(y)
        is_one = y.equals(0) | x.equals(1) | (size.equals(1) & abs(y).equals(inf))
        is_quiet = ~(is_signalling(x) | is_signalling(y))
        body.leave_if(is_one & is_quiet, lambda: x.like(1))
        has_no_root = (x < 0) & (size < inf) & ~is_integer
        body.leave_if(x.is_nan | y.is_nan | has_no_root, lambda: x.like(nan))
        is_odd = is_integer & ~(y * 0.5).call("rint").equals(y * 0.5)
        sign = x.like(0).unless(is_odd, x.like(0).call("copysign", x)).bits
        limit = x.like(inf).unless(x.equals(0) ^ (y < 0), 0)
        body.leave_if(x.equals(0) | size.equals(inf), lambda: (limit.bits | sign).as_real)
        return [
            *body.rarely(~_is_positive_normal(size), lambda: [_normalised(size)], [size.bits]),
            sign,
        ]

    is_usual = _is_positive_normal(x) & (abs(y) < inf)
    pattern, sign = body.rarely(~is_usual, unusual, [x.bits, x.like(0).bits])
    return (magnitude(pattern).bits | sign).as_real


def _fraction_bits(x: Real) -> int:
    return 52 if x.value.type == DOUBLE else 23


def _is_positive_normal(x: Real) -> Word:
    least = 1 << _fraction_bits(x)
    return x.bits.is_within(least, (1 << x.bits.value.type.width - 1) - least)


def is_signalling(x: Real) -> Word:
    return x.is_nan & (x.bits & 1 << _fraction_bits(x) - 1).equals(0)


def _normalised(subnormal: Real) -> Word:
    count = _fraction_bits(subnormal)
    return (subnormal * 2.0**count).bits - (count << count)
