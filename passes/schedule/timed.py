"""Runs isl's scheduler under a limit of CPU time.

A budget of operations does not bound its time: even on a small problem, a few thousand can take
minutes. isl can be aborted from another thread, but islpy keeps Python's lock during each call. So
this calls the C functions in islpy's library through ctypes, which releases the lock.
"""

from __future__ import annotations

import ctypes
import functools
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_ulong, c_void_p

import islpy

_SIGNATURES: dict[str, tuple[type | None, tuple[type, ...]]] = {
    "isl_ctx_alloc": (c_void_p, ()),
    "isl_ctx_free": (None, (c_void_p,)),
    "isl_ctx_abort": (None, (c_void_p,)),
    "isl_ctx_resume": (None, (c_void_p,)),
    "isl_ctx_set_max_operations": (None, (c_void_p, c_ulong)),
    "isl_ctx_reset_operations": (None, (c_void_p,)),
    "isl_schedule_constraints_read_from_str": (c_void_p, (c_void_p, c_char_p)),
    "isl_schedule_constraints_compute_schedule": (c_void_p, (c_void_p,)),
    "isl_schedule_to_str": (c_void_p, (c_void_p,)),
    "isl_schedule_free": (c_void_p, (c_void_p,)),
    "free": (None, (c_void_p,)),
}
_SILENT = {"on_error": 1}
_POLL_SECONDS = 0.05


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(islpy._isl.__file__)
    for name, (result, arguments) in _SIGNATURES.items():
        if function := getattr(library, name, None):
            function.restype, function.argtypes = result, arguments
    return library


def is_available() -> bool:
    """islpy's wheels export isl's functions, but another build might hide them."""
    return all(hasattr(_library(), name) for name in _SIGNATURES)


def schedule(
    problem: str, options: Mapping[str, int], operations: int, seconds: float
) -> str | None:
    """From the text of the constraints to that of a schedule; None if isl finds none in time."""
    isl = _library()
    context = isl.isl_ctx_alloc()
    for name, value in {**_SILENT, **options}.items():
        getattr(isl, f"isl_options_set_{name}")(c_void_p(context), c_int(value))
    constraints = isl.isl_schedule_constraints_read_from_str(context, problem.encode())
    isl.isl_ctx_set_max_operations(context, operations)
    isl.isl_ctx_reset_operations(context)
    with _aborted_after(context, seconds):
        found = isl.isl_schedule_constraints_compute_schedule(constraints)
    isl.isl_ctx_resume(context)
    isl.isl_ctx_set_max_operations(context, 0)
    printed = found and isl.isl_schedule_to_str(found)
    text = ctypes.string_at(printed).decode() if printed else None
    isl.free(printed)
    isl.isl_schedule_free(found)
    isl.isl_ctx_free(context)
    return text


@contextmanager
def _aborted_after(context: int, seconds: float) -> Iterator[None]:
    clock = time.pthread_getcpuclockid(threading.get_ident())
    deadline, done = time.clock_gettime(clock) + seconds, threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if time.clock_gettime(clock) > deadline:
                _library().isl_ctx_abort(context)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
