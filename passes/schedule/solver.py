"""Calls isl's scheduler, within a region's allowance of time."""

from __future__ import annotations

import time
from weakref import WeakKeyDictionary

import islpy as isl

from passes.algebra.sets import BudgetExceededError, Sets

_OPTIONS = {
    "outer_coincidence": 1,
    "whole_component": 1,
    "maximize_band_depth": 1,
    "max_coefficient": 8,
    "max_constant_term": 32,
}
_LARGEST_PROBLEM = 4000
"""Statements times pieces of dependences."""
_SECONDS_FOR_A_REGION = 4.0
_SECONDS_AFTERWARDS = 0.2

_spent: WeakKeyDictionary[Sets, float] = WeakKeyDictionary()


def solve(sets: Sets, domain: isl.UnionSet, order: isl.UnionMap) -> isl.Schedule | None:
    """A schedule that keeps an order, with its parallel loops outermost; or None."""
    relations = order.get_map_list()
    pieces = sum(relations.get_at(each).n_basic_map() for each in range(len(relations)))
    if domain.n_set() * pieces > _LARGEST_PROBLEM:
        return None
    problem = isl.ScheduleConstraints.on_domain(domain).set_validity(order)
    problem = problem.set_coincidence(order).set_proximity(order)
    for name, value in _OPTIONS.items():
        getattr(sets.context, f"set_schedule_{name}")(value)
    spent, start = _spent.get(sets, 0.0), time.thread_time()
    seconds = max(_SECONDS_FOR_A_REGION - spent, _SECONDS_AFTERWARDS)
    try:
        with sets.budget(sets.context.get_max_operations(), seconds):
            return problem.compute_schedule()
    except BudgetExceededError:
        return None
    except isl.Error as error:
        if "unable to carry dependences" in str(error):
            return None
        raise
    finally:
        _spent[sets] = spent + time.thread_time() - start
