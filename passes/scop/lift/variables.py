"""Where the value of each loop-header phi lives, if it is not an induction variable.

A phi that merely carries a value of memory round the loop, as LLVM's load elimination leaves it,
becomes that load again. Any other is a scalar: a zero-dimensional array. An accumulator that runs
through several loops is one scalar, so that it looks as it did in the source.
"""

from __future__ import annotations

from passes.algebra.poly import var
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.ir.syntax import Value
from passes.model.expr import Access
from passes.scop.analysis import Analysis, Part
from passes.scop.memory.accesses import Memory, Point

_MOST_VALUES = 64
"""How far to follow a sum through the additions between its loops."""


class Variables(Part):
    def __init__(self, analysis: Analysis, memory: Memory) -> None:
        super().__init__(analysis)
        self._memory = memory
        self.labels: dict[str, str] = {}
        """The programmer's name for each scalar."""
        self.homes: dict[Instruction, Access] = {}
        self.updates: dict[str, list[tuple[Instruction, Value, Point]]] = {}
        """The assignments to each scalar: for which phi, of what, and when."""
        self.final_values: dict[Value, list[tuple[Access, Point]]] = {}
        """Values that a phi's scalar still holds when its loop has ended."""
        self._loops = {
            phi: loop
            for loop in self.region.levels
            for phi in loop.header.phis
            if analysis.integers.of(phi.result) is None and not analysis.induction.rotation(phi)
        }
        self._tried: set[Instruction] = set()
        scalars = [phi for phi in self._loops if not self._find_in_memory(phi)]
        for phi in scalars:
            if phi not in self.homes:
                home = self.scalar(phi.result)
                self.homes.update(dict.fromkeys([phi, *self._continuations(phi)], home))
        for phi in scalars:
            self._schedule_updates(phi, self._loops[phi])

    def scalar(self, value: Value) -> Access:
        name = f"s{len(self.labels)}"
        self.labels[name] = self.analysis.uniforms.labels.of(value)
        return Access(name, (), value.type, scalar_bytes(value.type))

    def _find_in_memory(self, phi: Instruction) -> bool:
        if phi in self._tried:
            return phi in self.homes
        self._tried.add(phi)
        loop, induction = self._loops[phi], self.analysis.induction
        counter = induction.counter(loop)
        at_start = self._holders(
            induction.initial(phi, loop), self._memory.end(induction.preheader(loop))
        )
        for holder in self._holders(
            induction.following(phi, loop), self._memory.end(loop.latches[0])
        ):
            earlier = holder.substitute({counter.name: var(counter.name) - 1})
            if any(map(earlier.substitute({counter.name: counter.first}).same_value, at_start)):
                self.homes[phi] = earlier
                return True
        return False

    def _holders(self, value: Value, point: Point) -> list[Access]:
        result = self._memory.holders(value, point)
        phi = self.analysis.inside(value)
        if phi and phi in self._loops and point.block in self._loops[phi].blocks:
            is_home = self._find_in_memory(phi)
            if is_home and self._memory.is_unchanged(
                [self.homes[phi]], self._memory.point(phi), point
            ):
                result.append(self.homes[phi])
        return result

    def _continuations(self, phi: Instruction) -> list[Instruction]:
        """The phis of inner loops that a phi's value passes through on its way round."""
        loop, induction, control = self._loops[phi], self.analysis.induction, self.analysis.control
        carriers = {
            value: inner
            for inner, inner_loop in self._loops.items()
            if inner_loop is not loop
            and inner_loop.header in loop.blocks
            and inner not in self.homes
            if control.predicate(inner_loop.header) == control.predicate(loop.header)
            for value in (inner.result, induction.following(inner, inner_loop))
        }
        found: dict[Loop, Instruction] = {}
        known: dict[Value, bool] = {phi.result: True}

        def comes_from_phi(value: Value) -> bool:
            if value not in known:
                known[value] = False
                join = self.analysis.inside(value)
                if inner := carriers.get(value):
                    known[value] = comes_from_phi(induction.initial(inner, self._loops[inner]))
                    if known[value]:
                        found.setdefault(self._loops[inner], inner)
                        # A loop that tests at its head hides the deeper phis behind its own.
                        comes_from_phi(induction.following(inner, self._loops[inner]))
                elif join and join.opcode == "phi" and not induction.loop_of(join):
                    known[value] = True in [comes_from_phi(each) for each in join.operands]
                elif join and carriers and len(known) < _MOST_VALUES and self._is_addition(join):
                    known[value] = any(map(comes_from_phi, join.operands))
            return known[value]

        comes_from_phi(induction.following(phi, loop))
        return list(found.values())

    def _is_addition(self, instruction: Instruction) -> bool:
        is_call = instruction.opcode == "call"
        name = self.analysis.operations.function(instruction) if is_call else instruction.opcode
        return name in ("fadd", "fsub", "fmuladd", "fma")

    def _schedule_updates(self, phi: Instruction, loop: Loop) -> None:
        """The back edge's update also runs in the last iteration, if the latch ends the loop."""
        home, induction, latch = self.homes[phi], self.analysis.induction, loop.latches[0]
        step = 1 + loop.header.phis.index(phi)
        for block in (induction.preheader(loop), latch):
            point = self._memory.point(block.terminator, step)
            self.updates.setdefault(home.array, []).append((phi, phi.incoming[block.label], point))
            self._memory.note_write(home.array, point)
        if all(source is latch for source, _ in loop.exits):
            self.final_values.setdefault(induction.following(phi, loop), []).append((home, point))
