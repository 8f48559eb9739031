"""Heat flow in NumPy's style. Only the import differs from a Numba program.

POLLY_DEVICE=emulator runs it without a GPU. A grid this small is offloaded only on request.
"""

from typing import Any

import numpy as np

import gpujit
import gpujit.numba as nb
import passes


@nb.njit(options=passes.Options(min_compute=0))  # type: ignore[untyped-decorator]
def diffuse(u: Any, tolerance: float) -> int:
    steps, change = 0, np.inf
    while change > tolerance:
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
        change = np.max(np.abs(u - old))
        steps += 1
    return steps


if __name__ == "__main__":
    plate = np.zeros((64, 64))
    plate[0] = 100
    print(f"steps: {diffuse(plate, 0.5)}")
    diffuse.print_remarks()
    print({name: gpujit.stats()[name] for name in ("launches", "bytes_to_device", "bytes_to_host")})
