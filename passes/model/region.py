"""A region is a run of loops with a single entry and a single exit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from passes.algebra.budget import Budget
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Module
from passes.model.levels import Level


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
    is_free_form: bool = False
    """Whether its body is to run as it is, and kernels test for its error exits."""
    budget: Budget = field(default_factory=Budget)

    @property
    def flow(self) -> ControlFlow:
        return self.level.flow

    @cached_property
    def nodes(self) -> list[Block]:
        return self.level.between(self.entry, self.exit)

    @cached_property
    def loops(self) -> list[Loop]:
        """Returns its outermost loops."""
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

    def is_error_exit(self, source: Block, target: Block) -> bool:
        """An edge to `unreachable` itself is never taken."""
        is_undefined = target.instructions[0].opcode == "unreachable"
        return (source, target) in self.flow.traps and not is_undefined

    @cached_property
    def error_exits(self) -> list[Block]:
        """The blocks that may leave the region to trap, in order."""
        successors = self.flow.successors
        return [b for b in self.blocks if any(self.is_error_exit(b, t) for t in successors[b])]

    def may_be_cut_off(self, block: Block) -> bool:
        """Says whether an error exit that no guard rules out may come before a block."""
        exits = self.error_exits if self.is_free_form else []
        return bool(exits) and self.blocks.get(block, -1) > self.blocks[exits[0]]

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
