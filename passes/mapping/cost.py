"""Whether a region is worth offloading, as a function of its parameters.

The estimate leans towards the CPU: it takes the host's code to be vectorised and its data cached.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, var
from passes.mapping.footprints import Footprint
from passes.mapping.looptree import WARP
from passes.options import Options
from passes.rejection import Reason, Rejection
from passes.schedule import tree
from passes.schedule.tree import Part, Schedule
from passes.scop import expr
from passes.scop.expr import Expr, Op, Read
from passes.scop.operations import LIBRARY_FUNCTIONS

_TICKS_PER_NANOSECOND = 16
"""Times are whole ticks, so that the guard needs only integers."""
_CPU_OPERATION = 2
_CPU_DIVISION = 12
_CPU_LIBRARY_CALL = 100
_THREAD_OPERATION = 32
"""In a GPU thread's own loop."""
_LAUNCH = 5_000 * _TICKS_PER_NANOSECOND
_REGION = 50_000 * _TICKS_PER_NANOSECOND
_BYTE = 1
_MOST = 1 << 56


def reject_if_tiny(schedule: Schedule, options: Options) -> None:
    """A grid that is known never to fill a warp cannot pay."""
    if options.process_unprofitable:
        return
    sets = schedule.scop.sets
    for part in tree.parts(schedule.nodes):
        points = 1
        for low, high in (sets.constant_extent(part.domain, each) for each in part.point):
            points *= WARP if low is None or high is None else high - low + 1
        if points >= WARP:
            return
    raise Rejection(Reason.Unprofitable)


def is_large(schedule: Schedule, least: int) -> Condition:
    """Whether the region does at least so many reads, operations and stores."""
    if least <= 0:
        return algebra.TRUE
    counts = (_instances(part) * (1 + len(_steps(part))) for part in tree.parts(schedule.nodes))
    return algebra.total(counts) >= min(least, _MOST)


def saving(schedule: Schedule, footprints: Sequence[Footprint], options: Options) -> Poly:
    """The nanoseconds by which a GPU that is already running would be faster."""
    parts = tree.parts(schedule.nodes)
    on_cpu = algebra.total(_instances(part) * sum(map(_cpu_time, _steps(part))) for part in parts)
    on_gpu = algebra.poly(_REGION)
    for launch in tree.launches(schedule.nodes):
        first = launch.parts[0]
        on_gpu += _count(first, first.domain, first.hosts) * _LAUNCH
    for part in (part for part in parts if part.loops):
        in_sequence = _count(part, part.domain, [*part.hosts, *part.loops])
        on_gpu += in_sequence * len(_steps(part)) * _THREAD_OPERATION
    if not options.managed_memory:
        on_gpu += algebra.total(f.copied_in.size + f.written.size for f in footprints) * _BYTE
    return (on_cpu - on_gpu) // _TICKS_PER_NANOSECOND


def _steps(part: Part) -> list[Expr]:
    nodes = expr.walk(part.statement.value, part.statement.guard)
    return [node for node in nodes if node.operands or isinstance(node, Read)]


def _cpu_time(node: Expr) -> int:
    if isinstance(node, Op) and node.detail in LIBRARY_FUNCTIONS:
        return _CPU_LIBRARY_CALL
    is_slow = isinstance(node, Op) and (node.opcode == "fdiv" or node.detail == "sqrt")
    return _CPU_DIVISION if is_slow else _CPU_OPERATION


def _instances(part: Part) -> Poly:
    return _count(part, part.statement.domain, part.statement.iterators)


def _count(part: Part, domain: isl.Set, names: Sequence[str]) -> Poly:
    """Roughly how many values some variables take: their box, less the corners of a triangle."""
    sets = part.statement.sets
    lengths, slanted = [], 0
    for number, name in enumerate(names):
        if not sets.is_determined(domain, var(name), names[:number]):
            low, high = sets.extent(domain, var(name))
            lengths.append(high - low + 1)
            within = sets.extent(domain, var(name), names[:number])
            slanted += not all(each.is_invariant for each in within)
    volume = algebra.ceil_div(algebra.product(lengths), math.factorial(slanted + 1))
    return algebra.select(sets.condition(sets.keep(domain)), volume, 0)
