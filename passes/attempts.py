"""Gives each attempt at a region its budget, and turns every way of failing into a rejection."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from passes.algebra.budget import Budget, BudgetExceededError
from passes.errors import Error
from passes.ir.module import Block
from passes.model.region import Region
from passes.rejection import Reason, Rejection

_T = TypeVar("_T")


class Attempts(Generic[_T]):
    """With `tolerant`, an internal error leaves a region on the CPU instead of ending the run."""

    def __init__(self, offload: Callable[[Region], _T], *, tolerant: bool) -> None:
        self._offload, self._tolerant = offload, tolerant
        self._wasted: dict[Block, float] = defaultdict(float)
        self._in_scheduler: dict[Block, float] = defaultdict(float)
        self._over_budget: set[Block] = set()
        self.timed_out: set[Block] = set()
        """The blocks of every region for which a limit of CPU time was reached."""

    def __call__(self, region: Region) -> _T:
        header, start = region.loops[0].header, time.thread_time()
        budget = Budget(
            self._wasted[header], header in self._over_budget, self._in_scheduler[header]
        )
        try:
            return self._offload(replace(region, budget=budget))
        except Exception as error:
            spent = time.thread_time() - start
            for block in region.blocks:
                self._wasted[block] += spent
                self._in_scheduler[block] = budget.in_scheduler
            if isinstance(error, BudgetExceededError | RecursionError):
                self._over_budget.update(region.blocks)
                why = "the analysis ran out of its budget"
                raise Rejection(Reason.TooComplex, None, why) from None
            if not self._tolerant or isinstance(error, Rejection | Error):
                raise
            raise Rejection(Reason.InternalError, None, repr(error)) from error
        finally:
            if budget.has_timed_out:
                self.timed_out.update(region.blocks)
