"""What the guard must check about arrays that may share memory.

The model takes differently named arrays to be apart. The guard first compares their byte ranges.
Where two ranges meet, the kernels are still right in two cases:

- The cells differ, as in two sections of one matrix. The runtime decides that from a `Box` of each.
- One array is only read, and no read of it comes after a write to the same memory, as in a call
  `add(x, y, x)`. The kernels then read a snapshot of it, taken before the first launch.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import islpy as isl

from passes.algebra import budget, limits
from passes.algebra import poly as algebra
from passes.algebra.budget import BudgetExceededError
from passes.algebra.poly import FALSE, TRUE, Condition, Poly, poly, var
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.mapping.host.footprints import Footprint
from passes.mapping.looptree import address
from passes.model.delinearise import distinct_cells
from passes.model.extents import Extent, hull
from passes.model.scop import Array, Assumption, HostLoad, Scop, Statement, Use

_SHIFT = "alias_shift"
"""The isl parameter for the distance between two arrays, in cells."""


@dataclass(frozen=True)
class Box:
    """The `width` bytes at `start + sum(stride * k)` from a base, for each `k` below its count."""

    start: Poly
    width: Poly
    axes: tuple[tuple[Poly, Poly], ...] = ()
    """A stride and a count for each."""


@dataclass(frozen=True)
class Pair:
    """An array that the region writes, and another that it touches."""

    written: Array
    other: Array
    is_apart: Condition
    """Whether their byte ranges do not even meet."""
    reads_first: Condition
    """Whether a snapshot of the other array has all the values that the program would read."""
    place: Instruction

    @property
    def violation(self) -> str:
        if self.written.base == self.other.base:
            return f"two sections of '{self.written.label}' overlap"
        return f"'{self.written.label}' overlaps '{self.other.label}'"


@dataclass(frozen=True)
class Aliasing:
    pairs: tuple[Pair, ...] = ()
    boxes: Mapping[str, Box] = field(default_factory=dict)
    """Each array of a pair has a box here."""
    unchanged: tuple[Assumption, ...] = ()
    """That the region writes none of the values which the host reads beforehand."""
    addresses: Mapping[str, Poly] = field(default_factory=dict)
    """The variables that these conditions compare: where each range starts and ends."""


def aliasing(source: Scop, scop: Scop, touched: Sequence[Footprint], runs: isl.Set) -> Aliasing:
    """Takes the model as it was built, and as it was scheduled, with the footprints of that."""
    pairs, ranges = [], _Ranges()
    for one, other in itertools.combinations(touched, 2):
        if one.array.name not in scop.written:
            one, other = other, one
        are_variables = one.array.size and other.array.size and one.array.base != other.array.base
        if one.array.name not in scop.written or are_variables:
            continue
        is_apart = ranges.are_apart(one.array, one.touched, other.array.base or "", other.touched)
        if one.array.pitch and other.array.pitch:
            is_apart |= _alternate(one, other)
        if is_apart != TRUE:
            reads_first = _reads_first(source, one.array.name, other.array.name, runs)
            place = _first_write(scop, one.array)
            pairs.append(Pair(one.array, other.array, is_apart, reads_first, place))
    paired = {array.name for each in pairs for array in (each.written, each.other)}
    boxes = _Boxes(scop, runs)
    return Aliasing(
        tuple(pairs),
        {each.array.name: boxes.of(each) for each in touched if each.array.name in paired},
        tuple(_unchanged(scop, touched, ranges)),
        {name: value for value, name in ranges.names.items()},
    )


def _first_write(scop: Scop, array: Array) -> Instruction:
    return next(each.origin for each in scop.statements if each.target.array == array.name)


class _Ranges:
    """Names the ends of each range once, since the number of comparisons is quadratic."""

    def __init__(self) -> None:
        self.names: dict[Poly, str] = {}
        self._ends: dict[tuple[str, Extent], tuple[Poly, Poly]] = {}

    def are_apart(self, array: Array, own: Extent, other_base: str, theirs: Extent) -> Condition:
        if FALSE in (own.exists, theirs.exists):
            return TRUE
        if array.base == other_base:
            apart = (own.end <= theirs.start) | (theirs.end <= own.start)
            return ~own.exists | ~theirs.exists | apart
        start, end = self._named(array.base or "", own)
        their_start, their_end = self._named(other_base, theirs)
        return (end <= their_start) | (their_end <= start)

    def _named(self, base: str, bytes_: Extent) -> tuple[Poly, Poly]:
        """A range that does not exist starts after, and ends before, all others."""
        if (base, bytes_) not in self._ends:
            start = algebra.select(
                bytes_.exists, address(base) + bytes_.start, limits.LARGEST_NUMBER
            )
            end = algebra.select(bytes_.exists, address(base) + bytes_.end, -limits.LARGEST_NUMBER)
            first, last = (self.names.setdefault(e, f"edge{len(self.names)}") for e in (start, end))
            self._ends[base, bytes_] = var(first), var(last)
        return self._ends[base, bytes_]


def _joined(slots: Sequence[tuple[str, Extent]]) -> list[tuple[str, Extent]]:
    """Makes one range of neighbours, such as the fields of a Fortran descriptor."""
    joined: list[tuple[str, Extent]] = []
    for base, each in sorted(slots, key=lambda s: (s[0], str(s[1].exists), s[1].start.offset)):
        last = joined[-1][1] if joined and joined[-1][0] == base else None
        if last and last.exists == each.exists and last.end == each.start:
            joined[-1] = base, Extent(last.start, each.end, each.exists)
        else:
            joined.append((base, each))
    return joined


def _unchanged(scop: Scop, touched: Sequence[Footprint], ranges: _Ranges) -> Iterator[Assumption]:
    fixed = _joined([
        (load.base, Extent(load.offset, load.offset + scalar_bytes(each.type), load.when))
        for each in scop.parameters.values()
        if isinstance(load := each.definition, HostLoad)
    ])  # fmt: skip
    fixed += [
        (each.table, Extent(each.start, each.start + each.count * each.step, each.count > 0))
        for each in scop.row_checks
    ]
    for each in touched:
        holds = algebra.all_of(ranges.are_apart(each.array, each.written, *slot) for slot in fixed)
        if holds != TRUE:
            violation = f"'{each.array.label}' overlaps a value that the loops take to be fixed"
            yield Assumption(violation, holds, _first_write(scop, each.array))


def _alternate(one: Footprint, other: Footprint) -> Condition:
    """Says whether the rows of one matrix fit between those of another with the same pitch."""
    starts, widths = [], []
    for each in (one, other):
        assert each.array.pitch
        flattened = dict.fromkeys(each.array.pitch.names, poly(0))
        start, end = (edge.substitute(flattened) for edge in (each.touched.start, each.touched.end))
        starts.append(address(each.array.base or "") + start)
        widths.append(end - start)
    assert one.array.pitch
    assert other.array.pitch
    period = algebra.maximum(one.array.pitch, -one.array.pitch, 1)
    place = (starts[1] - starts[0]) % period
    return one.array.pitch.equals(other.array.pitch) & place.between(widths[0], period - widths[1])


class _Boxes:
    def __init__(self, scop: Scop, runs: isl.Set) -> None:
        self._scop, self._runs = scop, runs
        self._extents: dict[tuple[str, Poly], Extent] = {}

    def of(self, footprint: Footprint) -> Box:
        """Returns a box around all the cells that the region touches."""
        array, scop = footprint.array, self._scop
        whole = Box(footprint.touched.first, footprint.touched.size)
        uses = [use for _, use in scop.uses_of(array.name)]
        if array.is_local or not scop.is_affine(array.name) or not uses:
            return whole
        try:
            with scop.sets.within(budget.OVERLAP):
                axes = [self._axis(uses, axis) for axis in range(len(array.strides))]
        except BudgetExceededError:
            return whole
        pairs = list(zip(array.strides, axes, strict=True))
        return Box(
            algebra.total(stride * each.start for stride, (each, _) in pairs),
            poly(max(scalar_bytes(use.access.type) for use in uses)),
            tuple(
                (stride * step, (each.end - each.start) // step + 1)
                for stride, (each, step) in pairs
            ),
        )

    def _axis(self, uses: Sequence[Use], axis: int) -> tuple[Extent, int]:
        """Returns the first and the last subscript, and a step that leads to all others."""
        sets, ranges = self._scop.sets, []
        for use in uses:
            varying, fixed = use.access.subscripts[axis].split()
            if (key := (str(use.domain), varying)) not in self._extents:
                domain = use.domain.intersect(self._runs)
                exists = sets.condition(sets.keep(domain), self._runs)
                self._extents[key] = Extent(*sets.extent(domain, varying), exists)
            core = self._extents[key]
            ranges.append(Extent(core.start + fixed, core.end + fixed, core.exists))
        origin = uses[0].access.subscripts[axis].split()[1]
        step = math.gcd(*((use.access.subscripts[axis] - origin).content for use in uses))
        return hull(ranges), step or 1


def _reads_first(scop: Scop, written: str, read: str, runs: isl.Set) -> Condition:
    """Says when no read of one array can see a write to another, though the two share memory.

    A statement of the model reads no earlier than the program does, so this errs on the safe side.
    """
    if (
        read in scop.written
        or not {written, read} <= scop.arrays.keys()
        or not scop.is_affine(read)
    ):
        return FALSE
    target, source = scop.arrays[written], scop.arrays[read]
    if target.is_local or source.is_local:
        return FALSE
    writes = [(each, use) for each, use in scop.uses_of(written) if use.is_write]
    reads = list(scop.uses_of(read))
    ordered = [
        (write, read_)
        for write in writes
        for read_ in reads
        if write[0].position[0] <= read_[0].position[0]
    ]
    if not ordered:
        return TRUE
    if scop.are_unrelated(target, source):
        return FALSE
    if target.cell != source.cell or len(target.strides) != len(source.strides):
        return FALSE
    try:
        with scop.sets.within(budget.OVERLAP):
            return _without_flow(scop, target, source, ordered, runs)
    except BudgetExceededError:
        return FALSE


_Made = tuple[Statement, Use]


def _without_flow(
    scop: Scop, target: Array, source: Array, ordered: Sequence[tuple[_Made, _Made]], runs: isl.Set
) -> Condition:
    """Takes the two arrays as one. Vectors may be shifted against each other, and others not."""
    sets = scop.sets
    gap = address(source.base or "") - address(target.base or "")
    is_vector = len(target.strides) == 1 and (target.strides[0].constant or 0) >= target.cell
    shift = var(_SHIFT) if is_vector else poly(0)
    flows = sets.union(_flow(scop, write, read, shift) for write, read in ordered)
    if runs.is_subset(flows):
        return FALSE
    is_free = ~sets.condition(flows, runs)
    is_alike = algebra.all_of(map(Poly.equals, target.strides, source.strides))
    if is_vector:
        stride = target.strides[0]
        return is_alike & (gap % stride).equals(0) & is_free.substitute({_SHIFT: gap // stride})
    touched = [scop.cells(use) for _, use in dict.fromkeys(itertools.chain(*ordered))]
    distinct = distinct_cells(sets, target.strides, target.cell, touched)
    return is_alike & gap.equals(0) & is_free & distinct.condition


def _flow(scop: Scop, write: _Made, read: _Made, shift: Poly) -> isl.Set:
    """Returns the parameters for which a read names a cell that a write has named before."""
    sets, (writer, reader) = scop.sets, (write[0], read[0])
    depth = max(writer.depth, reader.depth)
    written, (domain, cells) = scop.touched(*write), scop.cells(read[1])
    seen = reader.relation(domain, write[1].access.array, [each + shift for each in cells])
    times = [each.schedule(depth) for each in (writer, reader)]
    pairs = written.apply_range(seen.reverse()).intersect(times[0].lex_lt_map(times[1]))
    return sets.keep(pairs.params(), [_SHIFT])
