"""Makes the sequential version of a team's code, in which each construct is a function.

Such a function is a *stand-in*: the analysis reads what one thread would do, and the splice makes
it fork for the same code with its threads wherever the CPU is to run it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

from passes.ir import blocks, cloning, syntax
from passes.ir.analysis.blockers import STANDS_IN
from passes.ir.edits import Call, edit_phis, incoming
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function
from passes.ir.openmp import calls, one_thread
from passes.ir.openmp.calls import TEAM, THREAD, Kind
from passes.ir.openmp.constructs import Construct, Outline, Outlines
from passes.ir.openmp.naming import Namer
from passes.ir.openmp.privates import scalar_type
from passes.ir.openmp.sites import about_the_object

_TEAM = tuple(f"i32 {each}" for each in TEAM)
_MEMCPY = "@llvm.memcpy.p0.p0.i64"


class Role(Enum):
    LOOP = auto()
    """A worksharing loop."""
    BLOCK = auto()
    """A construct that always runs in its threads."""
    REGION = auto()
    """A parallel region."""
    ORPHAN = auto()
    """A function with directives, which may be called outside any parallel region."""


@dataclass(frozen=True)
class StandIn:
    role: Role
    threaded: str
    """The function that each thread runs. But for an orphan's, it takes `THREAD` first."""
    reorders: bool = False
    """Whether the threads' floating-point results are combined."""


