"""Turns accepted plans into kernels, and then into the final module."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from passes.algebra.poly import TRUE, total
from passes.codegen.device.kernel import Kernel
from passes.codegen.host.descriptors import Additions
from passes.codegen.host.forks import Forks, Takeover
from passes.codegen.host.gate import gated
from passes.codegen.host.region import Loaded, host_code
from passes.codegen.host.reloads import add_reloads, repeated_loads
from passes.codegen.host.residence import Residences, bases_on_host
from passes.codegen.host.shadows import Variable, add_shadows, small_variables
from passes.codegen.host.splice import Offload, splice
from passes.codegen.host.versions import Versions, add_copy
from passes.codegen.targets import libdevice, nvptx
from passes.codegen.targets.nvptx import Compiled
from passes.ir import llvm
from passes.ir.analysis.reports import is_report
from passes.ir.module import Function, Module
from passes.ir.openmp.stand_ins import Role
from passes.ir.openmp.teams import Teams
from passes.ir.read import debug
from passes.mapping.plan import Plan
from passes.model.exactness import Difference
from passes.options import Options
from passes.residency.placement import Offloaded, Placements
from passes.result import Location


@dataclass(frozen=True, eq=False)
class Generated:
    """A region for which nothing can fail any more."""

    plan: Plan
    kernels: tuple[tuple[Kernel, tuple[Compiled, ...]], ...]
    differences: tuple[Difference, ...]
    small_variables: tuple[Variable, ...]
    repeated_loads: tuple[str, ...]
    fallbacks: tuple[Generated, ...] = ()
    """The regions inside it, which get their chance when its guard fails."""

    @property
    def function(self) -> Function:
        return self.plan.scop.region.flow.function

    @property
    def location(self) -> Location | None:
        region = self.plan.scop.region
        return debug.loop_location(region.module, region.loops[0])


@dataclass(frozen=True)
class Site:
    offloaded: Offloaded
    versions: Versions | None
    """The copy of the region's loops, if it has fallbacks."""


class Generator:
    """Numbers the kernels of one module."""

    def __init__(
        self, module: Module, options: Options, taken: Iterable[str], *, is_trial: bool
    ) -> None:
        """A trial leaves kernels without code, unless the lack of libdevice may yet stop them."""
        self._compiles = not is_trial or libdevice.locate(options) is None
        self._module, self._compiler = module, nvptx.Compiler(options)
        self._taken = set(taken)

    def _names(self) -> Iterator[str]:
        names = (f"kernel_{number}" for number in itertools.count(len(self._taken)))
        return (
            name
            for name in names
            if name not in self._taken and not self._module.defines(f"@{name}")
        )

    def generate(self, plan: Plan, differences: Sequence[Difference]) -> Generated:
        kernels = [
            Kernel.of(name, launch, plan)
            for launch, name in zip(plan.launches, self._names(), strict=False)
        ]
        compiled = tuple(
            (each, self._compiler.variants(each) if self._compiles else ()) for each in kernels
        )
        self._taken.update(kernel.name for kernel in kernels)
        variables, loads = small_variables(plan), repeated_loads(plan.scop.region)
        return Generated(plan, compiled, tuple(differences), tuple(variables), tuple(loads))


def lay_out(module: Module, regions: Sequence[Generated]) -> dict[Generated, Site]:
    """Copies the loops of each region that has fallbacks, and returns where all regions now are."""
    sites = {}
    for outer in regions:
        function = module.functions[outer.function.symbol]
        versions = add_copy(function, outer.plan.scop) if outer.fallbacks else None
        entry = outer.plan.scop.region.entry.label
        for each in (outer, *outer.fallbacks):
            region = each.plan.scop.region
            label, inside = region.entry.label, frozenset(block.label for block in region.blocks)
            reports = {block.label for block in region.blocks if is_report(region.flow, block)}
            inside -= reports
            if versions and each is outer:
                inside = versions.blocks - {versions.names[name] for name in reports}
            elif versions and label == entry:
                label = versions.fallback
            size = total(footprint.touched.size for footprint in each.plan.footprints).constant
            offloaded = Offloaded(each.plan.scop, bases_on_host(each.plan), label, inside, size)
            sites[each] = Site(offloaded, versions if each is outer else None)
    return sites


def _takeovers(
    regions: Sequence[Generated], sites: Mapping[Generated, Site], teams: Teams
) -> dict[str, Takeover]:
    found = {}
    for outer in regions:
        symbol, versions = outer.function.symbol, sites[outer].versions
        if symbol in teams.stand_ins and teams.stand_ins[symbol].role is Role.LOOP:
            header = outer.plan.scop.region.loops[0].header.label
            inside = {b for each in (outer, *outer.fallbacks) for b in sites[each].offloaded.inside}
            headers = [header, versions.names[header]] if versions else [header]
            found[symbol] = Takeover(headers, inside)
    return found


def _restore_speed(module: Module, region: Generated, site: Site, start: str) -> None:
    """Makes up for what the guard hides from LLVM when it optimises the original loops."""
    function, entry = module.functions[region.function.symbol], region.plan.scop.region.entry.label
    if region.small_variables:
        add_shadows(module, function, start, site.offloaded.inside, region.small_variables)
    if region.repeated_loads:
        add_reloads(module, function, entry, start, region.repeated_loads)


def assemble(
    module: Module,
    regions: Sequence[Generated],
    sites: Mapping[Generated, Site],
    placements: Placements | None,
    teams: Teams,
    options: Options,
) -> str:
    """Edits the module, and returns it as LLVM prints it."""
    forks = Forks(module, teams, _takeovers(regions, sites, teams), placements)
    additions = Additions(module, options)
    residences = Residences(module, additions.module, placements)
    residences.expect(forks.touches)
    starts: dict[Generated, str] = {}

    def offload(each: Generated) -> Offload:
        function = module.functions[each.function.symbol]
        processor = llvm.target_attributes(module.attributes(function.header))
        loaded = {
            kernel.launch: Loaded(kernel, *additions.add_kernel(kernel, variants, processor))
            for kernel, variants in each.kernels
        }
        residence = residences.of_region(function, each.plan)
        descriptor = additions.add_region(
            function.name,
            each.location,
            len(loaded),
            [f.array.label for f in each.plan.footprints if not f.array.is_on_device],
            same_bits=all(found.sides_agree for found in each.differences),
            may_queue=residence is not None,
        )
        given = additions.module, each.plan, descriptor
        team = forks.team_of(function.symbol)
        code = host_code(
            *given, loaded, options, residence, team, has_fallbacks=bool(each.fallbacks)
        )
        if each.plan.is_profitable != TRUE or each.plan.work:
            code, outlined = gated(*given, residence, team, code, processor)
            module.append(outlined)
        starts[each] = code.original
        return Offload(each.plan.scop, code, sites[each].offloaded.entry, sites[each].versions)

    outermost = {each: offload(each) for each in regions}
    offloads: dict[str, list[Offload]] = {}
    for each, outer in outermost.items():
        inner = tuple(map(offload, each.fallbacks))
        offloads.setdefault(each.function.symbol, []).append(replace(outer, fallbacks=inner))
    residences.announce()
    residences.mark_ends(each.plan for each in regions)
    for symbol, listed in offloads.items():
        splice(module, module.functions[symbol], listed)
    for each, start in starts.items():
        if each.function.symbol not in teams.stand_ins:
            _restore_speed(module, each, sites[each], start)
    forks.insert(residences)
    residences.finish()
    module.append(additions.finish())
    return str(llvm.reparse(str(module)))
