"""Finds values of the parameters for which a region is offloaded, and is small enough to run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np

from passes.algebra.poly import TRUE, Compare, Condition, Substitution, all_of, var
from passes.check.lanes import LANE, Scope
from passes.check.source import Source
from passes.ir import syntax
from passes.mapping.looptree import Body, For, If, Launch, Let, Node, address
from passes.mapping.plan import Plan
from passes.schedule import tree
from passes.schedule.tree import Schedule

_FEW_INSTANCES = 1000
_MOST_BYTES = 1 << 23
_SMALL = 7
_LONGEST_LOOP = {False: 137, True: 41}
"""For a parameter that bounds a sequential loop, by whether its nest is deep or on the host."""
_WIDEST = {1: 1300, 2: 150}
"""For the others, by the number of parallel loops: enough to reach past a kernel's tile."""
_LARGE = 4096
_TRIES = 400
_LADDER = (3, 5, 9, 13, 17, 25, 33, 41, 50, 67, 97, 131, 260, 520, 1030, 4100, 12_300)

_Values = dict[str, int]


def eager(body: Body) -> Body:
    """The host's code, choosing at small sizes the kernels that it keeps for very large ones.

    A kernel that needed thousands of points in order to be right would be reported as wrong.
    """

    def lowered(test: Condition) -> Condition:
        if isinstance(test, Compare) and test.relation == ">=" and test.value.offset < -_LARGE:
            return test.value - test.value.offset >= _LARGE // 16
        return test

    def changed(node: Node) -> Node:
        if isinstance(node, If) and node.otherwise:
            node = replace(
                node,
                condition=all_of(map(lowered, node.condition.conjuncts())),
                otherwise=eager(node.otherwise),
            )
        return replace(node, body=eager(node.body)) if isinstance(node, For | If) else node

    return tuple(map(changed, body))


def paths(
    body: Body, values: Substitution, way: Condition = TRUE
) -> Iterator[tuple[Launch, Condition]]:
    """Each launch, with what the host's tests on the way to it ask of the parameters alone."""
    values = dict(values)
    for node in body:
        if isinstance(node, Launch):
            yield node, way
        elif isinstance(node, Let):
            values[node.name] = node.value.substitute(values)
        elif isinstance(node, For):
            yield from paths(node.body, values, way)
        elif isinstance(node, If):
            test = node.condition.substitute(values)
            for side, holds in ((node.body, test), (node.otherwise, ~test)):
                fixed = all_of(each for each in holds.conjuncts() if each.is_invariant)
                yield from paths(side, values, way & fixed)


