"""Calls isl's scheduler, within a region's allowance of time."""

from __future__ import annotations

import time

import islpy as isl

from passes.algebra.budget import LARGEST_SCHEDULING_PROBLEM, BudgetExceededError
from passes.algebra.sets import Sets

_OPTIONS = {
    "outer_coincidence": 1,
    "whole_component": 1,
    "maximize_band_depth": 1,
    "max_coefficient": 8,
    "max_constant_term": 32,
}


def solve(sets: Sets, domain: isl.UnionSet, order: isl.UnionMap) -> isl.Schedule | None:
    """A schedule that keeps an order, with its parallel loops outermost; or None."""
    relations = order.get_map_list()
    pieces = sum(relations.get_at(each).n_basic_map() for each in range(len(relations)))
    if domain.n_set() * pieces > LARGEST_SCHEDULING_PROBLEM:
        return None
    problem = isl.ScheduleConstraints.on_domain(domain).set_validity(order)
    problem = problem.set_coincidence(order).set_proximity(order)
    for name, value in _OPTIONS.items():
        getattr(sets.context, f"set_schedule_{name}")(value)
    start = time.thread_time()
    try:
        with sets.within(sets.budget.scheduler(sets.context.get_max_operations())):
            return problem.compute_schedule()
    except BudgetExceededError:
        return None
    except isl.Error as error:
        if "unable to carry dependences" in str(error):
            return None
        raise
    finally:
        sets.budget.in_scheduler += time.thread_time() - start
