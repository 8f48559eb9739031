"""When the host may read a value before the region, in place of the loads inside it.

Two things must hold. The region does not change the value: the guard's overlap test sees to that
for other arrays, and `with_unchanged_slots` for the value's own. And the address is valid, which
is known only where the program is sure to read it too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.bounds import bounds
from passes.algebra.poly import FALSE, Condition, var
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.model.scop import Assumption, HostLoad, Parameter, Scop, dependencies
from passes.rejection import Reason, Rejection
from passes.scop.affine.control import ENDLESS
from passes.scop.analysis import Analysis, Part
from passes.scop.memory.accesses import array_name

STEERING = "on which its bounds or addresses depend"


def with_unchanged_slots(analysis: Analysis, scop: Scop) -> Scop:
    """Takes a model whose subscripts are byte offsets."""
    sets, added = scop.sets, []
    for parameter in list(analysis.uniforms.parameters.values()):
        if not isinstance(load := parameter.definition, HostLoad):
            continue
        violation = f"it changes '{parameter.label}', {STEERING}"
        for each in scop.statements:
            if each.target.array != array_name(load.base):
                continue
            found = bounds(sets, each.domain, each.target.subscripts[0])
            is_apart = found.low >= load.offset + scalar_bytes(parameter.type)
            is_apart |= found.high + scalar_bytes(each.target.type) <= load.offset
            if sets.implies(runs := sets.keep(each.domain), ~is_apart):
                raise Rejection(Reason.AssumptionNeverHolds, each.origin, violation)
            added.append(Assumption(violation, ~sets.condition(runs) | is_apart, each.origin))
    return replace(scop, assumptions=(*scop.assumptions, *added))


class Hoisting(Part):
    """Orders the parameters, and finds the condition under which the host does each load.

    The host loads in the order of the program text. A load that the program reaches in the first
    iteration of all its loops comes after nothing that depends on a later value. So the program
    follows the model up to it, unless some assumption fails whatever the later values are.

    A load that waits for a later iteration may come after later values have been used. Those
    that are only ever read after it still cannot matter. No value of the others may lead to a
    failure.
    """

    def __init__(
        self,
        analysis: Analysis,
        failures: Mapping[str, Sequence[isl.Set]],
        others: Sequence[Assumption],
    ) -> None:
        """`failures` and `others` are all that must be ruled out for the model to be exact."""
        super().__init__(analysis)
        self._failures = [each for listed in failures.values() for each in listed]
        self._endless = list(failures.get(ENDLESS, ()))
        self._others = others
        self._loads = analysis.uniforms.loads
        self.parameters: dict[str, Parameter] = {}
        self.assumptions: list[Assumption] = []
        waiting = dict(analysis.uniforms.parameters)
        self._add_computable(waiting)
        for name in sorted(self._loads, key=lambda each: min(map(self._place, self._loads[each]))):
            self._add_load(waiting, name)

    def _place(self, load: Instruction) -> tuple[int, int]:
        block = self.analysis.block(load)
        return self.region.blocks.get(
            block, self.flow.rank[block] - len(self.flow.order)
        ), block.instructions.index(load)

    def _add_computable(self, waiting: dict[str, Parameter]) -> None:
        for name, each in list(waiting.items()):
            if name not in self._loads and dependencies(each) <= self.parameters.keys():
                self.parameters[name] = waiting.pop(name)

    def _add_load(self, waiting: dict[str, Parameter], name: str) -> None:
        parameter = waiting[name]
        load = parameter.definition
        assert isinstance(load, HostLoad)
        if not dependencies(parameter) <= self.parameters.keys():
            raise self._rejection(parameter)
        if (when := self.analysis.uniforms.readable_when.get(name)) is not None:
            load = replace(load, when=when)
            self._assume_readable(parameter, when)
        elif not self.analysis.uniforms.is_always_readable(load, parameter.type):
            load = replace(load, when=self._condition(parameter, waiting))
        self.parameters[name] = replace(waiting.pop(name), definition=load)
        self._add_computable(waiting)

    def _assume_readable(self, parameter: Parameter, condition: Condition) -> None:
        place = next(iter(self._loads[parameter.name]))
        self.assumptions.append(Assumption(_unread(parameter), condition, place))

    def _rejection(self, parameter: Parameter) -> Rejection:
        place = next(iter(self._loads[parameter.name]))
        return Rejection(Reason.AssumptionNeverHolds, place, _unread(parameter))

    def _condition(self, parameter: Parameter, waiting: Mapping[str, Parameter]) -> Condition:
        sets, control = self.sets, self.analysis.control
        blocks = list(dict.fromkeys(map(self.analysis.block, self._loads[parameter.name])))
        runs = sets.union(sets.keep(control.domain(block)) for block in blocks)
        certain = [block for block in blocks if not control.predicate(block)]
        safe = self._always(sets.union(map(self._at_once, certain)))
        if not runs.is_subset(safe):
            reached = sets.union(sets.keep(control.domain(block)) for block in certain)
            safe = safe.union(self._without_rivals(parameter.name, waiting, self._always(reached)))
        safe = safe.coalesce()
        # The guard fails wherever one of these holds, so there the value does not matter.
        doomed = [
            self._always(sets.union([failure, *self._endless]) if self._later(failure) else failure)
            for failure in self._failures
        ]
        own = sets.condition(safe)
        is_exact = algebra.all_of(~sets.condition(e, safe) for e in doomed if not e.is_empty())
        if FALSE in (own, is_exact) and not runs.is_empty():
            raise self._rejection(parameter)
        if not runs.is_subset(safe):
            self._assume_readable(parameter, own | ~sets.condition(runs))
        checked = (e.condition for e in self._others if e.condition.names <= self.parameters.keys())
        return algebra.all_of([own, is_exact, *checked])

    def _at_once(self, block: Block) -> isl.Set:
        """Where a block runs in the first iteration of every loop around it."""
        control, induction = self.analysis.control, self.analysis.induction
        parts = [control.reach(block).where]
        for loop in self.region.loops_around(block):
            counter = induction.counter(loop)
            parts.append(self.sets.where(var(counter.name).equals(counter.first)))
            parts.append(control.reach(induction.preheader(loop)).where)
        return self.sets.keep(self.sets.intersection(parts))

    def _without_rivals(
        self, name: str, waiting: Mapping[str, Parameter], where: isl.Set
    ) -> isl.Set:
        """Leaves out where a later value could make the program fail before it loads this one."""
        rivals: set[str] = set()
        for other, each in waiting.items():
            loads = self._loads.get(other, ())
            is_early = not all(self._is_after(load, name) for load in loads)
            if is_early or not rivals.isdisjoint(dependencies(each)):
                rivals.add(other)
        if any(not rivals.isdisjoint(each.condition.names) for each in self._others):
            return self.sets.empty
        for failure in self._failures if rivals else ():
            later = self._later(failure)
            if any(not rivals.isdisjoint(self.sets.meaning(each).names) for each in later):
                where = where.subtract(self.sets.drop(failure, later))
        return where

    def _is_after(self, load: Instruction, name: str) -> bool:
        return any(
            self._place(each) <= self._place(load)
            and self.flow.dominates(self.analysis.block(each), self.analysis.block(load))
            for each in self._loads[name]
        )

    def _later(self, where: isl.Set) -> list[str]:
        """The isl parameters of a set that the host does not know yet."""
        known = self.parameters.keys()
        return [n for n in self.sets.names(where) if not self.sets.meaning(n).names <= known]

    def _always(self, where: isl.Set) -> isl.Set:
        """Where a set holds whatever the later values are."""
        return self.sets.for_all(where, self._later(where))


def _unread(parameter: Parameter) -> str:
    return f"'{parameter.label}' cannot be read before the loop starts"
