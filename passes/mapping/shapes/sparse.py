"""The shape for a loop over compressed rows, in which each row starts where the one before ends.

    for (i...) for (k = row[i]; k < row[i + 1]; k++) y[i] += a[k] * x[column[k]];

A thread for each row would read from as many cache lines as a warp has lanes. So a block walks
through its rows' entries in windows. All threads load a window's operands side by side into shared
memory, and then each takes in those of its own row, in order. This is the CSR-Stream of Greathouse
and Daga. A block whose rows turn out not to adjoin runs them as they are written.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly, var
from passes.algebra.sets import is_convex
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.grid import Grid, corner
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import (
    THREAD,
    Assign,
    Barrier,
    Buffer,
    Fetch,
    For,
    Launch,
    Let,
    Node,
    Variant,
    copy,
    run,
    unrolled,
    when,
)
from passes.mapping.target import TARGET
from passes.model import expr
from passes.model.expr import Access, Carried, Constant, Expr, Final, Gather, Index, Op, Repeat
from passes.model.steps import Atomic, Define, binary, extreme, number, widened

_THREADS = 4 * TARGET.warp
_WINDOW_BYTES, _MOST_OF_THREAD = 16 << 10, 8
_LARGEST_ENTRY = 32
"""In bytes, of all the operands that are staged for one entry."""
_ENOUGH_BLOCKS, _FEWEST_ROWS = 1024, 8
"""A block takes fewer rows than it has threads, down to the second, to make so many blocks."""


@dataclass(frozen=True)
class _Rows:
    work: Work
    loop: Repeat
    length: Expr
    """The loop's iterations, as an `i64` that is negative for some empty rows."""
    index: int
    """The number of the variable that goes through the entries."""
    operands: tuple[Expr, ...]
    """What each iteration needs that depends on that variable alone."""


def sparse(task: Task) -> list[Node] | None:
    if len(task.axes) != 1 or not task.options.use_shared:
        return None
    rows = next(filter(None, (_rows(task, each) for each in task.works)), None)
    if rows is None:
        return None
    inside = task.sets.condition(rows.work.points, task.launched)
    if not is_convex(rows.work.points, inside):
        return None
    return _Kernel(task, rows, inside).launches()


def _rows(task: Task, work: Work) -> _Rows | None:
    loops = [each for each in expr.walk(work.value) if isinstance(each, Repeat)]
    if (
        work.loops
        or work.guard
        or len(loops) != 1
        or loops[0] not in expr.certain_nodes(work.value)
    ):
        return None
    loop, earlier = loops[0], (e for e in task.works if e is not work and not work.precedes(e))
    if not expr.arrays(loop).isdisjoint(each.target.array for each in earlier):
        return None
    if (length := _length(loop)) is None:
        return None
    for index in (n for n in range(len(loop.names)) if _step(loop, n) == 1):
        operands = tuple(dict.fromkeys(_operands(task, loop, loop.names[index])))
        if 0 < sum(scalar_bytes(each.type) for each in operands) <= _LARGEST_ENTRY:
            return _Rows(work, loop, length, index, operands)
    return None


def _step(loop: Repeat, position: int) -> int | None:
    following = loop.nexts[position]
    if not isinstance(following, Op) or following.opcode not in ("add", "sub"):
        return None
    old, step = following.operands
    if not isinstance(old, Carried) or old.text != loop.names[position] or old.type[0] != "i":
        return None
    sign = 1 if following.opcode == "add" else -1
    return {"1": sign, "-1": -sign}.get(repr(step)) if isinstance(step, Constant | Index) else None


def _carried(root: Expr) -> set[str]:
    return {each.text for each in expr.walk(root) if isinstance(each, Carried)}


