"""Compiles a module and links it into this process, as `dlopen` would a shared library."""

from __future__ import annotations

import ctypes
import functools
import json
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from llvmlite import binding

from passes.ir import llvm

from .. import _cache, _runtime
from .._errors import LoadError
from . import prelude, symbols

_CONSTRUCTORS, _DESTRUCTORS = "gpujit.constructors", "gpujit.destructors"

_libc = ctypes.CDLL(None)
_at_exit = _libc["__cxa_atexit"]
_at_exit.argtypes = [ctypes.c_void_p] * 3
_finalize = _libc["__cxa_finalize"]
_finalize.restype, _finalize.argtypes = None, [ctypes.c_void_p]


class _Structor(ctypes.Structure):
    """An element of `llvm.global_ctors` or `llvm.global_dtors`."""

    _fields_ = (
        ("priority", ctypes.c_uint32),
        ("function", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
    )


class Image:
    """A module's machine code. Dropping the last reference runs its destructors and unloads it."""

    def __init__(self, ir: str | bytes, *, speed_level: int = 2, is_cached: bool = False) -> None:
        self.ir = ir
        entry = _cache.Entry("object", ir, str(speed_level)) if is_cached else None
        if not (stored := entry and entry.read()):
            stored = _compile(ir, speed_level)
            if entry:
                entry.write(stored)
        llvm.initialise()
        sizes, _, object_code = stored.partition(b"\n")
        self._table_sizes: dict[str, int] = json.loads(sizes)
        jit, tracker, self.addresses = _link(object_code)
        self._owner = ctypes.c_void_p.from_address(self.addresses[prelude.OWNER]).value
        # At exit the C library runs the destructors, so the code has to stay.
        weakref.finalize(self, _unload, jit, tracker, self._owner).atexit = False

    @functools.cached_property
    def module(self) -> binding.ModuleRef:
        """The IR as it came."""
        return parse_again(self.ir)

    def construct(self) -> None:
        """Runs the static constructors, and registers the destructors with the C library."""
        for destructor in self._structors(_DESTRUCTORS):
            _at_exit(destructor, None, self._owner)
        for constructor in self._structors(_CONSTRUCTORS):
            ctypes.CFUNCTYPE(None)(constructor)()

    def function(self, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
        """A function with these ctypes types. It releases the GIL, and does not hold the image."""
        return ctypes.CFUNCTYPE(result, *arguments)(self.addresses[name])

    def _structors(self, table: str) -> list[int]:
        if not self._table_sizes.get(table):
            return []
        entries = (_Structor * self._table_sizes[table]).from_address(self.addresses[table])
        ordered = sorted(entries, key=lambda entry: entry.priority)
        return [entry.function for entry in ordered if entry.function]


def parse_again(ir: str | bytes) -> binding.ModuleRef:
    """Reads IR that was valid before, and so needs no trial in a child process."""
    return llvm.parse(llvm.FromCompiler(ir if isinstance(ir, bytes) else ir.encode()))


def _compile(ir: str | bytes, speed_level: int) -> bytes:
    """A line with the lengths of the constructor and destructor lists, then the object code."""
    module = llvm.parse(ir)
    machine = _machine_for(module, speed_level)
    _add_prelude(module)
    sizes = _expose_structors(module)
    llvm.optimise(module, machine, speed_level)
    return json.dumps(sizes).encode() + b"\n" + llvm.emit_object(module, machine)


def _machine_for(module: binding.ModuleRef, speed_level: int) -> binding.TargetMachine:
    here = binding.get_process_triple()
    if module.triple:
        theirs, ours = binding.get_triple_parts(module.triple), binding.get_triple_parts(here)
        if (theirs.Arch, theirs.ObjectFormat) != (ours.Arch, ours.ObjectFormat):
            raise LoadError(f"the module is for {module.triple}, but this process is {here}")
    module.triple = here
    machine = llvm.host_machine(module, speed_level, jit=True)
    module.data_layout = module.data_layout or str(machine.target_data)
    return machine


def _add_prelude(module: binding.ModuleRef) -> None:
    extra = llvm.load(prelude.IR, beside=module)
    extra.triple, extra.data_layout = module.triple, module.data_layout
    module.link_in(extra)
    # LLVM's JIT has definitions of its own under these names, which would clash.
    module.get_global_variable("__dso_handle").linkage = "internal"
    with suppress(NameError):
        module.get_function("atexit").linkage = "internal"


def _expose_structors(module: binding.ModuleRef) -> dict[str, int]:
    """Turns the constructor and destructor lists into ordinary arrays, and gives their lengths."""
    names = {"llvm.global_ctors": _CONSTRUCTORS, "llvm.global_dtors": _DESTRUCTORS}
    sizes = {}
    for special, name in names.items():
        with suppress(NameError):
            variable = module.get_global_variable(special)
            variable.name, variable.linkage = name, "external"
            sizes[name] = variable.global_value_type.element_count
    return sizes


def _link(object_code: bytes) -> tuple[binding.LLJIT, binding.ResourceTracker, Mapping[str, int]]:
    builder = binding.JITLibraryBuilder().add_object_img(object_code)
    exported, missing = [], []
    for symbol in symbols.read_symbols(object_code):
        if symbol.thread_local:
            raise LoadError(f"the JIT does not support thread-local variables: '{symbol.name}'")
        if symbol.local or symbol.name == "_GLOBAL_OFFSET_TABLE_":
            continue
        if symbol.defined:
            if "\ufffd" not in symbol.name:  # llvmlite can look up only names in UTF-8
                exported.append(symbol.name)
                builder.export_symbol(symbol.name)
        elif address := symbols.find_address(symbol.name):
            builder.import_symbol(symbol.name, address)
        elif not symbol.weak:
            missing.append(symbol.name)
    if missing:
        raise LoadError("undefined symbols: " + ", ".join(sorted(missing)))
    try:
        jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        tracker = builder.link(jit, "image")
    except RuntimeError as error:
        raise LoadError(f"cannot link the module: {error}") from None
    return jit, tracker, {name: tracker[name] for name in exported}


def _unload(jit: binding.LLJIT, tracker: binding.ResourceTracker, owner: int | None) -> None:
    _finalize(owner)
    _runtime.library().polly_privateUnloadOwner(owner)
    tracker.close()
    jit.close()
