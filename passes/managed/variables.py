"""Moves global variables to managed memory.

A variable moves when a function that uses it is first entered, so the order of constructors does
not matter. Each such function looks up the new address on entry:

    store double 1.0, ptr getelementptr (i8, ptr @A, i64 8)

becomes

    %a = call ptr @polly.locate(ptr @polly.moved.0, ptr @A, i64 800, i64 16)
    %b = getelementptr i8, ptr %a, i64 8
    ...
    store double 1.0, ptr %b
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.ir.syntax import NAME
from passes.managed.edits import (
    Edits,
    address_uses,
    alignment_of,
    fresh_prefix,
    may_reach_kernels,
    statements,
    symbols_in,
    type_position,
)
from passes.managed.reach import signal_handlers

_LOCAL_LINKAGES = frozenset({"internal", "private"})
_EXTERNAL_WORDS = frozenset({"common", "dso_local", "hidden", "protected"})
_OTHER_WORDS = frozenset({"global", "constant", "unnamed_addr", "local_unnamed_addr"})
_DESCRIPTOR = re.compile(r"@(polly[._]|kernel_\d+(_name|_sm_\d+|_variants|_params)?$)")
_TOKEN = re.compile(rf'[%@]{NAME}|"[^"]*"|[()\[\]{{}}<>]')
_EXPRESSION = re.compile(
    r"\b(getelementptr|bitcast|ptrtoint|ptrtoaddr|inttoptr|addrspacecast|trunc|add|sub|xor)"
    r"((?: inbounds| nusw| nuw| nsw)*)(?: inrange\([^()]*\))? $"
)

_LOCATE = """define internal ptr @polly.locate(ptr %slot, ptr %original, i64 %bytes, i64 %align) {
  %known = load atomic ptr, ptr %slot acquire, align 8
  %first = icmp eq ptr %known, null
  br i1 %first, label %move, label %done
move:
  %moved = call ptr @polly_moveGlobal(ptr %slot, ptr %original, i64 %bytes, i64 %align) cold
  ret ptr %moved
done:
  ret ptr %known
}"""


def move_globals(edits: Edits, *, ignore_linkage: bool) -> None:
    module = edits.module
    lookups = {}
    for symbol, (size, alignment) in _movable(module, ignore_linkage).items():
        slot = edits.fresh("moved")
        edits.add(slot, f"{slot} = internal global ptr null, align 8")
        lookups[symbol] = (
            f"call ptr @polly.locate(ptr {slot}, ptr {symbol}, i64 {size}, i64 {alignment})"
        )
        # Another file would see only the old place. This way it fails to link.
        definition = module.globals[symbol]
        if definition.partition(" ")[0] not in _LOCAL_LINKAGES:
            rest = re.sub(rf"^(({'|'.join(_EXTERNAL_WORDS)}) )*", "", definition)
            edits.redefined[symbol] = f"internal {rest}"
    if lookups:
        edits.declare("ptr", "@polly_moveGlobal", "ptr, ptr, i64, i64")
        edits.add("@polly.locate", _LOCATE)
        for function in edits.functions:
            _Entry(function, lookups).rewrite()


def _movable(module: Module, ignore_linkage: bool) -> dict[str, tuple[int, int]]:
    """The size and alignment of each variable to move."""
    uses = address_uses(module.functions.values())
    fixed = {name for text in module.globals.values() for name in symbols_in(text)}
    for function in module.functions.values():
        for each in function.instructions():
            fixed.update(_needed_as_constants(each))
    # A handler may be the first to use a variable, and moving that would call malloc.
    for symbol in signal_handlers(module):
        fixed.update(n for n in symbols_in(module.functions[symbol].body) if not uses[n].in_region)

    allowed = _LOCAL_LINKAGES | _OTHER_WORDS | (_EXTERNAL_WORDS if ignore_linkage else frozenset())
    found = {}
    for symbol, definition in module.globals.items():
        if symbol in fixed or _DESCRIPTOR.match(symbol):
            continue
        fields = syntax.fields(definition)
        position = type_position(fields[0])
        words, type_ = set(fields[0][:position]), fields[0][position]
        is_local = not words.isdisjoint(_LOCAL_LINKAGES)
        if not words <= allowed or not (is_local or ignore_linkage):
            continue
        if any(each[0] in ("section", "comdat") for each in fields[1:]):
            continue
        is_text_or_table = type_.endswith(" x i8]") or "@" in definition
        if "constant" in words and is_text_or_table and not uses[symbol].in_region:
            continue
        if may_reach_kernels(module.layout, type_, uses[symbol]):
            found[symbol] = module.layout.size(type_), alignment_of(fields[1:])
    return found


def _needed_as_constants(instruction: Instruction) -> Iterator[str]:
    """Globals that are part of a constant aggregate, or of something else that must be constant."""
    text = instruction.text
    if "@" not in text or instruction.opcode.startswith("#"):
        return
    if instruction.opcode == "landingpad" or re.search(r" asm |splat \(|@llvm\.eh\.", text):
        yield from symbols_in(text)
    depth = -(instruction.opcode == "phi")
    for token in _TOKEN.findall(text):
        depth += (token in "[{<") - (token in "]}>")
        if depth > 0 and token[0] == "@":
            yield token


class _Entry:
    """What one function computes on entry: new addresses, and the constants made from them."""

    def __init__(self, function: Function, lookups: Mapping[str, str]) -> None:
        self._function, self._lookups = function, lookups
        self._prefix = fresh_prefix(function, "global")
        self._names: dict[str, str] = {}

    def rewrite(self) -> None:
        for block in self._function.blocks:
            for number, each in enumerate(block.instructions):
                is_debug = each.opcode.startswith("#")
                if not is_debug and any(name in self._lookups for name in symbols_in(each.text)):
                    block.instructions[number] = Instruction(self._replaced(each.text))
        self._function.blocks[0].instructions[:0] = statements(
            *(f"{name} = {value}" for value, name in self._names.items())
        )

    def _computed(self, value: str) -> str:
        return self._names.setdefault(value, f"{self._prefix}{len(self._names)}")

    def _replaced(self, text: str) -> str:
        pieces, end = [""], 0  # the text so far, cut at each parenthesis that is still open
        for token in _TOKEN.finditer(text):
            word = token[0]
            pieces[-1] += text[end : token.start()]
            end = token.end()
            if word == "(":
                pieces.append("")
            elif word == ")":
                inside = pieces.pop()
                pieces[-1] = self._closed(pieces[-1], inside)
            else:
                pieces[-1] += self._computed(self._lookups[word]) if word in self._lookups else word
        return pieces[0] + text[end:]

    def _closed(self, before: str, inside: str) -> str:
        expression = _EXPRESSION.search(before)
        if not expression or self._prefix not in inside:
            return f"{before}({inside})"
        if expression[1] in ("add", "sub", "xor"):
            left, right = syntax.fields(inside)
            inside = f"{' '.join(left)}, {' '.join(right[1:])}"
        name = self._computed(f"{expression[1]}{expression[2]} {inside}")
        return before[: expression.start()] + name
