"""What is known of the variable or the block of memory that a base pointer names."""

from __future__ import annotations

from passes.algebra.poly import Poly, poly
from passes.ir.analysis import escapes, objects, pointers
from passes.ir.analysis.cfg import reverse_postorder
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.model.expr import Outside
from passes.model.scop import HostLoad
from passes.scop.analysis import Analysis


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
    return objects.global_size(module, name, trusts_declarations=True)


def allocated_size(analysis: Analysis, base: str) -> Poly | None:
    """The size of a block, if this function makes it or is told it."""
    name, flow, module = _operand(analysis, base), analysis.flow, analysis.region.module
    if not name:
        return None
    source = flow.definitions.get(name)
    if stated := pointers.stated_size(flow.function, name):
        size, factors = poly(stated[0]), stated[1]
    elif source and (factors := objects.size_factors(module, Library(module), source)):
        size = poly(1)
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
    """Whether it is a stack array or a heap block that only the region's loads and stores use."""
    name, flow = _operand(analysis, base), analysis.flow
    source = flow.definitions.get(name) if name else None
    library = Library(analysis.region.module)
    if source is None or not (source.opcode == "alloca" or library.is_allocation(source)):
        return False
    definitions = (each.definition for each in analysis.uniforms.parameters.values())
    if any(isinstance(each, HostLoad) and each.base == base for each in definitions):
        return False

    def is_private(user: Instruction, pointer: str) -> bool:
        if flow.block_of[user] in analysis.region.blocks:
            return user.opcode in ("call", "icmp") or escapes.only_accesses(user, pointer)
        is_freed = user.callee == "@free" and library.knows(user, flow)
        return source.opcode != "alloca" and (is_freed or user.opcode == "icmp")

    return all(is_private(*each) for each in escapes.uses(flow, name))


def is_fresh(analysis: Analysis, base: str) -> bool:
    """Says whether a local array comes from a new `malloc` for each run of the region."""
    flow, region = analysis.flow, analysis.region
    source = flow.definitions[_operand(analysis, base)]
    if source.callee != "@malloc":
        return False
    renewal = flow.block_of[source]
    later = reverse_postorder(region.exit, lambda b: () if b is renewal else flow.successors[b])
    return region.entry is renewal or region.entry not in later