class Samples:
    def __init__(
        self, source: Source, schedule: Schedule, plan: Plan, wanted: Condition, stretch: int = 1
    ) -> None:
        """`stretch` multiplies the longest that a sequential loop may be."""
        self._source, self._plan, scop = source, plan, plan.scop
        self._random = Random(str(scop.statements))
        conditions = [plan.has_work, wanted, *(each.condition for each in scop.assumptions)]
        self._conditions = [part for each in conditions for part in each.conjuncts()]
        tests = (each.value for each in wanted.conjuncts() if isinstance(each, Compare))
        self._thresholds = [-each.offset for each in tests if 0 < -each.offset < _WIDEST[1]]
        self._fixed = {name: self._random.getrandbits(62) for name in scop.parameters}
        for name in (*scop.parameters, *plan.arrays):
            self._fixed[str(address(name))] = 4096 + 8 * (self._random.random() < 0.3)
        self._fixed |= dict.fromkeys(scop.findings, 0)
        bits = {name: syntax.bits(each.type) for name, each in scop.parameters.items()}
        self._ranges = {name: 1 << count - 1 for name, count in bits.items() if count}
        self._ranges |= {
            n: 1 << 62 for each in conditions for n in sorted(each.names) if n not in bits
        }
        self._bounds = self._loop_bounds(schedule, stretch)
        self._limits = {name: self._bounds.get(name, _WIDEST[1] + 100) for name in self._ranges}
        self._names = self._random.sample(list(self._ranges), len(self._ranges))
        start = self._start()
        # Twice, because a row must grow before the loop along it can.
        self._small = start and self._grown(start, self._names * 2, _FEW_INSTANCES, _SMALL)

    def find(self, direction: int, instances: int) -> Scope | None:
        """With direction 0 all extents are small. 1 and -1 each stretch different ones."""
        values = self._small
        if values and direction:
            rows = [name for name in self._names if name not in self._bounds]
            values = self._grown(values, rows + self._names[::direction] * 2, instances)
        if values is None or not self._fits(values, instances):
            return None
        return None if direction and values == self._small else self._scope(values)

    def smallest(self, instances: int) -> Scope | None:
        """Shortens loops to two iterations or one, until the sample has few enough instances."""
        values = self._small
        for value, name in itertools.product((2, 1), self._bounds):
            if values and not self._fits(values, instances) and values.get(name, 0) > value:
                changed = values | {name: value}
                has_work = self._source.volume(self._scope(changed)) > 0
                values = changed if has_work and not self._violations(changed) else values
        return self._scope(values) if values and self._fits(values, instances) else None

    def _loop_bounds(self, schedule: Schedule, stretch: int) -> _Values:
        """The parameters of the loops' bounds, each with the most that it may be."""
        parts, result = {part.name: part for part in tree.parts(schedule.nodes)}, _Values()
        for domain in self._source.domains:
            part = parts.get(domain.statement.name)
            point, is_slow = part.point if part else (), not part or bool(part.hosts)
            if part and part.is_sum:
                point = tuple(map(var, part.loops))
            for name, (low, high) in domain.box.items():
                is_parallel = any(each.names == {name} for each in point)
                most = (
                    _WIDEST[min(len(point), 2)]
                    if is_parallel
                    else stretch * _LONGEST_LOOP[is_slow or len(domain.box) > 2]
                )
                result |= {each: min(most, result.get(each, most)) for each in (high - low).names}
        return result

    def _scope(self, values: _Values) -> Scope:
        return Scope(self._fixed | values | {LANE: np.zeros(1, np.int64)})

    def _violations(self, values: _Values) -> int:
        scope = self._scope(values)
        count = sum(not -most <= values[name] < most for name, most in self._ranges.items())
        return count + sum(not scope.holds(each) for each in self._conditions)

    def _fits(self, values: _Values, instances: int) -> bool:
        scope = self._scope(values)
        sizes = [each.touched.size for each in self._plan.footprints]
        sizes += [each.size for each in self._plan.scratch]
        is_small = sum(map(scope.number, sizes)) <= _MOST_BYTES
        return is_small and self._source.volume(scope) <= instances

    def _start(self) -> _Values | None:
        """Changes one parameter at a time, for as long as that violates no more conditions."""
        values = {name: 3 if most > 3 else -1 for name, most in self._ranges.items()}
        least = self._violations(values)
        for _ in range(_TRIES if values else 0):
            if not least:
                break
            above = self._random.choice([12, 40, 200, 13_000, *self._thresholds])
            value = self._random.choice([0, 1, -1, above, self._random.randint(2, 2 * above + 2)])
            changed = values | {self._random.choice(list(values)): value}
            if (count := self._violations(changed)) <= least:
                values, least = changed, count
        for name in () if least else self._names * 2:
            smaller = (values | {name: n} for n in _LADDER if n < values[name])
            values = next((each for each in smaller if not self._violations(each)), values)
        return None if least else values

    def _grown(
        self, values: _Values, names: list[str], instances: int, most: int | None = None
    ) -> _Values:
        """Raises each parameter in turn, as far as it goes without taking work away."""
        for name in names:
            volume, value = self._source.volume(self._scope(values)), most or self._limits[name]
            if name in self._bounds or most:
                value -= self._random.randrange(value // 8 + 2)
            while value > max(values[name], 0):
                changed = values | {name: value}
                has_grown = self._source.volume(self._scope(changed)) >= volume
                if has_grown and self._fits(changed, instances) and not self._violations(changed):
                    values = changed
                value = value * 3 // 4
        return values
