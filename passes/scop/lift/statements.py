"""A region's statements: its stores, the scalars that they need, and its results."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import islpy as isl

from passes.algebra.poly import TRUE, Condition, var
from passes.ir import syntax
from passes.ir.analysis.cfg import Loop, reverse_postorder
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic, stated_alignment
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.model import expr
from passes.model.expr import Access, Constant, Expr, Op, Read, Repeat
from passes.model.region import Region
from passes.model.scop import LiveOut, Statement, iterator
from passes.rejection import Reason, Rejection
from passes.scop.affine import blame
from passes.scop.affine.predicates import Predicate
from passes.scop.analysis import Analysis, Part
from passes.scop.lift.operations import KERNEL_TYPES
from passes.scop.lift.values import Values
from passes.scop.lift.variables import Variables
from passes.scop.memory.accesses import Memory, Point

_C_TYPES = {"x86_fp80": "long double", "i128": "__int128", "half": "_Float16"}


@dataclass(frozen=True)
class _Draft:
    point: Point
    origin: Instruction
    target: Access
    value: Expr
    guard: Expr | None = None
    own_loop: isl.Set | None = None
    """The iterations of the loop that a `memset` or `memcpy` stands for."""
    where: Condition = TRUE


class Statements(Part):
    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.memory = Memory(analysis)
        self.variables = Variables(analysis, self.memory)
        self.values = Values(analysis, self.memory, self.variables)
        self._drafts: list[_Draft] = []
        self.results: set[str] = set()
        """The arrays that carry a result to the host."""
        accumulating = {each.store: loop for loop, each in self.values.accumulators.items()}
        for block in self.region.blocks:
            for instruction in block.instructions:
                if loop := accumulating.get(instruction):
                    self._accumulation(loop)
                elif instruction.opcode == "store":
                    self._store(instruction)
                elif kind := memory_intrinsic(instruction):
                    self._block_operation(instruction, kind)
        self.live_outs = tuple(self._live_outs())
        self._scalars()

    def finished(self) -> list[Statement]:
        """In source order, without those that never run."""
        drafts = sorted(self._drafts, key=lambda draft: draft.point.time)
        ranks: dict[object, int] = {}
        result: list[Statement] = []
        for draft in drafts:
            domain = self.analysis.control.domain(draft.point.block)
            if draft.where != TRUE:
                domain = domain.intersect(self.sets.where(draft.where)).coalesce()
            levels: list[object] = [*self.region.loops_around(draft.point.block), draft.point]
            if draft.own_loop is not None:
                domain = domain.intersect(draft.own_loop)
                levels.append(None)
            if domain.is_empty():
                continue
            check_types(draft.origin, draft.value, draft.guard)
            position = tuple(ranks.setdefault(level, len(ranks)) for level in levels)
            result.append(
                Statement(
                    f"S{len(result)}", len(levels) - 1, domain, position,
                    draft.target, draft.value, draft.guard, draft.origin, self.sets,
                )
            )  # fmt: skip
        return result

    def _guard(self, point: Point, more: Predicate = ()) -> Expr | None:
        predicate = self.analysis.control.predicate(point.block) + more
        return self.values.predicate(predicate, point) if predicate else None

    def _store(self, store: Instruction) -> None:
        accesses = self.memory.accesses(store)
        if not accesses:
            raise self.values.reject_write(store, store.operands[1])
        for step, (way, target) in enumerate(accesses):
            point = self.memory.point(store, step)
            value, guard = (
                self.values.at(store.operands[0], point),
                self._guard(point, way.predicate),
            )
            self._drafts.append(_Draft(point, store, target, value, guard, where=way.condition))

    def _accumulation(self, loop: Loop) -> None:
        """Adds the one store that stands for all of a folded loop's."""
        accumulator = self.values.accumulators[loop]
        store, before = accumulator.store, self.analysis.induction.preheader(loop)
        point = replace(self.memory.point(store), block=before)
        value = self.values.defined_by(store)
        self._drafts.append(_Draft(point, store, accumulator.cell, value, self._guard(point)))

    def _block_operation(self, call: Instruction, kind: str) -> None:
        point = self.memory.point(call)
        length = self.analysis.integers.at(call.operands[2], point.block)
        if length is None or not length.poly.is_affine:
            raise Rejection(
                Reason.NonAffineBound, call, blame.cause(self.analysis, call.operands[2:3])
            )
        length = length.unsigned()
        self.analysis.assume(point.block, length.needs)
        ends = [
            self.memory.at(each, call, "i8")
            for each in call.operands[: 1 if kind == "memset" else 2]
        ]
        if ends[0] is None:
            raise self.values.reject_write(call, call.operands[0])
        if ends[-1] is None:
            cause = blame.cause(self.analysis, call.operands[1:2])
            raise Rejection(
                Reason.UnsupportedInstruction,
                call,
                f"a {kind} from a place that depends on {cause}",
            )
        if kind == "memmove" and ends[0].array == ends[-1].array:
            problem = f"a memmove within {blame.array(self.analysis, call.operands[0])}"
            raise Rejection(
                Reason.UnsupportedInstruction, call, f"{problem}; copy to another array"
            )
        starts = [each for each in ends if each]
        type_, align = self._unit(call, starts, length.poly.content)
        step = var(iterator(len(self.region.loops_around(point.block)))) * scalar_bytes(type_)
        target, *source = (
            Access(each.array, (each.subscripts[0] + step,), type_, align) for each in starts
        )
        value = (
            expr.read(source[0])
            if source
            else repeated(self.values.at(call.operands[1], point), type_)
        )
        own_loop = self.sets.where(step.between(0, length.poly - 1))
        self._drafts.append(_Draft(point, call, target, value, self._guard(point), own_loop))

    def _unit(self, call: Instruction, starts: list[Access], length: int) -> tuple[str, int]:
        """The type in which to move a block, which is best the array's own, and its alignment."""
        size = math.gcd(8, length, *(each.subscripts[0].content for each in starts))
        arrays = {each.array for each in starts}
        for block in self.region.blocks:
            for each in block.instructions:
                other = self.memory.access(each) if each.opcode in ("load", "store") else None
                if not other or other.array not in arrays or size % scalar_bytes(other.type):
                    continue
                if other.type in KERNEL_TYPES - {"ptr", "i1"}:
                    return other.type, min(other.align, stated_alignment(call, len(starts)))
        size = min(size, stated_alignment(call, len(starts)))
        return f"i{size * 8}", size

    def _live_outs(self) -> list[LiveOut]:
        end = self.memory.point(self.region.exit.instructions[0])
        found = [(phi, self.values.join(phi)) for phi in self.region.exit.phis]
        found += [
            (each, self.values.at(each.result, end))
            for block in self.region.blocks
            for each in block.instructions
            if each.name and is_used_afterwards(self.region, each)
        ]
        result = []
        for instruction, value in found:
            if any(isinstance(each, expr.Load | Repeat) for each in expr.walk(value)):
                name = f"r{len(self.results)}"
                self.results.add(name)
                home = Access(name, (), value.type, scalar_bytes(value.type))
                self._drafts.append(
                    _Draft(replace(end, step=len(self.results)), instruction, home, value)
                )
                value = expr.read(home)
            result.append(LiveOut(instruction.result, value))
        return result

    def _scalars(self) -> None:
        """Adds the assignments to every scalar that some statement reads."""
        done: set[str] = set()
        for draft in self._drafts:  # which grows on the way
            for name in sorted(expr.arrays(draft.value, draft.guard) - done):
                done.add(name)
                if name in self.values.saved:
                    home, origin = self.values.saved[name]
                    self._assign(
                        home, self.values.defined_by(origin), self.memory.point(origin), origin
                    )
                for phi, value, point in self.variables.updates.get(name, ()):
                    self._assign(
                        self.variables.homes[phi], self.values.at(value, point), point, phi
                    )

    def _assign(self, home: Access, value: Expr, point: Point, origin: Instruction) -> None:
        if isinstance(value, Read) and value.access == home:
            return
        # Where the predicate fails the scalar is dead. Writing it anyway ends its old live range.
        value = expr.choice(
            self._guard(point) or expr.test(TRUE), value, expr.constant(value.type, 0)
        )
        self._drafts.append(_Draft(point, origin, home, value))


