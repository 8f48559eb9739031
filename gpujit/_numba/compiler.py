"""A Numba compiler pipeline that lowers arrays in our way, and offloads the result.

This package holds all that we assume about Numba's insides.
"""

from __future__ import annotations

import operator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, debuginfo, ir, ir_utils, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.unsafe import eh

import passes

from . import facts, helpers, parfors, results
from .arrays import products, recognise, scalars
from .arrays.code import Code
from .arrays.lifetimes import Lifetimes
from .arrays.lowering import Arrays
from .arrays.program import Program
from .library import Library, Offloader

_NUMBA = f"{Path(numba.__file__).parent}/"


class Compiler(compiler.Compiler):  # type: ignore[misc]
    settings: dict[str, Any]

    def compile_extra(self, function: Any) -> Any:
        """If our lowering of arrays fails, Numba's own either works or raises the proper error."""
        state = self.state
        try:
            return super().compile_extra(function)
        except Exception as error:
            if not state.get("has_our_arrays") or state.options.verify:
                raise
            failure = error
        contexts = state.typingctx, state.targetctx
        again = type(self)(*contexts, None, state.args, state.given_type, state.flags, state.locals)
        again.state.failure = failure
        return again.compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        self.state.update(self.settings, given_type=self.state.return_type)
        pipelines: list[Any] = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [
                (ours, text)
                for each, text in pipeline.passes
                for ours in _OUR_PASSES.get(each, [each])
            ]
            pipeline.finalize()
        return pipelines


def compiler_class(
    offloader: Offloader | None,
    follower: helpers.Follower,
    options: passes.Options,
    *,
    device_results: bool = False,
) -> type[Compiler]:
    """Without an offloader, a function is compiled only to be linked into its callers."""
    settings: dict[str, Any] = {"offloader": offloader, "follower": follower, "options": options}
    settings["device_results"] = device_results
    return type("Compiler", (Compiler,), {"settings": settings})


@register_pass(mutates_CFG=False, analysis_only=False)
class _FollowHelpers(FunctionPass):  # type: ignore[misc]
    _name = "offloading_follow_helpers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        helpers.follow(state.func_ir, state.follower)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _PlanArrays(FunctionPass):  # type: ignore[misc]
    _name = "offloading_plan_arrays"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.library = state.library or Library(state)
        state.library.announces_results = state.device_results
        function = state.func_ir
        if failure := state.get("failure"):
            state.library.remarks += (facts.left_to_numba(state, failure),)
        if failure or not _suits_our_arrays(state):
            return False
        state.has_our_arrays = True
        state.metadata["sequential"] = parfors.add_sequential_copies(state)
        function.blocks = ir_utils.rename_labels(function.blocks)
        permits = {"fast", "reassoc"} & (
            state.flags.fastmath.flags if state.flags.fastmath else set()
        )
        program = Program(
            function.blocks, state.typemap, may_reorder=state.options.fastmath or bool(permits)
        )
        state.metadata["arrays"] = program, Lifetimes(program)
        if not program.may_reorder:
            expressions = (
                each for block in function.blocks.values() for each in block.find_exprs()
            )
            state.library.remarks += tuple(
                facts.left_to_blas(state, each.loc)
                for each in expressions
                if products.is_product(program, recognise.factors(program, each))
            )
        return True


def _suits_our_arrays(state: Any) -> bool:
    """Numba's own code knows how to check bounds, to catch errors and to be debugged."""
    context, function = state.targetctx, state.func_ir
    named = (
        each.value for block in function.blocks.values() for each in block.find_insts(ir.Assign)
    )
    return context.enable_nrt and not (
        context.enable_boundscheck
        or context.enable_debuginfo
        or function.is_generator
        or ir_utils.compute_cfg_from_blocks(function.blocks).dead_nodes()
        or any(isinstance(each, ir.Global) and each.value is eh.exception_check for each in named)
    )


