"""Finds out whether a program looks at the errno that a region's math calls may set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.math_functions import LIBRARY_FUNCTIONS
from passes.ir.attributes import memory_effects
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Module
from passes.model.region import Region
from passes.rejection import Reason, Rejection

_LOCATION = "@__errno_location"
_REPORTERS = ("@perror", "@warn", "@err")
_SETTERS = frozenset(
    f"@{name}{suffix}"
    for name in (*LIBRARY_FUNCTIONS, "sqrt", "cexp")
    for suffix in ("", "f")
    if name not in ("atan", "tanh", "asinh", "cbrt", "erf")
)


def reject_if_errno_is_read(region: Region) -> None:
    """Raises `Rejection` if errno is read after the region, before anything else may set it."""
    module = region.module
    if not any(each in module.declarations for each in (_LOCATION, *_REPORTERS)):
        return
    for call in (each for block in region.blocks for each in block.instructions):
        if call.callee in _SETTERS and memory_effects(module.attributes(call.text)) != ["none"]:
            if _Search(module).reads(region.flow, region.exit, region.exit.instructions):
                raise Rejection(Reason.SetsErrno, call, f"'{call.callee[1:]}'")
            return


class _Search:
    """Follows the control flow onwards, into this file's callees and back to its callers."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._entered: set[Block] = set()
        self._left: set[str] = set()

    def reads(self, flow: ControlFlow, block: Block, rest: Sequence[Instruction]) -> bool:
        pending = [(flow, block, rest)]
        while pending:
            flow, block, rest = pending.pop()
            for each in rest:
                if each.callee in _REPORTERS or (each.opcode == "load" and _is_errno(flow, each)):
                    return True
                if self._overwrites(flow, each):
                    break
                if each.opcode == "ret":
                    pending += self._after_calls(flow.function.symbol)
                elif callee := self._module.functions.get(each.callee):
                    pending += self._enter(ControlFlow(callee), callee.blocks[:1], True)
            else:
                pending += self._enter(flow, flow.successors[block], False)
        return False

    def _enter(
        self, flow: ControlFlow, blocks: Sequence[Block], is_call: bool
    ) -> list[tuple[ControlFlow, Block, Sequence[Instruction]]]:
        if is_call:
            self._left.add(flow.function.symbol)
        new = [each for each in blocks if each not in self._entered]
        self._entered.update(new)
        return [(flow, each, each.instructions) for each in new]

    def _overwrites(self, flow: ControlFlow, instruction: Instruction) -> bool:
        """Any function of another file may set errno, so the program cannot rely on it then."""
        if instruction.opcode == "store":
            return _is_errno(flow, instruction)
        callee = instruction.callee
        is_harmless = callee == _LOCATION or callee in _SETTERS or callee.startswith("@llvm.")
        return callee in self._module.declarations and not is_harmless

    def _after_calls(
        self, symbol: str
    ) -> Iterator[tuple[ControlFlow, Block, Sequence[Instruction]]]:
        if symbol in self._left:
            return
        self._left.add(symbol)
        for function in self._module.functions.values():
            if f"{symbol}(" in function.body:
                flow = ControlFlow(function)
                for call, block in flow.block_of.items():
                    if call.callee == symbol:
                        yield flow, block, block.instructions[block.instructions.index(call) + 1 :]


def _is_errno(flow: ControlFlow, access: Instruction) -> bool:
    source = flow.definitions.get(access.operands[-1].text)
    return source is not None and source.callee == _LOCATION
