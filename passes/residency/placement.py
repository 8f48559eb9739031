"""Chooses the functions that keep data on the device, and where each announces its accesses.

A *site* is a region, or a call of a helper that leads to one. A function keeps a residence if data
can last from one site to another, and its helpers share it. Everything else that such a function
does while the residence may hold data is announced first. A short function without regions becomes
a helper too, if what it does cannot be said beforehand, and so does any that calls MPI.

A residence is *traced* if it belongs to one of the functions from which the points-to analysis
starts: the main program, or else each function that is nobody's helper. See docs/residency.md.

At the link, a `Boundary` names further helpers in other files, and the functions that are theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from passes.ir import dispatch, signatures, syntax
from passes.ir.analysis import frames, linkage, short_loops
from passes.ir.analysis.cfg import Loop, has_loop
from passes.ir.analysis.library import Library
from passes.ir.analysis.mpi import Mpi, MpiCall
from passes.ir.analysis.points_to import MAINS, PointsTo
from passes.ir.canonicalise import normalise
from passes.ir.canonicalise.tail_calls import tail_calls
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.model.expr import Outside
from passes.model.scop import Scop
from passes.options import Options
from passes.residency.boundary import Boundary
from passes.residency.effects import Copy, Program
from passes.residency.labels import IN_MAIN, Labels
from passes.residency.touches import ANYTHING, MAY_FORK, UNSEEN, Touch, Use

_FEW_BYTES = 512
"""A file whose regions touch no more than this is not worth keeping data for."""
_PLAIN_LIMITS = 600, 2
"""The most lines of IR in a helper without regions, and the longest chain of such helpers."""
_SHARED_PLAIN_LIMITS = 20_000, 6
"""The same two where other files' arrays are at stake. A call that cannot be described then brings
back nearly all of them, since whatever is passed between files has escaped."""
_LONGEST_ACCESSOR, _DEEPEST_ACCESSOR = 40, 6
"""Functions this short, of which C++ has many layers, are followed further."""


@dataclass(frozen=True)
class Offloaded:
    """A region, and where it is by the names of its blocks."""

    scop: Scop
    bases: Collection[str]
    """The parameters that point to its arrays."""
    entry: str
    inside: frozenset[str]
    size: int | None
    """The number of bytes that it touches, if that is fixed."""


@dataclass
class Placement:
    """Says where one function announces its accesses, and passes its residence on."""

    is_helper: bool
    """Whether its residence is its caller's."""
    touches: dict[Instruction, list[Touch]] = field(default_factory=dict)
    """What to announce before each instruction."""
    calls: list[Instruction] = field(default_factory=list)
    """These are the calls that pass the residence on."""
    copies: dict[Instruction, Copy] = field(default_factory=dict)
    """The copies that the runtime makes instead, while it holds data."""
    messages: dict[Instruction, MpiCall] = field(default_factory=dict)
    """The calls of MPI, whose arguments tell the runtime what they touch."""
    gains: bool = False
    """Whether a site may find data on the device."""


@dataclass(frozen=True)
class Placements:
    functions: dict[str, Placement]
    traced: Collection[str]
    """The functions whose own residences are traced."""
    program: Program
    boundary: Boundary | None

    def of_load(self, scop: Scop, base: str) -> Touch | None:
        """What a guard's load through a parameter touches, if a device could hold that."""
        pointer = scop.parameters[base].definition
        effects = self.program.effects(scop.region.flow.function.symbol)
        if isinstance(pointer, Outside) and effects.is_out_of_reach(pointer.text):
            return None
        return Touch(Use.READS, labels=self.program.labels.of_load(scop, base))


def place(
    module: Module,
    regions: Collection[Offloaded],
    options: Options,
    boundary: Boundary | None = None,
) -> Placements | None:
    """Returns None if no function would gain from keeping data on the device."""
    if options.managed_memory or not options.keep_on_device:
        return None
    if not boundary and all(each.size is not None and each.size <= _FEW_BYTES for each in regions):
        return None
    found = _place(module, regions, boundary)
    owners = {each.scop.region.flow.function.symbol for each in regions}
    # A caller without a region may still keep its pointers in variables, which hide them.
    if found and (callers := found.functions.keys() - owners):
        normalise.tidy(module, callers)
        return _place(module, regions, boundary)
    return found


