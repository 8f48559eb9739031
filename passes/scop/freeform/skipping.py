"""Lets an inspector go straight from a loop's first iteration to its last.

    for (j = 0; j < n; j++) f[i] += x[start + j];

Each iteration takes the same way through the body. An access stays in place, or else moves by a
fixed step through an array of which only the ends matter. The other iterations tell it nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import Expr, Op
from passes.model.freeform import Role
from passes.model.steps import Define, Step, binary, extreme, local, number, widened
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.knowledge import Dependents
from passes.scop.freeform.lowering import Lowering, on_entry

_MOST_SKIPPED = 1 << 30
"""Times the weight of one iteration, so many cannot overflow."""
_TESTS = {"slt": (1, 1), "ult": (1, 1), "sle": (1, 0), "sgt": (-1, 1), "sge": (-1, 0)}
"""For each comparison with a bound, the counter's step and how far short of the bound it stops."""


@dataclass(frozen=True)
class Skip:
    loop: Loop
    steps: Mapping[Instruction, int]
    """What each iteration adds to each variable that the inspector needs."""
    test: Instruction
    counter: Instruction

    def at_start(self, counts: Collection[str]) -> Iterator[Step]:
        """`counts` are the variables to which each iteration adds the same."""
        return (Define(self._before(each), local("i64", each)) for each in counts)

    def at_end(self, lowering: Lowering, counts: Collection[str]) -> Iterator[Step]:
        step, margin = _TESTS[self.test.parts.detail]
        ends = lowering.operand(self.test.operands[1]), _next(self.counter)
        left = binary("sub", widened(binary("sub", *ends[::step])), margin)
        least = extreme("smax", left, number(0))
        skipped = local("i64", f"{self.loop.header.label} skips")
        yield Define(skipped.text, extreme("smin", least, number(_MOST_SKIPPED)))
        for each in counts:
            added = binary("sub", local("i64", each), local("i64", self._before(each)))
            yield Define(each, binary("add", local("i64", each), binary("mul", added, skipped)))
        for phi, own in self.steps.items():
            times = skipped if phi.parts.type == "i64" else Op(phi.parts.type, (skipped,), "trunc")
            yield Define(on_entry(phi), binary("add", _next(phi), binary("mul", times, own)))

    def _before(self, count: str) -> str:
        return f"{count} before {self.loop.header.label}"


def skip(
    lowering: Lowering,
    loop: Loop,
    needed: Collection[Instruction],
    followed: Collection[Block],
    roles: Mapping[Site, Role | None],
) -> Skip | None:
    """Takes the values and branches of the inspector, and the role of each access that it notes."""
    analysis, header = lowering.analysis, loop.header
    if [source for source, _ in loop.exits] != [header] or header is loop.latches[0]:
        return None
    branch = header.terminator
    test = analysis.inside(branch.operands[0]) if branch.opcode == "br" else None
    if header not in followed or not test or test.opcode != "icmp":
        return None
    phis = [each for each in header.phis if each in needed]
    increments = {each: analysis.induction.increment(each, loop) for each in phis}
    steps = {
        phi: found[0]
        for phi, found in increments.items()
        if found and (phi.parts.type == "i64" or "nsw" in found[1] or _stays_below(phi, test))
    }
    counter = analysis.inside(test.operands[0])
    if len(steps) < len(phis) or counter is None or counter not in steps:
        return None
    goes_on = lowering.flow.by_label[branch.targets[0]] in loop.blocks
    if not goes_on or steps[counter] != _TESTS.get(test.parts.detail, (None,))[0]:
        return None
    if test.parts.detail == "ult" and counter.parts.type != "i64":
        return None
    varying = Dependents(analysis, lowering.graph, phis)
    turns = (each for each in varying.branches if each in loop.blocks and each is not header)
    if _varies(varying, loop, test.operands[1]) or any(each in followed for each in turns):
        return None
    inside = {site: role for site, role in roles.items() if site.block in loop.blocks}
    if all(_needs_only_ends(lowering, loop, varying, *each) for each in inside.items()):
        return Skip(loop, steps, test, counter)
    return None


def _stays_below(phi: Instruction, test: Instruction) -> bool:
    """Whether the loop's test keeps a variable below a signed bound."""
    return test.operands[0] == phi.result and test.parts.detail == "slt"


def _varies(varying: Dependents, loop: Loop, value: Value) -> bool:
    source = varying.analysis.inside(value)
    return source in varying.values and varying.flow.block_of[source] in loop.blocks


def _needs_only_ends(
    lowering: Lowering, loop: Loop, varying: Dependents, site: Site, role: Role | None
) -> bool:
    forms = lowering.forms
    offset, size = forms.offset(site), forms.size(site)
    moving = {name for name, each in forms.leaves.items() if _varies(varying, loop, each.result)}
    if role is Role.ORDERED or not moving.isdisjoint(size.names):
        return False
    if role is Role.OWNED:
        return moving.isdisjoint(offset.names)
    return all(
        forms.leaves[name] in loop.header.phis and moving.isdisjoint(offset.step(name).names)
        for name in moving & offset.names
    )


def _next(phi: Instruction) -> Expr:
    return local(phi.parts.type, on_entry(phi))
