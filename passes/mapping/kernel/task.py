"""What one thread of a kernel does: its statements, in terms of its point in the grid."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import islpy as isl

from passes.algebra import limits
from passes.algebra import poly as algebra
from passes.algebra.magnitudes import Magnitudes
from passes.algebra.poly import Binary, Condition, Poly, Substitution, atom, atoms, poly, var
from passes.algebra.sets import Sets
from passes.mapping.looptree import Assign, Buffer
from passes.model import expr
from passes.model.expr import Access, Expr, Placement, in_place
from passes.model.scop import Array, Use, reads_of
from passes.options import Options
from passes.schedule.tree import Parallel, Part

_NEARBY_BYTES = 32


def may_trap(*roots: Expr | None) -> bool:
    """Whether expressions may divide by zero, read out of bounds or not end, given any values."""
    return any(
        isinstance(node, expr.Gather | expr.Repeat)
        or (isinstance(node, expr.Op) and node.opcode in expr.INTEGER_DIVISIONS)
        for node in expr.walk(*roots)
    )


@dataclass(frozen=True, eq=False)
class Work:
    """The instances of one statement that a thread runs."""

    name: str
    domain: isl.Set
    """Flat, over the host's iterators, the grid's axes and `loops`."""
    loops: tuple[str, ...]
    time: tuple[Poly, ...]
    """Orders the thread's instances, as the source did."""
    target: Access
    value: Expr
    guard: Expr | None
    sets: Sets

    @cached_property
    def reads(self) -> tuple[Use, ...]:
        return reads_of(self.sets, self.domain, self.value, self.guard)

    @property
    def uses(self) -> tuple[Use, ...]:
        return (*self.reads, Use(self.target, self.domain, True, self.guard is None))

    @cached_property
    def size(self) -> int:
        """The nodes in its expressions."""
        return sum(1 for _ in expr.walk(self.value, self.guard))

    @cached_property
    def points(self) -> isl.Set:
        """The threads that run an instance."""
        return self.sets.drop(self.domain, self.loops)

    def instance(self, values: Substitution | None = None, place: Placement = in_place) -> Assign:
        """One instance, on the storage that `place` chooses, with `values` for its variables."""
        values = values or {}
        guard = self.guard and expr.instantiate(self.guard, values, place)
        target = place(self.target).substitute(values)
        return Assign(target, expr.instantiate(self.value, values, place), guard, self.name)

    def restated(self, values: Substitution, place: Placement = in_place) -> Work:
        """Returns the work with the statement of that `instance`, and its own domain and time."""
        each = self.instance(values, place)
        return replace(self, target=each.target, value=each.value, guard=each.guard)

    def moved(self, place: Placement) -> Work:
        return self.restated({}, place)

    def precedes(self, other: Work) -> bool:
        """Whether, in every thread, all its instances run before all of another's."""
        apart = {name: var(f"{name}_other") for name in other.loops}
        pairs = zip_longest(self.time, other.time, fillvalue=poly(0))
        gaps = [their.substitute(apart) - own for own, their in pairs]
        if (next((gap for gap in gaps if gap != 0), poly(0)).constant or 0) > 0:
            return True
        theirs = other.domain if not apart else self.sets.substitute(other.domain, apart)
        is_earlier: Condition = algebra.FALSE
        for gap in reversed(gaps):
            is_earlier = (gap > 0) | (gap.equals(0) & is_earlier)
        return self.sets.implies(self.domain.intersect(theirs), is_earlier)


def work_of(part: Part, depth: int) -> Work:
    statement, sets = part.statement, part.statement.sets
    given = [*part.hosts, *part.axes, *part.loops]
    direct = {str(value): var(axis) for axis, value in zip(part.axes, part.point, strict=True)}
    solved = {
        name: direct.get(name) or sets.solve(part.placed, var(name), given)
        for name in statement.iterators
        if name not in part.loops
    }
    domain = sets.drop(part.placed, solved)
    for axis, value in zip(part.axes, part.point, strict=True):
        for each in atoms(value):
            # A thread that takes a group of iterations counts only those.
            if (
                isinstance(each, Binary)
                and each.kind in ("div", "mod")
                and value == atom(each)
                and str(each.left) in part.loops
            ):
                slow, fast = (
                    (var(axis), each.left) if each.kind == "div" else (each.left, var(axis))
                )
                shift = {str(each.left): slow * each.right + fast}
                solved = {name: old.substitute(shift) for name, old in solved.items()} | shift
                domain = sets.substitute(domain, shift)
    time = tuple(each.substitute(solved) for each in statement.time(depth))
    whole = Work(
        statement.name,
        domain,
        part.loops,
        time,
        statement.target,
        statement.value,
        statement.guard,
        sets,
    )
    return whole.restated(solved)


def _joined(one: Work, other: Work) -> tuple[Work, ...]:
    """Makes one work of two that run the same loop at different points."""
    is_alike = (
        len(one.loops) == 1
        and (one.loops, one.target, one.guard) == (other.loops, other.target, other.guard)
        and expr.are_alike(one.value, other.value)
    )
    if not is_alike or not one.points.is_disjoint(other.points):
        return one, other
    return (replace(one, domain=one.domain.union(other.domain).coalesce()),)


