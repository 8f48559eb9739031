"""How a function takes its arguments, in a form that can be compared between files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from passes.ir import syntax
from passes.ir.edits import Call
from passes.ir.instruction import Instruction
from passes.ir.module import Function

Signature = tuple[str, ...]
"""The result and then each parameter, spelled with the attributes that the ABI depends on."""

_OF_THE_ABI = ("signext", "zeroext", "inreg")
_UNUSUAL = re.compile(
    r"\w+cc|cc\d*|byval|byref|inalloca|preallocated|nest|swift\w+|musttail|\.\.\."
)


def of_function(function: Function) -> Signature | None:
    """Returns None if no further argument can be added to its calls."""
    return _read(Call.read(function.header, function.symbol))


def of_call(call: Instruction) -> Signature | None:
    """Returns None for any other instruction too, and for inline assembly."""
    if call.opcode not in ("call", "invoke") or call.parts.detail[0] not in "@%":
        return None
    if f"{call.parts.detail}(" not in call.text:
        return None
    parts = Call.read(call.text, call.parts.detail)
    return None if ' [ "' in parts.after else _read(parts, [call.parts.type])


def _read(call: Call, result: Sequence[str] = ()) -> Signature | None:
    before = [word for words in syntax.fields(call.before) for word in words]
    arguments = [syntax.fields(each)[0] for each in call.arguments]
    words = [*before, *(word for each in arguments for word in each)]
    if any(map(_UNUSUAL.fullmatch, words)) or before[-1].startswith("("):
        return None
    types = [*(result or before[-1:]), *map(syntax.leading_type, arguments)]
    # Each file has its own names for structures.
    if any("%" in each or "addrspace" in each for each in types):
        return None
    parameters = (
        " ".join([each[0], *_kept(each), *["sret(i8)"] * ("sret" in each)]) for each in arguments
    )
    return " ".join([*_kept(before), types[0]]), *parameters


def _kept(words: Iterable[str]) -> list[str]:
    return [each for each in words if each in _OF_THE_ABI]


def has_vectors(signature: Signature) -> bool:
    """Says whether the registers that a call uses depend on the processor's features."""
    return any("<" in each for each in signature)


def result_type(signature: Signature) -> str:
    return syntax.fields(signature[0])[0][-1]


def declaration(symbol: str, signature: Signature, visibility: str = "") -> str:
    return f"declare {visibility} {signature[0]} {symbol}({', '.join(signature[1:])})"
