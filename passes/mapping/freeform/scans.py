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
from passes.mapping.kernel.storage import Scratch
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
    Variant,
    repeat,
    run,
    when,
)
from passes.model import expr
from passes.model.expr import Access, Expr, Op
from passes.model.freeform import Total
from passes.model.scop import Array
from passes.model.steps import Atomic, Define, binary, number

_THREADS = 256
_POINTS_OF_THREAD = 4
_TILE = _THREADS * _POINTS_OF_THREAD
_MOST_BLOCKS = 1024

AtPoint = Callable[[Poly], list[Node]]
"""Returns what a thread runs for the point with a given number."""


def scratch(totals: Sequence[Total]) -> list[Scratch]:
    found = []
    for each in map(_Scan, totals):
        sums = Array(each.name("sums"), "sums", None, each.size, (poly(each.size),), is_local=True)
        result = Array(each.total.result.array, "result", None, each.size, is_result=True)
        found += [Scratch(sums, poly(each.size * _MOST_BLOCKS)), Scratch(result, poly(each.size))]
    return found


def launches(
    totals: Sequence[Total],
    points: Poly,
    counting: AtPoint,
    body: AtPoint,
    buffers: Sequence[Buffer],
) -> list[Node]:
    scans = [_Scan(each) for each in totals]
    stretch, start = var("stretch"), BLOCK[0] * var("stretch")
    end = algebra.minimum(start + stretch, points)
    point, tile = var("next_point"), var("tile")
    count = [
        *(each.reset() for each in scans),
        For(str(point), start + THREAD[0], point < end, poly(_THREADS), tuple(counting(point))),
        *_block_sums(scans),
        *when(
            THREAD[0].equals(0), [Assign(e.cell("sums", BLOCK[0]), e.read("sum")) for e in scans]
        ),
    ]
    own = tile + THREAD[0] * _POINTS_OF_THREAD + var("nth")
    is_last = (tile + (THREAD[0] + 1) * _POINTS_OF_THREAD >= points) & (
        tile + THREAD[0] * _POINTS_OF_THREAD < points
    )
    each_tile = [
        *(each.reset() for each in scans),
        repeat("nth", _POINTS_OF_THREAD, when(own < end, counting(own))),
        *_exclusive_scans(scans),
        repeat("nth", _POINTS_OF_THREAD, when(own < end, body(own))),
        *when(is_last, [Assign(e.total.result, expr.read(e.total.cell)) for e in scans]),
    ]
    earlier = tuple(
        Assign(e.running, binary("add", expr.read(e.running), e.read("sums", var("earlier"))))
        for e in scans
    )
    scan = [
        *(each.reset() for each in scans),
        For("earlier", THREAD[0], var("earlier") < BLOCK[0], poly(_THREADS), earlier, 1),
        *_block_sums(scans),
        *(Assign(e.cell("base"), binary("add", e.first, e.read("sum"))) for e in scans),
        For(str(tile), start, tile < end, poly(_TILE), tuple(each_tile), 1),
    ]
    own_buffers = (*buffers, *(buffer for each in scans for buffer in each.buffers))
    grid, block = (
        (algebra.ceil_div(points, stretch), poly(1), poly(1)),
        (poly(_THREADS), poly(1), poly(1)),
    )
    return [
        Let(str(stretch), algebra.ceil_div(points, _TILE * _MOST_BLOCKS) * _TILE),
        Launch("count", grid, block, _THREADS, (Variant(0, tuple(count), own_buffers),)),
        Launch("scan", grid, block, _THREADS, (Variant(0, tuple(scan), own_buffers),)),
    ]


class _Scan:
    """The cells that one total needs. A pointer is added up as an integer."""

    def __init__(self, total: Total) -> None:
        self.total, self.size = total, scalar_bytes(total.cell.type)
        self.type = f"i{8 * self.size}"
        self.running = replace(total.cell, type=self.type)
        is_pointer = total.first.type == "ptr"
        self.first: Expr = Op("i64", (total.first,), "ptrtoint") if is_pointer else total.first
        self.buffers = [
            Buffer(total.cell.array, False, self.size),
            Buffer(self.name("base"), False, self.size),
            Buffer(self.name("sum"), True, self.size),
            Buffer(self.name("partial"), True, self.size, (2, _THREADS)),
        ]

    def name(self, role: str) -> str:
        return f"{role}_of_{self.total.cell.array}"

    def cell(self, role: str, *subscripts: Poly) -> Access:
        return Access(self.name(role), subscripts, self.type, self.size)

    def read(self, role: str, *subscripts: Poly) -> Expr:
        return expr.read(self.cell(role, *subscripts))

    def reset(self) -> Node:
        return Assign(self.running, number(0, self.type))


def _block_sums(scans: Sequence[_Scan]) -> list[Node]:
    """Leaves in each `sum` the total of all the threads' running values."""
    additions = (
        Atomic(e.type, (number(0), expr.read(e.running)), e.cell("sum"), "add") for e in scans
    )
    return [
        *when(
            THREAD[0].equals(0), [Assign(each.cell("sum"), number(0, each.type)) for each in scans]
        ),
        Barrier(),
        run(Define("", each) for each in additions),
        Barrier(),
    ]


def _exclusive_scans(scans: Sequence[_Scan]) -> list[Node]:
    """Gives each thread the total before its points, and moves `base` past the tile.

    The steps go back and forth between two rows, as in the scan of Hillis and Steele.
    """
    thread, row = THREAD[0], poly(0)
    nodes: list[Node] = [
        Assign(e.cell("partial", row, thread), expr.read(e.running)) for e in scans
    ]
    for distance in (1 << step for step in range(_THREADS.bit_length() - 1)):
        nodes.append(Barrier())
        for each in scans:
            left = expr.choice(
                expr.test(thread >= distance),
                each.read("partial", row, thread - distance),
                number(0, each.type),
            )
            nodes.append(
                Assign(
                    each.cell("partial", 1 - row, thread),
                    binary("add", each.read("partial", row, thread), left),
                )
            )
        row = 1 - row
    nodes.append(Barrier())
    for each in scans:
        before = binary("sub", each.read("partial", row, thread), expr.read(each.running))
        nodes.append(Assign(each.running, binary("add", each.read("base"), before)))
        nodes.append(
            Assign(
                each.cell("base"),
                binary("add", each.read("base"), each.read("partial", row, poly(_THREADS - 1))),
            )
        )
    return [*nodes, Barrier()]
