"""Cuts a task's points into tiles, one for each block, within CUDA's limits on a grid."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from passes.algebra import poly as algebra
from passes.algebra.poly import Operand, Poly, poly, var
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import BLOCK, For, Launch, Let, Node, repeat, when
from passes.mapping.target import TARGET

_ALIGNMENT = 16
"""Rows that start at a multiple of this many cells fill whole memory transactions."""


def corner(axis: str) -> Poly:
    """The first point of the block's tile along an axis."""
    return var(f"{axis}_corner")


class Grid:
    """The first axis runs along x, the second along y, and all others share z."""

    def __init__(self, task: Task, *, of_tiles: bool = False, aligns: bool = True) -> None:
        """With `of_tiles`, the points are not cells of memory, and a few spare ones do no harm.

        If it `aligns`, the first tile of a long row starts at a round cell before the row does.
        """
        self._axes = task.axes
        self.setup: list[Node] = []
        """What the host computes before the launch."""
        self.first: dict[str, Poly] = {}
        self.count: dict[str, Poly] = {}
        self._tile: list[Poly] = []
        self._tiles: list[Poly] = []
        self._blocks: list[Poly] = []
        for axis in task.axes:
            if of_tiles:
                first, last = task.sets.loose_extent(task.points, axis, task.hosts)
                last = algebra.maximum(first, last)
            else:
                first, last = task.extent(axis)
            if aligns and not of_tiles and axis == task.axes[0]:
                is_long = last - first >= 4 * _ALIGNMENT
                first = algebra.select(is_long, first - first % _ALIGNMENT, first)
            self.first[axis] = self.on_host(f"{axis}_first", first)
            self.count[axis] = self.on_host(f"{axis}_count", last - first + 1)

    def on_host(self, name: str, value: Poly) -> Poly:
        """Has the host compute a value once, in place of every thread."""
        if value.constant is not None:
            return value
        self.setup.append(Let(name, value))
        return var(name)

    def cut(self, tile: Sequence[Operand]) -> tuple[Poly, Poly, Poly]:
        """Sets the tile's size along the leading axes, and returns the grid of one launch."""
        self._tile = [poly(each) for each in tile]
        sizes = [*tile, *[1] * (len(self._axes) - len(tile))]
        self._tiles = [
            self.on_host(f"{axis}_tiles", algebra.ceil_div(self.count[axis], size))
            for axis, size in zip(self._axes, sizes, strict=True)
        ]
        x, y = [*self._tiles, poly(1), poly(1)][:2]
        self._blocks = [x, y, algebra.product(self._tiles[2:])]
        y, z = (
            algebra.minimum(self._blocks[n] - self._start(n), TARGET.most_blocks) for n in (1, 2)
        )
        return x, y, z

    def _start(self, number: int) -> Poly:
        """The first block of this launch, along a dimension that may take several."""
        count = self._blocks[number].constant
        fits = count is not None and count <= TARGET.most_blocks
        return poly(0) if fits or not number else var(f"first_{BLOCK[number]}")

    def launches(self, launch: Launch) -> list[Node]:
        """As many as the grid takes. A loop in the kernel would cost it registers."""
        nodes: list[Node] = [launch]
        for number in (1, 2):
            if (start := self._start(number)) != 0:
                more = start < self._blocks[number]
                nodes = [For(str(start), poly(0), more, poly(TARGET.most_blocks), tuple(nodes))]
        return nodes

    def each_tile(
        self, body: Iterable[Node], height: int | None = None, *, from_last: bool = False
    ) -> tuple[Node, ...]:
        """Runs a body for the block's tile. It has the `corner` of each axis that was cut, and
        the value of each other axis. With a lower `height`, a block takes several tiles.

        With `from_last`, the first blocks take the last tiles along the second axis.
        """
        *positions, rest = (BLOCK[number] + self._start(number) for number in range(3))
        if from_last:
            positions[1] = self._tiles[1] - 1 - positions[1]
        for count in self._tiles[2:-1]:
            positions.append(rest % count)
            rest //= count
        nodes: list[Node] = []
        for n, (axis, position) in enumerate(zip(self._axes, [*positions, rest], strict=False)):
            if n < len(self._tile):
                nodes.append(Let(str(corner(axis)), self.first[axis] + position * self._tile[n]))
            else:
                nodes.append(Let(axis, self.first[axis] + position))
        if height is None or self._tile[1] == height:
            return (*nodes, *body)
        axis, parts = self._axes[1], algebra.ceil_div(self._tile[1], height)
        top = (positions[1] * parts + var("part")) * height
        inner = [Let(str(corner(axis)), self.first[axis] + top), *body]
        return (*nodes, repeat("part", parts, when(top < self.count[axis], inner), 1))
