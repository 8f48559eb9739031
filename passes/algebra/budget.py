"""All the limits on the work that isl may do for one region.

A limit of operations gives the same result on every machine. On rare problems isl spends minutes
on a few operations, so each step has a limit of CPU time too. A `Budget` records when one of those
is reached, because the result can then depend on the machine.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limit:
    """What one step may take. Without `seconds`, it gets those of the region's budget."""

    operations: int
    seconds: float | None = None


MODEL = Limit(3_000_000)
MODEL_OF_SEVERAL = Limit(700_000)
"""A region of several nests loses little by being split, so it is given up sooner."""
SCHEDULE = Limit(6_000_000)
"""This holds for the first schedule, and again for each attempt to improve it."""
SCHEDULE_AGAIN = Limit(2_000_000)
"""A part of a region that ran out of budget may hold the same costly accesses."""
BAND = Limit(1_500_000)
TILING = Limit(3_000_000)
MAPPING = Limit(10_000_000)
PARAMETERS = Limit(100_000)
"""For the parameters with which anything runs. If that is hard, the mapping is far harder."""
GLANCE = Limit(20_000)
"""For a question whose answer only spares the guard a check."""
COVER = Limit(100_000)
"""For whether the writes cover a range of an array. Past it, the range is copied in."""
OVERLAP = Limit(200_000)
EXTREMUM = (Limit(50_000, 0.5), Limit(500_000, 3))
"""An extremum over a set with existential variables is tried with each of these in turn."""
SCHEDULE_CHECK = Limit(100_000_000, 15)
PLAN_CHECK = Limit(10_000_000)

LARGEST_SCHEDULING_PROBLEM = 1500
"""isl's scheduler is not given more statements times pieces of dependences than this."""
LARGEST_DATAFLOW_PROBLEM = 3000
"""A region of many loops is split if one array has more writes times uses that may meet."""

_MOST_SECONDS = 20
_LEAST_SECONDS = 3
_SCHEDULER_SECONDS = 4.0
_SCHEDULER_SECONDS_AFTERWARDS = 0.2


class BudgetExceededError(Exception):
    """An isl computation needed more operations or time than it was given."""


@dataclass(eq=False)
class Budget:
    """What one attempt at a region may spend, and what it has spent."""

    wasted: float = 0
    """The CPU seconds that went into rejected regions around this one."""
    is_retry: bool = False
    """Whether one of those ran out of budget."""
    in_scheduler: float = 0
    """The CPU seconds that isl's scheduler has taken so far, for those regions too."""
    has_timed_out: bool = False

    @property
    def schedule(self) -> Limit:
        return SCHEDULE_AGAIN if self.is_retry else SCHEDULE

    def seconds(self, limit: Limit) -> float:
        own = max(_MOST_SECONDS - self.wasted, _LEAST_SECONDS)
        return own if limit.seconds is None else limit.seconds

    def scheduler(self, operations: int) -> Limit:
        """Returns the limit for the next call of isl's scheduler."""
        left = _SCHEDULER_SECONDS - self.in_scheduler
        return Limit(operations, max(left, _SCHEDULER_SECONDS_AFTERWARDS))
