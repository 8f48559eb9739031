"""Cells of memory that a folded loop uses as one more variable.

    y[i] = 0;
    for (k = row[i]; k < row[i + 1]; k++) y[i] += a[k] * x[column[k]];

The loop becomes one statement, which stores the cell's last value. The cell must have been assigned
just before. So a loop without iterations stores only what is there, and the guard's test for
overlaps still sees a write before all the loop's reads.
"""

from __future__ import annotations

from dataclasses import dataclass

from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.model.expr import Access
from passes.scop.analysis import Analysis
from passes.scop.memory.accesses import Memory


class NoAccumulatorError(Exception):
    """A folded loop's store is not of this kind after all."""


@dataclass(frozen=True)
class Accumulator:
    cell: Access
    first: Value
    """What the cell holds when the loop starts."""
    loads: tuple[Instruction, ...]
    store: Instruction

    @property
    def accesses(self) -> tuple[Instruction, ...]:
        return (*self.loads, self.store)


def may_accumulate(flow: ControlFlow, loop: Loop) -> bool:
    """Says whether an innermost loop has one store, to a fixed place, after all its exits."""
    store, *others = loop.writes()
    if others or loop.children or store.opcode != "store":
        return False
    block = flow.block_of[store]
    return (
        flow.dominates(block, loop.latches[0])
        and not any(flow.dominates(block, source) for source, _ in loop.exits)
        and _is_fixed(flow, loop, store.operands[1])
    )


def _is_fixed(flow: ControlFlow, loop: Loop, pointer: Value) -> bool:
    found = [pointer]
    for value in found:  # which grows on the way
        source = flow.definitions.get(value.text)
        if source and flow.block_of[source] in loop.blocks:
            if source.opcode == "phi":
                return False
            found += (each for each in source.operands if each not in found)
    return True


def accumulators(analysis: Analysis, memory: Memory) -> dict[Loop, Accumulator]:
    """Returns that of each folded loop with a store."""
    loops = (each for top in analysis.region.loops for each in top.nest())
    storing = (each for each in loops if each in analysis.region.folded and each.writes())
    return {each: _accumulator(analysis, memory, each) for each in storing}


def _accumulator(analysis: Analysis, memory: Memory, loop: Loop) -> Accumulator:
    (store,) = loop.writes()
    cell = memory.access(store)
    if cell is None or cell.subscripts[0].is_invariant:
        raise NoAccumulatorError
    start = memory.end(analysis.induction.preheader(loop))
    first = memory.assigned(cell, start)
    loads = tuple(
        each
        for block in loop.blocks
        for each in block.instructions
        if each.opcode == "load" and (own := memory.access(each)) and cell.same_value(own)
    )
    if first is None or any(memory.point(each).time > memory.point(store).time for each in loads):
        raise NoAccumulatorError
    # Nothing from before the loop is still in the cell when a later iteration starts.
    memory.note_write(cell.array, memory.point(loop.header.instructions[0], -1), cell)
    return Accumulator(cell, first, loads, store)
