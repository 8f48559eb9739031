"""x86-64 passes two floats of a struct or a complex number as one `<2 x float>`.

Where such a pair is loaded, stored or chosen, it is put together from two scalars. LLVM's
instruction combiner then cancels that against the places where it is taken apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value

PAIR = "<2 x float>"


def has_pairs(flow: ControlFlow) -> bool:
    return any(_is_whole(each) for block in flow.loop_of for each in block.instructions)


def _is_whole(instruction: Instruction) -> bool:
    if PAIR not in instruction.text or instruction.opcode not in ("load", "store", "phi", "select"):
        return False
    moved = instruction.operands[0] if instruction.opcode == "store" else instruction.result
    if instruction.opcode == "select":
        return moved.type == PAIR and instruction.operands[0].type == "i1"
    return moved.type == PAIR and (instruction.opcode == "phi" or not instruction.parts.flags)


def split_pairs(flow: ControlFlow) -> None:
    """Edits the function. Its control flow stays as it is."""
    if has_pairs(flow):
        _Splitter(flow).run()


def hoist_lanes(flow: ControlFlow) -> bool:
    """Takes a pair apart before the loops that only use it. Says whether it has moved anything."""
    has_moved = False
    for block, loop in flow.loop_of.items():
        for each in [each for each in block.instructions if _is_fixed_lane(each)]:
            source = flow.definitions.get(each.operands[0].text)
            origin, outer, before = source and flow.block_of[source], loop, None
            while origin not in outer.blocks:
                before = flow.preheader(outer) or before
                if outer.parent is None:
                    break
                outer = outer.parent
            if before and before.terminator is not source:
                block.instructions.remove(each)
                before.instructions.insert(-1, each)
                has_moved = True
    return has_moved


def _is_fixed_lane(instruction: Instruction) -> bool:
    is_lane = instruction.opcode == "extractelement" and instruction.operands[0].type == PAIR
    return is_lane and instruction.operands[1].integer is not None


class _Splitter:
    def __init__(self, flow: ControlFlow) -> None:
        self._flow = flow
        names = (f"%pair.{number}" for number in itertools.count())
        self._names = (each for each in names if each not in flow.definitions)
        self._at_end: dict[Block, list[str]] = {block: [] for block in flow.order}

    def run(self) -> None:
        lines = {block: list(self._block(block)) for block in self._flow.order}
        for block, (*body, last) in lines.items():
            block.instructions = list(map(Instruction, [*body, *self._at_end[block], last]))

    def _block(self, block: Block) -> Iterator[str]:
        after_phis: list[str] = []
        for each in block.instructions:
            if each.opcode != "phi":
                yield from after_phis
                after_phis.clear()
            if not _is_whole(each) or (each.opcode == "phi" and not self._can_split(each)):
                yield each.text
                continue
            halves = [next(self._names), next(self._names)]
            for lane, half in enumerate(halves):
                yield from self._half(each, lane, half)
            if each.opcode == "phi":
                after_phis += self._joined(each.name, halves)
            elif each.opcode != "store":
                yield from self._joined(each.name, halves)

    def _can_split(self, phi: Instruction) -> bool:
        """There must be room for new instructions on each edge, and after the phis."""
        sources = [self._flow.by_label[label] for label in phi.parts.labels]
        return len(set(sources)) == len(sources) and all(
            each in self._at_end and each.terminator.opcode in ("br", "switch") for each in sources
        )

    def _half(self, whole: Instruction, lane: int, name: str) -> Iterator[str]:
        options = whole.parts.options
        place = f", !dbg {options['!dbg']}" if "!dbg" in options else ""
        if whole.opcode == "phi":
            ways = []
            for label, value in whole.incoming.items():
                taken = next(self._names)
                self._at_end[self._flow.by_label[label]].append(_lane(taken, value, lane))
                ways.append(f"[ {taken}, {label} ]")
            yield f"  {name} = phi float {', '.join(ways)}"
            return
        first, second = next(self._names), next(self._names)
        if whole.opcode == "select":
            yield _lane(first, whole.operands[1], lane)
            yield _lane(second, whole.operands[2], lane)
            yield f"  {name} = select {whole.operands[0]}, float {first}, float {second}"
            return
        pointer = whole.operands[-1]
        cell = f"{pointer.type} {first}, align {min(int(options.get('align', 1)), 4)}{place}"
        yield f"  {first} = getelementptr i8, {pointer}, i64 {4 * lane}"
        if whole.opcode == "load":
            yield f"  {name} = load float, {cell}"
        else:
            yield _lane(name, whole.operands[0], lane)
            yield f"  store float {name}, {cell}"

    def _joined(self, name: str, halves: Sequence[str]) -> list[str]:
        first = next(self._names)
        return [
            f"  {first} = insertelement {PAIR} poison, float {halves[0]}, i64 0",
            f"  {name} = insertelement {PAIR} {first}, float {halves[1]}, i64 1",
        ]


def _lane(name: str, pair: Value, lane: int) -> str:
    return f"  {name} = extractelement {pair}, i64 {lane}"
