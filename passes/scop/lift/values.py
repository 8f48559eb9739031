"""SSA values as expressions that hold at a given point of the region.

An expression moves to its use as long as nothing that it reads is overwritten on the way.
Otherwise the value is saved in a scalar where it is defined.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from passes.algebra.poly import FALSE, TRUE, Condition
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.model import expr
from passes.model.expr import Access, Expr, Gather, Index, Load, Op
from passes.model.extents import Extent
from passes.model.inspection import inspected_extent
from passes.rejection import Reason, Rejection
from passes.scop.affine import blame
from passes.scop.affine.predicates import Either, Flag, Predicate
from passes.scop.affine.uniforms import alignment
from passes.scop.analysis import Analysis, Part
from passes.scop.lift.accumulators import NoAccumulatorError, accumulators
from passes.scop.lift.operations import unsupported
from passes.scop.lift.repeats import Repeats
from passes.scop.lift.value_ranges import reachable_bytes
from passes.scop.lift.variables import Variables
from passes.scop.memory.accesses import Memory, Point


class Values(Part):
    def __init__(self, analysis: Analysis, memory: Memory, variables: Variables) -> None:
        super().__init__(analysis)
        self._memory = memory
        self._variables = variables
        self.expressions: dict[Instruction, Expr] = {}
        self.accumulators = accumulators(analysis, memory)
        self._homes: dict[Instruction, Access] = {}
        self.saved: dict[str, tuple[Access, Instruction]] = {}
        """The scalars that hold a value which cannot move to its use."""
        self.unbounded: dict[str, tuple[Instruction, str]] = {}
        """For each array that needs an inspector, its first such load and what that reads."""

    def at(self, value: Value, point: Point) -> Expr:
        if uniform := self.analysis.uniforms.of(value):
            return uniform
        instruction = self.analysis.inside(value)
        assert instruction is not None
        start = self._memory.point(instruction)
        loops = self.region.loops_around(start.block)
        has_ended = bool(loops) and point.block not in loops[-1].blocks
        for home, written in self._variables.final_values.get(value, ()):
            is_later = written.time < point.time and self.flow.dominates(written.block, point.block)
            if is_later and self._memory.is_unchanged([home], written, point):
                return expr.read(home)
        result = self.defined_by(instruction)
        reads: list[Access | str] = [
            node.access if node.access.is_affine else node.access.array
            for node in expr.walk(result)
            if isinstance(node, Load)
        ]
        if has_ended:
            last = self.analysis.integers.ended_loops(value, point.block, expr.names(result))
            if last:
                reads = list(expr.arrays(result))
                result = expr.instantiate(result, last)
        if self._memory.is_unchanged(reads, start, point):
            return result
        if instruction not in self._homes:
            home = self._homes[instruction] = self._variables.scalar(value)
            self.saved[home.array] = home, instruction
        return expr.read(self._homes[instruction])

    def defined_by(self, instruction: Instruction) -> Expr:
        """An instruction's result, at the instruction itself."""
        if instruction not in self.expressions:
            self.expressions[instruction] = self._define(instruction)
        return self.expressions[instruction]

    def _define(self, instruction: Instruction) -> Expr:
        opcode, point = instruction.opcode, self._memory.point(instruction)
        if home := self._variables.homes.get(instruction):
            return expr.read(home)
        if opcode == "phi" and (loop := self.analysis.induction.loop_of(instruction)):
            if loop in self.region.folded:
                Repeats(self.analysis, self._memory, self).define(loop)
                return self.expressions[instruction]
            counter = self.analysis.integers.of(instruction.result)
            if counter and not self.analysis.induction.rotation(instruction):
                return counter.expression(instruction.parts.type)
            turns = self.analysis.induction.rotation(instruction)
            return expr.first_of([(expr.test(when), self.at(held, point)) for when, held in turns])
        if opcode == "phi":
            return self.join(instruction)
        if opcode in ("load", "store"):
            return self._accessed(instruction)
        if opcode == "getelementptr":
            base = self.at(instruction.operands[0], point)
            return Op("ptr", (base, self._offset(instruction, point)), opcode)
        if not self.analysis.operations.is_pure(instruction):
            if "element" in opcode or "vector" in opcode:
                raise Rejection(Reason.Vectorised, instruction)
            raise unsupported(instruction)
        return self.analysis.operations.build(instruction, lambda each: self.at(each, point))

    def _accessed(self, access: Instruction) -> Expr:
        """Returns the value that a load gives, or that an accumulator has before its store."""
        loop = self.flow.loop_of.get(self.analysis.block(access))
        accumulator = self.accumulators.get(loop) if loop else None
        if loop and accumulator and access in accumulator.accesses:
            Repeats(self.analysis, self._memory, self).define(loop)
            return self.expressions[access]
        loaded = self._load(access, access.operands[0])
        if accumulator and accumulator.cell.array in expr.arrays(loaded):
            raise NoAccumulatorError
        return loaded

    def join(self, phi: Instruction) -> Expr:
        """A phi that is not in a loop header: a choice among the ways into its block."""
        point = self._memory.point(phi)
        result = None
        for source, condition, predicate in reversed(self.analysis.control.arms(point.block)):
            arm = self._arm(phi.incoming[source.label], self._memory.end(source), point)
            if result is not None:
                first = predicate[0] if len(predicate) == 1 and condition == TRUE else None
                if isinstance(first, Flag) and not first.holds:
                    predicate, arm, result = (replace(first, holds=True),), result, arm
                arm = expr.choice(self.passes(condition, predicate, point), arm, result)
            result = arm
        assert result is not None
        return result

    def _arm(self, value: Value, end_of_source: Point, join: Point) -> Expr:
        if self.region.loops_around(end_of_source.block) == self.region.loops_around(join.block):
            # What lies between the edge and the join belongs to the other ways, which did not run.
            return self.at(value, end_of_source)
        return self.at(value, join)

    def passes(self, condition: Condition, predicate: Predicate, point: Point) -> Expr:
        return _both(expr.test(condition), self.predicate(predicate, point))

    def predicate(self, predicate: Predicate, point: Point) -> Expr:
        always: Expr = expr.test(TRUE)
        return reduce(_both, (self._term(each, point) for each in predicate), always)

    def _term(self, term: Flag | Either, point: Point) -> Expr:
        if isinstance(term, Either):
            ways = [self.passes(*way, point) for way in term.ways]
            return reduce(lambda a, b: expr.choice(a, expr.test(TRUE), b), ways)
        value = self.at(term.value, point)
        if value.type != "i1" or term.cases != (-1,):
            tests = [
                Op("i1", (value, expr.constant(value.type, c)), "icmp", "eq") for c in term.cases
            ]
            value = tests[0] if tests else expr.constant("i1", 0)
            for each in tests[1:]:
                value = Op("i1", (value, each), "or")
        return value if term.holds else Op("i1", (value, expr.constant("i1", 1)), "xor")

    def _load(self, load: Instruction, pointer: Value) -> Expr:
        type_, point = load.parts.type, self._memory.point(load)
        if access := self._memory.at(pointer, load, type_):
            return expr.read(access)
        if pointer == load.operands[0] and (accesses := self._memory.accesses(load)):
            tests = (self.passes(way.condition, way.predicate, point) for way, _ in accesses)
            return expr.first_of(
                list(zip(tests, (expr.read(each) for _, each in accesses), strict=True))
            )
        chooser = self.analysis.inside(pointer)
        if chooser and chooser.opcode == "select":
            sides = (self._load(load, each) for each in chooser.operands[1:])
            return expr.choice(self.at(chooser.operands[0], point), *sides)
        base, offset = self._split(pointer, load)
        array, extent = self._memory.array(base), self._extent(load, pointer, base)
        return Gather(type_, (offset,), Access(array, (), type_, alignment(load, type_), extent))

    def _extent(self, load: Instruction, pointer: Value, base: str) -> Extent:
        """Returns the bytes that a load may read, though its place depends on data."""
        if found := reachable_bytes(self.analysis, self._memory.is_same, load, pointer, base):
            return found
        if self.analysis.rows.is_origin(base):
            raise Rejection(Reason.NonAffineRead, load, self._place(pointer))
        array = self._memory.array(base)
        self.unbounded.setdefault(array, (load, self._place(pointer)))
        return inspected_extent(array)

    def reject_write(self, store: Instruction, pointer: Value) -> Rejection:
        self._split(pointer, store)
        return Rejection(Reason.NonAffineWrite, store, self._place(pointer))

    def _place(self, pointer: Value) -> str:
        array, cause = blame.array(self.analysis, pointer), blame.cause(self.analysis, [pointer])
        return f"{array} at a subscript that depends on {cause}"

    def _split(self, pointer: Value, user: Instruction) -> tuple[str, Expr]:
        """The base of a pointer whose offset depends on data, and that offset."""
        point = self._memory.point(user)
        address = self.analysis.integers.at(pointer, point.block)
        if address and address.base:
            self.analysis.assume(point.block, address.needs)
            return address.base, Index("i64", (), address.poly)
        step = self.analysis.inside(pointer)
        if step and step in self.region.tables:
            return self.analysis.rows.looked_up(step, self._split(step.operands[0], user)[1])
        if step is None or step.opcode != "getelementptr":
            raise Rejection(Reason.VariantBase, user, blame.cause(self.analysis, [pointer]))
        base, offset = self._split(step.operands[0], user)
        return base, Op("i64", (offset, self._offset(step, point)), "add")

    def _offset(self, gep: Instruction, point: Point) -> Expr:
        total: Expr = expr.constant("i64", 0)
        for index, step in zip(gep.operands[1:], self.analysis.integers.steps(gep), strict=True):
            if step is None or not 0 < syntax.bits(index.type) <= 64:
                raise Rejection(Reason.Vectorised, gep)
            value = self.at(index, point)
            wide = value if index.type == "i64" else Op("i64", (value,), "sext")
            scaled = Op("i64", (wide, expr.constant("i64", step[0])), "mul")
            total = Op("i64", (total, scaled if step[0] else expr.constant("i64", step[1])), "add")
        return total


def _both(first: Expr, second: Expr) -> Expr:
    if isinstance(second, expr.Test) and second.condition == TRUE:
        return first
    return expr.choice(first, second, expr.test(FALSE))
