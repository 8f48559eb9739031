"""Calls that end a function, which an optimiser turns into jumps.

A region hands stack variables to the runtime. LLVM would then assume that any later call may use
them, and a deep recursion that the plain build runs in constant space would overflow the stack.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module


def tail_calls(function: Function) -> Iterator[Instruction]:
    """Yields the calls after which a function only returns, if it has no stack variables."""
    if " byval(" in function.header or any(i.opcode == "alloca" for i in function.instructions()):
        return
    blocks = {block.label: block for block in function.blocks}
    for block in function.blocks:
        *others, _ = _code(block)
        is_call = others and others[-1].opcode == "call" and others[-1].parts.detail != "asm"
        if is_call and not others[-1].callee.startswith("@llvm.") and _returns(block, blocks):
            yield others[-1]


def _code(block: Block) -> list[Instruction]:
    return [each for each in block.instructions if each.opcode[0] != "#" and each.opcode != "phi"]


def _returns(block: Block, blocks: dict[str, Block]) -> bool:
    seen = set()
    while block.terminator.opcode == "br" and len(block.terminator.targets) == 1:
        block = blocks[block.terminator.targets[0]]
        if block in seen or len(_code(block)) > 1:
            return False
        seen.add(block)
    return block.terminator.opcode == "ret"


def mark_tail_calls(module: Module, function: Function) -> None:
    """Records, before a function gains any stack variable, that these calls use none."""
    if "optnone" in module.attributes(function.header).split():
        return
    marked = {
        call: Instruction(re.sub(r"^(  (?:\S+ = )?)call ", r"\1tail call ", call.text))
        for call in tail_calls(function)
    }
    for block in function.blocks if marked else ():
        block.instructions = [marked.get(each, each) for each in block.instructions]
