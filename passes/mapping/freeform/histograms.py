"""Integer updates that commute, as atomic operations.

Where the arrays are small, as a histogram is, each block gathers its updates in shared memory and
adds them to the arrays once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from passes.algebra.poly import Condition, Poly, poly, var
from passes.ir import syntax
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import BLOCK_SIZE, THREAD, Buffer, For, Node, run
from passes.model.expr import Access, Expr, Gather, Index
from passes.model.extents import Extent
from passes.model.freeform import Update, atomic_form
from passes.model.steps import Atomic, Define, Step, Store, When, binary, compare, local, number


def atomic(update: Update, access: Access | None = None, offset: Expr | None = None) -> Step:
    form = atomic_form(update)
    assert form
    operands = offset or update.offset, form[1]
    return Define("", Atomic(update.access.type, operands, access or update.access, form[0]))


@dataclass(frozen=True)
class Histogram:
    update: Update
    """Any one of the array's."""
    extent: Extent
    room: int
    """The bytes of shared memory that it may take."""

    @property
    def fits(self) -> Condition:
        return self.extent.end - self.extent.start <= self.room

    @property
    def buffer(self) -> Buffer:
        size = (self.extent.end - self.extent.start).constant
        return Buffer(self._shared.array, True, 1, (self.room if size is None else size,))

    @property
    def _shared(self) -> Access:
        return replace(self.update.access, array=f"shared_{self.update.access.array}")

    @property
    def _operation(self) -> str:
        form = atomic_form(self.update)
        assert form
        return form[0].replace("sub", "add")

    @property
    def _identity(self) -> Expr:
        type_ = self.update.access.type
        lowest = -(1 << syntax.bits(type_) - 1)
        values = {"and": -1, "umin": -1, "max": lowest, "min": -1 - lowest}
        return number(values.get(self._operation, 0), type_)

    def updated(self, update: Update) -> Step:
        return atomic(
            update, self._shared, binary("sub", update.offset, Index("i64", (), self.extent.first))
        )

    def cleared(self) -> Node:
        return self._for_each_cell(Store(self._shared, _place(poly(0)), self._identity))

    def flushed(self) -> Node:
        type_ = self._shared.type
        part = local(type_, "part")
        add = Atomic(type_, (_place(self.extent.first), part), self.update.access, self._operation)
        return self._for_each_cell(
            Define(part.text, Gather(type_, (_place(poly(0)),), self._shared)),
            When(compare(part, "ne", self._identity), (Define("", add),)),
        )

    def _for_each_cell(self, *body: Step) -> Node:
        cell = scalar_bytes(self._shared.type)
        is_inside = var("byte") < self.extent.size
        return For("byte", THREAD[0] * cell, is_inside, BLOCK_SIZE[0] * cell, (run(body),), 1)


def _place(start: Poly) -> Expr:
    return Index("i64", (), start + var("byte"))
