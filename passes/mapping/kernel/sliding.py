"""Keeps in registers the cells that a thread of a wavefront has seen in the step before.

A thread that moves along a row of a nine-point stencil then makes three reads in each step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Work
from passes.mapping.looptree import Assign, Buffer, Node, copy
from passes.model import expr
from passes.model.expr import Access, Placement


@dataclass(frozen=True)
class Sliding:
    before: Sequence[Node]
    """What a thread runs once, with the time of the first step."""
    step: Sequence[Node]
    buffers: Sequence[Buffer]


def sliding(
    work: Work, time: str, box: Mapping[str, tuple[int, int]], place: Placement
) -> Sliding | None:
    """Takes the only work of a loop, which has an instance for each time and point of a box."""
    reads = [use.access for use in work.reads]
    if work.guard or not all(use.is_certain for use in work.uses):
        return None
    if any(e.array == work.target.array and e.type != work.target.type for e in reads):
        return None
    registers = {
        each: Access(f"sliding{number}", (), each.type, scalar_bytes(each.type))
        for number, each in enumerate(reads)
    }
    result = Access("sliding_result", (), work.target.type, scalar_bytes(work.target.type))
    sources: dict[Access, Access] = {}
    for each in (each for each in reads if time in each.names):
        later = each.substitute({time: var(time) + 1})
        if later.same_value(work.target):
            sources[each] = result
        elif (source := next((e for e in reads if e.same_value(later)), None)) and not (
            _is_written(work, later, [name for name in box if name != time])
        ):
            sources[each] = registers[source]
    if not sources:
        return None
    # Each register is passed on before it is replaced.
    shifts, pending = [], dict(sources)
    while pending:
        first = next(each for each in pending if registers[each] not in pending.values())
        shifts.append(copy(registers[first], pending.pop(first)))
    value = expr.instantiate(work.value, {}, registers.__getitem__)
    step = [
        *(copy(registers[each], place(each)) for each in reads if each not in sources),
        Assign(result, value, None, work.name),
        copy(place(work.target), result),
        *shifts,
    ]
    buffers = [Buffer(each.array, False, each.align) for each in (*registers.values(), result)]
    return Sliding([copy(registers[each], place(each)) for each in sources], step, buffers)


def _is_written(work: Work, cell: Access, axes: Sequence[str]) -> bool:
    """Says whether any thread writes, in the same step, a cell that one reads."""
    if cell.array != work.target.array:
        return False
    other: dict[str, Poly] = {name: var(f"{name}_other") for name in axes}
    both = work.domain.intersect(work.sets.substitute(work.domain, other))
    pairs = zip(cell.subscripts, work.target.substitute(other).subscripts, strict=True)
    return not work.sets.implies(both, ~algebra.all_of(a.equals(b) for a, b in pairs))
