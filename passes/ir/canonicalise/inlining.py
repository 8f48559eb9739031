"""Chooses the calls to inline: those in the loops that can gain from it, and those feeding them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from passes.ir import syntax
from passes.ir.analysis import blockers
from passes.ir.analysis.cfg import ControlFlow, Loop, has_loop, reverse_postorder
from passes.ir.analysis.reports import is_report
from passes.ir.canonicalise import abstractions
from passes.ir.edits import with_always_inline
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module

_LARGEST_ACCESSOR = 40
"""An accessor may have so many lines of IR."""
_CONSTANT_TEST = re.compile(
    r" = (icmp \w+ \w+ (-?\d+|null), (-?\d|null)|trunc( n\w+)* i\d+ \d+ to i1)"
)


class Choice:
    """For one function, as it is now."""

    def __init__(self, module: Module, flow: ControlFlow) -> None:
        self._module, self._flow = module, flow
        self._callees = {
            call: blockers.callee(module, flow, call)
            for block in flow.loop_of
            for call in _calls(block)
        }
        self._blocked = {loop: self._blocked_in(loop) for loop in flow.all_loops()}
        self.hopeful = [block for block, loop in flow.loop_of.items() if not self._blocked[loop]]
        """The blocks of the loops that no call is known to keep on the CPU."""

    def _blocked_in(self, loop: Loop) -> list[Block]:
        """Returns its blocks with a blocker. Handlers go when nothing is left to throw."""

        def follow(block: Block) -> list[Block]:
            targets = self._flow.successors[block]
            normal = targets[:1] if block.terminator.opcode == "invoke" else targets
            return [each for each in normal if each in loop.blocks]

        blocks = (b for b in reverse_postorder(loop.header, follow) if not is_report(self._flow, b))
        return [b for b in blocks if any(self._callees[call].blocker for call in _calls(b))]

    @cached_property
    def feeding(self) -> set[Instruction]:
        return abstractions.feeding(self._flow, self.hopeful)

    def has_constant_test(self) -> bool:
        """Whether a loop with a blocker has a test that is yet to be folded, as of a debug flag."""
        flow = self._flow
        return _CONSTANT_TEST.search(flow.function.body) is not None and any(
            _CONSTANT_TEST.search(each.text)
            for block, loop in flow.loop_of.items()
            if self._blocked[loop]
            for each in block.instructions
        )

    def mark(self, budget: int) -> int:
        """Marks calls as `alwaysinline`, and answers how many lines they will add."""
        spent = 0
        for block in self._flow.order:
            for call in _calls(block):
                callee = self._module.functions.get(call.callee)
                if (
                    callee
                    and spent + callee.size <= budget
                    and self._is_wanted(block, call, callee)
                ):
                    block.instructions[block.instructions.index(call)] = with_always_inline(call)
                    spent += callee.size
        return spent

    def _is_wanted(self, block: Block, call: Instruction, callee: Function) -> bool:
        if not blockers.is_inlinable(self._module, self._flow, callee, call):
            return False
        if (loop := self._flow.loop_of.get(block)) is None:
            return call in self.feeding and self._is_adapter(callee)
        if has_loop(callee) and blockers.drives_many_nests(self._module, loop):
            return False
        if not self._blocked[loop]:
            return True
        if blockers.is_large(callee) and "alwaysinline" not in self._module.attributes(
            callee.header
        ):
            return False
        # Inner loops, the helper's own too, may still join in one region with the code between.
        has_hope = not all(self._blocked[each] for each in loop.nest()) or has_loop(callee)
        return self._callees[call].is_clean and (has_hope or self._may_unblock(call, loop))

    def _is_adapter(self, callee: Function) -> bool:
        """Whether a function has no loop, and is meant to be inlined."""
        words = self._module.attributes(callee.header).split()
        is_meant = "inlinehint" in words or "alwaysinline" in words
        is_modest = "alwaysinline" in words or not blockers.is_large(callee)
        return (is_meant or callee.size <= _LARGEST_ACCESSOR) and is_modest and not has_loop(callee)

    def _may_unblock(self, call: Instruction, loop: Loop) -> bool:
        """As in `if (verbose()) print();`, where the answer may prove to be a constant."""
        flow = self._flow
        if not syntax.bits(call.parts.type) or any(
            flow.dominates(block, loop.latches[0]) for block in self._blocked[loop]
        ):
            return False
        sources = (flow.definitions.get(each.text) for each in call.operands if each.is_local)
        return all(each and each.opcode == "alloca" for each in sources)


def _calls(block: Block) -> Iterator[Instruction]:
    return (each for each in block.instructions if each.opcode in ("call", "invoke"))
