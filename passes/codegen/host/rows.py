"""The guard's loop over a table of row pointers."""

from __future__ import annotations

from passes.codegen import types
from passes.codegen.emitter import Emitter
from passes.codegen.types import I1, I64, PTR, IrValue
from passes.model.scop import RowCheck


def are_evenly_spaced(emitter: Emitter, check: RowCheck, start: IrValue, count: IrValue) -> IrValue:
    """It reads no further than the first entry that is not where the model has it."""
    builder, pitch = emitter.builder, emitter.indices.poly(check.pitch)
    before = builder.block
    header, body, after = (builder.append_basic_block("rows") for _ in range(3))
    builder.branch(header)
    emitter.continue_in(header)
    row = builder.phi(I64)
    builder.cbranch(builder.icmp_signed("<", row, count), body, after)
    emitter.continue_in(body)
    entry = types.offset(builder, start, builder.mul(row, I64(check.step)))
    expected = types.offset(builder, emitter.uniforms[check.first], builder.mul(row, pitch))
    row.add_incoming(I64(0), before)
    row.add_incoming(builder.add(row, I64(1)), body)
    found = types.frozen(builder, builder.load(entry, typ=PTR, align=1))
    builder.cbranch(builder.icmp_unsigned("==", found, expected), header, after)
    emitter.continue_in(after)
    result = builder.phi(I1)
    result.add_incoming(I1(1), header)
    result.add_incoming(I1(0), body)
    return result
