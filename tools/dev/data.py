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
