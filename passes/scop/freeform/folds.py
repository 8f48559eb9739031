"""Sums, minima and maxima that run through all the iterations of a free-form nest.

    for (i...) for (k = first[i]; k < first[i + 1]; k++) if (near(i, k)) energy += f(i, k);

A point does not update such a variable. It lists its terms, and a reduction over all the lists
follows, in the source's order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model import expr, steps
from passes.model.expr import Expr, Op
from passes.model.freeform import OLD, TERM, Term, Update
from passes.model.steps import Local, binary, local
from passes.scop.freeform.knowledge import Dependents
from passes.scop.freeform.latest import arriving, is_handed_on
from passes.scop.freeform.lowering import Lowering
from passes.scop.freeform.totals import Carried

_ALWAYS = steps.number(1, "i1")


@dataclass(frozen=True)
class Folded:
    step: Expr
    """The next value, in terms of `OLD` and of the variables in `TERM`."""
    terms: dict[Block, list[Term]]


class _OtherUseError(Exception):
    """The variable does more than take in terms."""


def folded(lowering: Lowering, carried: Carried, tainted: Dependents, name: str) -> Folded | None:
    """`tainted` is all that depends on the variable."""
    try:
        return _Finder(lowering, carried, tainted, name).run()
    except _OtherUseError:
        return None


def folded_in_memory(
    lowering: Lowering, found: Mapping[Instruction, Update], name: str
) -> Folded | None:
    """Does the same for a variable in memory, given each store's update."""
    forms, terms = [], dict[Block, list[Term]]()
    try:
        for store, update in found.items():
            form, values = _normalised(update.value)
            forms.append(form)
            terms.setdefault(lowering.flow.block_of[store], []).append(Term(name, _ALWAYS, *values))
        return _in_one_form(forms, terms)
    except _OtherUseError:
        return None


class _Finder:
    def __init__(
        self, lowering: Lowering, carried: Carried, tainted: Dependents, name: str
    ) -> None:
        self._lowering, self._carried, self._name = lowering, carried, name
        self._type = carried.seed.parts.type
        self._tainted = tainted
        self._steps: list[Expr] = []

    def run(self) -> Folded:
        graph, tainted = self._lowering.graph, self._tainted
        tests = (each.terminator.operands[:1] for each in self._lowering.region.error_exits)
        if tainted.branches or any(tainted.holds(value) for each in tests for value in each):
            raise _OtherUseError
        if tainted.values.intersection(graph.entry.phis) != {self._carried.seed}:
            raise _OtherUseError
        at_end: dict[Block, Value | None] = {}
        terms: dict[Block, list[Term]] = {}
        for block in graph.order:
            at_end[block], terms[block] = self._follow(block, arriving(graph, block, at_end))
        if not is_handed_on(graph, self._carried, tainted.values, at_end) or not self._steps:
            raise _OtherUseError
        return _in_one_form(self._steps, {block: each for block, each in terms.items() if each})

    def _follow(self, block: Block, latest: Value | None) -> tuple[Value | None, list[Term]]:
        """Returns the variable's value at the end of a block, and the terms that lead to it."""
        since: dict[Value | None, list[Term]] = {latest: []}
        for each in (each for each in block.instructions if each in self._tainted.values):
            if each.opcode == "phi":
                since = {each.result: []}
            elif not self._lowering.analysis.operations.is_pure(each):
                raise _OtherUseError
            elif each.parts.type != self._type:
                continue
            elif each.opcode == "select" and not self._tainted.holds(each.operands[0]):
                since[each.result] = self._chosen(each, since)
            else:
                since[each.result] = self._extended(each, since)
            latest = each.result
        return latest, since[latest]

    def _chosen(self, select: Instruction, since: dict[Value | None, list[Term]]) -> list[Term]:
        test, *sides = select.operands
        if not since.keys() >= {*sides}:
            raise _OtherUseError
        one, other = (since[each] for each in sides)
        shared = [each for each in one if each in other]
        holds = self._lowering.operand(test)
        return shared + [
            replace(each, test=binary("and", each.test, when))
            for terms, when in ((one, holds), (other, binary("xor", holds, 1)))
            for each in terms[len(shared) :]
        ]

    def _extended(self, step: Instruction, since: dict[Value | None, list[Term]]) -> list[Term]:
        lowering, previous = self._lowering, set[Value]()

        def operand(value: Value) -> Expr:
            source = lowering.analysis.inside(value)
            if source is None or source not in self._tainted.values:
                return lowering.operand(value)
            if value not in since and source.parts.type == "i1" and source.opcode != "phi":
                return lowering.computed(source, operand)
            previous.add(value)
            return local(self._type, OLD)

        form, values = _normalised(lowering.computed(step, operand))
        if len(previous) != 1 or not since.keys() >= previous:
            raise _OtherUseError
        self._steps.append(form)
        return [*since[previous.pop()], Term(self._name, _ALWAYS, *values)]


def _in_one_form(forms: Sequence[Expr], terms: dict[Block, list[Term]]) -> Folded:
    """Takes the steps of all terms. A plain addition is a fused one with a factor of 1."""
    fused = [each for each in forms if getattr(each, "detail", "") == "fma"]
    others = [each for each in forms if not (fused and getattr(each, "opcode", "") == "fadd")]
    if not all(expr.are_alike(others[0], each) for each in others):
        raise _OtherUseError
    one = expr.constant(forms[0].type, 1) if fused else None
    padded = {b: [replace(e, factor=e.factor or one) for e in each] for b, each in terms.items()}
    return Folded(others[0], padded)


def _is_old(node: Expr) -> bool:
    return isinstance(node, Local) and node.text == OLD


def _normalised(step: Expr) -> tuple[Expr, list[Expr]]:
    """Returns a step in terms of `TERM`, and what those variables stand for."""
    type_, old = step.type, local(step.type, OLD)
    term, factor = (local(type_, each) for each in TERM)
    carriers = {each for each in expr.walk(step) if any(map(_is_old, expr.walk(each)))}
    free = [each for each in step.operands if each not in carriers]
    if (
        isinstance(step, Op)
        and len(free) == len(step.operands) - 1
        and _is_old(next(e for e in step.operands if e in carriers))
    ):
        if step.detail == "fma" and _is_old(step.operands[2]):
            return replace(step, operands=(term, factor, old)), free
        if step.opcode == "fadd" or (step.opcode == "fsub" and _is_old(step.operands[0])):
            value = free[0] if step.opcode == "fadd" else Op(type_, (free[0],), "fneg")
            return Op(type_, (old, term), "fadd", "", step.may_reorder), [value]
    values = [
        each
        for node in expr.walk(step)
        if node in carriers
        for each in node.operands
        if each not in carriers
    ]
    if (
        not values
        or values[0].type != type_
        or not all(expr.are_alike(values[0], e) for e in values)
    ):
        raise _OtherUseError

    def renamed(node: Expr) -> Expr:
        return (
            replace(node, operands=tuple(map(renamed, node.operands))) if node in carriers else term
        )

    return renamed(step), values[:1]
