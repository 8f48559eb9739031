"""How the cells of a contraction's tile are shared out among the threads of a block."""

from __future__ import annotations

from dataclasses import dataclass

from passes.algebra.poly import TRUE, Condition, Poly, var
from passes.mapping.looptree import THREAD, Let, Node
from passes.mapping.target import TARGET

LANE_ROW, LANE_COLUMN = var("lane_row"), var("lane_column")
_LANE_ROWS, _LANE_COLUMNS = TARGET.matrix.lane_rows, TARGET.matrix.lane_columns
_TOP, _LEFT = var("warp_top"), var("warp_left")
_WARPS_DOWN = _WARPS_ACROSS = 2


@dataclass(frozen=True)
class Layout:
    """The lanes of a warp stand in rows and columns, as the tensor cores want them."""

    rows: int
    """A thread has so many rows of cells, spread over the tile. Its columns come in pairs."""
    columns: int
    chunk: int = 16
    """The number of iterations whose operands a block stages at once."""
    slots: int = 2
    """The number of chunks in shared memory. With large tiles, a third gains less than the block
    that it would crowd out of a multiprocessor."""
    loaders: int = 0
    """The number of further threads that fetch the operands, so that the others never pause."""

    @property
    def loads(self) -> Condition:
        return THREAD[0] < self.loaders if self.loaders else TRUE

    @property
    def computes(self) -> Condition:
        return THREAD[0] >= self.loaders if self.loaders else TRUE

    @property
    def height(self) -> int:
        return _LANE_ROWS * self.rows * _WARPS_DOWN

    @property
    def width(self) -> int:
        return _LANE_COLUMNS * self.columns * _WARPS_ACROSS

    @property
    def threads(self) -> int:
        return TARGET.warp * _WARPS_DOWN * _WARPS_ACROSS

    def lanes(self) -> list[Node]:
        """Defines the variables that the other methods use."""
        warp, lane = THREAD[0] // TARGET.warp, THREAD[0] % TARGET.warp
        warp -= self.loaders // TARGET.warp
        return [
            Let(str(_TOP), warp // _WARPS_ACROSS * _LANE_ROWS * self.rows),
            Let(str(_LEFT), warp % _WARPS_ACROSS * _LANE_COLUMNS * self.columns),
            Let(str(LANE_ROW), lane // _LANE_COLUMNS),
            Let(str(LANE_COLUMN), lane % _LANE_COLUMNS),
        ]

    def down(self, row: Poly) -> Poly:
        """Returns where in the tile one of a thread's rows lies."""
        return _TOP + LANE_ROW + row * _LANE_ROWS

    def across(self, column: Poly) -> Poly:
        """Returns where in the tile one of a thread's columns lies."""
        return _LEFT + LANE_COLUMN * 2 + column // 2 * 2 * _LANE_COLUMNS + column % 2

    def across_in_factor(self, pair: Poly) -> Poly:
        """Returns the column whose factor a lane hands to the tensor cores, for a pair of cells."""
        return _LEFT + pair * 2 * _LANE_COLUMNS + LANE_ROW
