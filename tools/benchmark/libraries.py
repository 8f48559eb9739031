"""The benchmark's mathematics as library calls, on CuPy arrays that are already on the device.

Each function has the name and the parameters of its C program.
"""

from __future__ import annotations

from typing import Any


def product(m: int, n: int, k: int, c: Any, a: Any, b: Any) -> None:
    """cuBLAS's DGEMM."""
    a.dot(b, out=c)