class _Lines(debuginfo.DIBuilder):  # type: ignore[misc]
    """Source lines for remarks, without the slower code of `debug=True`."""

    def _di_subroutine_type(self, line: int, function: Any, argmap: Any) -> Any:
        return self.module.add_debug_info("DISubroutineType", {"types": None})

    def mark_variable(self, *arguments: Any, **keywords: Any) -> None:
        pass


def _lowering_pass(base: Any) -> Any:
    class Lower(base().lowering_class):  # type: ignore[misc]
        loc: Any

        def init(self) -> None:
            super().init()
            self.library.main, self._last_own = self.fndesc.mangled_name, self.func_ir.loc
            if not self.context.enable_debuginfo:
                self.debuginfo = _Lines(self.module, self.func_ir.loc.filename, self.context, True)

        def pre_lower(self) -> None:
            super().pre_lower()
            planned = self.metadata.pop("arrays", None)
            self._sequential = self.metadata.pop("sequential", ())
            self._arrays = planned and Arrays(self, *planned)

        def pre_block(self, block: Any) -> None:
            super().pre_block(block)
            if self._arrays:
                self._arrays.start_block()

        def post_lower(self) -> None:
            if self._arrays:
                self._arrays.finish()
            super().post_lower()

        def lower_inst(self, statement: Any) -> None:
            # Code that Numba has inlined from its own files stands at the user's last line.
            if self.loc.filename.startswith(_NUMBA):
                self.loc = self._last_own
            self._last_own = self.loc
            if isinstance(statement, ir.Return) and self.library.announces_results:
                name, code = statement.value.name, Code(self.context, self.builder)
                results.announce(code, self.typeof(name), self.loadvar(name))
            if not self._arrays:
                super().lower_inst(statement)
                return
            self.debuginfo.mark_location(self.builder, self.loc.line)
            # Numba compiles the body of a parallel loop with NumPy's error model.
            is_copy = id(statement) in self._sequential
            with scalars.as_numpy(self._arrays.code) if is_copy else nullcontext():
                if not self._arrays.lower(statement):
                    super().lower_inst(statement)
                    self._arrays.after(statement)

        def lower_expr(self, result_type: Any, expression: Any) -> Any:
            if expression.op != parfors.SHORTCUT:
                return super().lower_expr(result_type, expression)
            stop = self.loadvar(expression.value.name)
            return parfors.lower_shortcut(self._arrays.code, stop, reduces=expression.reduces)

        def lower_binop(self, result_type: Any, operation: Any, operator_: Any) -> Any:
            called, name = self.fndesc.calltypes[operation], operation.lhs.name
            if operator_ in (operator.pow, operator.ipow) and isinstance(
                called.args[0], types.Number
            ):
                power = getattr(self.typeof(operation.rhs.name), "literal_value", None)
                if power is None:  # The constants in parallel loops have no literal types.
                    power = ir_utils.guard(ir_utils.find_const, self.func_ir, operation.rhs)
                code = Code(self.context, self.builder)
                base = scalars.cast(
                    code, scalars.Scalar(self.typeof(name), self.loadvar(name)), called.args[0]
                )
                if (found := scalars.small_power(code, operator_, called, base, power)) is not None:
                    return scalars.cast(
                        code, scalars.Scalar(called.return_type, found), result_type
                    )
            return super().lower_binop(result_type, operation, operator_)

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(base):  # type: ignore[misc]
        _name = f"offloading_{base._name}"
        lowering_class = Lower

    return Lowering


_OUR_PASSES = {
    untyped_passes.InlineInlinables: [untyped_passes.InlineInlinables, _FollowHelpers],
    typed_passes.IRLegalization: [_PlanArrays, typed_passes.IRLegalization],
    **{
        each: [_lowering_pass(each)]
        for each in (typed_passes.NativeLowering, typed_passes.NativeParforLowering)
    },
}
