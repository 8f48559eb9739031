"""`gpujit.load`, and the object that it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from .. import _runtime
from .._errors import Error

if TYPE_CHECKING:
    from passes import Result

    from .loaded import Loaded


def load(module: Result | str | bytes) -> Library:
    """Compiles a result of `passes.offload`, or any LLVM IR, and loads it into this process.

    Raises `passes.InputError` for invalid IR, and `LoadError` for a module that cannot be linked.
    """
    from passes import Result

    from .loaded import Loaded

    if not isinstance(module, Result | str | bytes):
        raise TypeError(f"expected a passes.Result or LLVM IR, not {type(module).__name__}")
    return Library(_Handle(Loaded(module)))


@dataclass
class _Handle:
    """Shared by a library and its functions, so that either keeps the code until it is closed."""

    loaded: Loaded | None

    def get(self) -> Loaded:
        if self.loaded is None:
            raise Error("the library is closed")
        return self.loaded


class Library:
    """A loaded module, made by `load`. Its external functions are `lib.name` and `lib["name"]`."""

    def __init__(self, handle: _Handle) -> None:
        self.__handle = handle
        self.__functions: dict[str, Callable[..., Any]] = {}

    def close(self) -> None:
        """Runs the destructors and unloads code and kernels, once no call is in progress."""
        self.__handle.loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self.__functions:
            self.__functions[name] = _bind(self.__handle, name)
        return self.__functions[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_Library__") or name.endswith("__"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the module has no external function '{name}'") from None


def _bind(handle: _Handle, name: str) -> Callable[..., Any]:
    from .signature import Signature

    image = handle.get().image
    if name not in image.addresses:
        raise KeyError(name)
    try:
        signature = Signature(image.module.get_function(name), lambda: handle.get().uses.of(name))
    except NameError:
        raise KeyError(name) from None
    native = image.function(name, signature.result_type, *signature.argument_types)

    def call(*values: object) -> Any:
        in_use = handle.get()  # so that another thread's close() cannot pull the code away
        try:
            arguments, on_device = signature.arguments(values)
            if on_device:
                return signature.result(
                    in_use.call_on_device(name, signature, arguments, on_device)
                )
            return signature.result(_runtime.checked(native, *arguments))
        finally:
            del in_use  # nor may a traceback keep it loaded

    call.__name__ = call.__qualname__ = name
    return call
