"""Gives a fixed place to the arrays of constant length that a loop declares.

In C, `const int n = 8; float r[n];` is a variable-length array, which each iteration allocates
between a `stacksave` and a `stackrestore`.
"""

from __future__ import annotations

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.layout import Layout

_MOST_BYTES = 16 << 10
"""The arrays then last for the whole call, so together they must be small."""


def fix_lengths(flow: ControlFlow, layout: Layout) -> bool:
    """Moves all of a function's dynamic arrays to its entry, if it can, and says whether it did."""
    if "@llvm.stacksave" not in flow.function.body:
        return False
    entry = flow.order[0]
    saves = [each for each in flow.block_of if each.callee.startswith("@llvm.stacksave")]
    arrays = [
        each
        for each, block in flow.block_of.items()
        if each.opcode == "alloca" and (block is not entry or each.operands)
    ]
    counts = [each.operands[0].integer if each.operands else 1 for each in arrays]
    if not saves or not all(count and count > 0 for count in counts):
        return False
    pairs = [(each, count or 0) for each, count in zip(arrays, counts, strict=True)]
    restores = [user for each in saves for user in flow.users.get(each.name, ())]
    if (
        sum(layout.size(each.parts.detail) * count for each, count in pairs) > _MOST_BYTES
        or not all(
            e.opcode[0] == "#" or e.callee.startswith("@llvm.stackrestore") for e in restores
        )
        or not all(_ends_with_its_iteration(flow, each, saves) for each in arrays)
    ):
        return False
    gone = {*saves, *restores, *arrays}
    for block in flow.order:
        block.instructions = [each for each in block.instructions if each not in gone]
    entry.instructions[:0] = (_fixed(*each) for each in pairs)
    return True


def _ends_with_its_iteration(
    flow: ControlFlow, array: Instruction, saves: list[Instruction]
) -> bool:
    """Otherwise, as with `alloca()`, each iteration's array is another object than the last's."""
    block = flow.block_of[array]
    if (loop := flow.loop_of.get(block)) is None:
        return True
    restores = (
        flow.block_of[user]
        for each in saves
        if flow.block_of[each] in loop.blocks and flow.dominates(flow.block_of[each], block)
        for user in flow.users.get(each.name, ())
        if user.opcode == "call"
    )
    return any(
        flow.dominates(block, each) and all(flow.dominates(each, latch) for latch in loop.latches)
        for each in restores
    )


def _fixed(array: Instruction, count: int) -> Instruction:
    align = f", align {array.parts.options['align']}" if "align" in array.parts.options else ""
    return Instruction(f"  {array.name} = alloca [{count} x {array.parts.detail}]{align}")
