"""Gives each parallel region of a module its sequential version, where one thread can lead it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from passes.ir import blocks, cloning, syntax
from passes.ir.analysis import escapes
from passes.ir.analysis.blockers import STANDS_IN
from passes.ir.analysis.call_graph import reached
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise import normalise
from passes.ir.canonicalise.excerpt import tied_by_labels
from passes.ir.edits import with_always_inline
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import buffers, calls, collapse, first_thread, sinking, sites
from passes.ir.openmp.calls import Kind
from passes.ir.openmp.constructs import Outlines, UnmodelledError
from passes.ir.openmp.privates import Addresses
from passes.ir.openmp.sites import Capture, Site
from passes.ir.openmp.stand_ins import Role, Sequential, StandIn

_FORKS = (Kind.FORK, Kind.FORK_IF, Kind.SERIALISED)
_LARGEST_ACCESSOR = 40
"""An accessor may have so many lines of IR."""


@dataclass
class Teams:
    stand_ins: dict[str, StandIn] = field(default_factory=dict)
    single: set[str] = field(default_factory=set)
    """The regions that have just one construct, and so fork as often as the plain build."""
    replaced: set[str] = field(default_factory=set)
    """The functions whose loops the sequential versions have taken over."""
    in_threads: dict[str, str] = field(default_factory=dict)
    """The functions that stay with their threads, and what their parallel region does."""
    orphans: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The header and the body that each orphan had."""
    used: set[str] = field(default_factory=set)
    """The stand-ins that lead to a region, once that is known."""

    def runs_in_team(self, symbol: str) -> bool:
        return symbol in self.in_threads or any(
            e.threaded == symbol for e in self.stand_ins.values()
        )


@dataclass(frozen=True, eq=False)
class _Region:
    flow: ControlFlow
    """This is the control flow of the function that starts it."""
    sites: list[Site]
    shared: list[Capture]
    values: dict[str, str]
    threaded: Function


def prepare(module: Module) -> Teams:
    """Edits only the functions that start a modelled region, and the orphans."""
    teams = Teams()
    if not calls.is_used_in(module) or not module.layout.suits_gpu:
        return teams
    kinds, functions = calls.kinds(module), module.functions
    forks = {symbol for symbol, kind in kinds.items() if kind in _FORKS}
    callers = [s for s, f in functions.items() if forks.intersection(syntax.callees_in(f.body))]
    with_directives = Outlines(module).with_directives
    involved = [s for s in functions if s in callers or s in with_directives]
    if not set(tied_by_labels(module)).isdisjoint(reached(module, involved)):
        return teams  # Their blocks could not get their old names back.
    alone = _outside_regions(module, forks)
    originals = _promote(module, involved)
    originals |= _promote(
        module, [s for s in _given_variables(module, involved) if s not in originals]
    )

    addresses = Addresses(module, kinds)
    searched = (each for each in callers if _is_searched(module, functions[each]))
    regions = [r for each in searched for r in _regions(module, each, with_directives, addresses)]
    _inline_outlined(module, [each.threaded for each in regions])
    helpers = (each for each in involved if each not in callers)
    _simplify(module, [*(each.threaded.symbol for each in regions), *helpers])
    outlines = Outlines(module)
    sequential = Sequential(outlines)
    versions = _sequential_versions(teams, regions, outlines, sequential)
    alone -= teams.replaced
    orphans = [each for each in involved if each in alone and _can_adopt(outlines, functions[each])]
    for symbol in orphans:
        sequential.of_helper(symbol)

    for symbol in originals.keys() - _redirect(module, versions):
        functions[symbol].replace(*originals[symbol])
    teams.stand_ins = dict(sequential.stand_ins)
    for symbol in orphans:
        teams.orphans[symbol] = originals[symbol]
        teams.stand_ins[symbol] = _adopt(module, functions[symbol], sequential.helpers[symbol])
    teams.replaced |= {*sequential.helpers, *(each.threaded for each in teams.stand_ins.values())}
    _specialise(module, versions, sequential)
    return teams


