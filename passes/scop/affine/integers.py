"""Integers and addresses as polynomials in the loop counters and parameters.

Addition, multiplication and truncation are right modulo the type's width whatever wraps. Only
where a value's size matters (extension, comparison, division) must the polynomial lie in the
type's range. LLVM's `nsw` and `nuw` promise that; otherwise it becomes a need, for the guard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from passes.algebra import limits
from passes.algebra import poly as algebra
from passes.algebra.bounds import coefficients
from passes.algebra.magnitudes import ordered
from passes.algebra.poly import Binary, Condition, Poly, Substitution, poly
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import Op, Uniform
from passes.model.scop import iterator
from passes.scop.affine import constants, headroom, speculation
from passes.scop.affine.integer import Integer, literal, merge
from passes.scop.analysis import Part, memoised

_MOST_TERMS = 64
_LONGEST_TEXT = 2000
_MOST_ENTRIES = 27
_DEEPEST_OUTSIDE = 12
RING: dict[str, Callable[[Poly, Poly], Poly]] = {
    "add": Poly.__add__,
    "sub": Poly.__sub__,
    "mul": Poly.__mul__,
}


class Integers(Part):
    _outside_depth = 0

    def at(self, value: Value, block: Block) -> Integer | None:
        """A value as a block sees it: the loops that have ended stand at their last iteration."""
        result = self.of(value)
        if result is None:
            return None
        names = result.poly.names.union(*(need.names for need in result.needs))
        last = self.ended_loops(value, block, names)
        return result.substitute(last) if last else result

    def ended_loops(self, value: Value, block: Block, names: Iterable[str]) -> Substitution:
        """The last value of each named counter whose loop is around a value, but not the block."""
        instruction = self.analysis.inside(value)
        loops = self.region.loops_around(self.analysis.block(instruction)) if instruction else ()
        last: dict[str, Poly] = {}
        wanted = set(names)
        for depth, loop in reversed(list(enumerate(loops))):
            if block not in loop.blocks and iterator(depth) in wanted:
                step = {iterator(depth): self.analysis.control.last_iteration(loop)}
                last = {name: each.substitute(step) for name, each in last.items()} | step
                wanted |= step[iterator(depth)].names
        return last

    @memoised
    def of(self, value: Value) -> Integer | None:
        """A value where it is defined. None if it is no polynomial."""
        bits = 64 if value.type == "ptr" else syntax.bits(value.type)
        if not 1 < bits <= 64:
            return None
        if value.integer is not None:
            return literal(value.integer, bits)
        if usual := speculation.expected(self.analysis, value):
            return self.at(usual, self.analysis.block(self.flow.definitions[value.text]))
        if instruction := self.analysis.inside(value):
            if instruction.opcode == "phi":
                is_slot = self.analysis.uniforms.slots.reloads(instruction)
                return (None if is_slot else self._phi(instruction)) or self._opaque(value, bits)
            if instruction in self.region.tables:
                return self.analysis.rows.pointer(instruction)
            is_uniform = instruction.opcode != "getelementptr" and self.analysis.uniforms.of(value)
            if is_uniform and not self._is_transparent(instruction):
                return self._opaque(value, bits)
            return self._compute(instruction, bits) or self._opaque(value, bits)
        return self._outside(value, bits) or self._opaque(value, bits)

    def _outside(self, value: Value, bits: int) -> Integer | None:
        """Looks through the arithmetic before the region, so that `n` and `n + 1` stay related."""
        instruction = self.flow.definitions.get(value.text) or Instruction.from_constant(value)
        if not instruction or not self._is_transparent(instruction):
            return None
        if self._outside_depth == _DEEPEST_OUTSIDE:
            return None
        self._outside_depth += 1
        try:
            return self._compute(instruction, bits)
        finally:
            self._outside_depth -= 1

    def _is_transparent(self, instruction: Instruction) -> bool:
        """Whether a fixed value is better seen as a polynomial than as a parameter of its own."""
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in _RULES and all(map(self._is_constant, operands)):
            return True
        if opcode in ("sdiv", "udiv", "ashr", "lshr"):
            # The middle of an array is of use only as long as it is known to be the middle.
            return operands[1].integer == (2 if "div" in opcode else 1)
        if opcode in ("sext", "zext"):
            return syntax.bits(operands[0].type) >= 32
        if opcode in ("add", "sub", "mul", "shl"):
            sources = (self.flow.definitions.get(each.text) for each in operands)
            if any(source and source.opcode == "ptrtoint" for source in sources):
                return False
            is_small = any(abs(each.integer or 1 << 62) < 32 for each in operands)
            is_area = opcode == "mul" and all(each.integer is None for each in operands)
            is_exact = instruction.parts.type == "i64" or bool(instruction.parts.flags)
            return is_small or is_area or is_exact
        return opcode == "getelementptr" or (opcode == "xor" and operands[1].integer == -1)

    def _is_constant(self, value: Value) -> bool:
        """Unoptimised code computes with variables that hold constants."""
        pending, seen = [value], {value}
        while pending and len(seen) < _MOST_TERMS:
            if (each := pending.pop()).integer is None:
                source = self.flow.definitions.get(each.text)
                if source is None or source.opcode not in _RULES:
                    return False
                pending += set(source.operands) - seen
                seen.update(source.operands)
        return not pending

    def _opaque(self, value: Value, bits: int) -> Integer | None:
        instruction = self.analysis.inside(value)
        if instruction and instruction.opcode == "getelementptr":
            return None
        uniform = self.analysis.uniforms.of(value)
        if not isinstance(uniform, Uniform):
            number = Value(value.type, uniform.text).integer if uniform else None
            return None if number is None else literal(number, bits)
        if value.type == "ptr":
            return Integer(poly(0), 64, is_signed=True, base=uniform.text)
        form = self.analysis.equal.get(uniform.text, algebra.param(uniform.text))
        return Integer(form, bits, is_signed=True)

    def distance(self, base: str, other: str) -> Poly:
        """How many bytes one base pointer is above another."""
        if base == other:
            return poly(0)
        if base > other:
            return -self.distance(other, base)
        ends = tuple(Op("i64", (Uniform("ptr", (), each),), "ptrtoint") for each in (base, other))
        return algebra.param(self.analysis.uniforms.computed(Op("i64", ends, "sub"), "span").text)

    def _phi(self, phi: Instruction) -> Integer | None:
        if self.analysis.induction.loop_of(phi):
            return self.analysis.induction.value(phi)
        block = self.analysis.block(phi)
        arms = self.analysis.control.affine_arms(block)
        if arms is None:
            return None
        result = None
        for source, condition in reversed(arms):
            arm = self.at(phi.incoming[source.label], block)
            result = arm if arm is None or result is None else merge(condition, arm, result)
            if result is None or not _is_small(result.poly):
                return None
        return result

    def _compute(self, instruction: Instruction, bits: int) -> Integer | None:
        block, opcode = self.analysis.block(instruction), instruction.opcode
        if opcode == "call":
            opcode = self.analysis.operations.function(instruction) or ""
        if opcode == "select" or (
            opcode in ("zext", "sext") and instruction.operands[0].type == "i1"
        ):
            return self._select(instruction, block, bits)
        if opcode == "load":
            return self._offset_from_table(instruction, bits)
        if checked := self.analysis.operations.checked(instruction):
            opcode, instruction = checked[0][1:], checked[1]
        if opcode == "sub" and (difference := self._difference(instruction, block)):
            return difference
        if opcode not in _RULES and opcode != "getelementptr":
            return None
        operands = []
        for each in instruction.operands[: 1 if opcode == "abs" else None]:
            if (operand := self.at(each, block)) is None:
                return None
            operands.append(operand)
        if opcode == "getelementptr":
            result = self.address(instruction, operands)
        elif any(operand.base for operand in operands):
            return None
        else:
            result = _RULES[opcode](instruction, bits, *operands)
        return result if result and _is_small(result.poly) else None

    def _offset_from_table(self, load: Instruction, bits: int) -> Integer | None:
        """isl pays for each case, so this is only for bounds and the subscripts of stores."""
        is_needed = load in self.analysis.uniforms.slots.shaping
        found = constants.entries(self.analysis, load) if is_needed else None
        if found is None or len(found.values) > _MOST_ENTRIES:
            return None
        return Integer(found.chosen(), bits, is_signed=True)

    def _difference(self, sub: Instruction, block: Block) -> Integer | None:
        """`p - q`, for two pointers."""
        casts = [self.flow.definitions.get(each.text) for each in sub.operands]
        pointers = [each.operands[0] for each in casts if each and each.opcode == "ptrtoint"]
        if len(pointers) < 2 or sub.parts.type != "i64":
            return None
        left, right = (self.at(each, block) for each in pointers)
        if not (left and right and left.base and right.base):
            return None
        value = left.poly - right.poly + self.distance(left.base, right.base)
        return Integer(value, 64).needing(*left.needs, *right.needs)

    def _select(self, instruction: Instruction, block: Block, bits: int) -> Integer | None:
        chooser = self.analysis.conditions.at(instruction.operands[0], block)
        if chooser is None:
            return None
        if not chooser.condition.is_affine:
            return self._unwrapped(instruction, block, chooser.condition, chooser.needs)
        left: Integer | None = literal(1 if instruction.opcode == "zext" else -1, bits)
        right: Integer | None = literal(0, bits)
        if instruction.opcode == "select":
            left, right = (self.at(each, block) for each in instruction.operands[1:])
        result = left and right and merge(chooser.condition, left, right)
        if result and left and right and self.region.without_wraps:
            result = _without_wrap(chooser.condition, left, right) or result
        return result.needing(*chooser.needs) if result and _is_small(result.poly) else None

    def _unwrapped(
        self, select: Instruction, block: Block, is_taken: Condition, needs: tuple[Condition, ...]
    ) -> Integer | None:
        """`k < 0 ? k + n : k`, where isl cannot hold `k`. The guard checks that `k >= 0`."""
        test = self.flow.definitions.get(select.operands[0].text)
        if select.opcode != "select" or test is None or test.opcode != "icmp":
            return None
        if (test.parts.detail, test.operands[1].integer) != ("slt", 0):
            return None
        index, wrapped, plain = (
            self.at(v, block) for v in (test.operands[0], *select.operands[1:])
        )
        if not (index and wrapped and plain) or coefficients(index.poly) is None:
            return None
        length = wrapped.poly - plain.poly
        is_length = length.is_invariant and length.constant is None
        return plain.needing(~is_taken, *needs) if is_length else None

    def address(self, gep: Instruction, operands: list[Integer]) -> Integer | None:
        result = operands[0]
        for index, step in zip(operands[1:], self.steps(gep), strict=True):
            if step is None:
                return None
            scale, shift = step
            wide = index if index.bits == 64 else index.signed()
            result = replace(result, poly=result.poly + wide.poly * scale + shift).needing(
                *wide.needs
            )
        return result

    def steps(self, gep: Instruction) -> list[tuple[int, int] | None]:
        """For each index of a GEP, the bytes that it adds: `scale * index + shift`."""
        layout, type_ = self.region.module.layout, gep.parts.detail
        result: list[tuple[int, int] | None] = []
        for number, index in enumerate(gep.operands[1:]):
            element = layout.element(type_) if number else type_
            if element is None:
                shift, type_ = layout.members(type_)[index.integer or 0]
                result.append((0, shift))
            else:
                type_ = element
                result.append(None if "vscale" in type_ else (layout.size(type_), 0))
        return result


def _without_wrap(condition: Condition, left: Integer, right: Integer) -> Integer | None:
    """Of two values that differ by a length, returns the smaller, which must then be the choice."""
    length = left.poly - right.poly
    if condition.is_invariant or not length.is_invariant or length.constant is not None:
        return None
    return right.needing(~condition) if length.terms[length.lead] > 0 else left.needing(condition)


def _is_small(value: Poly) -> bool:
    """A chain of divisions or choices doubles a polynomial's text at each step."""
    return len(value.terms) <= _MOST_TERMS and len(value.text) <= _LONGEST_TEXT


