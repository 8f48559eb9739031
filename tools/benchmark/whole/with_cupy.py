"""The three programs as array expressions. Each builds its data, then times the rest in seconds.

`xp` is CuPy, or NumPy for checking the mathematics.
"""

from __future__ import annotations

import math
import time
from pathlib import Path
from typing import Any


def _now(data: Any) -> float:
    float(data.ravel()[0])  # waits for the device
    return time.perf_counter()


def _neighbours(u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def jacobi(xp: Any, n: int, tolerance: float) -> tuple[float, int, float]:
    u = xp.zeros((n, n))
    u[0] = 100
    following, change, sweeps = u.copy(), math.inf, 0
    start = _now(following)
    while change > tolerance:
        xp.multiply(_neighbours(u), 0.25, out=following[1:-1, 1:-1])
        change = float(xp.abs(following - u).max())
        u, following, sweeps = following, u, sweeps + 1
    heat = float(u.sum())
    return _now(u) - start, sweeps, heat


def conjugate_gradients(xp: Any, m: int, tolerance: float) -> tuple[float, int, float]:
    b, x, q = xp.zeros((3, m, m))
    b[m // 3, m // 3], b[m // 2, 2 * m // 3] = 1, -1
    start = _now(b)
    r, p, iterations = b.copy(), b.copy(), 0
    first = rho = float(xp.vdot(r, r))
    while math.sqrt(rho / first) > tolerance:
        xp.subtract(4 * p[1:-1, 1:-1], _neighbours(p), out=q[1:-1, 1:-1])
        alpha = rho / float(xp.vdot(p, q))
        x += alpha * p
        r -= alpha * q
        previous, rho = rho, float(xp.vdot(r, r))
        p *= rho / previous
        p += r
        iterations += 1
    return _now(x) - start, iterations, float(x[m // 3, m // 3])


def wave(xp: Any, n: int, steps: int, frames: str) -> tuple[float, int, float]:
    y = xp.arange(n) / (n - 1)
    now = xp.outer(y * y * (1 - y), y * (1 - y))
    before, following = now.copy(), xp.zeros((n, n))
    with Path(frames).open("wb") as file:
        start = _now(following)
        for step in range(1, steps + 1):
            inner = now[1:-1, 1:-1]
            change = 0.25 * (_neighbours(now) - 4 * inner)
            xp.add(2 * inner - before[1:-1, 1:-1], change, out=following[1:-1, 1:-1])
            before, now, following = now, following, before
            if step % 100 == 0:
                file.write(now.get() if hasattr(now, "get") else now)
    return _now(now) - start, steps, float(now[n // 2, n // 2])
