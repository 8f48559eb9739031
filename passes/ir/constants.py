"""Constant expressions, and how to make instructions of those that mention a global."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.syntax import NAME, symbols_in

_TOKEN = re.compile(rf'[%@]{NAME}|"[^"]*"|[()\[\]{{}}<>]')
_EXPRESSION = re.compile(
    r"\b(getelementptr|bitcast|ptrtoint|ptrtoaddr|inttoptr|addrspacecast|trunc|add|sub|xor)"
    r"((?: inbounds| nusw| nuw| nsw)*)(?: inrange\([^()]*\))? $"
)


def needed_as_constants(instruction: Instruction) -> Iterator[str]:
    """Yields the globals in an aggregate, or in anything else that must be constant."""
    text = instruction.text
    if "@" not in text or instruction.opcode.startswith("#"):
        return
    if instruction.opcode == "landingpad" or re.search(r" asm |splat \(|@llvm\.eh\.", text):
        yield from symbols_in(text)
    depth = -(instruction.opcode == "phi")
    for token in _TOKEN.findall(text):
        depth += (token in "[{<") - (token in "]}>")
        if depth > 0 and token[0] == "@":
            yield token


def expanded(text: str, values: Mapping[str, str], computed: Callable[[str], str]) -> str:
    """Returns an instruction's text with computed values in place of some globals.

    `values` has the instruction that gives each new value, and `computed` names an instruction's
    result. It is also called for each constant expression that is then no longer constant.
    """
    names: set[str] = set()

    def named(instruction: str) -> str:
        names.add(name := computed(instruction))
        return name

    def closed(before: str, inside: str) -> str:
        expression = _EXPRESSION.search(before)
        if not expression or names.isdisjoint(syntax.locals_in(inside)):
            return f"{before}({inside})"
        if expression[1] in ("add", "sub", "xor"):
            left, right = syntax.fields(inside)
            inside = f"{' '.join(left)}, {' '.join(right[1:])}"
        return before[: expression.start()] + named(f"{expression[1]}{expression[2]} {inside}")

    pieces, end = [""], 0  # the text so far, cut at each parenthesis that is still open
    for token in _TOKEN.finditer(text):
        word = token[0]
        pieces[-1] += text[end : token.start()]
        end = token.end()
        if word == "(":
            pieces.append("")
        elif word == ")":
            inside = pieces.pop()
            pieces[-1] = closed(pieces[-1], inside)
        else:
            pieces[-1] += named(values[word]) if word in values else word
    return pieces[0] + text[end:]
