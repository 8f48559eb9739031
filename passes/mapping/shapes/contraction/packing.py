"""Copies a contraction's operands into plain matrices, where tiles of them are hard to fetch.

That is so if their subscripts are digits of collapsed indices, or if they are bytes in rows that
start anywhere. Each cell is then copied once, and not for each tile that needs it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, TRUE, Binary, Condition, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task, Work
from passes.mapping.kernel.tiles import VECTOR, WORD, Tile
from passes.mapping.looptree import Node, Scratch, when
from passes.mapping.shapes.contraction.kernel import Contraction
from passes.mapping.shapes.general import general
from passes.model import expr
from passes.model.expr import Access, moving
from passes.model.scop import Array

_LINE = 128
"""The rows of a copy start at multiples of the cache's lines."""
_LARGEST_SPAN = 128
"""A copy has room for so many more rows and cells, so that a tile at its edge is fetched whole."""


@dataclass(frozen=True)
class Packed:
    is_needed: Condition
    copies: list[Node]
    task: Task
    """It reads the copies."""
    scratch: tuple[Scratch, ...]


def packed(kernel: Contraction, values: Mapping[str, Poly]) -> Packed | None:
    """`values` gives the variables that collapsing has added."""
    task, moves, copies, scratch = kernel.task, {}, [], []
    tests = {each: _is_awkward(task, each) for each in kernel.operands.values()}
    for tile in (each for each, test in tests.items() if test != FALSE):
        name = f"packed_{kernel.stages.during[0].name}_{tile.name}"
        if (found := _matrix(task, tile, name, values)) is None:
            return None
        moves[tile.access], memory = found
        scratch.append(memory)
        copies += _copy(task, tile, *found)
    if not moves:
        return None
    arrays = {each.array.name: each.array for each in scratch}
    during = kernel.stages.during
    works = (each.moved(moving(moves)) if each in during else each for each in task.works)
    own = replace(task, works=tuple(works), arrays={**task.arrays, **arrays}, padded=(*arrays,))
    return Packed(algebra.any_of(tests.values()), copies, own, tuple(scratch))


def _is_awkward(task: Task, tile: Tile) -> Condition:
    access = tile.access
    if not {tile.rows.name, tile.columns.name} <= access.names:
        return FALSE  # A vector, such as the weights of the terms, has no matrix to become.
    atoms = (each for subscript in access.subscripts for each in algebra.atoms(subscript))
    if any(isinstance(each, Binary) and not each.is_invariant for each in atoms):
        return TRUE
    size, step = scalar_bytes(access.type), task.stride(access, tile.rows.name)
    if size >= WORD or not step.is_invariant or task.stride(access, tile.columns.name) != size:
        return FALSE
    return ~(step % VECTOR).equals(0)


def _matrix(
    task: Task, tile: Tile, name: str, values: Mapping[str, Poly]
) -> tuple[Access, Scratch] | None:
    spans = [tile.rows.name, tile.columns.name]
    names = [*(each for each in task.axes[2:] if each in tile.access.names), *spans]
    ends = [task.sets.extent(tile.needed, var(each), task.hosts) for each in names]
    counts = [algebra.maximum(last + 1, 0).substitute(values) for _, last in ends]
    is_fixed = all(each.is_invariant for each in counts)
    firsts = (task.sets.extent(task.points, var(each), task.hosts)[0] for each in task.axes[:2])
    if not is_fixed or any(first != 0 for first in (*firsts, *(first for first, _ in ends))):
        return None
    size = scalar_bytes(tile.access.type)
    pitch = algebra.ceil_div(counts[-1] * size, _LINE) * _LINE
    strides = [pitch * algebra.product(counts[n + 1 : -1]) for n in range(len(names) - 1)]
    total = pitch * (algebra.product(counts[:-1]) + _LARGEST_SPAN) + _LARGEST_SPAN * size
    label = task.arrays[tile.access.array].label
    array = Array(name, label, None, size, (*strides, poly(size)), is_local=True)
    cell = Access(name, tuple(map(var, names)), tile.access.type, size)
    return cell, Scratch(array, total)


def _copy(task: Task, tile: Tile, cell: Access, memory: Scratch) -> list[Node]:
    axes = tuple(map(str, reversed(cell.subscripts)))
    domain = task.sets.keep(tile.needed, [*task.hosts, *axes])
    work = Work("pack", domain, (), (poly(0),), cell, expr.read(tile.access), None, task.sets)
    arrays = {**task.arrays, cell.array: memory.array}
    own = replace(task, works=(work,), axes=axes, arrays=arrays, private=())
    return when(task.sets.condition(own.launched, task.launched), general(own))
