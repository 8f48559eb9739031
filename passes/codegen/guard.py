"""The test that chooses between a region's kernels and its original loops."""

from __future__ import annotations

from collections.abc import Container, Sequence

from llvmlite import ir

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly
from passes.codegen import types
from passes.codegen.emitter import Emitter
from passes.codegen.residence import Residence
from passes.codegen.rows import are_evenly_spaced
from passes.codegen.types import I1, I32, I64, PTR, VOID, IrValue
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import address
from passes.mapping.plan import Plan
from passes.residency.touches import Use
from passes.scop.expr import INTEGER_DIVISIONS, Choice, Expr, Op
from passes.scop.model import HostLoad, RowCheck

_UNPROFITABLE, _OVERLAP, _ASSUMPTION, _UNEVEN_ROWS = range(4)
_FLAGS_OFFSET, _QUIET = 40, 2
"""In a PollyRegion."""
_HUGE = 1 << 62


class GuardEmitter(Emitter):
    def __init__(
        self, builder: ir.IRBuilder, plan: Plan, descriptor: IrValue, residence: Residence | None
    ) -> None:
        super().__init__(builder)
        self.plan, self.descriptor, self.residence = plan, descriptor, residence

    def runtime(
        self, name: str, *arguments: IrValue | Poly, result: types.IrType = VOID
    ) -> IrValue:
        values = [self.indices.poly(each) if isinstance(each, Poly) else each for each in arguments]
        return types.call(self.builder, f"polly_{name}", result, values)

    def guard(self, original: ir.Block) -> None:
        """Goes on in a block that is reached only if offloading is legal, and may pay."""
        builder, plan, indices = self.builder, self.plan, self.indices
        skip = builder.append_basic_block("skip")
        reason = ir.IRBuilder(skip).phi(I32)

        def require(holds: IrValue, why: int) -> None:
            reason.add_incoming(I32(why), builder.block)
            self.leave_unless(holds, skip)

        def exactly(condition: Condition) -> IrValue:
            holds = indices.condition(condition)
            return builder.and_(holds, builder.not_(indices.overflow))

        indices.overflow = I1(0)
        self.parameters(plan.scop.parameters)
        overflow = indices.overflow
        with indices.scope():
            is_large = indices.condition(plan.is_profitable)
            is_large = builder.or_(is_large, indices.overflow)
            require(builder.or_(is_large, self._may_follow_data()), _UNPROFITABLE)
        indices.overflow = overflow
        require(exactly(plan.has_work), _UNPROFITABLE)
        for each in plan.footprints:
            indices.poly(each.allocated[1])
        for scratch in plan.scratch:
            indices.poly(scratch.size)
        assumptions = algebra.all_of(each.condition for each in plan.scop.assumptions)
        require(exactly(assumptions), _ASSUMPTION)
        for check in plan.scop.row_checks:
            require(self._are_evenly_spaced(check), _UNEVEN_ROWS)
        require(exactly(plan.is_disjoint), _OVERLAP)
        indices.overflow = None
        passed = builder.block
        self.continue_in(skip)
        self._skip(reason, original)
        self.continue_in(passed)

    def _are_evenly_spaced(self, check: RowCheck) -> IrValue:
        builder, indices = self.builder, self.indices
        start = types.offset(builder, self.uniforms[check.table], indices.poly(check.start))
        if self.residence:
            size = indices.poly(check.count * check.step)
            self.residence.announce(builder, start, size, Use.READS)
        return are_evenly_spaced(self, check, start, indices.poly(check.count))

    def _may_follow_data(self) -> IrValue:
        """Even a small call is weighed while there is data on the device."""
        if self.residence is None or self.plan.work is None:
            return I1(0)
        held = self.builder.load(types.spelled("ptr", self.residence.slot), typ=PTR)
        return self.builder.icmp_unsigned("!=", held, PTR(None))

    def counts(self, work: Sequence[Poly]) -> list[IrValue]:
        """If any count overflows, the first is huge and the others are zero."""
        indices = self.indices
        with indices.scope():
            indices.overflow = I1(0)
            values = [indices.poly(each) for each in work]
            overflow, indices.overflow = indices.overflow, None
        return [
            self.builder.select(overflow, I64(0 if number else _HUGE), value)
            for number, value in enumerate(values)
        ]

    def leave_unless(self, condition: IrValue, otherwise: ir.Block) -> None:
        passed = self.builder.append_basic_block("passed")
        self.builder.cbranch(condition, passed, otherwise)
        self.continue_in(passed)

    def is_quiet(self) -> IrValue:
        """The runtime marks a region so once it knows that nobody is counting its skips."""
        builder = self.builder
        slot = types.offset(builder, self.descriptor, _FLAGS_OFFSET)
        flags = builder.load_atomic(slot, "monotonic", 4, typ=I32)
        return builder.icmp_signed("!=", builder.and_(flags, I32(_QUIET)), I32(0))

    def _skip(self, reason: IrValue, original: ir.Block) -> None:
        builder = self.builder
        self.leave_unless(builder.not_(self.is_quiet()), original)
        types.add_attribute(self.runtime("skipRegion", self.descriptor, reason), "cold")
        builder.branch(original)

    def parameters(self, names: Container[str]) -> None:
        """Nothing here may trap, and undefined values must not reach a branch."""
        builder = self.builder
        for name, parameter in self.plan.scop.parameters.items():
            if name not in names:
                continue
            definition, type_ = parameter.definition, types.ir_type(parameter.type)
            if isinstance(definition, HostLoad):
                slot = types.offset(
                    builder, self.uniforms[definition.base], self.indices.poly(definition.offset)
                )
                if definition.when != algebra.TRUE:
                    zero = types.stack_slot(builder, type_, "unread")
                    builder.store(types.spelled(parameter.type, "zeroinitializer"), zero)
                    is_read = builder.and_(
                        self.indices.condition(definition.when), builder.not_(self.indices.overflow)
                    )
                    slot = builder.select(is_read, slot, zero)
                if self.residence:
                    self.residence.announce(
                        builder, slot, I64(scalar_bytes(parameter.type)), Use.READS
                    )
                value = builder.load(slot, typ=type_, align=definition.align)
            else:
                value = self.value(definition)
            frozen = types.frozen(builder, value, name)
            self.define_parameter(name, frozen)
            if parameter.type == "ptr":
                self.indices.define(str(address(name)), builder.ptrtoint(frozen, I64))

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        """The program may divide only under a condition, or in a loop that does not run."""
        if node.opcode in INTEGER_DIVISIONS:
            builder, (left, right) = self.builder, operands
            traps = builder.icmp_signed("==", right, right.type(0))
            if node.opcode[0] == "s":
                is_lowest = builder.icmp_signed("==", left, left.type(-(1 << left.type.width - 1)))
                traps = builder.or_(
                    traps, builder.and_(is_lowest, builder.icmp_signed("==", right, right.type(-1)))
                )
            operands = [left, builder.select(traps, right.type(1), right)]
        return super().operation(node, operands)

    def choose(self, node: Choice, done: dict[Expr, IrValue]) -> IrValue:
        return self.builder.select(*(self.value(each, done) for each in node.operands))
