"""Turns down the plainest recurrences at sight: `s = s * c + a[i]`, `a[i] = a[i - 1] * c`.

They are the commonest affine loops that stay on the CPU. The scheduler would come to the same
verdict, in five times as long.
"""

from __future__ import annotations

from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.rejection import no_parallelism
from passes.scop.analysis import Analysis, Part

_ROUNDING = frozenset(["fadd", "fsub", "fmul", "fdiv", "fmuladd", "fma"])
_ARITHMETIC = _ROUNDING | {"add", "sub", "mul", "xor", "fneg", "fpext", "fptrunc"}
_FACTORS = {"fmuladd": 2, "fma": 2} | dict.fromkeys(
    ["fadd", "fsub", "fpext", "fptrunc", "select", "phi"], 0
)
"""The operations that a sum may pass through, and how many of their first operands multiply."""


def reject_chains(analysis: Analysis) -> None:
    """Beside a deeper nest, a recurrence may stay in the region."""
    if not any(loop.children for loop in analysis.region.loops):
        for loop in analysis.region.loops:
            _Chains(analysis, loop).reject()


class _Chains(Part):
    def __init__(self, analysis: Analysis, loop: Loop) -> None:
        super().__init__(analysis)
        self._loop = loop
        self._steps = {phi: analysis.induction.increment(phi, loop) for phi in loop.header.phis}
        self._writes = loop.writes()

    def reject(self) -> None:
        """If the loop has one store at most, and all that it does waits for the last iteration."""
        writes, labels = self._writes, self.analysis.uniforms.labels
        carried = [phi for phi, step in self._steps.items() if step is None]
        if len(writes) > 1 or not all(map(self._is_chain, carried)):
            return
        sources = self._sources(writes[0].operands[0]) if writes else {}
        for phi in carried:
            is_result = not writes and self._is_used_afterwards(phi) and not self._is_sum(phi)
            if is_result or phi in sources:
                is_product = is_result and self._is_product(phi)
                raise no_parallelism(phi, labels.of(phi.result), is_product=is_product)
        for load in (each for each in sources if each.opcode == "load"):
            if array := self._follows(writes[0], load):
                raise no_parallelism(writes[0], labels.of(array), is_product=False)

    def _inside(self, value: Value) -> Instruction | None:
        source = self.flow.definitions.get(value.text)
        return source if source and self.flow.block_of[source] in self._loop.blocks else None

    def _is_used_afterwards(self, phi: Instruction) -> bool:
        names = phi.name, self.analysis.induction.following(phi, self._loop).text
        users = (u for name in names for u in self.flow.users.get(name, ()) if u.opcode[0] != "#")
        return any(self.flow.block_of[each] not in self._loop.blocks for each in users)

    def _operation(self, instruction: Instruction) -> str | None:
        is_call = instruction.opcode == "call"
        return self.analysis.operations.function(instruction) if is_call else instruction.opcode

    def _passes_on(self, instruction: Instruction) -> bool:
        """A choice counts only without stores, which a rare update would leave parallel."""
        is_choice = instruction.opcode in ("select", "phi") and instruction not in self._steps
        return self._operation(instruction) in _ARITHMETIC or (is_choice and not self._writes)

    def _sources(self, value: Value) -> dict[Instruction, None]:
        """The loop's instructions from which arithmetic alone leads to a value."""
        found: dict[Instruction, None] = {}
        pending = [value]
        while pending:
            if (source := self._inside(pending.pop())) and source not in found:
                found[source] = None
                pending += source.operands if self._passes_on(source) else ()
        return found

    def _cycle(self, phi: Instruction) -> set[Instruction]:
        """The instructions on the way from a variable to its next value."""
        sources = self._sources(self.analysis.induction.following(phi, self._loop))
        cycle, pending = set[Instruction](), [phi]
        while pending:
            users = set(self.flow.users.get(pending.pop().name, ())) - cycle
            added = [u for u in users if u in sources and self._passes_on(u)]
            cycle.update(added)
            pending += added
        return cycle

    def _is_sum(self, phi: Instruction) -> bool:
        """Whether a variable only has floating-point terms added to it."""
        cycle = self._cycle(phi)
        carriers = {each.name for each in (phi, *cycle)}
        for each in cycle:
            factors = _FACTORS.get(self._operation(each) or "")
            if factors is None or any(e.text in carriers for e in each.operands[:factors]):
                return False
        return True

    def _is_product(self, phi: Instruction) -> bool:
        """Whether a variable is only multiplied by factors that do not depend on it."""
        cycle = self._cycle(phi)
        carriers = {each.name for each in (phi, *cycle)}
        users = (
            u for name in carriers for u in self.flow.users.get(name, ()) if u.opcode[0] != "#"
        )
        return all(
            each.opcode == "fmul" and sum(e.text in carriers for e in each.operands) == 1
            for each in cycle
        ) and all(
            u.name in carriers or self.flow.block_of[u] not in self._loop.blocks for u in users
        )

    def _is_chain(self, phi: Instruction) -> bool:
        """Whether a variable's updates cannot be regrouped, as they round, or mix operations."""
        cycle = self._cycle(phi)
        if phi.parts.type in ("float", "double"):
            may_reorder = self.analysis.operations.may_reorder
            return any(self._operation(e) in _ROUNDING and not may_reorder(e) for e in cycle)
        opcodes = {each.opcode for each in cycle} & _ARITHMETIC
        return "mul" in opcodes and len(opcodes) > 1

    def _follows(self, store: Instruction, load: Instruction) -> Value | None:
        """The array, if a load reads the cell that a store wrote in the iteration before."""
        written, read = self._inside(store.operands[1]), self._inside(load.operands[0])
        if not (written and read and written.opcode == read.opcode == "getelementptr"):
            return None
        fixed = written.operands[:-1]
        if (written.parts.detail, fixed) != (read.parts.detail, read.operands[:-1]):
            return None
        is_certain = self.flow.dominates(self.flow.block_of[store], self._loop.latches[0])
        if not fixed or not is_certain or any(map(self._inside, fixed)):
            return None
        (counter, ahead), (other, behind) = (self._index(e.operands[-1]) for e in (written, read))
        step = self._steps.get(counter) if counter and counter is other else None
        return fixed[0] if step and step[0] and ahead - behind == step[0] else None

    def _index(self, value: Value) -> tuple[Instruction | None, int]:
        """A subscript, as the result of an instruction plus a constant."""
        offset = 0
        while source := self._inside(value):
            if source.opcode in ("add", "sub") and (term := source.operands[1].integer) is not None:
                offset += term if source.opcode == "add" else -term
            elif source.opcode not in ("sext", "zext"):
                break
            value = source.operands[0]
        return source, offset
