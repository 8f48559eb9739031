"""Running totals: the integers that each iteration adds to, and the stores that they place.

    for (i...) { s += a[i]; sums[i] = s; }          for (i...) if (a[i] > 0) out[k++] = a[i];

What an iteration adds must not depend on any total. A first pass can then work out the additions
alone, and a scan gives each iteration the value that it starts from.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from passes.algebra.poly import Poly, var
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.freeform import axis_name
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.knowledge import Dependents
from passes.scop.freeform.lowering import Lowering

TYPES = ("i32", "i64", "ptr")


@dataclass(frozen=True, eq=False)
class Carried:
    seed: Instruction
    """What gives the value at the start of an iteration: a phi, or a load of the last result."""
    following: Value


@dataclass(frozen=True)
class Appended:
    """In bytes, the stores of the n-th addition are within `start + n * step + [0, step)`."""

    start: Poly
    """In terms of `total`, which stands for the total before the loop."""
    step: int
    most: int
    """The number of additions that one iteration can make."""


def in_memory(lowering: Lowering, sites: Sequence[Site]) -> Carried | None:
    """Recognises `sums[i] = sums[i - 1] + a[i]`, given the accesses of `sums`."""
    forms, graph, latch = lowering.forms, lowering.graph, lowering.region.loops[0].latches[0]
    *loads, store = sites
    if any(each.is_write for each in loads) or not store.is_write or store.type not in TYPES[:2]:
        return None
    offset, axis = forms.offset(store), axis_name(0)
    before = offset.substitute({axis: var(axis) - 1})
    seeds = [each for each in loads if forms.offset(each) == before and each.type == store.type]
    if len(seeds) != 1 or before == offset or not offset.names.isdisjoint(forms.leaves):
        return None
    blocks = seeds[0].block, store.block
    if any(graph.loop_of(each) or not lowering.flow.dominates(each, latch) for each in blocks):
        return None
    return Carried(seeds[0].instruction, store.instruction.operands[0])


def sums_of(lowering: Lowering, carried: Carried, tainted: Dependents) -> set[Instruction] | None:
    """Returns the values on the way to the next one, if each is the total plus something else."""
    found, pending = {carried.seed}, [carried.following]
    while pending:
        source = lowering.analysis.inside(pending.pop())
        if source is None:
            return None
        if source in found:
            continue
        found.add(source)
        own = [each for each in source.operands if tainted.holds(each)]
        if source.opcode == "select" or lowering.is_join(source):
            is_sum = own == list(source.operands[source.opcode == "select" :])
        elif source.opcode in ("sub", "getelementptr"):
            is_sum = own == [source.operands[0]]
        else:
            is_sum = source.opcode == "add" and len(own) == 1
        if not is_sum:
            return None
        pending += own
    return found


def appended(
    lowering: Lowering, carried: Carried, sums: Collection[Instruction], sites: Sequence[Site]
) -> Appended | None:
    """Recognises stores that each come with an addition of one step, in the same block."""
    forms, graph = lowering.forms, lowering.graph
    additions = [each for each in sums if each.opcode != "phi" and each is not carried.seed]
    blocks = [lowering.flow.block_of[each] for each in additions]
    if any(each.opcode == "select" for each in additions) or any(map(graph.loop_of, blocks)):
        return None
    if not _is_one_variable(lowering, carried, sums) or not all(
        e.is_write and e.type for e in sites
    ):
        return None
    units = {_unit(lowering, each, sums) for each in additions}
    unit = units.pop() if len(units) == 1 else None
    if not unit or unit < 0:
        return None
    places: list[tuple[Poly, int]] = []
    for site in sites:
        own = [each for each in site.block.instructions if each in additions]
        before = [forms.of(_previous(lowering, each, sums), site.block) for each in own]
        totals = {name for each in before[:1] for name in each.names if name in forms.leaves}
        offset = forms.offset(site)
        if len(totals) != 1 or forms.leaves[name := totals.pop()] not in sums:
            return None
        scale = offset.step(name).constant
        if not scale or scale < 0 or not (rest := offset - before[0] * scale).is_invariant:
            return None
        places.append((rest, scale))
        if len(own) > 1:  # The block fills several places, and may use any of them.
            return None
    first = min(places, key=lambda each: each[0].offset)
    step = first[1] * unit
    for site, (rest, scale) in zip(sites, places, strict=True):
        gap = (rest - first[0]).constant
        if scale != first[1] or gap is None or gap + forms.size(site).offset > step:
            return None
    return Appended(first[0] + var("total") * first[1], step, len(additions))


def _previous(lowering: Lowering, addition: Instruction, sums: Collection[Instruction]) -> Value:
    return next(each for each in addition.operands if lowering.analysis.inside(each) in sums)


def _unit(lowering: Lowering, addition: Instruction, sums: Collection[Instruction]) -> int | None:
    block, forms = lowering.flow.block_of[addition], lowering.forms
    before = forms.of(_previous(lowering, addition, sums), block)
    return (forms.of(addition.result, block) - before).constant


def _is_one_variable(lowering: Lowering, carried: Carried, sums: Collection[Instruction]) -> bool:
    """Says whether each addition starts from the latest value, so that none is ever taken back."""
    graph = lowering.graph
    at_end: dict[Block, Value | None] = {}
    for block in graph.order:
        arriving = {at_end[each] for each in graph.predecessors[block] if each in at_end}
        latest = arriving.pop() if len(arriving) == 1 else None
        for each in (each for each in block.instructions if each in sums):
            if each.opcode == "phi" and each is not carried.seed:
                given = ((each.incoming[b.label], at_end.get(b)) for b in graph.predecessors[block])
                if any(value != last for value, last in given):
                    return False
            elif each is not carried.seed and _previous(lowering, each, sums) != latest:
                return False
            latest = each.result
        at_end[block] = latest
    return at_end[graph.predecessors[graph.end][0]] == carried.following
