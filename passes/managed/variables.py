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

from collections.abc import Mapping

from passes.ir import constants
from passes.ir.analysis.escapes import escape_sites
from passes.ir.analysis.signals import signal_handlers
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.ir.syntax import symbols_in
from passes.ir.variables import variable
from passes.managed.edits import (
    Edits,
    alignment_of,
    fresh_prefix,
    is_in_region,
    may_reach_kernels,
    statements,
)

_LOCAL_LINKAGES = frozenset({"internal", "private"})
_EXTERNAL_WORDS = frozenset({"common", "dso_local", "hidden", "protected"})
_OTHER_WORDS = frozenset({"unnamed_addr", "local_unnamed_addr"})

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
        if (moved := variable(module, symbol)) and not moved.is_local:
            others = (word for word in moved.words if word not in _EXTERNAL_WORDS)
            edits.redefined[symbol] = moved.with_words(["internal", *others])
    if lookups:
        edits.declare("ptr", "@polly_moveGlobal", "ptr, ptr, i64, i64")
        edits.add("@polly.locate", _LOCATE)
        for function in edits.functions:
            _Entry(function, lookups).rewrite()


def _movable(module: Module, ignore_linkage: bool) -> dict[str, tuple[int, int]]:
    """The size and alignment of each variable to move."""
    sites = escape_sites(module.functions.values())
    fixed = {name for text in module.globals.values() for name in symbols_in(text)}
    for function in module.functions.values():
        for instruction in function.instructions():
            fixed.update(constants.needed_as_constants(instruction))
    # A handler may be the first to use a variable, and moving that would call malloc.
    for symbol in signal_handlers(module):
        named = symbols_in(module.functions[symbol].body)
        fixed.update(name for name in named if not is_in_region(sites[name]))

    allowed = _LOCAL_LINKAGES | _OTHER_WORDS | (_EXTERNAL_WORDS if ignore_linkage else frozenset())
    found = {}
    for symbol in module.globals:
        each = None if symbol in fixed or _is_ours(symbol) else variable(module, symbol)
        if each is None or each.type is None or each.kind not in ("global", "constant"):
            continue
        if not allowed.issuperset(each.words) or not (each.is_local or ignore_linkage):
            continue
        if any(option[0] in ("section", "comdat") for option in each.fields[1:]):
            continue
        is_text_or_table = each.type.endswith(" x i8]") or "@" in each.text
        if each.kind == "constant" and is_text_or_table and not is_in_region(sites[symbol]):
            continue
        if may_reach_kernels(module.layout, each.type, sites[symbol]):
            found[symbol] = module.layout.size(each.type), alignment_of(each.fields[1:])
    return found


def _is_ours(symbol: str) -> bool:
    """Says whether a global is one of the descriptors that code generation has added."""
    stem, _, role = symbol.removeprefix("@kernel_").partition("_")
    is_role = role in ("", "name", "variants", "params") or role.startswith("sm_")
    return symbol.startswith(("@polly.", "@polly_")) or (stem.isdigit() and is_role)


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
        return constants.expanded(text, self._lookups, self._computed)
