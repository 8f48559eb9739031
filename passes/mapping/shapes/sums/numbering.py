"""Numbers the terms of a sum in source order, so that any thread can find any of them.

Each loop is padded to its greatest length. All its iterations then have the same number of places,
and a place's number gives the loops' counters by division. The program skips some places.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import TRUE, Condition, Poly, Substitution, poly, var
from passes.mapping.kernel.task import Task, Work
from passes.mapping.looptree import Let, Node

PLACE = "place"
"""The variable that holds the number to decode."""


@dataclass(frozen=True)
class Site:
    """How to tell that a place belongs to a statement."""

    work: Work
    is_instance: Condition
    counters: Substitution
    """The values of the work's loops there."""
    term: Poly
    """Which of the instance's terms it is."""


@dataclass(frozen=True)
class _Member:
    work: Work
    domain: isl.Set
    """Over the host's iterators, the counters so far, and the work's remaining loops."""
    counters: Substitution


class Numbering:
    def __init__(self, task: Task, terms: Mapping[Work, int]) -> None:
        """`terms` says how many of them an instance of each work has."""
        self._sets, self._hosts, self._terms = task.sets, task.hosts, terms
        self.setup: list[Node] = []
        """What the host computes before the launch."""
        self.decoding: list[Node] = []
        """Defines the variables of the sites, given `PLACE`."""
        self.sites: list[Site] = []
        self._names = (f"n{number}" for number in itertools.count())
        members = [_Member(work, work.domain, {}) for work in terms]
        runs = self._sets.union(work.points for work in terms)
        size = self._sequence(members, 0, [], runs, var(PLACE), TRUE)
        self.most = algebra.select(self._sets.condition(self._sets.keep(runs)), size, 0)
        """The number of places in those iterations of the host's loops that have any."""
        self.present = algebra.select(self._sets.condition(runs, task.launched), self.most, 0)
        """The number of places in this iteration of the host's loops."""

    def _sequence(
        self,
        members: Sequence[_Member],
        level: int,
        outer: list[str],
        known: isl.Set,
        place: Poly,
        is_here: Condition,
    ) -> Poly:
        """Lays out the statements and loops of one loop body, and returns their total size.

        `known` holds of the `outer` counters wherever `is_here` does.
        """
        groups: dict[int, list[_Member]] = {}
        for member in sorted(members, key=lambda each: each.work.time[2 * level].offset):
            groups.setdefault(member.work.time[2 * level].offset, []).append(member)
        if len(groups) == 1:
            return self._item(members, level, outer, known, place, is_here)
        sizes: list[Poly] = []
        for group in groups.values():
            name = next(self._names)
            own, size = var(f"{name}_place"), var(f"{name}_size")
            self.decoding.append(Let(str(own), place - self._on_host(algebra.total(sizes))))
            is_inside = is_here & (own >= 0) & (own < size)
            exists = self._sets.union(self._sets.keep(each.domain) for each in group)
            found = self._item(group, level, outer, known, own, is_inside)
            sizes.append(algebra.select(self._sets.condition(exists), found, 0))
            self.setup.append(Let(str(size), sizes[-1]))
        return algebra.total(sizes)

    def _item(
        self,
        members: Sequence[_Member],
        level: int,
        outer: list[str],
        known: isl.Set,
        place: Poly,
        is_here: Condition,
    ) -> Poly:
        """Lays out one statement, or one of the source's loops."""
        sets, first = self._sets, members[0]
        if len(members) == 1 and len(first.counters) == len(first.work.loops):
            is_instance = is_here & sets.condition(first.domain, known)
            self.sites.append(Site(first.work, is_instance, first.counters, place))
            return poly(self._terms[first.work])
        times = [each.work.time[2 * level + 1].substitute(each.counters) for each in members]
        if len(set(times)) == 1 and times[0].names.isdisjoint(first.work.loops):
            return self._sequence(members, level + 1, outer, known, place, is_here)
        name = next(self._names)
        members = [self._counted(*pair, name) for pair in zip(members, times, strict=True)]
        given = [*self._hosts, *outer]
        runs = sets.union(sets.keep(each.domain, [*given, name]) for each in members)
        start = sets.least(sets.values(runs, var(name), given))
        length = sets.extent(runs, var(name) - start)[1] + 1
        known = known.intersect(sets.where((var(name) - start).between(0, length - 1)))
        rest, position = var(f"{name}_rest"), len(self.decoding)
        size = self._sequence(members, level + 1, [*outer, name], known, rest, is_here)
        step, stride = var(f"{name}_step"), self._on_host(algebra.maximum(size, 1))
        self.decoding[position:position] = [
            Let(str(step), place // stride),
            Let(str(rest), place - step * stride),
            Let(name, start + step),
        ]
        return length * size

    def _counted(self, member: _Member, time: Poly, name: str) -> _Member:
        """The member, with a new counter in place of its iterator at one level."""
        domain = self._sets.bind(member.domain, [name], [time])
        own = [each for each in member.work.loops if time == var(each)]
        counters = {**member.counters, **dict.fromkeys(own, var(name))}
        return _Member(member.work, self._sets.drop(domain, own), counters)

    def _on_host(self, value: Poly) -> Poly:
        if value.constant is not None:
            return value
        self.setup.append(Let(name := f"{next(self._names)}_places", value))
        return var(name)
