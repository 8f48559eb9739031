"""Which regions may be offloaded in a module that uses OpenMP. See docs/openmp.md.

A worksharing loop is offloaded whole, by the thread that would have forked, or not at all. If it is
not, the loops inside it get their chance in its threads.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from passes.codegen.assemble import Generated
from passes.ir import syntax
from passes.ir.analysis.call_graph import reached
from passes.ir.analysis.cfg import ControlFlow, Loop, reverse_postorder
from passes.ir.module import Module
from passes.ir.openmp import calls
from passes.ir.openmp.constructs import Outlines
from passes.ir.openmp.privates import can_be_undone
from passes.ir.openmp.stand_ins import Role
from passes.ir.openmp.teams import Teams, prepare
from passes.model.exactness import Difference
from passes.model.region import Region
from passes.rejection import Reason, Rejection
from passes.scop.detect.search import Search

_REDUCTION = "its OpenMP reduction clause lets the CPU's threads reorder the terms"


class Worksharing:
    def __init__(self, module: Module, *, is_searched: bool) -> None:
        """Edits the module, if it has parallel regions and its loops are to be searched."""
        self._module, self.teams = module, prepare(module) if is_searched else Teams()
        self._roles = {symbol: each.role for symbol, each in self.teams.stand_ins.items()}
        self._thread_locals = Outlines(module).thread_locals if self._roles else set()
        self._chunks: dict[ControlFlow, set[Loop]] = {}

    def searched_first(self, symbols: Iterable[str]) -> list[str]:
        return [
            each
            for each in symbols
            if each not in self.teams.replaced and self._roles.get(each) is not Role.BLOCK
        ]

    def searched_next(self, regions: Sequence[Generated]) -> list[str]:
        """Returns the threads' code for each construct that has no region, and inner loops."""
        owners = {each.function.symbol for each in regions}
        return [
            each.threaded
            for symbol, each in self.teams.stand_ins.items()
            if each.role in (Role.LOOP, Role.BLOCK)
            and symbol not in owners
            and (flow := ControlFlow(self._module.functions[each.threaded])).loops
            and (each.role is Role.BLOCK or len(flow.all_loops()) > len(self._chunk_loops(flow)))
        ]

    def settled(self, regions: Sequence[Generated]) -> Teams:
        """Notes which stand-ins lead to a region, and gives the other orphans their code back."""
        owners = {each.function.symbol for each in regions}
        stand_ins = dict(self.teams.stand_ins)
        owners |= {symbol for symbol, each in stand_ins.items() if each.threaded in owners}
        used = {each for each in stand_ins if owners & reached(self._module, [each])}
        for symbol in self.teams.orphans.keys() - used:
            self._module.functions[symbol].replace(*self.teams.orphans[symbol])
            del stand_ins[symbol]
        return replace(self.teams, stand_ins=stand_ins, used=used)

    def _chunk_loops(self, flow: ControlFlow) -> set[Loop]:
        if flow not in self._chunks:
            self._chunks[flow] = calls.chunk_loops(self._module, flow)
        return self._chunks[flow]

    def check(self, region: Region) -> None:
        """Raises `Rejection` for a part of a worksharing loop."""
        flow, symbol = region.flow, region.flow.function.symbol
        if any(each.header in region.blocks for each in self._chunk_loops(flow)):
            why = self.teams.in_threads.get(symbol)
            detail = (
                f"its parallel region {why}" if why else "no single thread can take over from them"
            )
            raise Rejection(Reason.LeftToThreads, None, detail)
        is_row = not any(each.children for each in region.loops)
        if is_row and any(region.entry in each.blocks for each in self._chunk_loops(flow)):
            raise Rejection(Reason.LeftToThreads, None, "it is only a small part of their work")
        if self._roles.get(symbol) is not Role.LOOP:
            return
        if region.loops[0] is not flow.loops[0]:
            raise Rejection(Reason.LeftToThreads, None, "it is only a part of their work")
        if not self._thread_locals.isdisjoint(syntax.globals_in(flow.function.body)):
            raise Rejection(Reason.LeftToThreads, None, "it uses a threadprivate variable")
        # The threads start from the beginning, so nothing may have been done by then.
        loop = region.loops[0]
        earlier = reverse_postorder(loop.header, lambda b: {*flow.predecessors[b]} - loop.blocks)
        done = (
            e for block in earlier[1:] for e in block.instructions if not can_be_undone(flow, e)
        )
        if not all(
            each.callee == "@malloc" and flow.dominates(flow.block_of[each], loop.header)
            for each in done
        ):
            raise Rejection(Reason.LeftToThreads, None, "they change shared data before it starts")

    def differences(self, region: Region, found: Sequence[Difference]) -> list[Difference]:
        """The threads run the front end's code, in which we have not chosen what to fuse."""
        symbol = region.flow.function.symbol
        if self._roles.get(symbol) is not Role.LOOP:
            return list(found)
        own = [Difference(_REDUCTION, region.loops[0].header.terminator)]
        return [
            *own * self.teams.stand_ins[symbol].reorders,
            *(replace(each, sides_agree=False) for each in found),
        ]

    def drop_repeats(self, search: Search[Generated]) -> None:
        """A stand-in reports on a worksharing loop, and its threads on the loops inside."""
        flow, symbol = search.flow, search.flow.function.symbol
        repeated: Collection[Loop] = ()
        if self._roles.get(symbol) is Role.LOOP:
            repeated = flow.all_loops()[1:]
        elif any(
            s.threaded == symbol and s.role is Role.LOOP for s in self.teams.stand_ins.values()
        ):
            repeated = self._chunk_loops(flow)
        for loop in repeated:
            search.rejected.pop(loop, None)
