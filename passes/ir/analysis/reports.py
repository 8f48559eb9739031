"""Finds the blocks that only print a message to the standard error stream."""

from __future__ import annotations

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import has_no_effect
from passes.ir.module import Block

_STREAM_ARGUMENT = {"@fprintf": 0, "@fflush": 0, "@fputs": 1, "@fputc": 1, "@fwrite": 3}
_WRITERS = ("store", "invoke", "atomicrmw", "cmpxchg")


def is_report(flow: ControlFlow, block: Block) -> bool:
    """Says whether a block of a loop is an exception that complains, and changes no memory."""
    calls = [e for e in block.instructions if e.opcode == "call" and not has_no_effect(e.callee)]
    if not calls or not all(_prints_error(flow, each) for each in calls):
        return False
    loop = flow.loop_of.get(block)
    if loop is None or any(flow.dominates(block, each) for each in loop.latches):
        return False
    return not any(each.opcode in _WRITERS for each in block.instructions)


def _prints_error(flow: ControlFlow, call: Instruction) -> bool:
    position = _STREAM_ARGUMENT.get(call.callee)
    if position is None or position >= len(call.operands):
        return False
    stream = flow.definitions.get(call.operands[position].text)
    return stream is not None and stream.opcode == "load" and stream.operands[0].text == "@stderr"
