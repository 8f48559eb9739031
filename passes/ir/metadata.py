"""Reads the metadata of loads and loops, and copies a function's debug information."""

from __future__ import annotations

import re

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.module import Module

_VECTORISE = re.compile(r'"llvm\.loop\.vectorize\.(enable", i1 true|width", i32 (?!1\}))')


def operands(module: Module, instruction: Instruction, kind: str) -> list[str]:
    """Returns the text of each node that an instruction's node of some kind, as `!tbaa`, lists."""
    attached = module.metadata.get(instruction.parts.options.get(kind, ""), "")
    return [module.metadata[each] for each in syntax.nodes_in(attached)]


def asks_for_vectors(module: Module, back_edge: Instruction) -> bool:
    return any(map(_VECTORISE.search, operands(module, back_edge, "!llvm.loop")))


def place_of(instruction: Instruction) -> str:
    """Returns the suffix that gives another instruction the same source location."""
    found = re.search(r", !dbg !\d+", instruction.text)
    return found[0] if found else ""


def with_own_subprogram(module: Module, header: str) -> tuple[str, str]:
    """Returns a header for a second function, and the `place_of` the instructions in it.

    Two functions cannot share a subprogram, so the module gets a copy of it.
    """
    attached = re.search(r" !dbg (!\d+)", header)
    if not attached:
        return header, ""
    text = re.sub(r", retainedNodes: !\d+", "", module.metadata[attached[1]])
    line, subprogram = re.search(r", line: (\d+)", text), module.add_node(text)
    location = module.add_node(f"!DILocation(line: {line[1] if line else 0}, scope: {subprogram})")
    return header.replace(attached[0], f" !dbg {subprogram}"), f", !dbg {location}"