def _length(loop: Repeat) -> Expr | None:
    test = loop.again
    if not isinstance(test, Op) or test.opcode != "icmp":
        return None
    counter, bound = test.operands
    if not isinstance(counter, Carried) or _carried(bound):
        return None
    position = loop.names.index(counter.text)
    step, ends = _step(loop, position), (widened(bound), widened(loop.firsts[position]))
    if (test.detail, step) not in (("slt", 1), ("sle", 1), ("sgt", -1)):
        return None
    return binary("add", binary("sub", *ends[::step]), int(test.detail == "sle"))


def _operands(task: Task, loop: Repeat, index: str) -> Iterator[Expr]:
    """Yields the largest parts of each iteration that look something up, and fit any row."""
    own = {each.name for each in task.private} | {each.target.array for each in task.works}
    pending, seen = list(loop.nexts), set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        carried = _carried(node)
        is_shared = task.axes[0] not in expr.names(node) and own.isdisjoint(expr.arrays(node))
        if carried == {index} and is_shared and node.type != "i1":
            yield from [node] * any(isinstance(each, Gather) for each in expr.walk(node))
        elif index in carried:
            pending += expr.always_needed(node)


def _replaced(root: Expr, by: Mapping[Expr, Expr], variables: Mapping[str, Expr]) -> Expr:
    carried = (each for each in expr.walk(root) if isinstance(each, Carried))
    return expr.replaced(root, {**by, **{each: variables[each.text] for each in carried}})


def _cell(name: str, type_: str, *subscripts: Poly) -> Access:
    return Access(name, subscripts, type_, scalar_bytes(type_))


