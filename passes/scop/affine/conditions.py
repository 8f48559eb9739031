"""Values of type `i1` as conditions on the loop counters and parameters."""

from __future__ import annotations

from functools import cached_property

from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.poly import FALSE, TRUE, Compare, Condition, Poly
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import MIRRORED, Uniform
from passes.scop.affine import headroom, speculation
from passes.scop.affine.integer import Integer
from passes.scop.affine.integers import RING
from passes.scop.affine.predicates import Truth
from passes.scop.analysis import Part, memoised

_ORDER = {"lt": Poly.__lt__, "le": Poly.__le__, "gt": Poly.__gt__, "ge": Poly.__ge__}
_LOGIC = ("and", "or", "xor", "select", "freeze")


class Conditions(Part):
    def at(self, value: Value, block: Block) -> Truth | None:
        truth = self.of(value)
        if truth is None:
            return None
        names = truth.condition.names.union(*(need.names for need in truth.needs))
        last = self.analysis.integers.ended_loops(value, block, names)
        return Truth(
            truth.condition.substitute(last), tuple(n.substitute(last) for n in truth.needs)
        )

    @memoised
    def of(self, value: Value) -> Truth | None:
        if value.integer is not None:
            return Truth(TRUE if value.integer else FALSE)
        instruction = self.flow.definitions.get(value.text)
        if instruction and (usual := speculation.expected(self.analysis, value)):
            return self.at(usual, self.analysis.block(instruction))
        is_inside = self.analysis.inside(value) is not None
        if instruction and (
            is_inside or instruction.opcode == "icmp" or self._is_merged_guard(value)
        ):
            truth = self._compute(instruction, self.analysis.block(instruction))
            # A fixed condition that needs assumptions is cheaper for the host to just evaluate.
            is_plain = truth is not None and (not truth.needs or value in self._loop_guards)
            if truth and (is_plain or not self.analysis.uniforms.of(value)):
                return truth
        uniform = self.analysis.uniforms.of(value)
        if isinstance(uniform, Uniform):
            return Truth(algebra.param(uniform.text) < 0)
        return self.of(Value(value.type, uniform.text)) if uniform else None

    def _is_merged_guard(self, value: Value) -> bool:
        return value in self._loop_guards and self.flow.definitions[value.text].opcode in _LOGIC

    @cached_property
    def _loop_guards(self) -> set[Value]:
        """The tests that skip an empty loop. Its bounds make sense only with them."""
        pending: list[Value] = []
        for loop in self.region.levels:
            block = self.analysis.induction.preheader(loop)
            while len(self.flow.successors[block]) == 1 and block in self.region.blocks:
                block = self.flow.idom[block]
            pending += block.terminator.operands[:1]
        found: set[Value] = set()
        while pending:
            value = pending.pop()
            if value not in found and (source := self.flow.definitions.get(value.text)):
                found.add(value)
                pending += source.operands if source.opcode in _LOGIC else ()
        return found

    def _compute(self, instruction: Instruction, block: Block) -> Truth | None:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode == "icmp" and operands[0].type != "i1":
            return _fitted(self._signs(instruction, block) or self._compare(instruction, block))
        if opcode == "trunc":
            number = self.analysis.integers.at(operands[0], block)
            return Truth((number.poly % 2).equals(1), number.needs) if number else None
        if checked := self.analysis.operations.checked(instruction):
            return _fitted(self._overflows(*checked, block))
        if opcode == "phi":
            return self._join(instruction, block)
        if opcode == "call" and self.analysis.operations.function(instruction) == "expect":
            return self.at(operands[0], block)
        if opcode not in _LOGIC:
            return None
        truths = [truth for each in operands if (truth := self.at(each, block))]
        if len(truths) < len(operands):
            return None
        needs = tuple(need for truth in truths for need in truth.needs)
        return Truth(_logic(opcode, *(truth.condition for truth in truths)), needs)

    def _overflows(self, name: str, call: Instruction, block: Block) -> Truth | None:
        left, right = (self.analysis.integers.at(each, block) for each in call.operands)
        if left is None or right is None:
            return None
        left, right = left.exact(signed=name[0] == "s"), right.exact(signed=name[0] == "s")
        exact = RING[name[1:]](left.poly, right.poly)
        lowest = -(1 << (left.bits - 1)) if name[0] == "s" else 0
        fits = exact.between(lowest, lowest + (1 << left.bits) - 1)
        return Truth(~fits, left.needs + right.needs)

    def _join(self, phi: Instruction, block: Block) -> Truth | None:
        if self.analysis.induction.loop_of(phi):
            arms = self.analysis.induction.rotation(phi)
        else:
            ways = self.analysis.control.affine_arms(block) or ()
            arms = [(taken, phi.incoming[source.label]) for source, taken in ways]
        result = None
        for taken, value in reversed(arms):
            arm = self.at(value, block)
            if arm is None:
                return None
            if result is not None:
                condition = _logic("select", taken, arm.condition, result.condition)
                arm = Truth(condition, arm.needs + result.needs)
            result = arm
        return result

    def _signs(self, icmp: Instruction, block: Block) -> Truth | None:
        """LLVM folds `a >= 0 && b >= 0` into `(a | b) >= 0`."""
        relation = icmp.parts.detail, icmp.operands[1].integer
        pending, terms = [icmp.operands[0]], []
        while pending and relation in (("sgt", -1), ("slt", 0)):
            source = self.flow.definitions.get((value := pending.pop()).text)
            if source and source.opcode == "or" and not self.analysis.integers.at(value, block):
                pending += source.operands
            else:
                terms.append(self.analysis.integers.at(value, block))
        numbers = [each.signed() for each in terms if each]
        if len(numbers) < max(len(terms), 2):
            return None
        holds = algebra.all_of(each.poly >= 0 for each in numbers)
        needs = tuple(need for each in numbers for need in each.needs)
        return Truth(holds if relation[0] == "sgt" else ~holds, needs)

    def _compare(self, icmp: Instruction, block: Block) -> Truth | None:
        integers, predicate = self.analysis.integers, icmp.parts.detail
        left, right = (integers.at(each, block) for each in icmp.operands)
        if left is None or right is None:
            return None
        if left.base and right.base:
            if left.poly.is_invariant and right.poly.is_invariant and left.base != right.base:
                return None
            apart = left.poly - right.poly + integers.distance(left.base, right.base)
            return Truth(_relation(predicate, apart, algebra.poly(0)), left.needs + right.needs)
        if predicate[0] == "u":
            return _unsigned_order(predicate[1:], left, right)
        signed = predicate[0] == "s" or not (left.is_unsigned and right.is_unsigned)
        left, right = left.exact(signed=signed), right.exact(signed=signed)
        return Truth(_relation(predicate, left.poly, right.poly), left.needs + right.needs)


