"""Cuts the code that a team runs into constructs, and decides whether one thread can lead it.

Outside its worksharing loops and its `single` and `master` blocks, every thread of a team runs the
same *replicated* code. One thread can run that alone, and fork for each construct, if it has no
effect that repeating it would change, and if no construct leaves anything in private variables.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from passes.ir import blocks, syntax
from passes.ir.analysis import frames, library, linkage
from passes.ir.analysis.cfg import ControlFlow, reverse_postorder
from passes.ir.analysis.library import Library
from passes.ir.instruction import BINARY, CASTS, Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import buffers, calls
from passes.ir.openmp.calls import Kind
from passes.ir.openmp.privates import Addresses, Use, is_live, scalar_type
from passes.ir.variables import variable

_NUMBERS = ("float", "double", "x86_fp80", "fp128")
_ATOMICS = ("atomicrmw", "cmpxchg", "fence")
_INSIDE = (*calls.TAKE_THE_THREAD, Kind.THREAD_NUMBER, Kind.QUERY)
_TYPED = frozenset(
    [
        *BINARY,
        *CASTS,
        *("icmp", "fcmp", "fneg", "freeze", "select", "phi", "alloca", "getelementptr", "load"),
        *("call", "invoke", "insertvalue", "insertelement", "extractelement"),
    ]
)
_ATOMIC_REDUCTION = 2
"""The answer of `__kmpc_reduce` on which each thread adds its own part."""


class UnmodelledError(Exception):
    """Its text is a clause that says what a parallel region does."""


@dataclass(frozen=True, eq=False)
class Construct:
    """A piece of code with one entry and one exit, around a directive."""

    start: Instruction
    entry: Block
    exit: Block
    blocks: tuple[Block, ...]
    """With the error paths that it leads to, which other code may share."""
    privates: dict[Instruction, bool]
    """The variables that it writes, and whether each has a value beforehand."""
    is_loop: bool
    reorders: bool
    """Whether it combines the threads' floating-point results."""
    needs_team: bool
    """Whether it is a loop, or calls code that could tell that there is only one thread."""


@dataclass(frozen=True, eq=False)
class Outline:
    """A function that all threads of a team run."""

    flow: ControlFlow
    """Of a copy, in which each call of OpenMP has a block of its own."""
    constructs: tuple[Construct, ...]
    helpers: tuple[Instruction, ...]
    """The calls of functions that have constructs too."""
    divided: frozenset[str]
    """The parameters through which only some threads write."""


class Outlines:
    def __init__(self, module: Module) -> None:
        self.module, self.library, self.kinds = module, Library(module), calls.kinds(module)
        self.addresses = Addresses(module, self.kinds)
        self._found: dict[str, Outline | UnmodelledError] = {}
        self._answers: dict[tuple[str, str], bool] = {}

    @cached_property
    def with_directives(self) -> set[str]:
        """The functions that lead to a construct or a barrier, other than through a fork."""
        named = {s: set(syntax.callees_in(f.body)) for s, f in self.module.functions.items()}
        found = {s for s, kind in self.kinds.items() if kind in (*calls.STARTS, Kind.BARRIER)}
        while new := {s for s in named if s not in found and not found.isdisjoint(named[s])}:
            found |= new
        return found & named.keys()

    @cached_property
    def thread_locals(self) -> set[str]:
        listed = {symbol: variable(self.module, symbol) for symbol in self.module.globals}
        return {s for s, each in listed.items() if each and "thread_local" in " ".join(each.words)}

    def of(self, symbol: str) -> Outline:
        """Raises `UnmodelledError` if the function must be left to its threads."""
        if symbol not in self._found:
            self._found[symbol] = UnmodelledError("is recursive")
            try:
                self._found[symbol] = _Reader(self, self.module.functions[symbol]).outline()
            except UnmodelledError as error:
                self._found[symbol] = error
        if isinstance(found := self._found[symbol], UnmodelledError):
            raise found
        return found

    def is_repeatable(self, flow: ControlFlow, each: Instruction) -> bool:
        """Says whether all threads together achieve by an instruction what one does."""
        if each.opcode[0] == "#":
            return True
        if _is_ordered(each):
            return False
        if not self.thread_locals.isdisjoint(syntax.globals_in(each.text)):
            return False
        if not (symbol := calls.callee(each)) or symbol.startswith("@llvm."):
            return True
        if symbol in self.module.functions:
            return self._throughout(symbol, self.is_repeatable)
        is_numeric = each.operands and all(operand.type in _NUMBERS for operand in each.operands)
        is_clock = library.name_of(each) in library.CLOCKS
        return bool(is_numeric or is_clock) and self.library.signature(each, flow) is not None

    def ignores_team(self, flow: ControlFlow, each: Instruction) -> bool:
        """Says whether an instruction does the same inside a team as outside."""
        if not (symbol := calls.callee(each)) or symbol.startswith("@llvm."):
            return True
        if symbol in self.module.functions:
            return self._throughout(symbol, self.ignores_team)
        return symbol not in self.kinds and self.library.signature(each, flow) is not None

    def _throughout(self, symbol: str, test: Callable[[ControlFlow, Instruction], bool]) -> bool:
        key, function = (symbol, test.__name__), self.module.functions[symbol]
        if key not in self._answers:
            self._answers[key] = False  # also the answer for a recursive call
            if not linkage.is_replaceable(self.module, function.header):
                flow = ControlFlow(function)
                failing = _error_paths(flow, self.kinds)
                self._answers[key] = all(
                    test(flow, each)
                    for each, block in flow.block_of.items()
                    if block not in failing
                )
        return self._answers[key]


