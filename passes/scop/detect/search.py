"""Finds the largest single-entry, single-exit runs of loops that can be offloaded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from passes.ir.analysis import hints
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.module import Block, Module
from passes.model.levels import Level
from passes.model.region import Region, steps_from
from passes.rejection import Reason, Rejection
from passes.scop.memory.hoisting import STEERING

_T = TypeVar("_T")
_MOST_NESTS = 24
"""Loop nests side by side in one region."""
_MOST_STORES = 100
"""A nest with more would take isl too long, so it is tried as a free-form one first."""
_FINAL = (Reason.Unprofitable, Reason.BitsMayDiffer, Reason.SetsErrno, Reason.InternalError)


def _stores(region: Region) -> int:
    return sum(each.opcode == "store" for block in region.blocks for each in block.instructions)


def _may_be_free_form(region: Region, rejection: Rejection) -> bool:
    """Only dependences through a variable, or through integers in memory, can be overcome."""
    if rejection.reason is not Reason.NoParallelism:
        return rejection.reason not in _FINAL and STEERING not in str(rejection)
    stores = (e for b in region.blocks for e in b.instructions if e.opcode == "store")
    return len(region.loops[0].header.phis) > 1 or any(e.operands[0].type[0] == "i" for e in stores)


def _is_choice(step: Region) -> bool:
    """Says whether a step runs one of several arms with loops, each of which can stand alone.

    Such arms never run together, and isl takes far longer for them as one region than apart.
    """
    flow, level = step.flow, step.level
    arms = [each for each in level.successors[step.entry] if each is not step.exit]
    owners = {next((a for a in arms if flow.dominates(a, e.header)), None) for e in step.loops}
    if None in owners or len(owners) < 2:
        return False
    entries = map(flow.preheader, step.loops)
    return all(each and steps_from(step.module, level, each) for each in entries)


def _irregular(loop: Loop) -> Rejection:
    """For a loop that is in no region."""
    if len({target for _, target in loop.exits}) > 1:
        problem = "a break, return or goto leaves it for a different place than its own test does"
        return Rejection(Reason.IrregularControlFlow, loop.exits[-1][0].terminator, problem)
    problem = "the code after it is also entered from elsewhere" if loop.exits else "it never ends"
    return Rejection(Reason.IrregularControlFlow, None, problem)


@dataclass
class Search(Generic[_T]):
    """Offers regions to `attempt`, from the outside in. A rejected one is split, or entered."""

    module: Module
    flow: ControlFlow
    attempt: Callable[[Region], _T]
    accepted: list[_T] = field(default_factory=list)
    rejected: dict[Loop, Rejection] = field(default_factory=dict)
    _covered: set[Block] = field(default_factory=set)

    def run(self, loop: Loop | None = None) -> None:
        level = Level(self.flow, loop)
        offered: set[Block] = set()
        for block in level.order:
            if block not in offered and block not in self._covered and block not in level.inner:
                steps = steps_from(self.module, level, block)
                offered.update(step.entry for step in steps)
                self._offer(steps)
        for inner in level.inner.values():
            if inner.header not in self._covered:
                self.rejected.setdefault(inner, _irregular(inner))
                # The CPU never comes to the loops inside one that has a shortcut.
                if inner.children and not hints.calls([inner.header], hints.Hint.SHORTCUT):
                    self.run(inner)

    def _offer(self, steps: list[Region]) -> None:
        pending = [steps]
        while pending:
            steps = pending.pop()
            with_loops = [number for number, step in enumerate(steps) if step.loops]
            if len(with_loops) > _MOST_NESTS:
                pending += [steps[with_loops[_MOST_NESTS] :], steps[: with_loops[_MOST_NESTS]]]
            elif len(with_loops) > 1 or (with_loops and not _is_choice(steps[with_loops[0]])):
                pending += reversed(self._try(steps[with_loops[0] : with_loops[-1] + 1]))

    def _try(self, steps: list[Region]) -> list[list[Region]]:
        """Attempts the steps as one region, and returns the parts to offer if that fails."""
        region = Region(self.module, steps[0].level, steps[0].entry, steps[-1].exit)
        try:
            self.accepted.append(
                self._in_either_form(region) if len(steps) == 1 else self.attempt(region)
            )
        except Rejection as rejection:
            if len(steps) > 1:
                cut = self._cut(steps, rejection)
                return [steps[:cut], steps[cut:]]
            if self.flow.preheader(region.loops[0]) is region.entry:
                self.rejected[region.loops[0]] = rejection
        else:
            self._covered.update(region.blocks)
        return []

    def _in_either_form(self, region: Region) -> _T:
        """A lone nest without a polyhedral model or schedule may still run as a free-form one."""
        if self.flow.preheader(region.loops[0]) is not region.entry:
            return self.attempt(region)
        free = replace(region, is_free_form=True)
        is_large = _stores(region) > _MOST_STORES
        if is_large and (found := self._unless_rejected(free)):
            return found[0]
        try:
            return self.attempt(region)
        except Rejection as rejection:
            is_worth_trying = not is_large and _may_be_free_form(region, rejection)
            if is_worth_trying and (found := self._unless_rejected(free)):
                return found[0]
            raise

    def _unless_rejected(self, region: Region) -> list[_T]:
        """The user hears the polyhedral model's reason, unless this is a fault of ours."""
        try:
            return [self.attempt(region)]
        except Rejection as rejection:
            if rejection.reason is Reason.InternalError:
                raise
            return []

    def _cut(self, steps: list[Region], rejection: Rejection) -> int:
        block = self.flow.block_of.get(rejection.place) if rejection.place else None
        for number, step in enumerate(steps):
            if block is step.entry or block in step.blocks:
                return max(number, 1)
        return len(steps) // 2
