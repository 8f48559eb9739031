"""What `gpujit.numba.njit` turns a function into."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, TextIO
from weakref import WeakKeyDictionary, proxy

from llvmlite import binding
from numba.core import caching, registry, typeinfer
from numba.core import compiler as numba_compiler
from numba.core.runtime import rtsys

import passes
from passes.ir import llvm
from passes.ir.module import Module

from .. import _cache, _offload, _runtime
from .._errors import DeviceError
from .._memory import foreign
from . import compiler, facts, helpers, results

_EXCEPTION_IS_SET = "-1"
"""The status with which a compiled function makes its wrapper fail."""


def decorated(
    function: Callable[..., Any],
    signatures: list[Any] | None,
    options: passes.Options,
    *,
    cache: bool = False,
    device_results: bool = False,
    locals: Mapping[str, Any] | None = None,  # noqa: A002 - Numba's name
    **target_options: Any,
) -> Dispatcher:
    target_options = {"boundscheck": None, **target_options, "nopython": True}
    how = function, dict(locals or {}), target_options, options
    dispatcher = Dispatcher(*how, device_results=device_results)
    if cache:
        dispatcher.enable_caching()
    if signatures is not None:
        _restrict(dispatcher, signatures)
    return dispatcher


def _restrict(dispatcher: Any, signatures: list[Any]) -> None:
    with typeinfer.register_dispatcher(dispatcher):
        for signature in signatures:
            dispatcher.compile(signature)
    dispatcher.disable_compile()


class _Helper(registry.CPUDispatcher):  # type: ignore[misc]
    """Compiles another dispatcher's function only to be linked into its callers."""

    _known: ClassVar[WeakKeyDictionary[Any, dict[passes.Options, Any]]] = WeakKeyDictionary()

    _original: Any

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        given = self._compiler.fold_argument_types(arguments, keywords)[1]
        chosen: Any = self._original if helpers.is_formula(self.py_func, given) else super()
        return chosen.get_call_template(arguments, keywords)

    def get_overload(self, arguments: Any) -> Any:
        chosen: Any = self._original if helpers.is_formula(self.py_func, arguments) else super()
        return chosen.get_overload(arguments)

    @classmethod
    def following(cls, original: Any, options: passes.Options) -> Any:
        """Returns the dispatcher that compiled code is to call in place of `original`."""
        is_plain = original._compiler.pipeline_class is numba_compiler.Compiler
        is_ours = isinstance(original, Dispatcher) and original._can_compile
        if not (is_plain and original.targetoptions.get("nopython")) and not is_ours:
            return original
        known = cls._known.setdefault(original, {})
        if options not in known:
            follower = partial(cls.following, options=options)
            pipeline = compiler.compiler_class(None, follower, options)
            settings = {
                **original.targetoptions,
                "no_cpython_wrapper": True,
                "no_cfunc_wrapper": True,
            }
            known[options] = cls(original.py_func, original.locals, settings, pipeline)
            known[options]._original = proxy(original)
            if not original._can_compile:
                _restrict(known[options], original.nopython_signatures)
        return known[options]


class Dispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    def __init__(
        self,
        function: Callable[..., Any],
        variables: dict[str, Any],
        target_options: dict[str, Any],
        options: passes.Options,
        on_device: tuple[str, ...] = (),
        *,
        device_results: bool = False,
    ) -> None:
        """`on_device` names the parameters that will be given device arrays."""
        if os.environ.get("POLLY_DEVICE") == "emulator":
            options = dataclasses.replace(options, emulate=True)
        follower = partial(_Helper.following, options=options)
        pipeline = compiler.compiler_class(
            self._offload,
            follower,
            options,
            device_results=device_results and bool(on_device),
        )
        super().__init__(function, variables, target_options, pipeline)
        self._options, self._on_device, self._device_results = options, on_device, device_results
        self._variants: dict[tuple[str, ...], Dispatcher] = {}
        self._names = tuple(self._compiler.pysig.parameters)
        _runtime.library()
        binding.load_library_permanently(str(_runtime.LIBRARY_DIR / "libGPURuntime.so"))

    @property
    def remarks(self) -> tuple[passes.Remark, ...]:
        """What became of each loop nest, in all that has been compiled so far."""
        own = (each for result in self.overloads.values() for each in result.library.remarks)
        others = (each for variant in self._variants.values() for each in variant.remarks)
        return tuple(dict.fromkeys([*own, *others]))

    def print_remarks(self, file: TextIO | None = None) -> None:
        for remark in self.remarks:
            print(_line(remark), file=file)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        for each in (*arguments, *keywords.values()) if keywords else arguments:
            if type(each) not in foreign.ORDINARY and foreign.is_foreign(each):
                return self._call_on_foreign(arguments, keywords)
        return _runtime.checked(super().__call__, *arguments, **keywords)

    def _call_on_foreign(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if keywords:
            bound = self._compiler.pysig.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = (*bound.args, *bound.kwargs.values())
        values = list(map(foreign.imported, arguments))
        found = {n: each for n, each in enumerate(values) if type(each) is foreign.DeviceArray}
        if not found:
            return _runtime.checked(super().__call__, *values)
        if inspect.isgeneratorfunction(self.py_func):
            raise TypeError("a generator cannot take device arrays")
        if self._has_varargs() and max(found) >= len(self._names) - 1:
            raise TypeError("a device array cannot be among a function's *args")
        variant = self._variant(tuple(self._names[n] for n in found if n < len(self._names)))
        for position, array in found.items():
            values[position] = array.stand_in()
        call = partial(foreign.call, found.values(), super(Dispatcher, variant).__call__, values)
        try:
            return results.on_device(call) if self._device_results else call()
        except DeviceError as error:
            misses = (_line(each) for each in variant.remarks if not each.offloaded)
            names = [each.fndesc.mangled_name for each in variant.overloads.values()]
            foreign.explain(error, names, misses)
            raise

    def _has_varargs(self) -> bool:
        return bool(self.py_func.__code__.co_flags & inspect.CO_VARARGS)

    def _variant(self, on_device: tuple[str, ...]) -> Dispatcher:
        if on_device not in self._variants:
            how = self.py_func, self.locals, self.targetoptions, self._options
            variant = Dispatcher(*how, on_device, device_results=self._device_results)
            if isinstance(self._cache, _Cache):
                variant.enable_caching()
            if not self._can_compile:
                for signature in self.nopython_signatures:
                    variant.compile(signature)
                variant.disable_compile()
            self._variants.setdefault(on_device, variant)
        return self._variants[on_device]

    def _offload(self, ir: str, main: str) -> passes.Result:
        source = llvm.FromCompiler(ir.encode())
        if not self._on_device:
            return _offload.offload(source, self._options)
        function = next(each for each in Module(ir).functions.values() if each.name == main)
        names = [facts.field(function, each, facts.DATA) for each in self._on_device]
        if None in names:
            raise TypeError(f"{self.__name__}() cannot take device arrays")
        positions = tuple(n for n, each in enumerate(function.arguments) if each in names)
        return _offload.for_device(source, main, positions, self._options, _EXCEPTION_IS_SET)

    def enable_caching(self) -> None:
        self._cache = _Cache(
            self.py_func, repr((self._options, self._on_device, self._device_results))
        )

    def _reduce_states(self) -> dict[str, Any]:
        return {
            **super()._reduce_states(),
            "options": self._options,
            "device_results": self._device_results,
        }

    @classmethod
    def _rebuild(cls, uuid: str, **state: Any) -> Any:
        if uuid in cls._memo:
            return cls._memo[uuid]
        self = cls(
            *(state[each] for each in ("py_func", "locals", "targetoptions", "options")),
            device_results=state.get("device_results", False),
        )
        self._set_uuid(uuid)
        for signature in state["sigs"]:
            self.compile(signature)
        self._can_compile = state["can_compile"]
        return self


def _line(remark: passes.Remark) -> str:
    place = remark.location and f"{remark.location.file}:{remark.location.line}"
    return f"{place or remark.function}: {remark.message}"


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Numba's `cache=True`, with the remarks, in files apart from those of Numba's own `njit`."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"gpujit-{super().get_filename_base(fullname, abiflags)}"

    def reduce(self, compiled: Any) -> Any:
        module = compiled.library._final_module
        names = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
        needed = [name for name in names if not name.startswith("llvm.")]
        return super().reduce(compiled), compiled.library.remarks, needed

    def rebuild(self, context: Any, payload: Any) -> Any:
        stored, remarks, needed = payload
        rtsys.initialize(context)
        if not all(map(binding.address_of_symbol, needed)):
            context.refresh()
        compiled = super().rebuild(context, stored)
        compiled.library.remarks = remarks
        return compiled


class _Cache(caching.Cache):  # type: ignore[misc]
    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any], settings: str) -> None:
        super().__init__(function)
        self._settings = settings
        # An index with another stamp is discarded.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _cache.version())

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), self._settings

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which is most of a warm start."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None
