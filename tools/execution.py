"""Hands this process over to a module's `main`."""

from __future__ import annotations

import ctypes
import locale
import os
import signal
from collections.abc import Sequence

from gpujit import LoadError, _runtime
from gpujit._jit.image import Image
from passes.ir import llvm

from .diagnostics import report


def choose_device() -> str:
    """The device of `POLLY_DEVICE`; without one, the GPU, and failing that the emulator."""
    if not os.environ.get("POLLY_DEVICE") and _runtime.device_name() == "cpu":
        _runtime.select_device("emulator")
    return _runtime.device_name()


def run_main(ir: str, argv: Sequence[str], speed_level: int, *, emulated: bool) -> None:
    """Runs constructors and `main`, then leaves through C's `exit`, as a native program does."""
    llvm.select_instructions_safely()
    image = Image(ir, speed_level=speed_level, is_cached=True)
    try:
        result = image.module.get_function("main").global_value_type.get_function_return()
        main = image.function("main", ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    except (NameError, KeyError):
        raise LoadError("the module has no 'main' function") from None
    if emulated:
        report("lli-py", "note", "kernels run on the emulator, not on a GPU")

    libc = ctypes.CDLL(None)
    arguments = (ctypes.c_char_p * (len(argv) + 1))(*map(os.fsencode, argv))
    # Undo what Python's start-up changed.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    locale.setlocale(locale.LC_ALL, "C")
    image.construct()
    status = main(len(argv), arguments, ctypes.c_void_p.in_dll(libc, "environ"))
    libc.exit(0 if str(result) == "void" else status)
