"""Brings functions into the form that the analysis reads, with LLVM's own passes.

Afterwards local variables are SSA values, small helpers called from loops are inlined, every
loop has a preheader and one latch, and every value and block has a name.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as binding

from passes.ir import llvm, syntax
from passes.ir.analysis.cfg import ControlFlow, has_loop
from passes.ir.canonicalise import (
    abstractions,
    counters,
    error_flags,
    excerpt,
    pairs,
    promotion,
    stack_arrays,
)
from passes.ir.canonicalise.inlining import Choice
from passes.ir.module import Function, Module

SKIP = '"polly.skip.fn"'
"""The attribute of a function whose own loops are to be left alone."""
_MOST_ROUNDS = 24
_GROWTH_PER_FUNCTION = 40_000
_CLEAN_UP = ("sroa", "simplify_cfg", "sroa", "loop_simplify")
_COMBINE = (
    *("instruction_combine", "sroa", "jump_threading", "simplify_cfg") * 2,
    *("instruction_combine", "aggressive_dce"),
    *_CLEAN_UP,
)
_THREAD = ("jump_threading", "simplify_cfg", "jump_threading", *_CLEAN_UP)
_FOLD = ("sccp", *_CLEAN_UP)
_POINTER_CAST = re.compile(
    rf"^  (%{syntax.NAME}) = bitcast ptr ([%@]{syntax.NAME}) to ptr(?:, !.*)?\n", re.MULTILINE
)


def functions_with_loops(module: Module) -> list[str]:
    return [
        symbol
        for symbol, function in module.functions.items()
        if not function.header.startswith("define available_externally")
        and SKIP not in module.attributes(function.header)
        and has_loop(function)
    ]


def normalise(module: Module, symbols: Collection[str]) -> None:
    """Changes the named functions. The others stay as they are."""
    with _optimisable(module, symbols):
        run(module, dict.fromkeys(symbols, _CLEAN_UP))
        _dissolve(module, symbols)
        for symbol in symbols:
            _drop_pointer_casts(module.functions[symbol])


def promote_variables(module: Module, symbols: Collection[str], *, inlines: bool = False) -> None:
    """Makes SSA values of local variables, also in `optnone` functions."""
    with _optimisable(module, symbols):
        run(module, dict.fromkeys(symbols, _CLEAN_UP), inlines=inlines)
        for symbol in symbols:
            _drop_pointer_casts(module.functions[symbol])


def drop_dead_code(module: Module, symbols: Collection[str]) -> None:
    with _optimisable(module, symbols):
        passes = ("simplify_cfg", "aggressive_dce", *_CLEAN_UP)
        run(module, dict.fromkeys(symbols, passes), inlines=False)


def fold_constants(module: Module, symbols: Collection[str]) -> None:
    run(
        module,
        dict.fromkeys(symbols, ("sroa", *_FOLD, "aggressive_dce", *_CLEAN_UP)),
        inlines=False,
    )


@contextmanager
def _optimisable(module: Module, symbols: Collection[str]) -> Iterator[None]:
    unoptimised = {
        function: module.attributes(function.header)
        for function in map(module.functions.__getitem__, symbols)
        if _is_unoptimised(module, function)
    }
    for function, attributes in unoptimised.items():
        module.set_attributes(function, attributes.replace("optnone", ""))
    yield
    for function, attributes in unoptimised.items():
        module.set_attributes(function, attributes)


def tidy(module: Module, symbols: Collection[str]) -> None:
    """The same without any inlining. It leaves `optnone` functions as they are."""
    chosen = (each for each in symbols if not _is_unoptimised(module, module.functions[each]))
    run(module, dict.fromkeys(chosen, _CLEAN_UP), inlines=False)


def _is_unoptimised(module: Module, function: Function) -> bool:
    return "optnone" in module.attributes(function.header).split()


def _dissolve(module: Module, symbols: Collection[str]) -> None:
    """Takes apart the helpers, iterators, closures, tuples and descriptors that loops depend on."""
    budgets = dict.fromkeys(symbols, _GROWTH_PER_FUNCTION)
    passes: Mapping[str, Sequence[str]] = dict.fromkeys(symbols, _CLEAN_UP)

    threaded: set[str] = set()

    def next_passes(symbol: str, last: Sequence[str]) -> Sequence[str]:
        flow = ControlFlow(module.functions[symbol])
        if abstractions.straighten_single_trips(flow) or abstractions.localise_arguments(flow):
            return _CLEAN_UP
        if stack_arrays.fix_lengths(flow, module.layout):
            return _CLEAN_UP
        choice = Choice(module, flow)
        if growth := choice.mark(budgets[symbol]):
            budgets[symbol] -= growth
            return _CLEAN_UP
        if last is not _FOLD and choice.has_constant_test():
            return _FOLD
        if symbol not in threaded and abstractions.has_cleanup_switch(flow, choice.hopeful):
            threaded.add(symbol)
            return _THREAD
        if error_flags.expose(flow):
            return _THREAD
        if last is not _COMBINE and (
            abstractions.has_residue(flow, choice.hopeful) or pairs.has_pairs(flow)
        ):
            pairs.split_pairs(flow)
            return _COMBINE
        if pairs.hoist_lanes(flow):
            return _CLEAN_UP
        return _CLEAN_UP if promotion.promote_in_loops(flow, choice.hopeful) else ()

    for _ in range(_MOST_ROUNDS):
        passes = {s: found for s, last in passes.items() if (found := next_passes(s, last))}
        run(module, passes)
        for symbol in (symbol for symbol, each in passes.items() if each is _COMBINE):
            counters.simplify(ControlFlow(module.functions[symbol]))


def run(module: Module, passes: Mapping[str, Sequence[str]], *, inlines: bool = True) -> None:
    """Inlines the `alwaysinline` calls of some functions, and then runs some passes on each."""

    def action(parsed: llvm.ModuleRef, definitions: Mapping[str, Any]) -> None:
        machine = _any_machine(module)
        if inlines:
            # A `return` out of a scope leaves the result unset on other paths. Once inlined into a
            # loop, it would seem to last from one iteration to the next.
            for symbol, function in definitions.items():
                if symbol not in passes and "switch " in module.functions[symbol].body:
                    run_on_function(function, ["sroa"], machine)
            manager = binding.create_new_module_pass_manager()
            manager.add_always_inliner_pass()
            llvm.run_passes(manager, parsed, llvm.pass_builder(machine, 0))
        remaining = {each for each in parsed.functions if not each.is_declaration}
        for symbol, function in definitions.items():
            if function in remaining:
                run_on_function(function, [*passes.get(symbol, ()), "instruction_namer"], machine)

    excerpt.transform(module, passes, action)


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
