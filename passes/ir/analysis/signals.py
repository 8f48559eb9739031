"""Finds the functions that may run as signal handlers, and so may not allocate."""

from __future__ import annotations

from passes.ir import syntax
from passes.ir.analysis.escapes import SIGNAL_INSTALLERS, addresses_taken
from passes.ir.module import Module

_HANDLER_TYPES = (["i32"], ["i32", "ptr", "ptr"])


def signal_handlers(module: Module) -> set[str]:
    """Returns the functions that look like handlers, and all that they call in this file."""
    if not any(each in module.declarations for each in SIGNAL_INSTALLERS):
        return set()
    taken = addresses_taken(module)
    found = [
        symbol
        for symbol, function in module.functions.items()
        if symbol in taken
        and [words[0] for words in function.arguments.values()] in _HANDLER_TYPES
        and f"void {symbol}(" in function.header
    ]
    for symbol in found:  # which grows on the way
        callees = dict.fromkeys(syntax.callees_in(module.functions[symbol].body))
        found += [each for each in callees if each in module.functions and each not in found]
    return set(found)
