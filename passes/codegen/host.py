"""The host's side of a region: the guard, the transfers and the launches. See GPUJIT.h."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from llvmlite import ir
from llvmlite.ir._utils import NameScope

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly
from passes.codegen import types
from passes.codegen.emitter import Emitter
from passes.codegen.kernel import Argument, Kernel
from passes.codegen.types import I1, I8, I32, I64, PTR, VOID, IrValue
from passes.mapping.footprints import Footprint
from passes.mapping.looptree import Launch, Node, address
from passes.mapping.plan import Plan
from passes.options import Options
from passes.scop.expr import Access, Choice, Expr, Op
from passes.scop.model import HostLoad

_UNPROFITABLE, _OVERLAP, _ASSUMPTION = range(3)
_DONE, _RUN_ORIGINAL = range(2)
_READ, _WRITE, _UNCERTAIN, _SCRATCH, _RESULT = 1, 2, 4, 8, 16
_ARRAY_BYTES = 24
"""The size of a PollyArray."""


@dataclass(frozen=True)
class HostCode:
    """Blocks of LLVM IR to splice in. Two are left without a terminator."""

    allocas: str
    blocks: str
    start: str
    original: str
    """The label of the block that goes on to the original loops."""
    done: str
    """The label of the block that goes on to the region's exit."""
    live_outs: Mapping[str, str]
    """The GPU's value for each that the code after the region uses."""


@dataclass(frozen=True)
class Loaded:
    kernel: Kernel
    ptx: IrValue
    name: IrValue


