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
    """The first axis runs along x, the second along y. Others share z, one point to a block."""

    def __init__(self, task: Task) -> None:
        self._axes = task.axes
        self.setup: list[Node] = []
        """What the host computes before the launch."""
        self.first: dict[str, Poly] = {}
        self.count: dict[str, Poly] = {}
        self._tile: list[Poly] = []
        self._strides = False
        self._blocks: list[Poly] = [poly(1)] * 3
        for axis in task.axes:
            first, last = task.extent(axis)
            if axis == task.axes[0]:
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
        """Sets the tile's size along the first one or two axes, and returns the grid to launch.

        With `strides`, the kernel also works on a grid that is lower than this one.
        """
        self._strides = strides
        self._tile = [poly(each) for each in tile]
        counts = [
            algebra.ceil_div(self.count[a], n) for a, n in zip(self._axes, self._tile, strict=False)
        ]
        rest = algebra.product(self.count[axis] for axis in self._axes[len(tile) :])
        counts = [*counts, *[poly(1)] * (2 - len(counts)), rest]
        self._blocks = [
            self.on_host(f"blocks_{a}{suffix}", n) for a, n in zip("xyz", counts, strict=True)
        ]
        x, y, z = self._blocks
        return x, algebra.minimum(y, _MOST_BLOCKS), algebra.minimum(z, _MOST_BLOCKS)

    def each_tile(self, body: Iterable[Node]) -> tuple[Node, ...]:
        """Runs a body for the block's tiles, with `corner` defined, and the axes of z too."""
        index = [BLOCK[0], var("tile_y"), var("tile_z")]
        nodes: list[Node] = [
            Let(str(corner(axis)), self.first[axis] + position * size)
            for axis, position, size in zip(self._axes, index, self._tile, strict=False)
        ]
        rest = index[2]
        for axis in self._axes[len(self._tile) :]:
            is_last = axis == self._axes[-1]
            nodes.append(
                Let(axis, self.first[axis] + (rest if is_last else rest % self.count[axis]))
            )
            rest //= self.count[axis]
        nodes += body
        for number in (1, 2):
            name, count = str(index[number]), self._blocks[number]
            fits = count.constant is not None and count.offset <= _MOST_BLOCKS
            if count == 1 or (fits and not self._strides):
                nodes.insert(0, Let(name, BLOCK[number] if count != 1 else poly(0)))
            else:
                nodes = [
                    For(
                        name,
                        BLOCK[number],
                        index[number] < count,
                        GRID_SIZE[number],
                        tuple(nodes),
                        1,
                    )
                ]
        return tuple(nodes)
