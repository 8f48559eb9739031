"""Source locations and variable names, from a module's debug information."""

from __future__ import annotations

import re

from passes.ir import syntax
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.result import Location

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,()]+)')
_RECORD = re.compile(rf"#dbg_(?:value|declare)\(\w+ (%{syntax.NAME}), (!\d+), !DIExpression\(\)")
_DEEPEST_INLINING = 100


def _node(module: Module, reference: str | None) -> dict[str, str]:
    return dict(_FIELD.findall(module.metadata.get(reference or "", "")))


def _location(module: Module, reference: str | None) -> Location | None:
    """Code that was inlined from another file, such as a library's, stands where it is called."""
    nodes = [_node(module, reference)]
    while "inlinedAt" in nodes[-1] and len(nodes) < _DEEPEST_INLINING:
        nodes.append(_node(module, nodes[-1]["inlinedAt"]))
    places = [place for each in nodes if (place := _place(module, each))]
    return next((each for each in places if each.file == places[-1].file), None)


def _place(module: Module, node: dict[str, str]) -> Location | None:
    if not int(node.get("line", 0)):
        return None
    file = _node(module, _node(module, node.get("scope")).get("file"))
    name = syntax.unquote(file.get("filename", '""'))
    return Location(name, int(node["line"]), int(node.get("column", 0)))


def location(module: Module, instruction: Instruction) -> Location | None:
    return _location(module, instruction.parts.options.get("!dbg"))


def loop_location(module: Module, loop: Loop) -> Location | None:
    """Where a loop's statement starts: as noted on its back edge, or else at its test."""
    back_edge = loop.latches[0].terminator
    listed = module.metadata.get(back_edge.parts.options.get("!llvm.loop", ""), "")
    for reference in re.findall(r"!\d+", listed):
        if "!DILocation(" in module.metadata[reference]:
            return _location(module, reference)
    branches = [*(source.terminator for source, _ in loop.exits[:1]), back_edge]
    places = filter(None, (location(module, each) for each in branches))
    return min(places, key=lambda each: each.line, default=None)


def variable_names(module: Module, function: Function) -> dict[str, str]:
    """The source's name for each value that has one."""
    names: dict[str, str] = {}
    for value, variable in _RECORD.findall(function.body):
        if name := _node(module, variable).get("name"):
            names.setdefault(value, syntax.unquote(name))
    return names


def field_name(module: Module, function: Function, pointer: str, offset: int) -> str | None:
    """The member at a byte offset of the structure that a variable points to."""
    variable = next((v for value, v in _RECORD.findall(function.body) if value == pointer), None)
    type_, seen = _node(module, _node(module, variable).get("type")), set()
    while "elements" not in type_ and (base := type_.get("baseType")) and base not in seen:
        seen.add(base)
        type_ = _node(module, base)
    for reference in re.findall(r"!\d+", module.metadata.get(type_.get("elements", ""), "")):
        member = _node(module, reference)
        if "name" in member and member.get("offset", "0") == str(8 * offset):
            return syntax.unquote(member["name"])
    return None
