"""Recovers the dimensions of an array from the byte offsets at which it is accessed.

    8*n*i + 8*j + 8   becomes   [i][j + 1]   with strides (8*n, 8)

Any such split gives the right addresses. It gives the right dependences only if different
subscripts mean different cells, which `distinct_cells` leaves for the guard to check.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import TRUE, Atom, Condition, Poly, poly
from passes.algebra.sets import Sets
from passes.ir.layout import scalar_bytes
from passes.model.extents import Extent, hull
from passes.model.scop import Use
from passes.model.strides import constant_strides, divide, field_stride, guesses, ratio
from passes.model.typical import is_typical

_FEW_PIECES = 3
_MOST_ORDERS = 4


@dataclass(frozen=True)
class Shape:
    cell: int
    strides: tuple[Poly, ...]
    subscripts: tuple[tuple[Poly, ...], ...]
    """Each use has its subscripts here, in the order given."""


def shapes(sets: Sets, uses: Sequence[Use]) -> Iterator[Shape]:
    """Yields the shapes that give all the uses affine subscripts, the most likely first."""
    offsets = [use.access.subscripts[0] for use in uses]
    cell = math.gcd(*(scalar_bytes(use.access.type) for use in uses))
    writes = [use.access.subscripts[0] for use in uses if use.is_write]
    guessed = list(guesses(offsets, cell, is_written=bool(writes)))
    if len(set(writes)) > 1:
        names = {name for use in uses for name in sets.names(use.domain)}
        bounds = {each for name in names for each in sets.meaning(name).names}
        if field := field_stride(guessed[0], writes, bounds):
            guessed.insert(0, [field, *guessed[0]])
    by_strides = (
        _by_strides(sets, uses, strides, has_constant_strides)
        for strides in guessed
        for has_constant_strides in (True, False)
    )
    seen: set[Shape | None] = {None}
    for shape in itertools.chain(by_strides, map(_by_counters, [uses])):
        if shape and shape not in seen:
            seen.add(shape)
            yield shape


def _by_strides(
    sets: Sets, uses: Sequence[Use], strides: list[Poly], has_constant_strides: bool
) -> Shape | None:
    rows = [divide(use.access.subscripts[0], strides) for use in uses]
    if not all(part.is_affine for row in rows for part in row):
        return None
    sizes = [scalar_bytes(use.access.type) for use in uses]
    cell = math.gcd(*sizes, *(row[-1].content for row in rows))
    fixed = constant_strides([row[-1] // cell for row in rows]) if has_constant_strides else []
    rows = [[*row[:-1], *_split(row[-1] // cell, fixed)] for row in rows]
    strides = [*strides, *(poly(each * cell) for each in (*fixed, 1))]
    for axis in range(len(strides) - 1, 0, -1):
        if (length := ratio(strides[axis - 1], strides[axis])) is not None:
            _carry(sets, [use.domain for use in uses], rows, axis, length)
    if len(strides) > 1 and max(sizes) == cell and all(row[-1] == 0 for row in rows):
        strides, rows = strides[:-1], [row[:-1] for row in rows]
    return Shape(cell, tuple(strides), tuple(map(tuple, rows)))


def _by_counters(uses: Sequence[Use]) -> Shape | None:
    """Gives each counter an axis of its own, where all the uses are at one offset.

    This needs no rows at all: for `a[i * (p + q) + j * q]` the guard then checks that the offset
    itself is different in each iteration.
    """
    offset, size = uses[0].access.subscripts[0], scalar_bytes(uses[0].access.type)
    if any(u.access.subscripts[0] != offset or scalar_bytes(u.access.type) != size for u in uses):
        return None
    factors: dict[Atom, Poly] = coefficients(offset) or {}
    start = offset.split()[1]
    cell = math.gcd(size, start.content)
    strides, subscripts = tuple(factors.values()), tuple(map(algebra.atom, factors))
    if start != 0:
        strides, subscripts = (*strides, poly(cell)), (*subscripts, start // cell)
    return Shape(cell, strides, (subscripts,) * len(uses)) if len(factors) > 1 else None


def _split(index: Poly, strides: list[int]) -> list[Poly]:
    result = []
    for stride in strides:
        nearest = {m: (f + (stride - 1) // 2) // stride for m, f in index.terms.items()}
        result.append(Poly(nearest))
        index -= result[-1] * stride
    return [*result, index]


def _carry(
    sets: Sets, domains: Sequence[isl.Set], rows: Sequence[list[Poly]], axis: int, length: Poly
) -> None:
    """Moves whole rows between two subscripts: `[i + 1][-1]` is really `[i][length - 1]`.

    Where a loop walks along the row from cell -1, that cell is the row's own halo, and stays.
    """
    extents = [
        (domain, row, *sets.constant_extent(domain, row[axis]))
        for domain, row in zip(domains, rows, strict=True)
        if not domain.is_empty()
    ]
    first = min([0, *(low for _, _, low, high in extents if low is not None and high is None)])
    for domain, row, low, high in extents:
        if length.constant is None:
            is_before = high is not None and high < first
            wraps = low is None and sets.implies(domain, row[axis] + length >= 0)
            moved = -1 if is_before or (wraps and not sets.implies(domain, row[axis] >= 0)) else 0
        elif low is not None and high is not None:
            moved = (low + high) // 2 // length.offset
        elif low is not None:
            moved = (low + length.offset // 8) // length.offset
        else:
            moved = 0 if high is None else high // length.offset
        row[axis] -= length * moved
        row[axis - 1] += moved


@dataclass(frozen=True)
class Distinctness:
    condition: Condition
    """It holds only if no two of the touched subscripts name overlapping memory."""
    is_typical: bool
    """Whether it holds for some ordinary sizes."""


def distinct_cells(
    sets: Sets,
    strides: Sequence[Poly],
    cell: int,
    touched: Sequence[tuple[isl.Set, tuple[Poly, ...]]],
) -> Distinctness:
    if all(stride.constant is not None for stride in strides) and len(strides) == 1:
        return Distinctness(TRUE, is_typical=True)
    spans = []
    for axis in range(len(strides)):
        merged = sets.outer_values((domain, subscripts[axis]) for domain, subscripts in touched)
        spans.append(_spread(sets, merged, strides))
    layouts = []
    for order in _orders(strides):
        covered, fits = poly(cell), []
        for axis in order:
            size = algebra.maximum(strides[axis], -strides[axis])
            fits.append((spans[axis] <= 0) | (size >= covered))
            covered += size * spans[axis]
        layouts.append(algebra.all_of(fits))
    is_used = sets.condition(sets.union(sets.keep(domain) for domain, _ in touched))
    holds = algebra.any_of(layouts)
    if all(stride.constant is not None for stride in strides):
        return Distinctness(~is_used | holds, is_typical=True)
    is_spread = algebra.all_of(each >= 2 for each in spans if each.constant is None)
    bounding = is_used.names | is_spread.names
    leading = (name for stride in reversed(strides) for name in sorted(stride.names - bounding))
    is_likely = is_typical(holds, is_used & is_spread, list(dict.fromkeys(leading)))
    return Distinctness(~is_used | holds, is_likely)


def _orders(strides: Sequence[Poly]) -> list[tuple[int, ...]]:
    """Returns the ways in which the axes may nest in memory, each from the innermost on."""
    axes = tuple(reversed(range(len(strides))))
    if all(ratio(a, b) is not None for a, b in itertools.pairwise(strides)):
        return [axes]
    if len(axes) <= 3:
        return list(itertools.permutations(axes))

    def completions(rest: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """An axis lies outside each other one whose stride divides its own."""
        if not rest:
            yield ()
        for axis in rest:
            others = tuple(each for each in rest if each != axis)
            if all(ratio(strides[axis], strides[each]) is None for each in others):
                yield from ((axis, *each) for each in completions(others))

    likely = list(itertools.islice(completions(axes), _MOST_ORDERS + 1))
    return list(dict.fromkeys([axes, axes[::-1], *likely * (len(likely) <= _MOST_ORDERS)]))


def _spread(sets: Sets, values: isl.Set, strides: Sequence[Poly]) -> Poly:
    """Returns the distance between the extremes. isl has a case for each choice of empty pieces."""
    pieces = [isl.Set.from_basic_set(each) for each in values.get_basic_sets()]
    if len(pieces) <= _FEW_PIECES or all(each.constant is not None for each in strides):
        return sets.spread(values)
    whole = hull(Extent(*sets.extremes(each), sets.condition(each.params())) for each in pieces)
    return whole.size
