"""Calls by which a front end tells the analysis what usually happens, or what it may leave out.

Each callee is an ordinary function of the module, so the IR means the same to any other reader.
Its name starts with the prefix of its kind.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from passes.ir.attributes import string_attribute
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Module

CORES = "polly.cores"
"""The attribute of a shortcut that says how many times faster than its loop it is. The value is a
number, or the name of a function without arguments that returns one as an `i64`."""
REORDERS = "polly.reorders"
"""The attribute of a shortcut that rounds otherwise than its loop. Its value gives the cause."""


class Hint(Enum):
    USUAL = "polly.usual."
    """`usual(c, a, b)` is `c ? a : b`. A region that contains the call may assume `c`."""

    UNLESS = "polly.unless."
    """`unless(c, a, ...)` returns `a` and does nothing else if `c` holds. A region that contains
    the call, or uses its result, must assume `c`."""

    SHORTCUT = "polly.shortcut."
    """`shortcut(n, ...)` is the bound in a loop's test. On the CPU it may end the loop before its
    first iteration, and the work is then done in a better way. A region takes it to return `n`."""


def hint(instruction: Instruction) -> Hint | None:
    if instruction.opcode != "call" or "@polly." not in instruction.text:
        return None
    return of_symbol(instruction.callee)


def of_symbol(symbol: str) -> Hint | None:
    return next((each for each in Hint if symbol.startswith(each.value, 1)), None)


def calls(blocks: Iterable[Block], kind: Hint) -> list[Instruction]:
    return [each for block in blocks for each in block.instructions if hint(each) is kind]


def stated(module: Module, call: Instruction, name: str) -> str | None:
    """Returns the value of one of the attributes above."""
    return string_attribute(module.attributes(module.functions[call.callee].header), name)
