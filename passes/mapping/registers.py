"""Keeps in a register each cell that one thread updates throughout a loop."""

from __future__ import annotations

from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import poly
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import Buffer
from passes.mapping.work import Task, Work
from passes.scop import expr
from passes.scop.expr import Access, Gather

_BEFORE_ALL, _AFTER_ALL = -1, 1 << 20


def promote(task: Task) -> Task:
    """The cell is loaded before the thread's other work, and stored after it."""
    if not task.options.use_private:
        return task
    cells = (
        work.target
        for work in task.works
        if work.loops and work.target.names.isdisjoint(work.loops)
    )
    for cell in dict.fromkeys(cells):
        if cell.array in task.arrays and _is_separate(task, cell):
            task = _promoted(task, cell)
    return task


def _is_separate(task: Task, cell: Access) -> bool:
    """Whether the thread reaches the cell through this access alone, and writes it for certain."""
    sets = task.sets
    own = [(work, use) for work, use in task.uses() if use.access.same_value(cell)]
    nodes = expr.walk(*(each for work in task.works for each in (work.value, work.guard)))
    if not own or any(isinstance(node, Gather) and node.array == cell.array for node in nodes):
        return False
    if any(use.is_write and not use.is_certain for _, use in own):
        return False
    threads = sets.union(sets.drop(use.domain, work.loops) for work, use in own)
    cells = scalar_bytes(cell.type) // task.arrays[cell.array].cell
    for _, use in task.uses():
        other = use.access
        if other.array != cell.array or other.same_value(cell):
            continue
        gaps = [a - b for a, b in zip(other.subscripts, cell.subscripts, strict=True)]
        meets = [gap.equals(0) for gap in gaps]
        if gaps:
            meets[-1] = gaps[-1].between(
                1 - scalar_bytes(other.type) // task.arrays[cell.array].cell, cells - 1
            )
        if not sets.implies(use.domain.intersect(threads), ~algebra.all_of(meets)):
            return False
    return True


def _promoted(task: Task, cell: Access) -> Task:
    sets, size = task.sets, scalar_bytes(cell.type)
    register = Access(f"register{len(task.private)}", (), cell.type, size)
    own = [(work, use) for work, use in task.uses() if use.access.same_value(cell)]
    readers = [(work, use) for work, use in own if not use.is_write]
    loaded = sets.union(sets.drop(use.domain, work.loops) for work, use in readers)
    for work, use in own:
        if use.is_write and all(work is not other and work.precedes(other) for other, _ in readers):
            loaded = loaded.subtract(work.points).coalesce()
    stored = sets.union(work.points for work, use in own if use.is_write)
    padding = (poly(0),) * (len(task.works[0].time) - 1)
    load = Work(
        f"load_{register.array}",
        loaded,
        (),
        (poly(_BEFORE_ALL), *padding),
        register,
        expr.read(cell),
        None,
        sets,
    )
    store = Work(
        f"store_{register.array}",
        stored,
        (),
        (poly(_AFTER_ALL), *padding),
        cell,
        expr.read(register),
        None,
        sets,
    )
    works = [
        work.moved(lambda access: register if access.same_value(cell) else access)
        for work in task.works
    ]
    return replace(
        task,
        works=(*([] if loaded.is_empty() else [load]), *works, store),
        private=(*task.private, Buffer(register.array, False, size)),
    )