def _place(
    module: Module, regions: Collection[Offloaded], boundary: Boundary | None
) -> Placements | None:
    entries: dict[str, set[str]] = {}
    inside: dict[str, set[str]] = {}
    for region in regions:
        symbol = region.scop.region.flow.function.symbol
        entries.setdefault(symbol, set()).add(region.entry)
        inside.setdefault(symbol, set()).update(region.inside)
    bases = {each.scop: each.bases for each in regions}
    splitter, outside = Splitter(module), boundary or Boundary()
    with_sites = [*entries, *_calling(module, outside.sites)]
    candidates, helpers = _leading_to(module, with_sites, splitter)
    helpers.update(outside.sites)
    callees = {
        each: helpers.intersection(syntax.callees_in(module.functions[each].body)) - {each}
        for each in candidates
    }
    mains = [each for each in candidates if each in MAINS]
    traced = mains or [s for s in candidates if all(s not in each for each in callees.values())]
    traced = [each for each in traced if outside.may_trace and each not in outside.exported]
    known, mpi = Library(module, outside.habits), Mpi(module, outside.habits)
    points_to = PointsTo(module, known, traced, outside.exported)
    labels = Labels(module, points_to, traced, bases, is_shared=boundary is not None)
    program = Program(module, known, mpi, labels, inside)
    longest, deepest = _SHARED_PLAIN_LIMITS if boundary else _PLAIN_LIMITS
    messengers = _messengers(module, mpi, outside, splitter).difference(candidates)

    def is_plain_callee(symbol: str, depth: int) -> bool:
        """Says whether a function without regions should announce its own accesses."""
        function = module.functions[symbol]
        return (
            symbol not in candidates
            and function.size <= longest
            and depth < (_DEEPEST_ACCESSOR if function.size <= _LONGEST_ACCESSOR else deepest)
            and splitter.can_split(function)
            and any(
                each.is_wide and (each.labels & ~IN_MAIN or not mains)
                for each in program.summary(symbol)
            )
        )

    def placed(symbol: str, is_helper: bool, depth: int) -> Placement:
        blocks = entries.get(symbol, set()), inside.get(symbol, set())
        is_plain = partial(is_plain_callee, depth=depth)
        placer = _Placer(program, symbol, helpers, *blocks, messengers, boundary, is_plain)
        return placer.run(is_helper)

    owners = {symbol: placed(symbol, False, 0) for symbol in candidates}
    result = {symbol: each for symbol, each in owners.items() if each.gains}
    # A traced function lends its residence even for a single call.
    leading = {*result, *outside.sites}
    while found := [s for s in candidates if s not in leading and callees[s] & leading]:
        leading.update(found)
    result |= {symbol: owners[symbol] for symbol in traced if symbol in leading}
    result |= {symbol: placed(symbol, True, 0) for symbol in outside.exported}
    pending = [(each, 0) for each in result.values()]
    while pending:
        caller, depth = pending.pop(0)
        for symbol in dict.fromkeys(call.parts.detail for call in caller.calls):
            if symbol in module.functions and not (symbol in result and result[symbol].is_helper):
                below = 0 if symbol in helpers or symbol in messengers else depth + 1
                result[symbol] = placed(symbol, True, below)
                pending.append((result[symbol], below))
    return Placements(result, traced, program, boundary) if result else None


def _messengers(module: Module, mpi: Mpi, outside: Boundary, splitter: Splitter) -> set[str]:
    """Returns the functions that are helpers because they lead to MPI or into another file."""
    others = outside.imported.keys() - outside.sites
    dispatchers = filter(dispatch.is_dispatcher, module.functions)
    relays, _ = _leading_to(module, [*_calling(module, others), *dispatchers], splitter)
    own = mpi.callers().union(relays)
    return others | {each for each in own if splitter.can_split(module.functions[each])}


def _calling(module: Module, symbols: Collection[str]) -> list[str]:
    """Returns the functions that call one of some others."""
    functions, wanted = module.functions if symbols else {}, set(symbols)
    return [
        s for s, each in functions.items() if not wanted.isdisjoint(syntax.callees_in(each.body))
    ]


