"""libGPURuntime, through ctypes."""

from __future__ import annotations

import ctypes
import functools
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import DeviceError, LoadError

LIBRARY_DIR = Path(__file__).resolve().parent / "lib"
INCLUDE_DIR = Path(__file__).resolve().parent / "runtime"

# name: (result, arguments)
_PROTOTYPES: dict[str, tuple[Any, list[Any]]] = {
    "polly_privateMallocManaged": (ctypes.c_void_p, [ctypes.c_size_t]),
    "polly_freeManaged": (None, [ctypes.c_void_p]),
    "polly_privateStats": (ctypes.c_size_t, [ctypes.c_char_p, ctypes.c_size_t]),
    "polly_privateResetStats": (None, []),
    "polly_privateCollectTimes": (None, [ctypes.c_int]),
    "polly_privateSelectDevice": (ctypes.c_int, [ctypes.c_char_p]),
    "polly_privateDeviceName": (ctypes.c_char_p, []),
    "polly_privateKeepErrors": (None, [ctypes.c_int]),
    "polly_privateTakeError": (ctypes.c_char_p, []),
    "polly_privateBorrowArrays": (ctypes.c_int, [ctypes.c_char_p, ctypes.c_size_t]),
    "polly_privateMoveToDevice": (None, [*[ctypes.c_void_p] * 2, ctypes.c_long, ctypes.c_int]),
    "polly_privateUnloadOwner": (None, [ctypes.c_void_p]),
}


class _Nesting(threading.local):
    """The `checked` calls that the thread is in: native code can call back into Python."""

    def __init__(self) -> None:
        self.errors: list[bytes | None] = []
        """For each call, the error that it had when it called back. The runtime keeps only one."""


_nesting = _Nesting()


@functools.cache
def library() -> ctypes.CDLL:
    """The runtime. Loading it does not touch the GPU."""
    try:
        runtime = ctypes.CDLL(str(LIBRARY_DIR / "libGPURuntime.so"))
        for name, (result, arguments) in _PROTOTYPES.items():
            function = getattr(runtime, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise LoadError(
            f"cannot load the runtime ({error}); in a checkout, run 'python -m tools.dev build'"
        ) from None
    return runtime


def checked(function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Calls native code. A runtime error that would end the process is raised instead."""
    runtime, errors = library(), _nesting.errors
    if errors:
        pending = runtime.polly_privateTakeError()
        errors[-1] = errors[-1] or pending
    runtime.polly_privateKeepErrors(1)
    errors.append(None)
    try:
        return function(*arguments, **keywords)
    finally:
        pending = runtime.polly_privateTakeError()
        message = errors.pop() or pending
        runtime.polly_privateKeepErrors(bool(errors))
        if message:
            raise DeviceError(message.decode(errors="replace")) from None


def select_device(name: str | None) -> None:
    """Switches the process to a device, spelled as in `POLLY_DEVICE`. `None` is the default."""
    if checked(library().polly_privateSelectDevice, None if name is None else name.encode()):
        raise DeviceError(f"cannot use the device '{name}'")


def device_name() -> str:
    """The device that regions run on, spelled as in `POLLY_DEVICE`."""
    name: bytes = checked(library().polly_privateDeviceName)
    return name.decode()


def reset_stats() -> None:
    library().polly_privateResetStats()


def collect_times(enabled: bool) -> None:
    """Turns on the timing that `POLLY_STATS` would."""
    library().polly_privateCollectTimes(enabled)


def stats() -> dict[str, Any]:
    """What the runtime has done in this process so far: the mapping that `POLLY_STATS` writes."""
    size = 4096
    while True:
        buffer = ctypes.create_string_buffer(size)
        length = library().polly_privateStats(buffer, size)
        if length < size:
            figures: dict[str, Any] = json.loads(buffer.value.decode(errors="replace"))
            return figures
        size = 2 * length
