"""What is known of the variable or the block of memory that a base pointer names."""

from __future__ import annotations

import re

from passes.algebra.poly import Poly, poly
from passes.ir import syntax
from passes.ir.analysis import linkage, pointers
from passes.ir.layout import Layout
from passes.model.expr import Outside
from passes.model.scop import HostLoad
from passes.scop.analysis import Analysis

_ALLOCATORS = {"@malloc": 0, "@calloc": 0, "@aligned_alloc": 1, "@realloc": 1}
"""The first argument from which on the product is the size."""


def _operand(analysis: Analysis, base: str) -> str:
    """How the function spells a base pointer. Empty if the region computes it."""
    definition = analysis.uniforms.parameters[base].definition
    return definition.text if isinstance(definition, Outside) else ""


def fixed_size(analysis: Analysis, base: str) -> int | None:
    """The size of a variable."""
    name, module = _operand(analysis, base), analysis.region.module
    if not name:
        return None
    if alloca := analysis.flow.definitions.get(name):
        count = alloca.operands[0].integer if alloca.operands else 1
        is_fixed = alloca.opcode == "alloca" and count is not None
        return module.layout.size(alloca.parts.detail) * (count or 0) if is_fixed else None
    declared = re.match(r'([^"]*?)\b(?:global|constant) (.*)', module.globals.get(name, ""))
    # The linker takes the largest of several common blocks, and any definition over a weak one.
    if declared is None or linkage.is_weak(declared[1]):
        return None
    # Only the type is wanted, and an initialiser can be megabytes long.
    words = syntax.fields(declared[2][:4096])
    if not words or _is_open_ended(module.layout, type_ := syntax.leading_type(words[0])):
        return None
    if declared[1].startswith("external ") and "[1 x " in module.types.get(type_, type_):
        return None  # This is the old way to declare an array of unknown length.
    return module.layout.size(type_) or None


def _is_open_ended(layout: Layout, type_: str) -> bool:
    """Whether it has a flexible array member, which the definition in another file may fill."""
    if element := layout.element(type_):
        return type_.startswith("[0 x") or _is_open_ended(layout, element)
    is_structure = type_[0] in "%{<" and layout.size(type_) > 0
    return is_structure and any(_is_open_ended(layout, each) for _, each in layout.members(type_))


def allocated_size(analysis: Analysis, base: str) -> Poly | None:
    """The size of a block, if this function makes it or is told it."""
    name, flow, module = _operand(analysis, base), analysis.flow, analysis.region.module
    if not name:
        return None
    source = flow.definitions.get(name)
    if stated := pointers.stated_size(flow.function, name):
        size, factors = poly(stated[0]), stated[1]
    elif source and source.opcode == "alloca":
        size, factors = poly(module.layout.size(source.parts.detail)), source.operands
    elif source and source.opcode == "call" and source.parts.detail in _ALLOCATORS:
        size, factors = poly(1), source.operands[_ALLOCATORS[source.parts.detail] :]
        if source.parts.detail not in module.declarations:
            return None
    else:
        return None
    for factor in factors:
        number = analysis.integers.of(factor)
        if number is None or number.base:
            return None
        analysis.assume(analysis.region.entry, number.unsigned().needs)
        size *= number.unsigned().poly
    return size


def is_local(analysis: Analysis, base: str) -> bool:
    """Whether it is a stack array that only the region's own loads and stores use."""
    name, flow = _operand(analysis, base), analysis.flow
    alloca = flow.definitions.get(name) if name else None
    if alloca is None or alloca.opcode != "alloca":
        return False
    definitions = (each.definition for each in analysis.uniforms.parameters.values())
    if any(isinstance(each, HostLoad) and each.base == base for each in definitions):
        return False
    pending, seen = [alloca], {alloca}
    while pending:
        pointer = pending.pop()
        for user in flow.users.get(pointer.name, ()):
            if user.opcode.startswith("#") or user.is_lifetime_marker or user in seen:
                continue
            if user.opcode == "getelementptr":
                seen.add(user)
                pending.append(user)
            elif (
                flow.block_of[user] not in analysis.region.blocks
                or user.opcode not in ("load", "store", "call", "icmp")
                or (user.opcode == "store" and user.operands[0].text == pointer.name)
            ):
                return False
    return True
