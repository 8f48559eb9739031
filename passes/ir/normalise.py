"""Brings functions into the form that the analysis reads, with LLVM's own passes.

Afterwards local variables are SSA values, small helpers called from loops are inlined, every
loop has a preheader and one latch, and every value and block has a name.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import llvmlite.binding as binding

from passes.ir import abstractions, counters, llvm, pairs, syntax
from passes.ir.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.ir.opaque import outside_call

SKIP = '"polly.skip.fn"'
"""The attribute of a function whose own loops are to be left alone."""
_INLINE_ROUNDS = 8
_LARGEST_HELPER = 400
"""In lines of IR before any clean-up."""
_LARGEST_ACCESSOR = 40
_GROWTH_PER_FUNCTION = 10_000
_CLEAN_UP = ("sroa", "simplify_cfg", "sroa", "loop_simplify", "instruction_namer")
_COMBINE = (
    *("instruction_combine", "sroa", "jump_threading", "simplify_cfg") * 2,
    *("instruction_combine", "aggressive_dce"),
)
_REPLACEABLE = re.compile(r"define (weak|linkonce|extern_weak|common) ")
_MARKED_CALL = re.compile(rf"(@{syntax.NAME})\(.*\) alwaysinline")
_POINTER_CAST = re.compile(
    rf"^  (%{syntax.NAME}) = bitcast ptr ([%@]{syntax.NAME}) to ptr(?:, !.*)?\n", re.MULTILINE
)


def functions_with_loops(module: Module) -> list[str]:
    return [
        symbol
        for symbol, function in module.functions.items()
        if not function.header.startswith("define available_externally")
        and SKIP not in module.attributes(function.header)
        and _has_loop(function)
    ]


def normalise(text: str, symbols: Collection[str]) -> Module:
    """The module with the named functions normalised. The others stay as they are."""
    module = Module(text)
    unoptimised = {}
    for symbol in symbols:
        attributes = module.attributes(module.functions[symbol].header)
        if "optnone" in attributes.split():
            unoptimised[symbol] = attributes
            module.set_attributes(module.functions[symbol], attributes.replace("optnone", ""))
    budgets = dict.fromkeys(symbols, _GROWTH_PER_FUNCTION)
    marked = list(symbols)
    for _ in range(_INLINE_ROUNDS):
        marked = [symbol for symbol in marked if _mark_calls(module, symbol, budgets)]
        if not marked:
            break
        module = inline(module)
    module = _dissolve(run_on(module, symbols, _CLEAN_UP), symbols, budgets)
    for symbol in filter(module.functions.__contains__, symbols):
        _drop_pointer_casts(module.functions[symbol])
    for symbol, attributes in unoptimised.items():
        if symbol in module.functions:
            module.set_attributes(module.functions[symbol], attributes)
    return module


def tidied(module: Module, symbols: Collection[str]) -> Module:
    """The same without any inlining. It leaves `optnone` functions as they are."""
    return run_on(module, symbols, _CLEAN_UP)


def _dissolve(module: Module, symbols: Collection[str], budgets: dict[str, int]) -> Module:
    """Takes apart the iterators, closures, tuples and descriptors that loops depend on."""
    combined: set[str] = set()
    for _ in range(2 * _INLINE_ROUNDS):
        inlining, combining = [], []
        for symbol in filter(module.functions.__contains__, symbols):
            flow = ControlFlow(module.functions[symbol])
            feeding = abstractions.feeding_loops(flow)
            if (
                abstractions.straighten_single_trips(flow)
                or abstractions.localise_arguments(flow)
                or _mark_calls(module, symbol, budgets, feeding)
            ):
                inlining.append(symbol)
            elif symbol not in combined and (
                abstractions.has_residue(flow, feeding) or pairs.has_pairs(flow)
            ):
                pairs.split_pairs(flow)
                combining.append(symbol)
        if not (symbols := inlining + combining):
            break
        if inlining:
            passes: dict[str, Sequence[str]] = dict.fromkeys(inlining, _CLEAN_UP)
            module = inline(module, passes | dict.fromkeys(combining, _COMBINE + _CLEAN_UP))
        else:
            module = run_on(module, combining, _COMBINE + _CLEAN_UP)
        combined = combined.difference(inlining).union(combining)
        for symbol in filter(module.functions.__contains__, combining):
            counters.simplify(ControlFlow(module.functions[symbol]))
    return module


def _mark_calls(
    module: Module, symbol: str, budgets: dict[str, int], feeding: Collection[Instruction] = ()
) -> bool:
    """Marks as `alwaysinline` the calls to small helpers in loops, and to those that feed them."""
    function = module.functions.get(symbol)
    if function is None or not any(
        callee in module.functions for callee in re.findall(rf"@{syntax.NAME}(?=\()", function.body)
    ):
        return False
    flow = ControlFlow(function)
    marked = False
    for block in flow.order:
        for position, call in enumerate(block.instructions):
            is_in_loop = block in flow.loop_of
            if call.opcode not in ("call", "invoke") or not (is_in_loop or call in feeding):
                continue
            callee = module.functions.get(call.parts.detail)
            if callee is None or inlining_obstacle(module, function, callee, call):
                continue
            if is_in_loop and outside_call(module, call):
                continue
            if not is_in_loop and not _is_adapter(module, callee):
                continue
            if _size(callee) <= budgets[symbol]:
                budgets[symbol] -= _size(callee)
                block.instructions[position] = with_always_inline(call)
                marked = True
    return marked


def _is_adapter(module: Module, callee: Function) -> bool:
    """Whether a function has no loop, and is meant to be inlined."""
    is_meant = bool({"inlinehint", "alwaysinline"} & {*module.attributes(callee.header).split()})
    return (is_meant or _size(callee) <= _LARGEST_ACCESSOR) and not _has_loop(callee)


def _has_loop(function: Function) -> bool:
    return "label" in function.body and bool(
        ControlFlow(Function(function.header, function.body)).loops
    )


def inlining_obstacle(
    module: Module, caller: Function, callee: Function, call: Instruction
) -> str | None:
    """Why a call is not inlined, in the programmer's words."""
    attributes = module.attributes(callee.header)
    words = {*attributes.split(), *module.attributes(call.text).split()}
    if callee.symbol + "(" in callee.body or callee.symbol == caller.symbol:
        return "it is recursive"
    # Clang marks every function noinline at -O0; only otherwise is it the programmer's word.
    if words & {"naked", "returns_twice"} or ("noinline" in words and "optnone" not in words):
        return "its attributes forbid that"
    if _REPLACEABLE.match(callee.header):
        return "it is weak, so the linker may replace it"
    if "alwaysinline" in module.attributes(call.text).split():
        return "LLVM cannot inline it"
    if llvm.target_attributes(attributes) != llvm.target_attributes(
        module.attributes(caller.header)
    ):
        return "it is compiled for other processor features"
    if _size(callee) > _LARGEST_HELPER and "alwaysinline" not in words:
        return "it is too large; __attribute__((always_inline)) overrides that"
    return None


