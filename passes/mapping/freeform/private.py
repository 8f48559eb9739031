"""Gives each point of a free-form nest its own copy of the scratch arrays that all points share.

Neighbouring threads' copies are interleaved cell by cell, so that their accesses coalesce. Copies
for each thread are interleaved only within a warp. Their cells are then a constant distance apart,
so that LLVM can tell them from each other and keep them in registers.

The program's own array gets what the last point along the private axes has left in its copy, as it
would in the source.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.freeform.findings import Found
from passes.mapping.looptree import Let, Scratch, address
from passes.mapping.target import TARGET
from passes.model import expr, steps
from passes.model.expr import Access, Expr, Gather, Index
from passes.model.extents import NOTHING
from passes.model.freeform import axis_name
from passes.model.scop import Array
from passes.model.steps import Step, Steps, Store, When, binary, compare

THREADS = var("threads")
"""The size of the grid, which is a whole number of warps."""
_ALIGNMENT = 8


@dataclass(frozen=True)
class Copies:
    array: Array
    found: Found
    cell: int | None
    """The size of all its accesses, if they have one size."""
    is_kept: bool
    """Whether the program's own array must end up right."""

    @property
    def name(self) -> str:
        return f"copies_of_{self.array.name}"

    @property
    def is_per_thread(self) -> bool:
        """If no axis moves the accesses, a thread can use one copy for all its points."""
        return len(self.found.trace.private_axes) == len(self.found.counts)

    @property
    def first(self) -> Poly:
        """The offset in the array at which a copy starts. Mixed sizes keep their alignment."""
        start = self.found.extent().first
        base = address(self.array.base or "") if self.is_kept else 0
        return start if self.cell else start - (start + base) % _ALIGNMENT

    @property
    def size(self) -> Poly:
        extent = self.found.extent()
        return algebra.ceil_div(extent.size + extent.first - self.first, _ALIGNMENT) * _ALIGNMENT

    def count(self, threads: Poly) -> Poly:
        counts = (self.found.counts[each] for each in self.found.trace.private_axes)
        return threads if self.is_per_thread else algebra.product(counts)

    def scratch(self, threads: Poly) -> list[Scratch]:
        sizes = {self.name: self.size * self.count(threads)}
        sizes |= {self._original: self.size} if self.is_kept else {}
        return [
            Scratch(Array(name, self.array.label, None, 1, (poly(1),), is_local=True), size)
            for name, size in sizes.items()
        ]

    def on_host(self) -> list[Let]:
        lets = [Let(self.variable("first"), self.first), Let(self.variable("size"), self.size)]
        return lets + [Let(self.variable("lowest"), self.found.extent().first)] * self.is_kept

    def placement(self, order: Sequence[int], thread: Poly) -> list[Let]:
        """Returns the variables that lead a point to its copy. `order` ends with the fastest."""
        copy = poly(0)
        for axis in (each for each in order if each in self.found.trace.private_axes):
            copy = copy * self.found.counts[axis] + var(axis_name(axis))
        start, pitch = self._layout(order, thread if self.is_per_thread else copy)
        return [Let(self.variable("start"), start), Let(self.variable("pitch"), pitch)]

    @property
    def cells(self) -> Poly:
        """The number of cells in the program's array that the points may touch."""
        return self.found.extent().size // (self.cell or 1)

    def filled(self, order: Sequence[int], last_thread: Poly, cell: Poly) -> Steps:
        """Gives a cell of the last point's copy the program's value, and remembers that."""
        own, original, copy = self._places(order, last_thread, cell)
        return tuple(Store(each.access, each.operands[0], own) for each in (original, copy))

    def handed_back(self, order: Sequence[int], last_thread: Poly, cell: Poly) -> Steps:
        """Stores only a cell that has changed, since other threads may own those in between."""
        own, original, copy = self._places(order, last_thread, cell)
        store = Store(own.access, own.operands[0], copy)
        return (When(compare(copy, "ne", original), (store,)),)

    @property
    def _original(self) -> str:
        return f"original_of_{self.array.name}"

    def variable(self, quantity: str) -> str:
        """Returns the name of the variable for one quantity of the copies, such as their pitch."""
        return f"{quantity}_of_{self.name}"

    def _layout(self, order: Sequence[int], copy: Poly) -> tuple[Poly, Poly]:
        """Returns where a copy has the array's offset 0, and the factor for other offsets."""
        size = var(self.variable("size"))
        if self.cell is None or order[-1] not in self.found.trace.private_axes:
            start, pitch = copy * size, poly(1)
        elif self.is_per_thread:
            lane = copy % TARGET.warp
            start, pitch = (copy - lane) * size + lane * self.cell, poly(TARGET.warp)
        else:
            start, pitch = copy * self.cell, self.count(THREADS)
        return start - var(self.variable("first")) * pitch, pitch

    def _places(self, order: Sequence[int], last_thread: Poly, cell: Poly) -> list[Gather]:
        """Returns a cell in the program's array, in `_original`, and in the last point's copy."""
        size = self.cell or 1
        last = last_thread if self.is_per_thread else self.count(THREADS) - 1
        start, pitch = self._layout(order, last)
        offset, type_ = var(self.variable("lowest")) + cell * size, f"i{8 * size}"
        places = (
            (self.array.name, offset, 1),
            (self._original, cell * size, size),
            (self.name, start + offset * pitch, size),
        )
        return [
            Gather(type_, (Index("i64", (), place),), Access(name, (), type_, align, NOTHING))
            for name, place, align in places
        ]


def privatised(program: Steps, copies: Sequence[Copies]) -> Steps:
    by_array = {each.array.name: each for each in copies}
    moved: dict[Expr, Expr] = {}

    def place(access: Access, offset: Expr) -> tuple[Access, Expr]:
        own = by_array[access.array]
        start, pitch = (Index("i64", (), var(own.variable(each))) for each in ("start", "pitch"))
        return replace(access, array=own.name), binary("add", start, binary("mul", offset, pitch))

    def load(node: Expr) -> Expr:
        if not isinstance(node, Gather) or node.access.array not in by_array:
            return node
        if node not in moved:
            access, offset = place(node.access, node.operands[0])
            moved[node] = Gather(node.type, (offset,), access)
        return moved[node]

    def change(step: Step) -> list[Step]:
        if value := getattr(step, "value", None):
            step = replace(step, value=expr.rewrite(value, load))  # type: ignore[call-arg]
        if isinstance(step, Store) and step.access.array in by_array:
            return [Store(*place(step.access, step.offset), step.value)]
        return [step]

    return steps.transformed(program, change) if copies else program
