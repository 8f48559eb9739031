"""What a remark calls a value: the programmer's name for it, or else a description."""

from __future__ import annotations

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.read import debug
from passes.ir.read.demangle import Language, demangled_variable, language_of
from passes.ir.syntax import Value
from passes.scop.affine.invariant_loads import InvariantLoads
from passes.scop.analysis import Analysis, Part

_TEMPORARIES = frozenset(
    [
        *("call", "cond", "conv", "add", "sub", "mul", "div", "inc", "dec", "arrayidx", "incdec"),
        *("arraydecay", "retval", "ref", "agg", "storemerge", "spec", "polly"),
    ]
)
"""clang and LLVM name these after their operations. The last is our own."""


class Labels(Part):
    def __init__(self, analysis: Analysis, slots: InvariantLoads) -> None:
        super().__init__(analysis)
        self._slots = slots
        self._source_names = debug.variable_names(self.region.module, self.flow.function)

    def of(self, value: Value) -> str:
        # A `Namer` has named such a value already, where an inlined method would call it `this`.
        if (name := self._source_names.get(value.text)) and ".polly." not in value.text:
            return name
        source = self.flow.definitions.get(value.text)
        if source and source.opcode == "load":
            return self._loaded(source.operands[0])
        if source and self._is_made_up(source):
            return self._described(source)
        symbols = syntax.symbols_in(value.text)
        # LLVM tells copies apart by suffixes, and clang calls a static variable function.name.
        words = syntax.unquote(symbols[0] if symbols else "").split(".")
        parts = [each for each in words if each and not each.isdigit()] or ["value"]
        if value.text[0] == "@":
            return demangled_variable(parts[-1])
        if "polly" in parts:  # It is our own, and may be named after a variable.
            parts = parts[: parts.index("polly")] or ["value"]
        return parts[-1 if parts[0] == "arg" else 0]

    def _is_made_up(self, source: Instruction) -> bool:
        """Says whether a compiler has chosen a value's name, and not the programmer.

        LLVM calls the variables of flang's own loops `i`, and clang a variable-length array `vla`.
        """
        stem = syntax.unquote(source.name).partition(".")[0].rstrip("0123456789")
        if stem == "i" and language_of(self.region.module) is Language.FORTRAN:
            return source.opcode == "phi"
        return stem == "vla" if source.opcode == "alloca" else stem in _TEMPORARIES

    def _described(self, source: Instruction) -> str:
        """A temporary goes by the variable that it is stored in, or else by its line."""
        for user in self.flow.users.get(source.name, ()):
            if user.opcode == "store" and user.operands[0] == source.result:
                holder = self.flow.definitions.get(user.operands[1].text)
                if user.operands[1].text[0] == "@" or (holder and holder.opcode == "alloca"):
                    return self.of(user.operands[1])
        place = debug.location(self.region.module, source)
        return f"(value of line {place.line})" if place else "(unnamed)"

    def _loaded(self, address: Value) -> str:
        step, origin = self.flow.definitions.get(address.text), self._slots.origin(address)
        source = self.flow.definitions.get(origin.text)
        owner = self.of(origin)
        if step and step.opcode == "getelementptr" and step.parts.detail.startswith("%"):
            # clang names the address after the field, and LLVM numbers the names that repeat.
            field = self._field(step, origin) or self.of(address).rstrip("0123456789")
            return f"{owner}->{'...' if field in ('i', 'arrayidx', '') else field}"
        if language_of(self.region.module) is Language.FORTRAN:
            return owner  # whose descriptor the load reads
        if address != origin:
            return f"{owner}[...]"
        is_variable = origin.text[0] == "@" or (source and source.opcode == "alloca")
        return owner if is_variable else f"*{owner}"

    def _field(self, gep: Instruction, owner: Value) -> str | None:
        offset = sum(step[1] for step in self.analysis.integers.steps(gep) if step)
        return debug.field_name(self.region.module, self.flow.function, owner.text, offset)
