"""The calls between all functions that the link can see, as the linker will bind them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passes.ir import signatures
from passes.ir.analysis.mpi import is_of_mpi
from passes.ir.signatures import Signature
from passes.link.summary import Binding, CallSite, Definition, Summary


class Node(NamedTuple):
    """A function, by the number of its file and its symbol there."""

    file: int
    symbol: str


@dataclass(frozen=True)
class Linker:
    """What the link's other inputs and flags mean for the files that we see."""

    is_library: bool
    """Whether the dynamic linker may still replace a function that is not hidden."""
    may_define: Callable[[str], bool]
    """Says whether an input that we cannot see may define a name."""


class CallGraph:
    def __init__(self, summaries: Sequence[Summary], linker: Linker) -> None:
        """The summaries are those of the objects that the linker loads, in that order."""
        self._summaries, self._linker = summaries, linker
        self.definitions: dict[Node, Definition] = {
            Node(file, symbol): each
            for file, summary in enumerate(summaries)
            for symbol, each in summary.definitions.items()
        }
        self._aliases = {symbol for each in summaries for symbol in each.aliases}
        self._public: dict[str, list[Node]] = defaultdict(list)
        for node, each in self.definitions.items():
            if each.binding != Binding.LOCAL:
                self._public[node.symbol].append(node)
        self._chosen: dict[str, Node | None] = {}
        self._pointed_to: dict[Signature | None, list[Node]] = defaultdict(list)
        for node in dict.fromkeys(self._taken()):
            each = self.definitions[node]
            if each.can_take and each.signature and not signatures.has_vectors(each.signature):
                self._pointed_to[each.signature].append(node)
        self._callers: dict[Node, set[Node]] = defaultdict(set)
        for node, each in self.definitions.items():
            for callee in {found for call in each.calls for found in self.callees(node, call)}:
                self._callers[callee].add(node)

    def _taken(self) -> Iterable[Node]:
        for file, summary in enumerate(self._summaries):
            for symbol in summary.taken:
                own = summary.definitions.get(symbol)
                if own and own.binding == Binding.LOCAL:
                    yield Node(file, symbol)
                elif chosen := self.bound(symbol):
                    yield chosen

    def bound(self, symbol: str) -> Node | None:
        """Returns the definition that other files get for a symbol, if that is certain."""
        if symbol not in self._chosen:
            self._chosen[symbol] = self._choose(symbol)
        return self._chosen[symbol]

    def _choose(self, symbol: str) -> Node | None:
        nodes = self._public.get(symbol, [])
        strong = [each for each in nodes if self.definitions[each].binding == Binding.STRONG]
        if not nodes or len(strong) > 1 or symbol in self._aliases or is_of_mpi(symbol):
            return None
        node = (strong or nodes)[0]
        chosen = self.definitions[node]
        if self._linker.is_library and not chosen.is_hidden:
            return None
        if strong:
            return node
        are_alike = all(self.definitions[each].binding == Binding.DUPLICATED for each in nodes)
        return node if are_alike and not self._linker.may_define(chosen.name) else None

    def callees(self, caller: Node, call: CallSite) -> list[Node]:
        """Returns the functions that a call may go to, and that could take its residence."""
        if not call.callee:
            return self._pointed_to.get(call.signature, [])
        own = Node(caller.file, call.callee)
        node = own if own in self.definitions else self.bound(call.callee)
        if node is None or not self.definitions[node].can_take:
            return []
        fits = call.signature is not None and call.signature == self.definitions[node].signature
        return [node] if node == own or fits else []

    def leading_to(self, goals: Collection[Node]) -> set[Node]:
        """Returns some functions, and all that can pass a residence on to one of them."""
        found, pending = set(goals), list(goals)
        while pending:
            callers = self._callers[pending.pop()] - found
            found |= callers
            pending += callers
        return found
