"""Brings functions into the form that the analysis reads, with LLVM's own passes.

Afterwards local variables are SSA values, small helpers called from loops are inlined, every
loop has a preheader and one latch, and every value and block has a name.
"""

from __future__ import annotations

import re
from collections.abc import Collection

import llvmlite.binding as binding

from passes.ir import llvm, syntax
from passes.ir.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module

_INLINE_ROUNDS = 8
_LARGEST_HELPER = 400
"""In lines of IR before any clean-up."""
_GROWTH_PER_FUNCTION = 10_000
_REPLACEABLE = re.compile(r"define (weak|linkonce|extern_weak|common) ")
_POINTER_CAST = re.compile(
    rf"^  (%{syntax.NAME}) = bitcast ptr ([%@]{syntax.NAME}) to ptr(?:, !.*)?\n", re.MULTILINE
)


def functions_with_loops(module: Module) -> list[str]:
    return [
        symbol
        for symbol, function in module.functions.items()
        if "label" in function.body
        and not function.header.startswith("define available_externally")
        and ControlFlow(Function(function.header, function.body)).loops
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
    for _ in range(_INLINE_ROUNDS):
        marked = [symbol for symbol in symbols if _mark_calls(module, symbol, budgets)]
        if not marked:
            break
        module = _inline(module)
    module = _clean_up(module, symbols)
    for symbol in filter(module.functions.__contains__, symbols):
        _drop_pointer_casts(module.functions[symbol])
    for symbol, attributes in unoptimised.items():
        if symbol in module.functions:
            module.set_attributes(module.functions[symbol], attributes)
    return module


def _mark_calls(module: Module, symbol: str, budgets: dict[str, int]) -> bool:
    """Marks the calls to small helpers in a function's loops as `alwaysinline`."""
    function = module.functions.get(symbol)
    if function is None or not any(
        callee in module.functions for callee in re.findall(rf"@{syntax.NAME}(?=\()", function.body)
    ):
        return False
    flow = ControlFlow(function)
    marked = False
    for block in flow.order:
        for position, call in enumerate(block.instructions if block in flow.loop_of else ()):
            if call.opcode not in ("call", "invoke") or call.parts.detail == symbol:
                continue
            callee = module.functions.get(call.parts.detail)
            if callee is None or inlining_obstacle(module, function, callee, call):
                continue
            if _size(callee) <= budgets[symbol]:
                budgets[symbol] -= _size(callee)
                block.instructions[position] = _with_always_inline(call)
                marked = True
    return marked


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


def _with_always_inline(call: Instruction) -> Instruction:
    start = call.text.index(call.parts.detail + "(") + len(call.parts.detail)
    end = start + len(syntax.fields(call.text[start:])[0][0])
    return Instruction(f"{call.text[:end]} alwaysinline{call.text[end:]}")


def _inline(module: Module) -> Module:
    parsed = llvm.reparse(str(module))
    manager = binding.create_new_module_pass_manager()
    manager.add_always_inliner_pass()
    llvm.run_passes(manager, parsed, llvm.pass_builder(_any_machine(module), 0))
    return Module(str(parsed))


def _clean_up(module: Module, symbols: Collection[str]) -> Module:
    parsed = llvm.reparse(str(module))
    wanted = set(symbols)
    definitions = (each for each in parsed.functions if not each.is_declaration)
    machine = _any_machine(module)
    for symbol, function in zip(module.functions, definitions, strict=True):
        if symbol in wanted:
            manager = binding.create_new_function_pass_manager()
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
            manager.add_sroa_pass()
            manager.add_loop_simplify_pass()
            manager.add_instruction_namer_pass()
            llvm.run_passes(manager, function, llvm.pass_builder(machine, 0))
    return Module(str(parsed))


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
        function.body = syntax.rename_locals(_POINTER_CAST.sub("", function.body), sources)


def _any_machine(module: Module) -> llvm.TargetMachine:
    """These passes need a machine, but only to weigh costs.

    A processor of another architecture makes x86's end the process. NVPTX ignores processors.
    """
    triple = binding.get_default_triple()
    architecture = (module.target.get("triple") or triple).split("-")[0]
    if not module.layout.suits_gpu or architecture != triple.split("-")[0]:
        triple = "nvptx64-nvidia-cuda"
    return binding.Target.from_triple(triple).create_target_machine()
