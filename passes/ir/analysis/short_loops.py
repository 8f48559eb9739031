"""Recognises loops that count through a few constant values. This is a guess, and never a proof."""

from __future__ import annotations

from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.syntax import Value

_MOST_TURNS = 64


def is_short(flow: ControlFlow, loop: Loop) -> bool:
    """Says whether a loop and those in it each compare a counter with a bound near its start."""
    return all(_is_counted(flow, each) for each in loop.nest())


def _is_counted(flow: ControlFlow, loop: Loop) -> bool:
    for block in (loop.header, *loop.latches):
        branch = block.terminator
        test = flow.definitions.get(branch.operands[0].text) if branch.operands else None
        if test and test.opcode == "icmp" and not loop.blocks.issuperset(flow.successors[block]):
            start, bound = _start(flow, loop, test.operands[0]), test.operands[1].integer
            if start is not None and bound is not None and abs(bound - start) <= _MOST_TURNS:
                return True
    return False


def _start(flow: ControlFlow, loop: Loop, counter: Value) -> int | None:
    """Returns the first value of a counter, or of the one that it is the next value of."""
    source = flow.definitions.get(counter.text)
    if source and source.opcode in ("add", "sub", "sext", "zext"):
        source = flow.definitions.get(source.operands[0].text)
    if source is None or source not in loop.header.phis:
        return None
    return next((each.integer for each in source.operands if each.integer is not None), None)
