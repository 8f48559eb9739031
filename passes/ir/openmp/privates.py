"""What code does with an address, which tells whether a variable can differ between threads."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import Flag, auto

from passes.ir import intrinsics
from passes.ir.analysis import linkage, objects
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import calls
from passes.ir.openmp.calls import Kind


class Use(Flag):
    NONE = 0
    READS = auto()
    WRITES = auto()
    KILLS = auto()
    """Nothing of the variable's old value is left."""
    ESCAPES = auto()
    ANY = READS | WRITES | ESCAPES


_DERIVING = ("getelementptr", "phi", "select", "bitcast", "freeze")
_BOUNDS_OF_STATIC = (4, 5)
"""The arguments that `__kmpc_for_static_init` reads. It only writes the other variables."""


class Addresses:
    """Follows addresses through offsets and into the functions of the module."""

    def __init__(self, module: Module, kinds: Mapping[str, Kind]) -> None:
        self._module, self._kinds, self._library = module, kinds, Library(module)
        self._summaries: dict[tuple[str, str], Use] = {}

    def uses(self, flow: ControlFlow, root: str) -> dict[Instruction, Use]:
        """Returns every instruction that names a pointer or one derived from it."""
        found: dict[Instruction, Use] = {}
        pointers = [root]
        for pointer in pointers:  # which grows on the way
            for user in flow.users.get(pointer, ()):
                if user.opcode[0] == "#":
                    continue
                use = self._use(flow, user, pointer)
                found[user] = found.get(user, Use.NONE) | use & ~Use.KILLS
                if pointer == root and Use.KILLS in use and self._is_whole(flow, user, root):
                    found[user] |= Use.KILLS
                may_return_it = calls.is_call(user) and user.parts.type == "ptr"
                if (user.opcode in _DERIVING or may_return_it) and user.name not in pointers:
                    pointers.append(user.name)
        return found

    def of_parameter(self, function: Function, name: str) -> Use:
        key = function.symbol, name
        if key not in self._summaries:
            self._summaries[key] = Use.ANY  # also the answer for a recursive call
            found = Use.NONE
            for use in self.uses(ControlFlow(function), name).values():
                found |= use
            self._summaries[key] = found & ~Use.KILLS
        return self._summaries[key]

    def is_malloc(self, each: Instruction) -> bool:
        is_named = each.opcode == "call" and each.callee == "@malloc"
        return is_named and self._library.is_allocation(each)

    def _is_whole(self, flow: ControlFlow, user: Instruction, root: str) -> bool:
        variable = flow.definitions.get(root)
        if user.opcode != "store":
            return True
        return variable is not None and scalar_type(variable) == user.operands[0].type

    def _use(self, flow: ControlFlow, user: Instruction, pointer: str) -> Use:
        if user.opcode in (*_DERIVING, "icmp"):
            return Use.NONE
        if user.opcode == "ptrtoint":
            is_tested = all(each.opcode == "icmp" for each in flow.users.get(user.name, ()))
            return Use.NONE if is_tested else Use.ANY
        if user.opcode == "ret":
            return Use.NONE if user.text.split()[1] == "ptr" else Use.ANY
        if user.opcode == "load":
            return Use.READS
        if user.opcode == "store":
            return Use.ANY if user.operands[0].text == pointer else Use.WRITES | Use.KILLS
        if user.opcode == "atomicrmw" and user.text.count("ptr ") == 1:
            return Use.READS | Use.WRITES
        positions = [n for n, each in enumerate(user.operands) if each.text == pointer]
        found = Use.NONE if calls.is_call(user) and positions else Use.ANY
        for position in positions if calls.is_call(user) else ():
            found |= self._as_argument(flow, user, position)
        return found

    def _as_argument(self, flow: ControlFlow, call: Instruction, position: int) -> Use:
        symbol = calls.callee(call)
        kind, function = self._kinds.get(symbol), self._module.functions.get(symbol)
        if call.is_lifetime_marker:
            return Use.KILLS
        if intrinsics.has_no_effect(symbol):
            return Use.NONE
        if kind is Kind.STATIC and position in _BOUNDS_OF_STATIC:
            return Use.READS | Use.WRITES
        if kind in (Kind.STATIC, Kind.NEXT_CHUNK, Kind.REDUCE):
            return Use.WRITES | Use.KILLS
        if function and not linkage.is_replaceable(self._module, function.header):
            names = list(function.arguments)
            return (
                self.of_parameter(function, names[position]) if position < len(names) else Use.ANY
            )
        signature = self._library.signature(call, flow) if not function else None
        if signature is None:
            return Use.ANY
        letter = signature[position : position + 1]
        if letter in ("x", "F"):
            return Use.ANY
        if letter in ("r", "R", "d", "o", "f", "s"):
            return Use.READS
        return Use.WRITES if letter == "W" else Use.READS | Use.WRITES


def scalar_type(variable: Instruction) -> str | None:
    """Returns the type of a stack variable that holds one number or pointer."""
    type_ = variable.parts.detail
    is_single = variable.opcode == "alloca" and all(e.integer == 1 for e in variable.operands)
    return type_ if is_single and type_[0] not in "[{<%" else None


def is_live(
    flow: ControlFlow, uses: Mapping[Instruction, Use], start: Block, ignored: Collection[Block]
) -> bool:
    """Says whether the value that a variable has at the start of a block may be read."""
    pending, seen = [start], {start}
    while pending:
        block = pending.pop()
        for each in block.instructions if block not in ignored else ():
            use = uses.get(each, Use.NONE)
            if use & (Use.READS | Use.ESCAPES):
                return True
            if Use.KILLS in use:
                break
        else:
            pending += [each for each in flow.successors[block] if each not in seen]
            seen.update(flow.successors[block])
    return False


def can_be_undone(flow: ControlFlow, each: Instruction) -> bool:
    """Says whether an instruction changes nothing but the function's own variables."""
    if each.opcode in ("load", "store") and each.parts.flags:
        return False
    if each.opcode == "store" or intrinsics.memory_intrinsic(each):
        target = each.operands[1 if each.opcode == "store" else 0]
        source = flow.definitions.get(objects.root(flow, target.text))
        return source is not None and source.opcode == "alloca"
    if symbol := calls.callee(each):
        is_harmless = intrinsics.has_no_effect(symbol) or intrinsics.numeric_function(symbol)
        return bool(is_harmless) or symbol in (calls.REQUIRE, "@llvm.stacksave.p0")
    return each.opcode not in ("atomicrmw", "cmpxchg", "fence")
