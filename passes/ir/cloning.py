"""Makes a new function from the code of another."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from passes.ir import syntax
from passes.ir.attributes import without, without_promises
from passes.ir.edits import Call
from passes.ir.metadata import place_of
from passes.ir.module import Block, Function, Module

_SUBPROGRAM = re.compile(r" !dbg (!\d+)")
_PERSONALITY = re.compile(rf" personality ptr @{syntax.NAME}")
_IN_A_SCOPE = re.compile(r"(distinct )?!(DILocation|DILexicalBlock|DILexicalBlockFile)\(")
_LOOP = re.compile(r"!llvm\.loop (!\d+)")
_LOCATION = re.compile(r"!dbg (!\d+)")
_NODE = re.compile(r"!\d+")
_ASSIGNMENT = re.compile(r", !DIAssignID !\d+")
_OF_THE_SYMBOL = frozenset(
    [
        *("define", "private", "internal", "linkonce_odr", "weak_odr", "available_externally"),
        *("dso_local", "dso_preemptable", "hidden", "protected", "dllexport"),
    ]
)
_ABOUT_INLINING = re.compile(r"\b(noinline|alwaysinline|inlinehint|optnone|norecurse)\b")


def derived_symbol(module: Module, symbol: str, role: str) -> str:
    """Returns a free name that starts like a function's own."""
    quote = '"' * symbol.endswith('"')
    stem = symbol.removesuffix('"')
    names = (f"{stem}.{role}{f'.{n}' * bool(n)}{quote}" for n in itertools.count())
    return next(each for each in names if not module.defines(each))


def parameters(function: Function) -> list[str]:
    """Returns the text of each, with its attributes and its name."""
    return list(Call.read(function.header, function.symbol).arguments)


def set_parameters(function: Function, listed: Iterable[str]) -> None:
    header = replace(Call.read(function.header, function.symbol), arguments=tuple(listed))
    function.replace(str(header), "\n".join(map(str, function.blocks)))


def result_of(function: Function) -> str:
    """Returns what a call spells before the name: the convention, the attributes and the type."""
    words = syntax.fields(Call.read(function.header, function.symbol).before)[0]
    return " ".join(without(words, _OF_THE_SYMBOL))


def any_place(function: Function, blocks: Iterable[Block] = ()) -> str:
    """Returns a source location for a new call, from some blocks if they have one."""
    listed = itertools.chain(blocks, function.blocks)
    return next((p for block in listed for each in block.instructions if (p := place_of(each))), "")


def clone(
    module: Module,
    model: Function,
    symbol: str,
    listed: Sequence[str],
    blocks: Iterable[Block],
    result: str = "void",
    marks: str = "",
) -> Function:
    """Adds an internal function that is never inlined, for the model's processor.

    It gets scopes of its own for its source locations, but no debug information for variables.
    """
    kept = (Block(b.label, [i for i in b.instructions if i.opcode[0] != "#"]) for b in blocks)
    body = _ASSIGNMENT.sub("", "\n".join(map(str, kept)))
    attributes = _ABOUT_INLINING.sub("", without_promises(module.attributes(model.header)))
    after = (
        f" {module.attribute_group(' '.join(['noinline', *attributes.split(), *marks.split()]))}"
    )
    after += found[0] if (found := _PERSONALITY.search(model.header)) else ""
    if subprogram := _SUBPROGRAM.search(model.header):
        names = _copy_scopes(module, subprogram[1], body)
        body = _NODE.sub(lambda node: names.get(node[0], node[0]), body)
        after += f" !dbg {names[subprogram[1]]}"
    header = f"define internal {result} {symbol}({', '.join(listed)}){after} {{"
    return module.add_function(header, body)


def _copy_scopes(module: Module, subprogram: str, body: str) -> dict[str, str]:
    """Returns the copy of each node that ties some code to its function."""
    old = list(dict.fromkeys([subprogram, *_LOOP.findall(body), *_LOCATION.findall(body)]))
    seen = set(old)
    for name in old:  # which grows on the way
        for each in syntax.nodes_in(module.metadata[name]):
            if each not in seen and _IN_A_SCOPE.match(module.metadata[each]):
                seen.add(each)
                old.append(each)
    first = max(int(each[1:]) for each in module.metadata) + 1
    names = {name: f"!{number}" for number, name in enumerate(old, first)}
    texts = (re.sub(r", retainedNodes: !\d+", "", module.metadata[each]) for each in old)
    copies = (_NODE.sub(lambda node: names.get(node[0], node[0]), each) for each in texts)
    module.add("\n".join(f"{names[name]} = {text}" for name, text in zip(old, copies, strict=True)))
    return names


def returning(function: Function, call: str, name: str) -> list[str]:
    """Returns the lines that end a function with the result of a call."""
    words = syntax.fields(Call.read(function.header, function.symbol).before)[0]
    if words[-1] == "void":
        return [call, "ret void"]
    return [f"{name} = {call}", f"ret {words[-1]} {name}"]
