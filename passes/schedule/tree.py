"""A schedule: kernels in sequence, inside loops that run on the host.

A kernel assigns each of its instances to a point of a grid. Instances at different points never
depend on each other, and those at one point run in source order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra.poly import Poly, var
from passes.model.scop import Scop, Statement
from passes.schedule.dependences import Dependences


def host_iterator(depth: int) -> str:
    return f"h{depth}"


def grid_axis(number: int) -> str:
    return f"t{number}"


@dataclass(frozen=True, eq=False)
class Part:
    """The instances of a statement in one iteration of the host loops around it."""

    statement: Statement
    domain: isl.Set
    """Flat, over the statement's iterators and the host's."""
    hosts: tuple[str, ...] = ()
    point: tuple[Poly, ...] = ()
    """Where in the grid an instance runs."""
    is_reduction: bool = False
    """Whether its `loops` only fold values into one cell, which many threads can do together."""
    is_sum: bool = False
    """Whether that reduction is a floating-point sum that must keep its order."""

    @property
    def name(self) -> str:
        return self.statement.name

    @cached_property
    def instances(self) -> isl.Set:
        return self.statement.sets.lift(self.domain, self.name, self.statement.iterators)

    @cached_property
    def placed(self) -> isl.Set:
        """The domain, with the grid's axes as further variables."""
        return self.statement.sets.bind(self.domain, self.axes, self.point)

    @property
    def axes(self) -> list[str]:
        return [grid_axis(each) for each in range(len(self.point))]

    def solve(self, host: str) -> Poly:
        """The iteration of one of its host loops in which an instance runs."""
        return self.statement.sets.solve(self.domain, var(host), self.statement.iterators)

    def is_determined(self, value: Poly, given: Sequence[Poly]) -> bool:
        """Whether, in one iteration of the host loops, other values leave this one no choice."""
        placed = replace(self, point=tuple(given))
        return self.statement.sets.is_determined(placed.placed, value, [*self.hosts, *placed.axes])

    @cached_property
    def loops(self) -> tuple[str, ...]:
        """The iterators that one thread runs through."""
        free: list[str] = []
        for name in self.statement.iterators:
            given = [*self.hosts, *self.axes, *free]
            if not self.statement.sets.is_determined(self.placed, var(name), given):
                free.append(name)
        return tuple(free)

    @property
    def is_parallel(self) -> bool:
        """Whether many threads share its instances."""
        return bool(self.point) or self.is_sum

    @property
    def serial_loops(self) -> tuple[str, ...]:
        """The loops that will stay in one thread."""
        return () if self.is_reduction else self.loops


@dataclass(frozen=True, eq=False)
class Parallel:
    """One launch. A grid of no dimensions has one thread."""

    parts: tuple[Part, ...]

    @property
    def rank(self) -> int:
        return len(self.parts[0].point)


@dataclass(frozen=True, eq=False)
class HostLoop:
    iterator: str
    body: tuple[Node, ...]
    across: tuple[str, ...] | None = None
    """If given, the whole loop is one launch, with a block for each value of these variables.
    Blocks never depend on each other. The iterator and the points then have constant bounds."""


Node = Parallel | HostLoop


def launches(nodes: Iterable[Node]) -> Iterator[Parallel]:
    for node in nodes:
        if isinstance(node, Parallel):
            yield node
        else:
            yield from launches(node.body)


def parts(nodes: Iterable[Node]) -> list[Part]:
    return [part for launch in launches(nodes) for part in launch.parts]


@dataclass(frozen=True, eq=False)
class Schedule:
    scop: Scop
    """With the statements and arrays that scheduling added or changed."""
    dependences: Dependences
    nodes: tuple[Node, ...]

    def __str__(self) -> str:
        return "\n".join(_lines(self.nodes, ""))


def _lines(nodes: Iterable[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, HostLoop):
            where = "host" if node.across is None else f"in each block {list(node.across)},"
            yield f"{indent}{where} loop {node.iterator}:".replace("'", "")
            yield from _lines(node.body, indent + "  ")
            continue
        yield f"{indent}kernel of {node.rank} parallel dimensions:"
        for part in node.parts:
            verb = "summed" if part.is_sum else "then"
            loops = f", {verb} in order {list(part.loops)}".replace("'", "") if part.loops else ""
            yield f"{indent}  {part.instances.drop_unused_params()} at {list(part.point)}{loops}"
