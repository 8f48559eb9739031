"""Which values and branches of a free-form body an inspector can work out beforehand."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from passes.algebra.poly import Poly
from passes.ir import syntax
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.scop.analysis import Analysis, Part
from passes.scop.freeform.addresses import Forms
from passes.scop.freeform.graph import Graph

_DEEPEST_TEST = 3


class Dependents(Part):
    """All that depends on some instructions of one point, through data or through branches."""

    def __init__(self, analysis: Analysis, graph: Graph, seeds: Collection[Instruction]) -> None:
        super().__init__(analysis)
        self._graph = graph
        self.values: set[Instruction] = set()
        self.branches: set[Block] = set()
        self.loops: set[Loop] = set()
        """The loops whose numbers of iterations do."""
        self.unbounded: set[Loop] = set()
        """Those of them that have no other test of a counter, which would end them in any case."""
        self._pending = list(seeds)
        while self._pending:
            while self._pending:
                if (each := self._pending.pop()) not in self.values:
                    self.values.add(each)
                    for user in self.flow.users.get(each.name, ()):
                        self._reach(user)
            for loop in self.loops - self.unbounded:
                if not self._is_counted(loop):
                    self.unbounded.add(loop)
                    self._pending += loop.header.phis

    def _reach(self, user: Instruction) -> None:
        graph, block = self._graph, self.flow.block_of[user]
        if block not in graph.predecessors or user.opcode[0] == "#":
            return
        if user is not block.terminator:
            self._pending.append(user)
        elif block in graph.governed and block not in self.branches:
            self.branches.add(block)
            self._pending += [phi for each in graph.merging[block] for phi in each.phis]
            for loop in graph.loops_around(block):
                if loop.header in graph.governed[block] and loop not in self.loops:
                    self.loops.add(loop)
                    self._reach_users_after(loop)

    def _reach_users_after(self, loop: Loop) -> None:
        for each in (each for block in loop.blocks for each in block.instructions if each.name):
            for user in self.flow.users.get(each.name, ()):
                if self.flow.block_of[user] not in loop.blocks:
                    self._reach(user)

    def _is_counted(self, loop: Loop) -> bool:
        steps = {phi: self.analysis.induction.following(phi, loop) for phi in loop.header.phis}
        counters = {value for phi, after in steps.items() for value in (phi.result, after)}
        for source, _ in loop.exits:
            if source not in self.branches and self.flow.dominates(source, loop.latches[0]):
                tested = list(source.terminator.operands[:1])
                for _ in range(_DEEPEST_TEST):
                    found = filter(None, map(self.analysis.inside, tested))
                    tested += [v for each in found if each.opcode != "phi" for v in each.operands]
                if not counters.isdisjoint(tested):
                    return True
        return False

    def holds(self, value: Value) -> bool:
        return self.analysis.inside(value) in self.values

    def holds_form(self, forms: Forms, form: Poly, block: Block) -> bool:
        """Says whether a form does, where a block uses it."""
        leaves = [forms.leaves[name] for name in form.names if name in forms.leaves]
        ended = [each for each in self.loops if block not in each.blocks]
        return any(
            each in self.values or any(self.flow.block_of[each] in loop.blocks for loop in ended)
            for each in leaves
        )

    @cached_property
    def governed(self) -> set[Block]:
        """The blocks of which the branches decide whether, or how often, they run."""
        return set().union(*(self._graph.governed[each] for each in self.branches))


def unknowable(
    analysis: Analysis,
    graph: Graph,
    hidden_loads: Collection[Instruction],
    reports: Collection[Block],
) -> list[Instruction]:
    """Returns the values that no inspector has.

    It does no floating-point arithmetic, which could trap, and cannot make the `hidden_loads`.
    """
    operations = analysis.operations

    def is_unknown(each: Instruction, block: Block) -> bool:
        if block in reports or each in hidden_loads:
            return True
        type_ = each.parts.type
        if type_ == "ptr" or 0 < syntax.bits(type_) <= 64:
            is_plain = each.opcode in ("phi", "load", "getelementptr") or operations.is_pure(each)
            inputs = operations.inputs(each) if is_plain else ()
            if is_plain and all(v.type == "ptr" or syntax.bits(v.type) for v in inputs):
                return False
            return analysis.uniforms.of(each.result) is None
        return False

    return [e for b in graph.order for e in b.instructions if e.name and is_unknown(e, b)]
