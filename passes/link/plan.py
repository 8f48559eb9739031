"""Decides which calls between files pass a residence on, and so which files are compiled again.

A call does so if it leads to a region, and data may be on the device before it or be wanted there
after it. Any other call does if both hold. These decisions affect only speed: a call that does not
pass the residence on counts as one of code that we cannot see.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from functools import reduce
from operator import or_

from passes.ir import syntax
from passes.ir.analysis.mpi import is_of_mpi
from passes.ir.analysis.points_to import MAINS
from passes.ir.dispatch import Dispatch, Gate
from passes.ir.signatures import Signature
from passes.link.graph import CallGraph, Linker, Node
from passes.link.summary import Binding, CallSite, Summary
from passes.residency.boundary import Boundary

_MOST_TARGETS = 16
"""One call through a pointer tries so many targets. Each costs a comparison."""


@dataclass(frozen=True)
class File:
    summary: Summary
    with_regions: Collection[str]
    """The names of its functions that have regions."""
    identity: str
    """Tells its local functions from those of other files, and lasts from one build to the next."""


@dataclass(frozen=True)
class Rebuild:
    """All that the other files contribute to compiling one file again."""

    boundary: Boundary
    gates: tuple[Gate, ...]
    dispatches: tuple[Dispatch, ...]


class _Around(IntFlag):
    """Where a region may run, relative to a call."""

    NOWHERE = 0
    BEFORE = 1
    AFTER = 2
    BOTH = 3


@dataclass
class _Needs:
    exported: set[str] = field(default_factory=set)
    imported: dict[str, Node] = field(default_factory=dict)
    gates: set[Gate] = field(default_factory=set)
    dispatches: dict[Signature, tuple[set[str], set[str]]] = field(default_factory=dict)
    """The functions that make such calls through pointers, and the gates to try."""


def plan(files: Sequence[File], linker: Linker) -> dict[int, Rebuild]:
    """Returns what to do with each file that must change, by its position."""
    return _Planner(files, linker).run()


class _Planner:
    def __init__(self, files: Sequence[File], linker: Linker) -> None:
        self._files = files
        self._graph = graph = CallGraph([each.summary for each in files], linker)
        self._with_regions = {
            node
            for node, each in graph.definitions.items()
            if each.name in files[node.file].with_regions
        }
        self._leading = graph.leading_to(self._with_regions)
        direct = (
            n for n, d in graph.definitions.items() if any(is_of_mpi(c.callee) for c in d.calls)
        )
        self._with_mpi = graph.leading_to(list(direct))
        self._needs: dict[int, _Needs] = defaultdict(_Needs)

    def run(self) -> dict[int, Rebuild]:
        around = dict.fromkeys(self._leading, _Around.NOWHERE)
        pending = list(around)
        while pending:
            caller = pending.pop()
            for call, callee, found in self._passing(caller, around[caller]):
                self._connect(caller, call, callee)
                if found & ~around.get(callee, _Around.NOWHERE):
                    around[callee] = found | around.get(callee, _Around.NOWHERE)
                    pending.append(callee)
        return {file: self._rebuild(file) for file in sorted(self._needs)}

    def _passing(self, caller: Node, outer: _Around) -> Iterator[tuple[CallSite, Node, _Around]]:
        """Yields the calls of a function that should pass its residence on."""
        definition, graph = self._graph.definitions[caller], self._graph
        calls = definition.calls if definition.can_hold else ()
        sites = [
            n for n, c in enumerate(calls) if self._leading.intersection(graph.callees(caller, c))
        ]
        loops = {calls[number].loop for number in sites} - {0}
        for number, call in enumerate(calls):
            around = _Around.BOTH if call.loop in loops or caller in self._with_regions else outer
            if sites and sites[0] < number:
                around |= _Around.BEFORE
            if sites and sites[-1] > number:
                around |= _Around.AFTER
            callees = sorted(
                graph.callees(caller, call), key=lambda each: each not in self._leading
            )
            for callee in callees[:_MOST_TARGETS]:
                if around == _Around.BOTH or (around and callee in self._leading):
                    yield call, callee, around

    def _connect(self, caller: Node, call: CallSite, callee: Node) -> None:
        symbol = callee.symbol
        if not call.callee:
            assert call.signature
            gate = self._gate(callee)
            self._needs[callee.file].gates.add(gate)
            dispatches = self._needs[caller.file].dispatches
            callers, gates = dispatches.setdefault(call.signature, (set(), set()))
            callers.add(caller.symbol)
            gates.add(symbol := gate.symbol)
        if caller.file != callee.file:
            self._needs[caller.file].imported[symbol] = callee
            self._needs[callee.file].exported.add(symbol)

    def _gate(self, target: Node) -> Gate:
        suffix = ".polly.gate"
        if self._graph.definitions[target].binding == Binding.LOCAL:
            identity = self._files[target.file].identity
            twins = sum(each.identity == identity for each in self._files[: target.file])
            suffix += "." + hashlib.sha256(f"{twins} {identity}".encode()).hexdigest()[:16]
        return Gate(syntax.with_suffix(target.symbol, suffix), target.symbol)

    def _rebuild(self, file: int) -> Rebuild:
        needs, definitions = self._needs[file], self._graph.definitions
        imported = dict(sorted(needs.imported.items()))
        mains = {n.file for n in self._leading if n.symbol in MAINS} & self._needs.keys()
        boundary = Boundary(
            exported=tuple(sorted(needs.exported)),
            imported={
                symbol: definitions[node].signature or () for symbol, node in imported.items()
            },
            sites=tuple(symbol for symbol, node in imported.items() if node in self._leading),
            with_mpi=tuple(symbol for symbol, node in imported.items() if node in self._with_mpi),
            with_regions=tuple(sorted(self._files[file].with_regions)),
            may_trace=not any(self._needs[each].exported for each in mains - {file}),
            habits=reduce(or_, (each.summary.habits for each in self._files)),
        )
        dispatches = (
            Dispatch(signature, tuple(sorted(callers)), tuple(sorted(gates)))
            for signature, (callers, gates) in sorted(needs.dispatches.items())
        )
        return Rebuild(boundary, tuple(sorted(needs.gates)), tuple(dispatches))