def _promote(module: Module, symbols: list[str]) -> dict[str, tuple[str, str]]:
    """Makes SSA values of some functions' variables, and returns their old headers and bodies."""
    originals = {s: (module.functions[s].header, module.functions[s].body) for s in symbols}
    normalise.promote_variables(module, symbols)
    return originals


def _sequential_versions(
    teams: Teams, regions: list[_Region], outlines: Outlines, sequential: Sequential
) -> dict[_Region, str]:
    module, versions = outlines.module, {}
    for region in regions:
        outlined = region.sites[0].outlined
        slot = next(iter(outlined.arguments))
        own = {
            outlined.symbol,
            *(e.callee for e in outlined.instructions() if _is_given(module, e, slot)),
        }
        try:
            outline = outlines.of(region.threaded.symbol)
        except UnmodelledError as error:
            kept = reached(module, own) & outlines.with_directives
            teams.in_threads |= dict.fromkeys(kept, str(error))
            module.remove_function(region.threaded.symbol)
            continue
        versions[region] = sequential.of_region(region.threaded, region.flow.function.symbol)
        teams.replaced |= own
        repeats = [each.entry in outline.flow.loop_of for each in outline.constructs]
        if repeats == [False] and not outline.helpers:
            teams.single.add(versions[region])
    return versions


def _given_variables(module: Module, symbols: Iterable[str]) -> list[str]:
    """Returns the functions to which some others lend their variables, and their accessors."""
    found: dict[str, None] = {}
    for symbol in symbols:
        code = list(module.functions[symbol].instructions())
        variables = {each.name for each in code if each.opcode == "alloca"}
        for each in code:
            is_known = calls.callee(each) in module.functions
            if is_known and any(operand.text in variables for operand in each.operands):
                found[each.callee] = None
    small = (s for s in reached(module, found) if module.functions[s].size <= _LARGEST_ACCESSOR)
    return list(found | dict.fromkeys(sorted(small)))


def _is_searched(module: Module, function: Function) -> bool:
    is_copy = function.header.startswith("define available_externally")
    return not is_copy and normalise.SKIP not in module.attributes(function.header)


def _regions(
    module: Module, symbol: str, with_directives: Collection[str], addresses: Addresses
) -> list[_Region]:
    """An `if` clause gives a region two sites."""
    flow = ControlFlow(module.functions[symbol])
    found = sites.find(module, flow, calls.kinds(module))
    shared = {each: sites.captures(flow, each, addresses) for each in found}
    values = sites.read_only_variables(flow, shared, addresses)
    groups: dict[object, list[Site]] = {}
    for each in (each for each in found if each.outlined.symbol in with_directives):
        groups.setdefault((each.outlined, each.given), []).append(each)
    regions = []
    for group in groups.values():
        # A clause must go with all the sites that it may apply to, or stay.
        clauses = {push for each in group for push in each.clauses.values()}
        if all(each in group or clauses.isdisjoint(each.clauses.values()) for each in found):
            parts = shared[group[0]], values[group[0]]
            threaded = sites.with_values(module, flow, group[0], *parts)
            regions.append(_Region(flow, group, *parts, threaded))
    return regions


def _is_given(module: Module, call: Instruction, slot: str) -> bool:
    """With debug information, clang's outlined function hands its thread's number to another."""
    is_known = calls.callee(call) in module.functions
    return is_known and [each.text for each in call.operands[:1]] == [slot]


def _inline_outlined(module: Module, functions: list[Function]) -> None:
    normalise.promote_variables(module, [each.symbol for each in functions], inlines=True)
    wrappers = []
    for function, block in ((each, block) for each in functions for block in each.blocks):
        for position, each in enumerate(block.instructions):
            if _is_given(module, each, sites.THREAD_SLOT):
                block.instructions[position] = with_always_inline(each)
                wrappers.append(function.symbol)
    normalise.promote_variables(module, wrappers, inlines=True)