def counted(test: Truth) -> Truth:
    """Divides an exit test by the loop's step, where that is a parameter: `m*i < n`."""
    condition = test.condition
    if condition.is_affine or not isinstance(condition, Compare):
        return test
    factors = list((coefficients(condition.value) or {}).values())
    if not factors or len(factors[0].terms) > 1:
        return test
    ((monomial, factor),) = factors[0].terms.items()
    step = Poly({monomial: abs(factor)})
    quotient = Poly(
        {
            tuple(each for each in term if each not in monomial): scale // abs(factor)
            for term, scale in condition.value.terms.items()
            if scale % factor == 0 and all(term.count(each) == 1 for each in monomial)
        }
    )
    rest, divisor = condition.value - quotient * step, algebra.maximum(step, 1)
    if not rest.is_invariant or (condition.relation != ">=" and rest != 0):
        return test
    whole = rest if rest in (0, -1) else rest // divisor
    return Truth(algebra.compare(condition.relation, quotient + whole), (*test.needs, step >= 1))


def _fitted(truth: Truth | None) -> Truth | None:
    found = truth and headroom.fitted(truth.condition)
    return Truth(found[0], truth.needs + found[1]) if truth and found else None


def _relation(predicate: str, left: Poly, right: Poly) -> Condition:
    if predicate in ("eq", "ne"):
        return left.equals(right) if predicate == "eq" else ~left.equals(right)
    return _ORDER[predicate[1:]](left, right)


def _unsigned_order(order: str, left: Integer, right: Integer) -> Truth:
    """LLVM folds `0 <= i && i < n` into one unsigned test, so the varying side may be negative."""
    if left.poly.is_invariant and not right.poly.is_invariant:
        order, left, right = MIRRORED[order], right, left
    right = right.unsigned()
    is_large = right.poly.offset >= 1 << (right.bits - 1)
    if left.is_unsigned or left.poly.is_invariant or not left.poly.is_affine:
        left = left.unsigned()
        return Truth(_ORDER[order](left.poly, right.poly), left.needs + right.needs)
    left = left.signed()
    if is_large:
        right = right.needing(right.poly >= 1 << (right.bits - 1))
        plain = _ORDER[order](left.poly, right.poly - (1 << right.bits))
        condition = (left.poly >= 0) | plain if order in ("lt", "le") else (left.poly < 0) & plain
        return Truth(condition, left.needs + right.needs)
    right = right.signed()
    plain = _ORDER[order](left.poly, right.poly)
    condition = (left.poly >= 0) & plain if order in ("lt", "le") else (left.poly < 0) | plain
    return Truth(condition, left.needs + right.needs)


def _logic(opcode: str, first: Condition, *others: Condition) -> Condition:
    if opcode == "select":
        if others[1] == FALSE or others[0] == TRUE:
            return first & others[0] if others[1] == FALSE else first | others[1]
        return (first & others[0]) | (~first & others[1])
    if opcode == "xor":
        return (first & ~others[0]) | (~first & others[0])
    return algebra.any_of([first, *others]) if opcode == "or" else algebra.all_of([first, *others])
