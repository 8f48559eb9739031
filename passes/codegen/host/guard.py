"""The test that chooses between a region's kernels and its original loops."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence

from llvmlite import ir

from passes.algebra import limits
from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly
from passes.codegen import types
from passes.codegen.emitter import Emitter, harmless_divisor
from passes.codegen.host.residence import Residence
from passes.codegen.host.rows import are_evenly_spaced
from passes.codegen.types import I1, I8, I32, I64, PTR, VOID, IrValue, ir_type
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.ir.read import debug
from passes.mapping.host.aliasing import Aliasing, Box
from passes.mapping.looptree import address
from passes.mapping.plan import Plan
from passes.model import expr
from passes.model.arithmetic import MATCHED_FUNCTIONS, is_library_call, libm_name
from passes.model.expr import INTEGER_DIVISIONS, Choice, Constant, Expr, Op
from passes.model.scop import HostLoad, RowCheck
from passes.residency.touches import Use

_UNPROFITABLE, _OVERLAP, _ASSUMPTION, _UNEVEN_ROWS, _OTHER_LIBM, _INSPECTED = range(6)
_FLAGS_OFFSET, _QUIET = 40, 2
"""These locate the flags of a PollyRegion, and the bit that silences its guard."""
_ENVIRONMENT_WORDS = 4
"""The size of a PollyEnvironment."""
_ANY_FUNCTION = 255
"""POLLY_LIBM_OTHER."""


class GuardEmitter(Emitter):
    def __init__(
        self, builder: ir.IRBuilder, plan: Plan, descriptor: IrValue, residence: Residence | None
    ) -> None:
        super().__init__(builder)
        self.plan, self.descriptor, self.residence = plan, descriptor, residence
        self.overwritten: dict[str, IrValue] = {}
        """For arrays that the region only reads, whether it writes their memory by another name."""
        self.is_lenient: IrValue | None = None
        """Whether the findings of an inspector are only guesses, on which no check may fail."""

    def runtime(
        self, name: str, *arguments: IrValue | Poly, result: types.IrType = VOID
    ) -> IrValue:
        values = [self.indices.poly(each) if isinstance(each, Poly) else each for each in arguments]
        return types.call(self.builder, f"polly_{name}", result, values)

    def with_residence(self, name: str, *arguments: IrValue) -> IrValue:
        """The runtime gets a copy of the slot, so that LLVM can keep the slot in a register."""
        builder = self.builder
        if self.residence is None:
            return self.runtime(name, self.descriptor, *arguments, PTR(None), result=I32)
        slot = types.spelled("ptr", self.residence.slot)
        copy = self.table("residence", [builder.load(slot, typ=PTR)])
        answer = self.runtime(name, self.descriptor, *arguments, copy, result=I32)
        builder.store(builder.load(copy, typ=PTR), slot)
        return answer

    def find_extents(self, declined: ir.Block) -> None:
        """Defines the variables that an inspector finds, where the region has one."""

    def require_no_overflow(self) -> None:
        self._require(self._exactly(algebra.TRUE), _ASSUMPTION, "an array is too large", None)

    def require_apart(self, holds: IrValue, violation: str) -> None:
        self._require(holds, _OVERLAP, violation, None)

    def require_approval(self, holds: IrValue, violation: str) -> None:
        self._require(holds, _INSPECTED, violation, None)

    def guard(self, unprofitable: ir.Block, illegal: ir.Block) -> None:
        """Goes on in a block that is reached only if offloading is legal, and may pay."""
        builder, plan, indices = self.builder, self.plan, self.indices
        small, failed = builder.append_basic_block("skip"), builder.append_basic_block("unmet")
        self._failure = ir.IRBuilder(failed).phi(PTR)
        indices.overflow = I1(0)
        self.parameters(plan.scop.parameters)
        overflow = indices.overflow
        with indices.scope():
            is_large = indices.condition(plan.is_profitable)
            is_large = builder.or_(is_large, indices.overflow)
            self.leave_unless(builder.or_(is_large, self._may_follow_data()), small)
        indices.overflow = overflow
        self.leave_unless(self._exactly(plan.has_work), small)
        self._legality(unprofitable)
        indices.overflow = None
        passed = builder.block
        self.continue_in(small)
        self._report("skipRegion", I32(_UNPROFITABLE), unprofitable)
        self.continue_in(failed)
        self._report("failGuard", self._failure, illegal)
        self.continue_in(passed)

    def _exactly(self, condition: Condition) -> IrValue:
        holds = self.indices.condition(condition)
        return self.builder.and_(holds, self.builder.not_(self.indices.overflow))

    def _require(self, holds: IrValue, why: int, violation: str, place: Instruction | None) -> None:
        """Leaves the guard unless something holds, with a PollyCondition that says what."""
        module = self.builder.module
        location = debug.location(self.plan.scop.region.module, place) if place else None
        text = bytearray(violation.encode() + b"\0")
        fields = [I32(why), I32(location.line if location else 0)]
        value = ir.Constant.literal_struct([*fields, ir.ArrayType(I8, len(text))(text)])
        name = module.get_unique_name(f"{self.descriptor.name}.condition")
        condition = ir.GlobalVariable(module, value.type, name)
        condition.linkage, condition.initializer, condition.global_constant = "private", value, True
        if self.is_lenient is not None:
            holds = self.builder.or_(holds, self.is_lenient)
        self._failure.add_incoming(types.opaque(condition), self.builder.block)
        self.leave_unless(holds, self._failure.parent)

    def _legality(self, declined: ir.Block) -> None:
        plan, indices = self.plan, self.indices
        for each in plan.scop.assumptions:
            self._require(self._exactly(each.condition), _ASSUMPTION, each.violation, each.place)
        for check in plan.scop.row_checks:
            label = plan.scop.parameters[check.table].label
            violation = f"the rows of '{label}' are not evenly spaced"
            self._require(self._are_evenly_spaced(check), _UNEVEN_ROWS, violation, None)
        self.find_extents(declined)
        for footprint in plan.footprints:
            indices.poly(footprint.allocated[1])
        for scratch in plan.scratch:
            indices.poly(scratch.size)
        self.require_no_overflow()
        for name, value in plan.aliasing.addresses.items():
            indices.define(name, indices.poly(value))
        for each in plan.aliasing.unchanged:
            self._require(self._exactly(each.condition), _OVERLAP, each.violation, each.place)
        if plan.aliasing.pairs:
            self._overlaps(plan.aliasing)
        self._libm()

    def _libm(self) -> None:
        """Checks that the program is linked with the math functions that kernels stand in for."""
        scop, module = self.plan.scop, self.builder.module
        calls = {
            libm_name(node): (node, each)
            for each in scop.statements
            for node in expr.walk(each.value, each.guard)
            if isinstance(node, Op) and is_library_call(node)
        }
        for name, (node, each) in calls.items():
            if scop.arithmetic.matched(node):
                which = MATCHED_FUNCTIONS.index(name)
                violation = (
                    f"the host's '{name}' is not glibc's for processors with FMA, which kernels "
                    "match; -polly-acc-fastmath does without that"
                )
            else:
                which, violation = _ANY_FUNCTION, f"'{name}' is not the math library's"
            type_ = ir_type(node.type)
            signature = ir.FunctionType(type_, [type_] * len(node.operands))
            function = module.globals.get(name) or ir.Function(module, signature, name)
            pointer = types.spelled("ptr", function.get_reference())
            answer = self.runtime("matchesLibm", I32(which), pointer, result=I32)
            matches = self.builder.icmp_signed("!=", answer, I32(0))
            self._require(matches, _OTHER_LIBM, violation, each.origin)

    def _overlaps(self, aliasing: Aliasing) -> None:
        """Compares the arrays' byte ranges, and looks at their cells only if some ranges meet."""
        builder, indices = self.builder, self.indices
        closer, passed = builder.append_basic_block("meet"), builder.append_basic_block("apart")
        are_apart = self._exactly(algebra.all_of(each.is_apart for each in aliasing.pairs))
        builder.cbranch(are_apart, passed, closer)
        quick, overflow = builder.block, indices.overflow
        self.continue_in(closer)
        shared: dict[str, IrValue] = {}
        with indices.scope():
            boxes = {name: self._box(name, box) for name, box in aliasing.boxes.items()}
            for pair in aliasing.pairs:
                given = boxes[pair.written.name], boxes[pair.other.name]
                answer = self.runtime("mayOverlap", *given, result=I32)
                meet = builder.icmp_signed("!=", answer, I32(0))
                meet = builder.and_(meet, builder.not_(indices.condition(pair.is_apart)))
                is_safe = builder.or_(builder.not_(meet), indices.condition(pair.reads_first))
                is_safe = builder.and_(is_safe, builder.not_(indices.overflow))
                self._require(is_safe, _OVERLAP, pair.violation, pair.place)
                if pair.reads_first != algebra.FALSE:
                    shared[pair.other.name] = builder.or_(shared.get(pair.other.name, I1(0)), meet)
        careful, indices.overflow = builder.block, overflow
        builder.branch(passed)
        self.continue_in(passed)
        for name, meet in shared.items():
            self.overwritten[name] = builder.phi(I1)
            self.overwritten[name].add_incoming(I1(0), quick)
            self.overwritten[name].add_incoming(meet, careful)

    def _box(self, name: str, box: Box) -> IrValue:
        """Returns a PollyBox."""
        start = address(self.plan.arrays[name].base or "") + box.start
        words = [start, box.width, poly(len(box.axes)), *itertools.chain(*box.axes)]
        return self.table("box", [self.indices.poly(each) for each in words])

    def table(self, name: str, words: Sequence[IrValue]) -> IrValue:
        """Returns a stack slot with each value in eight bytes of its own."""
        table = types.stack_slot(self.builder, ir.ArrayType(I8, 8 * len(words)), name, 8)
        for number, word in enumerate(words):
            self.builder.store(word, types.offset(self.builder, table, 8 * number))
        return table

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

    def counts(self, work: Sequence[Poly], huge: int = limits.GUARD_INFINITY) -> list[IrValue]:
        """If any count overflows, the first is huge and the others are zero."""
        indices = self.indices
        with indices.scope():
            before, indices.overflow = indices.overflow, I1(0)
            values = [indices.poly(each) for each in work]
            overflow, indices.overflow = indices.overflow, before
        return [
            self.builder.select(overflow, I64(0 if number else huge), value)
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

    def _report(self, call: str, reason: IrValue, onward: ir.Block) -> None:
        builder = self.builder
        self.leave_unless(builder.not_(self.is_quiet()), onward)
        types.add_attribute(self.runtime(call, self.descriptor, reason), "cold")
        builder.branch(onward)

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
                    size = scalar_bytes(parameter.type)
                    self.residence.announce_load(builder, definition.base, slot, size)
                value = builder.load(slot, typ=type_, align=definition.align)
            else:
                value = self.value(definition)
            frozen = types.frozen(builder, value, name)
            self.define_parameter(name, frozen, 1 << min(syntax.bits(parameter.type) or 64, 64) - 1)
            if parameter.type == "ptr":
                self.indices.define(str(address(name)), builder.ptrtoint(frozen, I64))

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        """The program may divide only under a condition, or in a loop that does not run."""
        if node.opcode in INTEGER_DIVISIONS:
            operands = [operands[0], harmless_divisor(self.builder, node.opcode, *operands)]
        if not _may_raise(node):
            return super().operation(node, operands)
        # The volatile accesses keep LLVM from moving the operation out from between the calls.
        saved = self.table("environment", [I64(0)] * _ENVIRONMENT_WORDS)
        self.runtime("holdEnvironment", saved)
        given = zip(node.operands, operands, strict=True)
        pinned = [v if isinstance(each, Constant) else self._pinned(v) for each, v in given]
        result = self._pinned(super().operation(node, pinned))
        self.runtime("restoreEnvironment", saved)
        return result

    def _pinned(self, value: IrValue) -> IrValue:
        slot = types.stack_slot(self.builder, value.type, "pinned")
        return types.through_volatile(self.builder, value, slot)

    def choose(self, node: Choice, done: dict[Expr, IrValue]) -> IrValue:
        return self.builder.select(*(self.value(each, done) for each in node.operands))


def _may_raise(node: Op) -> bool:
    """Says whether an operation may set errno, or raise a floating-point exception."""
    is_floating = any(
        not syntax.bits(each.type) and each.type != "ptr" for each in (node, *node.operands)
    )
    is_quiet = node.opcode in ("select", "bitcast", "fneg") or node.detail in ("fabs", "copysign")
    return is_floating and not is_quiet