@dataclass(frozen=True, eq=False)
class Task:
    """One kernel, before a shape has given its points to blocks and threads."""

    works: tuple[Work, ...]
    axes: tuple[str, ...]
    """Once `oriented`, neighbours along the first touch neighbouring memory most often."""
    hosts: tuple[str, ...]
    arrays: Mapping[str, Array]
    """The arrays in global memory."""
    private: tuple[Buffer, ...]
    """What each point keeps to itself."""
    options: Options
    sets: Sets
    summed: tuple[str, ...] = ()
    """The names of the works that add to one sum, which many threads share. No other has loops."""
    padded: tuple[str, ...] = ()
    """The arrays of which a whole tile may be read, even where it reaches beyond an edge."""

    @classmethod
    def of(cls, launch: Parallel, options: Options) -> Task:
        first = launch.parts[0]
        depth = max(part.statement.depth for part in launch.parts)
        works = tuple(work_of(part, depth) for part in launch.parts)
        works = _joined(*works) if len(works) == 2 else works
        summed = tuple(part.name for part in launch.parts if part.is_sum)
        sets = first.statement.sets
        return cls(works, tuple(first.axes), first.hosts, {}, (), options, sets, summed)

    def around(self, works: Sequence[Work]) -> tuple[list[Work], list[Work]] | None:
        """Splits the other works into those before and those after some, unless they interleave."""
        rest = [work for work in self.works if work not in works]
        before = [work for work in rest if all(map(work.precedes, works))]
        after = [work for work in rest if work not in before]
        is_ordered = all(each.precedes(work) for work in after for each in (*before, *works))
        return (before, after) if is_ordered else None

    def with_works(self, works: Iterable[Work], buffers: Iterable[Buffer]) -> Task:
        """The task with other works, whose times may differ in length, and more private buffers."""
        kept = [work for work in works if not work.domain.is_empty()]
        length = max(len(work.time) for work in kept)
        padded = (replace(w, time=w.time + (poly(0),) * (length - len(w.time))) for w in kept)
        return replace(self, works=tuple(padded), private=(*self.private, *buffers))

    def at(self, host: str, value: int) -> Task:
        """The task in one iteration of a host loop. It may have no works left."""
        values, works = {host: poly(value)}, []
        for work in self.works:
            if not (domain := self.sets.substitute(work.domain, values)).is_empty():
                time = tuple(each.substitute(values) for each in work.time)
                works.append(replace(work.restated(values), domain=domain, time=time))
        return replace(self, works=tuple(works), hosts=tuple(h for h in self.hosts if h != host))

    @cached_property
    def points(self) -> isl.Set:
        return self.sets.union(work.points for work in self.works)

    @cached_property
    def launched(self) -> isl.Set:
        """The parameters and host iterations in which it has anything to do."""
        return self.sets.drop(self.points, self.axes)

    @cached_property
    def magnitudes(self) -> Magnitudes:
        """Bounds on what its domains depend on, under which its counters fit in 32 bits."""
        return dict.fromkeys(map(str, self._sizes), limits.NARROW_PARAMETER)

    @property
    def is_narrow(self) -> Condition:
        """Whether `magnitudes` holds."""
        return algebra.all_of(
            each.between(-limits.NARROW_PARAMETER, limits.NARROW_PARAMETER) for each in self._sizes
        )

    @cached_property
    def _sizes(self) -> list[Poly]:
        names = (name for work in self.works for name in self.sets.names(work.domain))
        found = {each for name in names for each in self.sets.meaning(name).variables}
        outer = (each for each in found if each.is_invariant or each.text in self.hosts)
        return sorted(map(atom, outer), key=str)

    def extent(self, axis: str) -> tuple[Poly, Poly]:
        return self.sets.extent(self.points, var(axis), self.hosts)

    @property
    def size(self) -> int:
        return sum(work.size for work in self.works)

    @property
    def registers(self) -> int:
        """Of 32 bits, for the private buffers of one point."""
        return sum(max(each.size, 4) for each in self.private) // 4

    def at_point(self, index: Sequence[Poly], access: Access) -> Access:
        """In a thread that takes several points, each has its own copy of the private buffers."""
        if access.array in self.arrays:
            return access
        return replace(access, subscripts=(*index, *access.subscripts))

    def uses(self) -> Iterable[tuple[Work, Use]]:
        return ((work, use) for work in self.works for use in work.uses)

    def stride(self, access: Access, name: str) -> Poly:
        """How many bytes an access moves when a variable grows by one; 0 in a private buffer."""
        array = self.arrays.get(access.array)
        return array.offset(access).step(name) if array else poly(0)

    def is_contiguous(self, access: Access, name: str) -> bool:
        """Whether an access seems to move to a nearby cell when a variable grows by one."""
        step = self.stride(access, name).constant
        if step is not None:
            return 0 < abs(step) <= _NEARBY_BYTES
        last = (each for subscript in access.subscripts[-1:] for each in atoms(subscript))
        if any(isinstance(e, Binary) and e.kind == "mod" and e.left == var(name) for e in last):
            return True
        # A stride in bytes that only the caller knows: trust the array's last subscript.
        moved = [axis for axis, each in enumerate(access.subscripts) if name in each.names]
        return moved == [len(access.subscripts) - 1]

    def oriented(self) -> Task:
        """Puts first the axis whose neighbouring threads coalesce best."""

        def scattered(axis: str) -> int:
            return sum(
                (2 if use.is_write else 1) * (8 if use.access.names & set(work.loops) else 1)
                for work, use in self.uses()
                if use.access.is_affine
                and self.stride(use.access, axis) != 0
                and not self.is_contiguous(use.access, axis)
            )

        inner_first = self.axes[::-1]
        best: Sequence[str] = sorted(inner_first, key=scattered)[:1]
        return replace(self, axes=(*best, *(axis for axis in inner_first if axis not in best)))
