"""Builds the free-form model of a loop nest."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from passes.algebra import budget
from passes.algebra.poly import TRUE, Poly, poly, product, total
from passes.ir.analysis.cfg import Loop
from passes.ir.analysis.reports import is_report
from passes.ir.intrinsics import memory_intrinsic, writes_memory
from passes.ir.module import Block
from passes.model import expr, steps
from passes.model.arithmetic import double_instructions, is_division, is_library_call
from passes.model.extents import Extent, hull
from passes.model.freeform import FreeForm, Mix, Role
from passes.model.inspection import TYPICAL_TURNS
from passes.model.region import Region
from passes.model.scop import Assumption, Scop
from passes.options import Options
from passes.rejection import Reason, Rejection, limit, no_effect
from passes.scop.affine.control import UnknownTripCount
from passes.scop.analysis import Analysis, Part
from passes.scop.build import analysis_of
from passes.scop.detect.errno import reject_if_errno_is_read
from passes.scop.freeform import slicing
from passes.scop.freeform.addresses import Forms, Origins, Site
from passes.scop.freeform.body import Body
from passes.scop.freeform.buffers import buffers, stack_array
from passes.scop.freeform.carried import Carrier
from passes.scop.freeform.graph import Graph
from passes.scop.freeform.grid import Grid, Grids
from passes.scop.freeform.knowledge import Dependents, unknowable
from passes.scop.freeform.lowering import Lowering
from passes.scop.freeform.roles import Roles
from passes.scop.freeform.summary import summary
from passes.scop.lift.operations import Operations
from passes.scop.lift.repeats import folded
from passes.scop.memory.accesses import array_name

_MOST_INSTRUCTIONS = 30_000
_MOST_CANDIDATES = 3
"""So many sets of loops are tried for each further axis."""
_UNEQUAL = "inner loops that were taken to be equally long are not"


def build(region: Region, options: Options) -> FreeForm:
    """Takes a region of one nest. Raises `Rejection` if its iterations do not look independent."""
    reports = _screen(region, options)
    analysis = _with_folded_loops(region, options)
    with analysis.sets.within(budget.MODEL):
        exits = {*region.error_exits, *reports}
        grids = Grids(analysis, exits)
        if (grid := grids.outermost()) is None:
            raise Rejection(
                Reason.NonAffineBound, None, "a test that is not made in each iteration"
            )
        origins = Origins(analysis)
        sites = origins.sites([each for each in Graph(region, grid).order if each not in reports])
        shared = {e.block for e in sites if e.is_write and not stack_array(analysis, e.base)}

        def deepest(grid: Grid, *, may_extend: bool) -> FreeForm:
            candidates = grids.deeper(grid, shared) if may_extend and shared else ()
            for each in itertools.islice(candidates, _MOST_CANDIDATES):
                with suppress(Rejection):
                    return deepest(each, may_extend=True)
            return _Builder(analysis, grids, grid, origins, sites, reports).run()

        return deepest(
            grid, may_extend=all(e in grid.counters for e in region.loops[0].header.phis)
        )


def _screen(region: Region, options: Options) -> set[Block]:
    """Makes the checks that need no analysis, and returns the blocks that report an error."""
    loop, operations = region.loops[0], Operations(region, fastmath=options.fastmath)
    if not region.module.layout.suits_gpu:
        raise Rejection(Reason.UnsupportedTarget)
    if len(region.nodes) > 1 or len(loop.exits) != 1 or loop.exits[0][1] is not region.exit:
        raise Rejection(Reason.IrregularControlFlow, None, "it has several exits")
    reports = {each for each in region.blocks if is_report(region.flow, each)}
    instructions = [e for b in region.blocks if b not in reports for e in b.instructions]
    for each in instructions:
        operations.check(each)
    limit(sum(each.opcode[0] != "#" for each in instructions), _MOST_INSTRUCTIONS, "instructions")
    if not (
        region.error_exits or len(loop.header.phis) > 1 or any(map(writes_memory, instructions))
    ):
        raise no_effect()
    reject_if_errno_is_read(region)
    return reports


def _with_folded_loops(region: Region, options: Options) -> Analysis:
    """The affine loops keep their counters, by which the host knows what it may load beforehand."""
    while True:
        analysis = analysis_of(region, options)
        try:
            with analysis.sets.within(budget.MODEL):
                analysis.control.check_structure()
                for each in region.levels:
                    analysis.control.iterations(each)
        except UnknownTripCount as rejection:
            if (simpler := folded(region, rejection.loop)) is None:
                raise
            region = simpler
        else:
            return analysis


class _Builder(Part):
    def __init__(
        self,
        analysis: Analysis,
        grids: Grids,
        grid: Grid,
        origins: Origins,
        sites: Sequence[Site],
        reports: set[Block],
    ) -> None:
        super().__init__(analysis)
        self._grids, self._grid, self._sites, self._reports = grids, grid, sites, reports
        self._graph = Graph(self.region, grid)
        self._forms = Forms(analysis, grid, origins, sites)
        self._lowering = Lowering(analysis, grid, self._graph, self._forms, sites)
        self._weights = {each: _weight(each) for each in self._graph.order}
        self._arrays: dict[str, list[Site]] = {}
        """The accesses through each base, but for those that have been dealt with."""
        for each in sites:
            self._arrays.setdefault(each.base, []).append(each)

    def run(self) -> FreeForm:
        lowering, grid = self._lowering, self._grid
        own = buffers(self.analysis, grid, self._arrays)
        self._arrays = {base: sites for base, sites in self._arrays.items() if base not in own}
        self._require_stores_in_grid()
        carrier = Carrier(lowering, self._arrays)
        at_first, at_every = self._unknowns(carrier)
        roles = Roles(lowering, at_first, at_every)
        roles.assign(self._arrays)
        has_exits = bool(self._reports or self.region.error_exits)
        live_outs = tuple(carrier.live_outs())
        if not (roles.roles or carrier.roles or (carrier.variables and live_outs) or has_exits):
            raise no_effect()
        bounds = {name: [extent] for name, extent in carrier.bounds.items()}
        for site, extent in roles.bounded.items():
            bounds.setdefault(array_name(site.base), []).append(extent)
        sizes = {e: Extent(poly(0), poly(own[e.base])) for e in self._sites if e.base in own}
        checked = roles.bounded | sizes if has_exits else None
        body = Body(lowering, self._reports, roles.updates, checked)
        stores = {each.instruction for each in self._sites if each.is_write}
        counting = carrier.counting(body, {each.instruction for each in sizes if each.is_write})
        flow = body.flow(stores - carrier.dropped, carrier.terms, carrier.last_steps)
        operations = self.analysis.operations
        outline = live_outs, operations.arithmetic, operations.rewrites()
        first, every = self._inspectors(roles, carrier, at_first, at_every)
        model = FreeForm(
            Scop(self.sets, self.region, {}, {}, (), (), *outline),
            tuple(each.count for each in grid.axes),
            (flow,),
            {array_name(base): size for base, size in own.items()},
            roles.roles | carrier.roles,
            tuple(dict.fromkeys(trace for each in roles.noted.values() for trace, _ in each)),
            {name: hull(each) for name, each in bounds.items()},
            first.steps,
            every.steps,
            tuple(roles.in_place),
            tuple(carrier.totals.values()),
            counting,
            tuple(carrier.folds),
            has_exits,
            self._mix(flow, every),
        )
        are_equal = (Assumption(_UNEQUAL, each.condition) for each in grid.axes)
        return replace(model, scop=summary(self.analysis, model, self._sites, are_equal))

    def _unknowns(self, carrier: Carrier) -> tuple[Dependents, Dependents]:
        """Returns what the inspector of the first point does not know, and what that of all."""
        hidden = {each.base for each in self._sites if each.is_write}
        hidden.update(filter(self.analysis.uniforms.is_on_device, self._arrays))
        loads = {each.instruction for each in self._sites if each.base in hidden}
        seeds = unknowable(self.analysis, self._graph, loads, self._reports)
        seeds += [each.seed for each in carrier.variables]
        at_first = Dependents(self.analysis, self._graph, [*seeds, *self._grid.counters])
        return at_first, Dependents(self.analysis, self._graph, seeds)

    def _inspectors(
        self, roles: Roles, carrier: Carrier, at_first: Dependents, at_every: Dependents
    ) -> tuple[slicing.Slice, slicing.Slice]:
        first = {site: each for site, each in roles.noted.items() if each[0][0].strides}
        every = {site: each for site, each in roles.noted.items() if site not in first}
        if every and any(each.condition != TRUE for each in self._grid.axes):
            raise Rejection(Reason.NoParallelism)
        tallies: dict[bool, dict[Block, list[str]]] = {True: {}, False: {}}
        for site in (each for each in every if each.is_write):
            if roles.roles[name := array_name(site.base)] is Role.ORDERED:
                tallies[False].setdefault(site.block, []).append(name)
        for name in (each.name for each in carrier.folds):
            blocks = [b for b, terms in carrier.terms.items() for e in terms if e.fold == name]
            loops = {loop for each in blocks for loop in self._graph.loops_around(each)}
            if not loops.isdisjoint(at_every.loops):
                raise Rejection(Reason.NoParallelism)
            for each in blocks:
                tallies[loops.isdisjoint(at_first.loops)].setdefault(each, []).append(name)
        given = self._lowering, self._weights, roles.roles
        return (
            slicing.inspector(*given, at_first, first, tallies[True], is_first_point=True),
            slicing.inspector(*given, at_every, every, tallies[False], is_first_point=False),
        )

    def _require_stores_in_grid(self) -> None:
        for site in (each for sites in self._arrays.values() for each in sites if each.is_write):
            if site.block not in self._grid.axes[-1].blocks:
                raise Rejection(Reason.NoParallelism, site.instruction)
            source = self._lowering.sites[site.instruction][0]
            if memory_intrinsic(site.instruction) == "memmove" and source.base == site.base:
                problem = "a memmove within one array; copy to another array"
                raise Rejection(Reason.UnsupportedInstruction, site.instruction, problem)

    def _mix(self, flow: steps.Flow, inspector: slicing.Slice) -> Mix:
        weights = self._weights
        counts = {each: self._grids.count(each) for each in self._graph.loops}
        trips = {each: poly(TYPICAL_TURNS) if n is None else n for each, n in counts.items()}

        def in_all(costs: Mapping[Block, int], turns: Mapping[Loop, int]) -> Poly:
            return total(
                product(turns.get(e, trips[e]) for e in self._graph.loops_around(block)) * cost
                for block, cost in costs.items()
            )

        nodes = list(expr.walk(*steps.roots([flow])))
        return Mix(
            in_all(weights, {}),
            in_all(inspector.costs, inspector.turns),
            None in counts.values(),
            sum(weights.values()),
            sum(map(is_division, nodes)),
            sum(map(is_library_call, nodes)),
            sum(double_instructions(self.analysis.operations.arithmetic, each) for each in nodes),
        )


def _weight(block: Block) -> int:
    """Counts what takes most of the time: accesses, arithmetic on data, and the branch."""
    counted = (
        e for e in block.instructions if e.opcode in ("load", "store", "call") or e.opcode[0] == "f"
    )
    return 1 + sum(not each.is_lifetime_marker for each in counted)
