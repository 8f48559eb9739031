"""Whether a region is worth offloading, as a condition on its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, var
from passes.mapping.footprints import Footprint
from passes.mapping.looptree import WARP
from passes.options import Options
from passes.rejection import Reason, Rejection
from passes.schedule import tree
from passes.schedule.tree import Schedule
from passes.scop import expr
from passes.scop.model import Statement

# Times in quarters of a nanosecond, so that the guard needs only integers.
_CPU_OPERATION = 1
_THREAD_OPERATION = 20
_LAUNCH = 20_000
_REGION = 200_000
_BYTES_PER_TICK = 2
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


def is_profitable(
    schedule: Schedule, footprints: Sequence[Footprint], options: Options
) -> Condition:
    if options.min_compute == 0:
        return algebra.TRUE
    parts = tree.parts(schedule.nodes)
    operations = algebra.total(
        _count(part.statement, part.domain, part.statement.iterators) * _operations(part.statement)
        for part in parts
    )
    if options.min_compute is not None:
        return operations >= min(options.min_compute, _MOST)
    launches = algebra.total(
        _count(each.parts[0].statement, each.parts[0].domain, each.parts[0].hosts)
        for each in tree.launches(schedule.nodes)
    )
    in_sequence = algebra.total(
        _count(part.statement, part.domain, [*part.hosts, *part.loops])
        * _operations(part.statement)
        for part in parts
    )
    moved = algebra.total(each.copied_in.size + each.written.size for each in footprints)
    on_gpu = launches * _LAUNCH + in_sequence * _THREAD_OPERATION + _REGION
    if not options.managed_memory:
        on_gpu += moved // _BYTES_PER_TICK
    return operations * _CPU_OPERATION > on_gpu


def _operations(statement: Statement) -> int:
    """The store, and each read and operation."""
    nodes = expr.walk(statement.value, statement.guard)
    return 1 + sum(bool(node.operands) or isinstance(node, expr.Read) for node in nodes)


def _count(statement: Statement, domain: isl.Set, names: Iterable[str]) -> Poly:
    """The volume of the box around the values of some variables."""
    sets = statement.sets
    extents = (sets.extent(domain, var(name)) for name in names)
    volume = algebra.product(high - low + 1 for low, high in extents)
    return algebra.select(sets.condition(sets.keep(domain)), volume, 0)
