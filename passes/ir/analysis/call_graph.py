"""Which of a module's functions call which."""

from __future__ import annotations

from collections.abc import Iterable

from passes.ir import syntax
from passes.ir.module import Module


def reached(module: Module, symbols: Iterable[str]) -> set[str]:
    """Returns some functions, and those of the module that they lead to by direct calls."""
    found = list(symbols)
    for symbol in found:  # which grows on the way
        callees = dict.fromkeys(syntax.callees_in(module.functions[symbol].body))
        found += [each for each in callees if each in module.functions and each not in found]
    return set(found)
