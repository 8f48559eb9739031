"""Runs offloaded code from Python. Only the names in `__all__` are public."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ._errors import DeviceError, Error, LoadError

if TYPE_CHECKING:
    from passes import __version__ as __version__

    from ._jit.library import Library, load
    from ._memory.managed import managed_copy, managed_empty, managed_zeros
    from ._memory.slices import (
        Slice,
        configure_pools,
        device_empty,
        pinned_empty,
        pool_status,
        register,
        trim_pools,
    )
    from ._memory.streams import Event, Gate, Stream
    from ._offload import offload
    from ._runtime import stats

__all__ = [
    "DeviceError",
    "Error",
    "Event",
    "Gate",
    "Library",
    "LoadError",
    "Slice",
    "Stream",
    "configure_pools",
    "device_empty",
    "load",
    "managed_copy",
    "managed_empty",
    "managed_zeros",
    "offload",
    "pinned_empty",
    "pool_status",
    "register",
    "stats",
    "trim_pools",
]

_MODULES = (
    "_runtime",
    "_memory.managed",
    "_jit.library",
    "_offload",
    "_memory.slices",
    "_memory.streams",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports on first use, because the compiler drivers import this package on every run."""
        if name == "__version__":
            return importlib.import_module("passes").__version__
        for module in _MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
