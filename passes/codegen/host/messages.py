"""Wraps calls of MPI, so that the runtime sees their arguments before them and requests after."""

from __future__ import annotations

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I8, I32, I64, PTR, VOID, IrValue
from passes.ir.analysis.mpi import MpiCall
from passes.ir.instruction import Instruction

_FORTRAN, _WAITS = 1, 2
"""GPUJIT.h's POLLY_MPI_ flags."""


class MpiWrappers:
    """Makes the functions on first use. They are always inlined.

    Each takes the call's own arguments, then the residence's slot and the labels of the arrays
    that have escaped, and last the `escaping` pointers whose memory the runtime may change.
    """

    def __init__(self, additions: ir.Module, prefix: str) -> None:
        self._additions, self._prefix = additions, prefix
        self._made: dict[tuple[str, ...], IrValue] = {}

    def of(self, call: Instruction, known: MpiCall, escaping: int) -> IrValue:
        key = call.parts.detail, str(escaping), *(each.type for each in call.operands)
        if key not in self._made:
            self._made[key] = self._wrapper(call, known, escaping)
        return self._made[key]

    def _wrapper(self, call: Instruction, known: MpiCall, escaping: int) -> IrValue:
        symbol = call.parts.detail[1:]
        own = [types.ir_type(each.type) for each in call.operands]
        result = VOID if known.is_fortran else I32
        callee = types.unlisted(self._additions, ir.FunctionType(result, own), symbol)
        signature = ir.FunctionType(result, [*own, PTR, I64, *[PTR] * escaping])
        name = f"{self._prefix}.{symbol}.{len(self._made)}"
        function = ir.Function(self._additions, signature, name)
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        arguments, (slot, escaped, *exclusive) = (
            function.args[: len(own)],
            function.args[len(own) :],
        )
        builder = ir.IRBuilder(function.append_basic_block())
        words = types.stack_slot(builder, ir.ArrayType(I64, len(own)))
        described = [self._descriptor(name, symbol, known), words]

        held = builder.load(slot, typ=PTR)
        is_held = builder.icmp_unsigned("!=", held, PTR(None))
        # A request may have to be known to a residence that a later region fills.
        with builder.if_then(builder.or_(is_held, types.I1(known.starts_request))):
            for pointer in exclusive:
                builder.asm(ir.FunctionType(VOID, [PTR]), "", "r", [pointer], side_effect=True)
            for number, each in enumerate(arguments):
                word = builder.sext(each, I64) if each.type == I32 else each
                builder.store(word, types.offset(builder, words, 8 * number))
            left = types.call(builder, "polly_beforeMpi", PTR, [held, *described, escaped])
            builder.store(left, slot)
        returned = builder.call(callee, arguments)
        if known.has_requests:
            held = builder.load(slot, typ=PTR)
            with builder.if_then(builder.icmp_unsigned("!=", held, PTR(None))):
                code = I32(0) if known.is_fortran else returned
                types.call(builder, "polly_afterMpi", VOID, [held, *described, code])
        if known.is_fortran:
            builder.ret_void()
        else:
            builder.ret(returned)
        return function

    def _descriptor(self, name: str, symbol: str, known: MpiCall) -> IrValue:
        """A PollyMpiCall. It is writable, so that it gets the function's address and no stub's."""
        letters = bytearray(known.signature.encode() + b"\0")
        text = self._global(f"{name}.signature", ir.ArrayType(I8, len(letters))(letters))
        flags = I32(_FORTRAN * known.is_fortran | _WAITS * known.is_barrier)
        fields = [text, types.spelled("ptr", f"@{symbol}"), flags]
        return self._global(f"{name}.callee", ir.Constant.literal_struct(fields))

    def _global(self, name: str, value: IrValue) -> IrValue:
        variable = ir.GlobalVariable(self._additions, value.type, name)
        variable.linkage, variable.initializer = "private", value
        return types.opaque(variable)
