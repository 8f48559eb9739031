"""A Numba compiler pipeline that offloads a function's IR before Numba optimises it.

The `_numba_*` files hold all that we assume about Numba's insides.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, debuginfo, typed_passes, types
from numba.core.compiler_machinery import register_pass
from numba.cpython.numbers import static_power_impl

import passes
from passes.ir.canonicalise.normalise import SKIP, run_on_function
from passes.ir.module import Function, Module

from . import facts

Offloader = Callable[[str, str], passes.Result]
"""Takes a module, and the name of its main function."""

_SMALL_POWERS = range(65)
_TO_SSA = ("sroa", "instruction_combine") * 2 + ("jump_threading", "simplify_cfg", "refprune")


class Compiler(compiler.Compiler):  # type: ignore[misc]
    offloader: Offloader

    def define_pipelines(self) -> list[Any]:
        self.state.offloader = self.offloader
        pipelines: list[Any] = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [
                (_OUR_PASSES.get(each, each), text) for each, text in pipeline.passes
            ]
            pipeline.finalize()
        return pipelines


def compiler_class(offloader: Offloader) -> type[Compiler]:
    return type("Compiler", (Compiler,), {"offloader": staticmethod(offloader)})


class _Lines(debuginfo.DIBuilder):  # type: ignore[misc]
    """Source lines for remarks, without the slower code of `debug=True`."""

    def _di_subroutine_type(self, line: int, function: Any, argmap: Any) -> Any:
        return self.module.add_debug_info("DISubroutineType", {"types": None})

    def mark_variable(self, *arguments: Any, **keywords: Any) -> None:
        pass


def _lowering_pass(base: Any) -> Any:
    class Lower(base().lowering_class):  # type: ignore[misc]
        def init(self) -> None:
            super().init()
            self.library.main = self.fndesc.mangled_name
            if not self.context.enable_debuginfo:
                self.debuginfo = _Lines(self.module, self.func_ir.loc.filename, self.context, True)

        def lower_binop(self, result_type: Any, operation: Any, operator_: Any) -> Any:
            """`x ** 2` as the multiplications that Numba's own loop comes to."""
            power = getattr(self.typeof(operation.rhs.name), "literal_value", None)
            called = self.fndesc.calltypes[operation]
            if (
                operator_ not in (operator.pow, operator.ipow)
                or power not in _SMALL_POWERS
                or not isinstance(called.return_type, types.Float | types.Integer)
                or not isinstance(called.args[1], types.Integer)
            ):
                return super().lower_binop(result_type, operation, operator_)
            name, cast = operation.lhs.name, functools.partial(self.context.cast, self.builder)
            base = cast(self.loadvar(name), self.typeof(name), called.args[0])
            static = called.return_type(called.args[0], types.Omitted(power))
            value = static_power_impl(self.context, self.builder, static, [base])
            return cast(value, called.return_type, result_type)

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(base):  # type: ignore[misc]
        _name = f"offloading_{base._name}"
        lowering_class = Lower

        def run_pass(self, state: Any) -> Any:
            if state.library is None:
                state.library = Library(state)
            return super().run_pass(state)

    return Lowering


_OUR_PASSES = {
    each: _lowering_pass(each)
    for each in (typed_passes.NativeLowering, typed_passes.NativeParforLowering)
}


class Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One compiled signature. Numba's optimiser sees it only after we have."""

    _final_module: Any
    main = ""
    remarks: tuple[passes.Remark, ...] = ()

    def __init__(self, state: Any) -> None:
        super().__init__(state.targetctx.codegen(), state.func_id.func_qualname)
        self.enable_object_caching()
        self._state = state
        self._own: set[str] = set()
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
            library = library._plain
        super().add_linking_library(library)

    def _optimize_final_module(self) -> None:
        state, self._state = self._state, None
        self._own.add(self.main)
        module = Module(str(self._final_module))
        main = next((each for each in module.functions.values() if each.name == self.main), None)
        if main and not state.func_ir.is_generator:
            _describe_arrays(main, state)
        self._plain = _Plain(str(module), self._reload_init)
        result = state.offloader(self._prepared(module), self.main)
        checks = state.flags.error_model == "python"
        name, file = state.func_id.func_qualname, state.func_ir.loc.filename
        self.remarks = tuple(facts.reworded(r, name, file, checks) for r in result.remarks)
        if "@polly_" in result.ir:
            name = self._final_module.name
            self._final_module = binding.parse_assembly(_without_owner(result.ir))
            self._final_module.name = name
        super()._optimize_functions(self._final_module)
        super()._optimize_final_module()

    def _prepared(self, module: Module) -> str:
        """States the processor, which Numba leaves to its target machine."""
        _, processor, features = self.codegen.magic_tuple()
        target = f'"target-cpu"="{processor}" "target-features"="{features}"'
        for function in module.functions.values():
            old = module.attributes(function.header)
            added = "" if "target-cpu" in old else target
            skip = "" if function.name in self._own else SKIP
            module.set_attributes(function, f"{old} {added} {skip}")
        return str(module)


class _Plain:
    """Stands in for a library when another is linked."""

    def __init__(self, text: str, reload_init: set[Any]) -> None:
        self._text, self._reload_init = text, reload_init

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        module = binding.parse_assembly(self._text)
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


def _without_owner(ir: str) -> str:
    """Numba never unloads code, and its JIT cannot leave a weak symbol undefined."""
    return ir.replace("= extern_weak hidden global i8", "= internal global i8 0")


def _describe_arrays(main: Function, state: Any) -> None:
    context = state.targetctx
    for name, type_ in zip(state.func_ir.arg_names, state.args, strict=False):
        if not isinstance(type_, types.Array):
            continue
        facts.drop_borrowed_counts(main, name)
        if type_.layout in "CF":
            item_bytes = context.get_abi_sizeof(context.get_data_type(type_.dtype))
            facts.describe_contiguous(main, name, type_.ndim, item_bytes)
