"""Turns what the analysis took for granted into conditions on the parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import islpy as isl

from passes.algebra.bounds import bounds, coefficients
from passes.algebra.limits import GUARD_INFINITY, LARGEST_COUNTER, LARGEST_PARAMETER
from passes.algebra.magnitudes import ordered
from passes.algebra.poly import TRUE, Compare, Condition, var
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.model import expr
from passes.model.expr import Index, Test
from passes.model.scop import Assumption, Scop
from passes.rejection import Reason, Rejection
from passes.scop.affine.control import ENDLESS, TRAPS
from passes.scop.affine.speculation import assume_hints
from passes.scop.analysis import Analysis, Part
from passes.scop.memory.hoisting import Hoisting

HUGE = "a bound is too large"


class Assumptions(Part):
    """A failure is the set of parameters for which some need is not met."""

    def __init__(self, analysis: Analysis, scop: Scop) -> None:
        super().__init__(analysis)
        self._scop = scop
        self._failures: dict[str, list[isl.Set]] = {}
        self._places: dict[str, Instruction] = {}
        """For each violation, the end of the first block that may cause it."""
        self._others: list[Assumption] = []
        self._indexing: dict[str, None] = {}
        """The isl parameters that index arithmetic depends on."""

    def completed(self) -> Scop:
        self._loops()
        assume_hints(self.analysis)
        self.analysis.induction.settle()
        done: set[tuple[Block, Condition, str]] = set()
        while pending := [each for each in self.analysis.needs if each not in done]:
            done.update(pending)
            for block, need, violation in pending:
                self._need(block, need, violation)
        for statement in self._scop.statements:
            for use in statement.uses:
                functions = (self.sets.function(each) for each in use.access.subscripts)
                for flat in (use.domain, *(each.nonneg_set() for each in functions)):
                    self._indexing.update(dict.fromkeys(self.sets.names(self.sets.keep(flat))))
                    self._indexing.update(
                        {n: None for n in self.sets.names(flat) if self._is_fixed(n)}
                    )
        self._limit_values()
        wide = [name for name in self._indexing if 1 << self._bits(name) > 2 * LARGEST_PARAMETER]
        limits = [Assumption(HUGE, self._limit(name)) for name in wide]
        checks = self._checks()
        hoisting = Hoisting(self.analysis, self._failures, [*limits, *self._others])
        found = (*limits, *checks, *self._others, *hoisting.assumptions, *self._scop.assumptions)
        kept = tuple(dict.fromkeys(each for each in found if each.condition != TRUE))
        return replace(self._scop, parameters=hoisting.parameters, assumptions=kept)

    def _limit_values(self) -> None:
        """Statements also compare and divide indices in their values, as where branches join."""
        nodes = expr.walk(
            *(root for each in self._scop.statements for root in (each.value, each.guard)),
            *(each.value for each in self._scop.live_outs),
        )
        terms = (
            each.condition if isinstance(each, Test) else each.value
            for each in nodes
            if isinstance(each, Test | Index)
        )
        for value in (value for term in terms for value in ordered(term)):
            names = self.sets.names(self.sets.function(value.split()[1]).nonneg_set())
            self._indexing.update(dict.fromkeys(names))

    def _is_fixed(self, name: str) -> bool:
        return self.sets.meaning(name).is_invariant

    def _loops(self) -> None:
        control, induction = self.analysis.control, self.analysis.induction
        for block in () if self.region.is_free_form else self.region.blocks:
            control.assume_no_trap(block)
        for loop in self.region.levels:
            entered = control.domain(induction.preheader(loop))
            self._fail(entered.intersect(control.iterations(loop).endless), ENDLESS, loop.header)
            counter = var(induction.counter(loop).name)
            self.analysis.assume(
                loop.header, [counter.between(-LARGEST_COUNTER, LARGEST_COUNTER)], HUGE
            )

    def _need(self, block: Block, need: Condition, violation: str) -> None:
        control = self.analysis.control
        domain = control.domain(block) if block in self.region.blocks else self.sets.universe
        if need.is_affine:
            self._fail(domain.subtract(self.sets.where(need)), violation, block)
        elif (
            isinstance(need, Compare)
            and need.relation == ">="
            and coefficients(need.value) is not None
        ):
            runs = self.sets.condition(self.sets.keep(domain))
            # The limits of 64-bit types would overflow the guard's own arithmetic.
            value = need.value - max(need.value.offset - GUARD_INFINITY, 0)
            holds = ~runs | (bounds(self.sets, domain, value).low >= 0)
            self._others.append(Assumption(violation, holds, block.terminator))
        else:
            reason = Reason.DataDependentExit if violation == TRAPS else Reason.NonAffineBound
            raise Rejection(reason, block.terminator, "arithmetic that is not linear")

    def _fail(self, where: isl.Set, violation: str, block: Block) -> None:
        where = self.sets.keep(where)
        self._indexing.update(dict.fromkeys(self.sets.names(where)))
        if not where.intersect(self._known(self.sets.names(where))).is_empty():
            self._failures.setdefault(violation, []).append(where)
            self._places.setdefault(violation, block.terminator)

    def _limit(self, name: str) -> Condition:
        """What the type of an isl parameter says of it, or else what the guard checks first."""
        value, bits = self.sets.meaning(name), self._bits(name)
        half = min(1 << (bits - 1), LARGEST_PARAMETER)
        return value.between(-half, half - 1)

    def _bits(self, name: str) -> int:
        parameter = self.analysis.uniforms.parameters.get(name)
        return syntax.bits(parameter.type) if parameter else 64

    def _known(self, names: Iterable[str]) -> isl.Set:
        return self.sets.intersection(self.sets.where(self._limit(name)) for name in names)

    def _checks(self) -> list[Assumption]:
        result = []
        for violation, failures in self._failures.items():
            failed = self.sets.union(failures)
            known = self._known(self.sets.names(failed))
            works = self.sets.union(
                self.sets.keep(each.domain) for each in self._scop.statements if each.depth
            )
            if works.intersect(known).is_subset(failed) and not works.is_empty():
                raise Rejection(Reason.AssumptionNeverHolds, None, violation)
            holds = ~self.sets.condition(failed, known)
            result.append(Assumption(violation, holds, self._places[violation]))
        return result
