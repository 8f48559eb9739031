"""A kernel's arguments, and what its body has in common on the GPU and in the emulator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal

from llvmlite import ir

from passes.algebra.magnitudes import UNKNOWN, Magnitudes, magnitude, of_counter
from passes.algebra.poly import Condition, Poly
from passes.codegen import types
from passes.codegen.builder import Builder
from passes.codegen.device import libm
from passes.codegen.device.arithmetic import like_host
from passes.codegen.emitter import Emitter
from passes.codegen.types import I8, I64, IrValue
from passes.mapping import looptree
from passes.mapping.looptree import (
    BLOCK,
    BLOCK_SIZE,
    GRID_SIZE,
    THREAD,
    Body,
    Fetch,
    For,
    If,
    Launch,
    Let,
    Variant,
)
from passes.mapping.plan import Plan
from passes.model import expr
from passes.model.arithmetic import Arithmetic
from passes.model.expr import Access, Expr, Op
from passes.model.scop import Array

HARDWARE = (THREAD, BLOCK, BLOCK_SIZE, GRID_SIZE)
_SHARED_ALIGNMENT = 16


@dataclass(frozen=True)
class Argument:
    kind: Literal["array", "parameter", "variable"]
    name: str
    type: str


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    launch: Launch
    arguments: tuple[Argument, ...]
    arrays: Mapping[str, Array]
    written: frozenset[str]
    magnitudes: Magnitudes
    """These bound its integer arguments and the hardware's indices."""
    arithmetic: Arithmetic

    @classmethod
    def of(cls, name: str, launch: Launch, plan: Plan) -> Kernel:
        nodes = [node for variant in launch.variants for node in looptree.walk(variant.body)]
        parts = [
            part
            for node in nodes
            for part in _parts(getattr(node, each.name) for each in fields(node))
        ]
        roots = [part for part in parts if isinstance(part, Expr)]
        accesses = [part for part in parts if isinstance(part, Access)]
        used = expr.arrays(*roots) | {access.array for access in accesses}
        arrays = {name: array for name, array in plan.arrays.items() if name in used}
        terms = [part for part in parts if not isinstance(part, Expr)]
        terms += [stride for array in arrays.values() for stride in array.strides]
        names = expr.names(*roots).union(*(term.names for term in terms))
        names -= {node.name for node in nodes if isinstance(node, Let | Fetch | For)}
        names -= {
            str(each) for group in (*HARDWARE, map(looptree.address, arrays)) for each in group
        }
        parameters = plan.scop.parameters
        arguments = [Argument("array", each, "ptr") for each in arrays]
        arguments += [Argument("parameter", n, p.type) for n, p in parameters.items() if n in names]
        arguments += [
            Argument("variable", each, "i64") for each in sorted(names - parameters.keys())
        ]
        targets = [node.target for node in nodes if isinstance(node, looptree.Assign)]
        targets += [
            each for node in nodes if isinstance(node, looptree.Run) for each in node.targets
        ]
        written = frozenset(each.array for each in targets)
        magnitudes = _magnitudes(launch, plan)
        return cls(
            name, launch, tuple(arguments), arrays, written, magnitudes, plan.scop.arithmetic
        )


def _magnitudes(launch: Launch, plan: Plan) -> Magnitudes:
    known = _on_the_way(launch, plan.host, launch.magnitudes)
    assert known is not None
    for axis, blocks in enumerate(launch.grid):
        known |= {str(each[axis]): launch.most_threads for each in (THREAD, BLOCK_SIZE)}
        known |= {str(each[axis]): magnitude(blocks, known) for each in (BLOCK, GRID_SIZE)}
    return known