def _ring(instruction: Instruction, value: Poly, left: Integer, right: Integer) -> Integer:
    flags = instruction.parts.flags
    signed = bool(flags & {"nsw", "disjoint"}) and left.is_signed and right.is_signed
    unsigned = bool(flags & {"nuw", "disjoint"}) and left.is_unsigned and right.is_unsigned
    if signed and instruction.opcode != "sub" and left.is_unsigned and right.is_unsigned:
        unsigned = True
    return Integer(value, left.bits, signed, unsigned).needing(*left.needs, *right.needs)


def _arithmetic(operation: Callable[[Poly, Poly], Poly]) -> Callable[..., Integer]:
    return lambda each, _, left, right: _ring(each, operation(left.poly, right.poly), left, right)


def _shift_left(
    instruction: Instruction, bits: int, left: Integer, right: Integer
) -> Integer | None:
    if right.poly.constant not in range(bits):
        return None
    return _ring(instruction, left.poly * (1 << right.poly.offset), left, right)


def _or(instruction: Instruction, bits: int, left: Integer, right: Integer) -> Integer | None:
    lowest_bit = left.poly.content & -left.poly.content
    fits_below = right.poly.constant is not None and 0 <= right.poly.offset < lowest_bit
    if "disjoint" in instruction.parts.flags or fits_below:
        return _ring(instruction, left.poly + right.poly, left, right)
    return None


