"""Tells LLVM's intrinsics apart by their names."""

from __future__ import annotations

import re

from passes.ir import syntax
from passes.ir.instruction import Instruction

_NO_EFFECT = re.compile(
    r"@llvm\.(lifetime\.|assume$|experimental\.noalias\.scope\.decl|dbg\.|prefetch|donothing"
    r"|pseudoprobe|var\.annotation|fake\.use)"
)
_CHECKED = re.compile(r"@llvm\.([su](?:add|sub|mul))\.with\.overflow\.i\d+$")
_MEMORY = re.compile(r"@llvm\.(memset|memcpy|memmove)\.")
_NUMERIC = re.compile(r"@llvm\.(.*?)(\.(v\d+)?[if]\d+)+$")
_LEAVES_MEMORY_ALONE = re.compile(
    r"@llvm\.(assume|lifetime|dbg|prefetch|expect|ptrmask|objectsize|fake|[su](min|max)"
    r"|[su](add|sub|mul)\.|abs)"
)


def has_no_effect(symbol: str) -> bool:
    return _NO_EFFECT.match(symbol) is not None


def leaves_memory_alone(symbol: str) -> bool:
    """Says whether an intrinsic that is given an address neither follows it nor keeps it."""
    return _LEAVES_MEMORY_ALONE.match(symbol) is not None


def checked_operation(symbol: str) -> str | None:
    """Returns `sadd` for `@llvm.sadd.with.overflow.i32`, and so on."""
    return found[1] if (found := _CHECKED.match(symbol)) else None


def numeric_function(symbol: str) -> str | None:
    """Returns `sqrt` for `@llvm.sqrt.f64`, and so on."""
    return found[1] if (found := _NUMERIC.match(symbol)) else None


def memory_intrinsic(call: Instruction) -> str | None:
    """Returns `memset`, `memcpy` or `memmove` for a call of one of them."""
    found = _MEMORY.match(call.parts.detail) if call.opcode == "call" else None
    return found[1] if found else None


def writes_memory(instruction: Instruction) -> bool:
    return instruction.opcode == "store" or memory_intrinsic(instruction) is not None


def stated_alignment(call: Instruction, pointers: int) -> int:
    """Returns the least alignment that a memory intrinsic states for its first arguments."""
    arguments = syntax.fields(call.text[call.text.index(call.parts.detail) :])[0][1]
    return min(
        int(words[words.index("align") + 1]) if "align" in words else 1
        for words in syntax.fields(arguments[1:-1])[:pointers]
    )
