"""Terms that are hard on a sum which must round as the sequential loop does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

PREFIX = "series of "
"""Before the name of a series, in the `data` of a call."""

_Terms = NDArray[np.floating]
_Format = np.finfo[np.floating]


def _positive(random: Generator, count: int, _: _Format) -> _Terms:
    return random.random(count)


def _hovering(random: Generator, count: int, _: _Format) -> _Terms:
    return random.normal(size=count)


def _ties(random: Generator, count: int, format_: _Format) -> _Terms:
    """After a large first term, most others end exactly between two neighbours of the sum."""
    terms = random.integers(-5, 8, count) * float(format_.eps) / 2
    terms[0] = 1.5
    return terms


def _cancellation(random: Generator, count: int, format_: _Format) -> _Terms:
    """Huge terms come and go again, and take the low bits of the sum with them."""
    terms = random.random(count)
    for place in random.integers(0, count, 6):
        huge = 2.0 ** int(random.integers(5, 2 * format_.nmant))
        terms[place] = huge
        terms[min(place + random.choice([1, 9, 3000]), count - 1)] = -huge
    return terms


def _sign_changes(random: Generator, count: int, _: _Format) -> _Terms:
    return random.random(count) * np.cos(np.arange(count) / int(random.choice([3, 200, 2000])))


def _edges(random: Generator, count: int, format_: _Format) -> _Terms:
    """The sum stays within a few ulps of a power of two, and touches it from both sides."""
    path = np.clip(np.cumsum(random.integers(-1, 2, count)), *random.choice([0, 1, 6], 2) * [-1, 1])
    steps = np.diff(path, prepend=0) + random.choice([0, 0, 0, -0.5, -0.3, 0.25, 0.5], count)
    terms: _Terms = steps * float(format_.eps) * (random.random(count) < random.choice([0.01, 1]))
    terms[0] = 1
    return terms


def _drift(random: Generator, count: int, format_: _Format) -> _Terms:
    """Terms of about one ulp round mostly one way, and are lost once the sum has doubled."""
    terms: _Terms = random.choice([0.4, 0.6, 0.9, 1.4], count) * float(format_.eps)
    terms[0] = 2 - count * random.random() * float(format_.eps)
    return terms


def _overflow(random: Generator, count: int, format_: _Format) -> _Terms:
    """In order the sum may overflow where in pairs it would not, and the other way round."""
    terms = random.random(count) * (float(format_.max) / max(count, 4) * random.uniform(1, 4))
    terms[random.integers(count // 2, count + 1) :] *= -1
    return terms


def _with_some(*specials: float) -> Callable[[Generator, int, _Format], _Terms]:
    def terms(random: Generator, count: int, _: _Format) -> _Terms:
        result = random.random(count)
        result[random.integers(0, count, 2)] = random.choice(specials, 2)
        return result

    return terms


def _subnormals(random: Generator, count: int, format_: _Format) -> _Terms:
    """The sum hovers among the subnormal numbers, or grows out of them."""
    most = random.choice([3, 2 ** (format_.nmant + 3) // count + 1])
    steps = random.integers(-most * random.integers(2), most + 1, count)
    return steps * float(format_.smallest_subnormal)


def _zeros(random: Generator, count: int, _: _Format) -> _Terms:
    """Only if all terms are -0.0 is their sum."""
    terms = np.full(count, -0.0)
    place = random.integers(count)
    others = [[-0.0], [-0.0], [0.0], [1.0, -1.0]][random.integers(4)][: count - place]
    terms[place : place + len(others)] = others
    return terms


def _magnitudes(random: Generator, count: int, format_: _Format) -> _Terms:
    exponents = random.integers(-format_.nmant, format_.nmant, count)
    return np.ldexp(random.normal(0.5, size=count), exponents)


SERIES: dict[str, Callable[[Generator, int, _Format], _Terms]] = {
    "positive": _positive,
    "hovering": _hovering,
    "ties": _ties,
    "cancellation": _cancellation,
    "sign changes": _sign_changes,
    "binade edges": _edges,
    "drift": _drift,
    "overflow": _overflow,
    "NaNs": _with_some(np.nan),
    "infinities": _with_some(np.inf, np.inf, -np.inf),
    "subnormals": _subnormals,
    "zeros": _zeros,
    "magnitudes": _magnitudes,
}


def series(kind: str, random: Generator, count: int, dtype: str) -> NDArray[np.floating]:
    """Returns at least one term. Half of all series but those of zeros are negated."""
    terms = SERIES[kind](random, count, np.finfo(dtype))
    sign = 1 if kind == "zeros" else random.choice([1, -1])
    return (terms * sign).astype(dtype)
