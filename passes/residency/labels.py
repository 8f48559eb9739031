"""Sorts the arrays of regions into classes, for the host's accesses whose ranges are not known.

Each class is one bit, a *label*. A region tells the runtime the labels of its arrays, and such an
access names the labels that it may touch. An access without any cannot touch the device's data.

Files that share a residence number their own classes independently, so a clash only brings back too
much. They agree on `_SHARED`, which every array that has escaped from its file then has.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_

from passes.ir.analysis.points_to import MAINS, UNKNOWN, PointsTo, members
from passes.ir.module import Module
from passes.model import expr
from passes.model.expr import Outside, Uniform
from passes.model.freeform import Pointee
from passes.model.scop import HostLoad, Scop

EVERY = -1
"""For an access that may touch any array."""
IN_MAIN = 1
"""GPUJIT.h's POLLY_LABEL_IN_MAIN, which no array has."""
_REACHABLE = 2
"""Of an array that another file can reach."""
_UNTRACED = 4
"""Of an array that may be any object that has escaped."""
_SHARED = _REACHABLE | _UNTRACED
_FIRST_OWN, _OWN_COUNT = 3, 60
_ALL_LABELS = (1 << _FIRST_OWN + _OWN_COUNT) - 1 & ~IN_MAIN


class Labels:
    def __init__(
        self,
        module: Module,
        points_to: PointsTo,
        entries: Collection[str],
        bases: Mapping[Scop, Collection[str]],
        *,
        is_shared: bool = False,
    ) -> None:
        """`bases` are the parameters that point to the regions' arrays.

        If the residence `is_shared`, it may also hold the arrays of other files.
        """
        self.points_to, self._is_shared = points_to, is_shared
        arrays = [self._behind(scop, each) for scop in bases for each in bases[scop]]
        self._own = {
            each: 1 << _FIRST_OWN + number % _OWN_COUNT
            for number, each in enumerate(members(reduce(or_, arrays, 0) & ~UNKNOWN))
        }
        self._fragile = _lost_by_unwinding(module, points_to, entries, is_shared)
        self._arrays = {self.of_array(scop, each) for scop in bases for each in bases[scop]}
        self._in_use = reduce(or_, self._arrays, _SHARED * is_shared)
        self.of_call = self.of_access(UNKNOWN) | IN_MAIN * any(each in MAINS for each in entries)
        """The labels that a call of unknown code names."""

    def _behind(self, scop: Scop, parameter: str) -> int:
        """The objects that a region's parameter may point to."""
        definition = scop.parameters[parameter].definition
        if isinstance(definition, HostLoad):
            return self.points_to.stored_in(self._behind(scop, definition.base))
        if isinstance(definition, Pointee):
            return self.points_to.stored_in(self._behind(scop, definition.table))
        found = 0
        for node in expr.walk(definition):
            if isinstance(node, Outside) and node.type == "ptr" and node.text != "null":
                found |= self.points_to.of(scop.region.flow.function.symbol, node.text)
            elif isinstance(node, Uniform) and node.type == "ptr":
                found |= self._behind(scop, node.text)
            elif node.type == "ptr" and all(each.type != "ptr" for each in node.operands):
                found |= UNKNOWN
        return found or UNKNOWN

    def of_array(self, scop: Scop, base: str) -> int:
        # The rows of a table are copied with the gaps between them, where anything may be.
        has_gaps = scop.row_checks or isinstance(scop.parameters[base].definition, Pointee)
        return _ALL_LABELS if has_gaps else self.of_objects(self._behind(scop, base))

    def of_objects(self, objects: int) -> int:
        """The labels that an array in one of these objects has."""
        is_reachable = bool(objects & (self.points_to.escaped | self._fragile))
        is_untraced = any(each not in self._own for each in members(objects))
        is_untraced |= is_reachable and self._is_shared
        return self._of_own(objects) | _REACHABLE * is_reachable | _UNTRACED * is_untraced

    def of_access(self, objects: int) -> int:
        """The labels that an access to one of these objects may touch."""
        found = self._of_own(objects) | _REACHABLE * bool(objects & UNKNOWN)
        found |= _UNTRACED * bool(objects & self.points_to.escaped)
        is_total = not self._is_shared and all(found & each for each in self._arrays)
        return EVERY if is_total else found & self._in_use

    def of_load(self, scop: Scop, base: str) -> int:
        """The labels that a region's guard may touch, as it loads through a parameter."""
        return self.of_access(self._behind(scop, base))

    def may_be_array(self, objects: int) -> bool:
        """Whether a region copies one of these objects, none of which has escaped."""
        return bool(objects & UNKNOWN or self._of_own(objects))

    def are_announced(self, objects: int) -> bool:
        """Whether all accesses to these objects are announced, so that a device may hold them."""
        untraced = self.points_to.escaped if self._in_use & _UNTRACED else 0
        return all(each in self._own for each in members(objects & ~untraced))

    def _of_own(self, objects: int) -> int:
        return reduce(or_, (self._own.get(each, 0) for each in members(objects)), 0)


def _lost_by_unwinding(
    module: Module, points_to: PointsTo, entries: Collection[str], is_shared: bool
) -> int:
    """The stack variables that an exception may end while the residence goes on."""
    if not is_shared and not any(
        " personality " in each.header for each in module.functions.values()
    ):
        return 0
    lost = (
        variables
        for symbol, variables in points_to.variables.items()
        if symbol not in entries
        and "nounwind" not in module.attributes(module.functions[symbol].header).split()
    )
    return reduce(or_, lost, 0)
