"""Pointers that lead into one of several arrays: chosen by a test, or swapped in each iteration."""

from __future__ import annotations

from dataclasses import dataclass, replace

from passes.algebra.poly import TRUE, Condition
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.scop.affine.integer import Integer
from passes.scop.affine.predicates import Flag, Predicate
from passes.scop.analysis import Part

_MOST_WAYS = 8


@dataclass(frozen=True)
class Way:
    """The pointer is `address` exactly where the condition and the predicate both hold."""

    condition: Condition
    predicate: Predicate
    address: Integer


class Pointers(Part):
    def ways(self, pointer: Value, block: Block) -> list[Way]:
        """What a pointer can be when a block runs. Empty if that is not known."""
        integers = self.analysis.integers
        if (address := integers.at(pointer, block)) and address.base:
            return [Way(TRUE, (), address)]
        source = self.analysis.inside(pointer)
        loops = self.region.loops_around(self.analysis.block(source)) if source else ()
        if source is None or (loops and block not in loops[-1].blocks):
            return []
        if source.opcode == "getelementptr":
            indices = [index for each in source.operands[1:] if (index := integers.at(each, block))]
            if len(indices) < len(source.operands) - 1:
                return []
            ways = self.ways(source.operands[0], block)
            moved = [
                replace(way, address=address)
                for way in ways
                if (address := integers.address(source, [way.address, *indices]))
            ]
            return moved if len(moved) == len(ways) else []
        result: list[Way] = []
        for condition, predicate, value in self._choices(source):
            ways = self.ways(value, block)
            if not ways or len(result) + len(ways) > _MOST_WAYS:
                return []
            result += [
                Way(condition & each.condition, predicate + each.predicate, each.address)
                for each in ways
            ]
        return result

    def _choices(self, source: Instruction) -> list[tuple[Condition, Predicate, Value]]:
        block, control = self.analysis.block(source), self.analysis.control
        if source.opcode == "select":
            flags = (Flag(source.operands[0], (-1,), side) for side in (True, False))
            return [
                (*control.split(flag, block), value)
                for flag, value in zip(flags, source.operands[1:], strict=True)
            ]
        if source.opcode != "phi":
            return []
        if self.analysis.induction.loop_of(source):
            return [(when, (), value) for when, value in self.analysis.induction.rotation(source)]
        return [(c, p, source.incoming[each.label]) for each, c, p in control.arms(block)]
