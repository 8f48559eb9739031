"""Finds the variables that no kernel can come to use, and the functions that may not allocate."""

from __future__ import annotations

import re
from collections import defaultdict

from passes.ir import syntax
from passes.ir.analysis import linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module

_HANDLER_TYPES = (["i32"], ["i32", "ptr", "ptr"])
_INSTALLERS = ("@signal", "@sigaction", "@__sysv_signal", "@sigset")
_SYSTEM_CALLS = ("@read", "@write", "@pread", "@pwrite", "@send", "@recv", *_INSTALLERS)
_CALLEE = re.compile(rf"@{syntax.NAME}(?=\()")


def signal_handlers(module: Module) -> set[str]:
    """Returns the functions that look like handlers, and all that they call in this file."""
    if not any(each in module.declarations for each in _INSTALLERS):
        return set()
    texts = [*module.globals.values(), *(each.body for each in module.functions.values())]
    taken = {each for text in texts for each in re.findall(rf"ptr (?:\w+ )*(@{syntax.NAME})", text)}
    found = [
        symbol
        for symbol, function in module.functions.items()
        if symbol in taken
        and [words[0] for words in function.arguments.values()] in _HANDLER_TYPES
        and f"void {symbol}(" in function.header
    ]
    for symbol in found:  # which grows on the way
        callees = dict.fromkeys(_CALLEE.findall(module.functions[symbol].body))
        found += [each for each in callees if each in module.functions and each not in found]
    return set(found)


class Reach:
    """Follows an address through values, through local pointer variables and into callees."""

    def __init__(self, module: Module) -> None:
        self._module, self._library = module, Library(module)
        self._flows: dict[str, ControlFlow] = {}

    def stays_on_host(self, function: Function, name: str) -> bool:
        pending, seen = [(function, name)], defaultdict[Function, set[str]](set)
        while pending:
            function, name = pending.pop()
            if name in seen[function]:
                continue
            seen[function].add(name)
            flow = self._flow(function)
            for user in flow.users.get(name, ()):
                if (carriers := self._carriers(flow, user, name)) is None:
                    return False
                pending += carriers
        return True

    def _flow(self, function: Function) -> ControlFlow:
        if function.symbol not in self._flows:
            copy = Function(function.header, function.body)
            self._flows[function.symbol] = ControlFlow(copy)
        return self._flows[function.symbol]

    def _carriers(
        self, flow: ControlFlow, user: Instruction, name: str
    ) -> list[tuple[Function, str]] | None:
        """Returns the values that a use passes an address on to, or None if it may go anywhere."""
        function = self._module.functions[flow.function.symbol]
        if user.opcode[0] == "#" or user.opcode in ("load", "icmp"):
            return []
        if user.opcode in ("getelementptr", "phi", "select"):
            return [(function, user.name)]
        if user.opcode == "store":
            loads = _loads_of(flow, user.operands[1].text) if user.operands[0].text == name else []
            return None if loads is None else [(function, each.name) for each in loads]
        if user.opcode not in ("call", "invoke"):
            return None
        callee = self._module.functions.get(user.callee)
        if callee and not linkage.is_replaceable(self._module, callee.header):
            if len(callee.arguments) != len(user.operands):
                return None
            pairs = zip(callee.arguments, user.operands, strict=True)
            return [(callee, parameter) for parameter, given in pairs if given.text == name]
        is_system_call = user.callee in _SYSTEM_CALLS and not callee
        if is_system_call or self._library.signature(user, flow) is not None:
            return [(function, user.name)] if user.parts.type == "ptr" else []
        return None


def _loads_of(flow: ControlFlow, variable: str) -> list[Instruction] | None:
    """Returns None unless it is a local variable that is only loaded and stored."""
    source = flow.definitions.get(variable)
    if source is None or source.opcode != "alloca":
        return None
    users = [u for u in flow.users[variable] if u.opcode[0] != "#" and not u.is_lifetime_marker]
    loads = [each for each in users if each.opcode == "load"]
    stores = [u for u in users if u.opcode == "store" and u.operands[0].text != variable]
    return loads if len(loads) + len(stores) == len(users) else None
