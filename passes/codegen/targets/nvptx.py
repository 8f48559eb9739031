"""A kernel as NVPTX IR, and as PTX from LLVM's back end."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import llvmlite.binding as binding
from llvmlite import ir

from passes.algebra.poly import select
from passes.codegen import types
from passes.codegen.device.kernel import Kernel, KernelEmitter, stored_type
from passes.codegen.targets import libdevice
from passes.codegen.targets.quotients import quick_quotient
from passes.codegen.types import I32, VOID, IrValue
from passes.errors import OptionError
from passes.ir import llvm
from passes.ir.instruction import Instruction
from passes.ir.module import Module
from passes.mapping import looptree
from passes.mapping.looptree import (
    BLOCK,
    GRID_SIZE,
    THREAD,
    Barrier,
    CommitCopies,
    CopyAsync,
    For,
    GridBarrier,
    MatrixMultiply,
    Node,
    Run,
    Speculation,
    Variant,
    WaitCopies,
)
from passes.model.expr import Access, Op
from passes.options import Options

PORTABLE = 60
"""The oldest architecture that portable PTX runs on."""
_TRIPLE = "nvptx64-nvidia-cuda"
_ARCHITECTURES = (
    50,
    52,
    53,
    60,
    61,
    62,
    70,
    72,
    75,
    80,
    86,
    87,
    88,
    89,
    90,
    100,
    101,
    103,
    110,
    120,
    121,
)
_REGISTERS = ("tid", "ctaid", "ntid", "nctaid")
_GLOBAL, _SHARED = 1, 3
_MANY_STORES = 200
"""LLVM looks back only so far for the store that a load reads, so more need a second round."""
_MEET = (
    "{{ .reg .b32 before, now; .reg .pred waits; {fence}"
    "atom{release}.global.add.u32 before, [$0], $1; "
    "again: ld{acquire}.global.u32 now, [$0]; xor.b32 now, now, before; "
    "setp.ge.s32 waits, now, 0; @waits bra again; {fence}}}"
)
_ORDERED = {"fence": "", "release": ".release.gpu", "acquire": ".acquire.gpu"}
_FENCED = {"fence": "membar.gl; ", "release": "", "acquire": ".volatile"}


@dataclass(frozen=True)
class Compiled:
    variant: Variant
    architecture: int
    ir: str
    ptx: str


def requested_architecture(options: Options) -> int | None:
    if options.cuda_version is None:
        return None
    match = re.fullmatch(r"sm_(\d+)", options.cuda_version)
    if not match or int(match[1]) not in _ARCHITECTURES:
        known = ", ".join(f"sm_{each}" for each in _ARCHITECTURES)
        raise OptionError(f"unknown CUDA target '{options.cuda_version}'; the targets are {known}")
    return int(match[1])


class Compiler:
    """Compiles one module's kernels. Those that differ only in their names are compiled once."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._done: dict[tuple[int, str], tuple[str, str]] = {}
        """For an architecture and IR without names, the first such kernel's name and its PTX."""

    def variants(self, kernel: Kernel) -> tuple[Compiled, ...]:
        """Returns every variant, or only the best one for the target that was asked for."""
        targets = [(each, each.architecture or PORTABLE) for each in kernel.launch.variants]
        if requested := requested_architecture(self._options):
            fitting = [each for each in kernel.launch.variants if each.architecture <= requested]
            targets = [(each, requested) for each in fitting[-1:]]
        return tuple(self._compile(kernel, *each) for each in targets)

    def _compile(self, kernel: Kernel, variant: Variant, architecture: int) -> Compiled:
        emitter, machine = _NvptxEmitter(kernel, variant, architecture), _machine(architecture)
        text = _printed(emitter.module, machine)
        types.discard(emitter.module.functions)
        nameless = text.replace(f'"{kernel.name}"', "")
        for number, each in enumerate(kernel.arguments):
            nameless = nameless.replace(f'%"{each.name}"', f"%{number}")
        if (architecture, nameless) not in self._done:
            level = 1 if kernel.launch.is_in_registers else 2
            module = _optimised(text, machine, emitter.library_functions, self._options, level)
            if _stores_of_steps(variant) > _MANY_STORES:
                llvm.optimise(module, machine, 3, vectorise=False)
            if " fcmp " in text:
                module = _with_exact_choices(module)
            self._done[architecture, nameless] = kernel.name, _tidy(machine.emit_assembly(module))
        name, ptx = self._done[architecture, nameless]
        return Compiled(variant, architecture, text, ptx.replace(name, kernel.name))


def _stores_of_steps(variant: Variant) -> int:
    """Counts the stores of free-form bodies that go to the device's memory."""
    runs = (each for each in looptree.walk(variant.body) if isinstance(each, Run))
    own = {each.name for each in variant.buffers}
    return sum(target.array not in own for each in runs for target in each.targets)


def _machine(architecture: int) -> llvm.TargetMachine:
    llvm.initialise()
    target = binding.Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=f"sm_{architecture}", opt=2)


def _printed(module: ir.Module, machine: llvm.TargetMachine) -> str:
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    return str(module)


