"""The objects behind pointers: where each one starts, and how large it is."""

from __future__ import annotations

from passes.ir.analysis import library, linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.ir.layout import Layout
from passes.ir.module import Module
from passes.ir.syntax import Value
from passes.ir.variables import variable


def root(flow: ControlFlow, pointer: str) -> str:
    """Returns the pointer that another is an offset from."""
    while True:
        step = flow.definitions.get(pointer) or Instruction.from_constant(Value("ptr", pointer))
        if step is None or step.opcode != "getelementptr":
            return pointer
        pointer = step.operands[0].text


def is_constant(module: Module, name: str) -> bool:
    found = variable(module, name)
    return found is not None and found.kind == "constant"


def size_factors(module: Module, known: Library, source: Instruction) -> tuple[Value, ...]:
    """Returns the operands whose product is the size of the object that an instruction makes."""
    if source.opcode == "alloca":
        return Value("i64", str(module.layout.size(source.parts.detail))), *source.operands
    if known.is_allocation(source):
        return source.operands[library.ALLOCATORS[library.name_of(source)]]
    is_resized = source.parts.detail == "@realloc" and "@realloc" in module.declarations
    return source.operands[1:] if source.opcode == "call" and is_resized else ()


def global_size(module: Module, name: str, *, trusts_declarations: bool) -> int | None:
    """Returns the size of a global variable, or None if the linker may give it another.

    The linker takes the largest of several common blocks, and any definition over a weak one.
    """
    found = variable(module, name)
    if found is None or found.type is None or found.kind not in ("global", "constant"):
        return None
    if linkage.is_weak(found.text) or "appending" in found.words:
        return None
    if "external" in found.words:
        # A length of one is the old way to declare an array of unknown length.
        is_vague = "[1 x " in module.types.get(found.type, found.type)
        if is_vague or not trusts_declarations or _is_open_ended(module.layout, found.type):
            return None
    return module.layout.size(found.type) or None


def _is_open_ended(layout: Layout, type_: str) -> bool:
    """Says whether it has a flexible array member, which its definition may fill."""
    if element := layout.element(type_):
        return type_.startswith("[0 x") or _is_open_ended(layout, element)
    is_structure = type_[0] in "%{<" and layout.size(type_) > 0
    return is_structure and any(_is_open_ended(layout, each) for _, each in layout.members(type_))
