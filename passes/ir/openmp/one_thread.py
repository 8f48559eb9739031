"""Replaces the calls of libomp by what they do for a team of one thread."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from passes.ir import blocks
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.edits import new_phi, renamed
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function
from passes.ir.openmp import calls
from passes.ir.openmp.calls import Kind

_WITHOUT_EFFECT = (
    *(Kind.END_STATIC, Kind.DISPATCH, Kind.END_DISPATCH),
    *(Kind.END_EXCLUSIVE, Kind.END_REDUCE, Kind.BARRIER),
)


def replace_calls(
    listed: Iterable[Block], kinds: Mapping[str, Kind], dispatch: Instruction | None = None
) -> None:
    """`dispatch` is the call that starts the loop among these blocks, if it has dynamic chunks."""
    for block in listed:
        block.instructions = [
            new for each in block.instructions for new in _replaced(each, kinds, dispatch)
        ]


def _replaced(
    call: Instruction, kinds: Mapping[str, Kind], dispatch: Instruction | None
) -> list[Instruction]:
    kind = kinds.get(calls.callee(call))
    if kind in _WITHOUT_EFFECT:
        return []
    if kind in (Kind.EXCLUSIVE, Kind.REDUCE):
        return blocks.instructions(f"{call.name} = add i32 0, 1")
    if kind is Kind.STATIC:
        last, lower, upper, stride, step = call.operands[3:8]
        type_, name = step.type, "%polly.chunk"
        return blocks.instructions(
            f"store i32 1, {last}",
            f"{name}.lower = load {type_}, {lower}",
            f"{name}.upper = load {type_}, {upper}",
            f"{name}.span = sub {type_} {name}.upper, {name}.lower",
            f"{name} = add {type_} {name}.span, 1",
            f"store {type_} {name}, {stride}",
        )
    if kind is Kind.NEXT_CHUNK and dispatch:
        last, *slots = call.operands[2:6]
        pairs = zip(dispatch.operands[3:6], slots, strict=True)
        stores = (f"store {value}, {slot}" for value, slot in pairs)
        return blocks.instructions(f"store i32 1, {last}", *stores, f"{call.name} = add i32 0, 1")
    return [call]


def take_whole_loop(function: Function, kinds: Mapping[str, Kind]) -> bool:
    """Gives all iterations of a function's worksharing loop to one chunk, or changes nothing."""
    flow = ControlFlow(function)
    start = next(each for each in flow.block_of if kinds.get(each.callee) in calls.STARTS)
    is_static, schedule = kinds[start.callee] is Kind.STATIC, calls.schedule(start)
    if start.operands[7 if is_static else 5].integer != 1:
        return False
    if not is_static or schedule != calls.STATIC_WHOLE:
        loop = _loop_of_chunks(flow, start, kinds)
        if loop is None or not _stop_after_one_turn(flow, loop):
            return False
    replace_calls(function.blocks, kinds, start)
    return True


def _loop_of_chunks(
    flow: ControlFlow, start: Instruction, kinds: Mapping[str, Kind]
) -> Loop | None:
    schedule = calls.schedule(start)
    if kinds[start.callee] is Kind.DISPATCH:
        nexts = [b for e, b in flow.block_of.items() if kinds.get(e.callee) is Kind.NEXT_CHUNK]
        is_known = schedule in calls.UNORDERED_DISPATCH and len(nexts) == 1
        return flow.loop_of.get(nexts[0]) if is_known else None
    strides = flow.users.get(start.operands[6].text, ())
    if schedule != calls.STATIC_CHUNKED or not any(each.opcode == "load" for each in strides):
        return None
    later = (each for each in flow.loops if flow.dominates(flow.block_of[start], each.header))
    return loop if (loop := next(later, None)) and loop.children else None


def _stop_after_one_turn(flow: ControlFlow, loop: Loop) -> bool:
    """Leads the back edge to the loop's exit, where the next test would have led."""
    if len(loop.latches) != 1 or len(loop.exits) != 1:
        return False
    (latch,), ((source, exit_),) = loop.latches, loop.exits
    after = blocks.outside(flow, loop)
    phis = loop.header.phis
    others = (e for block in loop.blocks for e in block.instructions if e.name and e not in phis)
    if flow.predecessors[exit_] != [source] or exit_.phis or source is latch:
        return False
    if any(flow.block_of[user] in after for e in others for user in flow.users.get(e.name, ())):
        return False
    names = {phi.name: f"%polly.chunk.left{number}" for number, phi in enumerate(phis)}
    blocks.rename(after, names)
    for phi in phis:
        pairs = [(source.label, phi.name), (latch.label, phi.incoming[latch.label].text)]
        exit_.instructions.insert(0, new_phi(names[phi.name], phi.parts.type, pairs))
    latch.instructions[-1] = renamed(latch.terminator, {loop.header.label: exit_.label})
    flow.function.blocks[:] = blocks.pruned(flow.function.blocks)
    return True
