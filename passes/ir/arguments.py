"""What a function's code shows about the arrays that it is given."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from passes.ir import llvm, syntax
from passes.ir.analysis import pointers
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise import normalise
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module

_VARIABLE = re.compile(r"(?!extern)(\w+(\(\w+\))? )*global ")
_WRITERS = ("@llvm.memset.", "@llvm.memcpy.", "@llvm.memmove.")


@dataclass(frozen=True)
class ArrayUse:
    types: frozenset[str] = frozenset()
    """The types in which it is seen to be read or written."""
    is_written: bool = False

    def __or__(self, other: ArrayUse) -> ArrayUse:
        return ArrayUse(self.types | other.types, self.is_written or other.is_written)


class Arguments:
    """Follows pointers through SSA values and direct calls, but not through memory."""

    def __init__(self, module: llvm.ModuleRef) -> None:
        text = Module(str(module))
        for function in text.functions.values():
            text.set_attributes(function, "")
        normalise.run(text, dict.fromkeys(text.functions, ("sroa",)), inlines=False)
        self._module = text
        self._known: dict[tuple[str, int], ArrayUse] = {}
        self._flow = functools.cache(lambda symbol: ControlFlow(self._module.functions[symbol]))

    def of(self, name: str) -> list[ArrayUse]:
        function = self._function(name)
        return [self._use(function.symbol, number) for number in range(len(function.arguments))]

    def variable_used_by(self, name: str) -> str | None:
        """One of the module's own variables that a function, or what it calls, refers to."""
        functions, variables = self._module.functions, self._module.globals
        pending = [self._function(name).symbol]
        for symbol in pending:  # which grows on the way
            text = functions[symbol].body if symbol in functions else variables.get(symbol, "")
            if symbol in variables and _VARIABLE.match(text):
                return syntax.unquote(symbol)
            pending += set(re.findall(f"@{syntax.NAME}", text)).difference(pending)
        return None

    def _function(self, name: str) -> Function:
        return next(each for each in self._module.functions.values() if each.name == name)

    def _use(self, symbol: str, position: int) -> ArrayUse:
        if (symbol, position) not in self._known:
            result = self._known[symbol, position] = ArrayUse()
            flow = self._flow(symbol)
            argument = list(flow.function.arguments)[position : position + 1]
            for pointer in pointers.certain(flow, pointers.derived(flow, argument)):
                for user in flow.users.get(pointer, ()):
                    result |= self._by(user, pointer)
            self._known[symbol, position] = result
        return self._known[symbol, position]

    def _by(self, user: Instruction, pointer: str) -> ArrayUse:
        positions = [n for n, each in enumerate(user.operands) if each.text == pointer]
        if user.opcode == "load":
            return ArrayUse(frozenset([user.parts.type]))
        if user.opcode == "store" and 1 in positions:
            return ArrayUse(frozenset([user.operands[0].type]), is_written=True)
        result, callee = ArrayUse(), user.parts.detail
        for position in positions if user.opcode in ("call", "invoke") else ():
            if callee in self._module.functions:
                result |= self._use(callee, position)
            elif position == 0 and callee.startswith(_WRITERS):
                result |= ArrayUse(is_written=True)
        return result
