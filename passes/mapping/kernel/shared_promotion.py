"""Keeps in shared memory the cells that one block touches again and again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra import intervals
from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.algebra.sets import Sets
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import THREAD, Buffer, CopyAsync, Let, Node, copy, repeat, when
from passes.mapping.target import TARGET
from passes.model.expr import Access
from passes.model.scop import Use

Ranges = Mapping[str, tuple[int, int]]
"""The least and greatest value of the block's own variables: time, and then the axes."""

_SHEARS = (0, 1, -1, 2, -2)
_UNROLL = 2


@dataclass(frozen=True, eq=False)
class _Site:
    work: Work
    use: Use
    origin: tuple[Poly, ...]
    """The part of its subscripts that is the same for the whole block."""
    ranges: Ranges
    is_tight: bool
    """Whether the window needs only the cells of its domain, and not those of all its ranges."""

    def ends(self, value: Poly) -> tuple[int, int]:
        if self.is_tight:
            low, high = self.work.sets.constant_extent(self.use.domain, value)
            if low is not None and high is not None:
                return low, high
        return intervals.ends(value, self.ranges)

    @property
    def lanes(self) -> list[str]:
        """The variable along which neighbouring threads stand, if there is one."""
        return [*self.ranges][1:2]

    @property
    def local(self) -> list[Poly]:
        return [a - b for a, b in zip(self.use.access.subscripts, self.origin, strict=True)]


