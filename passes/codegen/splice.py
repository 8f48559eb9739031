"""Edits a function so that each region becomes `guard ? GPU version : original loops`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from passes.codegen.host import HostCode
from passes.codegen.residence import BROKEN_PROMISES
from passes.ir import syntax
from passes.ir.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module, read_blocks
from passes.scop.model import Scop


@dataclass(frozen=True)
class Offload:
    scop: Scop
    code: HostCode


def splice(module: Module, function: Function, offloads: Sequence[Offload]) -> None:
    """Goes by names alone, so the function may be another reading of the one that was analysed."""
    module.set_attributes(function, BROKEN_PROMISES.sub("", module.attributes(function.header)))
    blocks = {block.label: block for block in function.blocks}
    insides = [[blocks[b.label] for b in each.scop.region.blocks] for each in offloads]
    _drop_lifetimes(function, [block for inside in insides for block in inside])
    for offload, inside in zip(offloads, insides, strict=True):
        _rewrite_original(inside, offload.scop.rewrites)
        _insert(function, blocks, offload)
    flow = ControlFlow(function)
    users = {name: [flow.block_of[i] for i in listed] for name, listed in flow.users.items()}
    for offload in offloads:
        _merge_live_outs(flow, users, offload)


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


def _rewrite_original(inside: list[Block], rewrites: Mapping[str, str]) -> None:
    for block in inside if rewrites else ():
        block.instructions = [
            Instruction(line)
            for each in block.instructions
            for line in (
                _rewritten(each, rewrites[each.name]) if each.name in rewrites else [each.text]
            )
        ]


def _rewritten(instruction: Instruction, text: str) -> list[str]:
    """Metadata numbers differ between readings, so the instruction keeps its own."""
    *before, last = text.split("\n")
    place = instruction.parts.options.get("!dbg")
    return [*before, last + (f", !dbg {place}" if place else "")]


def _insert(function: Function, blocks: dict[str, Block], offload: Offload) -> None:
    region, code = offload.scop.region, offload.code
    entry, exit_ = blocks[region.entry.label], blocks[region.exit.label]
    added = read_blocks(code.blocks)
    blocks |= {block.label: block for block in added}
    start, original, done = code.start, code.original, code.done
    branch = entry.instructions.pop()
    entry.instructions.append(Instruction(f"  br label {start}"))
    blocks[original].instructions.append(branch)
    blocks[done].instructions.append(Instruction(f"  br label {exit_.label}"))
    for label in dict.fromkeys(branch.targets):
        _edit_phis(
            blocks[label],
            lambda phi: [(original if b == entry.label else b, v) for b, v in _pairs(phi)],
        )
    _edit_phis(exit_, lambda phi: [*_pairs(phi), (done, code.live_outs[phi.name])])
    position = function.blocks.index(entry) + 1
    function.blocks[position:position] = added
    function.blocks[0].instructions[:0] = map(Instruction, filter(None, code.allocas.split("\n")))


def _pairs(phi: Instruction) -> list[tuple[str, str]]:
    return [
        (label, value.text) for label, value in zip(phi.parts.labels, phi.operands, strict=True)
    ]


def _phi(
    name: str, type_: str, pairs: Sequence[tuple[str, str]], model: Instruction | None = None
) -> Instruction:
    flags = "".join(f"{flag} " for flag in sorted(model.parts.flags)) if model else ""
    options = (
        "".join(f", {key} {value}" for key, value in model.parts.options.items()) if model else ""
    )
    listed = ", ".join(f"[ {value}, {label} ]" for label, value in pairs)
    return Instruction(f"  {name} = phi {flags}{type_} {listed}{options}")


def _edit_phis(block: Block, pairs: Callable[[Instruction], list[tuple[str, str]]]) -> None:
    block.instructions = [
        _phi(each.name, each.parts.type, pairs(each), each) if each.opcode == "phi" else each
        for each in block.instructions
    ]


def _merge_live_outs(flow: ControlFlow, users: Mapping[str, list[Block]], offload: Offload) -> None:
    """A value of the original loops, and the GPU's, meet in a new phi that later code uses."""
    region, code = offload.scop.region, offload.code
    exit_ = flow.by_label[region.exit.label]
    inside = {each.name for block in region.blocks for each in block.instructions if each.name}
    values = [each.original for each in offload.scop.live_outs if each.original.text in inside]
    done = code.done
    merged = {value.text: f"{done}.value{number}" for number, value in enumerate(values)}

    def is_after(label: str) -> bool:
        return flow.by_label[label] in flow.rank and flow.dominates(exit_, flow.by_label[label])

    for block in {block for name in inside for block in users.get(name, ())}:
        if merged:
            _edit_phis(
                block,
                lambda phi: [(b, merged.get(v, v) if is_after(b) else v) for b, v in _pairs(phi)],
            )
        if is_after(block.label):
            renamed = (i if i.opcode == "phi" else _renamed(i, merged) for i in block.instructions)
            # A debug record may still name a value that only the original loops compute.
            block.instructions = [
                each
                for each in renamed
                if each.opcode[0] != "#" or inside.isdisjoint(syntax.locals_in(each.text))
            ]
    sources = [
        block.label
        for block in (flow.function.blocks if values else ())
        for target in block.terminator.targets
        if target == exit_.label
    ]
    for value in values:
        pairs = [
            (each, code.live_outs[value.text] if each == done else value.text) for each in sources
        ]
        exit_.instructions.insert(0, _phi(merged[value.text], value.type, pairs))


def _renamed(instruction: Instruction, names: Mapping[str, str]) -> Instruction:
    text = syntax.rename_locals(instruction.text, names) if names else instruction.text
    return instruction if text == instruction.text else Instruction(text)
