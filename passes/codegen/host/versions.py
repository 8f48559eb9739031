"""Loop versioning: a second copy of the loops of a region that has other regions inside.

    entry:      guard ? GPU version : is it illegal ? fallback : plain
    plain:      the copy, which no later edit touches, so that the CPU keeps its speed
    fallback:   the loops under their own names, into which the inner regions are spliced

Until the splice, `entry` ends in a branch to both that tests nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from passes.ir.analysis.cfg import reverse_postorder
from passes.ir.edits import edit_phis, incoming, renamed, rewritten
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function
from passes.model.region import Region
from passes.model.scop import Scop

_LONGEST_ERROR_PATH = 200
"""A path to an error exit is followed for so many blocks."""


@dataclass(frozen=True)
class Versions:
    plain: str
    fallback: str
    """The labels of the blocks in which the two versions start."""
    blocks: frozenset[str]
    """The labels of the copy, without the paths that leave it to report an error."""
    names: Mapping[str, str]
    """What each label and value is called in the copy."""


def _error_paths(region: Region) -> list[Block]:
    """Returns the blocks that the region's traps lead to, which may use its values."""
    successors, inside = region.flow.successors, {*region.blocks, region.exit}
    traps = [each for block in region.blocks for each in successors[block] if each not in inside]
    start = Block("traps")
    return reverse_postorder(start, lambda each: traps if each is start else successors[each])[1:]


def can_copy(region: Region) -> bool:
    paths = _error_paths(region)
    return (
        len(paths) <= _LONGEST_ERROR_PATH
        and {region.entry, region.exit, *region.blocks}.isdisjoint(paths)
        and "blockaddress(" not in region.flow.function.body
    )


def add_copy(function: Function, scop: Scop) -> Versions:
    """Goes by names alone, so the function may be another reading of the one that was analysed."""
    region, blocks = scop.region, {each.label: each for each in function.blocks}
    prefixes = (f"%polly.version{number}" for number in itertools.count())
    prefix = next(each for each in prefixes if f"{each}.plain" not in blocks)
    entry = blocks[region.entry.label]
    fallback = Block(f"{prefix}.fallback", [entry.instructions.pop()])
    entry.instructions.append(
        Instruction(f"  br i1 poison, label {prefix}.plain, label {fallback.label}")
    )
    for label in dict.fromkeys(fallback.terminator.targets):
        edit_phis(
            blocks[label],
            lambda phi: [(fallback.label if b == entry.label else b, v) for b, v in incoming(phi)],
        )
    sources = [fallback, *(blocks[each.label] for each in (*region.blocks, *_error_paths(region)))]
    copies = [Block(each.label, rewritten(each.instructions, scop.rewrites)) for each in sources]
    labels = {each.label for each in sources}
    defined = [i.name for each in copies for i in each.instructions if i.name]
    old = [*(each.label for each in sources[1:]), *defined]
    names = {name: f"{prefix}.{number}" for number, name in enumerate(old)}
    names[fallback.label] = f"{prefix}.plain"
    for each in copies:
        edit_phis(each, lambda phi: [(b, v) for b, v in incoming(phi) if b in labels])
        each.label = names[each.label]
        each.instructions = [renamed(instruction, names) for instruction in each.instructions]
    edit_phis(
        blocks[region.exit.label],
        lambda phi: [
            *incoming(phi),
            *((names[b], names.get(v, v)) for b, v in incoming(phi) if b in labels),
        ],
    )
    position = function.blocks.index(entry) + 1
    function.blocks[position:position] = [*copies, fallback]
    copied = frozenset(names[each.label] for each in (fallback, *region.blocks))
    return Versions(names[fallback.label], fallback.label, copied, names)
