"""Guesses, from the form of addresses alone, about the variables and fields that a region reads.

A guess only chooses what the host reads beforehand. The guard checks that nothing changes it.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.syntax import Value
from passes.scop.analysis import Part, memoised

_DEEPEST = 8


class InvariantLoads(Part):
    def may_be_stored_to(self, load: Instruction) -> bool:
        if load in self.shaping and load.operands[0] not in self._stored_pointers:
            return False
        return self.is_in_written_array(load)

    def is_in_written_array(self, load: Instruction) -> bool:
        root, type_ = self._root(load.operands[0]), load.parts.type
        kinds = ("ptr",) if type_ == "ptr" else ("ptr", type_, None)
        return any((root, kind) in self._stores for kind in kinds)

    @memoised
    def reloads(self, phi: Instruction) -> list[Instruction]:
        """The loads of one slot that a phi merges, in order. Empty if it merges anything else.

        LLVM leaves such a phi where it could not prove that a loop's stores miss the slot.
        """
        loads = [self.flow.definitions.get(each.text) for each in self._leaves(phi)]
        if self._slot(phi.result, 0) is None or not all(e and e.opcode == "load" for e in loads):
            return []
        found = sorted(filter(None, loads), key=lambda e: self.flow.rank[self.analysis.block(e)])
        inside = [each for each in found if self.analysis.inside(each.result)]
        is_fresh = all(self.is_recent(each) for each in found if each not in inside)
        return found if inside and is_fresh and not any(map(self.may_be_stored_to, inside)) else []

    def is_reloaded(self, load: Instruction) -> bool:
        """Whether the region reads the slot of a load before it again, or merges such reads.

        Taken for two values, the two reads of a pointer would give arrays that always overlap.
        """
        is_pointer = load.parts.type == "ptr" and self.is_recent(load)
        if is_pointer and self._slot(load.result, 0) in self._pointer_slots:
            return True
        users = self.flow.users.get(load.name, ())
        phis = (e for e in users if e.opcode == "phi" and self.analysis.inside(e.result))
        return any(map(self.reloads, phis))

    def is_recent(self, access: Instruction) -> bool:
        """Whether an access always comes before the region, with no write between the two."""
        block = self.region.entry
        while not access.parts.flags:
            for each in reversed(block.instructions):
                if each is access:
                    return True
                if not self.analysis.operations.is_quiet(each):
                    return False
            if len(self.flow.predecessors[block]) != 1:
                break
            block = self.flow.predecessors[block][0]
        return False

    def origin(self, pointer: Value) -> Value:
        """The pointer that another is an offset from."""
        seen = set()
        while source := self.flow.definitions.get(pointer.text) or Instruction.from_constant(
            pointer
        ):
            if source.opcode not in ("getelementptr", "phi") or source in seen:
                break
            seen.add(source)
            pointer = source.operands[0]
            if source.opcode == "phi":
                blocks = (self.flow.by_label[label] for label in source.parts.labels)
                ranks = [self.flow.rank.get(block, len(self.flow.order)) for block in blocks]
                pointer = source.operands[ranks.index(min(ranks))]
        return pointer

    def _leaves(self, phi: Instruction) -> list[Value]:
        seen, pending, leaves = {phi.result}, [phi], []
        while pending:
            for value in pending.pop().operands:
                source = self.analysis.inside(value)
                if value not in seen and source and source.opcode == "phi":
                    pending.append(source)
                elif value not in seen:
                    leaves.append(value)
                seen.add(value)
        return leaves

    def _slot(self, value: Value, depth: int) -> Hashable | None:
        """The way to a value from outside the region, through constant offsets and loads."""
        source = self.flow.definitions.get(value.text)
        is_inside = self.analysis.inside(value) is not None
        if source is None or depth == _DEEPEST:
            return None if is_inside else value.text
        if source.opcode == "phi" and is_inside:
            slots = {self._slot(each, depth + 1) for each in self._leaves(source)}
            return slots.pop() if len(slots) == 1 else None
        indices = tuple(each.integer for each in source.operands[1:])
        if source.opcode in ("load", "getelementptr") and None not in indices:
            inner = self._slot(source.operands[0], depth + 1)
            return inner and (source.opcode, source.parts.detail, indices, inner)
        return None if is_inside else value.text

    @cached_property
    def shaping(self) -> set[Instruction]:
        """What the bounds and the stores' addresses come from. Nothing helps if these vary."""
        exits = (source for loop in self.region.levels for source, _ in loop.exits)
        pending = [*self._stored_pointers, *(v for b in exits for v in b.terminator.operands)]
        found: set[Instruction] = set()
        while pending:
            if (source := self.analysis.inside(pending.pop())) and source not in found:
                found.add(source)
                pending += source.operands
        return found

    @cached_property
    def _pointer_slots(self) -> set[Hashable]:
        """The slots from which the region reads pointers, and which it does not seem to change."""
        instructions = (each for block in self.region.blocks for each in block.instructions)
        loads = (e for e in instructions if e.opcode == "load" and e.parts.type == "ptr")
        return {self._slot(e.result, 0) for e in loads if not self.may_be_stored_to(e)} - {None}

    @cached_property
    def _stored_pointers(self) -> set[Value]:
        instructions = (each for block in self.region.blocks for each in block.instructions)
        return {each.operands[1] for each in instructions if each.opcode == "store"}

    @cached_property
    def _stores(self) -> set[tuple[Hashable, str | None]]:
        found: set[tuple[Hashable, str | None]] = set()
        for block in self.region.blocks:
            for each in block.instructions:
                if each.opcode == "store":
                    found.add((self._root(each.operands[1]), each.operands[0].type))
                elif memory_intrinsic(each):
                    found.add((self._root(each.operands[0]), None))
        return found

    def _root(self, pointer: Value) -> Hashable:
        """The variable, argument or field that a pointer is an offset from."""
        pointer = self.origin(pointer)
        source = self.flow.definitions.get(pointer.text)
        if source is None or source.opcode != "load":
            return pointer.text
        step = self.flow.definitions.get(source.operands[0].text)
        indices = step.operands[1:] if step and step.opcode == "getelementptr" else ()
        return self._root(source.operands[0]), tuple(each.integer for each in indices)
