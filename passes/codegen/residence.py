"""Edits the functions that keep data on the device, as `passes.residency.placement` has decided."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I1, I32, I64, PTR, VOID, IrType, IrValue
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.residency.effects import ANYTHING, Touch, Use
from passes.residency.placement import Placement

BROKEN_PROMISES = re.compile(r"\b(memory\([^)]*\)|nofree|nosync|speculatable)")
"""Attributes of a function that calls to the runtime make untrue."""

_POINTER_PROMISES = frozenset(
    ["captures", "readonly", "readnone", "writeonly", "nofree", "initializes", "dead_on_return"]
)
"""The runtime keeps a helper's pointers, and may write through any of them later."""

_LONGEST_INLINED = 500
"""In instructions. A short helper's wrapper gets a copy of it, since a second call would show."""

_LINKAGE = frozenset(
    [
        *("private", "internal", "linkonce_odr", "weak_odr", "dso_local", "dso_preemptable"),
        *("hidden", "protected", "dllexport"),
    ]
)


@dataclass(frozen=True)
class Residence:
    """How one function's code reaches its residence."""

    slot: str
    """Points to the PollyResidence pointer."""
    share: IrValue
    """polly_shareWithHost, behind a test for null."""
    exclusive: tuple[str, ...]
    """Its `noalias` arguments. LLVM lets a call change their memory only if they escape."""

    def announce(self, builder: ir.IRBuilder, start: IrValue, size: IrValue, use: Use) -> None:
        slot, *exclusive = (types.spelled("ptr", each) for each in (self.slot, *self.exclusive))
        builder.call(self.share, [slot, start, size, I32(int(use)), *exclusive])

    def lines(self, touch: Touch, name: str) -> list[str]:
        """The same as text. `name` is free for a value."""
        size, *others = touch.factors or ["-1"]
        lines = []
        for number, factor in enumerate(others):
            lines.append(f"  {name}.{number} = mul i64 {size}, {factor}")
            size = f"{name}.{number}"
        arguments = [f"ptr {self.slot}", f"ptr {touch.start or 'null'}", f"i64 {size}"]
        arguments += [f"i32 {int(touch.use)}", *(f"ptr {each}" for each in self.exclusive)]
        return [*lines, f"  {name} = call i1 {self.share.get_reference()}({', '.join(arguments)})"]