def _size(function: Function) -> int:
    return function.body.count("\n") - function.body.count("#dbg_")


def with_always_inline(call: Instruction) -> Instruction:
    start = call.text.index(call.parts.detail + "(") + len(call.parts.detail)
    end = start + len(syntax.fields(call.text[start:])[0][0])
    return Instruction(f"{call.text[:end]} alwaysinline{call.text[end:]}")


def inline(module: Module, then: Mapping[str, Sequence[str]] | None = None) -> Module:
    """Inlines the marked calls, and `then` runs some passes on each of some functions."""
    # A `return` out of a scope leaves the result unset on other paths. Once inlined into a loop,
    # it would seem to last from one iteration to the next.
    callers = (text for text in map(str, module.functions.values()) if "alwaysinline" in text)
    marked = {symbol for text in callers for symbol in _MARKED_CALL.findall(text)}
    scoped = [s for s, each in module.functions.items() if s in marked and "switch " in each.body]
    parsed, definitions = _parsed(module)
    machine = _any_machine(module)
    for symbol in scoped:
        run_on_function(definitions[symbol], ["sroa"], machine)
    manager = binding.create_new_module_pass_manager()
    manager.add_always_inliner_pass()
    llvm.run_passes(manager, parsed, llvm.pass_builder(machine, 0))
    remaining = {each for each in parsed.functions if not each.is_declaration}
    for symbol, passes in (then or {}).items():
        if definitions[symbol] in remaining:
            run_on_function(definitions[symbol], passes, machine)
    return Module(str(parsed))


def run_on(module: Module, symbols: Collection[str], passes: Sequence[str]) -> Module:
    if not symbols:
        return module
    parsed, definitions = _parsed(module)
    machine = _any_machine(module)
    for symbol in filter(definitions.__contains__, symbols):
        run_on_function(definitions[symbol], passes, machine)
    return Module(str(parsed))


def _parsed(module: Module) -> tuple[llvm.ModuleRef, dict[str, Any]]:
    """LLVM's reading, with its definitions by symbol. On a large module this is the slow step."""
    parsed = llvm.reparse(str(module))
    definitions = (each for each in parsed.functions if not each.is_declaration)
    return parsed, dict(zip(module.functions, definitions, strict=True))


def run_on_function(function: Any, passes: Sequence[str], machine: llvm.TargetMachine) -> None:
    manager = binding.create_new_function_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    llvm.run_passes(manager, function, llvm.pass_builder(machine, 0))


def _drop_pointer_casts(function: Function) -> None:
    """IR that was written with typed pointers is left with casts from `ptr` to `ptr`."""
    sources = dict(_POINTER_CAST.findall(function.body))
    for name, source in sources.items():
        seen = {name}
        while source in sources and source not in seen:
            seen.add(source)
            source = sources[source]
        sources[name] = source
    if sources:
        function.edit(lambda body: syntax.rename_locals(_POINTER_CAST.sub("", body), sources))


def _any_machine(module: Module) -> llvm.TargetMachine:
    """These passes need a machine, but only to weigh costs.

    A processor of another architecture makes x86's end the process. NVPTX ignores processors.
    """
    triple = binding.get_default_triple()
    architecture = (module.target.get("triple") or triple).split("-")[0]
    if not module.layout.suits_gpu or architecture != triple.split("-")[0]:
        triple = "nvptx64-nvidia-cuda"
    else:
        for attributes in module.attribute_groups.values():
            llvm.require_processor(llvm.target_attributes(attributes))
    return binding.Target.from_triple(triple).create_target_machine()
