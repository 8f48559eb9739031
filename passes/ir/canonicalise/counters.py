"""Turns the state of an iterator into a plain counter, by what is known on the back edge."""

from __future__ import annotations

from passes.ir import syntax
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value


def simplify(flow: ControlFlow) -> None:
    for loop in flow.all_loops():
        branch = loop.header.terminator
        if len(loop.latches) == 1 and branch.opcode == "br" and branch.operands:
            inside = [flow.by_label[label] in loop.blocks for label in branch.targets]
            if inside[0] != inside[1]:
                _Counters(flow, loop, stays_if=inside[0]).simplify()


class _Counters:
    def __init__(self, flow: ControlFlow, loop: Loop, *, stays_if: bool) -> None:
        self._flow, self._loop, self._stays_if = flow, loop, stays_if
        self._branch, self._latch = loop.header.terminator, loop.latches[0]
        self._updates = {
            phi: update
            for phi in loop.header.phis
            if (update := self._source(phi.incoming[self._latch.label]))
            and flow.block_of[update] in loop.blocks
        }

    def simplify(self) -> None:
        flag = next(filter(self._is_done_flag, self._updates), None)
        for phi, update in self._updates.items():
            if update.opcode == "select" and update.operands[0] == self._branch.operands[0]:
                self._edit(phi, update.name, update.operands[1 if self._stays_if else 2].text)
            elif flag and self._steps_unless_done(phi, flag) and self._is_hidden(phi):
                # while (!done && i <= last) { ...; if (i < last) i += 1; else done = 1; }
                step = '%"' + phi.name[1:].strip('"') + '.stepped"'
                self._latch.instructions.insert(-1, Instruction(f"  {step} = add {phi.result}, 1"))
                self._edit(phi, update.name, step)
        if flag:
            self._edit(self._updates[flag], flag.name, "0")

    def _source(self, value: Value) -> Instruction | None:
        return self._flow.definitions.get(value.text)

    def _edit(self, instruction: Instruction, name: str, value: str) -> None:
        listed = self._flow.block_of[instruction].instructions
        text = syntax.rename_locals(instruction.text, {name: value})
        listed[listed.index(instruction)] = Instruction(text)

    def _is_done_flag(self, phi: Instruction) -> bool:
        """Whether the header leaves unless a phi is 0, and the body either keeps it or sets it."""
        test, update = self._source(self._branch.operands[0]), self._updates[phi]
        if test and test.opcode == "select" and test.operands[1].integer == -1:
            test = self._source(test.operands[0])
        if test is None or test.opcode != "trunc" or "nuw" not in test.parts.flags:
            return False
        if self._stays_if or test.operands[0] != phi.result:
            return False
        is_choice = update.opcode in ("select", "phi")
        arms = {each.text for each in update.operands[update.opcode == "select" :]}
        in_body = self._flow.block_of[update] is not self._loop.header
        is_own = self._flow.loop_of[self._flow.block_of[update]] is self._loop
        return is_choice and in_body and is_own and arms == {phi.name, "1"}

    def _steps_unless_done(self, counter: Instruction, flag: Instruction) -> bool:
        """Whether a phi grows by one in each iteration that keeps the flag."""
        update, done = self._updates[counter], self._updates[flag]
        kept = [n for n, each in enumerate(done.operands) if each == flag.result]
        if done.opcode == "phi":
            if (
                update.opcode != "phi"
                or self._flow.block_of[update] is not self._flow.block_of[done]
            ):
                return False
            return all(self._is_next(update.incoming[done.parts.labels[n]], counter) for n in kept)
        if update.opcode == "select" and update.operands[0] == done.operands[0]:
            return self._is_next(update.operands[kept[0]], counter)
        if update.opcode != "add" or update.operands[0] != counter.result or kept != [1]:
            return False
        bit = self._source(update.operands[1])
        return bit is not None and bit.opcode == "zext" and bit.operands[0] == done.operands[0]

    def _is_next(self, value: Value, counter: Instruction) -> bool:
        step = self._source(value)
        if step and step.opcode == "extractvalue" and step.parts.detail == "0":
            step = self._source(step.operands[0])
            if step is None or "add.with.overflow." not in step.parts.detail:
                return False
        elif step is None or step.opcode != "add":
            return False
        return step.operands[0] == counter.result and step.operands[1].integer == 1

    def _is_hidden(self, counter: Instruction) -> bool:
        """Whether a phi's value has no effect in an iteration that the header does not start."""
        flow, header = self._flow, self._loop.header
        body = flow.by_label[self._branch.targets[1]]
        own = [each for each in header.instructions[:-1] if each.opcode[0] != "#"]
        if any(each.opcode not in ("phi", "icmp", "trunc", "select") for each in own):
            return False
        return all(
            flow.dominates(body, site)
            for each in (counter, *(each for each in own if each.opcode != "phi"))
            for user in flow.users.get(each.name, ())
            if user.opcode[0] != "#" and (flow.block_of[user] is not header or user.opcode == "phi")
            for site in flow.use_sites(user, each.name)
        )
