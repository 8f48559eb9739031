"""The calls that tell the runtime about the host's accesses, each behind a test for a residence."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir

from passes.codegen import types
from passes.codegen.types import I1, I8, I32, I64, PTR, VOID, IrType, IrValue
from passes.residency.touches import Use

_Body = Callable[[ir.IRBuilder, Sequence[IrValue]], IrValue]

_ELEMENT_BYTES_OFFSET, _RANK_OFFSET, _DIMENSIONS_OFFSET = 8, 20, 24
_DIMENSION_BYTES, _EXTENT_OFFSET, _STRIDE_OFFSET = 24, 8, 16
"""This is the layout of a dimension in flang's array descriptors."""


class Announcers:
    """Makes the functions on first use. They are always inlined, and return whether they called.

    Each takes the residence's slot first. Then comes a flag that skips the call, then the runtime's
    own arguments, and last the `escaping` pointers whose memory the call may change.
    """

    def __init__(self, additions: ir.Module, prefix: str) -> None:
        self._additions, self._prefix = additions, prefix

    def share(self, escaping: int) -> IrValue:
        def finish(builder: ir.IRBuilder, left: IrValue, *arguments: IrValue) -> IrValue:
            _, size, use = arguments
            is_whole = builder.icmp_signed("<", size, I64(0))
            is_write = builder.icmp_signed("==", use, I32(int(Use.WRITES)))
            return builder.select(builder.and_(is_whole, is_write), PTR(None), left)

        return self._tested("shareWithHost", [PTR, I64, I32], escaping, finish=finish)

    def share_labelled(self, escaping: int) -> IrValue:
        return self._tested("shareLabelled", [I64, I32], escaping)

    def share_described(self, escaping: int) -> IrValue:
        return self._tested("shareDescribed", [PTR, I32], escaping, body=_share_described)

    def free(self, escaping: int) -> IrValue:
        return self._tested("freeInResidence", [PTR, PTR, I64], escaping)

    def label(self, escaping: int) -> IrValue:
        return self._tested("labelInResidence", [PTR, I64, I64], escaping)

    def copy(self, escaping: int) -> IrValue:
        return self._tested("copyInResidence", [PTR, PTR, I64], escaping)

    def fill(self, escaping: int) -> IrValue:
        return self._tested("fillInResidence", [PTR, I32, I64], escaping)

    def _tested(
        self,
        call: str,
        parameters: list[IrType],
        escaping: int,
        *,
        finish: Callable[..., IrValue] | None = None,
        body: _Body | None = None,
    ) -> IrValue:
        """`finish` may spell out what the residence becomes. `body` replaces the runtime's call."""
        name = f"{self._prefix}.{call}{escaping or ''}"
        if name in self._additions.globals:
            return self._additions.globals[name]
        signature = ir.FunctionType(I1, [PTR, I1, *parameters, *[PTR] * escaping])
        function = ir.Function(self._additions, signature, name)
        function.linkage = "internal"
        for attribute in ("alwaysinline", "nounwind"):
            function.attributes.add(attribute)
        slot, skip, *arguments = function.args[: 2 + len(parameters)]
        builder = ir.IRBuilder(function.append_basic_block())
        held = builder.load(slot, typ=PTR)
        is_held = builder.icmp_unsigned("!=", held, PTR(None))
        with builder.if_then(builder.and_(is_held, builder.not_(skip))):
            for pointer in function.args[2 + len(parameters) :]:
                builder.asm(ir.FunctionType(VOID, [PTR]), "", "r", [pointer], side_effect=True)
            left = builder.call(self._rare_call(call, parameters, body), [held, *arguments])
            builder.store(finish(builder, left, *arguments) if finish else left, slot)
            builder.ret(I1(1))
        builder.ret(I1(0))
        return function

    def _rare_call(self, call: str, parameters: list[IrType], body: _Body | None) -> IrValue:
        name = f"{self._prefix}.{call}.rare"
        if name not in self._additions.globals:
            signature = ir.FunctionType(PTR, [PTR, *parameters])
            function = types.rare_function(self._additions, signature, name)
            builder, arguments = ir.IRBuilder(function.append_basic_block()), function.args
            if body:
                builder.ret(body(builder, arguments))
            else:
                builder.ret(types.call(builder, f"polly_{call}", PTR, arguments))
        return self._additions.globals[name]


def _share_described(builder: ir.IRBuilder, arguments: Sequence[IrValue]) -> IrValue:
    """Announces the bytes from the lowest element of a Fortran array to its highest."""
    held, descriptor, use = arguments

    def field(offset: IrValue | int, type_: IrType = I64) -> IrValue:
        return builder.load(types.offset(builder, descriptor, offset), typ=type_)

    base, element = field(0, PTR), field(_ELEMENT_BYTES_OFFSET)
    rank = builder.zext(field(_RANK_OFFSET, I8), I64)
    entry = builder.block
    test, step, done = map(builder.append_basic_block, ("test", "step", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    axis, low, high = phis = [builder.phi(I64) for _ in range(3)]
    builder.cbranch(builder.icmp_signed("<", axis, rank), step, done)

    builder.position_at_end(step)
    dimension = builder.add(builder.mul(axis, I64(_DIMENSION_BYTES)), I64(_DIMENSIONS_OFFSET))
    extent = field(builder.add(dimension, I64(_EXTENT_OFFSET)))
    stride = field(builder.add(dimension, I64(_STRIDE_OFFSET)))
    is_long = builder.icmp_signed(">", extent, I64(1))
    reach = builder.select(is_long, builder.mul(builder.sub(extent, I64(1)), stride), I64(0))
    descends = builder.icmp_signed("<", reach, I64(0))
    following = [
        builder.add(axis, I64(1)),
        builder.select(descends, builder.add(low, reach), low),
        builder.select(descends, high, builder.add(high, reach)),
    ]
    builder.branch(test)
    for phi, first, later in zip(phis, [I64(0), I64(0), element], following, strict=True):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, step)

    builder.position_at_end(done)
    start, size = types.offset(builder, base, low), builder.sub(high, low)
    return types.call(builder, "polly_shareWithHost", PTR, [held, start, size, use])
