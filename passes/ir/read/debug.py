"""Source locations and variable names, from a module's debug information."""

from __future__ import annotations

import posixpath
import re

from passes.ir import syntax
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.metadata import place_of
from passes.ir.module import Function, Module
from passes.result import Lines, Location

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,()]+)')
_RECORD = re.compile(rf"#dbg_(?:value|declare)\(\w+ (%{syntax.NAME}), (!\d+), !DIExpression\(\)")
_FIRST_FIELD = re.compile(
    rf"#dbg_value\(ptr (%{syntax.NAME}), (!\d+), !DIExpression\(DW_OP_LLVM_fragment, 0,"
)
_DEEPEST_INLINING = 100


def _node(module: Module, reference: str | None) -> dict[str, str]:
    return dict(_FIELD.findall(module.metadata.get(reference or "", "")))


def _frames(module: Module, reference: str | None) -> list[dict[str, str]]:
    """Returns a location's node, and then those of the calls at which it was inlined."""
    nodes = [_node(module, reference)]
    while "inlinedAt" in nodes[-1] and len(nodes) < _DEEPEST_INLINING:
        nodes.append(_node(module, nodes[-1]["inlinedAt"]))
    return nodes


def _frame(module: Module, reference: str | None) -> dict[str, str] | None:
    """Code that was inlined from another file, such as a library's, stands where it is called."""
    nodes = [each for each in _frames(module, reference) if int(each.get("line", 0))]
    files = [_file(module, each) for each in nodes]
    return nodes[files.index(files[-1])] if nodes else None


def _file(module: Module, node: dict[str, str]) -> str:
    file = _node(module, _node(module, node.get("scope")).get("file"))
    return syntax.unquote(file.get("filename", '""'))


def _place(module: Module, node: dict[str, str] | None) -> Location | None:
    if node is None:
        return None
    return Location(_file(module, node), int(node["line"]), int(node.get("column", 0)))


def location(module: Module, instruction: Instruction) -> Location | None:
    return _place(module, _frame(module, instruction.parts.options.get("!dbg")))


def _noted_on_back_edge(module: Module, loop: Loop) -> list[str]:
    listed = module.metadata.get(loop.latches[0].terminator.parts.options.get("!llvm.loop", ""), "")
    return [each for each in re.findall(r"!\d+", listed) if "!DILocation(" in module.metadata[each]]


def _loop_start(module: Module, loop: Loop) -> dict[str, str] | None:
    if noted := _noted_on_back_edge(module, loop):
        return _frame(module, noted[0])
    branches = [*(source.terminator for source, _ in loop.exits[:1]), loop.latches[0].terminator]
    nodes = filter(None, (_frame(module, each.parts.options.get("!dbg")) for each in branches))
    return min(nodes, key=lambda each: int(each["line"]), default=None)


def loop_location(module: Module, loop: Loop) -> Location | None:
    """Where a loop's statement starts: as noted on its back edge, or else at its test."""
    return _place(module, _loop_start(module, loop))


def variable_names(module: Module, function: Function) -> dict[str, str]:
    """The source's name for each value that has one. A container names its first pointer.

    The names in an inlined library or method, such as `__first` and `this`, would mean nothing.
    """
    names: dict[str, str] = {}
    for value, variable in [*_RECORD.findall(function.body), *_FIRST_FIELD.findall(function.body)]:
        name = syntax.unquote(_node(module, variable).get("name", '""'))
        if name and not name.startswith("__") and (name != "this" or value in function.arguments):
            names.setdefault(value, name)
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


def is_emitted(module: Module) -> bool:
    """Says whether the object will have line tables, and not only locations for remarks."""
    units = (text for text in module.metadata.values() if "!DICompileUnit(" in text)
    return any("emissionKind: NoDebug" not in each for each in units)


def _lines(module: Module, node: dict[str, str], last: int = 0) -> Lines:
    file = _node(module, _node(module, node.get("scope")).get("file"))
    folder, name = (syntax.unquote(file.get(key, '""')) for key in ("directory", "filename"))
    first = int(node["line"])
    return Lines(posixpath.normpath(posixpath.join(folder, name)), first, max(first, last))


def line_of(module: Module, instruction: Instruction) -> Lines | None:
    node = _frame(module, instruction.parts.options.get("!dbg"))
    return _lines(module, node) if node else None


def loop_extent(module: Module, loop: Loop) -> Lines | None:
    """Returns the lines from a loop's start to its end. Inlined code counts as its call."""
    if (start := _loop_start(module, loop)) is None:
        return None
    placed = (place_of(each) for block in loop.blocks for each in block.instructions)
    listed = {each.rpartition(" ")[2] for each in placed if each}
    listed.update(_noted_on_back_edge(module, loop))
    frames = (node for each in listed for node in _frames(module, each))
    own = (each for each in frames if each.get("inlinedAt") == start.get("inlinedAt"))
    return _lines(module, start, max((int(each.get("line", 0)) for each in own), default=0))
