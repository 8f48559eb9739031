"""Applies the updates of an array in the source's order, although their indices repeat.

    for (e...) { force[from[e]] -= f; force[to[e]] += f; }

A point does not touch the array. It writes the operands of each update to an entry of a log, whose
number is the update's place in the source, and links that entry into a list for its cell. A second
kernel then has a thread for each cell sort its list and apply it. Where the inspector finds that no
two points share a cell, they update the array directly.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly
from passes.ir.layout import scalar_bytes
from passes.mapping.freeform.findings import Found, most
from passes.mapping.looptree import Scratch
from passes.model import expr, steps
from passes.model.expr import Access, Expr, Gather, Index, Op
from passes.model.extents import NOTHING
from passes.model.freeform import OLD, Update
from passes.model.scop import Array
from passes.model.steps import (
    Atomic,
    Define,
    Local,
    Step,
    Store,
    When,
    While,
    binary,
    compare,
    local,
    number,
)

_NONE = -1
_WORD = 8


def in_place(update: Update) -> list[Step]:
    """Returns the load, if there is one, and the store."""
    store = Store(update.access, update.offset, update.value)
    if all(each.text != OLD for each in steps.locals_in(update.value)):
        return [store]
    return [Define(OLD, Gather(update.access.type, (update.offset,), update.access)), store]


@dataclass(frozen=True)
class Log:
    """Each entry has the number of the next in its list, that of its update, and the operands."""

    found: Found
    updates: tuple[Update, ...]

    @property
    def is_used(self) -> Condition:
        return self.found["is_shared"] > 0

    @property
    def cells(self) -> Poly:
        return algebra.select(self.is_used, self.found.extent().size // self._cell, 0)

    @property
    def _cell(self) -> int:
        return scalar_bytes(self.updates[0].access.type)

    @cached_property
    def _entry_bytes(self) -> int:
        return _WORD * (1 + max(len(_operands(each)) for each in self.updates))

    def _name(self, role: str) -> str:
        return f"{role}_of_{self.found.trace.array}"

    def _access(self, role: str, type_: str) -> Access:
        return Access(self._name(role), (), type_, scalar_bytes(type_), NOTHING)

    def scratch(self, points: Poly) -> list[Scratch]:
        entries = algebra.select(self.is_used, points * most(self.found.trace.array), 0)
        sizes = {"heads": self.cells * 4, "log": entries * self._entry_bytes}
        return [
            Scratch(Array(self._name(role), role, None, 1, (poly(1),), is_local=True), size)
            for role, size in sizes.items()
        ]

    def start(self, point: Poly) -> Step:
        """Returns the step with which each point begins."""
        return Define(self._name("entry"), Index("i32", (), point * most(self.found.trace.array)))

    def written(self, update: Update) -> Step:
        """Returns what a point does in place of an update."""
        entry, first = local("i32", self._name("entry")), Index("i64", (), self.found["first"])
        cell = binary("udiv", binary("sub", update.offset, first), self._cell)
        link = Atomic("i32", (binary("mul", cell, 4), entry), self._access("heads", "i32"), "xchg")
        logged = [
            Define("previous", link),
            self._store(entry, 0, local("i32", "previous")),
            self._store(entry, 4, number(self.updates.index(update), "i32")),
            *(self._store(entry, _WORD * n, each) for n, each in enumerate(_operands(update), 1)),
            Define(entry.text, binary("add", entry, 1)),
        ]
        return When(expr.test(self.is_used), tuple(logged), tuple(in_place(update)))

    def _place(self, entry: Expr, offset: int) -> Expr:
        return binary("add", binary("mul", steps.widened(entry), self._entry_bytes), offset)

    def _store(self, entry: Expr, offset: int, value: Expr) -> Step:
        return Store(self._access("log", value.type), self._place(entry, offset), value)

    def _load(self, entry: Expr, offset: int, type_: str = "i32") -> Expr:
        return Gather(type_, (self._place(entry, offset),), self._access("log", type_))

    def cleared(self, cell: Poly) -> Step:
        empty = Store(
            self._access("heads", "i32"), Index("i64", (), cell * 4), number(_NONE, "i32")
        )
        return When(expr.test(cell < self.cells), (empty,))

    def replayed(self, cell: Poly) -> Step:
        first, access = local("i32", "first"), self.updates[0].access
        place = Index("i64", (), self.found["first"] + cell * self._cell)
        old = local(access.type, OLD)
        apply = [
            When(compare(self._load(first, 4), "eq", n), tuple(self._applied(each, first)))
            for n, each in enumerate(self.updates)
        ]
        whole = (
            Define(OLD, Gather(access.type, (place,), access)),
            While(_exists(first), (*apply, Define(first.text, self._load(first, 0)))),
            Store(access, place, old),
        )
        return When(
            expr.test(cell < self.cells), (*self._sorted(cell), When(_exists(first), whole))
        )

    def _applied(self, update: Update, entry: Expr) -> Iterator[Step]:
        for position, each in enumerate(_operands(update), 1):
            yield Define(each.text, self._load(entry, _WORD * position, each.type))
        yield Define(OLD, update.value)

    def _sorted(self, cell: Poly) -> list[Step]:
        """Returns an insertion sort that leaves the list in `first`.

        Entries arrive roughly in order, so each usually goes right to the front.
        """
        entry, first, before, after, rest = (
            local("i32", e) for e in ("entry", "first", "before", "after", "rest")
        )
        is_earlier = Op("i1", (after, entry), "icmp", "ult")  # No entry is beyond the list's end.
        insert = (
            Define(rest.text, self._load(entry, 0)),
            Define(before.text, number(_NONE, "i32")),
            Define(after.text, first),
            While(
                is_earlier, (Define(before.text, after), Define(after.text, self._load(after, 0)))
            ),
            self._store(entry, 0, after),
            When(_exists(before), (self._store(before, 0, entry),), (Define(first.text, entry),)),
            Define(entry.text, rest),
        )
        head = Gather("i32", (Index("i64", (), cell * 4),), self._access("heads", "i32"))
        return [
            Define(first.text, number(_NONE, "i32")),
            Define(entry.text, head),
            While(_exists(entry), insert),
        ]


def _exists(entry: Expr) -> Expr:
    return compare(entry, "ne", _NONE)


def _operands(update: Update) -> Sequence[Local]:
    return [each for each in steps.locals_in(update.value) if each.text != OLD]
