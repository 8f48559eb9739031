"""The symbols of an object file, and where this process keeps the ones that it needs."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from llvmlite import binding

from .. import _runtime

# None is the process itself. The others are opened only when a symbol is still missing.
_LIBRARIES = (None, "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libatomic.so.1")

_ELF64_SYMBOL = struct.Struct("=IBBHQQ")
_STB_LOCAL, _STB_WEAK, _STT_TLS, _SHN_UNDEF = 0, 2, 6, 0


@dataclass(frozen=True)
class Symbol:
    name: str
    defined: bool
    local: bool
    weak: bool
    thread_local: bool


def read_symbols(object_code: bytes) -> Iterator[Symbol]:
    """The named entries in the symbol table of a 64-bit ELF object."""
    file = binding.ObjectFileRef.from_data(object_code)
    tables = {
        section.name(): ctypes.string_at(section.data(), section.size())
        for section in file.sections()
        if section.name() in (b".symtab", b".strtab")
    }
    names = tables[b".strtab"]
    for start, info, _, section, _, _ in _ELF64_SYMBOL.iter_unpack(tables[b".symtab"]):
        if name := names[start : names.index(0, start)]:
            yield Symbol(
                name=name.decode(errors="replace"),
                defined=section != _SHN_UNDEF,
                local=info >> 4 == _STB_LOCAL,
                weak=info >> 4 == _STB_WEAK,
                thread_local=info & 15 == _STT_TLS,
            )


def find_address(name: str) -> int | None:
    """The address of a function or variable in the runtime, the process or a system library."""
    ours = name.startswith("polly_")
    for library in [_runtime.library()] if ours else filter(None, map(_open, _LIBRARIES)):
        try:
            return ctypes.cast(library[name], ctypes.c_void_p).value
        except AttributeError:
            continue
    return None


@functools.cache
def _open(name: str | None) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
