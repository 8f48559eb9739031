"""The bytes of the program's arrays that a region touches, must copy in, and must copy out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import islpy as isl

from passes.algebra import budget
from passes.algebra import poly as algebra
from passes.algebra.bounds import bounds, coefficients
from passes.algebra.budget import BudgetExceededError
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import address
from passes.model.extents import Extent, hull
from passes.model.scop import Array, Scop, Statement, Use
from passes.schedule.tree import Schedule

_PAGE = 4096


@dataclass(frozen=True)
class Footprint:
    array: Array
    touched: Extent
    copied_in: Extent
    written: Extent
    is_read: bool
    is_overwritten: Condition
    """Whether every byte of `written` is sure to be written."""
    is_uncertain: Condition
    """Whether `touched` may reach beyond what the program would have touched."""
    granule: int
    """The size of the units, from the start of `written`, that are written whole or not at all."""
    alignment: int
    """What the device's copy must keep of the host's address; 1 if it comes of itself."""

    @property
    def allocated(self) -> tuple[Poly, Poly]:
        """The first byte and the size of the device's copy."""
        first, size = self.touched.first, self.touched.size
        slack = (address(self.array.base or "") + first) % self.alignment
        slack = algebra.select(self.touched.exists, slack, 0)
        return first - slack, size + slack


def footprints(schedule: Schedule, runs: isl.Set) -> list[Footprint]:
    """`runs` is a flat set of the parameters for which the region is offloaded at all."""
    measure = _Measure(schedule.scop, runs)
    return [
        _footprint(schedule, array, measure)
        for array in schedule.scop.arrays.values()
        if array.base
    ]


class _Measure:
    def __init__(self, scop: Scop, runs: isl.Set) -> None:
        self._scop, self.runs = scop, runs
        self._known: dict[tuple[str, Poly], tuple[Extent, Condition]] = {}

    def __call__(self, use: Use) -> tuple[Extent, Condition]:
        """The range of an access, and the condition that the program is sure to reach both ends."""
        sets, array = self._scop.sets, self._scop.arrays[use.access.array]
        if use.access.extent:
            return use.access.extent, FALSE
        varying, fixed = array.offset(use.access).split()
        key = str(use.domain), varying
        if key not in self._known:
            domain = use.domain.intersect(self.runs)
            found = bounds(sets, domain, varying)
            exists = sets.condition(sets.keep(domain), self.runs)
            self._known[key] = Extent(found.low, found.high, exists), found.is_attained
        core, is_attained = self._known[key]
        whole = Extent(
            core.start + fixed, core.end + fixed + scalar_bytes(use.access.type), core.exists
        )
        return whole, is_attained if use.is_certain else FALSE


def _footprint(schedule: Schedule, array: Array, measure: _Measure) -> Footprint:
    scop = schedule.scop
    pairs = list(scop.uses_of(array.name))
    measured = {use: measure(use) for _, use in pairs}
    is_affine = scop.is_affine(array.name)
    whole_object = Extent(poly(0), poly(array.size or 0))
    touched = hull(found for found, _ in measured.values())
    writes = [(statement, use) for statement, use in pairs if use.is_write]
    written = hull(measured[use][0] for _, use in writes)
    try:
        with scop.sets.within(budget.COVER):
            is_overwritten = _is_overwritten(scop, array, writes, written, measure)
    except BudgetExceededError:
        is_overwritten = FALSE
    flow = schedule.dependences.by_array.get(array.name)
    live_in = [
        measured[use][0]
        for statement, use in pairs
        if not use.is_write
        and not (
            flow
            and use.access.is_affine
            and flow.live_in.intersect(
                isl.UnionMap.from_map(scop.touched(statement, use))
            ).is_empty()
        )
    ]
    copied_in = hull(live_in)
    if copied_in.covers(written) != TRUE:
        copied_in = hull([*live_in, written.only_if(~is_overwritten)])
    reached = [found.only_if(is_sure) for found, is_sure in measured.values()]
    sure = hull(reached)
    is_inside = whole_object.covers(touched) if array.size else FALSE
    ranges = {use: found for use, (found, _) in measured.items()}
    has_gaps = _has_gaps(array, touched, ranges) if is_affine and not array.size else FALSE
    sizes = {scalar_bytes(use.access.type) for _, use in pairs}
    aligned = [use.access.align for _, use in scop.affine_uses_of(array.name)]
    is_regular = all(stride.content % array.cell == 0 for stride in array.strides)
    return Footprint(
        array,
        touched,
        copied_in,
        written,
        len(writes) < len(pairs),
        is_overwritten,
        TRUE if array.pitch else (~sure.covers(touched) | has_gaps) & ~is_inside,
        array.cell if is_regular else min([array.cell, *aligned]),
        1 if len(sizes) == 1 and len(set(aligned)) == 1 and is_affine else 8,
    )


def _has_gaps(array: Array, touched: Extent, ranges: Mapping[Use, Extent]) -> Condition:
    """Says when a whole page may lie untouched between two rows, or between two accesses."""
    size, distinct = touched.size, dict.fromkeys(ranges.values())
    steps = {
        algebra.maximum(step, -step, _PAGE): 0
        for use in ranges
        for step in (coefficients(array.offset(use.access).split()[0]) or {}).values()
    }
    # The range ends with its last row, so what that lacks of a whole step is the gap between rows.
    gaps = [
        (size > step) & (step - 1 - (size - 1) % step >= _PAGE) for step in steps if step != _PAGE
    ]
    if len(distinct) > 1:
        gaps.append(algebra.total(each.size for each in distinct) + _PAGE <= size)
    return algebra.any_of(gaps)


def _is_overwritten(
    scop: Scop,
    array: Array,
    writes: Sequence[tuple[Statement, Use]],
    written: Extent,
    measure: _Measure,
) -> Condition:
    """The certain writes fill a box of cells, and that box is as large as the written range."""
    sets = scop.sets
    certain = [scop.touched(statement, use).range() for statement, use in writes if use.is_certain]
    if not certain:
        return FALSE if writes else TRUE
    cells = reduce(isl.Set.union, certain).coalesce().intersect_params(measure.runs)
    box, volume = isl.Set.universe(cells.get_space()), poly(array.cell)
    for axis in range(len(array.strides)):
        position = isl.PwAff.var_on_domain(
            isl.LocalSpace.from_space(cells.get_space()), isl.dim_type.set, axis
        )
        low, high = sets.optimum(cells, partial(_ends, axis))
        box = box.intersect(position.ge_set(low.insert_domain(cells.get_space())))
        box = box.intersect(position.le_set(high.insert_domain(cells.get_space())))
        volume *= sets.poly(high.sub(low)) + 1
    is_full = cells.params().subtract(box.subtract(cells).params())
    if not box.is_subset(cells) and not cells.params().is_subset(is_full):
        return FALSE
    return sets.condition(is_full, measure.runs) & volume.equals(written.end - written.start)


def _ends(axis: int, cells: isl.Set) -> tuple[isl.PwAff, isl.PwAff]:
    return cells.dim_min(axis), cells.dim_max(axis)
