"""Stands in for `numba`. Its `jit` and `njit` offload, and every other name is Numba's own."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import passes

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

__all__ = list(numba.__all__)


def __getattr__(name: str) -> Any:
    if name == "__path__":  # This is no package, so `import` must not look for modules in it.
        raise AttributeError(name)
    return getattr(numba, name)


def __dir__() -> list[str]:
    return dir(numba)


def jit(
    signature_or_function: Any = None,
    *arguments: Any,
    options: passes.Options | None = None,
    device_results: bool = False,
    **keywords: Any,
) -> Any:
    """`numba.jit`, with the same arguments, and `options` for offloading.

    With `device_results`, a call that is given device arrays also returns device arrays.
    """
    if not isinstance(options, passes.Options | None):
        raise TypeError(f"expected passes.Options, not {type(options).__name__}")
    given = signature_or_function
    is_signature = isinstance(given, list) or numba.core.sigutils.is_signature(given)
    signatures = (given if isinstance(given, list) else [given]) if is_signature else None
    # This call raises Numba's errors for the arguments, and gives its warnings.
    plain = numba.jit(signatures, *arguments, **keywords)
    bound = inspect.signature(numba.jit).bind(None, *arguments, **keywords).arguments
    settings = {**bound.pop("options", {}), **bound}
    del settings["signature_or_function"]
    is_special = (
        settings.pop("pipeline_class", None)
        or settings.get("forceobj")
        or settings.pop("_target", "cpu") != "cpu"
    )

    def decorate(function: Callable[..., Any]) -> Any:
        if is_special or numba.config.DISABLE_JIT or not inspect.isfunction(function):
            return plain(function)
        chosen = options or passes.Options()
        return decorated(function, signatures, chosen, device_results=device_results, **settings)

    return decorate if given is None or is_signature else decorate(given)


def njit(
    signature_or_function: Any = None,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """`numba.njit`, with the same arguments, and the further ones of `jit`."""
    for name in ("nopython", "forceobj"):
        if name in keywords:
            del keywords[name]
            warnings.warn(f"{name} is set for njit and is ignored", RuntimeWarning, stacklevel=2)
    return jit(signature_or_function, *arguments, nopython=True, **keywords)
