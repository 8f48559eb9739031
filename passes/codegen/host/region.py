"""The host's side of a region: the guard, the transfers and the launches. See GPUJIT.h."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from llvmlite import ir
from llvmlite.ir._utils import NameScope

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly, var
from passes.codegen import types
from passes.codegen.builder import Builder
from passes.codegen.device.kernel import Argument, Kernel
from passes.codegen.host.findings import RECURRING, Findings, findings
from passes.codegen.host.guard import GuardEmitter
from passes.codegen.host.libomp import CORES
from passes.codegen.host.residence import Residence
from passes.codegen.types import I8, I32, I64, PTR, VOID, IrValue
from passes.ir import syntax
from passes.ir.analysis import hints
from passes.mapping.host.footprints import Footprint
from passes.mapping.looptree import Launch, Node
from passes.mapping.plan import Plan
from passes.model.expr import Access, read
from passes.options import Options
from passes.residency.touches import Use

_DONE, _RUN_ORIGINAL = range(2)
_READ, _WRITE, _UNCERTAIN, _SCRATCH, _RESULT, _MAY_BE_MAPPED = 1, 2, 4, 8, 16, 32
_MAPPERS = ("@mmap", "@mmap64", "@mremap", "@shmat")
_ARRAY_BYTES = 24
"""The size of a PollyArray."""
_USE_BYTES, _ON_DEVICE_OFFSET = 64, 56
"""This is the layout of a PollyUse."""


@dataclass(frozen=True)
class HostCode:
    """Blocks of LLVM IR to splice in. Those with a label below are left without a terminator."""

    allocas: str
    blocks: str
    start: str
    original: str
    """The label of the block that goes on to the original loops."""
    done: str
    """The label of the block that goes on to the region's exit."""
    live_outs: Mapping[str, str]
    """The GPU's value for each that the code after the region uses."""
    illegal: str | None = None
    """The label of the block that goes on to the fallback regions, if there are any."""

    @classmethod
    def of(
        cls,
        function: ir.Function,
        original: ir.Block,
        done: ir.Block,
        live_outs: Mapping[str, IrValue],
        illegal: ir.Block | None,
    ) -> HostCode:
        allocas, *blocks = function.blocks
        code = cls(
            syntax.without_needless_quotes("\n".join(f"  {each}" for each in allocas.instructions)),
            syntax.without_needless_quotes("\n".join(_text(block) for block in blocks)),
            f"%{blocks[0].name}",
            f"%{original.name}",
            f"%{done.name}",
            {
                name: syntax.without_needless_quotes(value.get_reference())
                for name, value in live_outs.items()
            },
            f"%{illegal.name}" if illegal else None,
        )
        types.discard([function])
        return code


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


def detached_function(module: ir.Module, descriptor: IrValue) -> ir.IRBuilder:
    """Where to write a region's `HostCode`."""
    function = types.unlisted(module, ir.FunctionType(VOID, []), "polly.host")
    function.scope = _Prefixed(descriptor.name.replace("_region_", "."))
    function.append_basic_block("allocas")
    return Builder(function.append_basic_block("guard"))


def host_code(
    module: ir.Module,
    plan: Plan,
    descriptor: IrValue,
    kernels: Mapping[Launch, Loaded],
    options: Options,
    residence: Residence | None,
    team: str | None,
    *,
    has_fallbacks: bool,
) -> HostCode:
    """`team` is the argument of `CORES`, if OpenMP's threads would run the original loops."""
    builder = detached_function(module, descriptor)
    emitter = _HostEmitter(builder, plan, descriptor, kernels, options, residence, team)
    return emitter.emit(builder.append_basic_block("illegal") if has_fallbacks else None)