def _xor(instruction: Instruction, bits: int, left: Integer, right: Integer) -> Integer | None:
    if right.poly == -1:
        return replace(left, poly=-1 - left.poly, is_unsigned=False)
    if right.poly == 1 and _is_bit(left.poly):
        return replace(left, poly=1 - left.poly)
    if right.poly == 1 and left.poly.is_affine:
        return replace(left, poly=left.poly + 1 - (left.poly % 2) * 2)
    return None


def _is_bit(value: Poly) -> bool:
    first = next(algebra.atoms(value), None)
    is_remainder = isinstance(first, Binary) and first.kind == "mod" and first.right == 2
    return first is not None and is_remainder and value == algebra.atom(first)


def _and(instruction: Instruction, bits: int, left: Integer, right: Integer) -> Integer | None:
    """Masks of one run of ones."""
    if not right.poly.constant:
        return None
    mask = right.poly.offset % (1 << bits)
    low = mask & -mask
    high = mask + low
    if high & (high - 1) or low > limits.LARGEST_CONSTANT:
        return None
    cleared = replace(left, poly=left.poly - left.poly % low)
    if high == 1 << bits:
        return cleared
    if high >= 1 << 31:
        # This is how LLVM writes a zero extension, and a remainder so large would only slow isl.
        return replace(cleared, is_signed=True, is_unsigned=True).needing(
            left.poly >= 0, left.poly < high
        )
    return Integer(left.poly % high - left.poly % low, bits, True, True, left.needs)


