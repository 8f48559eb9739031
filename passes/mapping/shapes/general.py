"""The shape that takes any task: a thread for each point, or for a few neighbouring rows."""

from __future__ import annotations

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.grid import Grid, corner
from passes.mapping.looptree import THREAD, WARP, Launch, Let, Node, Variant, repeat, unrolled, when
from passes.mapping.program import program
from passes.mapping.work import Task
from passes.scop import expr

_THREADS = 256
_WIDEST = 64
_ROWS = 4
_FEW_POINTS = 1 << 15
"""Up to here, blocks of one warp spread the work over more multiprocessors."""
_LARGEST_UNROLLED_BODY = 100
_LOADS_IN_FLIGHT = 8


def general(task: Task) -> list[Node]:
    grid = Grid(task)
    counts = [grid.count[axis] for axis in task.axes]
    rows = _rows(task, counts)
    if not counts:
        width, height = poly(1), poly(1)
    elif len(counts) == 1:
        width, height = (
            grid.on_host("width", algebra.select(counts[0] <= _FEW_POINTS, WARP, _THREADS)),
            poly(1),
        )
    else:
        width = poly(_WIDEST)
        for narrower in (32, 16, 8, 4, 2):
            width = algebra.select(counts[0] <= narrower, narrower, width)
        width = grid.on_host("width", width)
        height = grid.on_host("height", poly(_THREADS) // width)
    blocks = grid.cut([width, height * rows][: len(counts)])
    body: list[Node] = [Let(axis, corner(axis) + THREAD[0]) for axis in task.axes[:1]]
    if len(counts) > 1:
        body += _each_row(task, rows)
    else:
        body += program(task.works, task.launched, unroll=unrolling(task))
    variant = Variant(0, grid.each_tile(body), task.private)
    return [*grid.setup, Launch("general", blocks, (width, height, poly(1)), _THREADS, (variant,))]


def _size(task: Task) -> int:
    return sum(1 for work in task.works for _ in expr.walk(work.value, work.guard))


def unrolling(task: Task) -> int | None:
    return _LOADS_IN_FLIGHT if _size(task) * _LOADS_IN_FLIGHT <= 4 * _LARGEST_UNROLLED_BODY else 1


def _rows(task: Task, counts: list[Poly]) -> int:
    """Rows that share a thread share their index arithmetic and the cells that they both read."""
    if len(counts) < 2 or any(work.loops for work in task.works) or not task.options.use_private:
        return 1
    points = algebra.product(counts).constant
    is_small = (points or _FEW_POINTS * _ROWS) < _FEW_POINTS * _ROWS or (
        counts[1].constant or _ROWS
    ) < _ROWS
    return 1 if is_small or _size(task) > _LARGEST_UNROLLED_BODY else _ROWS


def _each_row(task: Task, rows: int) -> list[Node]:
    sets, axis = task.sets, task.axes[1]
    top = corner(axis) + THREAD[1] * rows
    anywhere = program(task.works, task.launched, unroll=unrolling(task))
    if rows == 1:
        return [Let(axis, top), *anywhere]
    row = Let(axis, top + var("row"))
    edge = [repeat("row", rows, [row, *anywhere], 1)]
    interior = sets.intersection(work.points for work in task.works)
    if interior.is_empty():
        return list(edge)
    inside = sets.condition(interior, task.launched)
    all_inside = algebra.all_of(inside.substitute({axis: top + each}) for each in range(rows))
    return when(all_inside, [unrolled("row", rows, [row, *program(task.works, interior)])], edge)
