"""Decides whether a task is a contraction, and which tiles suit it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, var
from passes.mapping.kernel.collapsing import collapse
from passes.mapping.kernel.stages import Stages
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import Node, Scratch, when
from passes.mapping.shapes.contraction.kernel import SHORTEST, Contraction
from passes.mapping.shapes.contraction.layout import Layout
from passes.mapping.shapes.contraction.packing import packed
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET

_MOST_REGISTERS = TARGET.registers * 3 // 8
"""The number of registers that the cells of one thread may take."""
_LARGEST_BODY = 64
_CHUNK_OF_BYTES = 64
_NARROW = Layout(2, 4, chunk=32, slots=3)
"""For extents that would leave larger tiles half empty. It has less work to hide its loads."""
_SMALL_TILES = [Layout(1, 2, chunk, slots=4) for chunk in (128, 64, 32)]
"""A few long sums wait for each addition, so each warp takes as few cells as it can."""
_LOADERS = 256
"""The tensor cores then leave no time in which the same threads could fetch."""
_MOST_SMALL_TILES = 3 * TARGET.processors
"""With more, fetching the operands for each of them takes longer than large tiles would."""
_LONG = 256


def contraction(task: Task, is_large: Condition = TRUE) -> list[Node] | None:
    """A caller may know a further condition, without which the general shape does as well."""
    if len(task.axes) < 2 or not (task.options.use_shared and task.options.use_private):
        return None
    setup, collapsed = collapse(task)
    stages = Stages.of(collapsed)
    if stages is None or len(collapsed.axes) < 2:
        return None
    for across, down in itertools.permutations(collapsed.axes, 2):
        axes = (across, down, *(each for each in collapsed.axes if each not in (across, down)))
        choices = kernels(replace(stages, task=replace(collapsed, axes=axes)))
        if kernel := next(filter(Contraction.is_worthwhile, choices), None):
            values = {each.name: each.value for each in setup}
            values = {name: each.substitute(values) for name, each in values.items()}
            launches = _with_copies(kernel, values)
            return [*setup, *when(is_large & kernel.is_suited(), launches, general(task))]
    return None


def kernels(stages: Stages) -> Iterator[Contraction]:
    """Yields the kernels whose cells fit in a thread's registers, from the largest tile down."""
    task = stages.task
    if (stages.longest or SHORTEST) < SHORTEST or stages.size > _LARGEST_BODY:
        return
    if any(work.target.array in task.arrays for work in stages.during):
        return
    layouts = [Layout(4, 8), Layout(4, 4), Layout(2, 4)]
    if task.registers == 1 and stages.size <= _LARGEST_BODY // 8:
        layouts.insert(0, Layout(8, 8))  # narrow arithmetic outruns shared memory otherwise
    extents = (task.sets.constant_extent(task.points, var(each)) for each in task.axes[:2])
    width, height = (math.inf if a is None or b is None else b - a + 1 for a, b in extents)
    layouts = [e for e in layouts if e.width < 2 * width and e.height < 2 * height] or [_NARROW]
    for layout in layouts:
        if layout.rows * layout.columns * task.registers <= _MOST_REGISTERS:
            kernel = Contraction(stages, layout)
            has_bytes = kernel.products and kernel.products.is_integer
            yield (
                Contraction(stages, replace(layout, chunk=_CHUNK_OF_BYTES)) if has_bytes else kernel
            )


def _with_copies(kernel: Contraction, values: Mapping[str, Poly]) -> list[Node]:
    found = packed(kernel, values)
    stages = found and Stages.of(found.task)
    if not found or not stages:
        return _launches(kernel)
    launches = _launches(Contraction(stages, kernel.layout), found.scratch)
    direct = _launches(kernel) if found.is_needed != TRUE else []
    return when(found.is_needed, [*found.copies, *launches], direct)


def _launches(kernel: Contraction, scratch: tuple[Scratch, ...] = ()) -> list[Node]:
    """Launches small tiles in place of the kernel's if the sums are few and long."""
    stages, task = kernel.stages, kernel.task
    loaders = _LOADERS if kernel.products else 0
    choices = (Contraction(stages, replace(each, loaders=loaders)) for each in _SMALL_TILES)
    small = next((each for each in choices if each.has_all_its_slots), None)
    if small is None or (stages.longest or _LONG) < _LONG:
        return kernel.launch(scratch)
    first, last = task.sets.extent(stages.instances, var(stages.loop), task.hosts)
    # A sum that is no longer than one side of a small result is not long.
    for low, high in map(task.extent, task.axes[:2]):
        if task.sets.implies(task.launched, last - first <= high - low + 1):
            return kernel.launch(scratch)
    sizes = [small.layout.width, small.layout.height, *[1] * (len(task.axes) - 2)]
    tiles = algebra.product(
        algebra.ceil_div(last - first + 1, size)
        for (first, last), size in zip(map(task.extent, task.axes), sizes, strict=True)
    )
    is_small = (tiles <= _MOST_SMALL_TILES) & stages.is_as_long_as(_LONG)
    if is_small in (TRUE, FALSE):
        return (small if is_small == TRUE else kernel).launch(scratch)
    return when(is_small, small.launch(scratch), kernel.launch(scratch))
