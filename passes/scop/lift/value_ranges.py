"""Bounds on integers that depend on data, from their types, masks, clamps and tests.

They give the part of an array that a lookup such as `table[bytes[i]]` can reach.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from passes.algebra.bounds import bounds, coefficients
from passes.algebra.intervals import Interval, between
from passes.algebra.poly import Poly, poly
from passes.ir import syntax
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import MIRRORED, OPPOSITE
from passes.model.extents import NOTHING, Extent
from passes.scop.affine import constants, headroom
from passes.scop.affine.predicates import Flag, Predicate
from passes.scop.analysis import Analysis, Part
from passes.scop.memory import objects

_DEEPEST = 10
_WIDEST_TYPE = 16
"""A wider type alone allows more than any array holds."""
_NEGATIVE = "a subscript or a row length is negative"
_Sameness = Callable[[Value, Value], bool]
"""Says whether an earlier value is sure to equal a later one."""


def reachable_bytes(
    analysis: Analysis, is_same: _Sameness, access: Instruction, pointer: Value, base: str
) -> Extent | None:
    """Returns the bytes that a load or a store may touch, though its place depends on data."""
    if (whole := objects.fixed_size(analysis, base)) is not None:
        return Extent(poly(0), poly(whole))
    block, sets = analysis.block(access), analysis.sets
    width = scalar_bytes(access.parts.type if access.opcode == "load" else access.operands[0].type)
    span = ValueRanges(analysis, is_same, block).offset(pointer)
    ends = [end for end in (span.low, span.high) if end and coefficients(end) is not None]
    if len(ends) < 2:
        if (size := objects.allocated_size(analysis, base)) is None:
            return None
        ends = [poly(0), size - width]
    domain = analysis.control.domain(block)
    if domain.is_empty():
        return NOTHING
    start, end = bounds(sets, domain, ends[0]).low, bounds(sets, domain, ends[1]).high + width
    return Extent(start, end, sets.condition(sets.keep(domain)) & (start < end))


class ValueRanges(Part):
    """Finds the ranges of the values that one block uses."""

    def __init__(self, analysis: Analysis, is_same: _Sameness, block: Block) -> None:
        super().__init__(analysis)
        self._is_same = is_same
        self._block = block

    def offset(self, pointer: Value) -> Interval:
        """How many bytes a pointer is above its base."""
        address = self.analysis.integers.at(pointer, self._block)
        if address and coefficients(address.poly) is not None:
            self.analysis.assume(self._block, address.needs)
            return Interval(address.poly, address.poly)
        gep = self.analysis.inside(pointer)
        if gep and gep in self.region.tables:
            entries = self.offset(gep.operands[0])
            if entries.low is None or entries.high is None:
                return Interval()
            return Interval(*self.analysis.rows.span(gep, self._block, [entries.low, entries.high]))
        if gep is None or gep.opcode != "getelementptr":
            return Interval()
        result, known = self.offset(gep.operands[0]), self.analysis.control.predicate(self._block)
        for index, step in zip(gep.operands[1:], self.analysis.integers.steps(gep), strict=True):
            if step is None:
                return Interval()
            part = self._of(index, known, 0).scaled(poly(step[0]))
            result = result.combined(Poly.__add__, part)
            result = result.combined(Poly.__add__, between(step[1], step[1]))
        return result

    def _exact(self, value: Value) -> Poly | None:
        number = self.analysis.integers.at(value, self._block)
        if number is None or coefficients(number.poly) is None:
            return None
        if headroom.needs_of([number.poly]) is None:  # As in a hash, it is meant to wrap.
            return None
        self.analysis.assume(self._block, number.signed().needs)
        return number.signed().poly

    def _of(self, value: Value, known: Predicate, depth: int) -> Interval:
        if (exact := self._exact(value)) is not None:
            return Interval(exact, exact)
        bits, source = syntax.bits(value.type), self.analysis.inside(value)
        result = Interval()
        if source and depth < _DEEPEST:
            result = self._compute(source, known, depth + 1)
        for order, limit in self._comparisons(value, known):
            result = result.within(self._compared(order, limit))
        if bits > _WIDEST_TYPE:
            return result
        half = 1 << (bits - 1)
        return Interval(result.low or poly(-half), result.high or poly(half - 1))

    def _comparisons(self, value: Value, known: Predicate) -> Iterator[tuple[str, Value]]:
        """Each `value predicate other` that is known to hold."""
        flags = (each for each in known if isinstance(each, Flag) and each.value.type == "i1")
        for flag in (part for each in flags for part in self.analysis.control.conjuncts(each)):
            test = self.analysis.inside(flag.value)
            if not test or test.opcode != "icmp" or flag.cases != (-1,):
                continue
            sign, order = test.parts.detail[0], test.parts.detail[1:]
            if order in OPPOSITE:
                order = order if flag.holds else OPPOSITE[order]
                if self._is_same(test.operands[0], value):
                    yield sign + order, test.operands[1]
                elif self._is_same(test.operands[1], value):
                    yield sign + MIRRORED[order], test.operands[0]

    def _compared(self, order: str, other: Value) -> Interval:
        limit = None if order in ("ugt", "uge") else self._exact(other)
        if limit is None or (order[0] == "u" and not self._take_as_natural(limit)):
            return Interval()
        if order[1] == "g":
            return Interval(limit + int(order[2] == "t"), None)
        return Interval(poly(0) if order[0] == "u" else None, limit - int(order[2] == "t"))

    def _take_as_natural(self, value: Poly) -> bool:
        """Leaves it to the guard to check that a value is not negative, if it may not be."""
        if value.constant is None:
            self.analysis.assume(self._block, [value >= 0], _NEGATIVE)
        return (value.constant or 0) >= 0

    def _compute(self, source: Instruction, known: Predicate, depth: int) -> Interval:
        opcode, operands = source.opcode, source.operands
        if opcode == "select":
            sides = (
                self._of(value, (*known, Flag(operands[0], (-1,), side)), depth)
                for value, side in zip(operands[1:], (True, False), strict=True)
            )
            return Interval.hull(*sides)
        if opcode == "phi" and (loop := self.analysis.induction.loop_of(source)):
            return self._carried(source, loop, depth) if loop in self.region.folded else Interval()
        if opcode == "phi":
            result, *others = (
                self._of(source.incoming[each.label], known + predicate, depth + 1)
                for each, _, predicate in self.analysis.control.arms(self.analysis.block(source))
            )
            for other in others:
                result = result.hull(other)
            return result
        if opcode == "load" and (found := constants.entries(self.analysis, source)):
            return between(min(found.values.values()), max(found.values.values()))
        if opcode == "call":
            opcode = self.analysis.operations.function(source) or ""
        if opcode not in _UNDERSTOOD or not syntax.bits(operands[0].type):
            return Interval()
        spans = [self._of(each, known, depth) for each in operands]
        if len(spans) == 1:
            return _converted(opcode, spans[0], syntax.bits(operands[0].type), source)
        if opcode in ("add", "sub", "mul", "shl", "or"):
            return _without_wrapping(source, self._arithmetic(source, *spans))
        if opcode in ("srem", "urem"):
            return self._remainder(opcode, *spans)
        return _narrowed(opcode, spans[0], spans[1], syntax.bits(source.parts.type))

    def _carried(self, phi: Instruction, loop: Loop, depth: int) -> Interval:
        """What is known where the phi is used says nothing of the iteration before."""
        induction, control = self.analysis.induction, self.analysis.control
        first = self._of(induction.initial(phi, loop), control.predicate(loop.header), depth)
        known = control.predicate(loop.header) + control.repeats(loop)[1]
        result = first.hull(self._of(induction.following(phi, loop), known, depth + _DEEPEST // 3))
        step, flags = induction.increment(phi, loop) or (0, frozenset())
        if "nsw" not in flags:
            return result
        return Interval(first.low, result.high) if step > 0 else Interval(result.low, first.high)

    def _arithmetic(self, source: Instruction, left: Interval, right: Interval) -> Interval:
        if source.opcode == "or" and "disjoint" not in source.parts.flags:
            return Interval()
        if source.opcode in ("add", "sub", "or"):
            return left.combined(Poly.__add__, right.scaled(poly(1 - 2 * (source.opcode == "sub"))))
        if source.opcode == "shl":
            count = source.operands[1].integer
            return left.scaled(poly(1 << count)) if count in range(32) and count else Interval()
        for one, other in ((left, right), (right, left)):
            if other.low is not None and other.low == other.high and other.low.is_invariant:
                self._take_as_natural(other.low)
                return one.scaled(other.low)
        if left.is_natural and right.is_natural:
            return left.combined(Poly.__mul__, right)
        return Interval()

    def _remainder(self, opcode: str, left: Interval, right: Interval) -> Interval:
        if right.low is None or right.low != right.high or not self._take_as_natural(right.low):
            return Interval()
        is_counter = left.low is not None and left.low.constant is None
        if opcode == "urem" or left.is_natural:
            return Interval(poly(0), right.low - 1)
        if is_counter and left.low is not None and self._take_as_natural(left.low):
            return Interval(poly(0), right.low - 1)
        return Interval(1 - right.low, right.low - 1)


_UNDERSTOOD = frozenset(
    ["sext", "zext", "trunc", "add", "sub", "mul", "shl", "or", "and", "srem", "urem"]
) | {"lshr", "ashr", "udiv", "sdiv", "smin", "smax", "umin"}


def _fits(span: Interval, bits: int) -> bool:
    ends = [end and end.constant for end in (span.low, span.high)]
    return all(isinstance(end, int) and -(1 << (bits - 1)) <= end < 1 << (bits - 1) for end in ends)


def _without_wrapping(source: Instruction, span: Interval) -> Interval:
    is_exact = bool(source.parts.flags & {"nsw", "disjoint"})
    return span if is_exact or _fits(span, syntax.bits(source.parts.type)) else Interval()


def _converted(opcode: str, span: Interval, bits: int, source: Instruction) -> Interval:
    if opcode == "trunc":
        return _without_wrapping(source, span)
    if opcode == "sext" or span.is_natural:
        return span
    if "nneg" in source.parts.flags:
        return span.within(Interval(poly(0), None))
    return between(0, (1 << bits) - 1) if bits <= _WIDEST_TYPE else Interval(poly(0), None)


def _narrowed(opcode: str, left: Interval, right: Interval, bits: int) -> Interval:
    """The operations whose result is no larger than an operand."""
    if opcode == "smin":
        return Interval(left.hull(right).low, left.within(right).high)
    if opcode == "smax":
        return Interval(left.within(right).low, left.hull(right).high)
    if opcode in ("and", "umin"):
        limits = [Interval(poly(0), each.high) for each in (left, right) if each.is_natural]
        return limits[0].within(limits[-1]) if limits else Interval()
    divisor = right.low.constant if right.low is not None and right.low == right.high else None
    if opcode in ("lshr", "ashr") and divisor is not None:
        divisor = 1 << divisor if 0 <= divisor < bits else None
    if divisor is None or divisor < 2:
        return Interval()
    if left.is_natural or opcode == "ashr":
        return Interval(left.low and left.low // divisor, left.high and left.high // divisor)
    largest = ((1 << bits) - 1) // divisor
    is_small = opcode != "sdiv" and largest < 1 << _WIDEST_TYPE
    return between(0, largest) if is_small else Interval()
