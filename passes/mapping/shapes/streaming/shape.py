"""Chooses the tiles of a streamed stencil, and writes the host's code around its kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.magnitudes import magnitude
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly, var
from passes.mapping.kernel.grid import Grid
from passes.mapping.kernel.storage import box
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import For, Launch, Let, Node, Scratch, Variant, when
from passes.mapping.shapes.general import general
from passes.mapping.shapes.streaming.kernel import PLANES, STEPS_LEFT, Stream, Threads
from passes.mapping.shapes.streaming.versions import NO_MARGINS, RANK, Version, as_volume, versions
from passes.mapping.shapes.sweeps import Sweeps
from passes.mapping.target import TARGET
from passes.model import expr
from passes.model.expr import Placement
from passes.model.scop import affine

_FOR_A_STEP = {
    2: [Threads(128, 1, 1, resident) for resident in (8, 6, 4)],
    3: [Threads(64, 4, 8, 2), Threads(32, 8, 4, 2)],
}
"""The key is the number of dimensions. The first whose threads have enough registers is taken."""
_FOR_A_SWEEP = [Threads(64, 8, 4, 1)]
_LARGEST_BODY = 200
_WIDEST_STEP, _WIDEST_SWEEP = {2: 16, 3: 4}, 8
"""The most cells that the two margins along one axis may have together."""
_LOWEST_ORDER = 8
"""With fewer other planes to read, the cache serves a single sweep well enough."""
_FEWEST_POINTS = 1 << 22
"""Smaller volumes stay in the cache from sweep to sweep, and give too few tiles."""
_LEAST_FILL = 0.625
"""The share of a tile's width, and of its height, that the volume must have."""
_WAVES = (1, 2, 3, 4, 6)
"""The numbers of times that the blocks of a launch might fill the GPU."""


def streamed_sweep(task: Task) -> list[Node] | None:
    """Takes one stencil of a high order."""
    if (
        len(task.works[0].target.subscripts) != RANK
        or len(task.axes) != RANK
        or not _may_stream([task])
    ):
        return None
    reads = [use.access for work in task.works for use in affine(work.reads)]
    planes = {(each.array, each.subscripts[-RANK:][:1]) for each in reads}
    if len(planes) - len({name for name, _ in planes}) < _LOWEST_ORDER:
        return None
    sweeps = Sweeps.of([task], "no_time", task.launched)
    stream = sweeps and _stream(sweeps, _FOR_A_SWEEP, _WIDEST_SWEEP)
    if not stream or any(_needs_second_buffer(stream, each) for each in stream.versions):
        return None
    setup, launches = _launch(stream, {}, dict.fromkeys(stream.sweeps.written, TRUE))
    return when(_is_suited(stream), [*setup, *launches], general(task))


def streamed_steps(
    tasks: Sequence[Task], time: str, first: Poly, last: Poly, steps: isl.Set
) -> tuple[Condition, list[Node], list[Scratch]] | None:
    """Takes the place of a whole host loop, when the condition that it returns holds."""
    sweeps = Sweeps.of(tasks, time, steps) if len(tasks) > 1 and _may_stream(tasks) else None
    rank = len(tasks[0].works[0].target.subscripts)
    stream = sweeps and _stream(as_volume(sweeps), _FOR_A_STEP[rank], _WIDEST_STEP[rank])
    if not stream or (is_suited := _is_suited(stream)) == FALSE:
        return None
    task, copies, scratch, seconds = stream.sweeps.task, [], [], {}
    is_kept = dict.fromkeys(stream.sweeps.written, STEPS_LEFT.equals(0))
    for version in (each for each in stream.versions if _is_carried(stream, each)):
        name, cell = version.cell.array, version.cell
        is_kept[name] = TRUE
        if _needs_second_buffer(stream, version):
            label = f"second_{task.works[0].name}_{name}"
            array = replace(task.arrays[name], name=label, base=None, is_local=True)
            touched = [(version.cells, cell), (stream.sweeps.cells_written(name), cell)]
            memory, seconds[name] = box(task.sets, array, touched, range(rank))
            scratch.append(memory)
            copies += _copy(task, version, memory, seconds[name])
    arrays = {**task.arrays, **{each.array.name: each.array for each in scratch}}
    stream = replace(stream, sweeps=replace(stream.sweeps, task=replace(task, arrays=arrays)))
    setup, launches = _launch(stream, seconds, is_kept)
    each_step = (Let(str(STEPS_LEFT), last - var(time)), *launches)
    loop = For(time, first, var(time) <= last, poly(1), each_step)
    return is_suited, [*copies, *setup, loop], scratch


