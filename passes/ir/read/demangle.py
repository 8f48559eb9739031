"""A function's or a variable's name as its language spells it, for remarks."""

from __future__ import annotations

import ctypes
import re

_FORTRAN = re.compile(r"_Q(?:[A-Z][a-z0-9_]*)*P([a-z0-9_]+)")
_FORTRAN_VARIABLE = re.compile(r"_Q(?:[A-Z][a-z0-9_]*)*E([a-z0-9_]+)")
_RUST_CRATE = re.compile(r"Cs\w+?_")
_RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$C$": ", ", "$RF$": "&", "$u20$": " ", "..": "::"}


def demangled(name: str) -> str:
    if fortran := _FORTRAN.fullmatch(name):
        return fortran[1]
    if name.startswith("_RN") and (crate := _RUST_CRATE.search(name)):
        return "::".join(_identifiers(name[crate.end() :])) or name
    if re.fullmatch(r"_ZN.*17h[0-9a-f]{16}E", name):
        name = "::".join(_identifiers(name[3:])[:-1])
        for escape, text in _RUST_ESCAPES.items():
            name = name.replace(escape, text)
        return name
    return _from_cpp(name) if name.startswith("_Z") else name


def demangled_variable(name: str) -> str:
    fortran = _FORTRAN_VARIABLE.fullmatch(name)
    return fortran[1] if fortran else demangled(name)


def _identifiers(text: str) -> list[str]:
    """The leading run of names that each follow their length."""
    found = []
    while length := re.match(r"(\d+)(_(?=[_\d]))?", text):
        end = length.end() + int(length[1])
        found.append(text[length.end() : end])
        text = text[end:]
    return found


def _from_cpp(name: str) -> str:
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return name
    demangle.restype = ctypes.c_void_p
    text = ctypes.c_void_p(demangle(name.encode(), None, None, None))
    if not text:
        return name
    result = ctypes.string_at(text).decode(errors="replace")
    ctypes.CDLL(None).free(text)
    return result
