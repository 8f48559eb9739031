"""Calls isl's scheduler.

Its budget of operations does not bound its time: on a large problem, a few thousand can take
minutes. Nor can it be interrupted. So large problems go to a child process with a time limit.
"""

from __future__ import annotations

import json
import signal
from weakref import WeakSet

import islpy as isl

from passes import child
from passes.algebra.sets import Sets

_OPTIONS = {
    "outer_coincidence": 1,
    "whole_component": 1,
    "maximize_band_depth": 1,
    "max_coefficient": 8,
    "max_constant_term": 32,
}
_LARGEST_PROBLEM = 4000
"""Statements times pieces of dependences."""
_FEW_CONSTRAINTS = 600
_FEW_DIVISIONS = 30
_SECONDS = 4
_CHILD = """
import json, islpy
operations, options = json.loads(task)
context = islpy.Context()
problem = islpy.ScheduleConstraints.read_from_str(context, data.decode())
for name, value in options.items():
    getattr(context, f"set_schedule_{name}")(value)
context.set_max_operations(operations)
context.reset_operations()
schedule = problem.compute_schedule()
context.set_max_operations(0)
print(schedule)
"""

_too_slow: WeakSet[Sets] = WeakSet()
"""The regions that have used up their time."""


def solve(sets: Sets, domain: isl.UnionSet, order: isl.UnionMap) -> isl.Schedule | None:
    """A schedule that keeps an order, with its parallel loops outermost; or None."""
    relations = order.get_map_list()
    pieces = [p for each in range(len(relations)) for p in relations.get_at(each).get_basic_maps()]
    if domain.n_set() * len(pieces) > _LARGEST_PROBLEM:
        return None
    problem = isl.ScheduleConstraints.on_domain(domain).set_validity(order)
    problem = problem.set_coincidence(order).set_proximity(order)
    if (
        sum(each.n_constraint() for each in pieces) > _FEW_CONSTRAINTS
        or sum(each.dim(isl.dim_type.div) for each in pieces) > _FEW_DIVISIONS
    ):
        return _in_child(sets, problem)
    for name, value in _OPTIONS.items():
        getattr(sets.context, f"set_schedule_{name}")(value)
    try:
        return problem.compute_schedule()
    except isl.Error as error:
        if "unable to carry dependences" in str(error):
            return None
        raise


def _in_child(sets: Sets, problem: isl.ScheduleConstraints) -> isl.Schedule | None:
    if sets in _too_slow:
        return None
    task = json.dumps([sets.context.get_max_operations(), _OPTIONS])
    done = child.run(_CHILD, task, str(problem).encode(), _SECONDS)
    if done.returncode == -signal.SIGXCPU:
        _too_slow.add(sets)
    return (
        None if done.returncode else isl.Schedule.read_from_str(sets.context, done.stdout.decode())
    )
