"""Finds the stack arrays whose lives start anew for each point, so that a thread can own them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from passes.ir.analysis import escapes
from passes.ir.analysis.cfg import Loop
from passes.ir.module import Block
from passes.model.expr import Outside
from passes.scop.analysis import Analysis
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.grid import Grid
from passes.scop.memory import objects

_MOST_BYTES = 4096
"""A GPU sets so much aside for each thread that it could hold at once."""


def stack_array(analysis: Analysis, base: str) -> str | None:
    """Returns the name of the `alloca` that a base pointer is."""
    pointer = analysis.uniforms.parameters[base].definition
    source = analysis.flow.definitions.get(pointer.text) if isinstance(pointer, Outside) else None
    return source.name if source and source.opcode == "alloca" else None


def buffers(analysis: Analysis, grid: Grid, arrays: Mapping[str, Sequence[Site]]) -> dict[str, int]:
    """Takes the accesses through each base, and returns the size of each such array."""

    def axes_around(block: Block) -> list[Loop]:
        return [each for each in grid.axis_of if block in each.blocks]

    found: dict[str, int] = {}
    for base, sites in arrays.items():
        name, size = stack_array(analysis, base), objects.fixed_size(analysis, base)
        start = _start_of_life(analysis, name) if name else None
        if not start or not size or sum(found.values()) + size > _MOST_BYTES:
            continue
        if all(axes_around(each.block) == axes_around(start) for each in sites if each.is_write):
            found[base] = size
    return found


def _start_of_life(analysis: Analysis, name: str) -> Block | None:
    """Returns the block of the region that all uses of an array follow."""
    flow, region = analysis.flow, analysis.region
    markers = [each for each in flow.users[name] if each.callee.startswith("@llvm.lifetime.start")]
    if len(markers) != 1 or (start := flow.block_of[markers[0]]) not in region.blocks:
        return None
    users = (flow.block_of[each] for each, _ in escapes.uses(flow, name))
    is_within = all(flow.dominates(start, e) and not flow.dominates(region.exit, e) for e in users)
    return start if is_within else None