def _may_stream(tasks: Sequence[Task]) -> bool:
    options, works = tasks[0].options, [work for task in tasks for work in task.works]
    return (
        options.use_shared
        and options.use_private
        and all(len(work.target.subscripts) in _FOR_A_STEP and not work.loops for work in works)
        and sum(work.size for work in works) <= _LARGEST_BODY
    )


def _stream(sweeps: Sweeps, choices: Sequence[Threads], widest: int) -> Stream | None:
    task, found = sweeps.task, versions(sweeps)
    if not all(task.is_contiguous(each.cell, task.axes[0]) for each in found):
        return None
    for stream in (Stream(sweeps, found, each) for each in choices):
        threads = stream.threads.count * stream.threads.resident
        if (
            stream.planes
            and max(map(sum, stream.margins)) <= widest
            and stream.registers <= TARGET.processor_registers // threads
            and sum(each.size for each in stream.planes.values()) < TARGET.portable.shared_bytes
        ):
            return stream
    return None


def _is_carried(stream: Stream, version: Version) -> bool:
    """Whether a version is loaded from cells that the kernel also writes."""
    written = stream.sweeps.cells_written(version.cell.array)
    return version.work is None and not version.cells.is_disjoint(written)


def _needs_second_buffer(stream: Stream, version: Version) -> bool:
    return version.margins != NO_MARGINS and _is_carried(stream, version)


def _copy(task: Task, version: Version, memory: Scratch, second: Placement) -> list[Node]:
    """Fills a second buffer, so that the first step may read either that or the array."""
    cell, arrays = version.cell, {**task.arrays, memory.array.name: memory.array}
    work = replace(task.works[0], domain=version.cells, target=second(cell), value=expr.read(cell))
    own = replace(task, works=(replace(work, name="copy"),), arrays=arrays)
    return when(task.sets.condition(own.launched, task.launched), general(own))


def _counts(task: Task) -> list[Poly]:
    return [last - first + 1 for first, last in map(task.extent, task.axes)]


def _is_suited(stream: Stream) -> Condition:
    task = stream.sweeps.task
    counts = _counts(task)
    sides = stream.threads.across, stream.threads.down * stream.threads.cells
    is_wide = algebra.all_of(
        n >= int(side * _LEAST_FILL) for n, side in zip(counts, sides, strict=False)
    )
    return is_wide & (algebra.product(counts) >= _FEWEST_POINTS) & task.is_narrow


def _launch(
    stream: Stream, seconds: Mapping[str, Placement], is_kept: Mapping[str, Condition]
) -> tuple[list[Node], list[Node]]:
    """Returns what the host computes once, and the launches of one step."""
    task, threads = stream.sweeps.task, stream.threads
    grid = Grid(task, aligns=False)
    grid.setup.append(Let(str(PLANES), _planes(stream, grid)))
    blocks = grid.cut(stream.core[::-1])
    buffers = (*stream.queues.values(), *stream.planes.values())
    variant = Variant(0, grid.each_tile(stream.body(grid, seconds, is_kept)), buffers)
    block = (poly(threads.count), poly(1), poly(1))
    bounds = {**task.magnitudes, str(PLANES): magnitude(_counts(task)[2], task.magnitudes)}
    launch = Launch("streaming", blocks, block, threads.count, (variant,), threads.resident, bounds)
    return grid.setup, grid.launches(launch)


def _planes(stream: Stream, grid: Grid) -> Poly:
    """Returns the number of planes for each block with which the last block finishes soonest.

    Blocks run in waves that fill the GPU, and each also goes through the planes of its margins.
    """
    columns, rows, planes = (grid.count[axis] for axis in stream.sweeps.task.axes)
    tiles = algebra.ceil_div(rows, stream.core[1]) * algebra.ceil_div(columns, stream.core[2])
    tiles = grid.on_host("plane_tiles", tiles)
    wave, extra = TARGET.processors * stream.threads.resident, sum(stream.margins[0]) + 2
    base, keys = wave * max(_WAVES) + 1, []
    for waves in _WAVES:
        parts = grid.on_host(f"parts{waves}", algebra.maximum(poly(wave * waves) // tiles, 1))
        time = algebra.ceil_div(tiles * parts, wave) * (algebra.ceil_div(planes, parts) + extra)
        keys.append(time * base + parts)
    return algebra.ceil_div(planes, grid.on_host("best_parts", algebra.minimum(*keys) % base))
