"""Keeps in registers the cells that one thread updates throughout a loop, or reads ahead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Buffer
from passes.model import expr
from passes.model.expr import Access, moving
from passes.model.scop import Use, affine

_BEFORE_ALL, _AFTER_ALL = -1, 1 << 20
_MOST_FETCHED = 3


def promote(task: Task) -> Task:
    """The cell is loaded first, and stored last, or before work that may reach it another way."""
    if not task.options.use_private:
        return task
    looping = (work for work in task.works if work.loops and work.target.array in task.arrays)
    for cell in dict.fromkeys(w.target for w in looping if w.target.names.isdisjoint(w.loops)):
        task = replace(task, works=tuple(spelt_alike(work, cell) for work in task.works))
        users = [work for work in task.works if _uses(work, cell)]
        if not users or any(work.guard and work.target.same_value(cell) for work in users):
            continue
        rivals = [work for work in task.works if _may_alias(task, work, cell, users)]
        if rivals and rivals[0].loops:
            continue
        time = (*rivals[0].time, poly(-1)) if rivals else (poly(_AFTER_ALL),)
        threads = task.sets.union(work.points for work in users)
        store = replace(users[0], domain=threads, loops=(), time=time)
        held = [work for work in users if work not in rivals and work.precedes(store)]
        later = [work for work in (*users, *rivals) if work not in held]
        if any(work.loops for work in held) and all(map(store.precedes, later)):
            task = _promoted(task, cell, held, time)
    return task


def fetched_ahead(
    task: Task, works: Sequence[Work], stem: str
) -> tuple[list[Work], list[Work], list[Buffer]]:
    """Returns loads into new registers, works without loops that use them, and the registers."""
    uses: dict[Access, list[tuple[Work, Use]]] = {}
    for work in () if all(isinstance(each.value, expr.Read) for each in works) else works:
        earlier = {e.target.array for e in works if e is not work and not work.precedes(e)}
        for use in work.reads:
            if use.is_certain and use.access.array in task.arrays.keys() - earlier:
                uses.setdefault(use.access, []).append((work, use))
    loads, buffers, moves = [], [], {work: dict[Access, Access]() for work in works}
    for number, (access, users) in enumerate(list(uses.items())[:_MOST_FETCHED]):
        register = Access(f"{stem}{number}", (), access.type, scalar_bytes(access.type))
        domain, value = task.sets.union(use.domain for _, use in users), expr.read(access)
        name, time = f"load_{register.array}", (poly(number),)
        loads.append(Work(name, domain, (), time, register, value, None, task.sets))
        buffers.append(Buffer(register.array, False, register.align))
        for work, _ in users:
            moves[work][access] = register
    return loads, [replace(w.moved(moving(moves[w])), target=w.target) for w in works], buffers


def spelt_alike(work: Work, cell: Access) -> Work:
    """Where a domain has equalities, one cell can have several spellings."""

    def is_cell(access: Access) -> bool:
        if (access.array, access.type) != (cell.array, cell.type):
            return False
        pairs = zip(access.subscripts, cell.subscripts, strict=True)
        return work.sets.implies(work.domain, algebra.all_of(a.equals(b) for a, b in pairs))

    others = [use.access for use in affine(work.uses) if not use.access.same_value(cell)]
    moves = {each: replace(each, subscripts=cell.subscripts) for each in others if is_cell(each)}
    return work.moved(moving(moves)) if moves else work


def _uses(work: Work, cell: Access) -> bool:
    return any(use.access.same_value(cell) for use in work.uses)


def _may_alias(task: Task, work: Work, cell: Access, users: list[Work]) -> bool:
    """Whether work may reach the cell, in a thread that uses it, through another access."""
    size = task.arrays[cell.array].cell
    threads = task.sets.union(user.points for user in users)
    for use in work.uses:
        other = use.access
        if other.array != cell.array or other.same_value(cell):
            continue
        if not task.sets.implies(use.domain.intersect(threads), ~other.meets(cell, size)):
            return True
    return False


def _promoted(task: Task, cell: Access, held: list[Work], stored_at: tuple[Poly, ...]) -> Task:
    sets, size = task.sets, scalar_bytes(cell.type)
    register = Access(f"register{len(task.private)}", (), cell.type, size)
    reads = [(work, use) for work in held for use in work.reads if use.access.same_value(cell)]
    writers = [work for work in held if work.target.same_value(cell)]
    loaded = sets.union(sets.drop(use.domain, work.loops) for work, use in reads)
    for writer in writers:
        if all(writer is not reader and writer.precedes(reader) for reader, _ in reads):
            loaded = loaded.subtract(writer.points).coalesce()
    stored = sets.union(work.points for work in writers)
    name = register.array
    load = Work(
        f"load_{name}", loaded, (), (poly(_BEFORE_ALL),), register, expr.read(cell), None, sets
    )
    store = Work(f"store_{name}", stored, (), stored_at, cell, expr.read(register), None, sets)
    works = [
        work.moved(lambda access: register if access.same_value(cell) else access)
        if work in held
        else work
        for work in task.works
    ]
    return task.with_works([load, *works, store], [Buffer(name, False, size)])
