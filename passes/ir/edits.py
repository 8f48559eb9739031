"""Small edits of instructions that the splice and loop versioning share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Block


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