class Residences:
    def __init__(
        self, module: Module, additions: ir.Module, placements: Mapping[str, Placement]
    ) -> None:
        self._module, self._additions, self._placements = module, additions, placements
        text = str(module) if placements else ""
        suffixes = (f"resident{number or ''}" for number in itertools.count())
        self._suffix = next(each for each in suffixes if f".{each}" not in text)
        self._slot = f"%polly.{self._suffix}"
        self._next_node = max((int(each[1:]) for each in module.metadata), default=-1) + 1

    def of(self, function: Function) -> Residence | None:
        if function.symbol not in self._placements:
            return None
        exclusive = tuple(
            name
            for name, words in function.arguments.items()
            if "noalias" in words and syntax.leading_type(words) == "ptr"
        )
        return Residence(self._slot, self._share(len(exclusive)), exclusive)

    # The runtime's calls, behind a test for null. Each takes the slot first, and the `noalias`
    # arguments last.

    def _share(self, escaping: int) -> IrValue:
        def finish(builder: ir.IRBuilder, left: IrValue, *arguments: IrValue) -> IrValue:
            _, size, use = arguments
            is_whole = builder.icmp_signed("<", size, I64(0))
            is_write = builder.icmp_signed("==", use, I32(int(Use.WRITES)))
            return builder.select(builder.and_(is_whole, is_write), PTR(None), left)

        return self._tested("shareWithHost", [PTR, I64, I32], escaping, finish)

    def _tested(
        self,
        call: str,
        parameters: list[IrType],
        escaping: int,
        finish: Callable[..., IrValue] | None = None,
    ) -> IrValue:
        """Answers whether it made the call. `finish` may spell out what the residence becomes."""
        name = f"polly.{self._suffix}.{call}{escaping or ''}"
        if name in self._additions.globals:
            return self._additions.globals[name]
        signature = ir.FunctionType(I1, [PTR, *parameters, *[PTR] * escaping])
        function = ir.Function(self._additions, signature, name)
        function.linkage = "internal"
        for attribute in ("alwaysinline", "nounwind"):
            function.attributes.add(attribute)
        slot, *arguments = function.args[: 1 + len(parameters)]
        builder = ir.IRBuilder(function.append_basic_block())
        held = builder.load(slot, typ=PTR)
        with builder.if_then(builder.icmp_unsigned("!=", held, PTR(None))):
            for pointer in function.args[1 + len(parameters) :]:
                builder.asm(ir.FunctionType(VOID, [PTR]), "", "r", [pointer], side_effect=True)
            left = builder.call(self._rare_call(call, parameters), [held, *arguments])
            builder.store(finish(builder, left, *arguments) if finish else left, slot)
            builder.ret(I1(1))
        builder.ret(I1(0))
        return function

    def _rare_call(self, call: str, parameters: list[IrType]) -> IrValue:
        name = f"polly.{self._suffix}.{call}.rare"
        if name not in self._additions.globals:
            signature = ir.FunctionType(PTR, [PTR, *parameters])
            function = types.rare_function(self._additions, signature, name)
            builder = ir.IRBuilder(function.append_basic_block())
            builder.ret(types.call(builder, f"polly_{call}", PTR, function.args))
        return self._additions.globals[name]

    def _copy(self, call: Instruction, residence: Residence, name: str) -> list[Instruction]:
        """Once the runtime has made a copy, the program's own has no bytes left."""
        function = self._tested("copyInResidence", [PTR, PTR, I64], len(residence.exclusive))
        given = [f"ptr {self._slot}", *map(str, call.operands[:3])]
        given += [f"ptr {each}" for each in residence.exclusive]
        before, arguments, after = _around(call.text, call.parts.detail)
        listed = [" ".join(each) for each in syntax.fields(arguments)]
        listed[2] = f"i64 {name}.left"
        lines = [
            f"  {name} = call i1 {function.get_reference()}({', '.join(given)}){_place_of(call)}",
            f"  {name}.left = select i1 {name}, i64 0, {call.operands[2]}",
            f"{before}{call.parts.detail}({', '.join(listed)}){after}",
        ]
        return list(map(Instruction, lines))

    def announce(self) -> None:
        """Comes before the splice, which renames the values that regions leave."""
        for symbol, placement in self._placements.items():
            function = self._module.functions[symbol]
            residence, calls = self.of(function), set(placement.calls)
            assert residence
            names = (f"{self._slot}.at{number}" for number in itertools.count())
            for block in function.blocks:
                edited: list[Instruction] = []
                for each in block.instructions:
                    for touch in placement.touches.get(each, ()):
                        lines = residence.lines(touch, next(names))
                        edited += (Instruction(line + _place_of(each)) for line in lines)
                    if each in placement.copies:
                        edited += self._copy(each, residence, next(names))
                    else:
                        edited.append(self._redirected(each) if each in calls else each)
                block.instructions = edited

    def finish(self) -> None:
        for symbol, placement in self._placements.items():
            function = self._module.functions[symbol]
            attributes = self._module.attributes(function.header)
            self._module.set_attributes(function, BROKEN_PROMISES.sub("", attributes))
            if placement.is_helper:
                self._split(function)
            else:
                function.blocks[0].instructions[:0] = map(Instruction, self._opening())

    def _opening(self) -> list[str]:
        return [f"  {self._slot} = alloca ptr", f"  store ptr null, ptr {self._slot}"]

    # Helpers. The code moves to a function that takes the residence, and the name stays with a
    # wrapper that has one of its own, for all other callers.

    def _inner(self, symbol: str) -> str:
        is_quoted = symbol.endswith('"')
        return f'@"{symbol[2:-1] if is_quoted else symbol[1:]}.{self._suffix}"'

    def _with_slot(self, symbol: str, arguments: str) -> str:
        kept = [" ".join(_without(each, _POINTER_PROMISES)) for each in syntax.fields(arguments)]
        return f"{self._inner(symbol)}({', '.join([*kept, f'ptr {self._slot}'])})"

    def _redirected(self, call: Instruction) -> Instruction:
        before, arguments, after = _around(call.text, call.parts.detail)
        before = re.sub(r"(?<= )(tail|noalias) ", "", before)
        if BROKEN_PROMISES.search(self._module.attributes(after)):
            after = re.sub(r" #\d+", "", after, count=1)
        return Instruction(before + self._with_slot(call.parts.detail, arguments) + after)

    def _split(self, function: Function) -> None:
        header, residence = function.header, self.of(function)
        assert residence
        before, arguments, after = _around(header, function.symbol)
        result = _without(syntax.fields(before)[0][1:], _LINKAGE | {"noalias"})
        callee = " ".join([*result, self._with_slot(function.symbol, arguments)])
        rest = re.sub(rf" comdat(\(\${syntax.NAME}\))?", "", after)
        function.header = f"define internal {callee}{rest}"
        header, place = self._own_debug_information(header)
        value = "" if result[-1] == "void" else f"{self._slot}.result"
        is_short = sum(1 for _ in function.instructions()) <= _LONGEST_INLINED
        body = [
            *self._opening(),
            f"  {value}{' = ' * bool(value)}call {callee}{' alwaysinline' * is_short}{place}",
            *(line + place for line in residence.lines(ANYTHING, f"{self._slot}.ended")),
            f"  ret {result[-1]} {value}",
        ]
        self._module.append("\n".join([header, *body, "}"]))

    def _own_debug_information(self, header: str) -> tuple[str, str]:
        """The wrapper's header and its calls' location. Two functions cannot share a subprogram."""
        attached = re.search(r" !dbg (!\d+)", header)
        if not attached:
            return header, ""
        subprogram, location = f"!{self._next_node}", f"!{self._next_node + 1}"
        self._next_node += 2
        text = re.sub(r", retainedNodes: !\d+", "", self._module.metadata[attached[1]])
        line = re.search(r", line: (\d+)", text)
        self._module.append(f"{subprogram} = {text}")
        self._module.append(
            f"{location} = !DILocation(line: {line[1] if line else 0}, scope: {subprogram})"
        )
        return header.replace(attached[0], f" !dbg {subprogram}"), f", !dbg {location}"


def _around(text: str, symbol: str) -> tuple[str, str, str]:
    """Splits `before @symbol(arguments) after`."""
    start = text.index(symbol + "(")
    listed = syntax.fields(text[start + len(symbol) :])[0][0]
    return text[:start], listed[1:-1], text[start + len(symbol) + len(listed) :]


def _without(words: Sequence[str], attributes: frozenset[str]) -> list[str]:
    """Drops some attributes, with their bracketed values."""
    return [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if word not in attributes and not (previous in attributes and word[0] == "(")
    ]


def _place_of(instruction: Instruction) -> str:
    found = re.search(r", !dbg !\d+", instruction.text)
    return found[0] if found else ""
