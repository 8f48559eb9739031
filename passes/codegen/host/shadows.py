"""Lets a region's original loops work on copies of the small local arrays that they write.

The GPU version hands the address of such an array to the runtime. LLVM could then no longer keep
its cells in registers, which makes a loop that sums into `double s[4]` five times slower.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from passes.algebra.poly import FALSE
from passes.ir import blocks
from passes.ir.analysis import escapes
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.reports import is_report
from passes.ir.edits import edit_phis, incoming, renamed
from passes.ir.module import Block, Function, Module
from passes.mapping.plan import Plan
from passes.model.expr import Outside

_LARGEST = 512
"""The CPU has no registers for more bytes than this."""
_COPY = "@llvm.memcpy.p0.p0.i64"


@dataclass(frozen=True)
class Variable:
    name: str
    size: int


def small_variables(plan: Plan) -> Iterator[Variable]:
    """Yields those that the region writes, and that the program only loads and stores."""
    region, flow = plan.scop.region, plan.scop.region.flow
    for footprint in (each for each in plan.footprints if each.written.exists != FALSE):
        base = plan.scop.parameters[footprint.array.base or ""].definition
        source = flow.definitions.get(base.text) if isinstance(base, Outside) else None
        if (
            source is None
            or source.opcode != "alloca"
            or flow.block_of[source] is not flow.order[0]
        ):
            continue
        count = source.operands[0].integer if source.operands else 1
        size = region.module.layout.size(source.parts.detail) * (count or 0)
        if (
            0 < size <= _LARGEST
            and all(escapes.only_accesses(*each) for each in escapes.uses(flow, source.name))
            # The runtime may bring the rest of the variable back for a message.
            and not any(is_report(flow, block) for block in region.blocks)
        ):
            yield Variable(source.name, size)


def add_shadows(
    module: Module,
    function: Function,
    start: str,
    labels: Collection[str],
    variables: Sequence[Variable],
) -> None:
    """Comes after the splice. `start` leads to the blocks of the loops, which have these labels."""
    flow, names = ControlFlow(function), blocks.fresh_names(function, "shadow")
    inside = [block for block in flow.order if block.label in labels]
    edges = [(each, end) for each in inside for end in each.terminator.targets if end not in labels]
    chosen = [each for each in variables if _stays_inside(flow, inside, each)]
    if not chosen or len(set(edges)) < len(edges):
        return
    copies_back = [
        _shadow(ControlFlow(function), start, inside, variable, names) for variable in chosen
    ]
    for source, target in edges:
        added = Block(next(names), blocks.instructions(*copies_back, f"br label {target}"))
        _put_on_edge(function, source, added, flow.by_label[target])
    if not module.defines(_COPY):
        module.add(f"declare void {_COPY}(ptr, ptr, i64, i1)")


def _stays_inside(flow: ControlFlow, inside: Collection[Block], variable: Variable) -> bool:
    """Says whether no address that these loops or an earlier region compute is used later."""
    return all(
        user.opcode != "phi"
        and (flow.block_of[user] in inside or flow.block_of[flow.definitions[each]] not in inside)
        for user, each in escapes.uses(flow, variable.name)
    )


def _shadow(
    flow: ControlFlow,
    start: str,
    inside: Collection[Block],
    variable: Variable,
    names: Iterator[str],
) -> str:
    """Fills a new variable and gives it to the loops, and returns the line that copies it back."""
    shadow, size = next(names), f"i64 {variable.size}, i1 false"
    new = {variable.name: shadow}
    opening = blocks.instructions(f"call void {_COPY}(ptr {shadow}, ptr {variable.name}, {size})")

    def follow(pointer: str) -> None:
        if pointer not in new:
            offset = flow.definitions[pointer]
            follow(offset.operands[0].text)
            if flow.block_of[offset] not in inside:
                new[pointer] = next(names)
                opening.append(renamed(offset, new))

    for user, pointer in escapes.uses(flow, variable.name):
        if flow.block_of[user] in inside:
            follow(pointer)
    for block in inside:
        block.instructions = [
            e if e.opcode[0] == "#" else renamed(e, new) for e in block.instructions
        ]
    flow.by_label[start].instructions[-1:-1] = opening
    flow.order[0].instructions.insert(0, renamed(flow.definitions[variable.name], new))
    return f"call void {_COPY}(ptr {variable.name}, ptr {shadow}, {size})"


def _put_on_edge(function: Function, source: Block, added: Block, target: Block) -> None:
    source.instructions[-1] = renamed(source.terminator, {target.label: added.label})
    moved = {source.label: added.label}
    edit_phis(target, lambda phi: [(moved.get(b, b), value) for b, value in incoming(phi)])
    function.blocks.insert(function.blocks.index(source) + 1, added)
