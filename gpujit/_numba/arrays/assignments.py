"""The operations that write into an existing array.

Numba computes the right-hand side before it stores any of it. Here one nest does both, unless the
two may overlap.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import callconv, types

from passes.ir.analysis.hints import Hint

from . import scalars
from .code import BYTES, Code, Truth, Value, value
from .elementwise import mapped, wrapped
from .operation import Operation, Result, Site, UnsupportedError, Var
from .program import Program
from .scalars import Scalar, cast
from .subscripts import Subscript, have_same_slices
from .values import Array, Axis, Lazy, Memory, Origin, Read, Span


class MismatchError(ValueError):
    """Stands for Numba's `ValueError`, whose message compiled code would take long to build."""

    def __new__(cls, rank: Any, *lengths: int) -> Any:
        if isinstance(rank, ValueError):
            return rank
        target, source = lengths[:rank], lengths[rank:]
        return ValueError(f"cannot assign slice of shape {target} from input of shape {source}")


def fill(code: Code, target: Memory, source: Array, layout: str) -> None:
    """Stores each cell as soon as it is computed."""
    cells = source.stretched(code, target.lengths)
    with code.nest(target.lengths, layout) as at:
        target.store(code, at, cast(code, Scalar(source.dtype, cells(at)), target.dtype))


def _assign(site: Site, target: Memory, source: Array, reads: Sequence[Read]) -> None:
    """Stores cells as if all of some reads came first."""
    code = site.code
    layout = "F" if target.root.layout == "F" else "C"
    is_safe = code.all(*(_are_apart(code, target, each) for each in reads))
    if is_safe is True:
        fill(code, target, source, layout)
    elif is_safe is False:
        with site.storage.temporary(target.dtype, target.axes, layout) as copy:
            fill(code, copy, source, layout)
            fill(code, target, copy, layout)
    else:
        shadow = replace(target, data=site.storage.shadow(is_safe, target))
        fill(code, shadow, source, layout)
        _copy_back(code, is_safe, target, shadow)


def _are_apart(code: Code, target: Memory, read: Read) -> Truth:
    """Says when no cell of a target is read after it has been written."""
    written = target.reads[0]
    if written.root is read.root:
        if written.path is None or read.path is None or read.root.layout == "A":
            return False
        if have_same_slices(written.path, read.path):
            return True
        pairs = zip(written.path, read.path, strict=True)
        rows = [pair for pair in pairs if not any(isinstance(each, Span) for each in pair)]
        return code.any(*(code.compare(one, "!=", other) for one, other in rows))
    origins = {written.root.origin, read.root.origin}
    if Origin.SCRATCH in origins or (Origin.NEW in origins and Origin.UNKNOWN not in origins):
        return True
    roots = written.root, read.root
    return code.shared(("apart", *roots), lambda: _are_disjoint(code, *roots))


def _are_disjoint(code: Code, one: Memory, other: Memory) -> Truth:
    builder = code.builder
    (low, high), (start, end) = (
        [builder.gep(builder.bitcast(each.data, BYTES), [value(n)]) for n in each.extent(code)]
        for each in (one, other)
    )
    return code.any(builder.icmp_unsigned("<=", high, start), builder.icmp_unsigned("<=", end, low))


def _copy_back(code: Code, is_needless: Truth, target: Memory, shadow: Memory) -> None:
    rank = len(target.axes)

    def define(builder: ir.IRBuilder, arguments: Sequence[Value]) -> None:
        inner = Code(code.context, builder)
        axes, strides = map(Axis.whole, arguments[3 : 3 + rank]), arguments[3 + rank :]
        given = replace(target, axes=tuple(axes), strides=tuple(strides), in_bytes=True)
        with inner.when(inner.negated(arguments[0]), likely=False):
            fill(inner, replace(given, data=arguments[1]), replace(given, data=arguments[2]), "C")
        builder.ret_void()

    numbers = (*target.lengths, *target.byte_strides(code))
    arguments = list(map(value, (is_needless, target.data, shadow.data, *numbers)))
    name = f"{Hint.UNLESS.value}copy.{target.dtype}.{rank}"
    function = code.function(name, ir.VoidType(), [each.type for each in arguments], define)
    code.builder.call(function, arguments)


