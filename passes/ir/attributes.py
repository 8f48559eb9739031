"""Reads and edits lists of attributes."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

_MEMORY = re.compile(r"\bmemory\(([^)]*)\)")
_PROMISES = re.compile(r"\b(memory\([^)]*\)|nofree|nosync|speculatable)")


def memory_effects(attributes: str) -> list[str] | None:
    """Returns the parts of a `memory` attribute, such as `argmem: read`, if there is one."""
    return found[1].split(", ") if (found := _MEMORY.search(attributes)) else None


def string_attribute(attributes: str, name: str) -> str | None:
    """Returns the value of an attribute of the form `"name"="value"`, if there is one."""
    return found[1] if (found := re.search(rf'"{re.escape(name)}"="([^"]*)"', attributes)) else None


def without_promises(attributes: str) -> str:
    """Drops what would be untrue of a function once it calls the runtime."""
    return _PROMISES.sub("", attributes)


def without(words: Sequence[str], attributes: Collection[str]) -> list[str]:
    """Drops some attributes, with their bracketed values."""
    return [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if word not in attributes and not (previous in attributes and word[0] == "(")
    ]
