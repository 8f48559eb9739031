"""Staging a two-dimensional tile of an array in shared memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Operand, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import (
    THREAD,
    Buffer,
    CopyAsync,
    Let,
    Node,
    address,
    copy,
    repeat,
    unrolled,
    when,
)
from passes.model.expr import Access

VECTOR = 16
"""The bytes of the widest asynchronous copy."""
WORD = 4
"""The bytes of the narrowest one."""
_NARROW_LOADS_IN_FLIGHT = 16


@dataclass(frozen=True)
class Span:
    """The values `start <= name < start + length` of a variable."""

    name: str
    start: Poly
    length: int

    @property
    def condition(self) -> Condition:
        return var(self.name).between(self.start, self.start + self.length - 1)


def none_in(task: Task, unwanted: isl.Set, *spans: Span) -> Condition:
    """The condition, on the spans' starts, that a box holds no point of a flat set."""
    sets = task.sets
    box = sets.where(algebra.all_of(span.condition for span in spans))
    spoilt = sets.drop(unwanted.intersect(box), [span.name for span in spans])
    return ~sets.condition(spoilt, task.launched)


@dataclass(frozen=True, eq=False)
class Tile:
    """What an access touches while two variables run through their spans, indexed by those."""

    name: str
    access: Access
    needed: isl.Set
    """The values of the variables at which the program makes the access."""
    rows: Span
    columns: Span
    """Neighbouring threads copy neighbouring columns, so memory should be contiguous along them."""
    padding: int

    def buffer(self, slots: int) -> Buffer:
        shape = (slots, self.rows.length, self.columns.length + self.padding)
        return Buffer(self.name, True, scalar_bytes(self.access.type), shape)

    def cell(self, slot: Operand, offsets: Mapping[str, Poly]) -> Access:
        """The copy in shared memory, at the given distances from the spans' starts."""
        subscripts = (poly(slot), offsets[self.rows.name], offsets[self.columns.name])
        return Access(self.name, subscripts, self.access.type, scalar_bytes(self.access.type))

    def load(self, task: Task, slot: Operand, threads: int, *, is_async: bool) -> list[Node]:
        """All the block's threads copy the tile in, but for the cells that are not needed."""
        size = scalar_bytes(self.access.type)
        is_async = is_async and size in (1, 2, 4, 8) and self.access.align == size
        single = size if is_async and size >= WORD else 0
        is_whole = none_in(task, self.needed.complement(), self.rows, self.columns)
        is_needed = task.sets.condition(self.needed, task.launched)
        whole = self._copy(slot, threads, algebra.TRUE, single)
        if is_async and (is_aligned := self._is_aligned(task)) != algebra.FALSE:
            whole = when(is_aligned, self._copy(slot, threads, algebra.TRUE, VECTOR), whole)
        return when(is_whole, whole, self._copy(slot, threads, is_needed, single))

    def _is_aligned(self, task: Task) -> Condition:
        size = scalar_bytes(self.access.type)
        row_step = task.stride(self.access, self.rows.name)
        if task.stride(self.access, self.columns.name) != size or self.padding * size % VECTOR:
            return algebra.FALSE
        if not row_step.names.isdisjoint([self.rows.name, self.columns.name]):
            return algebra.FALSE
        first = self.access.substitute(
            {span.name: span.start for span in (self.rows, self.columns)}
        )
        start = address(first.array) + task.arrays[first.array].offset(first)
        return (start % VECTOR).equals(0) & (row_step % VECTOR).equals(0)

    def store(self, task: Task, slot: Operand, threads: int) -> Node:
        """So many of the block's threads copy the needed cells out."""
        is_needed = task.sets.condition(self.needed, task.launched)
        return self._each_cell(slot, threads, is_needed, 1, lambda cell: copy(self.access, cell))

    def _copy(self, slot: Operand, threads: int, condition: Condition, chunk: int) -> list[Node]:
        """`chunk` is the size of an asynchronous copy, or 0 for a plain one."""

        def move(shared: Access) -> Node:
            return CopyAsync(shared, self.access, chunk) if chunk else copy(shared, self.access)

        cells = max(1, chunk // scalar_bytes(self.access.type))
        return [self._each_cell(slot, threads, condition, cells, move)]

    def _each_cell(
        self,
        slot: Operand,
        threads: int,
        condition: Condition,
        cells: int,
        move: Callable[[Access], Node],
    ) -> Node:
        """Shares the tile out among the threads, who move so many cells at once."""
        across = min(self.columns.length // cells, threads)
        down = threads // across
        row = THREAD[0] // across + var("pass_down") * down
        column = (THREAD[0] % across + var("pass_across") * across) * cells
        shared = self.cell(slot, {self.rows.name: row, self.columns.name: column})
        if self.rows.length % down:
            condition &= row < self.rows.length
        body = [
            Let(self.rows.name, self.rows.start + row),
            Let(self.columns.name, self.columns.start + column),
            *when(condition, [move(shared)]),
        ]
        passes = unrolled("pass_across", self.columns.length // (across * cells), body)
        count = -(-self.rows.length // down)
        is_long = scalar_bytes(self.access.type) < WORD and count > _NARROW_LOADS_IN_FLIGHT
        return repeat("pass_down", count, [passes], _NARROW_LOADS_IN_FLIGHT if is_long else 0)
