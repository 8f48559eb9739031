"""Takes what is particular to one target out of some definitions."""

from __future__ import annotations

import re
from collections.abc import Callable

_FOR_THE_GPU = re.compile(r" #\d+|, ![\w.]+ !\d+| addrspace\(1\)")
_ASSEMBLY = re.compile(r'call (\{.*?\}|\w+) asm "([^"]*)", "[^"]*"(\(.*\))')
_OPCODE = re.compile(r"(?<![.\w])(?!mov)[a-z]+(\.\w+)+")


def without_target_details(text: str) -> str:
    """Drops attribute groups, metadata and the address space of global memory."""
    return _FOR_THE_GPU.sub("", text)


def with_calls_for_assembly(text: str, callee: Callable[[str, str, str], str]) -> str:
    """`callee` names the function for an instruction, a result type and a list of arguments."""

    def call(found: re.Match[str]) -> str:
        result, code, arguments = found.groups()
        opcode = _OPCODE.search(re.sub(r"\\\w\w", " ", code))
        return (
            f"call {result} {callee(opcode[0] if opcode else code, result, arguments)}{arguments}"
        )

    return _ASSEMBLY.sub(call, text)


def with_internal_linkage(text: str) -> str:
    return re.sub(r"(?m)^define (?!internal )", "define internal ", text)