def _error_paths(flow: ControlFlow, special: Collection[str]) -> set[Block]:
    """Returns the blocks from which the program can only end, with no call of OpenMP on the way."""
    found: set[Block] = set()
    for block in reversed(flow.order):
        is_plain = not any(calls.callee(each) in special for each in block.instructions)
        ends = block.terminator.opcode not in ("ret", "resume")
        if is_plain and ends and found.issuperset(flow.successors[block]):
            found.add(block)
    return set() if flow.order[0] in found else found


def _is_ordered(each: Instruction) -> bool:
    """Says whether an instruction is atomic or volatile."""
    return each.opcode in _ATOMICS or (each.opcode in ("load", "store") and bool(each.parts.flags))


def _is_typed(source: Instruction) -> bool:
    """Says whether `parts` gives the type of an instruction's result."""
    if source.opcode == "extractvalue":
        return source.parts.type[0] not in "[%<{"
    return source.opcode in _TYPED and source.parts.type != "<i1>"


def _isolated(function: Function, special: Collection[str]) -> Function:
    """Returns a copy in which each return, and each call of some functions, is alone in a block."""
    copy = Function(function.header, function.body)
    labels = blocks.fresh_names(copy, "piece")
    blocks.separate_variables(copy, next(labels))
    for block in list(copy.blocks):
        for position, each in reversed(list(enumerate(block.instructions))):
            is_special = calls.callee(each) in special
            if is_special and each is not block.terminator:
                blocks.split(copy, block, position + 1, next(labels))
            if is_special or each.opcode == "ret":
                blocks.split(copy, block, position, next(labels))
    return copy


