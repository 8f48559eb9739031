"""Chooses the functions that keep data on the device, and where each announces its accesses.

A *site* is a region, or a call of a helper that leads to one. A function keeps a residence if data
can last from one site to another, and its helpers share it. Everything else that such a function
does while the residence may hold data is announced first. See docs/residency.md.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from passes.ir import syntax
from passes.ir.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.residency.effects import ANYTHING, Effects, Program, Touch, is_replaceable
from passes.scop.regions import Region

_CALLEE = re.compile(rf"@{syntax.NAME}(?=\()")
_TIED_TO_ITS_FRAME = re.compile(
    r"\bmusttail |@llvm\.(returnaddress|addressofreturnaddress|frameaddress|localescape|coro\.)"
)
_UNUSUAL_HEADER = re.compile(
    r"\.\.\.\)| (byval|inalloca|preallocated)\("
    r"| (swift\w+|prefix|prologue|gc|available_externally) "
)


@dataclass
class Placement:
    """For one function."""

    is_helper: bool
    """Whether its residence is its caller's."""
    touches: dict[Instruction, list[Touch]] = field(default_factory=dict)
    """What to announce before each instruction."""
    calls: list[Instruction] = field(default_factory=list)
    """Those that pass the residence on."""
    copies: set[Instruction] = field(default_factory=set)
    """The calls of `memcpy` that the runtime makes instead, while it holds data."""
    gains: bool = False
    """Whether a site may find data on the device."""


def place(module: Module, regions: Sequence[Region]) -> dict[str, Placement]:
    """The regions may be of another reading of the module's functions."""
    entries: dict[str, set[str]] = {}
    inside: dict[str, set[str]] = {}
    for region in regions:
        symbol = region.flow.function.symbol
        entries.setdefault(symbol, set()).add(region.entry.label)
        inside.setdefault(symbol, set()).update(block.label for block in region.blocks)
    program = Program(module, inside)
    candidates, helpers = _leading_to(module, entries)

    def placed(symbol: str, is_helper: bool) -> Placement:
        blocks = entries.get(symbol, set()), inside.get(symbol, set())
        return _Placer(program.effects(symbol), helpers, *blocks).run(is_helper)

    owners = {symbol: placed(symbol, False) for symbol in candidates}
    result = {symbol: each for symbol, each in owners.items() if each.gains}
    pending = list(result.values())
    while pending:
        for symbol in (call.parts.detail for call in pending.pop().calls):
            if symbol not in result or not result[symbol].is_helper:
                result[symbol] = placed(symbol, True)
                pending.append(result[symbol])
    return result


def _leading_to(
    module: Module, with_regions: Mapping[str, object]
) -> tuple[list[str], dict[str, Function]]:
    """The functions that have sites, and those of them that can be helpers."""
    callees = {s: set(_CALLEE.findall(each.body)) for s, each in module.functions.items()}
    callers: dict[str, list[str]] = {}
    for symbol, called in callees.items():
        for each in called:
            callers.setdefault(each, []).append(symbol)
    jumped_into = set(re.findall(rf"blockaddress\((@{syntax.NAME})", str(module)))
    found: list[str] = []
    helpers: dict[str, Function] = {}
    pending, seen = list(with_regions), set(with_regions)
    while pending:
        function = module.functions[symbol := pending.pop(0)]
        declared = (module.declarations.get(each, "") for each in callees[symbol])
        is_foreign = function.header.startswith("define available_externally")
        if is_foreign or any("returns_twice" in module.attributes(line) for line in declared):
            continue
        found.append(symbol)
        if _can_be_split(module, function) and symbol not in jumped_into:
            helpers[symbol] = function
            pending += [each for each in callers.get(symbol, ()) if each not in seen]
            seen.update(pending)
    return found, helpers


def _can_be_split(module: Module, function: Function) -> bool:
    return not (
        is_replaceable(function.header)
        or _UNUSUAL_HEADER.search(function.header)
        or _TIED_TO_ITS_FRAME.search(function.body)
        or {"naked", "returns_twice"} & {*module.attributes(function.header).split()}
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
        self, effects: Effects, helpers: Mapping[str, Function], entries: set[str], inside: set[str]
    ) -> None:
        self._effects, self._flow = effects, effects.flow
        self._entries = entries
        self._calls = {
            each: block
            for each, block in self._flow.block_of.items()
            if each.opcode in ("call", "invoke")
            and block.label not in inside
            and each.parts.detail in helpers
            and _matches(each, helpers[each.parts.detail])
        }
        self._special = {*self._calls.values()}
        self._special |= {self._flow.by_label[label] for label in entries | inside}
        self._covered = {self._flow.by_label[label] for label in inside}
        self._hoisted: dict[Block, list[Loop]] = {}
        for loop in self._plain_loops(self._flow.loops):
            self._covered |= loop.blocks
            for block in self._ways_in(loop):
                self._hoisted.setdefault(block, []).append(loop)

    def _ways_in(self, loop: Loop) -> list[Block]:
        return [each for each in self._flow.predecessors[loop.header] if each not in loop.blocks]

    def _plain_loops(self, loops: list[Loop]) -> Iterator[Loop]:
        """The outermost without a site. They are announced beforehand, and keep their speed."""
        for loop in loops:
            if self._special.isdisjoint(loop.blocks) and all(
                block.terminator.opcode in ("br", "switch")
                and block.label not in self._entries
                and block not in self._covered
                for block in self._ways_in(loop)
            ):
                yield loop
            else:
                yield from self._plain_loops(loop.children)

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
        return result

    def _walk(self, block: Block, may_hold: bool, result: Placement) -> bool:
        """Answers whether the block may end with data on the device."""
        for each in block.instructions if block not in self._covered else ():
            if each in self._calls:
                result.gains |= may_hold
                may_hold = True
            elif may_hold and self._effects.is_large_copy(each):
                result.copies.add(each)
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