def repeated(byte: Expr, type_: str) -> Expr:
    """Returns the value of a type that has the same byte in each place."""
    size = scalar_bytes(type_)
    if size == 1:
        return byte
    if isinstance(byte, Constant) and byte.text == "0":
        return expr.constant(type_, 0)
    whole = f"i{size * 8}"
    ones = expr.constant(whole, int.from_bytes(b"\1" * size, "little"))
    result = Op(whole, (Op(whole, (byte,), "zext"), ones), "mul")
    return result if type_ == whole else Op(type_, (result,), "bitcast")


def check_types(origin: Instruction, *roots: Expr | None) -> None:
    for node in expr.walk(*roots):
        if syntax.is_vector(node.type):
            raise Rejection(Reason.Vectorised, origin)
        if node.type not in KERNEL_TYPES:
            name = f"'{_C_TYPES[node.type]}'" if node.type in _C_TYPES else node.type
            raise Rejection(Reason.UnsupportedType, origin, name)


def is_used_afterwards(region: Region, instruction: Instruction) -> bool:
    flow, is_used = region.flow, instruction.name in region.borrowed
    for user in flow.users.get(instruction.name, ()):
        for block in flow.use_sites(user, instruction.name):
            if block in region.blocks or user.opcode.startswith("#"):
                continue
            if flow.dominates(region.exit, block):
                is_used = True
            elif block in _after_exit(region):
                problem = "it shares a trap with the code after it"
                raise Rejection(Reason.IrregularControlFlow, instruction, problem)
    return is_used


def _after_exit(region: Region) -> list[Block]:
    entry, successors = region.entry, region.flow.successors
    return reverse_postorder(region.exit, lambda b: [] if b is entry else successors[b])
