"""Finds the calls that would keep a loop on the CPU however much were inlined.

Inlining into such a loop gains nothing, and in ordinary programs it would take most of the
compiler's time.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from passes.ir import llvm, syntax
from passes.ir.analysis import hints, linkage
from passes.ir.analysis.cfg import ControlFlow, Loop, has_loop, reverse_postorder
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module, outline

STANDS_IN = '"polly.openmp"'
"""The attribute of the sequential version of what OpenMP's threads run."""
_DEEPEST = 16
_LARGEST_HELPER = 400
"""A helper may have so many lines of IR."""
_LARGEST_BODY = 12_000
"""A helper up to this size is inlined too, if it may be the body of an independent loop."""
_LARGEST_INTERPOSABLE = 100
"""Clang inlines a helper this small itself, although another library could replace it."""
_MOST_NESTS = 6
_LINEAR = frozenset(["getelementptr", "add", "sub", "mul", "shl", "sext", "zext"])
_CALL = re.compile(rf" (?:call|invoke) ([^@\n]*)(@{syntax.NAME})\((.*)")
_CONSTANT = re.compile(r" (-?\d[^ ,)]*|true|false|null)[,)]")
_MAY_VANISH = re.compile(r"@(llvm\.|mem(cpy|move|set)\b|(sincos|frexp|modf)f?\b|NRT_|_Fortran)")
"""Functions that take pointers, and that a clean-up or the analysis may still see through."""


@dataclass(frozen=True)
class Blocker:
    """A function that is called, and that stays a call."""

    symbol: str
    why: str | None = None
    """Why it is not inlined, in the programmer's words, if the module defines it."""


@dataclass(frozen=True)
class Callee:
    """What inlining a call, and then the calls that it brings, would leave."""

    blocker: Blocker | None = None
    may_block: bool = False
    """Whether there is one behind a branch that inlining may fold."""

    @property
    def is_clean(self) -> bool:
        return not (self.blocker or self.may_block)


_found: WeakKeyDictionary[Module, dict[tuple[str, bool], Callee]] = WeakKeyDictionary()


def callee(module: Module, flow: ControlFlow, call: Instruction) -> Callee:
    """Takes any instruction."""
    found = _CALL.search(call.text)
    if found is None:
        return Callee()
    return _callee(module, flow.function, found, False, 0, _is_large_body(module, flow, call))


def _is_large_body(module: Module, flow: ControlFlow, call: Instruction) -> bool:
    function = module.functions.get(call.callee)
    return function is not None and function.size > _LARGEST_HELPER and _takes_part(flow, call)


def _callee(
    module: Module,
    caller: Function,
    call: re.Match[str],
    may_fold: bool,
    depth: int,
    is_given_part: bool = False,
) -> Callee:
    """Where inlining `may_fold` branches, only a blocker on every way to a return counts."""
    result, symbol, arguments = call.groups()
    if hints.of_symbol(symbol):
        return Callee()
    if (function := module.functions.get(symbol)) is None:
        may_be_mathematical = not ("ptr " in arguments or arguments[0] == ")" or "void " in result)
        return Callee(None if may_be_mathematical or _MAY_VANISH.match(symbol) else Blocker(symbol))
    # LLVM has already tried the `alwaysinline` calls of the outermost function, but not of others.
    of_call = module.attributes(arguments)
    of_call = of_call.replace("alwaysinline", "") if depth else of_call
    if why := _obstacle(module, caller, function, of_call, is_given_part):
        return Callee(Blocker(symbol, why))
    if depth > _DEEPEST:
        return Callee()
    is_plain = not re.search(r"\b(inlinehint|alwaysinline)\b", module.attributes(function.header))
    key = symbol, may_fold or not is_plain or bool(_CONSTANT.search(arguments))
    known = _found.setdefault(module, {})
    if key not in known:
        known[key] = Callee(Blocker(symbol, "it is recursive"))
        known[key] = _search(module, function, key[1], depth)
    return known[key]


