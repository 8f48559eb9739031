"""What the host's instructions may do to memory that a device could hold. In doubt, anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from passes.ir import syntax
from passes.ir.cfg import ControlFlow
from passes.ir.instruction import BINARY, CASTS, Instruction
from passes.ir.module import Function, Module
from passes.ir.syntax import Value
from passes.residency import library

_PURE = frozenset(
    [
        *BINARY,
        *CASTS,
        *("icmp", "fcmp", "fneg", "select", "phi", "freeze", "getelementptr", "alloca"),
        *("ptrtoaddr", "addrspacecast", "extractvalue", "insertvalue", "landingpad"),
        *("extractelement", "insertelement", "shufflevector"),
        *("br", "switch", "indirectbr", "ret", "unreachable"),
    ]
)
_REPLACEABLE = re.compile(r"(?:define )?(weak|linkonce|extern_weak|common|external) ")
_PERCENT_N = re.compile(r"%[-+ #0-9'.*$hlLqjzZtIwf]*n")
_COPY = re.compile(r"@(llvm\.)?mem(cpy|move)(\.p0\.p0\.i64)?")
_LEAST_COPY = 1024
"""In bytes. A shorter one of constant length becomes a few instructions."""
_MOST_RANGES = 8
_DEEPEST_CALL = 16


class Use(IntEnum):
    """GPUJIT.h's POLLY_HOST_ values."""

    READS = 0
    WRITES = 1
    DISCARDS = 2


@dataclass(frozen=True)
class Touch:
    use: Use
    start: str | None = None
    """A pointer, as an operand. None stands for any memory."""
    factors: tuple[str, ...] = ()
    """The `i64` operands whose product is the size in bytes."""


ANYTHING = Touch(Use.WRITES)


def merged(touches: Iterable[Touch]) -> list[Touch]:
    """A short list that covers them all."""
    listed = list(dict.fromkeys(touches))
    if Touch(Use.READS) in listed or len(listed) > _MOST_RANGES:
        listed = [Touch(Use.READS), *(each for each in listed if each.use != Use.READS)]
    return [ANYTHING] if ANYTHING in listed or len(listed) > _MOST_RANGES else listed


def is_replaceable(definition: str) -> bool:
    """Whether the linker may choose another definition of a function or a variable."""
    return _REPLACEABLE.match(definition) is not None


class Program:
    """A module, and the labels of the blocks in each function's regions."""

    def __init__(self, module: Module, offloaded: dict[str, set[str]]) -> None:
        self.module, self._offloaded = module, offloaded
        self._effects: dict[str, Effects] = {}
        self._summaries: dict[str, list[Touch]] = {}
        self._depth = 0
        is_hooked = any(module.defines(f"@{name}") for name in library.OUTPUT_HOOKS)
        self.signatures = library.GENERAL | ({} if is_hooked else library.OUTPUT)

    def effects(self, symbol: str) -> Effects:
        if symbol not in self._effects:
            inside = self._offloaded.get(symbol, ())
            self._effects[symbol] = Effects(self, self.module.functions[symbol], inside)
        return self._effects[symbol]

    def summary(self, symbol: str) -> list[Touch]:
        """What a call of one of the module's functions may do."""
        if symbol not in self._summaries:
            self._summaries[symbol] = [ANYTHING]  # also the answer for a recursive call
            header = self.module.functions[symbol].header
            is_known = not is_replaceable(header) and symbol not in self._offloaded
            if is_known and self._depth < _DEEPEST_CALL:
                self._depth += 1
                self._summaries[symbol] = self.effects(symbol).seen_by_callers()
                self._depth -= 1
        return self._summaries[symbol]


