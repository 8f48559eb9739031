"""Squared distances between points: an ordinary Numba function, with its loops on the GPU.

POLLY_DEVICE=emulator runs it without a GPU.
"""

from typing import Any

import numpy as np
from numba import prange

import gpujit
import passes
from gpujit.numba import njit


@njit(options=passes.Options(min_compute=0))  # type: ignore[untyped-decorator]
def distances(result: Any, points: Any) -> None:
    for i in prange(len(points)):
        for j in range(len(points)):
            total = 0.0
            for k in range(points.shape[1]):
                total += (points[i, k] - points[j, k]) ** 2
            result[i, j] = total


if __name__ == "__main__":
    points = np.arange(1600.0).reshape(100, 16)
    result = np.empty((100, 100))
    distances(result, points)
    distances.print_remarks()
    print(f"distance: {result[0, 1]}, launches: {gpujit.stats()['launches']}")
