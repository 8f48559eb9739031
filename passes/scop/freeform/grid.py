"""Finds the loops of a nest that can be the axes of a grid.

    for (k...) { for (j = 0; j < m; j++) A(k, j);  for (i...) for (j = 0; j < m; j++) B(k, i, j); }

The first axis is the outermost loop. Any further one is a set of loops with the same number of
iterations, here the two over `j`. A point runs the whole nest, but only its own iteration of each
of those loops.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import TRUE, Condition, Poly, Var, var
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import writes_memory
from passes.ir.module import Block
from passes.model.freeform import axis_name
from passes.scop.affine.integer import Integer
from passes.scop.analysis import Analysis, Part, memoised

_MOST_AXES = 3
_SHORTEST_AXIS = 16
_LONGEST_PROLOGUE = 60
"""So many instructions outside an axis's loops may be repeated by each of its points."""


@dataclass(frozen=True, eq=False)
class Axis:
    count: Poly
    loops: tuple[Loop, ...]
    condition: Condition = TRUE
    """A program may spell one length in two ways. The guard then checks that they agree."""

    @cached_property
    def blocks(self) -> frozenset[Block]:
        return frozenset(block for loop in self.loops for block in loop.blocks)


@dataclass(frozen=True, eq=False)
class Grid:
    axes: tuple[Axis, ...]
    counters: Mapping[Instruction, Integer]
    """The phis of the axes' loops, in terms of the axes' variables."""
    iterators: Mapping[Loop, Mapping[str, Poly]]
    """For each of those loops, its iterator in the polyhedral model, in the same terms."""

    @cached_property
    def axis_of(self) -> dict[Loop, int]:
        return {loop: number for number, axis in enumerate(self.axes) for loop in axis.loops}


