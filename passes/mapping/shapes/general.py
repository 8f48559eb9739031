"""The shape that takes any task: a thread for each point, or for a short strip of points.

A strip is unrolled, so its points share their index arithmetic, and the cells that several of them
read stay in registers. It runs across rows, or through the planes of a three-dimensional stencil.
"""

from __future__ import annotations

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.algebra.sets import is_convex
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Task
from passes.mapping.kernel.unrolling import unroll_over
from passes.mapping.looptree import THREAD, Launch, Let, Node, Variant, repeat, unrolled, when
from passes.mapping.target import TARGET
from passes.model.scop import affine

_THREADS = 256
_ROWS = 4
_PLANES = 8
_FEW_POINTS = 1 << 15
"""Up to here, blocks of one warp spread the work over more multiprocessors."""
_LARGEST_UNROLLED_BODY = 100
_LARGEST_WINDOW_BODY = 220
"""A filter whose points share most of their reads gains from a long strip up to this size."""
_MUCH_REUSE = 0.75
_LOADS_IN_FLIGHT = 8


def general(task: Task) -> list[Node]:
    grid = Grid(task)
    counts = [grid.count[axis] for axis in task.axes]
    along, length = _strip(task, counts)
    block = _block(grid, counts, TARGET.warp if along == 2 else 2 * TARGET.warp)
    tile = [size * (length if axis == along else 1) for axis, size in enumerate(block)]
    tile = tile[: min(len(counts), max(along + 1, 2))]
    blocks = grid.cut(tile)
    starts = {
        name: corner(name) + THREAD[axis] * (length if axis == along else 1)
        for axis, name in enumerate(task.axes[: len(tile)])
    }
    body: list[Node] = [Let(name, start) for name, start in starts.items()]
    anywhere = program(task.works, task.launched, unroll=unrolling(task))
    anywhere = unroll_over(anywhere, {each.name for each in task.private})
    if length > 1:
        body += _each_in_strip(task, task.axes[along], starts[task.axes[along]], length, anywhere)
    else:
        body += anywhere
    variant = Variant(0, grid.each_tile(body), task.private)
    return [*grid.setup, *grid.launches(Launch("general", blocks, block, _THREADS, (variant,)))]


def _block(grid: Grid, counts: list[Poly], widest: int) -> tuple[Poly, Poly, Poly]:
    """Chosen at run time, to fit the extents."""
    width, height = poly(1), poly(1)
    if len(counts) == 1:
        width = grid.on_host(
            "width", algebra.select(counts[0] <= _FEW_POINTS, TARGET.warp, _THREADS)
        )
    elif counts:
        width = poly(widest)
        for narrower in (32, 16, 8, 4, 2):
            width = algebra.select(counts[0] <= narrower, narrower, width)
        width = grid.on_host("width", width)
        height = grid.on_host("height", poly(_THREADS) // width)
    return width, height, poly(1)


def unrolling(task: Task) -> int:
    """How many iterations of a thread's innermost loop to write out."""
    return _LOADS_IN_FLIGHT if task.size * _LOADS_IN_FLIGHT <= 4 * _LARGEST_UNROLLED_BODY else 1


def _strip(task: Task, counts: list[Poly]) -> tuple[int, int]:
    """The number of the axis along which a thread takes several points, and how many."""
    if len(counts) < 2 or any(work.loops for work in task.works) or not task.options.use_private:
        return 1, 1
    along, length = 1, _ROWS
    if len(counts) > 2 and _reuse(task, task.axes[2]):
        along, length = 2, _PLANES
    points, extent = algebra.product(counts).constant, counts[along].constant
    is_small = (points and points < _FEW_POINTS * length) or (extent and extent < length)
    if is_small or task.size > _LARGEST_WINDOW_BODY:
        return 1, 1
    if _reuse(task, task.axes[along]) >= _MUCH_REUSE and (extent or _FEW_POINTS) >= 2 * length:
        return along, 2 * length
    return (1, 1) if task.size > _LARGEST_UNROLLED_BODY else (along, length)


def _reuse(task: Task, axis: str) -> float:
    """The share of the reads that move along an axis whose cells the next point reads too."""
    reads = {u.access for work in task.works for u in affine(work.reads) if axis in u.access.names}
    onwards = {each: each.substitute({axis: var(axis) + 1}) for each in reads}
    return sum(later in reads - {each} for each, later in onwards.items()) / max(len(reads), 1)


def _each_in_strip(
    task: Task, axis: str, start: Poly, length: int, anywhere: list[Node]
) -> list[Node]:
    """A strip in which every statement runs at every point needs no tests."""
    point = Let(axis, start + var("along"))
    edge: list[Node] = [repeat("along", length, [point, *anywhere], 1)]
    interior = task.sets.intersection(work.points for work in task.works)
    if interior.is_empty():
        return edge
    inside = task.sets.condition(interior, task.launched)
    checked = (0, length - 1) if is_convex(interior, inside) else range(length)
    all_inside = algebra.all_of(inside.substitute({axis: start + each}) for each in checked)
    return when(
        all_inside, [unrolled("along", length, [point, *program(task.works, interior)])], edge
    )
