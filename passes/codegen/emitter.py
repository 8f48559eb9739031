"""Expressions and loop trees as LLVM IR: what kernels and host code have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from llvmlite import ir

from passes.algebra.magnitudes import UNKNOWN
from passes.codegen import types
from passes.codegen.indices import Indices
from passes.codegen.repeats import repeat
from passes.codegen.steps import StepEmitter
from passes.codegen.types import I64, IrValue, ir_type
from passes.ir import syntax
from passes.ir.analysis.math_functions import EXACT_FUNCTIONS
from passes.ir.instruction import CASTS
from passes.mapping.looptree import Assign, Fetch, For, If, Let, Node, Run, While
from passes.model import complexes, expr
from passes.model.expr import (
    Access,
    Choice,
    Constant,
    Expr,
    Final,
    Gather,
    Index,
    Op,
    Outside,
    Read,
    Repeat,
    Test,
    Uniform,
)
from passes.model.freeform import Pointee
from passes.model.steps import Atomic, Local, Steps

_FLOAT_SUFFIX = {
    "float": "f32",
    "double": "f64",
    "half": "f16",
    "bfloat": "bf16",
    "x86_fp80": "f80",
    "fp128": "f128",
    "ppc_fp128": "ppcf128",
}


class Emitter:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self.indices = Indices(builder)
        self.uniforms: dict[str, IrValue] = {}
        self.pointers: dict[str, IrValue] = {}
        """Where each array starts."""
        self.steps = StepEmitter(self, ())

    def define_parameter(self, name: str, value: IrValue, bound: int = UNKNOWN) -> None:
        self.uniforms[name] = value
        if isinstance(value.type, ir.IntType) and value.type.width <= 64:
            self.indices.define(name, self.builder.sext(value, I64), bound)

    def address(self, access: Access) -> IrValue:
        raise NotImplementedError

    def at(self, access: Access, offset: IrValue) -> IrValue:
        """Returns the address of an access whose place depends on data."""
        return types.offset(self.builder, self.pointers[access.array], offset)

    def special(self, node: Node) -> None:
        """Emits a node that only kernels, or only the host, have."""
        raise NotImplementedError

    def library_call(self, name: str, arguments: list[IrValue]) -> IrValue:
        """A function of libm."""
        type_ = arguments[0].type
        if str(type_) in ("float", "double"):
            return types.call(self.builder, name + "f" * (str(type_) == "float"), type_, arguments)
        if name == "fmod":
            return self.builder.frem(*arguments)
        return types.call(
            self.builder, f"llvm.{name}.{_FLOAT_SUFFIX[str(type_)]}", type_, arguments
        )

    # Expressions.

    def value(self, node: Expr, done: dict[Expr, IrValue] | None = None) -> IrValue:
        done = {} if done is None else done
        pending = [node]
        while pending:
            missing = [each for each in expr.always_needed(pending[-1]) if each not in done]
            if pending[-1] in done:
                pending.pop()
            elif missing:
                pending += reversed(missing)
            else:
                each = pending.pop()
                done[each] = (
                    self.choose(each, done) if isinstance(each, Choice) else self.leaf(each, done)
                )
        return done[node]

    def leaf(self, node: Expr, done: dict[Expr, IrValue]) -> IrValue:
        builder, type_ = self.builder, ir_type(node.type)
        if isinstance(node, Repeat):
            return repeat(self, node, done)
        operands = [done[each] for each in node.operands]
        if isinstance(node, Final):
            return operands[0][node.number]
        if isinstance(node, Constant | Outside):
            return types.spelled(node.type, node.text)
        if isinstance(node, Uniform):
            return self.uniforms[node.text]
        if isinstance(node, Index):
            return builder.trunc(self.indices.poly(node.value), type_)
        if isinstance(node, Test):
            return self.indices.condition(node.condition)
        if isinstance(node, Read):
            return builder.load(self.address(node.access), typ=type_, align=node.access.align)
        if isinstance(node, Gather):
            return builder.load(
                self.at(node.access, operands[0]), typ=type_, align=node.access.align
            )
        if isinstance(node, Atomic):
            given = [self.at(node.access, operands[0]), operands[1]]
            builder._insert(instruction := _Atomic(builder.block, type_, node.operation, given))
            return instruction
        if isinstance(node, Local):
            return self.steps.read(node)
        if isinstance(node, Pointee):
            return type_(None)
        assert isinstance(node, Op)
        return self.operation(node, operands)

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        builder, opcode, type_ = self.builder, node.opcode, ir_type(node.type)
        if opcode == "getelementptr":
            return types.offset(builder, *operands)
        if opcode == "select":
            return builder.select(*operands)
        if node.detail in complexes.PRODUCT_PARTS:
            known = dict(zip(node.operands, operands, strict=True))
            return self.value(complexes.product(node), known)
        if opcode == "call" and node.detail not in EXACT_FUNCTIONS:
            return self.library_call(node.detail, operands)
        if opcode == "call":
            suffix = node.type if syntax.bits(node.type) else _FLOAT_SUFFIX[node.type]
            return types.call(builder, f"llvm.{node.detail}.{suffix}", type_, operands)
        if opcode in CASTS:
            instruction = ir.CastInstr(builder.block, opcode, operands[0], type_)
        else:
            kind = _Comparison if opcode in ("icmp", "fcmp") else ir.Instruction
            instruction = kind(builder.block, type_, f"{opcode} {node.detail}".strip(), operands)
        builder._insert(instruction)
        return instruction

    def choose(self, node: Choice, done: dict[Expr, IrValue]) -> IrValue:
        """Evaluates only the chosen side, after whatever both sides need."""
        left, right = map(expr.certain_nodes, node.operands[1:])
        for each in (each for each in left if each in right):
            self.value(each, done)
        results = []

        def side(operand: Expr) -> Callable[[], None]:
            return lambda: results.append((self.value(operand, dict(done)), self.builder.block))

        self.branch(done[node.operands[0]], side(node.operands[1]), side(node.operands[2]))
        phi = self.builder.phi(ir_type(node.type))
        for result, block in results:
            phi.add_incoming(result, block)
        return phi

    # Control flow.

    def branch(
        self,
        condition: IrValue,
        then: Callable[[], None],
        otherwise: Callable[[], None] | None = None,
    ) -> None:
        builder = self.builder
        sides = [(builder.append_basic_block(), each) for each in (then, otherwise) if each]
        after = builder.append_basic_block()
        builder.cbranch(condition, sides[0][0], sides[1][0] if otherwise else after)
        for block, emit in sides:
            self.continue_in(block)
            with self.indices.scope():
                emit()
            builder.branch(after)
        self.continue_in(after)

    def continue_in(self, block: ir.Block) -> None:
        """Moves a block to the end, so that the text reads in the order in which it runs."""
        blocks = self.builder.function.blocks
        blocks.append(blocks.pop(blocks.index(block)))
        self.builder.position_at_end(block)

    def nodes(self, body: Iterable[Node]) -> None:
        for node in body:
            if isinstance(node, Let):
                self.indices.let(node.name, node.value)
            elif isinstance(node, If):
                otherwise = (
                    functools.partial(self.nodes, node.otherwise) if node.otherwise else None
                )
                self.branch(
                    self.indices.condition(node.condition),
                    functools.partial(self.nodes, node.body),
                    otherwise,
                )
            elif isinstance(node, For):
                self._loop(node)
            elif isinstance(node, Assign):
                self._assign(node)
            elif isinstance(node, Fetch):
                self._fetch(node)
            elif isinstance(node, While):
                self._while(node)
            elif isinstance(node, Run):
                self.run(node.steps)
            else:
                self.special(node)

    def run(self, program: Steps) -> None:
        self.steps = StepEmitter(self, program)
        self.steps.emit(program)

    def _assign(self, node: Assign) -> None:
        done: dict[Expr, IrValue] = {}

        def store() -> None:
            value, place = self.value(node.value, done), self.address(node.target)
            self.builder.store(value, place, node.target.align)

        if node.guard is None:
            store()
        else:
            self.branch(self.value(node.guard, done), store)

    def _fetch(self, node: Fetch) -> None:
        value = self.builder.sext(self.value(node.value), I64)
        self.indices.define(node.name, value, 1 << syntax.bits(node.value.type) - 1)

    def _while(self, node: While) -> None:
        builder = self.builder
        header, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(header)
        self.continue_in(header)
        with self.indices.scope():
            builder.cbranch(self.value(node.test), body, after)
            self.continue_in(body)
            self.nodes(node.body)
            builder.branch(header)
        self.continue_in(after)

    def _loop(self, node: For) -> None:
        builder, indices = self.builder, self.indices
        bound = indices.counter_magnitude(node.name, node.first, node.condition, node.step)
        type_ = indices.type_for(bound)
        first, before = indices.poly(node.first, type_), builder.block
        header, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(header)
        self.continue_in(header)
        counter = builder.phi(type_)
        counter.add_incoming(first, before)
        with indices.scope():
            define = indices.define_unrolled if node.unroll == 0 else indices.define
            define(node.name, counter, bound)
            builder.cbranch(indices.condition(node.condition), body, after)
            self.continue_in(body)
            with indices.scope():
                self.nodes(node.body)
            counter.add_incoming(
                builder.add(counter, indices.poly(node.step, type_), flags=["nsw"]), builder.block
            )
            self.annotate(builder.branch(header), node)
        self.continue_in(after)

    def annotate(self, back_edge: IrValue, loop: For) -> None:
        """Passes a loop's wishes on to LLVM, where that matters."""


class _Comparison(ir.Instruction):  # type: ignore[misc]
    def descr(self, buf: list[str]) -> None:
        left, right = self.operands
        buf.append(f"{self.opname} {left.type} {left.get_reference()}, {right.get_reference()}\n")


class _Atomic(ir.Instruction):  # type: ignore[misc]
    """It orders nothing else, and only the threads of the device take part."""

    def descr(self, buf: list[str]) -> None:
        operands = ", ".join(f"{each.type} {each.get_reference()}" for each in self.operands)
        buf.append(f'atomicrmw {self.opname} {operands} syncscope("device") monotonic\n')


def harmless_divisor(builder: ir.IRBuilder, opcode: str, left: IrValue, right: IrValue) -> IrValue:
    """Returns the divisor, or 1 where the division would trap."""
    traps = builder.icmp_signed("==", right, right.type(0))
    if opcode[0] == "s":
        is_lowest = builder.icmp_signed("==", left, left.type(-(1 << left.type.width - 1)))
        is_negated = builder.icmp_signed("==", right, right.type(-1))
        traps = builder.or_(traps, builder.and_(is_lowest, is_negated))
    return builder.select(traps, right.type(1), right)
