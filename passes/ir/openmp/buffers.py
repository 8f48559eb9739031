"""Private arrays on the heap, which is where flang puts all of them, behind a descriptor."""

from __future__ import annotations

from passes.ir import blocks, syntax
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Function
from passes.ir.openmp import calls
from passes.ir.openmp.privates import Addresses, Use

_LARGEST_ON_STACK = 16 << 10
"""All the arrays of one function may take so many bytes of the stack."""


def open_descriptors(function: Function) -> bool:
    """Replaces each member of an aggregate by the value that was put there, and says if it did."""
    if "insertvalue" not in function.body:
        return False
    flow, names = ControlFlow(function), dict[str, str]()
    for each in (each for each in flow.block_of if each.opcode == "extractvalue"):
        whole, path, _ = _parts(each)
        if (value := _member(flow, whole, path)) and value not in ("undef", "poison"):
            names[each.name] = names.get(value, value)
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each.name not in names]
    blocks.rename(function.blocks, names)
    blocks.commit(function)
    return bool(names)


def _parts(each: Instruction) -> tuple[str, list[int], str]:
    """Returns the aggregate, the indices and what an `insertvalue` inserts."""
    first, *others = syntax.fields(each.text)
    path = [int(words[0]) for words in others if words[0].isdigit()]
    return syntax.untyped_value(first), path, syntax.untyped_value(others[0])


def _member(flow: ControlFlow, whole: str, path: list[int]) -> str | None:
    while (source := flow.definitions.get(whole)) and source.opcode == "insertvalue":
        whole, place, value = _parts(source)
        if place == path:
            return value
        if all(own == wanted for own, wanted in zip(place, path, strict=False)):
            return None
    for index in path:
        if whole[0] not in "{[":
            return None
        whole = syntax.untyped_value(syntax.fields(whole[1:-1])[index])
    return whole


def frees(flow: ControlFlow, block: Instruction, addresses: Addresses) -> list[Instruction] | None:
    """Returns the calls that free a block from `malloc`, or None if others may get its address."""
    if not addresses.is_malloc(block) or flow.block_of[block] in flow.loop_of:
        return None
    uses = addresses.uses(flow, block.name)
    found = [e for e in uses if calls.callee(e) == "@free" and e.operands[0].text == block.name]
    others = {each: use for each, use in uses.items() if each not in found}
    escapes = any(Use.ESCAPES in use or each.opcode == "ret" for each, use in others.items())
    return None if escapes or any(each.opcode != "call" for each in found) else found


def move_to_stack(function: Function, addresses: Addresses) -> bool:
    """Makes variables of the small blocks of constant size, and says whether there were any."""
    if "@malloc(" not in function.body:
        return False
    flow, room = ControlFlow(function), _LARGEST_ON_STACK
    gone, variables = set[Instruction](), []
    for each in flow.block_of:
        size = addresses.is_malloc(each) and each.operands[0].integer
        if size and 0 < size <= room and (found := frees(flow, each, addresses)) is not None:
            room -= size
            gone |= {each, *found}
            variables.append(f"{each.name} = alloca [{size} x i8], align 16")
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each not in gone]
    function.blocks[0].instructions[:0] = blocks.instructions(*variables)
    blocks.commit(function)
    return bool(variables)
