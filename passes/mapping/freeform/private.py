"""Gives each point of a free-form nest its own copy of the scratch arrays that all points share.

Neighbouring threads' copies are interleaved cell by cell, so that their accesses coalesce. The last
point along the private axes works on the program's own array, and so leaves there what the source
would.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.mapping.freeform.findings import Found
from passes.mapping.looptree import Let, Scratch, address
from passes.model import expr, steps
from passes.model.expr import Access, Expr, Gather, Index
from passes.model.freeform import axis_name
from passes.model.scop import Array
from passes.model.steps import Step, Steps, Store, binary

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

    def scratch(self, threads: Poly) -> Scratch:
        array = Array(self.name, self.array.label, None, 1, (poly(1),), is_local=True)
        return Scratch(array, self.size * self.count(threads))

    def on_host(self) -> Let:
        return Let(f"first_of_{self.name}", self.first)

    def placement(self, order: Sequence[int], thread: Poly, threads: Poly, size: Poly) -> list[Let]:
        """Returns the variables that lead a point to its copy. `order` ends with the fastest."""
        axes, counts = self.found.trace.private_axes, self.found.counts
        copy = poly(0)
        for axis in (each for each in order if each in axes):
            copy = copy * counts[axis] + var(axis_name(axis))
        copy = thread if self.is_per_thread else copy
        is_interleaved = self.cell is not None and order[-1] in axes
        pitch = self.count(threads) if is_interleaved else poly(1)
        start = (
            copy * (self.cell or 0 if is_interleaved else size) - var(self.on_host().name) * pitch
        )
        if self.is_kept:
            is_last = algebra.all_of(var(axis_name(e)).equals(counts[e] - 1) for e in axes)
            start = algebra.select(is_last, address(self.array.name) - address(self.name), start)
            pitch = algebra.select(is_last, 1, pitch)
        return [Let(f"start_of_{self.name}", start), Let(f"pitch_of_{self.name}", pitch)]


def privatised(program: Steps, copies: Sequence[Copies]) -> Steps:
    by_array = {each.array.name: each.name for each in copies}
    moved: dict[Expr, Expr] = {}

    def place(access: Access, offset: Expr) -> tuple[Access, Expr]:
        name = by_array[access.array]
        start, pitch = (Index("i64", (), var(f"{each}_of_{name}")) for each in ("start", "pitch"))
        return replace(access, array=name), binary("add", start, binary("mul", offset, pitch))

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
