"""The offload plan of a region: its guard, its memory, and the host's loops around its kernels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from passes.algebra import budget, limits
from passes.algebra.budget import BudgetExceededError
from passes.algebra.magnitudes import ordered
from passes.algebra.poly import Condition, Poly
from passes.ir.instruction import Instruction
from passes.mapping import looptree
from passes.mapping.host import cost
from passes.mapping.host.aliasing import Aliasing, aliasing
from passes.mapping.host.footprints import Footprint, footprints
from passes.mapping.host.inspector import Inspector, inspector
from passes.mapping.host.launches import host_program
from passes.mapping.looptree import Body, Launch, Scratch
from passes.model.expr import Access
from passes.model.scop import Array, Scop, Statement
from passes.options import Options
from passes.rejection import Reason, Rejection
from passes.schedule import tree
from passes.schedule.tree import Schedule


@dataclass(frozen=True, eq=False)
class Plan:
    scop: Scop
    has_work: Condition
    """Whether any loop runs. The other conditions, and all sizes, take that for granted."""
    is_profitable: Condition
    """The inline test: the user's threshold, or else whether the call is worth weighing."""
    work: tuple[Poly, ...] | None
    """What the runtime weighs, by GPUJIT.h's POLLY_WORK_ kinds. None with the user's threshold."""
    aliasing: Aliasing
    footprints: tuple[Footprint, ...]
    scratch: tuple[Scratch, ...]
    host: Body
    host_depths: Mapping[Instruction, int]
    """For the instruction behind each statement, how many host loops are around its kernel."""
    inspector: Inspector | None
    exited: Access | None = None
    """The result that kernels set if they meet an error exit. Their work must then be undone."""
    largest_piece: int | None = None
    """The longest stride of a free-form nest with several axes, if all are constant."""
    most_serial: Statement | None = None
    """The statement that runs in sequence for longest, to blame if that makes a call too slow."""

    @property
    def arrays(self) -> Mapping[str, Array]:
        """Everything in global memory."""
        listed = [*(each.array for each in self.footprints), *(each.array for each in self.scratch)]
        return {array.name: array for array in listed}

    @property
    def launches(self) -> list[Launch]:
        return [node for node in looptree.walk(self.host) if isinstance(node, Launch)]

    def __str__(self) -> str:
        lines = [
            f"inspect {', '.join(each.arrays)} for {each.name}" for each in self.scop.inspections
        ]
        for each in self.footprints:
            for verb, moved in (("in", each.copied_in), ("out", each.written)):
                if moved.size != 0:
                    lines.append(
                        f"copy {verb} {each.array.name}: {moved.size} bytes from {moved.first}"
                    )
        lines += [f"scratch {each.array.name}: {each.size} bytes" for each in self.scratch]
        return "\n".join([*lines, *looptree.lines(self.host)])


def plan(source: Scop, schedule: Schedule, tiled: Schedule, options: Options) -> Plan:
    """The kernels follow `tiled`. The plain schedule touches the same memory, and is simpler."""
    scop, sets = schedule.scop, schedule.scop.sets
    with sets.within(budget.MAPPING):
        cost.reject_if_tiny(schedule, options)
        with sets.within(budget.PARAMETERS):
            parallel = (part for part in tree.parts(schedule.nodes) if part.is_parallel)
            runs = sets.union(sets.keep(part.domain) for part in parallel)
        try:
            with sets.within(budget.MAPPING):
                host, scratch = host_program(tiled, runs, options)
        except BudgetExceededError:
            if tiled.nodes == schedule.nodes:
                raise
            host, scratch = host_program(schedule, runs, options)
        _reject_huge_numbers(host)
        touched = footprints(schedule, runs)
        # The rows of different matrices may alternate without any two pointers aliasing.
        is_trusted = options.ignore_aliasing and not scop.row_checks
        overlaps = Aliasing() if is_trusted else aliasing(source, scop, touched, runs)
        guesses: dict[str, Poly] = {}
        if options.min_compute is None:
            work, guesses = cost.with_inspections(cost.work(schedule, touched), source)
            is_profitable = cost.is_worth_weighing(work).substitute(guesses)
        else:
            work, is_profitable = None, cost.is_large(schedule, options.min_compute)
        return Plan(
            scop,
            sets.condition(runs),
            is_profitable,
            work,
            overlaps,
            tuple(touched),
            tuple(scratch),
            host,
            {e.statement.origin: len(e.hosts) for e in tree.parts(schedule.nodes)},
            inspector(source, guesses, runs),
            most_serial=_most_serial(schedule),
        )


def _most_serial(schedule: Schedule) -> Statement | None:
    parts = [each for each in tree.parts(schedule.nodes) if not each.is_sum]
    chained = (each for each in parts if each.hosts or (each.loops and not each.point))
    worst = max(chained, key=lambda e: (len(e.hosts) + len(e.loops), not e.point), default=None)
    return worst.statement if worst else None


def _reject_huge_numbers(host: Body) -> None:
    """isl multiplies the model's numbers, and the loops' arithmetic is not checked for overflow."""
    parts = (part for term in set(looptree.control(host)) for part in ordered(term, True))
    if any(abs(each) > limits.LARGEST_NUMBER for part in parts for each in part.terms.values()):
        raise Rejection(Reason.TooComplex, None, "its bounds would not fit in 64 bits")
