"""Gives each kernel of a schedule its shape, inside the host's loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, TRUE, poly, var
from passes.mapping.kernel.recurrences import forward_recurrences
from passes.mapping.kernel.registers import promote
from passes.mapping.kernel.storage import allocate
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import Body, For, Launch, Node, Scratch, walk, when
from passes.mapping.shapes.blockwise import blockwise
from passes.mapping.shapes.closure.kernels import closure
from passes.mapping.shapes.closure.pivots import Pivots
from passes.mapping.shapes.contraction.consumers import consumed_contraction
from passes.mapping.shapes.contraction.shape import contraction
from passes.mapping.shapes.general import general
from passes.mapping.shapes.jammed import jammed
from passes.mapping.shapes.persistent import persistent
from passes.mapping.shapes.rows.groups import rows
from passes.mapping.shapes.sparse import sparse
from passes.mapping.shapes.staged import staged, staged_nest
from passes.mapping.shapes.stencil import stencil
from passes.mapping.shapes.streaming.shape import streamed_steps, streamed_sweep
from passes.mapping.shapes.sums.kernel import Sum
from passes.mapping.shapes.terms import terms
from passes.options import Options
from passes.schedule import tree
from passes.schedule.tree import HostLoop, Parallel, Schedule

_SHAPES = (
    sparse,
    contraction,
    consumed_contraction,
    terms,
    staged,
    staged_nest,
    jammed,
    streamed_sweep,
)
"""Tried in order. What none of them takes gets the general shape."""
_MOST_COLOURS = 4


def host_program(schedule: Schedule, runs: isl.Set, options: Options) -> tuple[Body, list[Scratch]]:
    """`runs` is a flat set of the parameters for which the region is offloaded at all."""
    around = dict(_enclosing(schedule.nodes, ()))
    tasks = {launch: Task.of(launch, options) for launch in around}
    placed, scratch = allocate(
        schedule.scop, list(tasks.values()), {tasks[k]: v for k, v in around.items()}
    )
    mapper = _Mapper(schedule, dict(zip(tasks, placed, strict=True)))
    body = mapper.nodes(schedule.nodes, runs)
    own = {e.array.name: e for node in walk(body) if isinstance(node, Launch) for e in node.scratch}
    return (*mapper.prologue, *body), [*scratch, *mapper.scratch, *own.values()]


def _enclosing(
    nodes: Iterable[tree.Node], loops: tuple[HostLoop, ...]
) -> Iterator[tuple[Parallel, tuple[HostLoop, ...]]]:
    for node in nodes:
        if isinstance(node, Parallel):
            yield node, loops
        else:
            yield from _enclosing(node.body, (*loops, node))


class _Mapper:
    def __init__(self, schedule: Schedule, tasks: Mapping[Parallel, Task]) -> None:
        self._scop, self._tasks = schedule.scop, tasks
        self._sets = next(iter(tasks.values())).sets
        self.scratch: list[Scratch] = []
        """The memory that the shapes ask for."""
        self.prologue: list[Node] = []
        """What must run once, before everything else."""
        self._sums = {task: Sum(task) for task in tasks.values() if task.summed}

    def nodes(self, nodes: Iterable[tree.Node], known: isl.Set) -> list[Node]:
        """`known` is a flat set that holds wherever the nodes are reached."""
        result: list[Node] = []
        for is_loop, run in itertools.groupby(nodes, lambda node: isinstance(node, HostLoop)):
            if is_loop:
                result += (n for e in run if isinstance(e, HostLoop) for n in self._loop(e, known))
            else:
                result += self._kernels([self._tasks[each] for each in tree.launches(run)], known)
        return result

    def _kernels(self, tasks: Sequence[Task], known: isl.Set) -> list[Node]:
        result: list[Node] = []
        for group, fused in rows(tasks):
            apart: list[Node] = []
            for task in group:
                launch = self._sum(self._sums[task], known) if task.summed else _shaped(task)
                apart += when(self._sets.condition(task.launched, known), launch)
            result += when(fused.is_suited(known), fused.launch(), apart) if fused else apart
        return result

    def _sum(self, total: Sum, known: isl.Set) -> list[Node]:
        is_long = total.is_long
        if is_long == FALSE:
            return _shaped(total.task)
        self.scratch += total.scratch
        self.prologue += total.prologue
        if self._sets.implies(known, is_long):
            return total.launch()
        return when(is_long, total.launch(), _shaped(total.task))

    def _loop(self, loop: HostLoop, known: isl.Set) -> list[Node]:
        sets, name = self._sets, loop.iterator
        tasks = [self._tasks[each] for each in tree.launches(loop.body)]
        outer = tasks[0].hosts[: tasks[0].hosts.index(name)]
        if loop.across is not None:
            outer = tuple(each for each in outer if each not in loop.across)
            entered = sets.union(sets.shadow(task.launched, outer) for task in tasks)
            return when(sets.condition(entered, known), blockwise(tasks, name, loop.across))
        if found := Pivots.of(self._scop, loop, tasks[0]):
            nodes, scratch = closure(found)
            self.scratch += scratch
            return when(sets.condition(found.task.launched, known), nodes)
        if all(isinstance(each, HostLoop) and each.across for each in loop.body):
            runs = sets.union(sets.shadow(task.launched, [*outer, name]) for task in tasks)
            first, last = sets.loose_extent(runs, name, outer)
            entered = steps = sets.shadow(runs, outer).intersect(known)
        else:
            runs = sets.union(sets.keep(task.launched, [*outer, name]) for task in tasks)
            first, last = sets.extent(runs := runs.intersect(known), var(name), outer)
            entered = sets.drop(runs, [name])
            steps = entered.intersect(sets.where(var(name).between(first, last))).coalesce()
        is_innermost = all(isinstance(each, Parallel) for each in loop.body)
        # A kernel that takes the whole loop would add each sum in one thread.
        has_long_sum = algebra.any_of(self._sums[task].is_long for task in tasks if task.summed)
        sweeps = self._sweeps(loop.body) if has_long_sum != TRUE else []
        whole = stencil(sweeps, name, first, last, steps) if sweeps else None
        if is_innermost and sweeps and not whole:
            whole = persistent([_prepared(each) for each in tasks], name, first, last, steps)
        nodes = []
        if not whole or has_long_sum != FALSE:
            inside = steps.intersect(sets.where(has_long_sum)) if whole else steps
            body = tuple(self.nodes(loop.body, inside))
            nodes = [For(name, first, var(name) <= last, poly(1), body)]
        if whole:
            nodes = when(has_long_sum, nodes, whole[0])
            self.scratch += whole[1]
        elif sweeps and (streamed := streamed_steps(sweeps, name, first, last, steps)):
            nodes = when(streamed[0], streamed[1], nodes)
            self.scratch += streamed[2]
        return when(sets.condition(entered, known), nodes)

    def _sweeps(self, body: Iterable[tree.Node]) -> list[Task]:
        """Returns the kernels of one time step, with any loop over a few colours written out.

        The list is empty if the step has other loops.
        """
        result: list[Task] = []
        for node in body:
            tasks = [self._tasks[each] for each in tree.launches([node])]
            if isinstance(node, HostLoop):
                if node.across is not None or any(isinstance(e, HostLoop) for e in node.body):
                    return []
                runs = self._sets.union(task.launched for task in tasks)
                low, high = self._sets.constant_extent(runs, var(node.iterator))
                if low is None or high is None or high - low >= _MOST_COLOURS:
                    return []
                copies = (t.at(node.iterator, n) for n in range(low, high + 1) for t in tasks)
                tasks = [each for each in copies if each.works]
            result += tasks
        return result


def _shaped(task: Task) -> list[Node]:
    task = _prepared(task)
    return next(filter(None, (shape(task) for shape in _SHAPES)), None) or general(task)


def _prepared(task: Task) -> Task:
    return forward_recurrences(promote(task.oriented()))
