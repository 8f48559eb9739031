"""Gives each of Numba's parallel loops a sequential copy, which may become a region.

The copy's test has a shortcut that ends it at once on the CPU, and Numba's threads then run the
loop as they always do. If it has run on the GPU instead, they are skipped.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from llvmlite import ir as llvm
from numba.core import ir, types
from numba.parfors import parfor_lowering

from passes.ir.analysis import hints

from .arrays import scalars
from .arrays.code import I64, Code, Value


def lower_parallel(lower: Any, parfor: Any) -> None:
    code = Code(lower.context, lower.builder)
    _initialise(lower, parfor)
    is_left = _lower_loops(lower, code, parfor, is_outermost=True)
    first_steps, parfor.init_block.body = parfor.init_block.body, []
    with code.when(is_left):
        parfor_lowering._lower_parfor_parallel(lower, parfor)
    parfor.init_block.body = first_steps


def _initialise(lower: Any, parfor: Any) -> None:
    for each in parfor.init_block.body:
        lower.lower_inst(each)


def _lower_loops(lower: Any, code: Code, parfor: Any, *, is_outermost: bool) -> Value:
    """Returns whether the first loop has ended before its time."""
    ends = [[_bound(lower, end) for end in (each.start, each.stop)] for each in parfor.loop_nests]
    counters: list[Value] = []
    with ExitStack() as loops:
        for nest, (start, stop) in zip(parfor.loop_nests, ends, strict=True):
            shortcut = _shortcut(code, parfor, stop) if is_outermost and not counters else None
            counters.append(counter := loops.enter_context(code.loop(stop, shortcut, start)))
            name = nest.index_variable.name
            lower.storevar(
                code.context.cast(code.builder, counter, types.intp, lower.typeof(name)), name
            )
        # Numba compiles the body for its threads with NumPy's error model.
        with scalars.as_numpy(code):
            _lower_body(lower, code, parfor)
        lower.debuginfo.mark_location(code.builder, parfor.loc.line)
    return code.compare(counters[0], "<", ends[0][1])


def _bound(lower: Any, end: Any) -> Value:
    if not isinstance(end, ir.Var):
        return I64(end)
    given = lower.loadvar(end.name), lower.typeof(end.name)
    return lower.context.cast(lower.builder, *given, types.intp)


def _lower_body(lower: Any, code: Code, parfor: Any) -> None:
    """The body's last block has no terminator, and is where the builder ends up."""
    builder, blocks = code.builder, sorted(parfor.loop_body.items())
    outer = lower.blkmap
    lower.blkmap = {label: builder.append_basic_block("parallel") for label, _ in blocks}
    builder.branch(lower.blkmap[blocks[0][0]])
    assigned = {each.target.name for _, block in blocks for each in block.find_insts(ir.Assign)}
    # Numba marks where variables end as if each iteration began with the loop's first steps.
    own = assigned - {*(parfor.params or ()), *getattr(parfor, "redvars", ())}
    for label, block in blocks:
        builder.position_at_end(lower.blkmap[label])
        for each in block.body:
            lower.loc = each.loc
            if isinstance(each, type(parfor)):
                _initialise(lower, each)
                _lower_loops(lower, Code(code.context, builder), each, is_outermost=False)
            elif not isinstance(each, ir.Del) or (
                each.value in own and _is_counted(lower, each.value)
            ):
                lower.lower_inst(each)
    lower.blkmap = outer


def _is_counted(lower: Any, name: str) -> bool:
    return bool(lower.context.data_model_manager[lower.typeof(name)].contains_nrt_meminfo())


def _shortcut(code: Code, parfor: Any, stop: Value) -> Any:
    def stop_at_once(builder: llvm.IRBuilder, arguments: Sequence[Value]) -> None:
        builder.ret(arguments[1])

    name, attributes = f"{hints.Hint.SHORTCUT.value}threads", f'"{hints.CORES}"="get_num_threads"'
    if parfor.redvars:
        name += ".reducing"
        attributes += f' "{hints.REORDERS}"="parallel=True lets the threads reorder the terms"'
    function = code.function(name, I64, [I64, I64], stop_at_once, attributes)
    return lambda counter: code.builder.call(function, [stop, counter])
