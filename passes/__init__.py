"""The opt-py compiler: offloads the affine loops of an LLVM module to NVIDIA GPUs.

The names listed here are the public interface. Everything in the submodules is private.
"""

from __future__ import annotations

from dataclasses import replace as _replace

from passes.errors import Error, InputError, InternalError, OptionError
from passes.options import Options
from passes.result import Kernel, Location, Remark, Result

__version__ = "0.1.0"

__all__ = [
    "Error",
    "InputError",
    "InternalError",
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

    if not isinstance(options, Options | None):
        raise TypeError(f"expected passes.Options, not {type(options).__name__}")
    source, options = _source_of(ir), options or Options()
    try:
        result = pipeline.run(source, options, tolerant=not options.verify)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise InternalError(f"internal error in opt-py: {error!r}") from error
    return _replace(result, _origin=(source, options))


def _source_of(ir: object) -> str | bytes:
    """The module in a form that its owner cannot change."""
    if isinstance(ir, str | bytes):
        return ir
    if isinstance(ir, bytearray | memoryview):
        return bytes(ir)
    import llvmlite.binding
    import llvmlite.ir

    if isinstance(ir, llvmlite.binding.ModuleRef | llvmlite.ir.Module):
        return str(ir)
    raise TypeError(f"expected LLVM IR as text, bytes or a module, not {type(ir).__name__}")
