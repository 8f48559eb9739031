"""The loads and stores of a region in program order, and how far a read may move among them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from passes.algebra.bounds import coefficients
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import Access
from passes.scop.affine.integer import Integer
from passes.scop.affine.uniforms import alignment
from passes.scop.analysis import Analysis, Part
from passes.scop.memory.pointers import Pointers, Way

LAST = 1 << 30
"""A `Point.step` after all that a terminator stands for."""


@dataclass(frozen=True)
class Point:
    """A moment in one iteration. `step` orders the phi updates that a terminator stands for."""

    block: Block
    number: int
    step: int = 0

    @property
    def time(self) -> tuple[int, int]:
        return self.number, self.step


def array_name(base: str) -> str:
    return "m" + base.removeprefix("p")


class Memory(Part):
    """Accesses here are still flat: their one subscript is the byte offset from the base."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        blocks = [self.region.entry, *self.region.blocks, self.region.exit]
        instructions = (each for block in blocks for each in block.instructions)
        self._numbers = {each: number for number, each in enumerate(instructions)}
        self.bases: dict[str, str] = {}
        """The base pointer of each array."""
        self._writes: dict[str, list[tuple[Point, Access | None]]] = {}
        self._stores_of: dict[Value, list[Instruction]] = {}
        for block in self.region.blocks:
            for each in block.instructions:
                self._note(each)
        for each in self.region.entry.instructions:
            if each.opcode == "store":
                self._stores_of.setdefault(each.operands[0], []).append(each)

    def _note(self, instruction: Instruction) -> None:
        if instruction.opcode == "store":
            self._stores_of.setdefault(instruction.operands[0], []).append(instruction)
            for step, (_, access) in enumerate(self.accesses(instruction)):
                self.note_write(access.array, self.point(instruction, step), access)
        elif memory_intrinsic(instruction):
            start = self.at(instruction.operands[0], instruction, "i8")
            if start:
                self.note_write(start.array, self.point(instruction))

    def note_write(self, array: str, point: Point, access: Access | None = None) -> None:
        self._writes.setdefault(array, []).append((point, access))

    def point(self, instruction: Instruction, step: int = 0) -> Point:
        return Point(self.analysis.block(instruction), self._numbers[instruction], step)

    def end(self, block: Block) -> Point:
        return self.point(block.terminator, LAST)

    def array(self, base: str) -> str:
        self.bases[array_name(base)] = base
        return array_name(base)

    def access(self, instruction: Instruction) -> Access | None:
        """What a load or store touches, if its address is affine up to fixed strides."""
        return self.at(instruction.operands[-1], instruction, _accessed_type(instruction))

    def accesses(self, instruction: Instruction) -> list[tuple[Way, Access]]:
        """The same for each way that its pointer can go. Empty unless all are affine."""
        block, type_ = self.analysis.block(instruction), _accessed_type(instruction)
        ways = Pointers(self.analysis).ways(instruction.operands[-1], block)
        if any(coefficients(way.address.poly) is None for way in ways):
            return []
        return [(way, self._access(way.address, instruction, type_)) for way in ways]

    def at(self, pointer: Value, user: Instruction, type_: str) -> Access | None:
        address = self.analysis.integers.at(pointer, self.analysis.block(user))
        if address is None or address.base is None or coefficients(address.poly) is None:
            return None
        return self._access(address, user, type_)

    def _access(self, address: Integer, user: Instruction, type_: str) -> Access:
        assert address.base is not None
        self.analysis.assume(self.analysis.block(user), address.needs)
        return Access(self.array(address.base), (address.poly,), type_, alignment(user, type_))

    def is_unchanged(self, reads: Iterable[Access | str], start: Point, end: Point) -> bool:
        """Whether reads give at `end` what they gave at `start`. A name means a whole array."""
        loops = [self.region.loops_around(point.block) for point in (start, end)]
        left = [(loop, self._last_exit(loop)) for loop in loops[0] if loop not in loops[1]]
        if entered := [loop for loop in loops[1] if loop not in loops[0]]:
            end = self.end(max(entered[0].blocks, key=self.region.blocks.__getitem__))
        for read in reads:
            for point, written in self._writes.get(
                read if isinstance(read, str) else read.array, ()
            ):
                is_between = start.time < point.time < end.time and not any(
                    point.block in loop.blocks and point.time > last for loop, last in left
                )
                if is_between and not _are_apart(read, written):
                    return False
        return True

    def is_same(self, earlier: Value, later: Value) -> bool:
        """Whether two values are one, or are loads of one cell that is unchanged between them."""
        first, second = self.analysis.inside(earlier), self.analysis.inside(later)
        if earlier == later or not (first and second and first.opcode == second.opcode == "load"):
            return earlier == later
        own = self.access(second)
        return own is not None and any(
            map(own.same_value, self.holders(earlier, self.point(second)))
        )

    def _last_exit(self, loop: Loop) -> tuple[int, int]:
        return max(self.end(source).time for source, _ in loop.exits)

    def holders(self, value: Value, point: Point) -> list[Access]:
        """The cells sure to hold a value at a point: it was loaded from or stored to them."""
        load = self.flow.definitions.get(value.text)
        candidates = [load] if load in self._numbers and load and load.opcode == "load" else []
        cells = (self._kept(each, point) for each in candidates + self._stores_of.get(value, []))
        return [each for each in cells if each]

    def assigned(self, cell: Access, point: Point) -> Value | None:
        """Returns what the region has stored in a cell, if that is sure to be there still."""
        for value, stores in self._stores_of.items():
            inside = (each for each in stores if self.analysis.block(each) in self.region.blocks)
            if any((own := self._kept(each, point)) and cell.same_value(own) for each in inside):
                return value
        return None

    def _kept(self, access: Instruction, point: Point) -> Access | None:
        """Returns the cell of an access that always comes before a point, if it is unchanged."""
        start = self.point(access)
        own, loops = (self.region.loops_around(each.block) for each in (start, point))
        if own != loops[: len(own)] or not self.flow.dominates(start.block, point.block):
            return None
        if start.time > point.time or access.parts.flags:
            return None
        if start.block is self.region.entry and not self.analysis.uniforms.slots.is_recent(access):
            return None
        cell = self.access(access)
        return cell if cell and self.is_unchanged([cell], start, point) else None


def _accessed_type(access: Instruction) -> str:
    return access.parts.type if access.opcode == "load" else access.operands[0].type


def _are_apart(read: Access | str, written: Access | None) -> bool:
    if isinstance(read, str) or written is None:
        return False
    distance = (written.subscripts[0] - read.subscripts[0]).constant
    return distance is not None and not -scalar_bytes(written.type) < distance < scalar_bytes(
        read.type
    )
