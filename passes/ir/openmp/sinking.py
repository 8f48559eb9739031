"""Lets a function that was cut out of another see how its arguments come about.

The analysis looks through the code before a region for constants, for the products behind a bound
or a stride, and for the sizes of arrays. So the integer arithmetic behind each argument is repeated
in the callee, whose old parameters are then used only to fork.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from passes.ir import blocks, cloning, intrinsics, syntax
from passes.ir.analysis import objects, pointers
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.library import Library
from passes.ir.edits import Call
from passes.ir.instruction import BINARY, Instruction
from passes.ir.module import Function, Module
from passes.ir.openmp import calls
from passes.ir.openmp.naming import Namer
from passes.ir.syntax import Value

_PURE = frozenset([*BINARY, "trunc", "zext", "sext", "icmp", "select", "getelementptr"])
_MOST_INSTRUCTIONS = 300
_METADATA = re.compile(r", ![\w.]+ !\d+")


def sink(module: Module, caller: Function, callee: Function, threaded: Function) -> None:
    """The two callees have the same parameters, apart from the thread's and the team's."""
    flow = ControlFlow(caller)
    found = [each for each in flow.block_of if calls.callee(each) == callee.symbol]
    names = list(threaded.arguments)[1:]
    if len({each.operands[: len(names)] for each in found}) != 1:
        return
    given = dict(zip(names, found[0].operands, strict=False))
    constants = {
        n: v.text for n, v in given.items() if not v.is_local and v.text not in ("undef", "poison")
    }
    sinker = _Sinker(module, flow, callee, given, _fresh_loads(flow, found))
    copies = {name: sinker.copy(value) for name, value in given.items() if value.is_local}
    blocks.rename(threaded.blocks, constants)
    blocks.commit(threaded)
    blocks.rename(callee.blocks, constants | copies)
    callee.blocks[0].instructions[:0] = sinker.code
    sinker.finish(found)


def _fresh_loads(flow: ControlFlow, found: Sequence[Instruction]) -> set[Instruction]:
    """Returns the loads of integers that would give the same if they were done at the call."""
    loads: set[Instruction] = set()
    block = flow.block_of[found[0]]
    earlier = block.instructions[: block.instructions.index(found[0])]
    while len(found) == 1:
        for each in reversed(earlier):
            if each.opcode == "load" and not each.parts.flags:
                loads.add(each)
            elif each.opcode not in (*_PURE, "br", "phi", "alloca", "bitcast") and not (
                each.opcode[0] == "#" or intrinsics.numeric_function(each.callee)
            ):
                return loads
        if len(flow.predecessors[block]) != 1:
            break
        (block,) = flow.predecessors[block]
        earlier = block.instructions
    return loads


class _Sinker:
    def __init__(
        self,
        module: Module,
        flow: ControlFlow,
        callee: Function,
        given: dict[str, Value],
        loads: Collection[Instruction],
    ) -> None:
        self._module, self._flow, self._callee, self._loads = module, flow, callee, loads
        self._names = blocks.fresh_names(callee, "given")
        self._namer = Namer(module, flow.function)
        self._passed = {value.text: name for name, value in given.items()}
        self._copies: dict[str, str] = {}
        self._leaves: dict[str, Value] = {}
        """What the caller passes for each parameter that the callee's own code uses."""
        self.code: list[Instruction] = []

    def copy(self, value: Value) -> str:
        """Returns the callee's name for a value of the caller."""
        if value.text not in self._copies:
            source = self._flow.definitions.get(value.text)
            if source and len(self._copies) < _MOST_INSTRUCTIONS and self._can_repeat(source):
                name = self._copies[value.text] = self._new_name(value)
                names = {each.text: self.copy(each) for each in source.operands if each.is_local}
                text = syntax.rename_locals(source.text, names | {source.name: name})
                self.code.append(Instruction(_METADATA.sub("", text)))
            else:
                name = self._passed.get(value.text) or self._new_name(value)
                self._copies[value.text], self._leaves[name] = name, value
        return self._copies[value.text]

    def _new_name(self, value: Value) -> str:
        return self._namer.after(value, next(self._names))

    def _can_repeat(self, source: Instruction) -> bool:
        if source in self._loads:
            return bool(syntax.bits(source.parts.type))
        types = (source.parts.type, *(each.type for each in source.operands))
        return source.opcode in _PURE and all(each == "ptr" or syntax.bits(each) for each in types)

    def finish(self, found: Sequence[Instruction]) -> None:
        """Passes the new parameters, and the size of each array whose making the caller sees."""
        callee, caller = self._callee, self._flow.function
        added = {n: v for n, v in self._leaves.items() if n not in callee.arguments}
        sizes = {n: s for n, v in self._leaves.items() if v.type == "ptr" and (s := self._size(v))}
        listed = [*cloning.parameters(callee), *(f"{v.type} {name}" for name, v in added.items())]
        cloning.set_parameters(callee, [*listed, *(f"i64 {next(self._names)}" for _ in sizes)])
        for position, name in enumerate(sizes, len(listed)):
            callee.mark_argument(name, pointers.length_attribute(1, position))
        names = blocks.fresh_names(caller, "size")
        for old in found:
            lines, arguments = [], list(map(str, added.values()))
            for product, *others in sizes.values():
                for factor in others:
                    lines.append(f"{(name := next(names))} = mul i64 {product}, {factor}")
                    product = name
                arguments.append(f"i64 {product}")
            call = Call.read(old.text, callee.symbol)
            lines.append(str(replace(call, arguments=(*call.arguments, *arguments))))
            own = self._flow.block_of[old].instructions
            own[own.index(old) : own.index(old) + 1] = blocks.instructions(*lines)
        blocks.commit(caller)

    def _size(self, pointer: Value) -> list[str]:
        """Returns the `i64` operands whose product is an object's size in bytes."""
        factors: tuple[Value, ...] = ()
        if stated := pointers.stated_size(self._flow.function, pointer.text):
            factors = Value("i64", str(stated[0])), *stated[1]
        elif (source := self._flow.definitions.get(pointer.text)) and not (
            source.opcode == "alloca" and not source.operands and source.parts.detail[0] != "["
        ):
            factors = objects.size_factors(self._module, Library(self._module), source)
        is_known = all(each.type == "i64" or (each.integer or 0) > 0 for each in factors)
        return [each.text for each in factors] if is_known else []
