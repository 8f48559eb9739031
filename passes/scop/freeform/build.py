"""From a loop nest to its free-form model."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from passes.algebra import budget
from passes.algebra.poly import TRUE, poly, product, total
from passes.ir.analysis import escapes
from passes.ir.analysis.reports import is_report
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model import expr, steps
from passes.model.arithmetic import double_instructions, is_division, is_library_call
from passes.model.expr import Access, Expr, Gather, Index, Op, Outside
from passes.model.extents import NOTHING, Extent, hull
from passes.model.freeform import FreeForm, Mix, Role, Total, axis_name
from passes.model.inspection import TYPICAL_TURNS
from passes.model.region import Region
from passes.model.scop import Array, Assumption, HostLoad, LiveOut, Scop, Statement
from passes.model.steps import Steps, Store
from passes.options import Options
from passes.rejection import Reason, Rejection, limit, no_parallelism
from passes.scop.affine.control import UnknownTripCount
from passes.scop.analysis import Analysis, Part
from passes.scop.assumptions import HUGE, Assumptions
from passes.scop.build import analysis_of, without_unused_parameters
from passes.scop.detect.errno import reject_if_errno_is_read
from passes.scop.freeform import slicing, totals
from passes.scop.freeform.addresses import Forms, Origins, Site
from passes.scop.freeform.body import Body
from passes.scop.freeform.graph import Graph
from passes.scop.freeform.grid import Grid, Grids, writes_memory
from passes.scop.freeform.knowledge import Dependents, unknowable
from passes.scop.freeform.lowering import Lowering
from passes.scop.freeform.roles import Roles, may_follow
from passes.scop.lift.operations import Operations
from passes.scop.lift.repeats import folded
from passes.scop.lift.statements import is_used_afterwards
from passes.scop.memory import objects
from passes.scop.memory.accesses import array_name

_MOST_INSTRUCTIONS = 30_000
_MOST_POINTS = 1 << 31
_MOST_BUFFER_BYTES = 4096
_MOST_CANDIDATES = 3
"""For each further axis."""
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
        shared = {e.block for e in sites if e.is_write and not _stack_array(analysis, e.base)}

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
    if any(each.parts.type in ("float", "double") for each in loop.header.phis):
        raise Rejection(Reason.NoParallelism)
    reports = {each for each in region.blocks if is_report(region.flow, each)}
    instructions = [e for b in region.blocks if b not in reports for e in b.instructions]
    for each in instructions:
        operations.check(each)
    limit(sum(each.opcode[0] != "#" for each in instructions), _MOST_INSTRUCTIONS, "instructions")
    if not (
        region.error_exits or len(loop.header.phis) > 1 or any(map(writes_memory, instructions))
    ):
        raise Rejection(Reason.NoEffect)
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


def _stack_array(analysis: Analysis, base: str) -> str | None:
    definition = analysis.uniforms.parameters[base].definition
    source = (
        analysis.flow.definitions.get(definition.text) if isinstance(definition, Outside) else None
    )
    return source.name if source and source.opcode == "alloca" else None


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
        self._loop, self._graph = self.region.loops[0], Graph(self.region, grid)
        self._forms = Forms(analysis, grid, origins, sites)
        self._lowering = Lowering(analysis, grid, self._graph, self._forms, sites)
        self._arrays: dict[str, list[Site]] = {}
        """The accesses through each base, but for those that have been dealt with."""
        for each in sites:
            self._arrays.setdefault(each.base, []).append(each)
        self._bounds: dict[str, list[Extent]] = {}
        self._has_exits = bool(reports or self.region.error_exits)
        self._counts = tuple(each.count for each in grid.axes)

    def run(self) -> FreeForm:
        lowering = self._lowering
        buffers = self._buffers()
        self._require_stores_in_grid()
        running = self._totals()
        tainted = Dependents(self.analysis, self._graph, [each.seed for each in running])
        appended = self._appended(running, tainted)
        written = {each.base for each in self._sites if each.is_write}
        is_hidden = (written.__contains__, self.analysis.uniforms.is_on_device)
        hidden = {e.instruction for e in self._sites if any(test(e.base) for test in is_hidden)}
        seeds = [*unknowable(self.analysis, self._graph, hidden, self._reports), *tainted.values]
        at_every = Dependents(self.analysis, self._graph, seeds)
        at_first = Dependents(self.analysis, self._graph, [*seeds, *self._grid.counters])
        roles = Roles(lowering, at_first, at_every)
        roles.assign(self._arrays)
        if not (roles.roles or appended or running or self._has_exits):
            raise Rejection(Reason.NoEffect)
        is_guess = any(each.condition != TRUE for each in self._grid.axes)
        if is_guess and any(each[0][0].strides is None for each in roles.noted.values()):
            raise Rejection(Reason.NoParallelism)
        for site, extent in roles.bounded.items():
            self._bounds.setdefault(array_name(site.base), []).append(extent)
        own = {e: Extent(poly(0), poly(buffers[e.base])) for e in self._sites if e.base in buffers}
        checked = roles.bounded | own if self._has_exits else None
        body = Body(lowering, self._reports, roles.updates, checked)
        last = [
            Store(each.cell, steps.number(0), lowering.operand(carried.following))
            for carried, each in running.items()
        ]
        counting = self._counting(body, last, tainted, buffers) if running else ()
        stores = {each.instruction for each in self._sites if each.is_write}
        weights = {each: _weight(each) for each in self._graph.order}

        def inspector(unknown: Dependents, *, is_first: bool) -> Steps:
            noted = {
                s: t for s, t in roles.noted.items() if (t[0][0].strides is not None) == is_first
            }
            if not (noted or is_first):
                return ()
            return slicing.inspector(lowering, unknown, noted, weights, is_first_point=is_first)

        flow = body.flow(stores, last)
        live_outs = self._live_outs(running)
        result = FreeForm(
            self._outline(live_outs),
            self._counts,
            (flow,),
            {array_name(base): size for base, size in buffers.items()},
            roles.roles | dict.fromkeys(appended, Role.APPENDED),
            tuple(dict.fromkeys(trace for each in roles.noted.values() for trace, _ in each)),
            {name: hull(each) for name, each in self._bounds.items()},
            inspector(at_first, is_first=True),
            inspector(at_every, is_first=False),
            tuple(roles.in_place),
            tuple(running.values()),
            counting,
            self._has_exits,
            self._mix(weights, flow),
        )
        return replace(result, scop=self._completed(result))

    def _buffers(self) -> dict[str, int]:
        """Takes out the stack arrays whose lives start anew for each point."""
        found: dict[str, int] = {}
        for base, sites in list(self._arrays.items()):
            name, size = _stack_array(self.analysis, base), objects.fixed_size(self.analysis, base)
            if not name or not size or sum(found.values()) + size > _MOST_BUFFER_BYTES:
                continue
            markers = (
                e for e in self.flow.users[name] if e.callee.startswith("@llvm.lifetime.start")
            )
            starts = [self.flow.block_of[each] for each in markers]
            if len(starts) != 1 or starts[0] not in self._loop.blocks:
                continue
            users = (self.flow.block_of[each] for each, _ in escapes.uses(self.flow, name))
            if all(
                self.flow.dominates(starts[0], each)
                and not self.flow.dominates(self.region.exit, each)
                for each in users
            ) and all(
                self._axes_around(e.block) == self._axes_around(starts[0])
                for e in sites
                if e.is_write
            ):
                found[base] = size
                del self._arrays[base]
        return found

    def _axes_around(self, block: Block) -> list[object]:
        return [each for each in self._grid.axis_of if block in each.blocks]

    def _require_stores_in_grid(self) -> None:
        for site in (each for sites in self._arrays.values() for each in sites if each.is_write):
            if site.block not in self._grid.axes[-1].blocks:
                raise Rejection(Reason.NoParallelism, site.instruction)
            source = self._lowering.sites[site.instruction][0]
            if memory_intrinsic(site.instruction) == "memmove" and source.base == site.base:
                problem = "a memmove within one array; copy to another array"
                raise Rejection(Reason.UnsupportedInstruction, site.instruction, problem)

    # Running totals.

    def _totals(self) -> dict[totals.Carried, Total]:
        lowering, induction = self._lowering, self.analysis.induction
        found: dict[totals.Carried, Expr] = {}
        for phi in (each for each in self._loop.header.phis if each not in self._grid.counters):
            if phi.parts.type not in totals.TYPES:
                raise self._dependence(phi)
            carried = totals.Carried(phi, induction.following(phi, self._loop))
            found[carried] = lowering.operand(induction.initial(phi, self._loop))
        for base, sites in self._arrays.items():
            if len(self._grid.axes) == 1 and (stored := totals.in_memory(lowering, sites)):
                site = lowering.sites[stored.seed][0]
                start = self._forms.offset(site).substitute({axis_name(0): poly(0)})
                access = lowering.access(site)
                found[stored] = Gather(access.type, (Index("i64", (), start),), access)
                self._bounds[array_name(base)] = [Extent(start, start + self._forms.size(site))]
                sites.remove(site)
        result = {}
        for number, (carried, first) in enumerate(found.items()):
            cell = Access(f"total{number}", (), first.type, scalar_bytes(first.type))
            result[carried] = Total(cell, first, replace(cell, array=f"r{number}"))
            lowering.stand_in(carried.seed, expr.read(cell))
        return result

    def _dependence(self, seed: Instruction) -> Rejection:
        return no_parallelism(seed, self.analysis.uniforms.labels.of(seed.result), is_product=False)

    def _appended(self, running: dict[totals.Carried, Total], tainted: Dependents) -> list[str]:
        """Checks the totals, and takes out the arrays whose stores they place."""
        found = []
        for carried in running:
            sums = totals.sums_of(self._lowering, carried, tainted)
            if sums is None or tainted.branches:
                raise self._dependence(carried.seed)
            for base, sites in list(self._arrays.items()):
                if carried.seed.opcode != "phi" or not sites[0].is_write:
                    continue
                if places := totals.appended(self._lowering, carried, sums, sites):
                    initial = self.analysis.induction.initial(carried.seed, self._loop)
                    first = self._forms.of(initial, self._loop.header)
                    start = places.start.substitute({"total": first})
                    size = self._counts[0] * places.most * places.step
                    self._bounds[array_name(base)] = [Extent(start, start + size)]
                    found.append(array_name(base))
                    del self._arrays[base]
        return found

    def _counting(
        self, body: Body, last: Sequence[Store], tainted: Dependents, buffers: dict[str, int]
    ) -> Steps:
        """This part runs before any point's stores, and with totals that are not yet right."""
        stores = {e.instruction for e in self._sites if e.is_write and e.base in buffers}
        tests = {b: b.terminator.operands[:1] for b in self.region.error_exits}
        flow = body.flow(
            stores, last, [b for b, test in tests.items() if any(map(tainted.holds, test))]
        )
        for site in (
            e for e in self._sites if e.instruction in body.needed or e.instruction in stores
        ):
            writes = [e for e in self._arrays.get(site.base, ()) if e.is_write]
            is_stale = site in self._arrays.get(site.base, ()) and may_follow(
                self._lowering, [site], writes
            )
            if is_stale or any(map(tainted.holds, site.instruction.operands)):
                raise Rejection(Reason.NoParallelism, site.instruction)
        return (flow,)

    def _live_outs(self, running: dict[totals.Carried, Total]) -> list[LiveOut]:
        source, exit_ = self._loop.exits[0][0], self.region.exit
        is_tested_last = source is self._loop.latches[0]
        finals = {
            carried.following if is_tested_last else carried.seed.result: expr.read(each.result)
            for carried, each in running.items()
        }

        def final(value: Value) -> Expr:
            if found := finals.get(value) or self.analysis.uniforms.of(value):
                return found
            number = self.analysis.integers.at(value, exit_)
            if number is None or not number.poly.is_invariant:
                raise self._dependence(self.flow.definitions[value.text])
            self.analysis.assume(exit_, number.needs)
            return number.expression(value.type)

        inside = (each for block in self.region.blocks for each in block.instructions if each.name)
        used = [(e.result, e.result) for e in inside if is_used_afterwards(self.region, e)]
        used += [(phi.result, phi.incoming[source.label]) for phi in exit_.phis]
        return [LiveOut(original, final(value)) for original, value in used]

    # What the stages for all regions read.

    def _mix(self, weights: dict[Block, int], flow: steps.Flow) -> Mix:
        counts = {each: self._grids.count(each) for each in self._graph.loops}
        trips = {each: poly(TYPICAL_TURNS) if n is None else n for each, n in counts.items()}
        operations = total(
            product(trips[each] for each in self._graph.loops_around(block)) * weight
            for block, weight in weights.items()
        )
        nodes = list(expr.walk(*steps.roots([flow])))
        return Mix(
            operations,
            None in counts.values(),
            sum(weights.values()),
            sum(map(is_division, nodes)),
            sum(map(is_library_call, nodes)),
            sum(double_instructions(self.analysis.operations.arithmetic, each) for each in nodes),
        )

    def _outline(self, live_outs: Sequence[LiveOut]) -> Scop:
        operations = self.analysis.operations
        given = tuple(live_outs), operations.arithmetic, operations.rewrites()
        return Scop(self.sets, self.region, {}, {}, (), (), *given)

    def _completed(self, model: FreeForm) -> Scop:
        """Gives the model its arrays, parameters and assumptions, and statements that sum it up."""
        uniforms, arrays = self.analysis.uniforms, {}
        for base in dict.fromkeys(each.base for each in self._sites):
            if (name := array_name(base)) not in model.buffers:
                size, is_local = (
                    objects.fixed_size(self.analysis, base),
                    objects.is_local(self.analysis, base),
                )
                arrays[name] = Array(
                    name, uniforms.parameters[base].label, base, 1, (poly(1),), size, is_local,
                    is_on_device=uniforms.is_on_device(base),
                )  # fmt: skip
        loaded = (each.definition for each in uniforms.parameters.values())
        if any(isinstance(e, HostLoad) and array_name(e.base) in model.buffers for e in loaded):
            raise Rejection(Reason.AssumptionNeverHolds, None, "it changes one of its own bounds")
        terms = [
            *model.counts,
            model.mix.operations,
            *(s for e in model.traces for s in e.strides or ()),
        ]
        terms += [end for each in model.bounds.values() for end in (each.first, each.size)]
        roots = steps.roots((*model.body, *model.first_point, *model.every_point, *model.counting))
        nodes = expr.walk(*roots, *(each.first for each in model.totals))
        kept = [e for e in nodes if isinstance(e, expr.Uniform | Index) or is_library_call(e)]
        summary = Op("i8", (*kept, *(Index("i64", (), each) for each in terms)), "summary")
        origins = {array_name(e.base): e.instruction for e in reversed(self._sites) if e.is_write}
        targets = {name: origins[name] for name in model.roles} or {
            "": self._loop.header.terminator
        }
        arrays[""] = Array("", "", None, 1)
        statements = tuple(
            Statement(
                f"S{number}", 0, self.sets.universe, (number,), Access(name, (), "i8", 1, NOTHING),
                steps.number(0, "i8") if number else summary, None, origin, self.sets,
            )
            for number, (name, origin) in enumerate(targets.items())
        )  # fmt: skip
        assumptions = (
            Assumption(HUGE, model.points < _MOST_POINTS),
            *(Assumption(_UNEQUAL, each.condition) for each in self._grid.axes),
        )
        scop = replace(model.scop, arrays=arrays, statements=statements, assumptions=assumptions)
        return without_unused_parameters(Assumptions(self.analysis, scop).completed())


def _weight(block: Block) -> int:
    """Counts what takes most of the time: accesses, arithmetic on data, and the branch."""
    counted = (
        e for e in block.instructions if e.opcode in ("load", "store", "call") or e.opcode[0] == "f"
    )
    return 1 + sum(not each.is_lifetime_marker for each in counted)
