"""Moves the allocation of temporaries out of loops, so that those loops can be regions.

`reserve(size, bound, site)` asks for memory that no later turn of a loop reads, and
`release(block, site)` gives it back. The bound is at least the size, and may be the same in each
turn where the size is not. Both calls end up as `malloc` and `free`.
"""

from __future__ import annotations

from collections.abc import Iterator

from passes.ir import blocks, intrinsics
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.analysis.hints import Hint, hint
from passes.ir.edits import renamed
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.syntax import Value

RESERVE, RELEASE = "polly.reserve", "polly.release"

_HARMLESS = frozenset(
    [
        *("add", "sub", "mul", "shl", "ashr", "lshr", "and", "or", "xor", "icmp", "select"),
        *("sext", "zext", "trunc", "extractvalue", "insertvalue"),
    ]
)


def hoist(module: Module) -> None:
    """The module's loops must have preheaders, and exits that only they lead to."""
    for symbol, declaration in (("@malloc", "ptr @malloc(i64)"), ("@free", "void @free(ptr)")):
        if symbol not in module.declarations:
            module.add(f"declare {declaration}")
    for function in module.functions.values():
        if f"@{RESERVE}(" in function.body or f"@{RELEASE}(" in function.body:
            _hoist_in(function)


def _hoist_in(function: Function) -> None:
    flow, names = ControlFlow(function), blocks.fresh_names(function, "size")
    calls = [each for each in flow.block_of if each.opcode == "call"]
    hoisted = set()
    for call in (each for each in calls if each.callee == f"@{RESERVE}"):
        block = flow.block_of[call]
        if _moved(flow, call, names):
            hoisted.add(call.operands[2].integer)
            block.instructions.remove(call)
        else:
            _replace(block, call, f"{call.name} = call ptr @malloc({call.operands[0]})")
    for call in (each for each in calls if each.callee == f"@{RELEASE}"):
        stays = call.operands[1].integer not in hoisted
        _replace(flow.block_of[call], call, *[f"call void @free({call.operands[0]})"] * stays)
    blocks.commit(function)


def _replace(block: Block, old: Instruction, *lines: str) -> None:
    position = block.instructions.index(old)
    block.instructions[position : position + 1] = blocks.instructions(*lines)


def _moved(flow: ControlFlow, call: Instruction, names: Iterator[str]) -> bool:
    """Allocates before the outermost loop for which that can be done, and frees after it."""
    around = [each for each in flow.all_loops() if flow.block_of[call] in each.blocks]
    for loop, size in ((loop, size) for loop in around for size in call.operands[:2]):
        chain: dict[Instruction, None] = {}
        if (before := flow.preheader(loop)) and _is_fixed(flow, loop, size, chain):
            copies = {each.name: next(names) for each in chain}
            frozen = next(names)
            before.instructions[-1:-1] = [
                *(renamed(each, copies) for each in chain),
                *blocks.instructions(
                    f"{frozen} = freeze i64 {copies.get(size.text, size.text)}",
                    f"{call.name} = call ptr @malloc(i64 {frozen})",
                ),
            ]
            exits = {each for block in loop.blocks for each in flow.successors[block]} - loop.blocks
            for each in exits:
                position = len(each.phis)
                each.instructions[position:position] = blocks.instructions(
                    f"call void @free(ptr {call.name})"
                )
            return True
    return False


def _is_fixed(flow: ControlFlow, loop: Loop, value: Value, chain: dict[Instruction, None]) -> bool:
    """Says whether a value can be computed before a loop, and lists the instructions for that."""
    source = flow.definitions.get(value.text)
    if source is None or source in chain or flow.block_of[source] not in loop.blocks:
        return True
    is_harmless = source.opcode in _HARMLESS or hint(source) is Hint.USUAL
    if source.opcode == "call" and not is_harmless:
        callee = source.callee
        is_harmless = bool(
            intrinsics.checked_operation(callee) or intrinsics.numeric_function(callee)
        )
    if not is_harmless or not all(_is_fixed(flow, loop, each, chain) for each in source.operands):
        return False
    chain[source] = None
    return True
