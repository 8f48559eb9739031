"""The order of the stages: regions, model, schedule, plan, kernels, residency and host code."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from passes import notes, report
from passes.attempts import Attempts
from passes.codegen.assemble import Generated, Generator, assemble, lay_out
from passes.codegen.targets import nvptx
from passes.fallbacks import narrower_regions, require_copyable, with_fallbacks
from passes.ir import llvm
from passes.ir.analysis.call_graph import reached
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.liveness import Liveness
from passes.ir.canonicalise.excerpt import tied_by_labels
from passes.ir.canonicalise.normalise import functions_with_loops, normalise
from passes.ir.canonicalise.tail_calls import mark_tail_calls
from passes.ir.module import Function, Module
from passes.ir.read import debug
from passes.managed.rewrite import rewrite
from passes.mapping.freeform.plan import plan as plan_free_form
from passes.mapping.host.cost import reject_tiny_ends
from passes.mapping.plan import plan
from passes.model.exactness import Difference, differences
from passes.model.region import Region
from passes.model.scop import Scop
from passes.options import Options
from passes.outcomes import Outcome, Outcomes, Searched, fingerprint
from passes.recursion import room_for_analysis
from passes.rejection import Reason, Rejection
from passes.residency.boundary import Boundary
from passes.residency.placement import place
from passes.result import Result
from passes.schedule.search import schedule
from passes.schedule.transforms.tiling import tile
from passes.schedule.verify import verify
from passes.scop.build import build
from passes.scop.detect.search import Search
from passes.scop.freeform.build import build as build_free_form
from passes.worksharing import Worksharing


@dataclass(frozen=True)
class Scope:
    """What the link leaves out of a search. By default, nothing is."""

    functions: Collection[str] | None = None
    """The names of the only functions to search."""
    trial: Callable[[Region], bool] | None = None
    """Chooses the regions for which to find out only whether they would be offloaded."""
    known: Outcomes = field(default_factory=dict)
    """What an earlier search of the same file has found."""

    def has(self, function: Function) -> bool:
        return self.functions is None or function.name in self.functions


def run(
    ir: object, options: Options, dumps: Collection[str] = (), tolerant: bool = False
) -> Result:
    """With `tolerant`, an internal error in a region leaves it on the CPU, with a remark."""
    return finish(search(ir, options, dumps, tolerant), options)


@room_for_analysis()
def search(
    ir: object,
    options: Options,
    dumps: Collection[str] = (),
    tolerant: bool = False,
    scope: Scope | None = None,
) -> Searched:
    """Runs the stages up to the kernels."""
    nvptx.requested_architecture(options)  # A wrong one is an error even without any loop.
    text, scope = str(llvm.parse(ir)), scope or Scope()
    module, stages = Module(text), report.Dumps(dumps)
    is_searched = scope.functions is None or bool(scope.functions)
    worksharing = Worksharing(module, is_searched=is_searched)
    taken = {name for each in scope.known.values() for name in each.kernel_names}
    known = {} if any(module.defines(f"@{name}") for name in taken) else scope.known
    generator = Generator(module, options, taken, is_trial=scope.trial is not None)

    def offload(region: Region) -> Generated:
        if scope.trial and not scope.trial(region):
            raise Rejection(Reason.Unprofitable)
        worksharing.check(region)
        return _offload(region, options, worksharing, generator, stages)

    attempt = Attempts(offload, tolerant=tolerant)
    originals: dict[str, tuple[str, str]] = {}
    outcomes: dict[bytes, Outcome] = {}

    def outcomes_of(symbols: list[str]) -> dict[str, tuple[bytes, Outcome]]:
        keys = {each: fingerprint(module.functions[each]) for each in symbols}
        searches = {
            each: _search(module, ControlFlow(module.functions[each]), attempt)
            for each, key in keys.items()
            if key not in known
        }
        return {
            each: (key, known.get(key) or _outcome(searches[each], attempt, worksharing, scope))
            for each, key in keys.items()
        }

    def search_in(symbols: list[str]) -> None:
        if not (wanted := [each for each in symbols if scope.has(module.functions[each])]):
            return
        if scope.functions is not None:
            symbols = list(filter(reached(module, wanted).__contains__, symbols))
        originals.update(_originals(module, symbols))
        liveness = Liveness(module, (body for _, body in worksharing.teams.orphans.values()))
        normalise(module, symbols)
        for symbol in symbols:
            mark_tail_calls(module, module.functions[symbol])
        found: dict[str, tuple[bytes, Outcome]] = {}
        bodies = {symbol: body for symbol, (_, body) in originals.items()}
        has_regions: dict[str, bool] = {}
        while pending := liveness.pending(wanted, has_regions, bodies):
            found |= outcomes_of(pending)
            has_regions |= {each: bool(found[each][1].regions) for each in pending}
        outcomes.update(found[each] for each in wanted if each in found)

    if is_searched:
        search_in(worksharing.searched_first(functions_with_loops(module)))
        search_in(worksharing.searched_next(_regions(outcomes)))
    return Searched(text, module, originals, worksharing, outcomes, stages.texts)


@room_for_analysis()
def finish(searched: Searched, options: Options, boundary: Boundary | None = None) -> Result:
    """Runs the other stages, which edit the module."""
    module, text, regions = searched.module, searched.text, _regions(searched.outcomes)
    noted = [note for each in searched.outcomes.values() for note in each.notes]
    is_noted = debug.is_emitted(module)
    if regions or boundary:
        for symbol in searched.originals.keys() - {each.function.symbol for each in regions}:
            module.functions[symbol].replace(*searched.originals[symbol])
        teams = searched.worksharing.settled(regions)
        noted.extend(note for each in regions if is_noted for note in notes.of_region(each))
        sites = lay_out(module, regions)
        placements = place(module, [each.offloaded for each in sites.values()], options, boundary)
        noted.extend(notes.of_accesses(module, placements) if placements and is_noted else ())
        text = assemble(module, regions, sites, placements, teams, options)
    return Result(
        ir=rewrite(text, options),
        kernels=tuple(report.kernels(regions)),
        remarks=searched.remarks,
        _stages=searched.stages,
        _notes=tuple(dict.fromkeys(noted)),
    )


def _offload(
    region: Region,
    options: Options,
    worksharing: Worksharing,
    generator: Generator,
    stages: report.Dumps,
) -> Generated:
    title = f"{region.flow.function.name}: {region.entry.label} => {region.exit.label}"
    if region.is_free_form:
        model = build_free_form(region, options)
        require_copyable(model.scop.region)
        generated = generator.generate(
            plan_free_form(model, options), _inexact(model.scop, options, worksharing)
        )
        stages.add_generated(title, generated)
        return generated
    scop = build(region, options)
    stages.add("scops", f"SCoP in {title}", scop)
    reject_tiny_ends(scop, options)
    inexact = _inexact(scop, options, worksharing)
    try:
        scheduled = schedule(scop)
    except Rejection:
        for narrower in narrower_regions(scop):
            with suppress(Rejection):
                return _offload(narrower, options, worksharing, generator, stages)
        raise
    tiled = tile(scheduled)
    if options.verify:
        verify(tiled)
    planned = plan(scop, scheduled, tiled, options)
    if options.verify:
        from passes.check.compare import check  # NumPy is slow to import

        is_regrouped = len(tiled.scop.arrays) > len(scheduled.scop.arrays)
        check(
            scop,
            tiled if is_regrouped else scheduled,
            planned,
            nvptx.requested_architecture(options),
        )
    generated = generator.generate(planned, inexact)
    stages.add("schedule", f"schedule of {title}", tiled)
    stages.add_generated(title, generated)
    return generated


def _outcome(
    found: Search[Generated], attempt: Attempts[Generated], worksharing: Worksharing, scope: Scope
) -> Outcome:
    regions = found.accepted if scope.trial else with_fallbacks(found.accepted, attempt)
    worksharing.drop_repeats(found)
    noted = notes.of_loops(found) if debug.is_emitted(found.module) else ()
    return Outcome(tuple(regions), tuple(report.remarks(found, attempt.timed_out)), tuple(noted))


def _regions(outcomes: Outcomes) -> list[Generated]:
    return [region for each in outcomes.values() for region in each.regions]


def _inexact(scop: Scop, options: Options, worksharing: Worksharing) -> list[Difference]:
    found = worksharing.differences(scop.region, differences(scop, fastmath=options.fastmath))
    if found and options.require_same_bits:
        raise Rejection(Reason.BitsMayDiffer, found[0].place, found[0].cause)
    return found


def _search(
    module: Module, flow: ControlFlow, attempt: Callable[[Region], Generated]
) -> Search[Generated]:
    """A model looks through the code before its region, which may be in another region.

    That one must then hand on the value, so the search is repeated until none is missing.
    """
    borrowed = frozenset[str]()

    def lending(region: Region) -> Generated:
        return attempt(replace(region, borrowed=borrowed))

    while True:
        found = Search(module, flow, lending)
        found.run()
        scops = [each.plan.scop for each in found.accepted]
        inputs = {name for each in scops for name in each.inputs}
        missing = {name for each in scops for name in inputs & each.internals} - borrowed
        if not missing:
            return found
        borrowed |= missing


def _originals(module: Module, symbols: list[str]) -> dict[str, tuple[str, str]]:
    """For leaving functions without a region as they came, unless others refer to their blocks."""
    free = set(symbols).difference(tied_by_labels(module))
    return {each: (module.functions[each].header, module.functions[each].body) for each in free}
