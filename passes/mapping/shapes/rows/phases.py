"""The kernels of a group as phases, whose reductions are left with only their cheap steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passes.algebra.poly import poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.registers import promote
from passes.mapping.kernel.stages import Stages
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Buffer
from passes.model import expr
from passes.model.arithmetic import is_division, is_library_call
from passes.model.expr import Access, Expr, Final, Read

COLUMN = "column"
"""The variable that runs along a row, in every phase."""


@dataclass(frozen=True, eq=False)
class Phase:
    works: tuple[Work, ...]
    is_serial: bool
    """Whether one thread runs a row's works. `COLUMN` is then their loop, and otherwise an axis."""
    private: tuple[Buffer, ...] = ()


def phases(tasks: Sequence[Task], axes: Sequence[str]) -> list[Phase] | None:
    """Returns None if a reduction would still be slow."""
    result: list[Phase] = []
    terms: list[Work] = []
    for task in tasks:
        is_serial = len(task.axes) == len(axes)
        own = promote(task) if is_serial else task
        if any(work.loops for work in own.works) and Stages.of(own) is None:
            return None
        written = {work.target.array for work in own.works}
        works = [_by_column(work, work.loops or own.axes[len(axes) :]) for work in own.works]
        terms = [each for each in terms if written.isdisjoint(expr.arrays(each.value))]
        for number, work in enumerate(works):
            work = _reusing(work, terms)
            while work.loops and (found := _costly_term(work, written)):
                term = _term(work, found, axes, f"term{len(result)}")
                if term is None:
                    return None
                terms.append(term)
                result.append(Phase((term,), is_serial=False))
                work = _reusing(work, [term])
            if work.loops and any(_is_costly(e) for e in expr.walk(work.value, work.guard)):
                return None
            works[number] = work
        result.append(Phase(tuple(works), is_serial, own.private))
    return result


def _by_column(work: Work, names: Sequence[str]) -> Work:
    if not names:
        return work
    values = {names[0]: var(COLUMN)}
    return replace(
        work.restated(values),
        domain=work.sets.substitute(work.domain, values),
        loops=(COLUMN,) * len(work.loops),
        time=tuple(time.substitute(values) for time in work.time),
    )


def _is_costly(node: Expr) -> bool:
    is_slow = isinstance(node, Final) or is_division(node) or is_library_call(node)
    return is_slow and COLUMN in expr.names(node)


def _costly_term(work: Work, written: set[str]) -> Expr | None:
    """Returns a costly part that is always computed, and that its own kernel has no hand in."""
    certain = expr.certain_nodes(work.guard or work.value)
    nodes = reversed([each for each in expr.walk(work.guard or work.value) if each in certain])
    return next((n for n in nodes if _is_costly(n) and written.isdisjoint(expr.arrays(n))), None)


def _term(user: Work, value: Expr, axes: Sequence[str], name: str) -> Work | None:
    """Returns the work that stores a term in a row of its own, in step with a row that it reads."""
    reads = (node.access for node in expr.walk(value) if isinstance(node, Read))
    lasts = (each.subscripts[-1] for each in reads if each.subscripts)
    index = next((each for each in lasts if each.step(COLUMN) == 1), None)
    if index is None:
        return None
    target = Access(name, (*map(var, axes), index), value.type, scalar_bytes(value.type))
    return Work(name, user.domain, (), (poly(0),), target, value, None, user.sets)


def _reusing(work: Work, terms: Sequence[Work]) -> Work:
    """Returns the work, reading the terms that are stored wherever it runs."""
    ready = [each for each in terms if work.domain.is_subset(each.domain)]
    if not ready:
        return work
    reads: dict[Expr, Expr] = {}
    for node in expr.walk(work.value, work.guard):
        if term := next((each for each in ready if expr.are_alike(each.value, node)), None):
            reads[node] = expr.read(term.target)
    guard = work.guard and expr.replaced(work.guard, reads)
    return replace(work, value=expr.replaced(work.value, reads), guard=guard)
