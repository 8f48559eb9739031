"""The part of GPUJIT.h whose functions answer a status."""

from __future__ import annotations

import ctypes
import functools
import operator
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

from . import _runtime
from ._errors import DeviceError

MEMORY = {"device": 0, "managed": 1, "pinned": 2}
READ_ONLY, ANY_DEVICE = 1, 2
Released = ctypes.CFUNCTYPE(None, c_void_p)

_EXCEPTIONS = {1: ValueError, 2: TypeError, 3: MemoryError}


class Slice(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("start", c_void_p),
        ("count", c_size_t),
        ("element", c_uint32),
        ("flags", c_uint32),
    )


class PoolStatus(ctypes.Structure):
    _fields_ = tuple(
        (name, c_size_t)
        for name in ("reserved_bytes", "used_bytes", "largest_free_bytes", "blocks", "chunks")
    )


_SLICE, _HANDLE = POINTER(Slice), c_void_p
_PROTOTYPES: dict[str, tuple[Any, list[Any]]] = {
    "lastError": (ctypes.c_char_p, []),
    "configurePools": (c_int, [c_size_t, c_size_t]),
    "poolStatus": (c_int, [c_int, c_int, POINTER(PoolStatus)]),
    "trimPools": (c_size_t, []),
    "allocateBuffer": (c_int, [_SLICE, c_int, c_int, c_uint32, c_size_t, c_uint32]),
    "registerBuffer": (c_int, [_SLICE, c_void_p, c_uint32, c_size_t, c_uint32, Released, c_void_p]),
    "releaseBuffer": (None, [_HANDLE]),
    "bufferDevice": (c_int, [_HANDLE]),
    "slice": (c_int, [_SLICE, _SLICE, c_size_t, c_size_t, c_uint32]),
    "createStream": (c_int, [POINTER(_HANDLE), c_int]),
    "queueCopy": (c_int, [_HANDLE, _SLICE, _SLICE]),
    "synchronizeStream": (c_int, [_HANDLE]),
    "closeStream": (c_int, [_HANDLE]),
    "createEvent": (c_int, [POINTER(_HANDLE)]),
    "recordEvent": (c_int, [_HANDLE, _HANDLE]),
    "queueWaitForEvent": (c_int, [_HANDLE, _HANDLE]),
    "synchronizeEvent": (c_int, [_HANDLE]),
    "queryEvent": (c_int, [_HANDLE, POINTER(c_int)]),
    "closeEvent": (None, [_HANDLE]),
    "createGate": (c_int, [POINTER(_HANDLE)]),
    "queueWaitForGate": (c_int, [_HANDLE, _HANDLE]),
    "signalGate": (None, [_HANDLE]),
    "closeGate": (None, [_HANDLE]),
}


@functools.cache
def function(name: str) -> Callable[..., Any]:
    native = _runtime.library()[f"polly_{name}"]
    native.restype, native.argtypes = _PROTOTYPES[name]
    return native


def call(name: str, *arguments: object) -> None:
    """Calls a function that answers a status, and raises what that stands for."""
    if status := function(name)(*arguments):
        message = function("lastError")().decode(errors="replace")
        raise _EXCEPTIONS.get(status, DeviceError)(message)


def size(value: int, name: str) -> int:
    """Checks a `size_t`, which ctypes would let wrap."""
    if not 0 <= (number := operator.index(value)) < 1 << 63:
        raise ValueError(f"{name} is negative or too large: {number}")
    return number


def device_number(device: int | None) -> int:
    if device is not None and not 0 <= operator.index(device) < 1 << 31:
        raise ValueError(f"there is no device {device}")
    return -1 if device is None else operator.index(device)


class Owned:
    """A handle that is closed with its last reference, so never during another thread's call."""

    def __init__(self, handle: int | None, close: str) -> None:
        self._as_parameter_ = c_void_p(handle)
        weakref.finalize(self, function(close), handle).atexit = False