class Effects:
    """Of one function's instructions."""

    def __init__(self, program: Program, function: Function, offloaded: Collection[str]) -> None:
        self._program, self._module, self._offloaded = program, program.module, offloaded
        self.flow = ControlFlow(function)

    def of(self, instruction: Instruction) -> list[Touch]:
        opcode = instruction.opcode
        if opcode in _PURE or opcode[0] == "#":
            return []
        if opcode in ("call", "invoke"):
            return self._call(instruction)
        if opcode not in ("load", "store") or instruction.parts.flags:
            return [ANYTHING]  # what is volatile or atomic may tell another thread to look
        is_load = opcode == "load"
        type_ = instruction.parts.type if is_load else instruction.operands[0].type
        size = self._module.layout.size(type_) if "addrspace" not in type_ else 0
        factors = [Value("i64", str(size))] if size else []
        return self._touch(Use.READS if is_load else Use.WRITES, instruction.operands[-1], factors)

    def is_large_copy(self, instruction: Instruction) -> bool:
        """Whether it is a `memcpy` or `memmove` that might go from one device array to another."""
        if instruction.opcode != "call" or not _COPY.fullmatch(instruction.parts.detail):
            return False
        operands, touches = instruction.operands, self.of(instruction)
        return (
            instruction.parts.detail in self._module.declarations
            and [each.start for each in touches] == [each.text for each in operands[:2]]
            and all(each.factors == (operands[2].text,) for each in touches)
            and (operands[2].is_local or (operands[2].integer or 0) >= _LEAST_COPY)
        )

    def over(
        self, instructions: Iterable[Instruction], is_available: Callable[[str], bool]
    ) -> list[Touch]:
        """Covers any number of runs of some instructions, naming only the available objects."""
        found = []
        for touch in (touch for each in instructions for touch in self.of(each)):
            if touch == ANYTHING:
                return [ANYTHING]
            root = self._root(touch.start) if touch.start else None
            use = min(touch.use, Use.WRITES)
            found.append(self._whole(use, root) if root and is_available(root) else Touch(use))
        return merged(found)

    def seen_by_callers(self) -> list[Touch]:
        """The function's own variables are new, so no device has them."""
        self._private = {each.name for each in self._allocas}
        result = self.over(self.flow.block_of, lambda root: root.startswith("@"))
        del self._private
        return result

    def at_return(self) -> list[Touch]:
        """No copy on a device may outlive a variable."""
        first = self.flow.order[0]
        return merged(
            self._whole(Use.WRITES, each.name) if self.flow.block_of[each] is first else ANYTHING
            for each in self._allocas
            if each.name not in self._private
        )

    # Objects.

    @cached_property
    def _allocas(self) -> list[Instruction]:
        return [each for each in self.flow.block_of if each.opcode == "alloca"]

    @cached_property
    def _private(self) -> set[str]:
        """The variables that no region can reach."""
        return {each.name for each in self._allocas if not self._escapes(each.name)}

    def _escapes(self, variable: str) -> bool:
        pending = [variable]
        while pending:
            name = pending.pop()
            for user in self.flow.users.get(name, ()):
                if user.opcode[0] == "#" or user.is_lifetime_marker:
                    continue
                if self.flow.block_of[user].label in self._offloaded:
                    return True
                if user.opcode == "getelementptr":
                    pending.append(user.name)
                elif user.opcode not in ("load", "store") or (
                    user.opcode == "store" and user.operands[0].text == name
                ):
                    return True
        return False

    def _root(self, pointer: str) -> str:
        """The pointer that another is an offset from."""
        while True:
            step = self.flow.definitions.get(pointer)
            step = step or Instruction.from_constant(Value("ptr", pointer))
            if step is None or step.opcode != "getelementptr":
                return pointer
            pointer = step.operands[0].text

    def _whole(self, use: Use, root: str) -> Touch:
        """All of the object that starts at `root`, or else any memory."""
        layout, source = self._module.layout, self.flow.definitions.get(root)
        factors: list[Value] = []
        if source and source.opcode == "alloca":
            factors = [Value("i64", str(layout.size(source.parts.detail))), *source.operands]
        elif source and self._is_allocation(source):
            factors = list(source.operands)
        elif (definition := self._module.globals.get(root)) and not is_replaceable(definition):
            words = syntax.fields(definition[:2000])[:1]
            if words and "global" in words[0][:-1] and not definition.startswith("appending"):
                type_ = syntax.leading_type(words[0][words[0].index("global") + 1 :])
                factors = [Value("i64", str(layout.size(type_)))] if syntax.is_type(type_) else []
        is_sized = factors and all(
            each.text != "0" and (each.type == "i64" or (each.integer or 0) > 0) for each in factors
        )
        return Touch(use, root, tuple(each.text for each in factors)) if is_sized else Touch(use)

    def _is_allocation(self, instruction: Instruction) -> bool:
        return (
            instruction.opcode == "call"
            and instruction.parts.detail in ("@malloc", "@calloc")
            and instruction.parts.detail in self._module.declarations
            and len(instruction.operands) == 1 + (instruction.parts.detail == "@calloc")
        )

    def _is_constant(self, root: str) -> bool:
        return bool(re.match(r"(\w+ )*?constant ", self._module.globals.get(root, "")))

    def _touch(self, use: Use, pointer: Value, factors: list[Value]) -> list[Touch]:
        """Without factors, the size is not known."""
        if pointer.type != "ptr":
            return [Touch(use)]
        root = self._root(pointer.text)
        if pointer.text == "null" or root in self._private or self._is_constant(root):
            return []
        if factors and all(each.type == "i64" for each in factors):
            return [Touch(use, pointer.text, tuple(each.text for each in factors))]
        return [self._whole(use, root)]

    # Calls.

    def _call(self, call: Instruction) -> list[Touch]:
        callee, module = call.parts.detail, self._module
        pointers = [each for each in call.operands if each.type.startswith("ptr")]
        copied = pointers if " byval(" in call.text else []
        touches = [touch for each in copied for touch in self._touch(Use.READS, each, [])]
        if callee in module.functions:
            return merged([*touches, *self._program.summary(callee)])
        if callee not in module.declarations:
            return [ANYTHING]
        attributes = (
            f"{module.attributes(call.text)} {module.attributes(module.declarations[callee])}"
        )
        name = re.sub(r"(\.p0|\.i64)+$", "", callee[1:])
        if "nobuiltin" not in attributes.split():
            if name in library.NUMERIC and not pointers:
                return []
            if name == "free" and len(pointers) == 1:
                return self._freed(pointers[0])
            if name in self._program.signatures:
                return merged(self._by_signature(self._program.signatures[name], call.operands))
        return merged([*touches, *_by_attributes(attributes, name.startswith("llvm."))])

    def _freed(self, pointer: Value) -> list[Touch]:
        source = self.flow.definitions.get(pointer.text)
        whole = self._whole(Use.DISCARDS, pointer.text)
        return [whole if source and self._is_allocation(source) and whole.start else ANYTHING]

    def _by_signature(self, signature: str, arguments: tuple[Value, ...]) -> list[Touch]:
        extra = arguments[len(signature) :]
        if len(arguments) < len(signature) or (extra and not signature.endswith("f")):
            return [ANYTHING]
        pairs = list(zip(signature, arguments, strict=False))
        strings = [each for each in extra if each.type.startswith("ptr")]
        if strings and not self._is_plain_format(pairs[-1][1]):
            return [ANYTHING]
        sizes = [value for letter, value in pairs if letter == "n"]
        return [
            touch
            for letter, value in [*pairs, *(("r", each) for each in strings)]
            if letter not in "-n"
            for touch in self._touch(
                Use.WRITES if letter in "wW" else Use.READS, value, sizes * letter.isupper()
            )
        ]

    def _is_plain_format(self, pointer: Value) -> bool:
        """Whether it is known to have no `%n`."""
        text = re.search(r' c("[^"]*")', self._module.globals.get(pointer.text, ""))
        if not text or not self._is_constant(pointer.text):
            return False
        return not _PERCENT_N.search(syntax.unquote(text[1]))


def _by_attributes(attributes: str, is_intrinsic: bool) -> list[Touch]:
    promise, words = re.search(r"\bmemory\(([^)]*)\)", attributes), attributes.split()
    if not promise or "nounwind" not in words or "noreturn" in words:
        return [ANYTHING]
    unseen = ("errnomem", "inaccessiblemem") if is_intrinsic else ("errnomem",)
    uses = {each.split()[-1] for each in promise[1].split(", ") if not each.startswith(unseen)}
    return (
        [] if uses <= {"none"} else [Touch(Use.READS)] if uses <= {"none", "read"} else [ANYTHING]
    )
