"""Arrays and buffers as bytes, with a record of the threads that touch them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from passes.algebra.poly import Poly
from passes.check.lanes import LANE, Numbers, Scope
from passes.model.expr import Access

UNDEFINED = 0xA5
"""Each byte that nothing has written."""
_SLACK = 16
"""Room for a read that is not really made, and that goes to the first byte instead."""


class Storage:
    """The bytes from `first` up to `first + size`: once, or once for every `sharers` lanes."""

    def __init__(
        self,
        name: str,
        offset: Callable[[Access], Poly],
        first: int,
        size: int,
        granule: int,
        sharers: int = 0,
        copies: int = 1,
    ) -> None:
        self.name, self.first, self.size = name, first, size
        self.granule = math.gcd(granule, first, size)
        """Every access covers whole units of this size."""
        self.bytes = np.full(size * copies + _SLACK, UNDEFINED, np.uint8)
        self.races: Races | None = None
        self._offset, self._sharers = offset, sharers
        self._offsets: dict[int, tuple[Access, Poly]] = {}
        self._views = {
            width: np.ndarray(len(self.bytes) - width + 1, f"u{width}", self.bytes, strides=(1,))
            for width in (1, 2, 4, 8)
        }

    def offsets(self, access: Access, scope: Scope) -> Numbers:
        """Counted from `first`."""
        if id(access) not in self._offsets:
            self._offsets[id(access)] = access, self._offset(access) - self.first
        return scope.each(scope.number(self._offsets[id(access)][1]))

    def places(self, offsets: Numbers, size: int, scope: Scope, made: Numbers = None) -> Numbers:
        """Where in `bytes` an access is. With `made`, only those lanes really make it."""
        if made is not None:
            offsets = np.where(made, offsets, 0)
        if made is None or made.any():
            is_inside = size <= self.size and offsets.view(np.uint64).max() <= self.size - size
            assert is_inside, f"an access leaves the {self.size} bytes of {self.name}"
        return offsets + scope[LANE] // self._sharers * self.size if self._sharers else offsets

    def peek(self, offsets: Numbers, size: int, scope: Scope) -> Numbers:
        """Reads in lanes that may turn out not to want the value."""
        inside = (offsets >= 0) & (offsets <= self.size - size)
        return self.read(self.places(offsets, size, scope, inside), size)

    def read(self, places: Numbers, size: int) -> Numbers:
        return self._views[width(size)][places].astype(np.uint64, copy=False)

    def write(self, places: Numbers, size: int, values: Numbers) -> None:
        self._views[width(size)][places] = values
        for rest in range(width(size), size):
            self.bytes[places + rest] = values

    def note(self, places: Numbers, size: int, lanes: Numbers, *, is_write: bool) -> None:
        if self.races:
            for start in range(0, size, self.granule):
                self.races.note(places + start if start else places, lanes, is_write)

    def part(self, first: int, size: int) -> NDArray[np.uint8]:
        is_inside = not size or self.first <= first <= first + size <= self.first + self.size
        assert is_inside, f"a copy leaves the {self.size} bytes of {self.name}"
        return self.bytes[first - self.first :][:size]


def width(size: int) -> int:
    """How many bytes of a value of this size carry its fingerprint."""
    return min(8, 1 << size.bit_length() - 1)


class Races:
    """Finds bytes that one thread writes and another touches, with no barrier between the two."""

    def __init__(self, storage: Storage, threads: int, *, is_global: bool) -> None:
        self._storage, self._threads = storage, threads
        self._in_block: list[tuple[Numbers, Numbers, bool]] = []
        self._in_grid: list[tuple[Numbers, Numbers, bool]] | None = [] if is_global else None
        self._owners = np.full(len(storage.bytes) // storage.granule + 1, -1, np.int32)

    def note(self, places: Numbers, lanes: Numbers, is_write: bool) -> None:
        self._in_block.append((places, lanes, is_write))
        if self._in_grid is not None:
            self._in_grid.append((places, lanes, is_write))

    def block_barrier(self, is_waiting: Numbers = None) -> None:
        """Passes a barrier in all blocks, or in those that `is_waiting` marks."""
        self._settle(self._in_block, 1, "threads")
        self._in_block = [
            (places[kept], lanes[kept], is_write)
            for places, lanes, is_write in (() if is_waiting is None else self._in_block)
            if (kept := ~is_waiting[lanes // self._threads]).any()
        ]

    def grid_barrier(self) -> None:
        self.block_barrier()
        if self._in_grid:
            self._settle(self._in_grid, self._threads, "blocks")
            self._in_grid = []

    def _settle(self, noted: list[tuple[Numbers, Numbers, bool]], group: int, what: str) -> None:
        def joined(chosen: list[tuple[Numbers, Numbers, bool]]) -> tuple[Numbers, Numbers]:
            places, lanes = (np.concatenate([each[n] for each in chosen]) for n in (0, 1))
            return places // self._storage.granule, lanes // group

        if writes := [each for each in noted if each[2]]:
            (written, writers), (touched, users) = joined(writes), joined(noted)
            self._owners[written] = writers
            owners = self._owners[touched]
            is_safe = np.all((owners < 0) | (owners == users))
            assert is_safe, f"two {what} race for a cell of {self._storage.name}"
            self._owners[written] = -1
