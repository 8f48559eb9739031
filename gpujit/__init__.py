"""Runs offloaded code from Python. Only the names in `__all__` are public."""

from ._arrays import managed_empty
from ._errors import DeviceError, Error, LoadError
from ._library import Library, load
from ._runtime import stats

__all__ = ["DeviceError", "Error", "Library", "LoadError", "load", "managed_empty", "stats"]
