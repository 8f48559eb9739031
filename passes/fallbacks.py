"""Finds the regions that get their chance when the guard of the region around them fails.

One array that overlaps another, or one subscript that leaves its row, fails the guard of a whole
run of nests. Each nest on its own needs only its own conditions, so most of them can still run on
the GPU. A lone nest may likewise still run with the sections of its arrays taken apart.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from passes.algebra.poly import TRUE, Select, atoms
from passes.codegen.assemble import Generated
from passes.codegen.host.versions import can_copy
from passes.ir.analysis import hints
from passes.ir.analysis.cfg import Loop
from passes.mapping.plan import Plan
from passes.model.levels import Level
from passes.model.region import Region, steps_from
from passes.model.scop import Scop
from passes.rejection import Reason, Rejection
from passes.scop.affine.control import ENDLESS, TRAPS
from passes.scop.assumptions import HUGE
from passes.scop.detect.search import Search
from passes.scop.memory.arrays import overruns
from passes.scop.memory.sections import has_sections

_HOPELESS = frozenset([HUGE, ENDLESS, TRAPS])
"""A program that fails one of these conditions has no speed to gain."""
_SMALL_PIECE = 4 << 20
"""A piece of fewer bytes than this counts as small."""


def with_fallbacks(
    regions: Sequence[Generated], attempt: Callable[[Region], Generated]
) -> list[Generated]:
    """Takes all the regions of one function."""
    result = []
    for outer in regions:
        hidden = {n for each in regions if each is not outer for n in each.plan.scop.internals}
        found = _accepted(outer.plan, attempt, hidden)
        plan, region = outer.plan, outer.plan.scop.region
        if found and region.is_free_form and region.folded:
            # Its estimate of the work may be far too low, and must not decide for those inside.
            plan = replace(plan, is_profitable=TRUE)
        result.append(replace(outer, plan=plan, fallbacks=found))
    return result


def require_copyable(region: Region) -> None:
    """A free-form nest must not take away the chances of the loops inside it."""
    if region.loops[0].children and not can_copy(region):
        raise Rejection(Reason.IrregularControlFlow, None, "its error paths are too long to copy")


def narrower_regions(scop: Scop) -> Iterator[Region]:
    """Yields a nest without a schedule again, with a guard that rules out some dependences."""
    region = scop.region
    if region.in_sections or region.without_wraps or len(region.loops) > 1:
        return
    if has_sections(scop):
        yield replace(region, in_sections=True)
    subscripts = (s for each in scop.statements for use in each.uses for s in use.access.subscripts)
    if any(isinstance(a, Select) and not a.is_invariant for s in subscripts for a in atoms(s)):
        yield replace(region, without_wraps=True)


def _candidates(plan: Plan) -> Iterator[Region]:
    region = plan.scop.region
    outer = region.loops[0].parent
    if outer and outer.parent:
        return  # It is a small piece of a nest on the CPU, and its own pieces would never pay.
    if not _may_well_fail(plan) or not can_copy(region):
        return
    nests = list(_nests(plan, region.level, region.loops, 0))
    if len(nests) > 1:
        yield from nests
    elif not region.in_sections and has_sections(plan.scop):
        yield replace(region, in_sections=True)
    elif hints.calls(region.blocks, hints.Hint.USUAL):
        yield from _array_statements(region)


def _array_statements(region: Region) -> Iterator[Region]:
    """Yields the nests of two or more loops that have no hint inside, and so assume less."""
    level = Level(region.flow, region.loops[0])
    for loop in region.loops[0].children:
        entry = region.flow.preheader(loop)
        if entry and loop.children and not hints.calls(loop.blocks, hints.Hint.USUAL):
            yield from steps_from(region.module, level, entry)[:1]


def _has_small_pieces(plan: Plan) -> bool:
    """Says whether a free-form nest has several axes, and arrays of a fixed and modest shape.

    No loop inside it then has enough work to pay for a region, and they are often many.
    """
    return plan.largest_piece is not None and plan.largest_piece <= _SMALL_PIECE


def _regions_inside(plan: Plan, attempt: Callable[[Region], Generated]) -> list[Generated]:
    region, found = plan.scop.region, []
    if not region.is_free_form:
        for each in _candidates(plan):
            with suppress(Rejection):
                found.append(attempt(each))
    elif region.loops[0].children and not _has_small_pieces(plan):
        search = Search(region.module, region.flow, attempt)
        search.run(region.loops[0])
        found = search.accepted
    return found


def _may_well_fail(plan: Plan) -> bool:
    """Says whether an ordinary program could fail the guard. Fallbacks double the compile time."""
    scop = plan.scop
    fixed_rows = {
        overruns(array)
        for array in scop.arrays.values()
        if all(each.constant is not None for each in array.strides)
    }
    return (
        bool(scop.row_checks)
        or any(each.violation not in _HOPELESS | fixed_rows for each in scop.assumptions)
        or any(not scop.are_unrelated(each.written, each.other) for each in plan.aliasing.pairs)
    )


def _nests(plan: Plan, level: Level, loops: Sequence[Loop], depth: int) -> Iterator[Region]:
    """Yields a region for each loop, or for each of those inside it if the host runs it anyway."""
    outer = plan.scop.region
    for loop in loops:
        if _is_time_loop(plan, loop, depth):
            inner = Level(outer.flow, loop)
            children = [inner.inner[node] for node in inner.order if node in inner.inner]
            yield from _nests(plan, inner, children, depth + 1)
        elif entry := outer.flow.preheader(loop):
            yield from steps_from(outer.module, level, entry)[:1]


def _is_time_loop(plan: Plan, loop: Loop, depth: int) -> bool:
    """Says whether the host steps through a loop, which has more than one nest inside."""
    block_of = plan.scop.region.flow.block_of
    hosts = [n for origin, n in plan.host_depths.items() if block_of.get(origin) in loop.blocks]
    return len(loop.children) > 1 and min(hosts, default=0) > depth


def _accepted(
    outer: Plan,
    attempt: Callable[[Region], Generated],
    hidden: Collection[str],
) -> tuple[Generated, ...]:
    """Each region must hand on the values that the others, and the code after them all, use."""
    borrowed = frozenset(each.original.text for each in outer.scop.live_outs)

    def lending(region: Region) -> Generated:
        generated = attempt(replace(region, borrowed=borrowed))
        if not generated.plan.scop.inputs.isdisjoint(hidden):
            raise Rejection(Reason.IrregularControlFlow, None, "it needs another region's values")
        return generated

    while True:
        found = _regions_inside(outer, lending)
        scops = [each.plan.scop for each in found]
        inputs = {name for each in scops for name in each.inputs}
        missing = {name for each in scops for name in inputs & each.internals} - borrowed
        if not missing:
            return tuple(found)
        borrowed |= missing
