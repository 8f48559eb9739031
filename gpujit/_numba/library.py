"""The code of one compiled signature, which Numba's optimiser sees only after we have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core import codegen, types

import passes
from passes.ir.analysis import hints
from passes.ir.analysis.cfg import EXCEPTION
from passes.ir.canonicalise.normalise import SKIP, run_on_function
from passes.ir.module import Function, Module

from . import facts, hoisting, nrt

Offloader = Callable[[str, str], passes.Result]
"""Takes a module, and the name of its main function."""

_TO_SSA = (
    *("sroa", "instruction_combine") * 2,
    *("jump_threading", "simplify_cfg", "refprune", "loop_simplify"),
)
_RECURSION = "@.numba.unresolved$"
"""Starts the name of a pointer that the JIT later sets to a function of another library."""


class Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    _final_module: Any
    main = ""
    announces_results = False
    remarks: tuple[passes.Remark, ...] = ()

    def __init__(self, state: Any) -> None:
        super().__init__(state.targetctx.codegen(), state.func_id.func_qualname)
        self.enable_object_caching()
        self._state = state
        self._own: dict[str, facts.Source] = {}
        """The functions whose loops are the user's."""
        self._plain: Any = None

    def _optimize_functions(self, module: Any) -> None:
        """Only removes reference counting, which Numba cannot do without SSA values."""
        module.data_layout = self.codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                run_on_function(function, _TO_SSA, self.codegen._tm)

    def add_linking_library(self, library: Any) -> None:
        """A helper of ours comes without kernels, so that loops around its calls can have them."""
        if isinstance(library, Library) and library._plain:
            self._own |= library._own
            self.remarks += library._plain.remarks
            library = library._plain
        super().add_linking_library(library)

    def _optimize_final_module(self) -> None:
        state, self._state = self._state, None
        self._own[self.main] = facts.Source.of(state)
        module = Module(str(self._final_module))
        hoisting.hoist(module)
        main = next((each for each in module.functions.values() if each.name == self.main), None)
        if main and not state.func_ir.is_generator:
            _describe_arrays(main, state)
            main.mark_argument(list(main.arguments)[1], EXCEPTION)
        text = str(module)
        self._plain = _Plain(text, self._reload_init, self.remarks)
        if state.offloader:
            text = self._offloaded(module, state.offloader) or text
        elif _RECURSION not in text and not state.func_ir.is_generator:
            # Only its IR is ever used. Numba looks up no more than its variables.
            for function in module.functions.values():
                function.replace(function.header, "  unreachable")
            self._replace_module(str(module))
            return
        self._replace_module(_without_hints(text))
        super()._optimize_final_module()
        for function in self._final_module.functions:
            # A caller's optimiser must not pair some of these calls and overlook the others.
            if function.name in nrt.COUNTING and function.linkage == binding.Linkage.internal:
                function.name += ".own"

    def _replace_module(self, text: str) -> None:
        name = self._final_module.name
        self._final_module = binding.parse_assembly(text)
        self._final_module.name = name
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and "@polly_" in text:
                function.linkage = "internal"

    def _offloaded(self, module: Module, offloader: Offloader) -> str | None:
        """Returns the module's new text, if it calls the runtime."""
        result = offloader(self._prepared(module), self.main)
        own = self._own[self.main]
        reworded = (facts.reworded(e, self._own.get(e.function, own)) for e in result.remarks)
        self.remarks = tuple(dict.fromkeys([*reworded, *self.remarks]))
        if "@polly_" not in result.ir:
            return None
        # Numba never unloads code, and its JIT cannot leave a weak symbol undefined.
        module = Module(
            result.ir.replace("= extern_weak hidden global i8", "= internal global i8 0")
        )
        nrt.announce_frees(module)
        return str(module)

    def _prepared(self, module: Module) -> str:
        """States the processor, which Numba leaves to its target machine."""
        _, processor, features = self.codegen.magic_tuple()
        target = f'"target-cpu"="{processor}" "target-features"="{features}"'
        nrt.describe(module)
        for function in module.functions.values():
            old = module.attributes(function.header)
            added = "" if "target-cpu" in old else target
            skip = "" if function.name in self._own else SKIP
            module.set_attributes(function, f"{old} {added} {skip}")
        return str(module)


class _Plain:
    """Stands in for a library when another is linked."""

    def __init__(
        self, text: str, reload_init: set[Any], remarks: tuple[passes.Remark, ...]
    ) -> None:
        self._text, self._reload_init, self.remarks = text, reload_init, remarks

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        module = binding.parse_assembly(self._text)
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


def _without_hints(text: str) -> str:
    """Lets the optimiser inline the functions that were only there for the analysis to see."""
    module = Module(text)
    for symbol, function in module.functions.items():
        if (kind := hints.of_symbol(symbol)) or symbol == nrt.DATA:
            word = "" if kind is hints.Hint.UNLESS else "alwaysinline"
            module.set_attributes(
                function, module.attributes(function.header).replace("noinline", word)
            )
    return str(module)


def _describe_arrays(main: Function, state: Any) -> None:
    context = state.targetctx
    for name, type_ in zip(state.func_ir.arg_names, state.args, strict=False):
        if not isinstance(type_, types.Array):
            continue
        facts.drop_borrowed_counts(main, name)
        if type_.layout in "CF":
            item_bytes = context.get_abi_sizeof(context.get_data_type(type_.dtype))
            facts.describe_contiguous(main, name, type_.ndim, item_bytes)