def _leading_to(
    module: Module, with_regions: Iterable[str], splitter: Splitter
) -> tuple[list[str], set[str]]:
    """The functions that have sites, and those of them that can be helpers."""
    callers: dict[str, list[str]] = {}
    for symbol, function in module.functions.items():
        for each in dict.fromkeys(syntax.callees_in(function.body)):
            callers.setdefault(each, []).append(symbol)
    found: list[str] = []
    helpers: set[str] = set()
    pending = list(dict.fromkeys(with_regions))
    seen = set(pending)
    while pending:
        function = module.functions[symbol := pending.pop(0)]
        if splitter.can_edit(function):
            found.append(symbol)
        if splitter.can_split(function):
            helpers.add(symbol)
            pending += [each for each in callers.get(symbol, ()) if each not in seen]
            seen.update(pending)
    return found, helpers


class Splitter:
    """Which functions can be given a residence, and which can take their caller's."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._jumped_into = frames.jumped_into(module)

    def can_edit(self, function: Function) -> bool:
        module = self._module
        declared = (module.declarations.get(each, "") for each in syntax.callees_in(function.body))
        return not function.header.startswith("define available_externally") and not any(
            "returns_twice" in module.attributes(line) for line in declared
        )

    def can_split(self, function: Function) -> bool:
        return self.can_edit(function) and not (
            function.symbol in self._jumped_into
            or function.symbol in MAINS
            or linkage.is_weak(function.header)
            or not frames.can_be_wrapped(function)
            or {"naked", "returns_twice"} & {*self._module.attributes(function.header).split()}
        )


def _matches(call: Instruction, callee: Function) -> bool:
    """Old C can call a function with other types than it has."""
    words = syntax.fields(callee.header.removesuffix("{"))[0]
    expected = [words[words.index(callee.symbol) - 1]]
    expected += [syntax.leading_type(each) for each in callee.arguments.values()]
    given = [call.parts.type, *(each.type for each in call.operands)]
    return given == expected and "musttail " not in call.text and "...)" not in call.text


class _Placer:
    def __init__(
        self,
        program: Program,
        symbol: str,
        helpers: set[str],
        entries: set[str],
        inside: set[str],
        messengers: set[str],
        boundary: Boundary | None,
        is_plain_callee: Callable[[str], bool],
    ) -> None:
        """`messengers` are the functions that lead to MPI or to other files, but to no region."""
        effects, mpi = program.effects(symbol), program.mpi
        self._module, self._effects, self._flow = program.module, effects, effects.flow
        self._program, self._boundary = program, boundary
        self._entries, self._is_plain_callee = entries, is_plain_callee
        self._tail_calls = set(tail_calls(self._flow.function))
        self._calls = {
            each: block
            for each, block in self._flow.block_of.items()
            if block.label not in inside and self._can_pass_to(each, helpers.__contains__)
        }
        self._messages = {each: known for each in self._flow.block_of if (known := mpi.call(each))}
        self._messengers = {
            each for each in self._flow.block_of if self._can_pass_to(each, messengers.__contains__)
        }
        self._special = {
            self._flow.block_of[each] for each in (*self._calls, *self._messages, *self._messengers)
        }
        self._special |= {self._flow.by_label[label] for label in entries | inside}
        self._covered = {self._flow.by_label[label] for label in inside}
        self._hoisted: dict[Block, list[Loop]] = {}
        for loop in self._plain_loops(self._flow.loops):
            self._covered |= loop.blocks
            for block in self._ways_in(loop):
                self._hoisted.setdefault(block, []).append(loop)

    def _can_pass_to(self, call: Instruction, is_wanted: Callable[[str], bool]) -> bool:
        if call.opcode not in ("call", "invoke"):
            return False
        if self._boundary and (expected := self._boundary.imported.get(call.parts.detail)):
            # The points-to analysis takes a library function's name at its word.
            is_known = self._program.library.knows(call, self._flow)
            return (
                not is_known
                and is_wanted(call.parts.detail)
                and signatures.of_call(call) == expected
            )
        callee = self._module.functions.get(call.parts.detail)
        if callee is None or self._program.library.knows(call, self._flow):
            return False
        return is_wanted(callee.symbol) and _matches(call, callee)

    def _before_passing(self, call: Instruction) -> list[Touch]:
        """Returns what another file cannot announce for itself."""
        if not self._boundary or call.parts.detail not in self._boundary.imported:
            return []
        has_mpi = self._program.mpi.starts_requests and call.parts.detail in self._boundary.with_mpi
        is_main = self._program.labels.of_call & IN_MAIN
        return [UNSEEN] * has_mpi + [MAY_FORK] * is_main

    def _ways_in(self, loop: Loop) -> list[Block]:
        return [each for each in self._flow.predecessors[loop.header] if each not in loop.blocks]

    def _plain_loops(self, loops: list[Loop]) -> Iterator[Loop]:
        """The outermost without a site or MPI. Announced beforehand, they keep their speed."""
        for loop in loops:
            if (
                self._special.isdisjoint(loop.blocks)
                and not self._is_better_apart(loop)
                and all(
                    block.terminator.opcode in ("br", "switch")
                    and block.label not in self._entries
                    and block not in self._covered
                    for block in self._ways_in(loop)
                )
            ):
                yield loop
            else:
                yield from self._plain_loops(loop.children)

    def _is_better_apart(self, loop: Loop) -> bool:
        """Says whether a few accesses would bring back whole classes of arrays, if taken as one."""
        if self._boundary and short_loops.is_short(self._flow, loop) and self._wide_uses(loop):
            return True
        return self._writes_between_loops(loop)

    def _writes_between_loops(self, loop: Loop) -> bool:
        """As when each inner loop only reads, and its result is then stored through a pointer."""
        calls = (each for block in loop.blocks for each in block.instructions)
        has_inner_loop = loop.children or any(
            self._can_pass_to(each, self._is_plain_callee_with_loop) for each in calls
        )
        return bool(has_inner_loop and Use.WRITES in self._wide_uses(loop)) and all(
            Use.WRITES not in self._wide_uses(each) or self._writes_between_loops(each)
            for each in loop.children
        )

    def _is_plain_callee_with_loop(self, symbol: str) -> bool:
        callee = self._module.functions.get(symbol)
        return callee is not None and has_loop(callee) and self._is_plain_callee(symbol)

    def _wide_uses(self, loop: Loop) -> set[Use]:
        touches = (each for block in self._ways_in(loop) for each in self._over(loop, block))
        return {each.use for each in touches if each.is_wide and each.labels}

    def run(self, is_helper: bool) -> Placement:
        result = Placement(is_helper, calls=list(self._calls))
        flow = self._flow
        reached = {flow.order[0]} if is_helper else set()
        """The blocks that may start with data on the device."""
        pending = list(flow.order)
        while pending:
            block = pending.pop()
            if self._walk(block, block in reached, result):
                pending += [each for each in flow.successors[block] if each not in reached]
                reached.update(flow.successors[block])
        result.touches |= {c: found for c in result.calls if (found := self._before_passing(c))}
        return result

    def _walk(self, block: Block, may_hold: bool, result: Placement) -> bool:
        """Says whether the block may end with data on the device."""
        for each in block.instructions if block not in self._covered else ():
            if each in self._calls:
                result.gains |= may_hold
                may_hold = True
            elif may_hold and (
                each in self._messengers
                or (
                    each.callee in self._module.functions
                    and self._can_pass_to(each, self._is_plain_callee)
                )
            ):
                result.calls += [each] * (each not in result.calls)
            elif may_hold and each in self._messages:
                result.messages[each] = self._messages[each]
            elif may_hold and (copy := self._effects.copy(each)):
                result.copies[each] = copy
                if copy.load:
                    result.touches.pop(copy.load, None)
            elif may_hold and (touches := self._before(each, block, result.is_helper)):
                result.touches[each] = touches
                may_hold = ANYTHING not in touches
        if block.label in self._entries:
            result.gains |= may_hold
            return True
        return may_hold

    def _before(self, instruction: Instruction, block: Block, is_helper: bool) -> list[Touch]:
        if instruction.opcode == "ret":
            return self._effects.at_return() if is_helper else [ANYTHING]
        touches = self._effects.of(instruction) if instruction in self._tail_calls else []
        # Nothing may be left to do after a call that the optimiser would make a jump.
        if touches and not is_helper and any(each.is_wide for each in touches):
            return [ANYTHING]
        if instruction is block.terminator and block in self._hoisted:
            return [touch for loop in self._hoisted[block] for touch in self._over(loop, block)]
        return self._effects.of(instruction)

    def _over(self, loop: Loop, way_in: Block) -> list[Touch]:
        flow = self._flow

        def is_available(name: str) -> bool:
            source = flow.definitions.get(name)
            return source is None or flow.dominates(flow.block_of[source], way_in)

        blocks = sorted(loop.blocks, key=flow.rank.__getitem__)
        return self._effects.over((i for each in blocks for i in each.instructions), is_available)
