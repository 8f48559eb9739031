"""Minima and maxima that are found together with their place, or with other values from there.

    for (i...) if (x[i] < least) { least = x[i]; place = i; }

The comparison is taken to hold in every iteration, which then lists its candidate and what goes
with it. The first candidate that equals the extreme is the one that the source ends up with.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from passes.ir.instruction import Instruction
from passes.ir.intrinsics import writes_memory
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import INTEGER_DIVISIONS, MIRRORED, Expr, Op
from passes.model.freeform import OLD, TERM
from passes.model.steps import local
from passes.scop.analysis import Part
from passes.scop.freeform.latest import arriving, is_handed_on
from passes.scop.freeform.lowering import Lowering
from passes.scop.freeform.totals import Carried

_STRICT = frozenset(["olt", "ogt", "slt", "sgt", "ult", "ugt"])
_TYPES = frozenset(["i8", "i16", "i32", "i64", "float", "double"])


@dataclass(frozen=True)
class Record:
    comparison: Instruction
    block: Block
    """By its end, the candidate and all that goes with it are known."""
    step: Expr
    """The next value of the extreme, in terms of `OLD` and of the first variable in `TERM`."""
    values: dict[Carried, Value]
    """What each variable takes when the comparison holds. The extreme comes first."""
    guards: tuple[Value, ...]
    """The other tests that must hold."""


@dataclass(frozen=True)
class _Change:
    """The one place where a variable may take a new value: a `select`, or a phi after a branch."""

    carried: Carried
    choice: Instruction
    test: Value
    block: Block
    new: Value
    old: Value
    guards: tuple[Value, ...]
    """The tests of the further `select`s that choose between the outcome and the old value."""
    readers: set[Instruction]
    """All that uses the variable, other than to hand it on."""


def records(lowering: Lowering, variables: Sequence[Carried]) -> Iterator[Record]:
    finder, groups = _Finder(lowering), dict[object, list[_Change]]()
    for change in filter(None, map(finder.change, variables)):
        groups.setdefault((change.test, change.block, change.guards), []).append(change)
    return filter(None, map(finder.record, groups.values()))


class _Finder(Part):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering.analysis)
        self._graph = lowering.graph

    def _users(self, instruction: Instruction) -> list[Instruction]:
        users = self.flow.users.get(instruction.name, ())
        blocks = self._graph.predecessors
        return [e for e in users if e.opcode[0] != "#" and self.flow.block_of[e] in blocks]

    def change(self, carried: Carried) -> _Change | None:
        chain, readers = [carried.seed], set()
        for each in chain:
            for user in self._users(each):
                if user.opcode not in ("phi", "select"):
                    readers.add(user)
                elif user not in chain:
                    chain.append(user)
        own = {each.result for each in chain}
        choices = [e for e in chain[1:] if not own.issuperset(e.operands[e.opcode == "select" :])]
        if len(choices) != 1 or carried.seed.parts.type not in _TYPES:
            return None
        (choice,) = choices
        block = self.flow.block_of[choice]
        if choice.opcode == "select":
            test, new, old = choice.operands
        else:
            arms = [each for each, value in choice.incoming.items() if value not in own]
            block, join = self.flow.by_label[arms[0]], block
            if len(arms) > 1 or not (branch := self._branch_around(block, join)):
                return None
            test = branch.terminator.operands[0]
            new, old = (choice.incoming[each.label] for each in (block, branch))
        guards = tuple(e.operands[0] for e in chain if e.opcode == "select" and e is not choice)
        found = _Change(carried, choice, test, block, new, old, guards, readers)
        return found if new not in own and self._is_threaded(found, chain) else None

    def _branch_around(self, arm: Block, join: Block) -> Block | None:
        """Returns the block that goes to `arm` if its test holds, and else straight to `join`."""
        branch, *others = self.flow.predecessors[arm] or [arm]
        is_triangle = list(branch.terminator.targets) == [arm.label, join.label]
        is_plain = branch.terminator.opcode == "br" and self.flow.successors[arm] == [join]
        return branch if is_triangle and is_plain and not others else None

    def _is_threaded(self, change: _Change, chain: Sequence[Instruction]) -> bool:
        """Says whether each step of the chain hands on the variable's latest value."""
        graph = self._graph
        at_end: dict[Block, Value | None] = {}
        for block in graph.order:
            if sum(each in chain for each in block.phis) > 1:
                return False
            latest = arriving(graph, block, at_end)
            for each in (each for each in block.instructions if each in chain):
                taken = change.new if each is change.choice else latest
                if each.opcode == "select" and (
                    block is not change.block
                    or (*each.operands[1:],) != (taken, change.old)
                    or (latest == change.old) != (each is change.choice)
                ):
                    return False
                latest = each.result
            at_end[block] = latest
        return is_handed_on(graph, change.carried, chain, at_end, (change.choice, change.block))

    def record(self, changes: Sequence[_Change]) -> Record | None:
        extreme, *others = sorted(changes, key=lambda each: not each.readers)
        comparison, block = self.analysis.inside(extreme.test), extreme.block
        if comparison is None or extreme.readers != {comparison}:
            return None
        if comparison.opcode not in ("icmp", "fcmp") or any(each.readers for each in others):
            return None
        order, (candidate, old) = comparison.parts.detail, comparison.operands
        if order not in _STRICT or (comparison.opcode, order[0]) == ("fcmp", "u"):
            return None
        if candidate == extreme.old:
            order, candidate, old = order[0] + MIRRORED[order[1:]], old, candidate
        if old != extreme.old or not self._is_same(extreme.new, candidate, block):
            return None
        if not self._decides_only(comparison, changes):
            return None
        sides = local(old.type, TERM[0]), local(old.type, OLD)
        step = Op(old.type, (Op("i1", sides, comparison.opcode, order), *sides), "select")
        values = {each.carried: each.new for each in (extreme, *others)}
        return Record(comparison, block, step, values, extreme.guards)

    def _decides_only(self, comparison: Instruction, changes: Sequence[_Change]) -> bool:
        """Says whether taking a comparison as true affects nothing but the given choices."""
        choices, block = {each.choice for each in changes}, changes[0].block
        users, home = {*self._users(comparison)}, self.flow.block_of[comparison]
        if all(each.opcode == "select" for each in choices):
            return home is block and users == choices and len(choices) > 1
        (join,) = self.flow.successors[block]
        others = (each.incoming for each in join.phis if each not in choices)
        return (
            users == {home.terminator}
            and self.flow.predecessors[block] == [home]
            and all(each[block.label] == each[home.label] for each in others)
            and all(self._is_harmless(each, block) for each in block.instructions[:-1])
        )

    def _is_harmless(self, instruction: Instruction, arm: Block) -> bool:
        if instruction.opcode == "load":
            before = self.flow.predecessors[arm][0].instructions
            return any(e.name and self._is_same(instruction.result, e.result, arm) for e in before)
        is_pure = instruction.opcode[0] == "#" or self._is_pure(instruction)
        return is_pure and instruction.opcode not in INTEGER_DIVISIONS

    def _is_pure(self, instruction: Instruction) -> bool:
        operations = self.analysis.operations
        return instruction.opcode == "getelementptr" or operations.is_pure(instruction)

    def _is_same(self, later: Value, earlier: Value, block: Block) -> bool:
        """Says whether a block computes again what it, or the one block before it, already has."""
        if later == earlier:
            return True
        one, other = self.analysis.inside(later), self.analysis.inside(earlier)
        if one is None or other is None or _without_operands(one) != _without_operands(other):
            return False
        if one.opcode == "load":
            run = [*self.flow.predecessors[block][0].instructions, *block.instructions]
            is_straight = len(self.flow.predecessors[block]) == 1 and one in run and other in run
            if not is_straight or any(map(writes_memory, run[min(map(run.index, (one, other))) :])):
                return False
        elif one.opcode == "phi" or not self._is_pure(one):
            return False
        pairs = zip(one.operands, other.operands, strict=True)
        return all(self._is_same(*each, block) for each in pairs)


def _without_operands(instruction: Instruction) -> tuple[object, ...]:
    parts = instruction.parts
    types = [each.type for each in instruction.operands]
    return instruction.opcode, parts.type, parts.detail, parts.flags, types
