"""Checks that the phis of a carried variable always hand on its latest value."""

from __future__ import annotations

from collections.abc import Container, Mapping

from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.scop.freeform.graph import Graph
from passes.scop.freeform.totals import Carried


def arriving(graph: Graph, block: Block, at_end: Mapping[Block, Value | None]) -> Value | None:
    """Returns the variable's value at the start of a block, if the blocks seen so far agree."""
    values = {at_end[each] for each in graph.predecessors[block] if each in at_end}
    return values.pop() if len(values) == 1 else None


def is_handed_on(
    graph: Graph,
    carried: Carried,
    own: Container[Instruction],
    at_end: Mapping[Block, Value | None],
    update: tuple[Instruction, Block] | None = None,
) -> bool:
    """Takes the variable's instructions, and its value at the end of each block.

    `update` is a phi and the one block from which it may take another value.
    """
    for block in graph.order:
        phis, sources = [each for each in block.phis if each in own], graph.predecessors[block]
        edges = ((phi, each) for phi in phis for each in sources if (phi, each) != update)
        if any(phi.incoming[source.label] != at_end[source] for phi, source in edges):
            return False
        if not phis and len({at_end[each] for each in sources}) > 1:
            return False
    return at_end[graph.predecessors[graph.end][0]] == carried.following
