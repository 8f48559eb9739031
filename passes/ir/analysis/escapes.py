"""Where the address of a variable goes: to accesses, to callees, or out of sight."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from passes.ir import syntax
from passes.ir.analysis import linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.hints import Hint, hint
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.module import Block, Function, Module

SIGNAL_INSTALLERS = ("@signal", "@sigaction", "@__sysv_signal", "@sigset")
_SYSTEM_CALLS = ("@read", "@write", "@pread", "@pwrite", "@send", "@recv", *SIGNAL_INSTALLERS)
_BY_NAME = re.compile(rf"(?:= load \w+|  store \w+ [^@,\n]+), ptr @{syntax.NAME},")
_AS_POINTER = re.compile(rf"ptr (?:\w+ )*(@{syntax.NAME})")


def uses(flow: ControlFlow, variable: str) -> Iterator[tuple[Instruction, str]]:
    """Yields each use of a local variable's address, or of an offset from it, with that pointer.

    The offsets themselves, debug records and lifetime markers are left out.
    """
    pending, seen = [variable], {variable}
    while pending:
        pointer = pending.pop()
        for user in flow.users.get(pointer, ()):
            if user.opcode[0] == "#" or user.is_lifetime_marker or user.name in seen:
                continue
            if user.opcode == "getelementptr" or (user.name and hint(user) is Hint.UNLESS):
                seen.add(user.name)
                pending.append(user.name)
            if user.opcode != "getelementptr":
                yield user, pointer


def only_accesses(user: Instruction, pointer: str) -> bool:
    """Says whether an instruction reads or writes through a pointer, and does not pass it on."""
    is_stored_to = user.opcode == "store" and user.operands[0].text != pointer
    return user.opcode == "load" or is_stored_to or memory_intrinsic(user) is not None


def addresses_taken(module: Module) -> set[str]:
    """Returns the globals and functions whose address is an operand, and not only a callee."""
    return {each for text in _texts(module) for each in _AS_POINTER.findall(text)}


def escaping_globals(module: Module) -> set[str]:
    """Returns the globals that are used other than by loading or storing a number by name."""
    return {each for text in _texts(module) for each in syntax.globals_in(_BY_NAME.sub("", text))}


def escape_sites(functions: Iterable[Function]) -> defaultdict[str, set[Block]]:
    """Returns the blocks in which each name is more than the address of a load or a store."""
    sites: defaultdict[str, set[Block]] = defaultdict(set)
    for block in (block for function in functions for block in function.blocks):
        for each in block.instructions:
            if each.opcode[0] != "#" and not each.is_lifetime_marker:
                names = syntax.symbols_in(each.text)[bool(each.name) :]
                for name in names[:-1] if each.opcode in ("load", "store") else names:
                    sites[name].add(block)
    return sites


def _texts(module: Module) -> list[str]:
    return [*module.globals.values(), *(each.body for each in module.functions.values())]


class Reach:
    """Follows an address through values, through local pointer variables and into callees."""

    def __init__(self, module: Module) -> None:
        self._module, self._library = module, Library(module)
        self._flows: dict[str, ControlFlow] = {}

    def stays_in_sight(self, function: Function, name: str) -> bool:
        """Says whether only this module and known library functions ever get an address."""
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
    found = list(uses(flow, variable))
    if all(
        each == variable and user.opcode != "call" and only_accesses(user, each)
        for user, each in found
    ):
        return [user for user, _ in found if user.opcode == "load"]
    return None
