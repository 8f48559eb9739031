"""Lets reads of an array's old contents go to a copy, so that they no longer hold back its writes.

for (i...) A[i] = A[i + 1]      becomes      old = A;  for (i...) A[i] = old[i + 1]
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import islpy as isl

from passes.algebra.poly import var
from passes.ir.layout import scalar_bytes
from passes.model import expr
from passes.model.expr import Access
from passes.model.scop import Scop, Statement, Use, affine, iterator
from passes.schedule.dependences import Dataflow, Dependences
from passes.schedule.transforms import rewriting


def snapshot(scop: Scop, found: Dependences, name: str) -> Scop | None:
    """Redirects those reads of one statement that see only values from before the region."""
    statement = scop.statement(name)
    for array, flow in found.by_array.items():
        reads = [use for use in affine(statement.reads) if use.access.array == array]
        old = [use for use in reads if _is_old(scop, flow, statement, use)]
        if old and any(source == name for source, _ in flow.false):
            return _with_copy(rewriting.with_room(scop), name, old)
    return None


def _is_old(scop: Scop, flow: Dataflow, statement: Statement, use: Use) -> bool:
    array = scop.arrays[use.access.array]
    if use.access.same_value(statement.target) or scalar_bytes(use.access.type) != array.cell:
        return False
    writes = [(s, each) for s, each in scop.uses_of(array.name) if each.is_write]
    if not array.base or not use.is_certain or not all(each.is_certain for _, each in writes):
        return False
    return isl.UnionMap.from_map(scop.touched(statement, use)).is_subset(flow.live_in)


def _with_copy(scop: Scop, name: str, reads: list[Use]) -> Scop:
    statement = scop.statement(name)
    model = reads[0].access
    array = scop.arrays[model.array]
    copy = rewriting.temporary(array, f"old_{name}_{array.name}", array.cell)
    names = [iterator(each) for each in range(len(model.subscripts))]
    cells = reduce(isl.Set.union, (scop.touched(statement, use).range() for use in reads))
    source = replace(model, subscripts=tuple(map(var, names)))
    moved = {use.access for use in reads}

    def place(access: Access) -> Access:
        return replace(access, array=copy.name, align=array.cell) if access in moved else access

    copying = replace(
        statement,
        name=f"{name}_keep_{array.name}",
        depth=len(names),
        domain=scop.sets.flatten(cells.coalesce(), names),
        position=(0,) * (len(names) + 1),
        target=replace(source, array=copy.name, align=array.cell),
        value=expr.read(source),
        guard=None,
    )
    others = (each.moved(place) if each is statement else each for each in scop.statements)
    return rewriting.rebuilt(scop, [copying, *others], [copy])
