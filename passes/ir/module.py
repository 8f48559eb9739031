"""A module as LLVM prints it. Whatever we do not edit is printed back with the same meaning."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.layout import Layout
from passes.ir.syntax import NAME

_FUNCTION = re.compile(r"\n(define .*\{)\n(\n*+(?:[^}].*\n+)*+)\}")
"""It has no look-ahead in its possessive repeat, which Python gets wrong before 3.11.5."""
_SYMBOL = re.compile(rf"@{NAME}(?=\()")
_BLOCK = re.compile(rf"({NAME}):")
_TARGET = re.compile(rf"label (%{NAME})")
_NORMAL_TARGET = re.compile(rf"label (?<!unwind label )(%{NAME})")
_GROUP = re.compile(r'"[^"]*"| #(\d+)')
_ADDRESS = re.compile(r"( (local_)?unnamed_addr)?( addrspace\(\d+\))?")


@dataclass(eq=False)
class Block:
    label: str
    """It includes the `%`, as operands spell it."""
    instructions: list[Instruction] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.label

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def phis(self) -> list[Instruction]:
        return [each for each in self.instructions if each.opcode == "phi"]

    def __str__(self) -> str:
        lines = [f"{self.label[1:]}:", *[each.text for each in self.instructions]]
        return "\n".join(lines) + "\n"


def read_blocks(body: str, first_label: str = "%0") -> list[Block]:
    pieces: list[tuple[str, list[str]]] = []
    for line in body.split("\n"):
        if not line.startswith(" "):
            if label := _BLOCK.match(line):
                pieces.append(("%" + label[1], []))
            continue
        if not pieces:
            pieces.append((first_label, []))
        if line.startswith(("   ", "  ]")) and not line.lstrip().startswith("#"):
            pieces[-1][1][-1] += "\n" + line
        else:
            pieces[-1][1].append(line)
    return [Block(label, [Instruction(line) for line in lines]) for label, lines in pieces]


def outline(body: str, *, unwinding: bool = True) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each block's text and successors, by label. This is far quicker than `read_blocks`."""
    texts = {
        "%" + (label[1] if (label := _BLOCK.match(text)) else ""): "\n" + text
        for text in body.split("\n\n")
    }
    target = _TARGET if unwinding else _NORMAL_TARGET
    return texts, {label: target.findall(text) for label, text in texts.items()}


class Function:
    """A definition. Its body is read when `blocks` is first used."""

    def __init__(self, header: str, body: str, module: Module | None = None) -> None:
        self.header = header
        self.body = body
        self._module = module
        symbol = _SYMBOL.search(header)
        assert symbol, header
        self.symbol: str = symbol[0]

    @property
    def name(self) -> str:
        return syntax.unquote(self.symbol)

    @cached_property
    def size(self) -> int:
        """Returns the number of its lines of IR, as it was last read."""
        return self.body.count("\n") - self.body.count("#dbg_")

    @cached_property
    def arguments(self) -> dict[str, list[str]]:
        """Each argument's type and attributes, by name."""
        words = syntax.fields(self.header.removesuffix("{"))[0]
        listed = syntax.fields(words[words.index(self.symbol) + 1][1:-1])
        return {each[-1]: each[:-1] for each in listed if each != ["..."]}

    @cached_property
    def blocks(self) -> list[Block]:
        unnamed = sum(name[1:].isdigit() for name in self.arguments)
        return read_blocks(self.body, f"%{unnamed}")

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def mark_argument(self, name: str, attribute: str) -> None:
        start = self.header.index(self.symbol + "(")
        place = re.compile(rf" (?={re.escape(name)}[,)])").search(self.header, start)
        assert place, name
        self.header = f"{self.header[: place.start()]} {attribute}{self.header[place.start() :]}"
        vars(self).pop("arguments", None)

    def edit(self, change: Callable[[str], str]) -> None:
        """Changes the text of the body. Its blocks are then read anew."""
        self.replace(self.header, change(self._text()))

    def replace(self, header: str, body: str) -> None:
        self.header, self.body = header, body
        for derived in ("size", "arguments", "blocks"):
            vars(self).pop(derived, None)

    def is_unlikely(self, branch: Instruction, target: Block) -> bool:
        """Whether the front end expects an edge to be taken once in a hundred times at most."""
        if self._module is None or branch.opcode != "br" or "!prof" not in branch.text:
            return False
        listed = self._module.metadata.get(branch.parts.options.get("!prof", ""), "")
        weights = [int(each) for each in re.findall(r"i32 (\d+)", listed)]
        if len(weights) != len(branch.targets):
            return False
        return 100 * weights[branch.targets.index(target.label)] <= sum(weights)

    def _text(self) -> str:
        return "\n".join(map(str, self.blocks)) if "blocks" in vars(self) else self.body

    def __str__(self) -> str:
        return f"{self.header}\n{self._text()}}}"