def _search(module: Module, function: Function, may_fold: bool, depth: int) -> Callee:
    texts, successors = outline(function.body, unwinding=False)
    entry = next(iter(texts))
    order = reverse_postorder(entry, successors.__getitem__)
    returns = {label for label in order if "\n  ret " in texts[label]}
    returning = set(returns)
    for label in reversed(order * 2):
        if not returning.isdisjoint(successors[label]):
            returning.add(label)
    blocked: set[str] = set()
    is_clean = True
    for label in filter(returning.__contains__, order):
        for call in _CALL.finditer(texts[label]):
            inner = _callee(module, function, call, may_fold, depth + 1)
            is_clean &= inner.is_clean
            if inner.blocker:
                blocked.add(label)
                free = reverse_postorder(entry, lambda b: () if b in blocked else successors[b])
                is_certain = returns.intersection(free) <= blocked
                if is_certain or not (may_fold or "!prof" in function.body):
                    return inner
                break
    return Callee(may_block=not is_clean)


def _is_small_enough(function: Function, is_given_part: bool) -> bool:
    """A large helper with loops of its own usually has regions of its own, and is left alone."""
    return function.size <= _LARGEST_HELPER or (
        function.size <= _LARGEST_BODY and (is_given_part or not has_loop(function))
    )


def _takes_part(flow: ControlFlow, call: Instruction) -> bool:
    """Says whether a call in a loop is given a part of an array that moves with that loop."""
    loop = flow.loop_of.get(flow.block_of[call])
    if loop is None or call.callee[:1] != "@":
        return False
    sources = (flow.definitions.get(each.text) for each in call.operands if each.type == "ptr")
    pending = [each for each in sources if each and each.opcode == "getelementptr"]
    seen = set(pending)
    while pending:
        if (each := pending.pop()).opcode == "phi":
            if each.parts.type != "ptr" and flow.block_of[each] is loop.header:
                return True
        elif each.opcode in _LINEAR:
            found = {flow.definitions.get(operand.text) for operand in each.operands} - seen
            pending += filter(None, found)
            seen.update(filter(None, found))
    return False


def _obstacle(
    module: Module, caller: Function, function: Function, of_call: str, is_given_part: bool
) -> str | None:
    attributes = module.attributes(function.header)
    words = {*attributes.split(), *of_call.split()}
    if function.symbol + "(" in function.body or function.symbol == caller.symbol:
        return "it is recursive"
    if STANDS_IN in words:
        return "it has OpenMP's loops, which are offloaded one by one"
    # Clang marks every function noinline at -O0; only otherwise is it the programmer's word.
    if words & {"naked", "returns_twice"} or ("noinline" in words and "optnone" not in words):
        return "its attributes forbid that"
    if linkage.is_weak(function.header):
        return "it is weak, so the linker may replace it"
    if linkage.is_interposable(module, function.header) and "alwaysinline" not in words:
        is_small = function.size <= _LARGEST_INTERPOSABLE and "optnone" not in words
        if not is_small or "SemanticInterposition" in module.flags:
            return (
                "another library may replace it; make it static, or pass "
                "-fno-semantic-interposition"
            )
    if "alwaysinline" in of_call.split():
        return "LLVM cannot inline it"
    if llvm.target_attributes(attributes) != llvm.target_attributes(
        module.attributes(caller.header)
    ):
        return "it is compiled for other processor features"
    if not _is_small_enough(function, is_given_part) and "alwaysinline" not in words:
        return "it is too large; __attribute__((always_inline)) overrides that"
    return None


def is_inlinable(module: Module, flow: ControlFlow, function: Function, call: Instruction) -> bool:
    given = module.attributes(call.text), _is_large_body(module, flow, call)
    return _obstacle(module, flow.function, function, *given) is None


def is_large(function: Function) -> bool:
    """Such a helper is worth inlining only where that leaves no other call in a loop."""
    return function.size > _LARGEST_HELPER


def drives_many_nests(module: Module, loop: Loop) -> bool:
    """Says whether a loop calls so many nests that each is better left in its helper.

    No kernel would span them, and each call would get another copy of its helper's kernels.
    """
    calls = (e for b in loop.blocks for e in b.instructions if e.opcode in ("call", "invoke"))
    callees = filter(None, (module.functions.get(each.callee) for each in calls))
    loops = (ControlFlow(each).loops for each in callees if has_loop(each))
    return sum(any(inner.children for inner in each) for each in loops) > _MOST_NESTS
