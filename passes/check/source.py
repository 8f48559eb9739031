"""Runs a model's statements as the source program would."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from passes.algebra.poly import Condition, Poly, poly, var
from passes.check.lanes import LANE, Numbers, Scope
from passes.check.machine import TooLongError
from passes.check.memory import Storage
from passes.check.values import Evaluator
from passes.ir.layout import scalar_bytes
from passes.model.scop import Array, Scop, Statement, affine

_MOST_BYTES = 1 << 25


@dataclass(frozen=True)
class _Domain:
    statement: Statement
    box: dict[str, tuple[Poly, Poly]]
    condition: Condition

    def lengths(self, parameters: Scope) -> list[int]:
        return [
            max(0, parameters.number(high) - parameters.number(low) + 1)
            for low, high in self.box.values()
        ]

    def instances(self, parameters: Scope) -> Scope | None:
        lengths, scope = self.lengths(parameters), Scope(parameters)
        scope[LANE] = rest = np.arange(math.prod(lengths))
        if not len(rest):
            return None
        for (name, (low, _)), length in zip(self.box.items(), lengths, strict=True):
            rest, step = np.divmod(rest, length)
            scope[name] = step + parameters.number(low)
        return scope.where(scope.holds(self.condition))


class Source:
    def __init__(self, scop: Scop) -> None:
        self.scop, sets = scop, scop.sets
        self.domains = [
            _Domain(
                each,
                {name: sets.extent(each.domain, var(name)) for name in each.iterators},
                sets.condition(each.domain),
            )
            for each in scop.statements
        ]

    def volume(self, parameters: Scope) -> int:
        """Returns an upper bound on the number of instances."""
        return sum(math.prod(each.lengths(parameters)) for each in self.domains)

    def run(
        self, parameters: Scope, given: Mapping[str, Storage], most_batches: int
    ) -> dict[str, Storage]:
        """Returns the given storage, changed, with that of the remaining arrays.

        A batch is the instances of one statement that can run at once.
        """
        found = ((each.statement, each.instances(parameters)) for each in self.domains)
        running = [(statement, scope) for statement, scope in found if scope is not None]
        storage = {
            name: given.get(name) or _temporary(array, running)
            for name, array in self.scop.arrays.items()
        }
        values, batches = Evaluator(storage), []
        waves = _waves(running, storage, self.scop.written) if running else []
        for number, own in enumerate(waves):
            order = np.argsort(own, kind="stable")
            parts = np.split(order, np.flatnonzero(np.diff(own[order])) + 1)
            batches += [(own[part[0]], number, part) for part in parts]
        if len(batches) > most_batches:
            raise TooLongError
        for _, number, part in sorted(batches, key=lambda batch: batch[0]):
            each, scope = running[number]
            values.assign(each.target, each.value, each.guard, Scope(scope, part))
        return storage


_Running = Sequence[tuple[Statement, Scope]]


def _temporary(array: Array, running: _Running) -> Storage:
    """Room for all subscripts of an array that nothing outside the region sees."""
    subscripts = [
        np.array([scope.each(scope.number(each)) for each in use.access.subscripts], ndmin=2)
        for statement, scope in running
        for use in affine(statement.uses)
        if use.access.array == array.name and use.access.subscripts
    ]
    strides: list[Poly] = []
    first, size = 0, array.cell
    for values in np.hstack(subscripts)[::-1] if subscripts else ():
        strides.insert(0, poly(size))
        first += int(values.min()) * size
        size *= int(np.ptp(values)) + 1
    if size > _MOST_BYTES:
        raise TooLongError
    offset = replace(array, strides=tuple(strides)).offset
    return Storage(array.name, offset, first, size + 16, array.cell)


def _waves(
    running: _Running, storage: Mapping[str, Storage], written: frozenset[str]
) -> list[Numbers]:
    """Numbers each statement's instances, so that those with one number can run at once.

    An instance comes one wave after the last earlier one that it conflicts with.
    """
    depth, names = max(statement.depth for statement, _ in running), sorted(written)
    times = []
    touched: list[tuple[list[int], list[int]]] = []
    for statement, scope in running:
        times.append([scope.each(scope.number(each)) for each in statement.time(depth)])
        cells: tuple[list[Numbers], list[Numbers]] = ([], [])
        for use in affine(statement.uses):
            if (name := use.access.array) in written:
                own = storage[name]
                offsets = own.offsets(use.access, scope)
                for start in range(0, scalar_bytes(use.access.type), own.granule):
                    cells[use.is_write].append((offsets + start) * len(names) + names.index(name))
        count = len(scope[LANE])
        rows = (np.array(each).reshape(-1, count).T.tolist() for each in cells)
        touched += zip(*rows, strict=True)
    last_write: dict[int, int] = defaultdict(int)
    last_use: dict[int, int] = defaultdict(int)
    waves = [0] * len(touched)
    for instance in np.lexsort(np.hstack(times)[::-1]).tolist():
        reads, writes = touched[instance]
        before = max([*map(last_write.__getitem__, reads), *map(last_use.__getitem__, writes)])
        waves[instance] = wave = before + 1
        for cell in reads:
            if last_use[cell] < wave:
                last_use[cell] = wave
        for cell in writes:
            last_write[cell] = last_use[cell] = wave
    return np.split(
        np.array(waves), np.cumsum([len(scope[LANE]) for _, scope in running[:-1]], dtype=int)
    )
