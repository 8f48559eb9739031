"""The bytes of the program's arrays that a region touches, must copy in, and must copy out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.bounds import bounds, coefficients
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly
from passes.algebra.sets import BudgetExceededError
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import address
from passes.model.scop import Array, Scop, Statement, Use
from passes.schedule.tree import Schedule

_FAR = 1 << 60
_PAGE = 4096


@dataclass(frozen=True)
class Range:
    """The bytes from `start` up to `end`, counted from an array's base, if `exists`."""

    start: Poly
    end: Poly
    exists: Condition = TRUE

    @property
    def first(self) -> Poly:
        return algebra.select(self.exists, self.start, 0)

    @property
    def size(self) -> Poly:
        return algebra.select(self.exists, self.end - self.start, 0)

    def only_if(self, condition: Condition) -> Range:
        return Range(self.start, self.end, self.exists & condition)

    def covers(self, other: Range) -> Condition:
        if self == other:
            return TRUE
        return ~other.exists | (self.exists & (self.start <= other.start) & (other.end <= self.end))


NOTHING = Range(poly(0), poly(0), FALSE)


def hull(ranges: Iterable[Range]) -> Range:
    by_condition: dict[Condition, list[Range]] = {}
    for each in dict.fromkeys(ranges):
        if each.exists != FALSE:
            by_condition.setdefault(each.exists, []).append(each)
    merged = [
        Range(
            algebra.minimum(*(r.start for r in group)),
            algebra.maximum(*(r.end for r in group)),
            exists,
        )
        for exists, group in by_condition.items()
    ]
    if len(merged) <= 1:
        return merged[0] if merged else NOTHING
    return Range(
        algebra.minimum(*(algebra.select(each.exists, each.start, _FAR) for each in merged)),
        algebra.maximum(*(algebra.select(each.exists, each.end, -_FAR) for each in merged)),
        algebra.any_of(by_condition),
    )


@dataclass(frozen=True)
class Footprint:
    array: Array
    touched: Range
    copied_in: Range
    written: Range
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
        self._known: dict[tuple[str, Poly], tuple[Range, Condition]] = {}

    def __call__(self, use: Use) -> tuple[Range, Condition]:
        """The range of an access, and the condition that the program is sure to reach both ends."""
        sets = self._scop.sets
        varying, fixed = self._scop.arrays[use.access.array].offset(use.access).split()
        key = str(use.domain), varying
        if key not in self._known:
            domain = use.domain.intersect(self.runs)
            found = bounds(sets, domain, varying)
            exists = sets.condition(sets.keep(domain), self.runs)
            self._known[key] = Range(found.low, found.high, exists), found.is_attained
        core, is_attained = self._known[key]
        whole = Range(
            core.start + fixed, core.end + fixed + scalar_bytes(use.access.type), core.exists
        )
        return whole, is_attained if use.is_certain else FALSE


def _footprint(schedule: Schedule, array: Array, measure: _Measure) -> Footprint:
    scop = schedule.scop
    pairs = list(scop.uses_of(array.name))
    measured = {use: measure(use) for _, use in pairs}
    is_gathered = array.name in scop.gathered
    whole_object = Range(poly(0), poly(array.size or 0))
    windows = [Range(*each) for each in array.windows]
    gathered = (windows or [whole_object]) if is_gathered else []
    touched = hull([*gathered, *(found for found, _ in measured.values())])
    writes = [(statement, use) for statement, use in pairs if use.is_write]
    written = hull(measured[use][0] for _, use in writes)
    is_overwritten = _is_overwritten(scop, array, writes, written, measure) if writes else TRUE
    flow = schedule.dependences.by_array.get(array.name)
    live_in = [
        measured[use][0]
        for statement, use in pairs
        if not use.is_write
        and not (
            flow
            and flow.live_in.intersect(
                isl.UnionMap.from_map(scop.touched(statement, use))
            ).is_empty()
        )
    ]
    copied_in = hull([*gathered, *live_in])
    if copied_in.covers(written) != TRUE:
        copied_in = hull([*gathered, *live_in, written.only_if(~is_overwritten)])
    reached = [found.only_if(is_sure) for found, is_sure in measured.values()]
    sure = hull([*(gathered if array.size else []), *reached])
    is_inside = whole_object.covers(touched) if array.size else FALSE
    ranges = {use: found for use, (found, _) in measured.items()}
    has_gaps = FALSE if array.size or is_gathered else _has_gaps(array, touched, ranges)
    sizes = {scalar_bytes(use.access.type) for _, use in pairs}
    aligned = [use.access.align for _, use in pairs]
    is_regular = all(stride.content % array.cell == 0 for stride in array.strides)
    return Footprint(
        array,
        touched,
        copied_in,
        written,
        is_gathered or len(writes) < len(pairs),
        is_overwritten,
        TRUE if array.pitch else (~sure.covers(touched) | has_gaps) & ~is_inside,
        array.cell if is_regular else min([array.cell, *aligned]),
        1 if len(sizes) == 1 and len(set(aligned)) == 1 and not is_gathered else 8,
    )


def _has_gaps(array: Array, touched: Range, ranges: Mapping[Use, Range]) -> Condition:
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
    written: Range,
    measure: _Measure,
) -> Condition:
    """The certain writes fill a box of cells, and that box is as large as the written range."""
    sets = scop.sets
    certain = [scop.touched(statement, use).range() for statement, use in writes if use.is_certain]
    if not certain:
        return FALSE
    cells = reduce(isl.Set.union, certain).coalesce().intersect_params(measure.runs)
    box, volume = isl.Set.universe(cells.get_space()), poly(array.cell)
    for axis in range(len(array.strides)):
        position = isl.PwAff.var_on_domain(
            isl.LocalSpace.from_space(cells.get_space()), isl.dim_type.set, axis
        )
        try:
            low, high = sets.optimum(cells, partial(_ends, axis))
        except BudgetExceededError:
            return FALSE
        box = box.intersect(position.ge_set(low.insert_domain(cells.get_space())))
        box = box.intersect(position.le_set(high.insert_domain(cells.get_space())))
        volume *= sets.poly(high.sub(low)) + 1
    is_full = cells.params().subtract(box.subtract(cells).params())
    if not box.is_subset(cells) and not cells.params().is_subset(is_full):
        return FALSE
    return sets.condition(is_full, measure.runs) & volume.equals(written.end - written.start)


def _ends(axis: int, cells: isl.Set) -> tuple[isl.PwAff, isl.PwAff]:
    return cells.dim_min(axis), cells.dim_max(axis)
