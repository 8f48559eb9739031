"""The body of one loop, or of a function, as a graph in which each inner loop is one node."""

from __future__ import annotations

from collections.abc import Collection

from passes.ir.analysis.cfg import ControlFlow, Loop, immediate_dominators, reverse_postorder
from passes.ir.module import Block


class Level:
    """An inner loop is represented by its header. Edges that only lead to a trap are left out.

    A `folded` loop is represented by its blocks, and its back edge by edges to all its exits.
    """

    def __init__(self, flow: ControlFlow, loop: Loop | None, folded: Collection[Loop] = ()) -> None:
        self.flow = flow
        self.loop = loop
        children = loop.children if loop else flow.loops
        self.inner = {child.header: child for child in children if child not in folded}
        self._folded = {(each.latches[0], each.header): each for each in folded}
        self.end = Block("end")
        """Where the back edge, the exits and the returns lead."""
        self.successors: dict[Block, list[Block]] = {}
        self.order = reverse_postorder(loop.header if loop else flow.order[0], self._follow)
        predecessors: dict[Block, list[Block]] = {self.end: []}
        for node in self.order:
            for successor in self.successors[node]:
                predecessors.setdefault(successor, []).append(node)
        backwards = reverse_postorder(self.end, lambda node: predecessors.get(node, []))
        self.post_dominator = immediate_dominators(backwards, self.successors.__getitem__)
        self.order = [node for node in self.order if node is not self.end]
        self.rank = {node: number for number, node in enumerate(self.order)}

    def _follow(self, node: Block) -> list[Block]:
        if node is self.end:
            targets = []
        elif node in self.inner:
            targets = [self._within(target) for _, target in self.inner[node].exits]
        else:
            targets = [
                self._within(each)
                for target in self.flow.successors[node]
                if (node, target) not in self.flow.traps
                for each in self._forwards(node, target)
            ]
        self.successors[node] = list(dict.fromkeys(targets)) or [self.end] * (node is not self.end)
        return self.successors[node]

    def _forwards(self, source: Block, target: Block) -> list[Block]:
        loop = self._folded.get((source, target))
        return [after for _, after in loop.exits] if loop else [target]

    def _within(self, block: Block) -> Block:
        if self.loop and (block is self.loop.header or block not in self.loop.blocks):
            return self.end
        return block

    def post_dominates(self, below: Block, above: Block) -> bool:
        while above is not below and above in self.post_dominator and above is not self.end:
            above = self.post_dominator[above]
        return above is below

    def between(self, entry: Block, exit_: Block) -> list[Block]:
        """The nodes strictly between a node and one that post-dominates it, in order."""
        found = reverse_postorder(
            entry, lambda node: [] if node is exit_ else self.successors[node]
        )
        return sorted(set(found) - {entry, exit_}, key=self.rank.__getitem__)