def _optimised(
    text: str,
    machine: llvm.TargetMachine,
    library: Mapping[str, str],
    options: Options,
    level: int = 2,
) -> llvm.ModuleRef:
    """Returns the module, linked with libdevice and optimised."""
    module = llvm.load(text)
    module.verify()
    if library:
        libdevice.link(module, options, library)
    llvm.optimise(module, machine, level, vectorise=False)
    return module


def _with_exact_choices(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """Keeps the back end from turning `x < 0 ? x : 0` into `min`, which gives -0.0 for -0.0.

    It does that where it knows one side to be no NaN, but does not look through a `freeze`.
    """
    parsed, numbers, is_edited = Module(str(module)), itertools.count(), False
    for function in parsed.functions.values():
        tests = {each.name: each for each in function.instructions() if each.opcode == "fcmp"}
        for block in function.blocks:
            edited = []
            for each in block.instructions:
                test = tests.get(each.operands[0].text) if each.opcode == "select" else None
                if test and not set(test.operands).isdisjoint(each.operands):
                    frozen, is_edited = f"%polly.frozen.{next(numbers)}", True
                    edited.append(Instruction(f"  {frozen} = freeze i1 {test.name}"))
                    edited.append(
                        Instruction(each.text.replace(f"i1 {test.name},", f"i1 {frozen},", 1))
                    )
                else:
                    edited.append(each)
            block.instructions = edited
    return llvm.reparse(str(parsed)) if is_edited else module


def optimised_library(declarations: Iterable[ir.Function], prefix: str, options: Options) -> str:
    """Defines each function as libdevice's that has the same name without `prefix`."""
    source, names = ir.Module("library", ir.Context()), {}
    for each in declarations:
        function, name = ir.Function(source, each.ftype, each.name), each.name.removeprefix(prefix)
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(types.call(builder, f"__nv_{name}", each.ftype.return_type, function.args))
        names[f"__nv_{name}"] = name
    machine = _machine(PORTABLE)
    return str(_optimised(_printed(source, machine), machine, names, options))


def _tidy(ptx: str) -> str:
    lines = (line.split("//")[0].rstrip() for line in ptx.splitlines())
    return "\n".join(line for line in lines if line) + "\n"


class _NvptxEmitter(KernelEmitter):
    table_space = _GLOBAL

    def __init__(self, kernel: Kernel, variant: Variant, architecture: int) -> None:
        self._architecture = architecture
        self._doubts: IrValue | None = None
        """Within a `Speculation`, the word that is negative once a quotient has been in doubt."""
        self.module = ir.Module(kernel.name, ir.Context())
        self.library_functions: dict[str, str] = {}
        """The name in libm of each function of libdevice that the kernel calls."""
        parameters = [
            ir.PointerType(addrspace=_GLOBAL)
            if each.kind == "array"
            else types.ir_type(stored_type(each))
            for each in kernel.arguments
        ]
        function = ir.Function(self.module, ir.FunctionType(VOID, parameters), kernel.name)
        super().__init__(function, kernel, variant)
        self._describe(function)
        hardware = [
            types.call(self.builder, f"llvm.nvvm.read.ptx.sreg.{register}.{axis}", I32)
            for register in _REGISTERS
            for axis in "xyz"
        ]
        shared = ir.GlobalVariable(self.module, ir.ArrayType(types.I8, 0), "shared_memory", _SHARED)
        shared.align = 16
        self.emit(function.args, hardware, types.opaque(shared, _SHARED))

    def _describe(self, function: ir.Function) -> None:
        launch = self.kernel.launch
        function.calling_convention = "ptx_kernel"
        function.attributes.add("convergent")
        function.attributes.add("nounwind")
        types.add_attribute(function, f'"nvvm.maxntid"="{launch.most_threads}"')
        if launch.blocks_per_processor:
            types.add_attribute(function, f'"nvvm.minctasm"="{launch.blocks_per_processor}"')
        # `noalias` also lets LLVM move accesses across a barrier, behind which other threads write.
        has_barrier = any(isinstance(node, Barrier) for node in looptree.walk(self.variant.body))
        for argument, value in zip(self.kernel.arguments, function.args, strict=True):
            value.name = argument.name
            if argument.kind == "array" and not (
                has_barrier and argument.name in self.kernel.written
            ):
                value.add_attribute("noalias")

    def library_call(self, name: str, arguments: list[IrValue]) -> IrValue:
        name += "f" * isinstance(arguments[0].type, ir.FloatType)
        self.library_functions[f"__nv_{name}"] = name
        return types.call(self.builder, f"__nv_{name}", arguments[0].type, arguments)

    def nodes(self, body: Iterable[Node]) -> None:
        for node in body:
            if isinstance(node, Speculation):
                self._speculate(node)
            else:
                super().nodes([node])

    def _speculate(self, node: Speculation) -> None:
        builder = self.builder
        scalars = (each for each in self.variant.buffers if not (each.is_shared or each.shape))
        places = {self.pointers[each.name]: ir.IntType(8 * each.size) for each in scalars}
        saved = [(builder.load(place, typ=type_), place) for place, type_ in places.items()]
        self._doubts = doubts = types.stack_slot(builder, I32, "doubts")
        is_tried = self.indices.condition(node.condition)
        builder.store(builder.select(is_tried, I32(0), I32(-1)), doubts)
        self.branch(is_tried, lambda: self.nodes(node.body))
        self._doubts = None

        def start_again() -> None:
            for each in saved:
                builder.store(*each)
            self.nodes(node.otherwise)

        self.branch(builder.icmp_signed("<", builder.load(doubts, typ=I32), I32(0)), start_again)

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        if node.opcode != "fdiv" or self._doubts is None:
            return super().operation(node, operands)
        quotient, doubt = quick_quotient(self.builder, *operands)
        so_far = self.builder.load(self._doubts, typ=I32)
        self.builder.store(self.builder.or_(so_far, doubt), self._doubts)
        return quotient

    def annotate(self, back_edge: IrValue, loop: For) -> None:
        if loop.unroll is None:
            return
        kind = {0: "full", 1: "disable"}.get(loop.unroll, "count")
        words = [f"llvm.loop.unroll.{kind}", *([I32(loop.unroll)] if kind == "count" else [])]
        hint = self.module.add_metadata(words)
        identity = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        identity.operands = (identity, hint)
        back_edge.set_metadata("llvm.loop", identity)

    def special(self, node: Node) -> None:
        builder = self.builder
        if isinstance(node, Barrier):
            types.call(builder, "llvm.nvvm.barrier.cta.sync.aligned.all", VOID, [I32(0)])
            if isinstance(node, GridBarrier):
                is_delegate = THREAD[0].equals(0) & (GRID_SIZE[0] > 1)
                self.branch(self.indices.condition(is_delegate), lambda: self._meet(node.counter))
                self.special(Barrier())
        elif isinstance(node, CopyAsync):
            name = (
                f"llvm.nvvm.cp.async.{'cg' if node.size == 16 else 'ca'}.shared.global.{node.size}"
            )
            types.call(builder, name, VOID, [self.address(node.target), self.address(node.source)])
        elif isinstance(node, CommitCopies):
            types.call(builder, "llvm.nvvm.cp.async.commit.group", VOID)
        elif isinstance(node, WaitCopies):
            types.call(builder, "llvm.nvvm.cp.async.wait.group", VOID, [I32(node.groups_left)])
        else:
            assert isinstance(node, MatrixMultiply)
            self._matrix_multiply(node)

    def _meet(self, counter: Access) -> None:
        """One thread of each block adds to the counter. Together they flip its top bit, no more."""
        share = select(BLOCK[0].equals(0), (1 << 31) + 1 - GRID_SIZE[0], 1)
        arguments = [self.address(counter), self.builder.trunc(self.indices.poly(share), I32)]
        signature = ir.FunctionType(VOID, [each.type for each in arguments])
        text = _MEET.format(**_ORDERED if self._architecture >= 70 else _FENCED)
        self.builder.asm(signature, text, "l,r,~{memory}", arguments, True)

    def _matrix_multiply(self, node: MatrixMultiply) -> None:
        builder, count, depth = self.builder, len(node.cells), len(node.right)
        type_, rows = types.ir_type(node.cells[0].type), count // 2
        cells = [self.address(each) for each in node.cells]
        inputs = [self.value(each) for each in (*node.left, *node.right)]
        kinds, constraint = "f64.f64.f64.f64", "d"
        if type_ == I32:
            inputs = [self._packed(inputs[n : n + depth]) for n in range(0, len(inputs), depth)]
            signs = (getattr(each[0], "opcode", "") == "sext" for each in (node.left, node.right))
            kinds, constraint = "s32.{}8.{}8.s32".format(*("s" if e else "u" for e in signs)), "r"
        inputs += [builder.load(each, typ=type_, align=node.cells[0].align) for each in cells]
        numbers = iter(range(count + len(inputs)))
        groups = (
            "{" + ", ".join(f"${next(numbers)}" for _ in range(n)) + "}"
            for n in (count, rows, 1, count)
        )
        text = f"mma.sync.aligned.m{8 * rows}n8k{4 * depth}.row.col.{kinds} {', '.join(groups)};"
        signature = ir.FunctionType(ir.LiteralStructType([type_] * count), [type_] * len(inputs))
        constraints = ",".join([f"={constraint}"] * count + [constraint] * len(inputs))
        result = builder.asm(signature, text, constraints, inputs, False)
        for attribute in ("convergent", "readnone", "nounwind"):
            result.attributes.add(attribute)
        for number, cell in enumerate(cells):
            builder.store(builder.extract_value(result, number), cell, node.cells[0].align)

    def _packed(self, values: list[IrValue]) -> IrValue:
        """Returns a word of the values' low bytes, from its own lowest on."""
        builder, vector = self.builder, ir.VectorType(types.I8, len(values))(ir.Undefined)
        for number, each in enumerate(values):
            vector = builder.insert_element(vector, builder.trunc(each, types.I8), I32(number))
        return builder.bitcast(vector, I32)