class _Prefixed(NameScope):  # type: ignore[misc]
    """Keeps new names apart from those of the function that they will be spliced into."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def register(self, name: str, deduplicate: bool = False) -> str:
        own = name if name.startswith("polly_launch_") else f"{self._prefix}.{name or 'v'}"
        return str(super().register(own, deduplicate))


def host_code(
    module: ir.Module,
    plan: Plan,
    descriptor: IrValue,
    kernels: Mapping[Launch, Loaded],
    options: Options,
) -> HostCode:
    function = ir.Function(module, ir.FunctionType(VOID, []), "polly.host")
    del module.globals[function.name]
    module.scope._useset.discard(function.name)
    function.scope = _Prefixed(descriptor.name.replace("_region_", "."))
    return _HostEmitter(function, plan, descriptor, kernels, options).emit()


class _HostEmitter(Emitter):
    def __init__(
        self,
        function: ir.Function,
        plan: Plan,
        descriptor: IrValue,
        kernels: Mapping[Launch, Loaded],
        options: Options,
    ) -> None:
        function.append_basic_block("allocas")
        super().__init__(ir.IRBuilder(function.append_basic_block("guard")))
        self._plan, self._descriptor, self._kernels, self._options = (
            plan,
            descriptor,
            kernels,
            options,
        )

    def _runtime(
        self, name: str, *arguments: IrValue | Poly, result: types.IrType = VOID
    ) -> IrValue:
        values = [self.indices.poly(each) if isinstance(each, Poly) else each for each in arguments]
        return types.call(self.builder, f"polly_{name}", result, values)

    def emit(self) -> HostCode:
        builder, plan = self.builder, self._plan
        original, done = builder.append_basic_block("original"), builder.append_basic_block("done")
        self._guard(original)
        self._begin(original)
        context = self._runtime("initContext", result=PTR)
        if self._options.managed_memory:
            self.pointers |= {each.array.name: self._base(each) for each in plan.footprints}
            self.nodes(plan.host)
            self._runtime("synchronizeDevice")
        else:
            sizes = [_allocated(each)[1] for each in plan.footprints]
            handles = [self._runtime("allocateMemoryForDevice", n, result=PTR) for n in sizes]
            for each, handle in zip(plan.footprints, handles, strict=True):
                self._copy_in(each, handle)
            self.nodes(plan.host)
            if any(each.array.is_result for each in plan.scratch):
                self._runtime("synchronizeDevice")
            for each, handle in zip(plan.footprints, handles, strict=True):
                self._copy_out(each, handle)
            for handle in handles:
                self._runtime("freeDeviceMemory", handle)
        self._runtime("freeContext", context)
        live_outs = {
            each.original.text: self.value(each.value).get_reference()
            for each in plan.scop.live_outs
        }
        self._end(original, done)
        allocas, *blocks = builder.function.blocks
        return HostCode(
            _unquoted("\n".join(f"  {each}" for each in allocas.instructions)),
            _unquoted("\n".join(_text(block) for block in blocks)),
            f"%{blocks[0].name}",
            f"%{original.name}",
            f"%{done.name}",
            {name: _unquoted(value) for name, value in live_outs.items()},
        )

    # The guard.

    def _guard(self, original: ir.Block) -> None:
        builder, plan, indices = self.builder, self._plan, self.indices
        skip = builder.append_basic_block("skip")
        reason = ir.IRBuilder(skip).phi(I32)

        def require(condition: Condition, why: int, overflow_passes: bool = False) -> None:
            before = indices.overflow
            holds = indices.condition(condition)
            if overflow_passes:
                with_overflow, indices.overflow = indices.overflow, before
                holds = builder.or_(holds, with_overflow)
            else:
                holds = builder.and_(holds, builder.not_(indices.overflow))
            passed = builder.append_basic_block("check")
            reason.add_incoming(I32(why), builder.block)
            builder.cbranch(holds, passed, skip)
            self.continue_in(passed)

        indices.overflow = I1(0)
        self._parameters()
        require(plan.has_work, _UNPROFITABLE)
        with indices.scope():
            require(plan.is_profitable, _UNPROFITABLE, overflow_passes=True)
        for size in self._sizes():
            indices.poly(size)
        require(algebra.all_of(each.condition for each in plan.scop.assumptions), _ASSUMPTION)
        require(plan.is_disjoint, _OVERLAP)
        indices.overflow = None
        passed = builder.block
        builder.position_at_end(skip)
        self._runtime("skipRegion", self._descriptor, reason)
        builder.branch(original)
        builder.position_at_end(passed)

    def _sizes(self) -> list[Poly]:
        return [
            *(_allocated(each)[1] for each in self._plan.footprints),
            *(each.size for each in self._plan.scratch),
        ]

    def _parameters(self) -> None:
        """Nothing here may trap, and undefined values must not reach a branch."""
        builder = self.builder
        for name, parameter in self._plan.scop.parameters.items():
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
                value = builder.load(slot, typ=type_, align=definition.align)
            else:
                value = self.value(definition)
            frozen = ir.Instruction(builder.block, type_, "freeze", [value], name)
            builder._insert(frozen)
            self.define_parameter(name, frozen)
            if parameter.type == "ptr":
                self.indices.define(str(address(name)), builder.ptrtoint(frozen, I64))

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        """The program may divide only under a condition, or in a loop that does not run."""
        if node.opcode in ("sdiv", "udiv", "srem", "urem"):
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

    def address(self, access: Access) -> IrValue:
        """The host reads only results."""
        return self.pointers[access.array]

    # The region.

    def _base(self, footprint: Footprint) -> IrValue:
        return self.uniforms[footprint.array.base or ""]

    def _host_start(self, footprint: Footprint) -> IrValue:
        return types.offset(
            self.builder, self._base(footprint), self.indices.poly(_allocated(footprint)[0])
        )

    def _begin(self, original: ir.Block) -> None:
        builder, plan = self.builder, self._plan
        listed = [
            (self._host_start(each), _allocated(each)[1], _flags(each)) for each in plan.footprints
        ]
        listed += [
            (ir.Constant(PTR, None), each.size, poly(_RESULT if each.array.is_result else _SCRATCH))
            for each in plan.scratch
        ]
        table = types.stack_slot(builder, ir.ArrayType(I8, _ARRAY_BYTES * len(listed)), "arrays", 8)
        for number, (start, size, flags) in enumerate(listed):
            members = (start, self.indices.poly(size), builder.trunc(self.indices.poly(flags), I32))
            for place, member in enumerate(members):
                builder.store(
                    member, types.offset(builder, table, _ARRAY_BYTES * number + 8 * place)
                )
        begun = self._runtime("beginRegion", self._descriptor, table, I32(len(listed)), result=I32)
        offloaded = builder.append_basic_block("offloaded")
        builder.cbranch(builder.icmp_signed("!=", begun, I32(0)), offloaded, original)
        self.continue_in(offloaded)
        for number, each in enumerate(plan.scratch, start=len(plan.footprints)):
            self.pointers[each.array.name] = builder.load(
                types.offset(builder, table, _ARRAY_BYTES * number), typ=PTR
            )

    def _end(self, original: ir.Block, done: ir.Block) -> None:
        builder = self.builder
        failed = builder.append_basic_block("failed")
        outcome = builder.switch(self._runtime("endRegion", self._descriptor, result=I32), failed)
        outcome.add_case(I32(_DONE), done)
        outcome.add_case(I32(_RUN_ORIGINAL), original)
        self.continue_in(failed)
        self._runtime("reportFailure")
        builder.branch(done)
        self.continue_in(done)
        self.continue_in(original)

    def _when(
        self,
        condition: Condition,
        then: Callable[[], None],
        otherwise: Callable[[], None] | None = None,
    ) -> None:
        if condition == algebra.TRUE:
            then()
        elif condition != algebra.FALSE:
            self.branch(self.indices.condition(condition), then, otherwise)
        elif otherwise:
            otherwise()

    def _copy_in(self, footprint: Footprint, handle: IrValue) -> None:
        (first, size), copied, written = (
            _allocated(footprint),
            footprint.copied_in,
            footprint.written,
        )
        start = self._host_start(footprint)
        if (copied.first, copied.size) == (first, size):
            self._runtime("copyFromHostToDevice", start, handle, size)
        else:
            self._when(
                copied.exists,
                lambda: self._runtime(
                    "copyRangeToDevice",
                    start,
                    handle,
                    copied.start - first,
                    copied.end - copied.start,
                ),
            )
        self._when(
            written.exists & ~footprint.is_overwritten,
            lambda: self._runtime(
                "watchRange", handle, written.start - first, written.end - written.start
            ),
        )
        device = self._runtime("getDevicePtr", handle, result=PTR)
        self.pointers[footprint.array.name] = types.offset(
            self.builder, device, self.indices.poly(-first)
        )

    def _copy_out(self, footprint: Footprint, handle: IrValue) -> None:
        (first, size), written = _allocated(footprint), footprint.written
        start = self._host_start(footprint)

        def everything() -> None:
            if (written.first, written.size) == (first, size):
                self._runtime("copyFromDeviceToHost", handle, start, size)
            else:
                self._runtime(
                    "copyRangeToHost",
                    handle,
                    start,
                    written.start - first,
                    written.end - written.start,
                )

        def changes() -> None:
            self._runtime("copyChangesToHost", handle, start, poly(footprint.granule))

        self._when(
            written.exists, lambda: self._when(footprint.is_overwritten, everything, changes)
        )

    # Launches.

    def special(self, node: Node) -> None:
        assert isinstance(node, Launch)
        builder, loaded = self.builder, self._kernels[node]
        arguments, stem = (
            loaded.kernel.arguments,
            loaded.kernel.name.replace("kernel", "polly_launch"),
        )
        params = types.stack_slot(builder, ir.ArrayType(PTR, len(arguments)), f"{stem}_params")
        for number, argument in enumerate(arguments):
            value = self._argument(argument)
            slot = types.stack_slot(builder, value.type, f"{stem}_param_{number}")
            builder.store(value, slot)
            builder.store(slot, types.offset(builder, params, 8 * number))
        is_flat = node.grid[2] == 1
        sizes = [
            builder.trunc(self.indices.poly(each), I32)
            if each.constant is None
            else I32(each.offset)
            for each in (*node.grid[: 2 if is_flat else 3], *node.block)
        ]
        function = self._runtime("getKernel", loaded.ptx, loaded.name, result=PTR)
        self._runtime("launchKernel" if is_flat else "launchKernel3D", function, *sizes, params)
        self._runtime("freeKernel", function)

    def _argument(self, argument: Argument) -> IrValue:
        if argument.kind == "array":
            return self.pointers[argument.name]
        if argument.kind == "variable":
            return self.indices.variables[argument.name]
        value = self.uniforms[argument.name]
        return self.builder.zext(value, I8) if argument.type == "i1" else value


def _allocated(footprint: Footprint) -> tuple[Poly, Poly]:
    """The first byte and the size of the device's copy, which keeps the host's alignment."""
    first, size = footprint.touched.first, footprint.touched.size
    slack = (address(footprint.array.base or "") + first) % footprint.alignment
    slack = algebra.select(footprint.touched.exists, slack, 0)
    return first - slack, size + slack


def _flags(footprint: Footprint) -> Poly:
    written = algebra.select(footprint.written.exists, _WRITE, 0)
    return (
        written + _READ * footprint.is_read + algebra.select(footprint.is_uncertain, _UNCERTAIN, 0)
    )


def _text(block: ir.Block) -> str:
    lines: list[str] = []
    block.descr(lines)
    return "".join(lines)


def _unquoted(text: str) -> str:
    """Spells our own names as LLVM would print them."""
    return re.sub(r'(?m)(%|^)"(polly[._][\w.]+)"', r"\1\2", text)
