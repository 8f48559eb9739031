"""Cuts a task's points into tiles, one for each block, within CUDA's limits on a grid."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from passes.algebra import poly as algebra
from passes.algebra.poly import Operand, Poly, poly, var
from passes.mapping.looptree import BLOCK, GRID_SIZE, For, Let, Node
from passes.mapping.work import Task

_MOST_BLOCKS = 65_535
"""Along y and along z."""
_ALIGNMENT = 16
"""Rows that start at a multiple of this many cells fill whole memory transactions."""


def corner(axis: str) -> Poly:
    """The first point of the block's tile along an axis."""
    return var(f"{axis}_corner")


class Grid:
    """The first axis runs along x, the second along y, and all others share z."""

    def __init__(self, task: Task, *, of_tiles: bool = False) -> None:
        """With `of_tiles`, the points are not cells of memory, and a few spare ones do no harm."""
        self._axes = task.axes
        self.setup: list[Node] = []
        """What the host computes before the launch."""
        self.first: dict[str, Poly] = {}
        self.count: dict[str, Poly] = {}
        self._tile: list[Poly] = []
        self._tiles: list[Poly] = []
        self._blocks: list[Poly] = []
        self._strides = False
        for axis in task.axes:
            if of_tiles:
                first, last = task.sets.loose_extent(task.points, axis, task.hosts)
                last = algebra.maximum(first, last)
            else:
                first, last = task.extent(axis)
            if not of_tiles and axis == task.axes[0]:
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

    def cut(
        self, tile: Sequence[Operand], suffix: str = "", *, strides: bool = False
    ) -> tuple[Poly, Poly, Poly]:
        """Sets the tile's size along the leading axes, and returns the grid to launch.

        With `strides`, the kernel also works on a grid that is lower than this one.
        """
        self._tile, self._strides = [poly(each) for each in tile], strides
        sizes = [*tile, *[1] * (len(self._axes) - len(tile))]
        self._tiles = [
            self.on_host(f"{axis}_tiles{suffix}", algebra.ceil_div(self.count[axis], size))
            for axis, size in zip(self._axes, sizes, strict=True)
        ]
        x, y = [*self._tiles, poly(1), poly(1)][:2]
        self._blocks = [x, y, algebra.product(self._tiles[2:])]
        return x, algebra.minimum(y, _MOST_BLOCKS), algebra.minimum(self._blocks[2], _MOST_BLOCKS)

    def each_tile(self, body: Iterable[Node]) -> tuple[Node, ...]:
        """Runs a body for the block's tiles. It has the `corner` of each axis that was cut, and
        the value of each other axis."""
        index = [BLOCK[0], var("tile_y"), var("tile_z")]
        positions, rest = index[:2], index[2]
        for count in self._tiles[2:-1]:
            positions.append(rest % count)
            rest //= count
        nodes: list[Node] = []
        for number, (axis, position) in enumerate(
            zip(self._axes, [*positions, rest], strict=False)
        ):
            if number < len(self._tile):
                nodes.append(
                    Let(str(corner(axis)), self.first[axis] + position * self._tile[number])
                )
            else:
                nodes.append(Let(axis, self.first[axis] + position))
        nodes += body
        for number in range(1, min(len(self._axes), 3)):
            name, count = str(index[number]), self._blocks[number]
            if count.constant is not None and count.offset <= _MOST_BLOCKS and not self._strides:
                nodes.insert(0, Let(name, BLOCK[number]))
            else:
                more = index[number] < count
                nodes = [For(name, BLOCK[number], more, GRID_SIZE[number], tuple(nodes), 1)]
        return tuple(nodes)
