"""The checks that need no isl, so that most loops are turned down cheaply."""

from __future__ import annotations

from passes.ir.analysis import blockers
from passes.rejection import Reason, Rejection, limit
from passes.scop.analysis import Analysis
from passes.scop.detect.chains import reject_chains

_DEEPEST_NEST = 12
_MOST_INSTRUCTIONS = 10_000


def screen(analysis: Analysis) -> None:
    region, flow = analysis.region, analysis.flow
    if not region.module.layout.suits_gpu:
        raise Rejection(Reason.UnsupportedTarget)
    instructions = [each for block in region.blocks for each in block.instructions]
    # The calls beside a blocker are not inlined either, but they are not to blame.
    for each in instructions:
        is_looped_call = each.opcode in ("call", "invoke") and flow.block_of[each] in flow.loop_of
        if is_looped_call and blockers.callee(region.module, flow, each).blocker:
            analysis.operations.check(each)
    for each in instructions:
        analysis.operations.check(each)
    analysis.control.check_structure()
    depth = max(len(region.loops_around(loop.header)) for loop in region.levels)
    limit(depth, _DEEPEST_NEST, "nested loops")
    limit(sum(each.opcode[0] != "#" for each in instructions), _MOST_INSTRUCTIONS, "instructions")
    reject_chains(analysis)
