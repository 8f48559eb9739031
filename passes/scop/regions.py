"""Finds the largest single-entry, single-exit runs of loops that can be offloaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from passes.ir.cfg import ControlFlow, Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Module
from passes.rejection import Reason, Rejection
from passes.scop.levels import Level

_T = TypeVar("_T")
_MOST_NESTS = 24
"""Loop nests side by side in one region."""


@dataclass(frozen=True, eq=False)
class Table:
    """An array of row pointers, or of structs that have one."""

    step: int
    first_byte: int
    """Where the pointer is in each entry."""
    unit: int
    """What the distance between two rows is taken to be a multiple of."""


@dataclass(frozen=True, eq=False)
class Region:
    """Starts at the terminator of `entry`, and ends with the phis of `exit`."""

    module: Module
    level: Level
    entry: Block
    exit: Block
    folded: frozenset[Loop] = frozenset()
    """The inner loops that are part of an expression, and so have no counter."""
    tables: Mapping[Instruction, Table] = field(default_factory=dict)
    """The loads that are taken to give evenly spaced rows."""
    borrowed: frozenset[str] = frozenset()
    """Values that other regions use, though no instruction of theirs may name them."""
    in_sections: bool = False
    """Whether the sections of an array count as different arrays, even if one shape fits all."""
    without_wraps: bool = False
    """Whether the guard excludes negative subscripts, which Python counts from the end."""
    wasted: float = 0
    """The CPU seconds that went into rejected regions around it."""

    @property
    def flow(self) -> ControlFlow:
        return self.level.flow

    @cached_property
    def nodes(self) -> list[Block]:
        return self.level.between(self.entry, self.exit)

    @cached_property
    def loops(self) -> list[Loop]:
        """Its outermost loops."""
        return [self.level.inner[node] for node in self.nodes if node in self.level.inner]

    @cached_property
    def levels(self) -> dict[Loop, Level]:
        nested = (inner for loop in self.loops for inner in loop.nest() if inner not in self.folded)
        return {inner: Level(self.flow, inner, self.folded) for inner in nested}

    @cached_property
    def blocks(self) -> dict[Block, int]:
        """The blocks between entry and exit, numbered in the order of the source's statements."""

        def expand(level: Level, nodes: list[Block]) -> list[Block]:
            result = []
            for node in nodes:
                inner = self.levels[level.inner[node]] if node in level.inner else None
                result += expand(inner, inner.order) if inner else [node]
            return result

        return {block: number for number, block in enumerate(expand(self.level, self.nodes))}

    def loops_around(self, block: Block) -> tuple[Loop, ...]:
        """The region's loops that contain a block, outermost first."""
        result: list[Loop] = []
        loop = self.flow.loop_of.get(block)
        while loop in self.folded:
            loop = loop.parent
        while loop is not None and loop in self.levels:
            result.insert(0, loop)
            loop = loop.parent
        return tuple(result)


def steps_from(module: Module, level: Level, entry: Block) -> list[Region]:
    """Returns the smallest regions that follow each other from a block on."""
    steps: list[Region] = []
    while True:
        exit_ = level.post_dominator.get(entry, level.end)
        while exit_ in level.inner:
            exit_ = level.post_dominator[exit_]
        if exit_ is level.end or level.rank[exit_] <= level.rank[entry]:
            return steps
        step = Region(module, level, entry, exit_)
        if not all(level.flow.dominates(entry, node) for node in step.nodes):
            return steps
        steps.append(step)
        if not level.flow.dominates(entry, exit_):
            return steps
        entry = exit_


def _irregular(loop: Loop) -> Rejection:
    """For a loop that is in no region."""
    if len({target for _, target in loop.exits}) > 1:
        problem = "a break, return or goto leaves it for a different place than its own test does"
        return Rejection(Reason.IrregularControlFlow, loop.exits[-1][0].terminator, problem)
    problem = "the code after it is also entered from elsewhere" if loop.exits else "it never ends"
    return Rejection(Reason.IrregularControlFlow, None, problem)


@dataclass
class Search(Generic[_T]):
    """Offers regions to `attempt`, from the outside in. A rejected one is split, or entered."""

    module: Module
    flow: ControlFlow
    attempt: Callable[[Region], _T]
    accepted: list[_T] = field(default_factory=list)
    rejected: dict[Loop, Rejection] = field(default_factory=dict)
    _covered: set[Block] = field(default_factory=set)

    def run(self, loop: Loop | None = None) -> None:
        level = Level(self.flow, loop)
        offered: set[Block] = set()
        for block in level.order:
            if block not in offered and block not in self._covered and block not in level.inner:
                steps = steps_from(self.module, level, block)
                offered.update(step.entry for step in steps)
                self._offer(steps)
        for inner in level.inner.values():
            if inner.header not in self._covered:
                self.rejected.setdefault(inner, _irregular(inner))
                if inner.children:
                    self.run(inner)

    def _offer(self, steps: list[Region]) -> None:
        pending = [steps]
        while pending:
            steps = pending.pop()
            with_loops = [number for number, step in enumerate(steps) if step.loops]
            if len(with_loops) > _MOST_NESTS:
                pending += [steps[with_loops[_MOST_NESTS] :], steps[: with_loops[_MOST_NESTS]]]
            elif with_loops:
                pending += reversed(self._try(steps[with_loops[0] : with_loops[-1] + 1]))

    def _try(self, steps: list[Region]) -> list[list[Region]]:
        """Attempts the steps as one region, and returns the parts to offer if that fails."""
        region = Region(self.module, steps[0].level, steps[0].entry, steps[-1].exit)
        try:
            self.accepted.append(self.attempt(region))
        except Rejection as rejection:
            if len(steps) > 1:
                cut = self._cut(steps, rejection)
                return [steps[:cut], steps[cut:]]
            if self.flow.preheader(region.loops[0]) is region.entry:
                self.rejected[region.loops[0]] = rejection
        else:
            self._covered.update(region.blocks)
        return []

    def _cut(self, steps: list[Region], rejection: Rejection) -> int:
        block = self.flow.block_of.get(rejection.place) if rejection.place else None
        for number, step in enumerate(steps):
            if block is step.entry or block in step.blocks:
                return max(number, 1)
        return len(steps) // 2
