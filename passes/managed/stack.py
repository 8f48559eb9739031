"""Moves stack arrays to managed memory, for as long as they would have lived."""

from __future__ import annotations

import itertools

from passes.ir import syntax
from passes.ir.analysis import frames
from passes.ir.analysis.escapes import Reach, escape_sites
from passes.ir.analysis.signals import signal_handlers
from passes.ir.instruction import Instruction
from passes.ir.module import Function
from passes.managed.edits import Edits, alignment_of, fresh_prefix, may_reach_kernels, statements


def move_stack_arrays(edits: Edits) -> None:
    reach, handlers = Reach(edits.module), signal_handlers(edits.module)
    for function in edits.functions:
        may_move = function.symbol not in handlers and not frames.needs_its_stack(function)
        if may_move and " alloca " in function.body:
            _Frame(edits, function, reach).rewrite()


class _Frame:
    def __init__(self, edits: Edits, function: Function, reach: Reach) -> None:
        self._edits, self._function = edits, function
        self._prefix = fresh_prefix(function, "stack")
        self._frame = f"ptr {self._prefix}frame"
        self._numbers = itertools.count()
        self._moved = self._choose(reach)

    def _choose(self, reach: Reach) -> set[str]:
        """All or none of variable size or place are chosen, since they share the stack pointer."""
        sites, layout = escape_sites([self._function]), self._edits.module.layout
        fixed, dynamic = set(), set()
        for number, block in enumerate(self._function.blocks):
            for each in block.instructions:
                if each.opcode != "alloca" or each.name.startswith(("%polly.", "%polly_launch_")):
                    continue
                if number or any(count.integer != 1 for count in each.operands):
                    dynamic.add(each.name)
                elif may_reach_kernels(layout, each.parts.detail, sites[each.name]):
                    fixed.add(each.name)
        chosen = {
            name for name in fixed | dynamic if not reach.stays_in_sight(self._function, name)
        }
        self._moves_dynamic = not chosen.isdisjoint(dynamic)
        return chosen | dynamic if self._moves_dynamic else chosen

    def rewrite(self) -> None:
        if not self._moved:
            return
        self._edits.declare("ptr", "@polly_markStack", "ptr")
        self._edits.declare("noalias ptr", "@polly_allocateStack", "ptr, i64, i64")
        self._edits.declare("void", "@polly_releaseStack", "ptr, ptr")
        for block in self._function.blocks:
            block.instructions = [new for old in block.instructions for new in self._replace(old)]
        self._function.blocks[0].instructions[:0] = statements(
            f"{self._prefix}frame = alloca i8",
            f"{self._prefix}mark = call ptr @polly_markStack({self._frame})",
        )

    def _replace(self, old: Instruction) -> list[Instruction]:
        if old.name in self._moved:
            return self._allocate(old)
        if old.opcode in ("ret", "resume"):
            return [*self._release(f"{self._prefix}mark"), old]
        if old.is_lifetime_marker and self._moved.intersection(syntax.symbols_in(old.text)):
            return []
        if not self._moves_dynamic:
            return [old]
        if old.opcode == "call" and " @llvm.stacksave" in old.text:
            return statements(f"{old.name} = call ptr @polly_markStack(ptr null)")
        if old.opcode == "call" and " @llvm.stackrestore" in old.text:
            return self._release(old.operands[0].text)
        return [old]

    def _release(self, mark: str) -> list[Instruction]:
        return statements(f"call void @polly_releaseStack({self._frame}, ptr {mark})")

    def _allocate(self, alloca: Instruction) -> list[Instruction]:
        size, lines = str(self._edits.module.layout.size(alloca.parts.detail)), []
        for count in alloca.operands:
            wide, product = (f"{self._prefix}{next(self._numbers)}" for _ in range(2))
            width = syntax.bits(count.type)
            cast = "zext" if width < 64 else "trunc" if width > 64 else "bitcast"
            lines += [f"{wide} = {cast} {count} to i64", f"{product} = mul i64 {wide}, {size}"]
            size = product
        arguments = f"{self._frame}, i64 {size}, i64 {alignment_of(syntax.fields(alloca.text))}"
        return statements(*lines, f"{alloca.name} = call ptr @polly_allocateStack({arguments})")
