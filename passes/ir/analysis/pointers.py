"""Where a function's pointer arguments lead."""

from __future__ import annotations

import re
from collections.abc import Iterable

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.hints import Hint, hint
from passes.ir.instruction import Instruction
from passes.ir.module import Function
from passes.ir.syntax import Value

ON_DEVICE = '"polly.device"'
"""The attribute of an argument that points into device memory."""

_LENGTH = re.compile(r'"polly\.length"="(\d+)\*(\d+)"')
_SOURCES = {
    **dict.fromkeys(["getelementptr", "bitcast", "freeze"], slice(1)),
    "phi": slice(None),
    "select": slice(1, None),
}
_ENDS = ("load", "icmp", "invoke", "atomicrmw", "cmpxchg", "sitofp", "uitofp")


def on_device(flow: ControlFlow) -> set[str]:
    """The values that may hold an address in device memory."""
    if ON_DEVICE not in flow.function.header:
        return set()
    arguments = flow.function.arguments
    return derived(flow, (name for name, words in arguments.items() if ON_DEVICE in words))


def length_attribute(element_bytes: int, position: int) -> str:
    """Says that a pointer argument is a whole array, whose length is the argument at `position`."""
    return f'"polly.length"="{element_bytes}*{position}"'


def stated_size(function: Function, name: str) -> tuple[int, tuple[Value, ...]] | None:
    """The element size and the length, for an argument with a `length_attribute`."""
    stated = _LENGTH.search("".join(function.arguments.get(name, ())))
    if stated is None or int(stated[2]) >= len(function.arguments):
        return None
    length, words = list(function.arguments.items())[int(stated[2])]
    return int(stated[1]), (Value(words[0], length),)


def derived(flow: ControlFlow, roots: Iterable[str]) -> set[str]:
    """Some pointers, and all that is computed from them and may still be an address."""
    pending = list(roots)
    found = set(pending)
    while pending:
        name = pending.pop()
        for user in flow.users.get(name, ()):
            if user.name and user.name not in found and _carries(flow, user, name):
                found.add(user.name)
                pending.append(user.name)
    return found


def certain(flow: ControlFlow, addresses: set[str]) -> set[str]:
    """Those of the `derived` values that come from the roots whichever way the program goes."""
    found = set(addresses)

    def is_sure(name: str) -> bool:
        source = flow.definitions.get(name)
        if source and hint(source) is Hint.UNLESS:
            return source.operands[1].text in found
        if source is None or source.opcode not in _SOURCES:
            return source is None
        return all(each.text in found for each in source.operands[_SOURCES[source.opcode]])

    while unsure := {name for name in found if not is_sure(name)}:
        found -= unsure
    return found


def _carries(flow: ControlFlow, user: Instruction, name: str) -> bool:
    if user.opcode in _ENDS or user.parts.type == "i1":
        return False
    if user.opcode == "getelementptr":
        return user.operands[0].text in (name, "null")
    if user.opcode == "sub":
        sources = (flow.definitions.get(each.text) for each in user.operands)
        return not all(each and each.opcode == "ptrtoint" for each in sources)
    if hint(user) is Hint.UNLESS:
        return user.operands[1].text == name
    return user.opcode != "call" or user.parts.detail.startswith("@llvm.")
