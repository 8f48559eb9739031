"""The IR of a loop within an expression."""

from __future__ import annotations

from typing import Protocol

from llvmlite import ir

from passes.codegen.indices import Indices
from passes.codegen.types import IrValue
from passes.model import expr
from passes.model.expr import Carried, Expr, Repeat


class Emitter(Protocol):
    """What a loop needs of the emitter of the expression around it."""

    builder: ir.IRBuilder
    indices: Indices

    def continue_in(self, block: ir.Block) -> None: ...
    def value(self, root: Expr, done: dict[Expr, IrValue], /) -> IrValue: ...


def repeat(emitter: Emitter, node: Repeat, done: dict[Expr, IrValue]) -> list[IrValue]:
    """The variables when the loop has ended. `done` has all that is computed before it starts."""
    builder, before = emitter.builder, emitter.builder.block
    header, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(header)
    emitter.continue_in(header)
    phis = [builder.phi(done[each].type) for each in node.firsts]
    named = dict(zip(node.names, phis, strict=True))
    inside = done | {
        each: named[each.text]
        for each in expr.walk(node.again, *node.nexts)
        if isinstance(each, Carried) and each.text in named
    }
    with emitter.indices.scope():
        builder.cbranch(emitter.value(node.again, inside), body, after)
        emitter.continue_in(body)
        nexts = [emitter.value(each, inside) for each in node.nexts]
    for phi, first, following in zip(phis, node.firsts, nexts, strict=True):
        phi.add_incoming(done[first], before)
        phi.add_incoming(following, builder.block)
    builder.branch(header)
    emitter.continue_in(after)
    return phis
