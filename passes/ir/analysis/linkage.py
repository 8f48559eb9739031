"""What a module's text settles about a symbol, and what it leaves to the linker."""

from __future__ import annotations

import re

from passes.ir.instruction import Instruction
from passes.ir.module import Module

_WEAK = re.compile(r"(define )?(weak|linkonce|extern_weak|common) ")
_BOUND = re.compile(
    r"(define )?(\w+ )*?"
    r"(private|internal|dso_local|hidden|protected|\w+_odr|available_externally|external) "
)
_DECLARED_BY_CLANG = '"stack-protector-buffer-size"'


def is_weak(definition: str) -> bool:
    """Says whether the static linker may choose another definition of a function or a variable."""
    return _WEAK.match(definition) is not None


def is_hidden(definition: str) -> bool:
    """Says whether the other files of a shared library are sure to get this function."""
    return re.match(r"define (\w+ )*?(hidden|protected) ", definition) is not None


def is_copy(header: str) -> bool:
    """Says whether a function's code is there only to be inlined, and defined in another file."""
    return header.startswith("define available_externally")


def is_local(header: str) -> bool:
    return header.startswith(("define internal ", "define private "))


def is_local_to_group(header: str) -> bool:
    return is_local(header) and " comdat" in header


def is_alias(definition: str) -> bool:
    return re.match(r"(\S+ )*?(alias|ifunc) ", definition[:200]) is not None


def is_sized(definition: str) -> bool:
    """Says whether a variable is defined here, with the size that it will have."""
    return not is_weak(definition) and not definition.startswith("external ")


def is_interposable(module: Module, definition: str) -> bool:
    """Says whether the dynamic linker may, as it can for what a shared library exports."""
    is_library = "PIC Level" in module.flags and "PIE Level" not in module.flags
    return is_library and not _BOUND.match(definition)


def is_replaceable(module: Module, definition: str) -> bool:
    return is_weak(definition) or is_interposable(module, definition)


def calls_libm(module: Module, call: Instruction) -> bool:
    """Says whether a call of a function with a name from libm may be taken to go to libm.

    A program may use a name that its dialect of C does not reserve. Clang marks the function as
    `nounwind` only if it is a builtin or comes from the C library's headers.
    """
    declaration = module.declarations.get(call.parts.detail)
    if declaration is None:
        return False
    words = f"{module.attributes(call.text)} {module.attributes(declaration)}"
    is_foreign = _DECLARED_BY_CLANG in words and "nounwind" not in words.split()
    return not is_foreign and "nobuiltin" not in words.split()