def _ordering(rule: Callable[..., Integer | None]) -> Callable[..., Integer | None]:
    """For a rule whose result depends on the size of its operands."""

    def fitted(instruction: Instruction, bits: int, *operands: Integer) -> Integer | None:
        result = rule(instruction, bits, *operands)
        if result is None or not _is_small(result.poly):
            return None
        needs = headroom.needs_of(ordered(result.poly))
        if bits == 64 and any(ordered(result.poly)):  # An unsigned operand may not fit.
            result = result.needing(*(need for each in operands for need in each.signed().needs))
        return None if needs is None else result.needing(*needs)

    return fitted


def _divide(instruction: Instruction, bits: int, left: Integer, right: Integer) -> Integer | None:
    opcode = instruction.opcode
    signed = opcode in ("sdiv", "srem", "ashr")
    divisor = right.exact(signed=signed).poly.constant
    if opcode in ("ashr", "lshr"):
        divisor = 1 << divisor if divisor is not None and 0 <= divisor < bits else None
    if not divisor:
        return None
    left = left.exact(signed=signed)
    sign, divisor = (-1 if divisor < 0 and opcode == "sdiv" else 1), abs(divisor)
    value = left.poly // divisor if "rem" not in opcode else left.poly % divisor
    if opcode in ("sdiv", "srem") and not left.is_unsigned and left.poly % divisor != 0:
        mirrored = -left.poly // divisor if opcode == "sdiv" else -left.poly % divisor
        value = algebra.select(left.poly >= 0, value, -mirrored)
    is_halved = divisor <= 1 << (bits - 1) if "rem" in opcode else divisor > 1
    is_natural = left.is_unsigned and sign > 0
    result = Integer(value * sign, bits, left.is_signed or is_halved, is_natural, left.needs)
    return result.needing(*right.needs)


def _extend(instruction: Instruction, bits: int, operand: Integer) -> Integer:
    if instruction.opcode == "sext":
        return replace(operand.signed(), bits=bits)
    if "nneg" in instruction.parts.flags and operand.is_signed:
        operand = replace(operand, is_unsigned=True)
    return replace(operand.unsigned(), bits=bits, is_signed=True)


def _truncate(instruction: Instruction, bits: int, operand: Integer) -> Integer:
    flags = instruction.parts.flags
    signed, unsigned = "nsw" in flags and operand.is_signed, "nuw" in flags and operand.is_unsigned
    return Integer(operand.poly, bits, signed, unsigned, operand.needs)


def _extreme(pick: Callable[[Poly, Poly], Poly], *, signed: bool) -> Callable[..., Integer | None]:
    def rule(instruction: Instruction, bits: int, left: Integer, right: Integer) -> Integer:
        left, right = left.exact(signed=signed), right.exact(signed=signed)
        both = left.is_signed and right.is_signed, left.is_unsigned and right.is_unsigned
        return Integer(pick(left.poly, right.poly), bits, *both).needing(*left.needs, *right.needs)

    return _ordering(rule)


def _absolute(instruction: Instruction, bits: int, operand: Integer) -> Integer:
    operand = operand.signed()
    return Integer(algebra.maximum(operand.poly, -operand.poly), bits, False, True, operand.needs)


_RULES: dict[str, Callable[..., Integer | None]] = {
    **{name: _arithmetic(operation) for name, operation in RING.items()},
    "shl": _shift_left,
    "or": _or,
    "xor": _xor,
    "and": _and,
    **dict.fromkeys(["sdiv", "udiv", "srem", "urem", "ashr", "lshr"], _ordering(_divide)),
    "sext": _extend,
    "zext": _extend,
    "trunc": _truncate,
    "freeze": lambda _, __, operand: operand,
    "smin": _extreme(algebra.minimum, signed=True),
    "smax": _extreme(algebra.maximum, signed=True),
    "umin": _extreme(algebra.minimum, signed=False),
    "umax": _extreme(algebra.maximum, signed=False),
    "abs": _ordering(_absolute),
    "usub.sat": _extreme(lambda left, right: algebra.maximum(left - right, 0), signed=False),
}