class Grids(Part):
    def __init__(self, analysis: Analysis, exits: Collection[Block]) -> None:
        """`exits` are the blocks that may take an error exit."""
        super().__init__(analysis)
        self._exits = exits

    def outermost(self) -> Grid | None:
        """Returns the grid of one axis. The phis that it lacks carry values between points."""
        loop = self.region.loops[0]
        count = self.count(loop)
        return None if count is None else self._extended(Grid((), {}, {}), Axis(count, (loop,)))

    def deeper(self, grid: Grid, stores: Collection[Block]) -> Iterator[Grid]:
        """Yields the grids with one more axis, whose loops hold all the given blocks."""
        parents = grid.axes[-1].loops
        nested = [inner for each in parents for child in each.children for inner in child.nest()]
        if len(grid.axes) == _MOST_AXES or not nested:
            return
        counts = {each: count for each in nested if (count := self.count(each)) is not None}
        kinds = [
            e
            for e in dict.fromkeys(counts.values())
            if (e.constant or _SHORTEST_AXIS) >= _SHORTEST_AXIS
        ]
        variable = [each for each in kinds if each.constant is None]
        for count, *others in [*zip(kinds), *itertools.combinations(variable, 2)]:
            alike = [each for each in counts if counts[each] in (count, *others)]
            within = {inner for each in alike for inner in each.nest()[1:]}
            loops = tuple(each for each in alike if each not in within)
            if {counts[each] for each in loops} != {count, *others}:
                continue
            axis = Axis(count, loops, algebra.all_of(map(count.equals, others)))
            if axis.blocks.issuperset(stores) and self._is_worth_having(grid, axis):
                found = self._extended(grid, axis)
                if all(self._stands_alone(found, each) for each in axis.loops):
                    yield found

    def _is_worth_having(self, grid: Grid, axis: Axis) -> bool:
        """Each of its points repeats what is outside its loops, so that must be little."""
        outer = grid.axes[-1]
        nested = (inner for loop in outer.loops for inner in loop.nest())
        if any(each.blocks.isdisjoint(axis.blocks) and _loads(each) for each in nested):
            return False
        outside = _size(outer.blocks - axis.blocks)
        return outside <= max(_LONGEST_PROLOGUE, _size(axis.blocks))

    def _stands_alone(self, grid: Grid, loop: Loop) -> bool:
        """Says whether no value goes from one iteration to the next, or outlasts the loop."""
        names = (each.name for block in loop.blocks for each in block.instructions if each.name)
        users = (user for name in names for user in self.flow.users.get(name, ()))
        return all(phi in grid.counters for phi in loop.header.phis) and all(
            each.opcode[0] == "#" or self._stays_in(loop, self.flow.block_of[each])
            for each in users
        )

    def _stays_in(self, loop: Loop, block: Block) -> bool:
        """A block outside the region that uses a value of an inner loop reports an error."""
        is_after = self.flow.dominates(self.region.exit, block)
        return block in loop.blocks or not (block in self.region.blocks or is_after)

    @memoised
    def count(self, loop: Loop) -> Poly | None:
        """Returns how often a loop runs its body, if that is the same each time it is entered."""
        if len(loop.exits) != 1:
            return None
        source, latch = loop.exits[0][0], loop.latches[0]
        if self.flow.loop_of[source] is not loop or not self.flow.dominates(source, latch):
            return None
        before = [b for b in loop.blocks if b is source or not self.flow.dominates(source, b)]
        if source is not latch and any(
            block in self._exits or any(map(writes_memory, block.instructions)) for block in before
        ):
            return None
        if plain := self._plain(loop):
            return plain[1]
        if loop in self.region.folded:
            return None
        first = self.analysis.induction.counter(loop).first
        count = self.analysis.control.last_iteration(loop) - first + int(source is latch)
        return algebra.maximum(count, 0) if count.is_invariant else None

    @memoised
    def _plain(self, loop: Loop) -> tuple[Integer, Poly] | None:
        """Returns the start and the count of `for (i = a; i < b; i++)`, even in a folded loop."""
        header, induction = loop.header, self.analysis.induction
        if len(header.phis) != 1 or loop.exits[0][0] is not header or header is loop.latches[0]:
            return None
        phi, branch = header.phis[0], header.terminator
        test = self.analysis.inside(branch.operands[0]) if branch.opcode == "br" else None
        step, flags = induction.increment(phi, loop) or (0, frozenset())
        if not test or test.opcode != "icmp" or test.operands[0] != phi.result or step != 1:
            return None
        goes_on = self.flow.by_label[branch.targets[0]] in loop.blocks
        if not goes_on or "nsw" not in flags or test.parts.detail not in ("slt", "sle"):
            return None
        values = induction.initial(phi, loop), test.operands[1]
        first, bound = (self.analysis.integers.at(each, header) for each in values)
        if not (first and bound and first.poly.is_invariant and bound.poly.is_invariant):
            return None
        first, bound = first.signed(), bound.signed()
        self.analysis.assume(header, [*first.needs, *bound.needs])
        count = bound.poly - first.poly + int(test.parts.detail == "sle")
        return first, algebra.maximum(count, 0)

    def _extended(self, grid: Grid, axis: Axis) -> Grid:
        position = var(axis_name(len(grid.axes)))
        counters, iterators = dict(grid.counters), dict(grid.iterators)
        for loop in axis.loops:
            around = (each for each in grid.iterators if loop.header in each.blocks)
            known = {name: value for each in around for name, value in iterators[each].items()}
            if loop not in self.region.folded:
                counter = self.analysis.induction.counter(loop)
                known[counter.name] = counter.first.substitute(known) + position
            iterators[loop] = known
            if plain := self._plain(loop):
                counter_value = Integer(plain[0].poly + position, plain[0].bits, is_signed=True)
                counters[loop.header.phis[0]] = counter_value
                continue
            for phi in loop.header.phis:
                number = self.analysis.integers.of(phi.result)
                if number and is_linear(value := number.poly.substitute(known), len(grid.axes) + 1):
                    self.analysis.assume(loop.header, number.needs)
                    flags = number.is_signed, number.is_unsigned
                    counters[phi] = Integer(value, number.bits, *flags, (), number.base)
        return Grid((*grid.axes, axis), counters, iterators)


def is_linear(value: Poly, rank: int) -> bool:
    """Says whether a value is fixed, but for multiples of the axes' variables."""
    factors, names = coefficients(value), {axis_name(each) for each in range(rank)}
    return factors is not None and all(isinstance(e, Var) and e.text in names for e in factors)


def _size(blocks: Collection[Block]) -> int:
    return sum(each.opcode[0] != "#" for block in blocks for each in block.instructions)


def _loads(loop: Loop) -> bool:
    return any(each.opcode == "load" for block in loop.blocks for each in block.instructions)
