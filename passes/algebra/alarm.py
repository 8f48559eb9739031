"""Aborts an isl context after some CPU time.

A budget of operations does not bound isl's time: even on a small problem, a few thousand can take
minutes. islpy keeps Python's lock during each call, so no Python code can step in. Instead, a POSIX
timer calls `isl_ctx_abort` from a thread of the C library.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_long, c_ulong, c_void_p
from pathlib import Path

import islpy as isl

_SIGEV_THREAD = 2
_ABOUT_TO_RING = 0.05
_LONGEST_DELIVERY = 2.0
_MEMORY = Path("/proc/self/mem")
_MARK = 0x0123_4567_89AB_CDEF


class _Event(ctypes.Structure):
    """Linux's `struct sigevent`."""

    _fields_ = (
        ("argument", c_void_p),
        ("signal", c_int),
        ("notify", c_int),
        ("function", c_void_p),
        ("rest", c_void_p * 5),
    )


class Alarm:
    """It serves the thread that uses the context, and never rings unless `is_available`."""

    def __init__(self, context: isl.Context) -> None:
        self._context = context
        self._deadline = math.inf
        self._timer: c_void_p | None = None

    @contextmanager
    def after(self, seconds: float) -> Iterator[None]:
        """From then on, isl's calls inside fail. An enclosing alarm may ring sooner."""
        enclosing = self._deadline
        try:
            self._set(min(enclosing, time.thread_time() + seconds))
            yield
        finally:
            self._set(enclosing)

    def _set(self, deadline: float) -> None:
        if (libraries := _libraries()) is None:
            return
        timers, abort = libraries
        if self._timer is not None:
            self._await_ring()
            timers.timer_delete(self._timer)
        self._context.resume()
        self._deadline, self._timer = deadline, None
        if deadline <= time.thread_time():
            self._context.abort()
        elif deadline < math.inf:
            event, timer = _Event(_address(self._context), 0, _SIGEV_THREAD, abort), c_void_p()
            if timers.timer_create(time.CLOCK_THREAD_CPUTIME_ID, byref(event), byref(timer)) == 0:
                self._timer = timer
                nanoseconds = max(int((deadline - time.thread_time()) * 1e9), 1)
                timers.timer_settime(
                    timer, 0, (c_long * 4)(0, 0, *divmod(nanoseconds, 10**9)), None
                )

    def _await_ring(self) -> None:
        """A ring that is under way must not reach a later computation, or a freed context."""
        if time.thread_time() > self._deadline - _ABOUT_TO_RING:
            end = time.thread_time() + _LONGEST_DELIVERY
            while not self._context.aborted() and time.thread_time() < end:
                os.sched_yield()


def is_available() -> bool:
    return _libraries() is not None


def _address(context: isl.Context) -> int:
    """islpy does not tell, but its object ends with the `isl_ctx *`."""
    return c_ulong.from_address(id(context) + context.__sizeof__() - 8).value


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, c_void_p] | None:
    """The timers and `isl_ctx_abort`, if this build of islpy exports it and `_address` is right."""
    probe = isl.Context()
    probe.set_max_operations(_MARK)
    with suppress(OSError, OverflowError, AttributeError), _MEMORY.open("rb") as memory:
        # Unlike a load, this read fails harmlessly if the address is not one.
        if bytes(c_ulong(_MARK)) in os.pread(memory.fileno(), 512, _address(probe)):
            abort = ctypes.cast(ctypes.CDLL(isl._isl.__file__).isl_ctx_abort, c_void_p)
            ctypes.CFUNCTYPE(None, c_void_p)(abort.value or 0)(_address(probe))
            if probe.aborted():
                return ctypes.CDLL("librt.so.1"), abort
    return None
