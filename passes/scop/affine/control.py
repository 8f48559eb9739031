"""When each block of a region runs.

Branches on affine conditions shape the block's *domain*, a flat set over its loop counters.
Branches on data leave the domain alone and add to its *predicate*.
"""

from __future__ import annotations

from dataclasses import replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Binary, Condition, Poly, var
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.rejection import Reason, Rejection
from passes.scop.affine import blame
from passes.scop.affine.conditions import counted
from passes.scop.affine.predicates import Either, Flag, Iterations, Predicate, Reach, Truth
from passes.scop.analysis import Analysis, Part, memoised
from passes.scop.lift.operations import unsupported

TRAPS = "a check in it traps"
ENDLESS = "it does not end"
_RUNS_ONCE = "the test of a 'do' loop fails from the start"
_LARGEST_DIVISOR = 4
_MOST_TESTED = 3
"""Parameters that only the bodies of innermost loops test. Each can double isl's cases."""


class UnknownTripCount(Rejection):
    def __init__(self, loop: Loop, reason: Reason, place: Instruction, detail: str) -> None:
        super().__init__(reason, place, detail)
        self.loop = loop


class Control(Part):
    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self._bounding: set[str] = set()
        self._tested: set[str] = set()
        self._admitted: dict[Condition, bool] = {}

    def check_structure(self) -> None:
        """Rejects whatever is not a nest of loops with one way in and one back edge."""
        region = self.region
        for loop, level in region.levels.items():
            problem = None
            if len(loop.latches) > 1 or self.flow.preheader(loop) is None:
                problem = "it has several ways in or back"
            elif any(self.flow.loop_of[source] is not loop for source, _ in loop.exits):
                problem = "a return or goto leaves it from an inner loop"
            elif any(self.flow.loop_of[latch] is not loop for latch in loop.latches):
                problem = "a goto continues it from an inner loop"
            if problem:
                place = loop.header.terminator
                raise UnknownTripCount(loop, Reason.IrregularControlFlow, place, problem)
            self._check_forward(level.order, level.successors, level.rank)
        self._check_forward(region.nodes, region.level.successors, region.level.rank)
        for block in (region.entry, *region.blocks):
            if block.terminator.opcode not in ("br", "switch"):
                self.analysis.operations.check(block.terminator)
                raise unsupported(block.terminator)
        if any(
            (region.entry, each) in self.flow.traps for each in self.flow.successors[region.entry]
        ):
            self.assume_no_trap(region.entry)

    def _check_forward(
        self, nodes: list[Block], successors: dict[Block, list[Block]], rank: dict[Block, int]
    ) -> None:
        for node in nodes:
            if any(rank.get(each, len(rank)) <= rank[node] for each in successors[node]):
                problem = "a goto or case label leads into the middle of a loop"
                raise Rejection(Reason.IrregularControlFlow, node.terminator, problem)

    def _loop(self, block: Block) -> Loop | None:
        loops = self.region.loops_around(block)
        return loops[-1] if loops else None

    def sources(self, block: Block) -> list[Block]:
        """The predecessors of a block within the region."""
        inside = self.region.blocks
        return [b for b in self.flow.predecessors[block] if b in inside or b is self.region.entry]

    @memoised
    def domain(self, block: Block) -> isl.Set:
        result = self.reach(block).where
        if loop := self._loop(block):
            entered = self.domain(self.analysis.induction.preheader(loop))
            result = result.intersect(self.iterations(loop).where).intersect(entered)
        return result.coalesce().remove_redundancies()

    @memoised
    def predicate(self, block: Block) -> Predicate:
        loop = self._loop(block)
        outer = self.predicate(self.analysis.induction.preheader(loop)) if loop else ()
        return outer + self.reach(block).predicate

    @memoised
    def reach(self, block: Block) -> Reach:
        loop = self._loop(block)
        if block not in self.region.blocks or (loop and block is loop.header):
            return Reach(self.sets.universe)
        above = self.flow.idom[block]
        while (inner := self._loop(above)) is not loop and inner is not None:
            above = self.analysis.induction.preheader(inner)
        if (self.region.levels[loop] if loop else self.region.level).post_dominates(block, above):
            return self.reach(above)
        edges = [self.edge(source, block) for source in self.sources(block)]
        where = self.sets.union(edge.where for edge in edges)
        if all(edge.predicate == edges[0].predicate for edge in edges):
            return Reach(where, edges[0].predicate)
        shared = self.reach(above).predicate
        ways = [(self.sets.condition(e.where, where), e.predicate[len(shared) :]) for e in edges]
        return Reach(where, (*shared, Either(tuple(ways))))

    @memoised
    def edge(self, source: Block, target: Block) -> Reach:
        """When an edge is taken, in the terms of the loop that it leads into or stays in."""
        loop = self._loop(source)
        if loop is None or target in loop.blocks:
            return self._taken(source, target)
        entered = self.reach(self.analysis.induction.preheader(loop))
        iterations = self.iterations(loop)
        if len(loop.exits) == 1:
            return entered
        left = self._taken(source, target).where.intersect(iterations.where)
        left = self.sets.drop(left, [self.analysis.induction.counter(loop).name])
        return Reach(entered.where.intersect(left), entered.predicate)

    def _taken(self, source: Block, target: Block) -> Reach:
        before = self.reach(source)
        if sum((source, each) not in self.flow.traps for each in self.flow.successors[source]) == 1:
            return before
        loop = self._loop(source)
        is_exit_test = loop is not None and any(source is each for each, _ in loop.exits)
        condition, rest = self.split(self._flag(source, target), source, is_exit_test)
        return Reach(before.where.intersect(self.sets.where(condition)), before.predicate + rest)

    def split(
        self, flag: Flag, block: Block, is_exit_test: bool = False
    ) -> tuple[Condition, Predicate]:
        """A test in a block, as an affine condition and the tests that depend on data."""
        truth = self._truth(flag, block)
        if truth and is_exit_test:
            truth = counted(truth)
        is_affine = truth is not None and truth.condition.is_affine
        if truth and is_affine and self._admits(truth.condition, block, is_exit_test):
            self.analysis.assume(block, truth.needs)
            return truth.condition, ()
        parts = self.conjuncts(flag)
        found = [self.split(each, block) for each in parts] if len(parts) > 1 else []
        if all(rest for _, rest in found):
            return algebra.TRUE, (flag,)
        return algebra.all_of(each for each, _ in found), sum((rest for _, rest in found), ())

    def _admits(self, condition: Condition, block: Block, is_exit_test: bool) -> bool:
        """Whether an affine test shapes domains, or else is treated like a test of data."""
        if not is_exit_test and not _is_simple(condition):
            return False
        loop = self._loop(block)
        if is_exit_test or loop is None or loop.children:
            self._bounding |= condition.names
            return True
        if condition not in self._admitted:
            names = condition.names & self.analysis.uniforms.parameters.keys()
            tested = (self._tested | names) - self._bounding
            self._admitted[condition] = self._admitted[~condition] = len(tested) <= _MOST_TESTED
            if self._admitted[condition]:
                self._tested = tested
        return self._admitted[condition]

    def conjuncts(self, flag: Flag) -> list[Flag]:
        """The tests that all pass exactly when one does. LLVM merges `a && b` into one branch."""
        source = self.analysis.inside(flag.value)
        if source is None or flag.value.type != "i1" or flag.cases != (-1,):
            return [flag]
        parts = source.operands
        if source.opcode == "select":
            ends = parts[2].integer == 0 if flag.holds else parts[1].integer == -1
            parts = (parts[0], parts[1 if flag.holds else 2]) if ends else ()
        elif source.opcode != ("and" if flag.holds else "or"):
            parts = ()
        found = (each for part in parts for each in self.conjuncts(replace(flag, value=part)))
        return list(dict.fromkeys(found)) or [flag]

    def _flag(self, source: Block, target: Block) -> Flag:
        branch = source.terminator
        if branch.opcode == "br":
            return Flag(branch.operands[0], (-1,), branch.targets[0] == target.label)
        is_default = branch.targets[0] == target.label
        cases = zip(branch.operands[1:], branch.targets[1:], strict=True)
        chosen = [case.integer or 0 for case, to in cases if (to == target.label) != is_default]
        return Flag(branch.operands[0], tuple(chosen), not is_default)

    def _truth(self, flag: Flag, block: Block) -> Truth | None:
        truth = None
        if flag.value.type == "i1":
            truth = self.analysis.conditions.at(flag.value, block) if flag.cases == (-1,) else None
        elif number := self.analysis.integers.at(flag.value, block):
            number = number.signed()
            truth = Truth(algebra.any_of(number.poly.equals(c) for c in flag.cases), number.needs)
        return truth if truth is None or flag.holds else Truth(~truth.condition, truth.needs)

    def assume_no_trap(self, block: Block) -> None:
        """A program that would trap does so on the CPU, so the model may ignore such edges."""
        for target in self.flow.successors[block]:
            if self.region.is_error_exit(block, target):
                truth = self._truth(self._flag(block, target), block)
                if truth is None:
                    cause = blame.cause(self.analysis, block.terminator.operands[:1])
                    raise Rejection(Reason.DataDependentExit, block.terminator, cause)
                self.analysis.assume(block, truth.needs)
                self.analysis.assume(block, (~truth.condition).conjuncts(), TRAPS)

    @memoised
    def iterations(self, loop: Loop) -> Iterations:
        again = self._taken(loop.latches[0], loop.header)
        if again.predicate:
            raise self._unknown_trip_count(loop)
        sets, counter = self.sets, self.analysis.induction.counter(loop)
        started = sets.where(var(counter.name) >= counter.first)
        stops = started.subtract(again.where).coalesce()
        earlier = sets.substitute(stops, {counter.name: var("earlier")})
        too_late = earlier.intersect(sets.where(var("earlier") < var(counter.name)))
        ends = sets.drop(stops, [counter.name])
        where = started.subtract(sets.drop(too_late, ["earlier"])).intersect(ends)
        return Iterations(
            self._tested_first(loop, where.coalesce(), again), stops, ends.complement()
        )

    def _tested_first(self, loop: Loop, where: isl.Set, again: Reach) -> isl.Set:
        """Assumes that a `do` loop around other loops would pass its test before it starts, too.

        Otherwise its first iteration is a case of its own in each domain and each dependence.
        """
        preheader, counter = (
            self.analysis.induction.preheader(loop),
            self.analysis.induction.counter(loop),
        )
        if loop not in self.region.loops or not loop.children or len(loop.exits) > 1:
            return where
        if self.flow.rank[loop.exits[0][0]] < self.flow.rank[loop.children[0].header]:
            return where
        entered = self.reach(preheader).where
        if where.intersect(entered).coalesce().n_basic_set() <= entered.n_basic_set():
            return where
        passes = self.sets.substitute(again.where, {counter.name: counter.first - 1})
        regular = where.intersect(passes).coalesce()
        if regular.n_basic_set() != 1 or again.where.n_basic_set() != 1:
            return where
        self.analysis.assume(preheader, [self.sets.condition(passes)], _RUNS_ONCE)
        return regular

    def reject_endless(self) -> None:
        """A loop whose test seems fixed would never end, so it must be changing what it tests."""
        for loop in self.region.levels:
            entered = self.domain(self.analysis.induction.preheader(loop))
            if not entered.is_disjoint(self.iterations(loop).endless):
                place = loop.exits[0][0].terminator
                raise Rejection(Reason.NonAffineBound, place, "a value that it changes in memory")

    def _unknown_trip_count(self, loop: Loop) -> Rejection:
        by_data = [s for s, t in loop.exits if self._taken(s, t).predicate]
        source, target = next((e for e in loop.exits if e[0] in by_data), loop.exits[0])
        taken = self._taken(source, target).predicate
        tested = [each.value for each in taken if isinstance(each, Flag)]
        is_counted = by_data[:1] != [loop.exits[0][0]] or len(by_data) < len(loop.exits)
        reason = Reason.DataDependentExit if is_counted else Reason.NonAffineBound
        cause = blame.cause(self.analysis, [*tested, *source.terminator.operands[:1]])
        return UnknownTripCount(loop, reason, source.terminator, cause)

    def repeats(self, loop: Loop) -> tuple[Condition, Predicate]:
        """When an iteration of a folded loop is followed by another."""
        start, again = self.reach(loop.header), self._taken(loop.latches[0], loop.header)
        condition = self.sets.condition(again.where, start.where)
        return condition, again.predicate[len(start.predicate) :]

    @memoised
    def last_iteration(self, loop: Loop) -> Poly:
        stops = self.sets.lift(
            self.iterations(loop).stops, "", [self.analysis.induction.counter(loop).name]
        )
        entered = self.reach(self.analysis.induction.preheader(loop)).where
        return self.sets.least(stops, entered)

    @memoised
    def arms(self, block: Block) -> list[tuple[Block, Condition, Predicate]]:
        """The ways into a block. Given that it runs, the first whose tests pass was taken."""
        sources = self.sources(block)
        if len(sources) == 1:
            return [(sources[0], algebra.TRUE, ())]
        own = self.reach(block)
        edges = [self.edge(source, block) for source in sources]
        is_prefix = all(edge.predicate[: len(own.predicate)] == own.predicate for edge in edges)
        known = len(own.predicate) if is_prefix else 0
        arms = [
            (source, self.sets.condition(edge.where, own.where), edge.predicate[known:])
            for source, edge in zip(sources, edges, strict=True)
        ]
        return sorted(arms, key=lambda arm: len(arm[2]))

    def affine_arms(self, block: Block) -> list[tuple[Block, Condition]] | None:
        arms = self.arms(block)
        if any(predicate for _, _, predicate in arms):
            return None
        return [(source, condition) for source, condition, _ in arms]


def _is_simple(condition: Condition) -> bool:
    """Remainders by larger numbers cut a domain into more pieces than isl can handle."""
    return all(
        each.is_invariant or each.right.offset <= _LARGEST_DIVISOR
        for each in algebra.atoms(condition)
        if isinstance(each, Binary) and each.kind in ("div", "mod")
    )