class Sequential:
    """Makes each function on first use."""

    def __init__(self, outlines: Outlines) -> None:
        self._outlines, self._module, self._kinds = outlines, outlines.module, outlines.kinds
        self.helpers: dict[str, str] = {}
        """The sequential version of each function with directives."""
        self.stand_ins: dict[str, StandIn] = {}
        self.parents: dict[str, str] = {}
        """The function that each construct was cut out of."""

    def of_region(self, threaded: Function, owner: str) -> str:
        symbol = cloning.derived_symbol(self._module, owner, "parallel")
        self._make(
            self._outlines.of(threaded.symbol), symbol, owner, cloning.parameters(threaded)[1:]
        )
        self.stand_ins[symbol] = StandIn(Role.REGION, threaded.symbol)
        return symbol

    def of_helper(self, symbol: str) -> str:
        if symbol not in self.helpers:
            outline = self._outlines.of(symbol)
            self.helpers[symbol] = cloning.derived_symbol(self._module, symbol, "sequential")
            listed = cloning.parameters(outline.flow.function)
            self._make(outline, self.helpers[symbol], symbol, listed)
        return self.helpers[symbol]

    def _make(self, outline: Outline, symbol: str, owner: str, listed: list[str]) -> None:
        function = outline.flow.function
        helpers = {each: self._passing_team(each) for each in outline.helpers}
        code = {
            block: Block(block.label, [helpers.get(each, each) for each in block.instructions])
            for block in outline.flow.order
        }
        self._name_the_thread(list(code.values()))
        cut = {
            each: self._cut_out(outline, each, [code[b] for b in each.blocks], symbol, owner)
            for each in outline.constructs
            if each.needs_team
        }
        for construct, lines in cut.items():
            code[construct.entry].instructions = blocks.instructions(*lines)
            _enter_from_entry(construct, code[construct.exit])
        kept = blocks.pruned(list(code.values()))
        one_thread.replace_calls(kept, self._kinds)
        blocks.rename(kept, {THREAD: "0"})
        result = cloning.result_of(function)
        cloning.clone(self._module, function, symbol, [*listed, *_TEAM], kept, result, STANDS_IN)

    def _passing_team(self, old: Instruction) -> Instruction:
        call = Call.read(old.text, symbol := calls.callee(old)).without_attribute_group()
        arguments = *call.arguments, *_TEAM
        return Instruction(str(replace(call, symbol=self.of_helper(symbol), arguments=arguments)))

    def _name_the_thread(self, listed: list[Block]) -> None:
        asking = [
            each
            for block in listed
            for each in block.instructions
            if self._kinds.get(calls.callee(each)) is Kind.THREAD_NUMBER
        ]
        for block in listed:
            kept = (e for e in block.instructions if e not in asking and e.opcode[0] != "#")
            block.instructions = list(kept)
        blocks.rename(listed, {each.name: THREAD for each in asking})

    def _cut_out(
        self, outline: Outline, construct: Construct, code: list[Block], parent: str, owner: str
    ) -> list[str]:
        """Adds a construct's two functions, and returns the lines that take its place."""
        module, model = self._module, outline.flow.function
        privates = {each.name for each in construct.privates}

        def is_kept(each: Instruction) -> bool:
            return not (each.is_lifetime_marker and each.operands[-1].text in privates)

        own = [Block(each.label, list(filter(is_kept, each.instructions))) for each in code]
        entry = Block("%polly.construct", list(construct.privates))
        end = Block(construct.exit.label, blocks.instructions("ret void"))
        lines, first = self._copy_in(construct, entry, Namer(module, model))
        entry.instructions += blocks.instructions(f"br label {construct.entry.label}")
        body = blocks.pruned([entry, *own, end])
        inputs = _inputs(outline, body)
        listed = [*inputs.values(), *(parameter for parameter, _ in first)]
        given = [f"{syntax.fields(text)[0][0]} {name}" for name, text in inputs.items()]
        given += [*(argument for _, argument in first), *_TEAM]

        stem = "omp_for" if construct.is_loop else "omp_block"
        threaded = cloning.derived_symbol(module, owner, f"{stem}_threads")
        cloning.clone(module, model, threaded, [f"i32 {THREAD}", *listed], body)
        blocks.rename(body, {THREAD: "0"})
        symbol = cloning.derived_symbol(module, owner, stem)
        function = cloning.clone(module, model, symbol, [*listed, *_TEAM], body, marks=STANDS_IN)
        is_whole = construct.is_loop and one_thread.take_whole_loop(function, self._kinds)
        if not construct.is_loop:
            one_thread.replace_calls(function.blocks, self._kinds)
        blocks.commit(function)
        role = Role.LOOP if is_whole else Role.BLOCK
        self.stand_ins[symbol] = StandIn(role, threaded, construct.reorders)
        self.parents[symbol] = parent
        place = cloning.any_place(model, construct.blocks)
        call = f"call void {symbol}({', '.join(given)}){place}"
        return [*lines, call, f"br label {construct.exit.label}"]

    def _copy_in(
        self, construct: Construct, entry: Block, namer: Namer
    ) -> tuple[list[str], list[tuple[str, str]]]:
        """Gives each thread's variables their first values.

        Returns the caller's lines, and a parameter and an argument for each such variable.
        """
        lines, pairs = [], []
        for number, source in enumerate(v for v, is_set in construct.privates.items() if is_set):
            name = namer.after(source.result, f"%polly.first.{len(self.stand_ins)}.{number}")
            align = f"align {source.parts.options['align']}"
            if type_ := scalar_type(source):
                lines.append(f"{name} = load {type_}, ptr {source.name}, {align}")
                pairs.append((f"{type_} {name}", f"{type_} {name}"))
                copy = f"store {type_} {name}, ptr {source.name}, {align}"
            else:
                count = source.operands[0].integer or 0 if source.operands else 1
                size = self._module.layout.size(source.parts.detail) * count
                calls.declare(self._module, f"declare void {_MEMCPY}(ptr, ptr, i64, i1)")
                pairs.append((f"ptr {name}", f"ptr {source.name}"))
                ends = f"ptr {align} {source.name}, ptr {align} {name}"
                copy = f"call void {_MEMCPY}({ends}, i64 {size}, i1 false)"
            entry.instructions += blocks.instructions(copy)
        return lines, pairs


def _inputs(outline: Outline, body: list[Block]) -> dict[str, str]:
    """Returns a parameter for each value that some blocks use, and that comes from outside."""
    flow, found = outline.flow, {}
    code = [each for block in body for each in block.instructions]
    defined = {THREAD, *(each.name for each in code)}
    for name in (name for each in code for name in syntax.locals_in(each.text)):
        if name in flow.function.arguments and name not in defined:
            words = flow.function.arguments[name]
            promises = about_the_object(" ".join(words).replace(" (", "("))
            found[name] = " ".join([words[0], *promises, name])
        elif name in flow.definitions and name not in defined:
            found[name] = str(flow.definitions[name].result)
    return found


def _enter_from_entry(construct: Construct, exit_: Block) -> None:
    labels = {each.label for each in construct.blocks}

    def pairs(phi: Instruction) -> list[tuple[str, str]]:
        value = next(value for label, value in incoming(phi) if label in labels)
        return [
            *(each for each in incoming(phi) if each[0] not in labels),
            (construct.entry.label, value),
        ]

    edit_phis(exit_, pairs)
