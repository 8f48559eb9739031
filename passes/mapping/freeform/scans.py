"""Runs a free-form nest whose points each start from the running totals of those before.

Each block takes one stretch of the points. A first kernel adds up what each stretch contributes.
In the second, a block starts from the sum of the stretches before its own, and goes through it tile
by tile: each thread counts its few points, the block scans those counts, and each thread then runs
its points for real.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import (
    BLOCK,
    THREAD,
    Assign,
    Barrier,
    Buffer,
    For,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    repeat,
    run,
    when,
)
from passes.mapping.target import TARGET
from passes.model import expr
from passes.model.expr import Access, Expr, Gather, Index, Op
from passes.model.extents import NOTHING
from passes.model.freeform import Total
from passes.model.scop import Array
from passes.model.steps import Atomic, Define, Store, When, binary, compare, extreme, number

_LIGHT, _HEAVY = (8 * TARGET.warp, 4), (TARGET.warp, 1)
"""The threads of a block, and the points of each in one tile. Points with loops of their own are
spread as widely as they can be."""
_MOST_BLOCKS = {_LIGHT: 1024, _HEAVY: 4096}

AtPoint = Callable[[Poly], list[Node]]
"""Returns what a thread runs for the point with a given number."""


class Scans:
    def __init__(self, totals: Sequence[Total], *, has_loops: bool) -> None:
        self._threads, self._points_of_thread = shape = _HEAVY if has_loops else _LIGHT
        self._most_blocks = _MOST_BLOCKS[shape]
        self._scans = [_Latest(each) if each.assigned else _Sum(each) for each in totals]

    def scratch(self, points: Poly) -> list[Scratch]:
        return [part for each in self._scans for part in each.scratch(points, self._most_blocks)]

    def launches(
        self, points: Poly, counting: AtPoint, body: AtPoint, buffers: Sequence[Buffer]
    ) -> list[Node]:
        stretch, tile = var("stretch"), self._threads * self._points_of_thread
        own = (*buffers, *(buffer for e in self._scans for buffer in e.buffers(self._threads)))
        grid = algebra.ceil_div(points, stretch), poly(1), poly(1)
        block = poly(self._threads), poly(1), poly(1)
        start = BLOCK[0] * stretch
        end = algebra.minimum(start + stretch, points)
        kernels = {
            "count": self._count(start, end, counting),
            "scan": self._scan(start, end, points, counting, body),
        }
        return [
            Let(str(stretch), algebra.ceil_div(points, tile * self._most_blocks) * tile),
            *(
                Launch(name, grid, block, self._threads, (Variant(0, tuple(nodes), own),))
                for name, nodes in kernels.items()
            ),
        ]

    def _count(self, start: Poly, end: Poly, counting: AtPoint) -> list[Node]:
        scans, point = self._scans, var("next_point")
        noting = (node for each in scans for node in each.counted(point, is_first=True))
        each_point = *counting(point), *noting
        sums = [Assign(each.cell("sums", BLOCK[0]), each.read("sum")) for each in scans]
        return [
            *(node for each in scans for node in each.reset()),
            For(str(point), start + THREAD[0], point < end, poly(self._threads), each_point),
            *self._block_sums(),
            *when(THREAD[0].equals(0), sums),
        ]

    def _scan(
        self, start: Poly, end: Poly, points: Poly, counting: AtPoint, body: AtPoint
    ) -> list[Node]:
        scans, tile, each_thread = self._scans, var("tile"), self._points_of_thread
        first = tile + THREAD[0] * each_thread
        own, is_last = first + var("nth"), (first + each_thread >= points) & (first < points)
        reset = [node for each in scans for node in each.reset()]
        noting = (node for each in scans for node in each.counted(own, is_first=False))
        each_tile = (
            *reset,
            repeat("nth", each_thread, when(own < end, [*counting(own), *noting])),
            *self._exclusive_scans(),
            *(node for each in scans for node in each.started()),
            repeat("nth", each_thread, when(own < end, body(own))),
            *when(is_last, [Assign(e.total.result, expr.read(e.total.cell)) for e in scans]),
        )
        block = var("earlier")
        earlier = (
            Assign(e.running, e.combined(expr.read(e.running), e.read("sums", block)))
            for e in scans
        )
        return [
            *reset,
            For(str(block), THREAD[0], block < BLOCK[0], poly(self._threads), (*earlier,), 1),
            *self._block_sums(),
            *(Assign(e.cell("base"), e.combined(e.first, e.read("sum"))) for e in scans),
            For(str(tile), start, tile < end, poly(self._threads * each_thread), each_tile, 1),
        ]

    def _block_sums(self) -> list[Node]:
        """Leaves in each `sum` the total of all the threads' running values."""
        scans = self._scans
        additions = (
            Atomic(e.type, (number(0), expr.read(e.running)), e.cell("sum"), e.operation)
            for e in scans
        )
        return [
            *when(THREAD[0].equals(0), [Assign(e.cell("sum"), number(0, e.type)) for e in scans]),
            Barrier(),
            run(Define("", each) for each in additions),
            Barrier(),
        ]

    def _exclusive_scans(self) -> list[Node]:
        """Gives each thread the total before its points, and moves `base` past the tile.

        The steps go back and forth between two rows, as in the scan of Hillis and Steele.
        """
        scans, thread, row = self._scans, THREAD[0], poly(0)

        def to_the_left(each: _Sum, distance: int) -> Expr:
            found = each.read("partial", row, thread - distance)
            return expr.choice(expr.test(thread >= distance), found, number(0, each.type))

        nodes: list[Node] = [
            Assign(each.cell("partial", row, thread), expr.read(each.running)) for each in scans
        ]
        for distance in (1 << step for step in range(self._threads.bit_length() - 1)):
            nodes.append(Barrier())
            for each in scans:
                both = each.combined(each.read("partial", row, thread), to_the_left(each, distance))
                nodes.append(Assign(each.cell("partial", 1 - row, thread), both))
            row = 1 - row
        nodes.append(Barrier())
        for each in scans:
            base, whole = each.read("base"), each.read("partial", row, poly(self._threads - 1))
            nodes.append(Assign(each.running, each.combined(base, to_the_left(each, 1))))
            nodes.append(Assign(each.cell("base"), each.combined(base, whole)))
        return [*nodes, Barrier()]


