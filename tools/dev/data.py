"""Seeded random arrays that are the same on every machine and with every NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def random_array(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float64",
    *,
    seed: int = 0,
    specials: float = 0.0,
) -> NDArray[Any]:
    """Floats in [-1, 1) that use all their bits, or integers in [-100, 100] or [0, 200].

    `specials` is the share of floats that are -0.0, 0.0 or an infinity instead.
    """
    extents = (shape,) if isinstance(shape, int) else tuple(shape)
    element = np.dtype(dtype)
    # NumPy keeps a bit generator's raw stream stable, but not its distributions.
    generator = np.random.PCG64([seed, *extents])

    def uniform() -> NDArray[np.float64]:
        return np.asarray((generator.random_raw(math.prod(extents)) >> 11) * 2.0**-53)

    if element.kind == "f":
        values = 2 * uniform() - 1
        if specials:
            kinds = (4 * uniform()).astype(int)
            odd = np.array([-0.0, 0.0, np.inf, -np.inf])[kinds]
            values = np.where(uniform() < specials, odd, values)
    elif element.kind == "b":
        values = np.floor(2 * uniform())
    else:
        values = np.floor(201 * uniform()) - (100 if element.kind == "i" else 0)
    return values.astype(element).reshape(extents)


def edge_values(dtype: DTypeLike) -> NDArray[Any]:
    """Returns the values at which operations on a type change their behaviour."""
    element: np.dtype[Any] = np.dtype(dtype)
    if element.kind != "f":
        powers = (0, 1, 3, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 62, 63)
        whole = [
            sign * 2**power + step for sign in (1, -1) for power in powers for step in (-1, 0, 1)
        ]
        return np.unique(np.array([each % 2**64 for each in whole], np.uint64).astype(element))
    limits = np.finfo(element)
    sizes = [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        math.pi / 2,
        math.pi,
        120,
        math.inf,
        limits.max,
        limits.tiny,
    ]
    sizes += [2.0**power for power in (7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64)]
    sizes += [math.log(each) for each in (limits.max, limits.tiny, limits.smallest_subnormal)]
    middle = np.array(sizes, element)
    with np.errstate(over="ignore"):
        near = [np.nextafter(middle, element.type(limit)) for limit in (0, math.inf)]
    positive = np.concatenate([middle, *near])
    return np.concatenate([positive, -positive, np.array([math.nan], element)])


def edge_array(count: int, dtype: DTypeLike, *, seed: int = 0) -> NDArray[Any]:
    """Returns `edge_values`, random bit patterns and ordinary numbers, a third of each."""
    edges = edge_values(dtype)
    bits, draws = np.random.PCG64(seed).random_raw((2, count))
    patterns = bits.astype(f"u{edges.itemsize}").view(edges.dtype)
    if edges.dtype.kind == "f":
        # C does not define what a signalling NaN does, and functions such as fmin differ on it.
        patterns = np.where(np.isnan(patterns), edges[-1], patterns)
    ordinary = random_array(count, dtype, seed=seed) * (30 if edges.dtype.kind == "f" else 1)
    choices = [edges[(draws >> 8) % len(edges)], patterns, ordinary]
    return np.asarray(np.choose((draws % 3).astype(np.intp), choices))