class _Reader:
    def __init__(self, outlines: Outlines, function: Function) -> None:
        self._outlines, self._kinds = outlines, outlines.kinds
        is_odd = not frames.can_be_wrapped(function) or "blockaddress(" in function.body
        if is_odd or linkage.is_replaceable(outlines.module, function.header):
            raise UnmodelledError(f"calls '{function.name}', which cannot be copied")
        special = {*self._kinds, *outlines.with_directives}
        self._flow = flow = ControlFlow(_isolated(function, special))
        self._failing = _error_paths(flow, special)
        self._kind_of = {
            block: kind
            for each, block in flow.block_of.items()
            if (kind := self._kinds.get(calls.callee(each)))
        }
        self._variables = {
            each: outlines.addresses.uses(flow, each.name)
            for each in flow.block_of
            if each.opcode == "alloca"
        }
        self._buffers = {
            each: found
            for each in flow.block_of
            if (found := buffers.frees(flow, each, outlines.addresses))
        }
        """Each thread's own blocks on the heap, and the calls that free them."""
        self._taken: set[Block] = set()
        self._cores: set[Block] = set()

    def outline(self) -> Outline:
        flow = self._flow
        for block, kind in self._kind_of.items():
            may_unwind = block.instructions[0].opcode != "call" and kind is not Kind.QUERY
            if kind not in _INSIDE or may_unwind:
                raise UnmodelledError(f"calls '{calls.callee(block.instructions[0])[1:]}'")
        constructs = []
        for block in flow.order:
            if self._kind_of.get(block) in calls.STARTS:
                if block in self._taken:
                    raise UnmodelledError("has one directive inside another")
                constructs.append(self._construct(block))
        if any(self._may_wait(each) for each in constructs if not each.is_loop):
            raise UnmodelledError("has one thread that may wait for the others")
        helpers = tuple(self._replicated_helpers())
        for source, uses in self._variables.items():
            outside = (use for each, use in uses.items() if flow.block_of[each] not in self._taken)
            if any(Use.ESCAPES in use for use in outside):
                raise UnmodelledError("keeps the address of a private variable")
            if self._is_divided_in(helpers, source.name):
                raise UnmodelledError("leaves results in a private variable")
        divided = set()
        for name in flow.function.arguments:
            uses = self._outlines.addresses.uses(flow, name)
            inside = (use for each, use in uses.items() if flow.block_of[each] in self._taken)
            if any(Use.WRITES in use for use in inside) or self._is_divided_in(helpers, name):
                divided.add(name)
        return Outline(flow, tuple(constructs), helpers, frozenset(divided))

    def _may_wait(self, construct: Construct) -> bool:
        """Says whether a block has a loop that looks at what other threads do meanwhile."""
        loop_of = self._flow.loop_of
        return any(
            self._kind_of.get(block) is Kind.ORDERING or any(map(_is_ordered, block.instructions))
            for block in construct.blocks
            if loop_of.get(block) not in (None, loop_of.get(construct.entry))
        )

    def _is_divided_in(self, helpers: Collection[Instruction], root: str) -> bool:
        """Says whether only some threads write through a pointer that is passed to a helper."""
        users = self._outlines.addresses.uses(self._flow, root)
        pointers = {root, *(each.name for each in users if each.opcode != "load")}
        for call in helpers:
            callee = self._outlines.of(calls.callee(call))
            for name, given in zip(callee.flow.function.arguments, call.operands, strict=True):
                if name in callee.divided and given.text in pointers:
                    return True
        return False

    def _replicated_helpers(self) -> Iterator[Instruction]:
        """Checks the replicated code, and yields its calls of functions with directives."""
        flow, outlines = self._flow, self._outlines
        own = {each for source, found in self._buffers.items() for each in (source, *found)}
        exempt = self._cores | self._failing | self._atomic_reductions()
        for each, block in flow.block_of.items():
            symbol = calls.callee(each)
            kind = self._kinds.get(symbol)
            if block in exempt or kind in (Kind.BARRIER, Kind.THREAD_NUMBER):
                continue
            if (kind in calls.CONTINUATIONS or each in own) and block in self._taken:
                continue
            if symbol in outlines.with_directives and block not in self._taken:
                if len(each.operands) != len(outlines.of(symbol).flow.function.arguments):
                    raise UnmodelledError(f"calls '{symbol[1:]}' with other arguments than it has")
                yield each
            elif not outlines.is_repeatable(flow, each):
                what = (
                    f"call '{syntax.unquote(symbol)}'"
                    if symbol[:1] == "@"
                    else "do work of its own"
                )
                raise UnmodelledError(f"has each thread {what}")

    def _atomic_reductions(self) -> set[Block]:
        """Returns the blocks that combine partial results in a way that one thread never takes."""
        flow, found = self._flow, set()
        for block, kind in self._kind_of.items():
            users = flow.users.get(block.instructions[0].name, ()) if kind is Kind.REDUCE else ()
            for switch in (each for each in users if each.opcode == "switch"):
                for case, label in zip(switch.operands[1:], switch.targets[1:], strict=True):
                    arm = flow.by_label[label]
                    if case.integer == _ATOMIC_REDUCTION and len(flow.predecessors[arm]) == 1:
                        found |= {each for each in flow.order if flow.dominates(arm, each)}
        return found

    # One construct.

    def _construct(self, start: Block) -> Construct:
        """Returns the smallest piece around a directive that leaves nothing private behind."""
        flow, entry = self._flow, start
        level = flow.loop_of.get(start)
        while entry is not flow.order[0] and entry not in self._taken:
            exits = (b for b in flow.order[flow.rank[start] + 1 :] if flow.loop_of.get(b) is level)
            for exit_ in exits if flow.loop_of.get(entry) is level and not entry.phis else ():
                if exit_ not in self._failing and (found := self._between(start, entry, exit_)):
                    self._taken |= {*found.blocks} - self._failing
                    self._cores |= self._core({*found.blocks})
                    return found
            entry = flow.idom[entry]
        raise UnmodelledError("leaves results in a private variable")

    def _between(self, start: Block, entry: Block, exit_: Block) -> Construct | None:
        flow, inside, pending = self._flow, {entry}, [entry]
        while pending:
            block = pending.pop()
            is_other = self._kind_of.get(block) in calls.STARTS and block is not start
            if block not in self._failing and (
                is_other
                or block in self._taken
                or block.terminator.opcode in ("ret", "resume")
                or entry in flow.successors[block]
                or not flow.dominates(entry, block)
            ):
                return None
            pending += [e for e in flow.successors[block] if e not in inside and e is not exit_]
            inside.update(pending)
        core = self._core(inside)
        if start not in core or self._goes_on(entry, exit_) or self._has_live_outs(inside, exit_):
            return None
        others = [each for block in inside - core for each in block.instructions]
        if any(calls.callee(each) in self._outlines.with_directives for each in others):
            return None
        if not self._has_plain_inputs(inside) or self._splits_a_buffer(inside):
            return None
        reorders = any(self._kind_of.get(each) is Kind.REDUCE for each in inside) and any(
            number in each.text for each in others for number in _NUMBERS
        )
        call, is_loop = start.instructions[0], self._kind_of[start] is not Kind.EXCLUSIVE
        own = (
            each for block in core - {start} - self._closings(core) for each in block.instructions
        )
        needs_team = is_loop or not all(self._outlines.ignores_team(flow, each) for each in own)
        needs_team |= not is_loop and any(each.integer != 0 for each in call.operands[2:])
        privates = self._privates(inside, exit_, needs_team=needs_team)
        if privates is None or exit_.instructions[0].opcode == "landingpad":
            return None
        ordered = (entry, *(each for each in flow.order if each in inside and each is not entry))
        return Construct(call, entry, exit_, ordered, privates, is_loop, reorders, needs_team)

    def _closings(self, inside: set[Block]) -> set[Block]:
        return {each for each in inside if self._kind_of.get(each) in calls.CLOSINGS}

    def _core(self, inside: set[Block]) -> set[Block]:
        """Returns the blocks from the directive's start to its closing call."""
        flow, end = self._flow, Block("end")

        def before(block: Block) -> Collection[Block]:
            if self._kind_of.get(block) in calls.STARTS:
                return ()
            return self._closings(inside) if block is end else inside & {*flow.predecessors[block]}

        starts = [each for each in inside if self._kind_of.get(each) in calls.STARTS]
        found = reverse_postorder(end, before)[1:]
        return {each for each in found if any(flow.dominates(start, each) for start in starts)}

    def _goes_on(self, entry: Block, exit_: Block) -> bool:
        """Says whether a call that belongs to a directive would be left behind."""
        flow = self._flow

        def after(block: Block) -> list[Block]:
            is_start = self._kind_of.get(block) in calls.STARTS
            return [e for e in flow.successors[block] if not is_start and flow.dominates(entry, e)]

        later = reverse_postorder(exit_, after)
        return any(self._kind_of.get(each) in calls.CONTINUATIONS for each in later)

    def _has_live_outs(self, inside: set[Block], exit_: Block) -> bool:
        flow = self._flow
        defined = {each.name for block in inside for each in block.instructions if each.name}
        for phi in exit_.phis:
            values = {v.text for label, v in phi.incoming.items() if flow.by_label[label] in inside}
            if len(values) > 1:
                return True
        return any(
            flow.block_of[user] not in inside and user.opcode[0] != "#"
            for name in defined
            if self._kinds.get(calls.callee(flow.definitions[name])) is not Kind.THREAD_NUMBER
            for user in flow.users.get(name, ())
        )

    def _splits_a_buffer(self, inside: set[Block]) -> bool:
        """Says whether a block on the heap would be made outside, and so be shared."""
        flow = self._flow
        return any(
            flow.block_of[user] in inside
            for source in self._buffers
            if flow.block_of[source] not in inside
            for user in self._outlines.addresses.uses(flow, source.name)
        )

    def _has_plain_inputs(self, inside: set[Block]) -> bool:
        """Says whether the type of each value that comes from outside is known."""
        flow = self._flow
        for user in (each for block in inside for each in block.instructions):
            for name in syntax.locals_in(user.text):
                source = flow.definitions.get(name)
                if source is None or flow.block_of[source] in inside or _is_typed(source):
                    continue
                if not inside.isdisjoint(flow.use_sites(user, name)):
                    return False
        return True

    def _privates(
        self, inside: set[Block], exit_: Block, *, needs_team: bool
    ) -> dict[Instruction, bool] | None:
        """Returns None unless each thread could have a new copy of each that is written."""
        flow, found = self._flow, {}
        for source, uses in self._variables.items():
            own = {each: use for each, use in uses.items() if flow.block_of[each] in inside}
            if flow.block_of[source] in inside or not any(
                Use.WRITES in use for use in own.values()
            ):
                continue
            others = {each: use for each, use in uses.items() if each not in own}
            derived = {each.name for each in others if each.opcode != "load"}
            if needs_team and any(derived.intersection(syntax.locals_in(e.text)) for e in own):
                return None
            if is_live(flow, uses, exit_, () if needs_team else inside):
                return None
            found[source] = any(Use.WRITES in use for use in others.values())
            is_fixed = not any(each.is_local for each in source.operands)
            if found[source] and needs_team and not (is_fixed or scalar_type(source)):
                return None
        return found