class _Sum:
    """The cells that one total needs. A pointer is added up as an integer."""

    operation = "add"

    def __init__(self, total: Total) -> None:
        self.total, self.size = total, scalar_bytes(total.cell.type)
        self.type = f"i{8 * self.size}"
        self.running = replace(total.cell, type=self.type)
        is_pointer = total.first.type == "ptr"
        self.first: Expr = Op("i64", (total.first,), "ptrtoint") if is_pointer else total.first

    def buffers(self, threads: int) -> list[Buffer]:
        return [
            Buffer(self.running.array, False, self.size),
            Buffer(self.name("base"), False, self.size),
            Buffer(self.name("sum"), True, self.size),
            Buffer(self.name("partial"), True, self.size, (2, threads)),
        ]

    def scratch(self, points: Poly, blocks: int) -> list[Scratch]:
        size = scalar_bytes(self.total.result.type)
        sums = Array(self.name("sums"), "sums", None, self.size, (poly(self.size),), is_local=True)
        result = Array(self.total.result.array, "result", None, size, is_result=True)
        return [Scratch(sums, poly(self.size * blocks)), Scratch(result, poly(size))]

    def name(self, role: str) -> str:
        return f"{role}_of_{self.total.cell.array}"

    def cell(self, role: str, *subscripts: Poly) -> Access:
        return Access(self.name(role), subscripts, self.type, self.size)

    def read(self, role: str, *subscripts: Poly) -> Expr:
        return expr.read(self.cell(role, *subscripts))

    def combined(self, one: Expr, other: Expr) -> Expr:
        return binary("add", one, other)

    def reset(self) -> list[Node]:
        return [Assign(self.running, number(0, self.type))]

    def counted(self, point: Poly, *, is_first: bool) -> list[Node]:
        """Returns what follows the counting of a point, in the first kernel or in the second."""
        return []

    def started(self) -> list[Node]:
        """Returns what prepares a thread's points, once it has the total before them."""
        return []


class _Latest(_Sum):
    """What is scanned is the number, from one, of the last point that has assigned the variable.

    The first kernel keeps the value of each such point.
    """

    operation = "umax"

    def __init__(self, total: Total) -> None:
        super().__init__(total)
        assert total.assigned
        self._assigned, self._width = total.assigned, self.size
        self._values = Access(self.name("values"), (), total.cell.type, self.size, NOTHING)
        self.size, self.type, self.first = 8, "i64", number(0)
        self.running = self.cell("assigner")

    def buffers(self, threads: int) -> list[Buffer]:
        own = Buffer(self.total.cell.array, False, self._width)
        return [*super().buffers(threads), own, Buffer(self._assigned.array, False, 1)]

    def scratch(self, points: Poly, blocks: int) -> list[Scratch]:
        values = Array(self._values.array, "values", None, 1, (poly(1),), is_local=True)
        return [*super().scratch(points, blocks), Scratch(values, points * self._width)]

    def combined(self, one: Expr, other: Expr) -> Expr:
        return extreme("umax", one, other)

    def reset(self) -> list[Node]:
        return [*super().reset(), Assign(self.total.cell, self.total.first)]

    def counted(self, point: Poly, *, is_first: bool) -> list[Node]:
        place = Index("i64", (), point * self._width)
        stores = [Store(self.running, number(0), Index("i64", (), point + 1))]
        stores += [Store(self._values, place, expr.read(self.total.cell))] * is_first
        return [run([When(compare(expr.read(self._assigned), "ne", 0), tuple(stores))])]

    def started(self) -> list[Node]:
        assigner, cell = expr.read(self.running), self.total.cell
        place = binary("mul", binary("sub", assigner, 1), self._width)
        fetch = Store(cell, number(0), Gather(cell.type, (place,), self._values))
        return [Assign(cell, self.total.first), run([When(compare(assigner, "ne", 0), (fetch,))])]
