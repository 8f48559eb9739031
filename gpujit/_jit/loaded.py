"""A module in this process, with the versions of its functions that take device arrays."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from passes import Result
from passes.ir.arguments import Arguments

from .. import _offload, _runtime
from .._errors import DeviceError
from .._memory import foreign
from .image import Image, parse_again
from .signature import Signature


@dataclass(frozen=True)
class _Version:
    image: Image
    native: Callable[..., Any]
    misses: tuple[str, ...]


@functools.lru_cache(maxsize=8)
def _uses_in(ir: str | bytes) -> Arguments:
    """Loading a module again must run none of LLVM's passes: llvmlite leaks 1.5 KB for each run."""
    return Arguments(parse_again(ir))


class Loaded:
    def __init__(self, module: Result | str | bytes) -> None:
        self._origin = module._origin if isinstance(module, Result) else None
        self.image = Image(module.ir if isinstance(module, Result) else module, is_cached=True)
        self._versions: dict[tuple[object, ...], _Version] = {}
        self._compiling = threading.Lock()
        _runtime.checked(self.image.construct)

    @functools.cached_property
    def uses(self) -> Arguments:
        return _uses_in(self._origin[0] if self._origin else self.image.ir)

    def call_on_device(
        self,
        name: str,
        signature: Signature,
        arguments: Sequence[object],
        arrays: Mapping[int, foreign.DeviceArray],
    ) -> Any:
        """`arrays` are the device arrays among the arguments, by position."""
        key = (name, *arrays)
        if key not in self._versions:
            with self._compiling:
                if key not in self._versions:
                    self._versions[key] = self._compile(name, signature, tuple(arrays))
        version = self._versions[key]
        try:
            return foreign.call(arrays.values(), version.native, arguments)
        except DeviceError as error:
            foreign.explain(error, [name], version.misses)
            del self, version  # a traceback must not keep the code loaded
            raise

    def _compile(self, name: str, signature: Signature, positions: tuple[int, ...]) -> _Version:
        if self._origin is None:
            raise TypeError(f"{name}() takes device arrays only if loaded from a passes.Result")
        if variable := self.uses.variable_used_by(name):
            # The new version would have a copy of its own.
            raise TypeError(
                f"{name}() cannot take device arrays: it uses the variable '{variable}'"
            )
        source, options = self._origin
        result = _offload.for_device(source, name, positions, options)
        image = Image(result.ir, is_cached=True)
        missed = (each for each in result.remarks if not each.offloaded)
        return _Version(
            image,
            image.function(name, signature.result_type, *signature.argument_types),
            tuple(f"{each.location or name}: {each.message}" for each in missed),
        )
