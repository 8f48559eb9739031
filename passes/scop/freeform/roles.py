"""Decides how the points of a grid share each array, and how its extent is to be found.

These are only guesses from the form of the accesses. The traces that they ask for settle the matter
at run time.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence

from passes.algebra.poly import Poly
from passes.ir.instruction import Instruction
from passes.model.expr import Expr, Op, Uniform
from passes.model.extents import Extent
from passes.model.freeform import Role, Trace, Update, axis_name
from passes.rejection import Reason, Rejection, no_parallelism
from passes.scop.affine import blame
from passes.scop.analysis import Part
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.knowledge import Dependents
from passes.scop.freeform.lowering import Lowering
from passes.scop.freeform.updates import updates
from passes.scop.lift.value_ranges import reachable_bytes
from passes.scop.memory.accesses import array_name

_NEIGHBOURS = (-2, -1, 1, 2)
_MOST_IN_PLACE = 4


class Roles(Part):
    def __init__(self, lowering: Lowering, at_first: Dependents, at_every: Dependents) -> None:
        """Takes what is unknown to the inspector of the first point, and to that of all points."""
        super().__init__(lowering.analysis)
        self._lowering, self._forms, self._graph = lowering, lowering.forms, lowering.graph
        self._at_first, self._at_every = at_first, at_every
        self._rank = len(lowering.grid.axes)
        self._useful_axes: set[int] = set()
        self.roles: dict[str, Role] = {}
        self.noted: dict[Site, list[tuple[Trace, Expr | None]]] = {}
        """The traces that each access is in, and any condition for that."""
        self.bounded: dict[Site, Extent] = {}
        self.updates: dict[Instruction, Update] = {}
        self.in_place: list[tuple[str, str]] = []

    def assign(self, arrays: Mapping[str, Sequence[Site]]) -> None:
        """Takes the accesses through each base pointer."""
        for base, sites in arrays.items():
            if any(each.is_write for each in sites):
                self.roles[array_name(base)] = self._role(sites)
        is_free = {*self.roles.values()} <= {Role.ATOMIC}
        if not is_free and len(self._useful_axes) < self._rank:
            raise Rejection(Reason.NoParallelism)
        for base, sites in arrays.items():
            if array_name(base) not in self.roles:
                for each in sites:
                    self._find_extent(each)
                self._allow_in_place(sites, arrays)

    def _role(self, sites: Sequence[Site]) -> Role:
        stores = [each for each in sites if each.is_write]
        strides = {self._strides(each) for each in sites}
        trace = Trace(array_name(sites[0].base), strides.pop() if len(strides) == 1 else None)
        is_scratch = not trace.private_axes or sites[0].is_write
        if trace.strides and is_scratch and not self._meets_neighbour(sites, trace.strides):
            self._useful_axes |= {*range(self._rank)} - {*trace.private_axes}
            return self._traced(Role.OWNED, trace, sites)
        found = updates(self._lowering, sites)
        if found and found.commute:
            self.updates |= found.by_store
            self._useful_axes.update(range(self._rank))
            for each in sites:
                self._find_extent(each)
            return Role.ATOMIC
        label = self.analysis.uniforms.parameters[sites[0].base].label
        if trace.strides or not all(self._moves(e, a) for e in sites for a in range(self._rank)):
            raise no_parallelism(stores[0].instruction, label, is_product=False)
        for each in sites:
            self._require_known(each)
        self._useful_axes.update(range(self._rank))
        if found and self._can_log(stores):
            self.updates |= found.by_store
            return self._traced(Role.ORDERED, trace, sites)
        return self._traced(Role.OWNED, trace, sites)

    def _traced(self, role: Role, trace: Trace, sites: Sequence[Site]) -> Role:
        self.noted |= {each: [(trace, None)] for each in sites}
        return role

    def _strides(self, site: Site) -> tuple[Poly, ...] | None:
        """Returns how far an access moves along each axis, if points differ in nothing else."""
        offset, size = self._forms.offset(site), self._forms.size(site)
        if any(self._at_first.holds_form(self._forms, each, site.block) for each in (offset, size)):
            return None
        names = [axis_name(each) for each in range(self._rank)]
        strides = tuple(map(offset.step, names))
        is_plain = size.names.isdisjoint(names) and all(each.is_invariant for each in strides)
        return strides if is_plain else None

    def _meets_neighbour(self, sites: Sequence[Site], strides: Sequence[Poly]) -> bool:
        """Says whether one point plainly touches a cell, or a row, that a point nearby writes."""
        offsets = {self._forms.offset(each) for each in sites}
        rows = {each - each.offset for each in offsets}
        for written in {self._forms.offset(each) for each in sites if each.is_write}:
            for stride in (each for each in strides if each != 0):
                for moved in (written + stride * each for each in _NEIGHBOURS):
                    if moved in offsets or (
                        stride.constant is None and moved - moved.offset in rows
                    ):
                        return True
        return False

    def _moves(self, site: Site, axis: int) -> bool:
        """Says whether the counter of an axis goes into a subscript, other than as a shift."""
        offset, loops = self._forms.offset(site), self._lowering.grid.axes[axis].loops
        sources = {self._forms.leaves[name] for name in offset.names & self._forms.leaves.keys()}
        pending = list(sources)
        while pending:
            each = pending.pop()
            inputs = each.operands[: 1 if each.opcode in ("shl", "lshr", "ashr") else None]
            found = set(filter(None, map(self.analysis.inside, inputs))) - sources
            sources |= found
            pending += found
        counters = (phi for each in loops for phi in each.header.phis)
        return axis_name(axis) in offset.names or not sources.isdisjoint(counters)

    def _can_log(self, stores: Sequence[Site]) -> bool:
        """The points must be in the source's order, and the inspector must count their updates."""
        graph, axes = self._graph, self._lowering.grid.axes
        is_perfect = all(len(e.loops) == 1 and not graph.loop_of(e.loops[0].header) for e in axes)
        loops = (loop for each in stores for loop in graph.loops_around(each.block))
        return is_perfect and self._at_every.loops.isdisjoint(loops)

    def _find_extent(self, site: Site) -> None:
        array = array_name(site.base)
        if strides := self._strides(site):
            self.noted[site] = [(Trace(array, strides), None)]
            return
        given = operator.eq, site.instruction, site.pointer, site.base
        if site.type and (extent := reachable_bytes(self.analysis, *given)):
            self.bounded[site] = extent
            return
        self._require_known(site)
        self.noted[site] = [(Trace(array, None), None)]

    def _require_known(self, site: Site) -> None:
        forms = self._forms.offset(site), self._forms.size(site)
        if any(self._at_every.holds_form(self._forms, each, site.block) for each in forms):
            array = blame.array(self.analysis, site.pointer)
            cause = blame.cause(self.analysis, [site.pointer])
            place = f"{array} at a subscript that depends on {cause}"
            reason = Reason.NonAffineWrite if site.is_write else Reason.NonAffineRead
            raise Rejection(reason, site.instruction, place)

    def _allow_in_place(self, reads: Sequence[Site], arrays: Mapping[str, Sequence[Site]]) -> None:
        """Lets an array be the same as one that each point writes only after it has read this.

        Where it is, its reads count as that one's, so that no point can read another's results.
        """
        traces = {self.noted[each][0][0] if each in self.noted else None for each in reads}
        own = traces.pop() if len(traces) == 1 else None
        if own is None or own.strides is None or own.private_axes:
            return
        for base, sites in arrays.items():
            trace = Trace(array_name(base), own.strides)
            if (
                self.noted.get(sites[0], [None])[0] != (trace, None)
                or trace.array not in self.roles
            ):
                continue
            if self.roles[trace.array] is not Role.OWNED or len(self.in_place) == _MOST_IN_PLACE:
                continue
            if not may_follow(self._lowering, reads, [each for each in sites if each.is_write]):
                ends = (Uniform("ptr", (), each) for each in (base, reads[0].base))
                is_same = self.analysis.uniforms.computed(Op("i1", (*ends,), "icmp", "eq"), "same")
                self.in_place.append((trace.array, own.array))
                for each in reads:
                    self.noted[each].append((trace, is_same))


def may_follow(lowering: Lowering, later: Sequence[Site], earlier: Sequence[Site]) -> bool:
    """Says whether one point may make one of some accesses after one of some others."""
    starts: dict[object, int] = {}
    for each in reversed(earlier):
        starts[each.block] = each.block.instructions.index(each.instruction)
    after = {block for each in {e.block for e in earlier} for block in lowering.graph.after(each)}
    return any(
        each.block in after
        or (
            each.block in starts
            and each.block.instructions.index(each.instruction) > starts[each.block]
        )
        for each in later
    )