def _require_fit(code: Code, target: Memory, source: Array) -> None:
    clashes = []
    for axis, length in zip(source.axes[::-1], target.lengths[::-1], strict=False):
        is_equal, is_single = (code.compare(axis.length, "==", each) for each in (length, 1))
        clash = code.negated(code.any(is_equal, is_single))
        clashes.append(code.usually(is_single if axis.is_unit else is_equal, False, clash))
    if (is_wrong := code.any(*clashes)) is False:
        return
    numbers = list(map(value, (len(target.axes), *target.lengths, *source.lengths)))
    convention, kinds = code.context.call_conv, (types.intp,) * len(numbers)
    signature = convention.get_function_type(types.none, kinds)

    def define(builder: ir.IRBuilder, arguments: Sequence[Value]) -> None:
        convention.return_dynamic_user_exc(builder, MismatchError, tuple(arguments[2:]), kinds)

    name = f"polly.mismatch.{len(numbers)}"
    function = code.function(name, signature.return_type, signature.args, define, "cold")
    with code.when(is_wrong, likely=False):
        report = convention._get_excinfo_argument(code.builder.function)
        code.builder.call(function, [signature.args[0](None), report, *numbers])
        code.builder.ret(callconv.RETCODE_USEREXC)


def _operands(program: Program, target: Var, *others: Var) -> list[Var]:
    """Returns those that are arrays."""
    operands = target, *others
    if not program.is_array(target) or not program.type(target).mutable:
        raise UnsupportedError
    if not all(program.is_array(each) or program.is_number(each) for each in operands):
        raise UnsupportedError
    return [each for each in operands if program.is_array(each)]


def sliced(program: Program, statement: Any) -> Operation:
    """Takes `target[index] = source`."""
    target, source = statement.target, statement.value
    arrays = _operands(program, target, source)
    subscript = Subscript(program, statement, program.type(target).ndim)
    rank = getattr(program.type(source), "ndim", 0)
    if not subscript.rank or rank > subscript.rank:
        raise UnsupportedError

    def emit(site: Site) -> None:
        view, cells = subscript.view(site, site.memory(target), "A"), site.operand(source)
        _require_fit(site.code, view, cells)
        _assign(site, view, cells, cells.reads)

    return Operation(Result.UPDATE, emit, arrays, [source] * (rank == subscript.rank))


def filled(program: Program, target: Var, source: Var) -> Operation:
    """Takes `target.fill(source)`."""
    if not program.is_number(source):
        raise UnsupportedError

    def emit(site: Site) -> None:
        _assign(site, site.memory(target), site.operand(source), ())

    return Operation(Result.UPDATE, emit, _operands(program, target, source))


def chosen(program: Program, target: Var, index: Var, source: Var) -> Operation:
    """Takes `target[index] = source` for a scalar and a vector of integers, or a mask."""
    arrays = _operands(program, target, index, source)
    if [program.type(each).ndim for each in arrays] != [1, 1]:
        raise UnsupportedError

    def emit(site: Site) -> None:
        code, vector, chooser = site.code, site.memory(target), site.memory(index)
        cell = cast(code, site.scalar(source), vector.dtype)
        with code.nest(chooser.lengths) as at:
            choice = Scalar(chooser.dtype, chooser.load(code, at))
            if chooser.dtype == types.boolean:
                with code.when(choice.value):
                    vector.store(code, at, cell)
            else:
                vector.store(code, [wrapped(site, choice, vector.lengths[0])], cell)

    return Operation(Result.UPDATE, emit, arrays)


def in_place(program: Program, ufunc: Any, inputs: Sequence[Var], target: Var) -> Operation:
    """Takes a ufunc that is given the array for its result, as `a += b` is.

    Numba checks no shapes here, and looks for no overlap of the arrays that it is given.
    """
    arrays, result = _operands(program, target, *inputs), program.type(target)
    if not isinstance(ufunc, np.ufunc) or any(program.type(e).ndim > result.ndim for e in arrays):
        raise UnsupportedError
    layouts = [program.type(each).layout for each in arrays[1:]]
    order = "F" if layouts.count("F") > layouts.count("C") else "C"
    is_update = len(inputs) == 2 and inputs[0].name == target.name != inputs[1].name
    streamed = [each for each in arrays[2:] if is_update and program.type(each).ndim == result.ndim]

    def emit(site: Site) -> Memory:
        code, memory, operands = site.code, site.memory(target), list(map(site.operand, inputs))
        cells = mapped(
            site,
            operands,
            memory.axes,
            result,
            lambda *e: scalars.apply_loop(code, ufunc, result.dtype, *e),
        )
        if isinstance(operands[-1], Lazy) and operands[-1].axes:
            _assign(site, memory, cells, operands[-1].reads)
        else:
            fill(code, memory, cells, order)
        return memory

    return Operation(Result.UPDATE, emit, arrays, streamed)
