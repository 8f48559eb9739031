"""Edits a function so that each region becomes `guard ? GPU version : original loops`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from passes.codegen.host.region import HostCode
from passes.codegen.host.versions import Versions
from passes.ir import syntax
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.attributes import without_promises
from passes.ir.edits import edit_phis, incoming, new_phi, renamed, rewritten
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module, read_blocks
from passes.model.scop import Scop


@dataclass(frozen=True)
class Offload:
    scop: Scop
    code: HostCode
    entry: str
    """The label of the block whose terminator the guard comes before."""
    versions: Versions | None = None
    fallbacks: tuple[Offload, ...] = ()


def splice(module: Module, function: Function, offloads: Sequence[Offload]) -> None:
    """Goes by names alone, so the function may be another reading of the one that was analysed."""
    module.set_attributes(function, without_promises(module.attributes(function.header)))
    blocks = {block.label: block for block in function.blocks}
    _drop_lifetimes(function, [blocks[b.label] for e in offloads for b in e.scop.region.blocks])
    for offload in (each for outer in offloads for each in (outer, *outer.fallbacks)):
        if offload.scop.rewrites and not offload.versions:
            for block in (blocks[each.label] for each in offload.scop.region.blocks):
                block.instructions = rewritten(block.instructions, offload.scop.rewrites)
        _insert(function, blocks, offload)
    flow = ControlFlow(function)
    users = {name: [flow.block_of[i] for i in listed] for name, listed in flow.users.items()}
    for outer in offloads:
        merger = _Merger(flow, users, outer)
        for offload in (*outer.fallbacks, outer):
            merger.merge(offload)


def _drop_lifetimes(function: Function, inside: list[Block]) -> None:
    """The GPU path passes no lifetime marker in a region, so their variables live throughout."""
    marked = {
        each.operands[-1]
        for block in inside
        for each in block.instructions
        if each.is_lifetime_marker
    }
    for block in function.blocks if marked else ():
        block.instructions = [
            i for i in block.instructions if not (i.is_lifetime_marker and i.operands[-1] in marked)
        ]


def _insert(function: Function, blocks: dict[str, Block], offload: Offload) -> None:
    code, versions = offload.code, offload.versions
    entry, exit_ = blocks[offload.entry], blocks[offload.scop.region.exit.label]
    added = read_blocks(code.blocks)
    blocks |= {block.label: block for block in added}

    def lead(source: str, target: str) -> None:
        blocks[source].instructions.append(Instruction(f"  br label {target}"))

    branch = entry.instructions.pop()
    lead(entry.label, code.start)
    lead(code.done, exit_.label)
    if versions:
        assert code.illegal
        lead(code.original, versions.plain)
        lead(code.illegal, versions.fallback)
    else:
        blocks[code.original].instructions.append(branch)
        moved = {entry.label: code.original}
        for label in dict.fromkeys(branch.targets):
            edit_phis(blocks[label], lambda phi: [(moved.get(b, b), v) for b, v in incoming(phi)])
    edit_phis(exit_, lambda phi: [*incoming(phi), (code.done, code.live_outs[phi.name])])
    position = function.blocks.index(entry) + 1
    function.blocks[position:position] = added
    function.blocks[0].instructions[:0] = map(Instruction, filter(None, code.allocas.split("\n")))


class _Merger:
    """Joins a value of the original loops with the GPU's in a new phi, which later code uses.

    One of these serves a region and its fallbacks, which come first.
    """

    def __init__(self, flow: ControlFlow, users: Mapping[str, list[Block]], outer: Offload) -> None:
        self._flow, self._users = flow, users
        self._bypasses: dict[str, Mapping[str, str]] = {outer.code.done: outer.code.live_outs}
        """For the blocks that go around the original loops, what they have for each value."""
        if outer.versions:
            self._bypasses |= dict.fromkeys(outer.versions.blocks, outer.versions.names)
        self._phis: dict[str, tuple[str, Block]] = {}
        """For each value, the name and the block of its latest phi."""

    def merge(self, offload: Offload) -> None:
        region, code = offload.scop.region, offload.code
        exit_ = self._flow.by_label[region.exit.label]
        inside = {each.name for block in region.blocks for each in block.instructions if each.name}
        values = [
            each.original
            for each in offload.scop.live_outs
            if each.original.text in inside
            and self._phis.get(each.original.text, ("", None))[1] is not exit_
        ]
        merged = {value.text: f"{code.done}.value{number}" for number, value in enumerate(values)}
        self._rename_after(exit_, inside, merged)
        bypasses = {**self._bypasses, code.done: code.live_outs}
        sources = [
            block.label
            for block in (self._flow.function.blocks if values else ())
            for target in block.terminator.targets
            if target == exit_.label
        ]
        for value in values:
            name = value.text
            latest = self._phis[name][0] if name in self._phis else name
            pairs = [(b, bypasses[b][name] if b in bypasses else latest) for b in sources]
            exit_.instructions.insert(0, new_phi(merged[name], value.type, pairs))
            self._phis[name] = merged[name], exit_

    def _rename_after(self, exit_: Block, inside: set[str], merged: Mapping[str, str]) -> None:
        flow = self._flow

        def is_after(label: str) -> bool:
            return flow.by_label[label] in flow.rank and flow.dominates(exit_, flow.by_label[label])

        def pairs(phi: Instruction) -> list[tuple[str, str]]:
            return [(b, merged.get(v, v) if is_after(b) else v) for b, v in incoming(phi)]

        for block in {block for name in inside for block in self._users.get(name, ())}:
            if merged:
                edit_phis(block, pairs)
            if is_after(block.label):
                edited = (
                    i if i.opcode == "phi" else renamed(i, merged) for i in block.instructions
                )
                # A debug record may still name a value that only the original loops compute.
                block.instructions = [
                    each
                    for each in edited
                    if each.opcode[0] != "#" or inside.isdisjoint(syntax.locals_in(each.text))
                ]
