"""The control flow of one point of a grid, in which each axis's loops run once."""

from __future__ import annotations

from functools import cached_property

from passes.ir.analysis.cfg import Loop, immediate_dominators, reverse_postorder
from passes.ir.module import Block
from passes.model.region import Region
from passes.scop.freeform.grid import Grid


class Graph:
    """The edges that only lead to a trap are left out."""

    def __init__(self, region: Region, grid: Grid) -> None:
        self._flow, self._grid = region.flow, grid
        self.entry, self.end = region.loops[0].header, Block("end")
        self.successors: dict[Block, list[Block]] = {self.end: []}
        self.stands_for: dict[Block, Block] = {}
        """For the latch of an axis's loop, the block whose exit from the loop it now takes."""
        self.tests = {loop.exits[0][0] for loop in grid.axis_of}
        """The blocks whose branches no longer decide anything."""
        for block in region.loops[0].blocks:
            targets = self._flow.successors[block]
            self.successors[block] = [t for t in targets if (block, t) not in self._flow.traps]
        for loop, axis in grid.axis_of.items():
            source, after = loop.exits[0]
            self.successors[source] = [t for t in self.successors[source] if t is not after]
            self.successors[loop.latches[0]] = [after if axis else self.end]
            self.stands_for[loop.latches[0]] = source
        self.order = [b for b in reverse_postorder(self.entry, self._next) if b is not self.end]
        self.predecessors: dict[Block, list[Block]] = {b: [] for b in (*self.order, self.end)}
        for block in self.order:
            for each in self.successors[block]:
                self.predecessors[each].append(block)
        self.branches = [each for each in self.order if len(self.successors[each]) > 1]
        self.loops = [each for each in region.loops[0].nest() if each not in grid.axis_of]
        """The loops that are left."""

    def _next(self, block: Block) -> list[Block]:
        return self.successors[block]

    def loop_of(self, block: Block) -> Loop | None:
        """Returns the innermost of the loops that are left."""
        loop = self._flow.loop_of.get(block)
        while loop in self._grid.axis_of:
            loop = loop.parent if self._grid.axis_of[loop] else None
        return loop

    def loops_around(self, block: Block) -> list[Loop]:
        return [each for each in self.loops if block in each.blocks]

    @cached_property
    def _joins(self) -> dict[Block, Block]:
        backwards = reverse_postorder(self.end, self.predecessors.__getitem__)
        return immediate_dominators(backwards, self._next)

    @cached_property
    def _sides(self) -> dict[Block, list[set[Block]]]:
        """For each branch, what each of its ways reaches, up to the block in which all meet."""

        def sides(branch: Block) -> list[set[Block]]:
            def onwards(block: Block) -> list[Block]:
                return [] if block is self._joins[branch] else self.successors[block]

            return [set(reverse_postorder(each, onwards)) for each in self.successors[branch]]

        return {each: sides(each) for each in self.branches}

    @cached_property
    def governed(self) -> dict[Block, set[Block]]:
        """For each branch, the blocks of which it decides whether or how often they run."""
        return {b: set().union(*sides) - {self._joins[b]} for b, sides in self._sides.items()}

    @cached_property
    def merging(self) -> dict[Block, set[Block]]:
        """For each branch, the blocks that several of its ways reach, whose phis it may decide."""
        return {
            branch: {b for n, one in enumerate(sides) for other in sides[:n] for b in one & other}
            for branch, sides in self._sides.items()
        }

    def after(self, block: Block) -> set[Block]:
        """Returns the blocks that may run after one, within the same point."""
        return {b for each in self.successors[block] for b in reverse_postorder(each, self._next)}
