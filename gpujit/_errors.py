"""The exceptions that `gpujit` raises to its callers."""

from __future__ import annotations


class Error(Exception):
    """The base of every exception of this package."""


class LoadError(Error):
    """A module, or the runtime library itself, cannot be loaded into this process."""


class DeviceError(Error):
    """The named device cannot be used, or a region failed after it began to write its results."""
