"""The opt-py compiler: offloads the affine loops of an LLVM module to NVIDIA GPUs.

The names listed here are the public interface. Everything in the submodules is private.
"""

from __future__ import annotations

from passes.errors import Error, InputError, OptionError
from passes.options import Options
from passes.result import Kernel, Location, Remark, Result

__all__ = [
    "Error",
    "InputError",
    "Kernel",
    "Location",
    "OptionError",
    "Options",
    "Remark",
    "Result",
    "offload",
]


def offload(ir: object, options: Options | None = None) -> Result:
    """Compiles a module, given as text, as bitcode, or as either kind of llvmlite module."""
    from passes import pipeline

    return pipeline.run(ir, options or Options())