def _simplify(module: Module, symbols: list[str]) -> None:
    """Uncovers the private arrays and the `master` blocks in the code of teams."""
    functions = module.functions
    marked = [each for each in symbols if first_thread.mark_blocks(module, functions[each])]
    normalise.promote_variables(module, marked)
    normalise.drop_dead_code(module, [s for s in symbols if buffers.open_descriptors(functions[s])])
    addresses = Addresses(module, calls.kinds(module))
    moved = [each for each in symbols if buffers.move_to_stack(functions[each], addresses)]
    normalise.drop_dead_code(module, moved)


def _outside_regions(module: Module, forks: Collection[str]) -> set[str]:
    """Returns the functions that may be called while no team is running."""
    functions = module.functions
    forked = {
        operand.text
        for function in functions.values()
        if any(each in function.body for each in forks)
        for each in function.instructions()
        if each.callee in forks
        for operand in each.operands
    }
    taken = escapes.addresses_taken(module) - forked
    local = ("define internal ", "define private ")
    return reached(
        module, (s for s, f in functions.items() if s in taken or not f.header.startswith(local))
    )


def _can_adopt(outlines: Outlines, function: Function) -> bool:
    """Says whether a function has loops with directives, and can choose between two versions."""
    module = outlines.module
    if not calls.shares_work(function) or not _is_searched(module, function):
        return False
    try:
        outlines.of(function.symbol)
    except UnmodelledError:
        return False
    return "alwaysinline" not in module.attributes(function.header).split()


def _redirect(module: Module, versions: dict[_Region, str]) -> set[str]:
    """Returns the functions that start these regions."""
    for number, (region, symbol) in enumerate(versions.items()):
        for position, site in enumerate(region.sites):
            name = f"%polly.region{number}.{position}"
            sites.redirect(region.flow, site, region.shared, region.values, symbol, name)
    callers = dict.fromkeys(each.flow.function for each in versions)
    for function in callers:
        sites.drop_thread_numbers(function, calls.kinds(module))
    return {each.symbol for each in callers}


def _adopt(module: Module, function: Function, sequential: str) -> StandIn:
    """Moves an orphan's code to a new function, and makes it call its sequential version."""
    symbol = cloning.derived_symbol(module, function.symbol, "threads")
    result, listed = cloning.result_of(function), cloning.parameters(function)
    cloning.clone(module, function, symbol, listed, function.blocks, result)
    arguments = ", ".join([*listed, f"i32 {calls.OUTSIDE_A_REGION}", "i32 0"])
    call = f"call {result} {sequential}({arguments}){cloning.any_place(function)}"
    lines = cloning.returning(function, call, "%polly.result")
    function.replace(function.header, str(Block("%polly.entry", blocks.instructions(*lines))))
    words = module.attributes(function.header).replace("inlinehint", "").split()
    module.set_attributes(function, " ".join(dict.fromkeys(["noinline", *words, STANDS_IN])))
    return StandIn(Role.ORPHAN, symbol)


def _specialise(module: Module, versions: dict[_Region, str], sequential: Sequential) -> None:
    """Hands what is known of the arguments down from each region's caller to its constructs."""
    functions, stand_ins = module.functions, sequential.stand_ins

    def sink(caller: str, symbol: str) -> None:
        threaded = functions[stand_ins[symbol].threaded]
        sinking.sink(module, functions[caller], functions[symbol], threaded)

    normalise.promote_variables(module, dict.fromkeys(e.flow.function.symbol for e in versions))
    for region, symbol in versions.items():
        sink(region.flow.function.symbol, symbol)
    normalise.fold_constants(module, [*versions.values(), *sequential.helpers.values()])
    for symbol, parent in sequential.parents.items():
        sink(parent, symbol)
    normalise.fold_constants(module, list(sequential.parents))
    loops = (symbol for symbol, each in stand_ins.items() if each.role is Role.LOOP)
    normalise.fold_constants(
        module, [s for s in loops if collapse.restore_nest(module, functions[s])]
    )
