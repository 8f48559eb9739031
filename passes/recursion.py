"""Gives every compilation the same depth of Python's stack, whoever calls it."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 6000
"""The analysis takes about five frames for each link in a chain of operations."""

_lock = threading.Lock()
_limits: list[int] = []
"""The caller's own limit, and then the one that each running compilation needs."""


@contextmanager
def room_for_analysis() -> Iterator[None]:
    """Python has one limit for all threads, so it is put back when the last compilation ends."""
    needed = sum(1 for _ in traceback.walk_stack(sys._getframe())) + _FRAMES
    with _lock:
        _limits.extend([needed] if _limits else [sys.getrecursionlimit(), needed])
        sys.setrecursionlimit(max(_limits))
    try:
        yield
    finally:
        with _lock:
            del _limits[_limits.index(needed, 1)]
            sys.setrecursionlimit(max(_limits))
            if len(_limits) == 1:
                _limits.clear()
