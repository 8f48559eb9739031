"""Keeps an integer variable in a register for the length of a loop, although its address escapes.

    do k = 1, n; a(k) = 0; end do; call other(k)

Fortran passes everything by reference, so such a counter lives in memory. The loop gets a copy of
its own, which is written back at each exit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from passes.ir import syntax
from passes.ir.analysis import escapes, objects
from passes.ir.analysis.cfg import ControlFlow, Loop, reverse_postorder
from passes.ir.blocks import rename
from passes.ir.instruction import Instruction
from passes.ir.module import Block

_ACCESSES = ("load", "store")


def promote_in_loops(flow: ControlFlow, hopeful: Iterable[Block]) -> bool:
    """Takes the blocks of the loops that may be offloaded, and says whether anything changed."""
    blocks, entry = set(hopeful), flow.order[0]
    stored = {e.operands[1].text for b in blocks for e in b.instructions if e.opcode == "store"}
    found = [
        (each, loop)
        for each in entry.instructions
        if each.opcode == "alloca" and each.name in stored and syntax.bits(each.parts.detail)
        if all(count.integer == 1 for count in each.operands)
        for loop in _Variable(flow, each).promotable(flow.loops, blocks)
    ]
    for variable, loop in found:
        _promote(flow, variable, loop)
    return bool(found)


class _Variable:
    def __init__(self, flow: ControlFlow, variable: Instruction) -> None:
        self._flow, self._name, self._type = flow, variable.name, variable.parts.detail
        users = (each for each in flow.users[variable.name] if each.opcode[0] != "#")
        self._others = {flow.block_of[each] for each in users if not self._is_plain(each)}
        """The blocks that do more with it than load and store it."""
        self._writers = {
            flow.block_of[each] for each in flow.users[variable.name] if each.opcode == "store"
        }
        self._escapes = {
            flow.block_of[user]
            for user, pointer in escapes.uses(flow, variable.name)
            if not escapes.only_accesses(user, pointer)
        }

    def _is_plain(self, user: Instruction) -> bool:
        if user.opcode not in _ACCESSES or user.parts.flags:
            return False
        return (user.parts.type if user.opcode == "load" else user.operands[0].type) == self._type

    def promotable(self, loops: Iterable[Loop], hopeful: set[Block]) -> Iterator[Loop]:
        """Yields the outermost loops that change it, and in which only its name can reach it."""
        for loop in (each for each in loops if self._escapes and self._writers & each.blocks):
            if (
                loop.blocks <= hopeful
                and self._others.isdisjoint(loop.blocks)
                and _has_own_edges(self._flow, loop)
                and (self._escapes_only_after(loop) or self._names_its_objects(loop))
            ):
                yield loop
            else:
                yield from self.promotable(loop.children, hopeful)

    def _escapes_only_after(self, loop: Loop) -> bool:
        before = reverse_postorder(loop.header, self._flow.predecessors.__getitem__)
        return self._escapes.isdisjoint(before)

    def _names_its_objects(self, loop: Loop) -> bool:
        """No argument, global or other variable can be this one."""
        flow = self._flow
        for each in (each for block in loop.blocks for each in block.instructions):
            pointers = [value.text for value in each.operands if value.type == "ptr"]
            if each.opcode == "call" and (pointers or not each.callee.startswith("@llvm.")):
                return False
            if each.opcode in (*_ACCESSES, "atomicrmw", "cmpxchg", "va_arg"):
                roots = (flow.definitions.get(objects.root(flow, e)) for e in pointers)
                if any(root and root.opcode != "alloca" for root in roots):
                    return False
        return True


def _exits(flow: ControlFlow, loop: Loop) -> list[Block]:
    targets = {each for block in loop.blocks for each in flow.successors[block]} - loop.blocks
    return sorted(targets, key=flow.rank.__getitem__)


def _has_own_edges(flow: ControlFlow, loop: Loop) -> bool:
    """Says whether there are places for the copies."""
    return (
        flow.preheader(loop) is not None
        and all(block.terminator.opcode in ("br", "switch") for block in loop.blocks)
        and all(loop.blocks.issuperset(flow.predecessors[each]) for each in _exits(flow, loop))
    )


def _overwrites(block: Block, variable: Instruction) -> bool:
    """Says whether the first thing that a block does is to give a variable another value."""
    first = next(
        each for each in block.instructions if each.opcode[0] != "#" and each.opcode != "phi"
    )
    return first.opcode == "store" and (first.operands[0].type, first.operands[1].text) == (
        variable.parts.detail,
        variable.name,
    )


def _promote(flow: ControlFlow, variable: Instruction, loop: Loop) -> None:
    type_, preheader = variable.parts.detail, flow.preheader(loop)
    assert preheader is not None
    stem = '%"' + variable.name[1:].strip('"') + ".in." + loop.header.label[1:].strip('"')
    own = f'{stem}"'

    def copy(source: str, target: str, number: int) -> list[Instruction]:
        value = f'{stem}.{number}"'
        return [
            Instruction(f"  {value} = load {type_}, ptr {source}, align 1"),
            Instruction(f"  store {type_} {value}, ptr {target}, align 1"),
        ]

    rename(loop.blocks, {variable.name: own})
    preheader.instructions[-1:-1] = copy(variable.name, own, 0)
    for number, block in enumerate(_exits(flow, loop), 1):
        if not _overwrites(block, variable):
            start = len(block.phis)
            block.instructions[start:start] = copy(own, variable.name, number)
    flow.order[0].instructions.insert(0, Instruction(f"  {own} = alloca {type_}"))
