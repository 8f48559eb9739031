"""Asserts that a plan leaves in memory what its source does, for a few values of the parameters.

Values are fingerprints of their whole history, so this holds only if each read sees its original
writer, or a faithful copy or recomputation, and each cell ends with its last writer's value.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from passes.algebra import budget
from passes.algebra.poly import TRUE, Condition
from passes.check.lanes import Scope
from passes.check.machine import Machine, TooLongError
from passes.check.memory import Storage
from passes.check.samples import Samples, eager, paths
from passes.check.source import Source
from passes.mapping.looptree import Launch
from passes.mapping.plan import Plan
from passes.model.extents import Extent
from passes.model.scop import Array, Scop
from passes.schedule.transforms.combiners import combiner
from passes.schedule.tree import Schedule

_LAST_RESORT = 120_000
_LAST_RESORTS = 2
"""So many samples of that size are tried, as long as each reaches the launch that it is for."""
_MOST_BATCHES, _MOST_BATCHES_AT_LAST = 2500, 10_000
"""The source runs one instance at a time wherever its loops share a scalar."""
_MOST_PATHS = 6
_MOST_INSTANCES = (20_000, 2000)
"""The second is for long sequential chains, which take too many steps at the first."""


def check(
    scop: Scop, schedule: Schedule, plan: Plan, architecture: int | None = None
) -> set[Launch]:
    """Checks the kernels for one architecture or for all, and gives the launches that it reached.

    `scop` is the model from before scheduling. It is the reference, unless a reduction may have
    been regrouped: fingerprints tell (a + b) + c from a + (b + c).
    """
    has_grown = not {s.name for s in schedule.scop.statements} <= {s.name for s in scop.statements}
    has_grown &= not schedule.scop.arrays.keys() <= scop.arrays.keys()
    if has_grown and any(combiner(each.target, each.value, each.guard) for each in scop.statements):
        scop = schedule.scop
    with scop.sets.within(budget.PLAN_CHECK):
        source = Source(scop)
    variants = (each for launch in plan.launches for each in launch.variants)
    architectures = [architecture] if architecture else sorted({v.architecture for v in variants})
    plan = replace(plan, host=eager(plan.host))
    reached: set[Launch] = set()

    def passes(parameters: Scope | None, most_batches: int = _MOST_BATCHES) -> bool:
        if parameters is None:
            return False
        try:
            with np.errstate(all="ignore"):
                reached.update(_compare(source, plan, parameters, architectures, most_batches))
        except TooLongError:
            return False
        except AssertionError as error:
            integers = (name for name, each in scop.parameters.items() if each.type[0] == "i")
            values = "".join(f", {name} = {parameters[name]}" for name in integers)
            raise AssertionError(f"the plan is wrong: {error}{values}") from None
        return True

    tried: set[Condition] = set()
    for launch, wanted in paths(plan.host, {}):
        if launch not in reached and wanted not in tried and len(tried) < _MOST_PATHS:
            tried.add(wanted)
            samples, is_first = Samples(source, schedule, plan, wanted), not reached
            for direction in (1, -1, 0):
                found = (samples.find(direction, most) for most in _MOST_INSTANCES)
                if any(map(passes, found)) and not is_first:
                    break
    for _ in range(_LAST_RESORTS):
        missed = [pair for pair in paths(plan.host, {}) if pair[0] not in reached]
        if not missed:
            break
        launch, wanted = missed[0]
        for direction, stretch in ((int(wanted == TRUE), 1), (1, 2)):
            if launch not in reached:
                samples = Samples(source, schedule, plan, wanted, stretch)
                if (sample := samples.find(direction, _LAST_RESORT)) is None:
                    sample = samples.smallest(_LAST_RESORT)
                passes(sample, _MOST_BATCHES_AT_LAST)
        if launch not in reached:
            break
    return reached


def _compare(
    source: Source, plan: Plan, parameters: Scope, architectures: list[int], most_batches: int
) -> set[Launch]:
    def span(each: Extent) -> tuple[int, int]:
        return parameters.number(each.first), parameters.number(each.size)

    def storage(array: Array, first: int, size: int) -> Storage:
        granule = math.gcd(array.cell, *map(parameters.number, array.strides))
        return Storage(array.name, array.offset, first, size, granule)

    def arrays() -> Iterator[Storage]:
        return (storage(each.array, *span(each.touched)) for each in plan.footprints)

    def host() -> dict[str, Storage]:
        result, random = {each.name: each for each in arrays()}, np.random.PCG64(0)
        for each in result.values():
            each.bytes[:] = random.random_raw(len(each.bytes) // 8 + 1).view(np.uint8)[
                : len(each.bytes)
            ]
        return result

    expected = source.run(parameters, host(), most_batches)
    for architecture in architectures:
        actual, device = host(), {each.name: each for each in arrays()}
        for scratch in plan.scratch:
            device[scratch.array.name] = storage(scratch.array, 0, parameters.number(scratch.size))
        for each in plan.footprints:
            name, copied = each.array.name, span(each.copied_in)
            device[name].part(*copied)[:] = actual[name].part(*copied)
        machine = Machine(device, architecture)
        machine.run(plan.host, Scope(parameters))
        for each in plan.footprints:
            name, copied = each.array.name, span(each.written)
            actual[name].part(*copied)[:] = device[name].part(*copied)
        for name, array in source.scop.arrays.items():
            if name in source.scop.written and (
                array.is_result or (array.base and not array.is_local)
            ):
                got = device[name] if array.is_result else actual[name]
                wrong = np.flatnonzero(got.bytes[: got.size] != expected[name].bytes[: got.size])
                assert not len(wrong), (
                    f"byte {got.first + wrong[0]} of {name} differs from the source's, "
                    f"for architecture {architecture}"
                )
    return machine.launched
