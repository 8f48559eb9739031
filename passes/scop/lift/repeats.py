"""Inner loops whose trip count depends on data, as expressions.

    while (k < most && x * x < 4) { x = x * x + c; k++; }

Such a loop gets no counter. Its blocks stand for its last iteration, in which each phi of the
header is a `Final` of one `Repeat`. It may store only to an accumulator.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from passes.algebra.poly import Condition
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.model import expr
from passes.model.expr import Carried, Expr, Final, Repeat
from passes.model.region import Region
from passes.scop.affine.predicates import Predicate
from passes.scop.analysis import Analysis, Part
from passes.scop.lift.accumulators import Accumulator, may_accumulate
from passes.scop.memory.accesses import Memory, Point


class Values(Protocol):
    """What a folded loop needs of the expressions for the instructions in it."""

    expressions: dict[Instruction, Expr]
    accumulators: dict[Loop, Accumulator]

    def at(self, value: Value, point: Point) -> Expr: ...
    def defined_by(self, instruction: Instruction) -> Expr: ...
    def passes(self, condition: Condition, predicate: Predicate, point: Point) -> Expr: ...


def folded(region: Region, loop: Loop) -> Region | None:
    """The region with one loop, and those in it, as expressions. None if that cannot be."""
    flow = region.flow
    is_regular = all(
        [flow.loop_of[latch] for latch in each.latches] == [each]
        and flow.preheader(each)
        and each.exits
        for each in loop.nest()
    )
    if not is_regular or loop in region.loops:
        return None
    if not region.is_free_form and loop.writes() and not may_accumulate(flow, loop):
        return None
    return replace(region, folded=region.folded.union(loop.nest()))


class Repeats(Part):
    def __init__(self, analysis: Analysis, memory: Memory, values: Values) -> None:
        super().__init__(analysis)
        self._memory = memory
        self._values = values

    def define(self, loop: Loop) -> None:
        """Gives expressions to the phis of a folded loop, and to its accumulator's accesses."""
        values, induction, phis = self._values, self.analysis.induction, loop.header.phis
        outer = loop.parent
        while outer in self.region.folded:
            # An outer loop evaluates this one twice: in terms of its variables, and of its results.
            for phi in outer.header.phis[:1]:
                values.defined_by(phi)
            outer = outer.parent
        start, end = map(self._memory.end, (induction.preheader(loop), loop.latches[0]))
        firsts = [values.at(induction.initial(phi, loop), start) for phi in phis]
        names = tuple(phi.name for phi in phis)
        if accumulator := values.accumulators.get(loop):
            firsts.append(values.at(accumulator.first, start))
            names += (f"{loop.header.label} cell",)
        self._stand_for(loop, [Carried(e.type, (), n) for e, n in zip(firsts, names, strict=True)])
        again = values.passes(*self.analysis.control.repeats(loop), end)
        nexts = [values.at(induction.following(phi, loop), end) for phi in phis]
        if accumulator:
            store = accumulator.store
            nexts.append(values.at(store.operands[0], self._memory.point(store)))
        before = {
            node
            for each, node in values.expressions.items()
            if self.flow.dominates(self.analysis.block(each), start.block)
        }
        inputs = [node for node in expr.walk(again, *nexts) if node in before]
        whole = Repeat("i1", (again, *nexts, *firsts, *inputs), names)
        self._stand_for(loop, [Final(each.type, (whole,), n) for n, each in enumerate(firsts)])

    def _stand_for(self, loop: Loop, variables: list[Expr]) -> None:
        known = self._values.expressions
        for block in loop.blocks:
            for each in block.instructions:
                known.pop(each, None)
        if accumulator := self._values.accumulators.get(loop):
            *variables, cell = variables
            known.update(dict.fromkeys(accumulator.accesses, cell))
        known.update(zip(loop.header.phis, variables, strict=True))
