"""Finds the calls that would keep a loop on the CPU even after they were inlined.

Inlining them gains nothing, and in ordinary programs it would take most of the compiler's time.
"""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from passes.ir import syntax
from passes.ir.cfg import reverse_postorder
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module

_DEEPEST = 16
_CALLEE = re.compile(rf"(@{syntax.NAME})\(")
_CONSTANT = re.compile(r" (-?\d[^ ,)]*|true|false|null)[,)]")
_MAY_VANISH = re.compile(
    r"@(llvm\.|mem(cpy|move|set)\b|(sincos|frexp|modf)f?\b|_Z[nd]|NRT_|_Fortran)|alloc|free"
)
"""Functions that take pointers, and that a clean-up or the analysis may still see through."""

_found: WeakKeyDictionary[Module, dict[tuple[str, bool], str | None]] = WeakKeyDictionary()


def outside_call(
    module: Module, call: Instruction, may_fold: bool = False, depth: int = 0
) -> str | None:
    """A function from another file, with a pointer argument, that an instruction leads to.

    Where inlining `may_fold` branches, only one on every way to a return counts.
    """
    callee = _CALLEE.search(call.text) if call.opcode in ("call", "invoke") else None
    if not callee or depth > _DEEPEST:
        return None
    symbol, arguments = callee[1], call.text[callee.end() :]
    if (function := module.functions.get(symbol)) is None:
        return symbol if "ptr " in arguments and not _MAY_VANISH.search(symbol) else None
    is_plain = not re.search(r"\b(inlinehint|alwaysinline)\b", module.attributes(function.header))
    key = symbol, may_fold or not is_plain or bool(_CONSTANT.search(arguments))
    known = _found.setdefault(module, {})
    if key not in known:
        known[key] = None
        known[key] = _search(module, function, key[1], depth)
    return known[key]


def _search(module: Module, function: Function, may_fold: bool, depth: int) -> str | None:
    blocks = Function(function.header, function.body).blocks
    by_label = {block.label: block for block in blocks}
    successors = {b: [by_label[each] for each in b.terminator.targets] for b in blocks}
    returning: set[Block] = set()
    for block in reversed(reverse_postorder(blocks[0], successors.__getitem__) * 2):
        if block.terminator.opcode == "ret" or not returning.isdisjoint(successors[block]):
            returning.add(block)
    calls = {
        block: symbol
        for block in filter(returning.__contains__, blocks)
        for each in block.instructions
        if (symbol := outside_call(module, each, may_fold, depth + 1))
    }
    if may_fold or "!prof" in function.body:
        free = reverse_postorder(blocks[0], lambda b: () if b in calls else successors[b])
        if any(block.terminator.opcode == "ret" and block not in calls for block in free):
            return None
    return next(iter(calls.values()), None)