class Module:
    def __init__(self, text: str) -> None:
        text = "\n" + syntax.with_inert_strings(text)
        self._pieces: list[str | Function] = []
        self.functions: dict[str, Function] = {}
        end = 0
        for match in _FUNCTION.finditer(text):
            function = Function(match[1], match[2], self)
            self.functions[function.symbol] = function
            self._pieces += [text[end : match.start(1)], function]
            end = match.end()
        self._pieces.append(text[end:])
        self._outside = "".join(piece for piece in self._pieces if isinstance(piece, str))

    def __str__(self) -> str:
        return "".join(map(str, self._pieces))[1:]

    def append(self, text: str) -> None:
        self._pieces.append(f"\n{text}\n")

    def add(self, text: str) -> None:
        """Appends globals, declarations and metadata, and enters them in the tables."""
        added = Module(text)
        self.globals.update(added.globals)
        self.declarations.update(added.declarations)
        self.unused_node = max(self.unused_node, added.unused_node)
        self.metadata.update(added.metadata)
        self.append(text)

    def add_function(self, header: str, body: str) -> Function:
        function = Function(header, body, self)
        self.functions[function.symbol] = function
        self._pieces += ["\n", function, "\n"]
        return function

    def remove_function(self, symbol: str) -> None:
        self._pieces.remove(self.functions.pop(symbol))

    def add_node(self, text: str) -> str:
        """Appends a metadata node, and returns its name."""
        name = f"!{self.unused_node}"
        self.add(f"{name} = {text}")
        return name

    @cached_property
    def unused_node(self) -> int:
        """The number after that of the last metadata node."""
        return max((int(each[1:]) + 1 for each in self.metadata), default=0)

    def set_global(self, symbol: str, text: str) -> None:
        if text != self.globals[symbol]:
            old, new = (f"\n{symbol} = {each}\n" for each in (self.globals[symbol], text))
            self._pieces = [p.replace(old, new) if isinstance(p, str) else p for p in self._pieces]
            self.globals[symbol] = text

    def _table(self, pattern: str) -> dict[str, str]:
        """A pattern for whole lines. Python searches for a newline far faster than for `^`."""
        return dict(re.findall(f"\n{pattern}$", self._outside, re.MULTILINE))

    @cached_property
    def target(self) -> dict[str, str]:
        """`triple` and `datalayout`, where the module states them."""
        return self._table(r'target (\w+) = "(.*)"')

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.target.get("datalayout", ""), self.types, self.target.get("triple", ""))

    @cached_property
    def types(self) -> dict[str, str]:
        return self._table(rf"(%{NAME}) = type (.*)")

    @cached_property
    def preamble(self) -> str:
        """What a part of the module needs too: the target, types, comdats, flags and units."""
        pattern = r"\n((?:target |[%$]|!llvm\.(?:module\.flags|dbg\.cu) ).*)"
        return "\n".join(re.findall(pattern, self._outside))

    @cached_property
    def globals(self) -> dict[str, str]:
        """What follows the `=` of each global variable and alias."""
        return self._table(rf"(@{NAME}) = (.*)")

    @cached_property
    def declarations(self) -> dict[str, str]:
        found = re.findall(rf"\n(declare [^@\n]*(@{NAME})\(.*)$", self._outside, re.MULTILINE)
        return {symbol: line for line, symbol in found}

    @cached_property
    def metadata(self) -> dict[str, str]:
        return self._table(r"(!\d+) = (.*)")

    @cached_property
    def named_metadata(self) -> dict[str, str]:
        return self._table(r"(![^\d ][^ ]*) = (.*)")

    @cached_property
    def flags(self) -> set[str]:
        """The names of the module flags that are not zero."""
        listed = re.findall(r"!\d+", self.named_metadata.get("!llvm.module.flags", ""))
        found = (re.search(r'!"(.*?)", (?!i32 0)', self.metadata[each]) for each in listed)
        return {each[1] for each in found if each}

    @cached_property
    def attribute_groups(self) -> dict[str, str]:
        return self._table(r"attributes #(\d+) = \{ (.*) \}")

    def defines(self, symbol: str) -> bool:
        return symbol in self.functions or symbol in self.globals or symbol in self.declarations

    def attributes(self, line: str) -> str:
        """The attribute group of a function's header or of a call."""
        return " ".join(self.attribute_groups[number] for number in _GROUP.findall(line) if number)

    def attribute_group(self, attributes: str) -> str:
        """The `#N` that stands for some attributes. It is added if there is none."""
        groups = self.attribute_groups
        number = next((number for number, text in groups.items() if text == attributes), None)
        if number is None:
            groups[number := str(max(map(int, groups), default=-1) + 1)] = attributes
            self.append(f"attributes #{number} = {{ {attributes} }}")
        return f"#{number}"

    def set_attributes(self, function: Function, attributes: str) -> None:
        """Replaces a function's attribute group."""
        group = f" {self.attribute_group(attributes)}" if attributes.strip() else ""
        header = function.header
        if any(_GROUP.findall(header)):
            function.header = _GROUP.sub(lambda match: group if match[1] else match[0], header)
        else:
            start = header.index(function.symbol + "(") + len(function.symbol)
            end = start + len(syntax.fields(header[start:].removesuffix("{"))[0][0])
            address = _ADDRESS.match(header, end)
            end = address.end() if address else end
            function.header = header[:end] + group + header[end:]
