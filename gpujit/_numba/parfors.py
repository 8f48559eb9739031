"""Puts a sequential copy, which may become a region, before each of Numba's parallel loops.

The copy's test has a shortcut that ends it at once on the CPU, and Numba's threads then run the
loop as they always do. If the copy has run on the GPU instead, they are skipped.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir as llvm
from numba.core import ir, ir_utils, types
from numba.parfors import parfor as numba_parfor
from numba.parfors.parfor import Parfor

from passes.ir.analysis import hints

from .arrays.code import I64, Code, Value

SHORTCUT = "shortcut"
"""The kind of expression that gives the bound in a copy's test."""
_LOWEST = -(1 << 63)


def add_sequential_copies(state: Any) -> set[int]:
    """Edits a function's typed IR, and returns the identities of the copies' statements."""
    blocks, copied = state.func_ir.blocks, set[int]()
    ir_utils._the_max_label.update(ir_utils.find_max_label(blocks))
    pending = list(blocks.values())
    for block in pending:  # which grows on the way
        found = [(n, each) for n, each in enumerate(block.body) if isinstance(each, Parfor)]
        if not found:
            continue
        (position, loop), scope = found[0], block.scope
        first, threads, rest = (ir_utils.next_label() for _ in range(3))
        blocks[threads] = _block(scope, [loop, ir.Jump(rest, loop.loc)])
        blocks[rest] = _block(scope, block.body[position + 1 :])
        block.body[position:] = [*loop.init_block.body, ir.Jump(first, loop.loc)]
        loop.init_block.body = []
        own = _sequential(state, _copy(state, loop, scope), first, (threads, rest), scope)
        copied.update(id(each) for added in own.values() for each in added.body)
        blocks.update(own)
        pending.append(blocks[rest])
    state.func_ir._definitions = ir_utils.build_definitions(blocks)
    return copied


def _block(scope: Any, body: list[Any]) -> Any:
    block = ir.Block(scope, body[0].loc)
    block.body = body
    return block


def _nest(loop: Any) -> Iterator[Any]:
    """Yields a parallel loop, and those inside it."""
    yield loop
    for block in loop.loop_body.values():
        for each in block.find_insts(Parfor):
            yield from _nest(each)


def _copy(state: Any, loop: Any, scope: Any) -> Any:
    """Returns the loop with labels of its own, and with its own variables for each iteration."""
    loops = list(_nest(loop))
    blocks = [block for each in loops for block in (each.init_block, *each.loop_body.values())]
    kept = [*(each.scope for each in blocks), scope, *state.typemap.values()]
    kept += [part for each in loops for part in (each.equiv_set, each.flags, each.patterns)]
    memo = {id(each): each for each in kept}
    made = copy.deepcopy(loop, memo)
    calls = state.calltypes
    for old in [each for each in calls if id(each) in memo]:
        calls[memo[id(old)]] = calls[old]

    names = {each.target.name for block in blocks for each in block.find_insts(ir.Assign)}
    names |= {nest.index_variable.name for each in loops for nest in each.loop_nests}
    renamed = {}
    for name in sorted(names - {*loop.params, *loop.redvars, *loop.races}):
        renamed[name] = scope.redefine(f"{name}.sequential", loop.loc)
        state.typemap[renamed[name].name] = state.typemap[name]
    ir_utils.visit_vars_stmt(made, lambda each, _: renamed.get(each.name, each), None)
    for each in list(_nest(made)):
        each.loop_body = ir_utils.add_offset_to_labels(each.loop_body, ir_utils.next_label())
        ir_utils._the_max_label.update(max(each.loop_body) + 1)
    return made


def _sequential(
    state: Any, loop: Any, label: int, onward: tuple[int, int], scope: Any
) -> dict[int, Any]:
    """Returns ordinary blocks that go on to the first label if the loop has not run."""
    blocks: dict[int, Any] = {}
    after = _block(scope, [loop])
    given = state.typemap, state.calltypes, False, scope
    last, _ = numba_parfor._lower_parfor_sequential_block(label, after, blocks, *given)
    # The first steps lead to a block that makes a range, and that to the outermost loop's header.
    setup = blocks[blocks[blocks[label].terminator.target].terminator.target]
    header, nest, place = blocks[setup.terminator.target], loop.loop_nests[0], loop.loc

    def assign(block: Any, source: Any, type_: Any = types.intp) -> Any:
        target = scope.redefine("$sequential", place)
        state.typemap[target.name] = type_
        given = ir.Const(source, place) if isinstance(source, int) else source
        block.insert_before_terminator(ir.Assign(given, target, place))
        return target

    def apply(block: Any, function: Any, left: Any, right: Any, type_: Any) -> Any:
        expression = ir.Expr.binop(function, left, right, place)
        state.calltypes[expression] = type_(types.intp, types.intp)
        return assign(block, expression, type_)

    # An iterator's test would let LLVM split the loop's exit in two, so it counts by itself.
    del setup.body[:-1], header.body[:-1]
    counter, stop, one = (assign(setup, each) for each in (nest.start, nest.stop, 1))
    current = assign(header, counter)
    bound = assign(header, ir.Expr(SHORTCUT, place, value=stop, reduces=bool(loop.redvars)))
    header.terminator.cond = apply(header, operator.lt, current, bound, types.boolean)
    following = apply(header, operator.add, current, one, types.intp)
    for source, target in ((current, nest.index_variable), (following, counter)):
        header.insert_before_terminator(ir.Assign(source, target, place))
    after.body = [ir.Branch(current, *onward, place)]
    after.terminator.cond = apply(after, operator.lt, current, stop, types.boolean)
    return blocks | {last: after}


def lower_shortcut(code: Code, stop: Value, *, reduces: bool) -> Value:
    def stop_at_once(builder: llvm.IRBuilder, _: Sequence[Value]) -> None:
        builder.ret(I64(_LOWEST))

    name, attributes = f"{hints.Hint.SHORTCUT.value}threads", f'"{hints.CORES}"="get_num_threads"'
    if reduces:
        name += ".reducing"
        attributes += f' "{hints.REORDERS}"="parallel=True lets the threads reorder the terms"'
    return code.builder.call(code.function(name, I64, [I64], stop_at_once, attributes), [stop])
