"""A host loop of short kernels, as one kernel whose phases are parted by grid-wide barriers.

A barrier costs about a quarter of a launch. That matters where each phase is at most one line of
cells: triangular solves, wavefronts, and recurrences with a scalar step in between.
"""

from __future__ import annotations

from collections.abc import Sequence

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import (
    BLOCK,
    GRID_SIZE,
    THREAD,
    Assign,
    Barrier,
    Buffer,
    For,
    GridBarrier,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    when,
)
from passes.mapping.shapes.general import unrolling
from passes.mapping.shapes.staged import Staged
from passes.mapping.target import TARGET
from passes.model import expr
from passes.model.expr import Access
from passes.model.scop import Array

_THREADS = 256
_MOST_BLOCKS = 1 << 12
"""The runtime cuts this down to what the device holds at once."""
_MOST_PHASES = 12
_ONE = (poly(1), poly(1), poly(1))


def persistent(
    tasks: Sequence[Task], time: str, first: Poly, last: Poly, steps: isl.Set
) -> tuple[list[Node], list[Scratch]] | None:
    """Takes the place of a whole host loop, which runs `time` from `first` to `last`."""
    lines = [task for task in tasks if task.axes]
    if len(tasks) > _MOST_PHASES or not all(map(_is_light, lines)):
        return None
    counter = Access(f"barrier_{tasks[0].works[0].name}", (), "i32", 4)
    clear = Variant(0, (Assign(counter, expr.constant("i32", 0)),))
    # Shared memory goes to the first sequential loop that can use it.
    staged = next(filter(None, (Staged.of(t) for t in tasks if not t.axes)), None)
    variants = []
    for architecture in TARGET.variants():
        phases: list[Node] = []
        buffers: dict[str, Buffer] = {}
        for task, after in zip(tasks, [*tasks[1:], tasks[0]], strict=True):
            body, own = _phase(task), task.private
            if staged and task is staged.task:
                body, own = staged.block(architecture)
                body = when(BLOCK[0].equals(0), body)
            runs = task.sets.condition(task.launched, steps)
            # The first block runs all the phases that have no grid.
            is_local = not (task.axes or after.axes) and steps.is_subset(after.launched)
            phases += when(runs, [*body, Barrier() if is_local else GridBarrier(counter)])
            buffers |= {b.name: b for b in own if b.size >= buffers.get(b.name, b).size}
        loop = For(time, first, var(time) <= last, poly(1), tuple(phases), 1)
        variants.append(Variant(architecture.number, (loop,), tuple(buffers.values())))
    longest = algebra.maximum(1, *(_longest(task, time) for task in lines))
    blocks = algebra.minimum(algebra.ceil_div(longest, _THREADS), _MOST_BLOCKS)
    grid, block = ((each, poly(1), poly(1)) for each in (blocks, poly(_THREADS)))
    launches: list[Node] = [
        Launch("general", _ONE, _ONE, 1, (clear,)),
        Launch(
            "persistent",
            grid,
            block,
            _THREADS,
            tuple(variants),
        ),
    ]
    return launches, [Scratch(Array(counter.array, "barrier", None, 4, is_local=True), poly(4))]


def _is_light(task: Task) -> bool:
    return len(task.axes) == 1 and not any(work.loops for work in task.works)


def _longest(task: Task, time: str) -> Poly:
    outer = [name for name in task.hosts if name != time]
    low, high = task.sets.extent(task.points, var(task.axes[0]), outer)
    return high - low + 1


def _phase(task: Task) -> list[Node]:
    thread = BLOCK[0] * _THREADS + THREAD[0]
    if not task.axes:
        return when(thread.equals(0), program(task.works, task.launched, unroll=unrolling(task)))
    axis = task.axes[0]
    first, last = task.extent(axis)
    known = task.launched.intersect(task.sets.where(var(axis).between(first, last)))
    body = tuple(program(task.works, known))
    return [
        Let("line_end", last),
        For(axis, first + thread, var(axis) <= var("line_end"), GRID_SIZE[0] * _THREADS, body, 1),
    ]