@dataclass(frozen=True, eq=False)
class Window:
    """A box of cells around an origin, with its rows shifted to fit a slanted tile."""

    name: str
    sites: tuple[_Site, ...]
    shear: tuple[int, ...]
    """How far the last subscript is shifted for each unit of the others."""

    @property
    def _sets(self) -> Sets:
        return self.sites[0].work.sets

    @property
    def _model(self) -> Access:
        return self.sites[0].use.access

    def _sheared(self, local: Sequence[Poly], sign: int = 1) -> list[Poly]:
        shift = algebra.total(a * b for a, b in zip(local, self.shear, strict=False))
        return [*local[:-1], *(last + shift * sign for last in local[-1:])]

    @cached_property
    def _box(self) -> list[range]:
        ends = [[s.ends(each) for each in self._sheared(s.local)] for s in self.sites]
        return [
            range(min(low for low, _ in axis), max(high for _, high in axis) + 1)
            for axis in zip(*ends, strict=True)
        ]

    @cached_property
    def size(self) -> int:
        return math.prod(map(len, self._box))

    @cached_property
    def buffer(self) -> Buffer:
        """Padded so that neighbouring threads are an odd number of cells apart, in other banks."""
        shapes = itertools.product(*([len(each), len(each) + 1] for each in self._box[1:]))
        first, cell = [len(each) for each in self._box[:1]], scalar_bytes(self._model.type)

        def conflicts(buffer: Buffer) -> int:
            offsets = ((s, buffer.offset(self._cell(self._sheared(s.local)))) for s in self.sites)
            steps = (each.step(axis).offset // cell for s, each in offsets for axis in s.lanes)
            return sum(math.gcd(step, TARGET.banks) for step in steps if step)

        return min((Buffer(self.name, True, cell, (*first, *s)) for s in shapes), key=conflicts)

    def _cell(self, sheared: Sequence[Poly]) -> Access:
        subscripts = tuple(a - b.start for a, b in zip(sheared, self._box, strict=True))
        return Access(self.name, subscripts, self._model.type, scalar_bytes(self._model.type))

    def moves(self, work: Work) -> dict[Access, Access]:
        own = (site for site in self.sites if site.work is work)
        return {site.use.access: self._cell(self._sheared(site.local)) for site in own}

    def for_works(self, others: Mapping[Work, Work]) -> Window:
        """The same cells, for works that differ only in their domains."""
        sites = (
            replace(site, work=others[site.work], use=use)
            for site in self.sites
            for use in others[site.work].uses
            if (use.access, use.is_write) == (site.use.access, site.use.is_write)
        )
        return replace(self, sites=tuple(sites))

    def load(self, known: isl.Set, threads: int, *, is_async: bool) -> list[Node]:
        def move(shared: Access, home: Access) -> Node:
            fits = is_async and home.align == shared.align in (4, 8)
            return CopyAsync(shared, home, home.align) if fits else copy(shared, home)

        return self._each_cell([s for s in self.sites if not s.use.is_write], known, threads, move)

    def store(self, known: isl.Set, threads: int) -> list[Node]:
        writes = [site for site in self.sites if site.use.is_write]
        return self._each_cell(writes, known, threads, lambda shared, home: copy(home, shared))

    def _each_cell(
        self,
        sites: Sequence[_Site],
        known: isl.Set,
        threads: int,
        move: Callable[[Access, Access], Node],
    ) -> list[Node]:
        """Shares out among the threads just the cells that some accesses touch."""
        if not sites:
            return []
        names = [f"cell{number}" for number in range(len(self._box))]
        cell, count = [var(each) for each in names], self.size
        touched = self._sets.union(_image(s, names, self._sheared(s.local)) for s in sites)
        inside = (each.between(r[0], r[-1]) for each, r in zip(cell, self._box, strict=True))
        known = known.intersect(self._sets.where(algebra.all_of(inside)))
        parts = zip(self.sites[0].origin, self._sheared(cell, -1), strict=True)
        align = min(site.use.access.align for site in self.sites)
        shared, subscripts = self._cell(cell), tuple(a + b for a, b in parts)
        home = Access(self._model.array, subscripts, shared.type, align)
        number, lets = THREAD[0] + var("pass") * threads, []
        rest = number
        for name, axis in reversed(list(zip(names, self._box, strict=True))):
            lets.append(Let(name, (rest if name == names[0] else rest % len(axis)) + axis.start))
            rest //= len(axis)
        body = [
            *lets,
            *when((number < count) & self._sets.condition(touched, known), [move(shared, home)]),
        ]
        return [repeat("pass", -(-count // threads), body, _UNROLL)]


def windows(
    whole: Task, ranges: Mapping[Work, Ranges], room: int, *, is_tight: bool
) -> list[Window]:
    """`whole` has the works of one block. What is written has the first claim on `room` bytes."""
    written = {work.target.array for work in whole.works}
    used = dict.fromkeys(use.access.array for _, use in whole.uses())
    result: list[Window] = []
    for name in sorted(used, key=lambda each: each not in written):
        if name in whole.arrays:
            found = list(_of_array(whole, name, ranges, is_tight=is_tight))
            if (size := sum(each.buffer.size + 16 for each in found)) <= room:
                result, room = result + found, room - size
    return result


def _of_array(
    whole: Task, name: str, ranges: Mapping[Work, Ranges], *, is_tight: bool
) -> Iterator[Window]:
    """None, unless each cell that is written has one home, and is sure to be written."""
    groups: dict[tuple[Poly, ...], list[_Site]] = {}
    uses = [(work, use) for work, use in whole.uses() if use.access.array == name]
    for work, use in uses:
        origin = tuple(_origin(each, ranges[work]) for each in use.access.subscripts)
        site, type_ = _Site(work, use, origin, ranges[work], is_tight), use.access.type
        is_linear = use.access.is_affine and all(
            each.names.isdisjoint(site.ranges) for each in origin
        )
        is_uniform = type_ == uses[0][1].access.type
        if not is_linear or not is_uniform or scalar_bytes(type_) != whole.arrays[name].cell:
            return
        groups.setdefault(origin, []).append(site)

    def cells(sites: Sequence[_Site]) -> isl.Set:
        names = [f"cell{number}" for number in range(len(uses[0][1].access.subscripts))]
        return whole.sets.union(_image(s, names, s.use.access.subscripts) for s in sites)

    for sites in groups.values():
        writes = [site for site in sites if site.use.is_write]
        others = [site for group in groups.values() if group is not sites for site in group]
        if writes and others and not cells(writes).is_disjoint(cells(others)):
            return
        doubtful = [site for site in writes if not site.use.is_certain]
        if doubtful and not cells(doubtful).is_subset(
            cells([s for s in writes if s.use.is_certain])
        ):
            return
    for number, (origin, sites) in enumerate(groups.items()):
        shears = itertools.product(_SHEARS, repeat=max(len(origin) - 1, 0))
        choices = (Window(f"window{number}_{name}", tuple(sites), shear) for shear in shears)
        yield min(choices, key=lambda each: each.size)


def _origin(subscript: Poly, ranges: Ranges) -> Poly:
    local = {(atom,) for atom in subscript.variables if atom.text in ranges}
    return Poly({m: f for m, f in subscript.terms.items() if m and m not in local})


def _image(site: _Site, names: Sequence[str], values: Sequence[Poly]) -> isl.Set:
    sets = site.work.sets
    return sets.drop(sets.bind(site.use.domain, names, [poly(v) for v in values]), site.ranges)
