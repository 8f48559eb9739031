"""Repeats, behind a region's guard, the loads of sizes that come just before it.

LLVM reuses such a value for the same load in a loop, which tells it early that the index
arithmetic is invariant. To LLVM the guard may change any memory, so it needs a load after that.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from itertools import takewhile

from passes.ir import blocks, syntax
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.edits import renamed
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import has_no_effect
from passes.ir.module import Function, Module
from passes.model.region import Region

_KEEP = "@llvm.fake.use"


def repeated_loads(region: Region) -> list[str]:
    """Returns the names of the entry's loads of integers that the region's loops make again."""
    flow = region.flow
    inside = {_address(flow, e) for b in region.blocks for e in b.instructions if _is_of_size(e)}
    last = takewhile(_leaves_memory_there, reversed(region.entry.instructions))
    found = {_address(flow, each): each.name for each in last if _is_of_size(each)}
    return [name for address, name in found.items() if address in inside]


def _is_of_size(instruction: Instruction) -> bool:
    words = instruction.text.split()
    return (
        instruction.opcode == "load"
        and syntax.bits(instruction.parts.type) > 1
        and {"volatile", "atomic"}.isdisjoint(words)
    )


def _leaves_memory_there(instruction: Instruction) -> bool:
    is_call = instruction.opcode in ("call", "invoke")
    return not is_call or (has_no_effect(instruction.callee) and not instruction.is_lifetime_marker)


def _address(flow: ControlFlow, load: Instruction) -> Hashable:
    source = flow.definitions.get(load.operands[0].text)
    is_offset = source is not None and source.opcode == "getelementptr"
    return (source.parts.detail, source.operands) if source and is_offset else load.operands[0]


def add_reloads(
    module: Module, function: Function, entry: str, start: str, loads: Collection[str]
) -> None:
    """Comes after the splice. It copies loads from one block to the end of another."""
    by_label, names = (
        {each.label: each for each in function.blocks},
        blocks.fresh_names(function, "reload"),
    )
    for load in (each for each in by_label[entry].instructions if each.name in loads):
        again = renamed(load, {load.name: next(names)})
        use = f"call void (...) {_KEEP}({again.result})"
        by_label[start].instructions[-1:-1] = [again, *blocks.instructions(use)]
    if not module.defines(_KEEP):
        module.add(f"declare void {_KEEP}(...)")