class _Kernel:
    def __init__(self, task: Task, rows: _Rows, inside: Condition) -> None:
        self._task, self._rows, self._axis, self._inside = task, rows, task.axes[0], inside
        entry = sum(scalar_bytes(each.type) for each in rows.operands)
        self._of_thread = min(_WINDOW_BYTES // _THREADS // entry, _MOST_OF_THREAD)
        self._state = [_cell(f"state{n}", each.type) for n, each in enumerate(rows.loop.firsts)]

    def launches(self) -> list[Node]:
        task, axis, grid = self._task, self._axis, Grid(self._task)
        height = algebra.maximum(grid.count[axis] // _ENOUGH_BLOCKS, _FEWEST_ROWS)
        height = grid.on_host("rows", algebra.minimum(height, _THREADS))
        blocks, plain = grid.cut([height]), program(task.works, task.launched)
        is_row, has_row = THREAD[0] < height, (THREAD[0] < height) & self._inside
        streamed = [*self._windows(has_row), *when(is_row, self._rest())]
        body = [
            Let(axis, corner(axis) + THREAD[0]),
            *self._bounds(has_row, height),
            *when(var("gaps").equals(0), streamed, when(is_row, plain)),
        ]
        end = grid.first[axis] + grid.count[axis]
        in_order = For(axis, grid.first[axis], var(axis) < end, poly(1), tuple(plain))
        launch = Launch(
            "sparse",
            blocks,
            (poly(_THREADS), poly(1), poly(1)),
            _THREADS,
            (Variant(0, grid.each_tile(body), (*task.private, *self._buffers())),),
            meaning=Variant(0, (in_order,), task.private),
        )
        return [*grid.setup, *grid.launches(launch)]

    def _buffers(self) -> Iterator[Buffer]:
        yield from (Buffer(name, True, 8) for name in ("block_start", "block_end", "block_gaps"))
        yield from (Buffer(name, False, 8) for name in ("row_start", "row_end"))
        yield Buffer("row_starts", True, 8, (_THREADS,))
        for cell in self._state:
            yield from (Buffer(name, False, cell.align) for name in (cell.array, f"next_{cell}"))
        for position, each in enumerate(self._rows.operands):
            size = scalar_bytes(each.type)
            yield Buffer(f"loaded{position}", False, size, (self._of_thread,))
            yield Buffer(f"window{position}", True, size, (self._of_thread * _THREADS,))

    def _bounds(self, has_row: Condition, height: Poly) -> Iterator[Node]:
        """Finds the entries of each row and of the block, and counts the gaps between rows."""
        rows, thread = self._rows, THREAD[0]
        start, end, first, last, gaps = (
            _cell(name, "i64")
            for name in ("row_start", "row_end", "block_start", "block_end", "block_gaps")
        )
        previous, following = (
            self._inside.substitute({self._axis: var(self._axis) + each}) for each in (-1, 1)
        )
        length = extreme("smax", rows.length, number(0))
        own = [
            *map(Assign, self._state, rows.loop.firsts),
            Assign(start, widened(expr.read(self._state[rows.index]))),
            Assign(end, binary("add", expr.read(start), length)),
            copy(_cell("row_starts", "i64", thread), start),
        ]
        nothing = [Assign(each, number(0)) for each in (start, end)]
        yield from when(has_row, own, nothing)
        yield from when(thread.equals(0), [Assign(e, number(0)) for e in (first, last, gaps)])
        yield from (Fetch("own_start", expr.read(start)), Fetch("own_end", expr.read(end)))
        yield Barrier()
        gap = run([Define("", Atomic("i64", (number(0), number(1)), gaps, "add"))])
        neighbour = Fetch("next_start", expr.read(_cell("row_starts", "i64", thread + 1)))
        compared = [neighbour, *when(~var("next_start").equals(var("own_end")), [gap])]
        yield from when(
            has_row,
            [
                *when(thread.equals(0) | ~previous, [copy(first, start)]),
                *when((thread + 1 < height) & following, compared, [copy(last, end)]),
            ],
        )
        yield Barrier()
        names = {"entries_start": first, "entries_end": last, "gaps": gaps}
        yield from (Fetch(name, expr.read(cell)) for name, cell in names.items())

    def _windows(self, has_row: Condition) -> list[Node]:
        rows, loop = self._rows, self._rows.loop
        window, entry, end = var("window"), var("entry"), var("entries_end")
        width, place = self._of_thread * _THREADS, var("nth") * _THREADS + THREAD[0]
        # Beyond the end, the last entry is loaded again, so that no load waits for a branch.
        position = algebra.minimum(window + place, end - 1)
        index = {loop.names[rows.index]: Index(self._state[rows.index].type, (), position)}
        loads, stores = [], []
        staged: dict[Expr, Expr] = {}
        for n, operand in enumerate(rows.operands):
            loaded = _cell(f"loaded{n}", operand.type, var("nth"))
            loads.append(Assign(loaded, _replaced(operand, {}, index)))
            stores.append(copy(_cell(f"window{n}", operand.type, place), loaded))
            staged[operand] = expr.read(_cell(f"window{n}", operand.type, entry))
        state: dict[str, Expr] = dict(zip(loop.names, map(expr.read, self._state), strict=True))
        nexts = [replace(each, array=f"next_{each}") for each in self._state]
        turn = (
            *map(Assign, nexts, (_replaced(each, staged, state) for each in loop.nexts)),
            *map(copy, self._state, nexts),
        )
        limits = [
            Let(name, algebra.minimum(algebra.maximum(var(own) - window, 0), width))
            for name, own in (("from_entry", "own_start"), ("to_entry", "own_end"))
        ]
        taking = For(str(entry), var("from_entry"), entry < var("to_entry"), poly(1), turn, 4)
        body = (
            unrolled("nth", self._of_thread, loads),
            unrolled("nth", self._of_thread, stores),
            Barrier(),
            *when(has_row, [*limits, taking]),
            Barrier(),
        )
        return [For(str(window), var("entries_start"), window < end, poly(width), body, 1)]

    def _rest(self) -> list[Node]:
        """Returns the task's statements, which take the loop's results from the thread's state."""
        work = self._rows.work

        def finished(node: Expr) -> Expr:
            return expr.read(self._state[node.number]) if isinstance(node, Final) else node

        simpler = replace(work, value=expr.rewrite(work.value, finished))
        works = [simpler if each is work else each for each in self._task.works]
        return program(works, self._task.launched)
