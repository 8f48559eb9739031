"""Which of a module's functions can still run, once some calls have been inlined."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from passes.ir import syntax
from passes.ir.analysis import linkage
from passes.ir.module import Module


class Liveness:
    """A local function dies when the last function that mentions it has inlined it.

    One that nothing mentions from the start counts as live, since a later stage may call it.
    """

    def __init__(self, module: Module, other_code: Iterable[str]) -> None:
        """This must come before the inlining. Whatever `other_code` mentions stays live."""
        self._module = module
        self._mentions: dict[str, set[str]] = {}
        self._roots = {s for s, e in module.functions.items() if not linkage.is_local(e.header)}
        for text in (*module.globals.values(), *other_code):
            self._roots |= self._mentioned(text)
        self._roots |= module.functions.keys() - self._live({})

    def pending(
        self, wanted: Sequence[str], has_regions: Mapping[str, bool], originals: Mapping[str, str]
    ) -> list[str]:
        """Returns the wanted functions that can run, and that `has_regions` does not list yet.

        A function without a region gets its original body back, and so calls its helpers again.
        """
        edited = {each for each in wanted if has_regions.get(each, True)}
        live = self._live({s: body for s, body in originals.items() if s not in edited})
        return [each for each in wanted if each in live and each not in has_regions]

    def _live(self, bodies: Mapping[str, str]) -> set[str]:
        """Returns the functions that can run, if some are given these bodies."""
        found, pending = set(self._roots), list(self._roots)
        while pending:
            symbol = pending.pop()
            text = bodies.get(symbol) or str(self._module.functions[symbol])
            new = self._mentioned(text) - found
            found |= new
            pending += new
        return found

    def _mentioned(self, text: str) -> set[str]:
        if text not in self._mentions:
            self._mentions[text] = self._module.functions.keys() & syntax.globals_in(text)
        return self._mentions[text]
