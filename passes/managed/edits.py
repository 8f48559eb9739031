"""Changes to a module outside its function bodies, and what the rewrites ask about variables."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.layout import Layout
from passes.ir.module import Block, Function, Module

_FLOATS = ("half", "bfloat", "float", "double")


def _is_twin(symbol: str) -> bool:
    is_kernel = symbol.startswith("@kernel_") and "_twin" in symbol
    return is_kernel or symbol.startswith(("@polly_device_", "@polly_libm_"))


class Edits:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.functions = [f for f in module.functions.values() if not _is_twin(f.symbol)]
        """The host's. A kernel's twin runs inside the emulator, and may not call the runtime."""
        self.renamed: dict[str, str] = {}
        """Declared functions whose uses go to another."""
        self.redefined: dict[str, str] = {}
        """New text for what follows the `=` of a global variable."""
        self._added: dict[str, str] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self._added or self.renamed)

    def fresh(self, stem: str) -> str:
        names = (f"@polly.{stem}.{number}" for number in itertools.count(len(self._added)))
        return next(name for name in names if not self.module.defines(name))

    def add(self, symbol: str, text: str) -> None:
        """Adds a declaration or a definition, once. Nothing in it is renamed."""
        if not self.module.defines(symbol):
            self._added[symbol] = text

    def declare(self, result: str, symbol: str, parameters: str) -> str:
        self.add(symbol, f"declare {result} {symbol}({parameters}) nounwind")
        return symbol

    def finish(self) -> str:
        lines = map(self._edited, str(self.module).split("\n"))
        return "\n".join([*lines, *self._added.values()])

    def _edited(self, line: str) -> str:
        if line.startswith("declare"):
            return line
        if line.startswith("@") and (symbol := syntax.symbols_in(line)[0]) in self.redefined:
            line = f"{symbol} = {self.redefined[symbol]}"
        if "@" not in line:
            return line
        return syntax.rename_symbols(line, lambda name: self.renamed.get(name, name))


def is_in_region(sites: Iterable[Block]) -> bool:
    """Says whether any of a variable's `escape_sites` hands it to kernels."""
    return any(block.label.startswith("%polly.") for block in sites)


def may_reach_kernels(layout: Layout, type_: str, sites: Collection[Block]) -> bool:
    """Whether to move a variable. An array's loops may be in any function, or in another file."""
    if not layout.size(type_) or "va_list" in type_:
        return False
    return is_in_region(sites) or _has_array(layout, type_) or (bool(sites) and type_ in _FLOATS)


def _has_array(layout: Layout, type_: str) -> bool:
    """Arrays of bytes within a structure are passed over: they are mostly padding and unions."""
    if layout.element(type_):
        return type_[0] == "["
    if type_[0] not in "%{<":
        return False
    members = (member for _, member in layout.members(type_))
    return any(_has_array(layout, each) for each in members if not each.endswith(" x i8]"))


def alignment_of(fields: list[list[str]]) -> int:
    """LLVM chooses for a variable that does not say; 64 is as much as any type needs."""
    return next((int(words[1]) for words in fields if words[0] == "align"), 64)


def fresh_prefix(function: Function, stem: str) -> str:
    """A prefix that no name in the function has."""
    prefixes = (f"%polly.{stem}{number or ''}." for number in itertools.count())
    return next(each for each in prefixes if each not in function.body)


def statements(*lines: str) -> list[Instruction]:
    return [Instruction(f"  {line}") for line in lines]
