"""Numba's `njit`, with the function's loops offloaded. Only `njit` is public."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import passes

__all__ = ["njit"]

_SUPPORTED = "0.68"

try:
    import numba
except ModuleNotFoundError as error:
    raise ImportError("gpujit.numba needs Numba: pip install 'opt-py[numba]'") from error

if not f"{numba.__version__}.".startswith(f"{_SUPPORTED}."):
    raise ImportError(
        f"gpujit.numba supports Numba {_SUPPORTED}, and this is Numba {numba.__version__}: "
        "pip install 'opt-py[numba]'"
    )

from ._numba.dispatcher import decorated  # noqa: E402


def njit(
    signature_or_function: Any = None,
    *,
    options: passes.Options | None = None,
    **numba_options: Any,
) -> Any:
    """`numba.njit`, with the same arguments, and `options` for offloading."""
    if not isinstance(options, passes.Options | None):
        raise TypeError(f"expected passes.Options, not {type(options).__name__}")
    for name in ("pipeline_class", "forceobj", "nopython"):
        if name in numba_options:
            raise TypeError(f"gpujit.numba.njit does not take '{name}'")
    given = signature_or_function
    is_signature = isinstance(given, list) or numba.core.sigutils.is_signature(given)
    signatures = (given if isinstance(given, list) else [given]) if is_signature else None

    def decorate(function: Callable[..., Any]) -> Any:
        if numba.extending.is_jitted(function):
            raise TypeError("the function is compiled already; decorate its .py_func instead")
        if not inspect.isfunction(function):
            raise TypeError(f"expected a function or a signature, not {type(function).__name__}")
        if numba.config.DISABLE_JIT:
            return function
        return decorated(function, signatures, options or passes.Options(), **numba_options)

    return decorate if given is None or is_signature else decorate(given)
