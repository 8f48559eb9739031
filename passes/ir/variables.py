"""A global variable or alias, read from what follows its `=`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from passes.ir import syntax
from passes.ir.module import Module

_HEAD = re.compile(r'([^"]*?)\b(global|constant|alias|ifunc) ')
_STRING = re.compile(r' c("[^"]*")')
_LONGEST_TYPE = 4096
"""Only so many characters are searched for the type, since an initialiser can be megabytes long."""


@dataclass(frozen=True)
class Variable:
    text: str
    words: tuple[str, ...]
    """These give its linkage, visibility and the like."""
    kind: str
    """One of `global`, `constant`, `alias` and `ifunc`."""
    rest: str
    """The text from its type on."""

    @property
    def is_local(self) -> bool:
        """Whether no other file can name it."""
        return "internal" in self.words or "private" in self.words

    @property
    def has_section(self) -> bool:
        return ', section "' in self.rest

    @cached_property
    def type(self) -> str | None:
        fields = syntax.fields(self.rest[:_LONGEST_TYPE])
        return syntax.leading_type(fields[0]) if fields and syntax.is_type(fields[0][0]) else None

    @cached_property
    def fields(self) -> list[list[str]]:
        """The type with the initialiser, and then each option, such as `align 8`."""
        return syntax.fields(self.rest)

    @property
    def string(self) -> str | None:
        """The characters that it is initialised with, if it is a string."""
        return syntax.unquote(found[1]) if (found := _STRING.search(self.rest)) else None

    def with_words(self, words: list[str]) -> str:
        """Returns its text with another linkage or visibility."""
        return " ".join([*words, self.kind, self.rest])


def variable(module: Module, symbol: str) -> Variable | None:
    text = module.globals.get(symbol, "")
    head = _HEAD.match(text)
    return head and Variable(text, tuple(head[1].split()), head[2], text[head.end() :])
