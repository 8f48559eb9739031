"""The order of the stages: regions, model, schedule, plan, kernels, residency and host code."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from passes import notes, report
from passes.attempts import Attempts
from passes.codegen.assemble import Generated, Generator, assemble, lay_out
from passes.codegen.targets import nvptx
from passes.fallbacks import narrower_regions, require_copyable, with_fallbacks
from passes.ir import llvm
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise.excerpt import tied_by_labels
from passes.ir.canonicalise.normalise import functions_with_loops, normalise
from passes.ir.canonicalise.tail_calls import mark_tail_calls
from passes.ir.module import Module
from passes.ir.read import debug
from passes.managed.rewrite import rewrite
from passes.mapping.freeform.plan import plan as plan_free_form
from passes.mapping.host.cost import reject_tiny_ends
from passes.mapping.plan import plan
from passes.model.exactness import Difference, differences
from passes.model.region import Region
from passes.model.scop import Scop
from passes.options import Options
from passes.recursion import room_for_analysis
from passes.rejection import Reason, Rejection
from passes.residency.boundary import Boundary
from passes.residency.placement import place
from passes.result import Note, Remark, Result
from passes.schedule.search import schedule
from passes.schedule.transforms.tiling import tile
from passes.schedule.verify import verify
from passes.scop.build import build
from passes.scop.detect.search import Search
from passes.scop.freeform.build import build as build_free_form
from passes.worksharing import Worksharing


@room_for_analysis()
def run(
    ir: object,
    options: Options,
    dumps: Collection[str] = (),
    tolerant: bool = False,
    boundary: Boundary | None = None,
) -> Result:
    """With `tolerant`, an internal error in a region leaves it on the CPU, with a remark."""
    architecture = nvptx.requested_architecture(options)
    text = str(llvm.parse(ir))
    module = Module(text)
    is_searched = not boundary or bool(boundary.with_regions)
    worksharing = Worksharing(module, is_searched=is_searched)
    generator, stages = Generator(module, options), report.Dumps(dumps)

    def offload(region: Region) -> Generated:
        title = f"{region.flow.function.name}: {region.entry.label} => {region.exit.label}"
        worksharing.check(region)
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
                    return offload(narrower)
            raise
        tiled = tile(scheduled)
        if options.verify:
            verify(tiled)
        planned = plan(scop, scheduled, tiled, options)
        if options.verify:
            from passes.check.compare import check  # NumPy is slow to import

            check(scop, scheduled, planned, architecture)
        generated = generator.generate(planned, inexact)
        stages.add("schedule", f"schedule of {title}", tiled)
        stages.add_generated(title, generated)
        return generated

    attempt = Attempts(offload, tolerant=tolerant)
    originals: dict[str, tuple[str, str]] = {}
    regions: list[Generated] = []
    remarks: list[Remark] = []
    noted: list[Note] = []
    is_noted = debug.is_emitted(module)

    def search_in(symbols: list[str]) -> None:
        originals.update(_originals(module, symbols))
        normalise(module, symbols)
        for symbol in symbols:
            mark_tail_calls(module, module.functions[symbol])
        functions = (module.functions[each] for each in symbols)
        searched = (f for f in functions if not boundary or f.name in boundary.with_regions)
        for search in [_search(module, ControlFlow(each), attempt) for each in searched]:
            regions.extend(with_fallbacks(search.accepted, attempt))
            worksharing.drop_repeats(search)
            remarks.extend(report.remarks(search, attempt.timed_out))
            noted.extend(notes.of_loops(search) if is_noted else ())

    if is_searched:
        search_in(worksharing.searched_first(functions_with_loops(module)))
        search_in(worksharing.searched_next(regions))
    if regions or boundary:
        for symbol in originals.keys() - {each.function.symbol for each in regions}:
            module.functions[symbol].replace(*originals[symbol])
        teams = worksharing.settled(regions)
        noted.extend(note for each in regions if is_noted for note in notes.of_region(each))
        sites = lay_out(module, regions)
        placements = place(module, [each.offloaded for each in sites.values()], options, boundary)
        noted.extend(notes.of_accesses(module, placements) if placements and is_noted else ())
        text = assemble(module, regions, sites, placements, teams, options)
    return Result(
        ir=rewrite(text, options),
        kernels=tuple(report.kernels(regions)),
        remarks=tuple(remarks),
        _stages=stages.texts,
        _notes=tuple(dict.fromkeys(noted)),
    )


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
        search = Search(module, flow, lending)
        search.run()
        scops = [each.plan.scop for each in search.accepted]
        inputs = {name for each in scops for name in each.inputs}
        missing = {name for each in scops for name in inputs & each.internals} - borrowed
        if not missing:
            return search
        borrowed |= missing


def _originals(module: Module, symbols: list[str]) -> dict[str, tuple[str, str]]:
    """For leaving functions without a region as they came, unless others refer to their blocks."""
    free = set(symbols).difference(tied_by_labels(module))
    return {each: (module.functions[each].header, module.functions[each].body) for each in free}