class _HostEmitter(GuardEmitter):
    def __init__(
        self,
        builder: ir.IRBuilder,
        plan: Plan,
        descriptor: IrValue,
        kernels: Mapping[Launch, Loaded],
        options: Options,
        residence: Residence | None,
        team: str | None,
    ) -> None:
        super().__init__(builder, plan, descriptor, residence)
        self._kernels, self._options, self._team = kernels, options, team
        self._on_host = [each for each in plan.footprints if not each.array.is_on_device]
        self._findings: Findings | None = None
        self._has_fallbacks = False

    def find_extents(self, declined: ir.Block) -> None:
        if self.plan.inspector:
            self._findings = findings(self, declined, has_fallbacks=self._has_fallbacks)
            self.is_lenient = self.builder.not_(self._findings.are_exact)

    def emit(self, illegal: ir.Block | None) -> HostCode:
        builder, plan = self.builder, self.plan
        original, done = builder.append_basic_block("original"), builder.append_basic_block("done")
        declined = builder.append_basic_block("declined") if self.residence else original
        self._has_fallbacks = illegal is not None
        self.guard(declined, illegal or declined)
        uses = self._uses() if self.residence or plan.work else ()
        if plan.work:
            self._choose(plan.work, uses, original)
        if plan.work and self._findings:
            guessed = builder.append_basic_block("guessed")
            self.leave_unless(self._findings.are_exact, guessed)
            with builder.goto_block(guessed):
                self._findings.inspect()
        self._begin(uses, declined)
        self.pointers |= {each.array.name: self._base(each) for each in plan.footprints}
        is_direct = self._options.managed_memory or (plan.footprints and not self._on_host)
        if is_direct:
            self._snapshots()
        context = self.runtime("initContext", result=PTR)
        if is_direct:
            self._run(waits=True, saves=True)
        elif self.residence:
            for number, each in enumerate(self._on_host):
                place = types.offset(builder, uses[0], _USE_BYTES * number + _ON_DEVICE_OFFSET)
                self._point_at(each, builder.load(place, typ=PTR))
            self._snapshots()
            self._run(saves=True)
        else:
            sizes = [each.allocated[1] for each in self._on_host]
            handles = [self.runtime("allocateMemoryForDevice", n, result=PTR) for n in sizes]
            for each, handle in zip(self._on_host, handles, strict=True):
                self._copy_in(each, handle)
            self._snapshots(are_copies=True)
            self._run()
            for each, handle in zip(self._on_host, handles, strict=True):
                self._copy_out(each, handle)
            for handle in handles:
                self.runtime("freeDeviceMemory", handle)
        self.runtime("freeContext", context)
        live_outs = {each.original.text: self.value(each.value) for each in plan.scop.live_outs}
        self._end(uses, declined, done)
        if self.residence:
            self.residence.announce(builder, PTR(None), I64(-1), Use.WRITES)
            builder.branch(original)
            self.continue_in(original)
        return HostCode.of(builder.function, original, done, live_outs, illegal)

    def address(self, access: Access) -> IrValue:
        """The host touches only results."""
        return self.pointers[access.array]

    # The region.

    def _base(self, footprint: Footprint) -> IrValue:
        return self.uniforms[footprint.array.base or ""]

    def _host_start(self, footprint: Footprint) -> IrValue:
        return types.offset(
            self.builder, self._base(footprint), self.indices.poly(footprint.allocated[0])
        )

    def _run(self, *, waits: bool = False, saves: bool = False) -> None:
        """With `saves`, the kernels write the only current copy of each array."""
        plan = self.plan
        written = [each for each in plan.footprints if each.array.name in plan.scop.written]
        exposed = [each for each in written if saves or each.array.is_on_device]
        restorers = [self._saved(each) for each in exposed] if plan.exited else []
        self.nodes(plan.host)
        is_mixed = len(self._on_host) < len(plan.footprints)
        if waits or is_mixed or any(each.array.is_result for each in plan.scratch):
            self.runtime("synchronizeDevice")

        def roll_back() -> None:
            for each in restorers:
                each()
            self.runtime("abandonRegion")

        if plan.exited:
            has_exited = self.builder.icmp_signed("!=", self.value(read(plan.exited)), I32(0))
            self.branch(has_exited, roll_back)

    def _saved(self, footprint: Footprint) -> Callable[[], None]:
        """Takes a snapshot of what the kernels may write, and returns what emits its way back."""
        builder, written = self.builder, footprint.written
        start = types.offset(
            builder, self.pointers[footprint.array.name], self.indices.poly(written.first)
        )
        slot, size = types.stack_slot(builder, PTR, "saved"), self.indices.poly(written.size)

        def save() -> None:
            builder.store(self.runtime("snapshot", start, size, result=PTR), slot)

        def restore() -> None:
            self.runtime("restore", start, builder.load(slot, typ=PTR), size)

        self._when(written.exists, save)
        return lambda: self._when(written.exists, restore)

    def _snapshots(self, *, are_copies: bool = False) -> None:
        """Points each array that is overwritten by another name at a copy of its old contents."""
        builder = self.builder
        for each in self.plan.footprints:
            name, (first, size) = each.array.name, each.allocated
            if name not in self.overwritten or (are_copies and not each.array.is_on_device):
                continue
            skipped, length = self.indices.poly(first), self.indices.poly(size)
            before, live = builder.block, self.pointers[name]
            with builder.if_then(self.overwritten[name]):
                start = types.offset(builder, live, skipped)
                copy = self.runtime("snapshot", start, length, result=PTR)
                moved, taken = types.offset(builder, copy, builder.neg(skipped)), builder.block
            self.pointers[name] = builder.phi(PTR)
            self.pointers[name].add_incoming(live, before)
            self.pointers[name].add_incoming(moved, taken)

    def _uses(self) -> tuple[IrValue, ...]:
        """A table of PollyUse, and its length."""
        footprints = () if self._options.managed_memory else self._on_host
        words = []
        for each in footprints:
            (first, size), needed, written = each.allocated, each.copied_in, each.written
            numbers = [size, needed.first - first, needed.size, written.first - first, written.size]
            numbers.append(algebra.select(each.is_overwritten, 0, each.granule))
            words += [self._host_start(each), *map(self.indices.poly, numbers), PTR(None)]
        return self.table("uses", words), I32(len(footprints))

    def _with_residence(self, name: str, *arguments: IrValue) -> IrValue:
        """Calls the runtime, and then labels the arrays."""
        builder, answer = self.builder, self.with_residence(name, *arguments)
        if self.residence is None:
            return answer
        for each in self._on_host if name != "beginResidentRegion" else ():
            if labels := self.residence.labels.get(each.array.base or ""):
                size = self.indices.poly(each.allocated[1])
                self.residence.label(builder, self._host_start(each), size, labels)
        return answer

    def _choose(self, work: Sequence[Poly], uses: Sequence[IrValue], original: ir.Block) -> None:
        *usual, inspecting = work
        values = self.counts([*usual, inspecting * var(RECURRING)] if self._findings else usual)
        cores = self._cores()
        if self._findings:
            once = self.counts([inspecting * (1 - var(RECURRING))])[0]
            values += [cores or I64(0), self.builder.select(self._findings.are_exact, I64(0), once)]
        elif cores:
            values += [I64(0), cores]
        counts = self.table("work", values)
        chosen = self._with_residence("chooseDevice", counts, I32(len(values)), *uses)
        self.leave_unless(self.builder.icmp_signed("!=", chosen, I32(0)), original)

    def _cores(self) -> IrValue | None:
        """Returns how many times faster than one thread the CPU runs the original loops."""
        if self._team:
            return types.call(self.builder, CORES, I64, [types.spelled("i32", self._team)])
        region = self.plan.scop.region
        shortcuts = hints.calls(region.blocks, hints.Hint.SHORTCUT)
        names = {hints.stated(region.module, each, hints.CORES) for each in shortcuts}
        most = None
        for name in sorted(filter(None, names)):
            own = I64(int(name)) if name.isdigit() else types.call(self.builder, name, I64, [])
            most = types.call(self.builder, "llvm.smax.i64", I64, [most, own]) if most else own
        return most

    def _begin(self, uses: Sequence[IrValue], original: ir.Block) -> None:
        builder, plan = self.builder, self.plan
        maps = any(each in plan.scop.region.module.declarations for each in _MAPPERS)
        listed = [
            (self._host_start(each), each.allocated[1], _flags(each) + _MAY_BE_MAPPED * maps)
            for each in self._on_host
        ]
        listed += [
            (ir.Constant(PTR, None), each.size, poly(_RESULT if each.array.is_result else _SCRATCH))
            for each in plan.scratch
        ]
        words = []
        for start, size, flags in listed:
            words += [start, self.indices.poly(size), builder.trunc(self.indices.poly(flags), I32)]
        table, count = self.table("arrays", words), I32(len(listed))
        if self.residence:
            begun = self._with_residence("beginResidentRegion", table, count, *uses)
        else:
            begun = self.runtime("beginRegion", self.descriptor, table, count, result=I32)
        types.add_attribute(begun, "cold")
        self.leave_unless(builder.icmp_signed("!=", begun, I32(0)), original)
        for number, each in enumerate(plan.scratch, start=len(self._on_host)):
            self.pointers[each.array.name] = builder.load(
                types.offset(builder, table, _ARRAY_BYTES * number), typ=PTR
            )

    def _end(self, uses: Sequence[IrValue], original: ir.Block, done: ir.Block) -> None:
        builder = self.builder
        failed = builder.append_basic_block("failed")
        if self.residence:
            answer = self._with_residence("endResidentRegion", *uses)
        else:
            answer = self.runtime("endRegion", self.descriptor, result=I32)
        outcome = builder.switch(answer, failed)
        outcome.add_case(I32(_DONE), done)
        outcome.add_case(I32(_RUN_ORIGINAL), original)
        self.continue_in(failed)
        self.runtime("reportFailure")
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
            footprint.allocated,
            footprint.copied_in,
            footprint.written,
        )
        start = self._host_start(footprint)
        if (copied.first, copied.size) == (first, size):
            self.runtime("copyFromHostToDevice", start, handle, size)
        else:
            self._when(
                copied.exists,
                lambda: self.runtime(
                    "copyRangeToDevice",
                    start,
                    handle,
                    copied.start - first,
                    copied.end - copied.start,
                ),
            )
        self._when(
            written.exists & ~footprint.is_overwritten,
            lambda: self.runtime(
                "watchRange", handle, written.start - first, written.end - written.start
            ),
        )
        self._point_at(footprint, self.runtime("getDevicePtr", handle, result=PTR))

    def _point_at(self, footprint: Footprint, device: IrValue) -> None:
        self.pointers[footprint.array.name] = types.offset(
            self.builder, device, self.indices.poly(-footprint.allocated[0])
        )

    def _copy_out(self, footprint: Footprint, handle: IrValue) -> None:
        (first, size), written = footprint.allocated, footprint.written
        start = self._host_start(footprint)

        def everything() -> None:
            if (written.first, written.size) == (first, size):
                self.runtime("copyFromDeviceToHost", handle, start, size)
            else:
                self.runtime(
                    "copyRangeToHost",
                    handle,
                    start,
                    written.start - first,
                    written.end - written.start,
                )

        def changes() -> None:
            self.runtime("copyChangesToHost", handle, start, poly(footprint.granule))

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
        function = self.runtime("getKernel", loaded.ptx, loaded.name, result=PTR)
        self.runtime("launchKernel" if is_flat else "launchKernel3D", function, *sizes, params)
        self.runtime("freeKernel", function)

    def _argument(self, argument: Argument) -> IrValue:
        if argument.kind == "array":
            return self.pointers[argument.name]
        if argument.kind == "variable":
            return self.indices.variables[argument.name]
        value = self.uniforms[argument.name]
        return self.builder.zext(value, I8) if argument.type == "i1" else value


def _flags(footprint: Footprint) -> Poly:
    written = algebra.select(footprint.written.exists, _WRITE, 0)
    return (
        written + _READ * footprint.is_read + algebra.select(footprint.is_uncertain, _UNCERTAIN, 0)
    )


def _text(block: ir.Block) -> str:
    lines: list[str] = []
    block.descr(lines)
    return "".join(lines)
