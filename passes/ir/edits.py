"""Edits of instructions, calls and the headers of functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Block


@dataclass(frozen=True)
class Call:
    """The text of a call or of a function's header: `before symbol(arguments) after`."""

    before: str
    symbol: str
    arguments: tuple[str, ...]
    after: str

    @classmethod
    def read(cls, text: str, symbol: str) -> Call:
        start = text.index(symbol + "(")
        listed = syntax.fields(text[start + len(symbol) :])[0][0]
        arguments = tuple(" ".join(words) for words in syntax.fields(listed[1:-1]))
        return cls(text[:start], symbol, arguments, text[start + len(symbol) + len(listed) :])

    def __str__(self) -> str:
        return f"{self.before}{self.symbol}({', '.join(self.arguments)}){self.after}"

    def with_argument(self, position: int, text: str) -> Call:
        return replace(
            self, arguments=(*self.arguments[:position], text, *self.arguments[position + 1 :])
        )

    def without_word(self, word: str) -> Call:
        """Drops a word, such as `tail`, from before the symbol."""
        return replace(self, before=self.before.replace(f" {word} ", " "))

    def without_attribute_group(self) -> Call:
        return replace(self, after=re.sub(r" #\d+", "", self.after, count=1))

    def without_comdat(self) -> Call:
        return replace(self, after=re.sub(rf" comdat(\(\${syntax.NAME}\))?", "", self.after))


def with_always_inline(call: Instruction) -> Instruction:
    parts = Call.read(call.text, call.callee)
    return Instruction(str(replace(parts, after=f" alwaysinline{parts.after}")))


def stored_elsewhere(store: Instruction, pointer: str) -> Instruction:
    """Returns the same store through another pointer, which need not be aligned."""
    before, _, after = store.text.rpartition(f", {store.operands[1]}")
    return Instruction(f"{before}, ptr {pointer}" + re.sub(r", align \d+", ", align 1", after))


def incoming(phi: Instruction) -> list[tuple[str, str]]:
    """Returns the label and the value for each of a phi's edges."""
    return [
        (label, value.text) for label, value in zip(phi.parts.labels, phi.operands, strict=True)
    ]


def new_phi(
    name: str, type_: str, pairs: Sequence[tuple[str, str]], model: Instruction | None = None
) -> Instruction:
    flags = "".join(f"{flag} " for flag in sorted(model.parts.flags)) if model else ""
    options = (
        "".join(f", {key} {value}" for key, value in model.parts.options.items()) if model else ""
    )
    listed = ", ".join(f"[ {value}, {label} ]" for label, value in pairs)
    return Instruction(f"  {name} = phi {flags}{type_} {listed}{options}")


def edit_phis(block: Block, pairs: Callable[[Instruction], list[tuple[str, str]]]) -> None:
    block.instructions = [
        new_phi(each.name, each.parts.type, pairs(each), each) if each.opcode == "phi" else each
        for each in block.instructions
    ]


def renamed(instruction: Instruction, names: Mapping[str, str]) -> Instruction:
    text = syntax.rename_locals(instruction.text, names) if names else instruction.text
    return instruction if text == instruction.text else Instruction(text)


def rewritten(
    instructions: Iterable[Instruction], rewrites: Mapping[str, str]
) -> list[Instruction]:
    """Returns new instructions, with the given text in place of those that are named."""
    return [
        Instruction(line)
        for each in instructions
        for line in (_lines(each, rewrites[each.name]) if each.name in rewrites else [each.text])
    ]


def _lines(instruction: Instruction, text: str) -> list[str]:
    """Metadata numbers differ between readings, so the instruction keeps its own."""
    *before, last = text.split("\n")
    place = instruction.parts.options.get("!dbg")
    return [*before, last + (f", !dbg {place}" if place else "")]
