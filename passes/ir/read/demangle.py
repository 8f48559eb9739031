"""A function's or a variable's name as its language spells it, for remarks."""

from __future__ import annotations

import ctypes
import re
from enum import Enum
from weakref import WeakKeyDictionary

from passes.ir import syntax
from passes.ir.module import Module

_FORTRAN = re.compile(r"_Q(?:[A-Z][a-z0-9_]*)*P([a-z0-9_]+)")
_FORTRAN_VARIABLE = re.compile(r"_Q(?:[A-Z][a-z0-9_]*)*E([a-z0-9_]+)")
_RUST_CRATE = re.compile(r"Cs\w+?_")
_RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$C$": ", ", "$RF$": "&", "$u20$": " ", "..": "::"}


_COPY = re.compile(r"(\.\.?(\d+|parallel|resident\d*|omp_\w+|polly|cold|llvm)\b).*")
"""What the compilers add to the name of a function's copies and outlined parts."""
_OF_GLIBC = re.compile(r"__isoc\d\d_(\w+)|__(\w+)_chk")
"""Its headers redirect some calls to functions with these names."""
_OPERATOR = re.compile(r"\boperator(\(\)|[<>=-]+|\s[\w ]+)")
_INNERMOST_BRACKETS = re.compile(r"<[^<>()]*>|\([^<>()]*\)|\[abi:\w+\]")
_FORTRAN_STATEMENTS = {
    "io": "Fortran's input and output",
    "Allocatable": "Fortran's 'allocate' or 'deallocate'",
    "Pointer": "Fortran's run-time library for a pointer",
    "Copy": "Fortran's run-time library to copy an argument",
    "Assign": "Fortran's run-time library for an assignment",
    "Stop": "'stop'",
}


class Language(Enum):
    C = "C, or any that is not known"
    FORTRAN = "Fortran"
    RUST = "Rust"


_languages: WeakKeyDictionary[Module, Language] = WeakKeyDictionary()


def language_of(module: Module) -> Language:
    """Goes by the compiler's name for itself."""
    if module not in _languages:
        found = (
            re.match(r'!\{!"[\w ]*?(flang|rustc) version', e) for e in module.metadata.values()
        )
        compiler = next((each[1] for each in found if each), "")
        _languages[module] = {"flang": Language.FORTRAN, "rustc": Language.RUST}.get(
            compiler, Language.C
        )
    return _languages[module]


def source_name(name: str, language: Language = Language.C) -> str:
    """Returns a function's name without its types, and without what compilers have added."""
    name = name if name.startswith("polly.") else _COPY.sub("", name) or name
    if name == "_QQmain":
        return "main program"
    if language is Language.FORTRAN and not name.startswith("_Q"):
        return name.removesuffix("_")
    whole = demangled(name)
    return _without_types(whole) if name.startswith("_Z") else whole


def _without_types(name: str) -> str:
    operators = [each[0] for each in _OPERATOR.finditer(name)]
    short, count = _OPERATOR.sub("\0", name.replace("(anonymous namespace)::", "")), 1
    while count:
        short, count = _INNERMOST_BRACKETS.subn("", short)
    words = [each for each in short.split() if each not in ("const", "volatile", "&", "&&")]
    return words[-1].replace("\0", operators[0] if operators else "") if words else name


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


def called_name(module: Module, symbol: str) -> str:
    """Returns what a remark says after "it calls", also where the compiler made the call up."""
    name = syntax.unquote(symbol)
    if name.startswith(("__kmpc_", "GOMP_")):
        return "OpenMP's run-time library"
    if name.startswith("_FortranA"):
        name = name.removeprefix("_FortranA")
        known = (text for start, text in _FORTRAN_STATEMENTS.items() if name.startswith(start))
        words = re.findall(r"[A-Z][a-z]*", re.sub(r"(Real|Integer|Complex|Dim).*", "", name))
        return next(known, f"'{'_'.join(words).lower()}'")
    if name.startswith("llvm."):
        return f"the built-in '{name.split('.')[1]}'"
    if variant := _OF_GLIBC.fullmatch(name):
        return f"'{variant[1] or variant[2]}'"
    return f"'{source_name(name, language_of(module))}'"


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
