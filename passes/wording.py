"""Puts a rejection's advice, which the stages write for C, into the program's own language."""

from __future__ import annotations

from passes.ir.module import Module
from passes.ir.read.demangle import Language, language_of

_IDIOMS = {
    Language.FORTRAN: {
        "__attribute__((always_inline)) overrides that": (
            "'!dir$ forceinline' before the call overrides that"
        ),
        "make it static, or pass -fno-semantic-interposition": "compile without -fPIC",
        "-fcx-limited-range": "-fcomplex-arithmetic=basic",
        "define the function in this file": "define the procedure in this file",
        "a function through a pointer": "a procedure through a pointer or a binding",
        "as in a[i * n + j]": "as in a(j, i)",
        "'if (k >= 0 && k < n)'": "'if (k >= 1 .and. k <= n)'",
        "as they are in C with": "as they are with",
        "a break, return or goto": "an exit, return or goto",
    },
    Language.RUST: {
        "__attribute__((always_inline))": "#[inline(always)]",
        "as they are in C with -march=native": "as they are with mul_add",
        " or -ffast-math": "",
    },
}


def worded(module: Module, text: str) -> str:
    for phrase, idiom in _IDIOMS.get(language_of(module), {}).items():
        text = text.replace(phrase, idiom)
    return text
