"""The offload plan of a region: its guard, its memory, and the host's loops around its kernels."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from passes.algebra import poly as algebra
from passes.algebra.magnitudes import ordered
from passes.algebra.poly import Condition, Poly
from passes.algebra.sets import BudgetExceededError
from passes.ir.layout import scalar_bytes
from passes.mapping import cost, looptree
from passes.mapping.footprints import Footprint, Range, footprints
from passes.mapping.host import host_program
from passes.mapping.looptree import Body, Launch, address
from passes.mapping.storage import Scratch
from passes.options import Options
from passes.rejection import Reason, Rejection
from passes.schedule import tree
from passes.schedule.tree import Schedule
from passes.scop.model import Array, HostLoad, Scop

_BUDGET = 10_000_000
_LARGEST_NUMBER = 1 << 61


@dataclass(frozen=True, eq=False)
class Plan:
    scop: Scop
    has_work: Condition
    """Whether any loop runs. The other conditions, and all sizes, take that for granted."""
    is_profitable: Condition
    """The inline test: the user's threshold, or else whether the call is worth weighing."""
    work: tuple[Poly, ...] | None
    """What the runtime weighs, by GPUJIT.h's POLLY_WORK_ kinds. None with the user's threshold."""
    is_disjoint: Condition
    """Whether what the region writes is apart from all else that it touches."""
    footprints: tuple[Footprint, ...]
    scratch: tuple[Scratch, ...]
    host: Body

    @property
    def arrays(self) -> Mapping[str, Array]:
        """Everything in global memory."""
        listed = [*(each.array for each in self.footprints), *(each.array for each in self.scratch)]
        return {array.name: array for array in listed}

    @property
    def launches(self) -> list[Launch]:
        return [node for node in looptree.walk(self.host) if isinstance(node, Launch)]

    def __str__(self) -> str:
        lines = []
        for each in self.footprints:
            for verb, moved in (("in", each.copied_in), ("out", each.written)):
                if moved.size != 0:
                    lines.append(
                        f"copy {verb} {each.array.name}: {moved.size} bytes from {moved.first}"
                    )
        lines += [f"scratch {each.array.name}: {each.size} bytes" for each in self.scratch]
        return "\n".join([*lines, *looptree.lines(self.host)])


def plan(schedule: Schedule, tiled: Schedule, options: Options) -> Plan:
    """The kernels follow `tiled`. The plain schedule touches the same memory, and is simpler."""
    scop, sets = schedule.scop, schedule.scop.sets
    with sets.budget(_BUDGET):
        cost.reject_if_tiny(schedule, options)
        runs = sets.union(
            sets.keep(part.domain) for part in tree.parts(schedule.nodes) if part.is_parallel
        )
        try:
            with sets.budget(_BUDGET):
                host, scratch = host_program(tiled, runs, options)
        except BudgetExceededError:
            if tiled.nodes == schedule.nodes:
                raise
            host, scratch = host_program(schedule, runs, options)
        _reject_huge_numbers(host)
        touched = footprints(schedule, runs)
        # The rows of different matrices may alternate without any two pointers aliasing.
        is_trusted = options.ignore_aliasing and not scop.row_checks
        is_disjoint = algebra.TRUE if is_trusted else _is_disjoint(scop, touched)
        if options.min_compute is None:
            work = cost.work(schedule, touched)
            is_profitable = cost.is_worth_weighing(work)
        else:
            work, is_profitable = None, cost.is_large(schedule, options.min_compute)
        return Plan(
            scop,
            sets.condition(runs),
            is_profitable,
            work,
            is_disjoint,
            tuple(touched),
            tuple(scratch),
            host,
        )


def _reject_huge_numbers(host: Body) -> None:
    """isl multiplies the model's numbers, and the loops' arithmetic is not checked for overflow."""
    parts = (part for term in set(looptree.control(host)) for part in ordered(term, True))
    if any(abs(each) > _LARGEST_NUMBER for part in parts for each in part.terms.values()):
        raise Rejection(Reason.TooComplex, None, "its bounds would not fit in 64 bits")


def _is_disjoint(scop: Scop, touched: Sequence[Footprint]) -> Condition:
    pairs: list[tuple[str, Range, str, Range]] = []
    excuses: dict[tuple[str, str], Condition] = {}
    for one, other in itertools.combinations(touched, 2):
        are_variables = one.array.size and other.array.size and one.array.base != other.array.base
        if not are_variables and (
            one.array.name in scop.written or other.array.name in scop.written
        ):
            pairs.append((one.array.base or "", one.touched, other.array.base or "", other.touched))
            if one.array.pitch and other.array.pitch:
                excuses[pairs[-1][0], pairs[-1][2]] = _alternate(one, other)
    for parameter in scop.parameters.values():
        if isinstance(load := parameter.definition, HostLoad):
            slot = Range(load.offset, load.offset + scalar_bytes(parameter.type), load.when)
            pairs += [(each.array.base or "", each.written, load.base, slot) for each in touched]
    for check in scop.row_checks:
        table = Range(check.start, check.start + check.count * check.step, check.count > 0)
        pairs += [(each.array.base or "", each.written, check.table, table) for each in touched]
    conditions = []
    for base, own, other_base, theirs in pairs:
        gap = address(other_base) - address(base)
        apart = (own.end <= gap + theirs.start) | (gap + theirs.end <= own.start)
        apart |= excuses.get((base, other_base), algebra.FALSE)
        conditions.append(~own.exists | ~theirs.exists | apart)
    return algebra.all_of(conditions)


def _alternate(one: Footprint, other: Footprint) -> Condition:
    """Whether the rows of one matrix fit between those of another, which has the same pitch."""
    starts, widths = [], []
    for each in (one, other):
        assert each.array.pitch
        flattened = dict.fromkeys(each.array.pitch.names, algebra.poly(0))
        start, end = (edge.substitute(flattened) for edge in (each.touched.start, each.touched.end))
        starts.append(address(each.array.base or "") + start)
        widths.append(end - start)
    assert one.array.pitch
    assert other.array.pitch
    period = algebra.maximum(one.array.pitch, -one.array.pitch, 1)
    place = (starts[1] - starts[0]) % period
    return one.array.pitch.equals(other.array.pitch) & place.between(widths[0], period - widths[1])