def _on_the_way(launch: Launch, body: Body, outer: Magnitudes) -> dict[str, int] | None:
    """The magnitudes of the variables that the host has defined when it reaches a launch."""
    known = dict(outer)
    for node in body:
        if node is launch:
            return known
        if isinstance(node, Let):
            bound = magnitude(node.value, known)
            known[node.name] = min(bound, launch.magnitudes.get(node.name, bound))
        elif isinstance(node, For | If):
            inner, sides = known, [node.body, *([node.otherwise] if isinstance(node, If) else [])]
            if isinstance(node, For):
                bound = of_counter(node.name, node.first, node.condition, node.step, known)
                inner = known | {node.name: min(bound, launch.magnitudes.get(node.name, bound))}
            for side in sides:
                if (found := _on_the_way(launch, side, inner)) is not None:
                    return found
    return None


def _parts(values: Iterable[object]) -> Iterator[Poly | Condition | Access | Expr]:
    for value in values:
        if isinstance(value, tuple):
            yield from _parts(value)
        elif isinstance(value, Poly | Condition | Access | Expr):
            yield value


def stored_type(argument: Argument) -> str:
    """An `i1` travels as a byte."""
    return "i8" if argument.type == "i1" else argument.type


def shared_layout(variant: Variant) -> tuple[dict[str, int], int]:
    """Where each shared buffer starts, and their total size."""
    starts, size = {}, 0
    for buffer in variant.buffers:
        if buffer.is_shared:
            starts[buffer.name] = size
            size += -(-buffer.size // _SHARED_ALIGNMENT) * _SHARED_ALIGNMENT
    return starts, size


class KernelEmitter(Emitter):
    table_space = 0
    """The address space of constant tables."""

    def __init__(self, function: ir.Function, kernel: Kernel, variant: Variant) -> None:
        super().__init__(Builder(function.append_basic_block("entry")))
        self.kernel, self.variant = kernel, variant
        self.indices.narrows = True
        self._buffers = {buffer.name: buffer for buffer in variant.buffers}

    def emit(
        self, arguments: Sequence[IrValue], hardware: Sequence[IrValue], shared: IrValue
    ) -> None:
        """`hardware` holds the 32-bit values of `HARDWARE`, one after the other."""
        builder, magnitudes = self.builder, self.kernel.magnitudes
        for index, value in zip(
            (each for group in HARDWARE for each in group), hardware, strict=True
        ):
            self.indices.define(str(index), value, magnitudes[str(index)])
        for argument, value in zip(self.kernel.arguments, arguments, strict=True):
            if argument.kind == "array":
                self.pointers[argument.name] = value
                self.indices.define(
                    str(looptree.address(argument.name)), builder.ptrtoint(value, I64)
                )
            else:
                own = builder.trunc(value, types.I1) if argument.type == "i1" else value
                self.define_parameter(argument.name, own, magnitudes.get(argument.name, UNKNOWN))
        for name in self.kernel.launch.divisors:
            self.indices.prepare_division(name)
        starts, _ = shared_layout(self.variant)
        for name, buffer in self._buffers.items():
            if buffer.is_shared:
                self.pointers[name] = types.offset(builder, shared, starts[name])
            else:
                self.pointers[name] = types.stack_slot(
                    builder, ir.ArrayType(I8, buffer.size), name, 8
                )
        self.nodes(self.variant.body)
        builder.ret_void()

    def operation(self, node: Op, operands: list[IrValue]) -> IrValue:
        host = self.kernel.arithmetic
        if name := host.own_version(node):
            return libm.call(self.builder, name, operands, self.table_space)
        return like_host(self.builder, host, node, operands) or super().operation(node, operands)

    def address(self, access: Access) -> IrValue:
        storage = self._buffers.get(access.array) or self.kernel.arrays[access.array]
        rest, unrolled = self.indices.split(storage.offset(access))
        # Constants come last, so they fold into the instruction and neighbours share the rest.
        pointer = self.pointers[access.array]
        for part in (rest - rest.offset, unrolled):
            if part != 0:
                pointer = types.offset(self.builder, pointer, self.indices.poly(part))
        return types.offset(self.builder, pointer, rest.offset)
