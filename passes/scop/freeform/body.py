"""The steps that a kernel runs for one point of a free-form nest."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from passes.ir.analysis.cfg import reverse_postorder
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.model import expr, steps
from passes.model.expr import INTEGER_DIVISIONS, Constant, Expr, Gather, Index, Op
from passes.model.extents import Extent
from passes.model.freeform import Exit, Update
from passes.model.steps import Define, Flow, Step, Store, When, binary, compare, local
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.lowering import Lowering
from passes.scop.lift.statements import check_types, repeated

_EXIT = "exit"
_MOST_UNROLLED = 16
"""A `memcpy` or `memset` of no more units than this needs no loop."""


class Body:
    """Only what leads to the given effects, or to a branch, is kept."""

    def __init__(
        self,
        lowering: Lowering,
        reports: Collection[Block],
        updates: Mapping[Instruction, Update],
        checked: Mapping[Site, Extent] | None,
    ) -> None:
        """With `checked`, the body has exits, and runs iterations that the program may not reach.

        Those must do no harm, so the given accesses and all divisions are tested first.
        """
        self._lowering, self._graph = lowering, lowering.graph
        self._reports, self._updates, self._checked = reports, updates, checked
        self.needed: set[Instruction] = set()

    def flow(
        self,
        stores: Collection[Instruction],
        terms: Mapping[Block, Collection[Step]],
        last: Collection[Step],
        without_exits: Collection[Block] = (),
    ) -> Flow:
        """`last` comes at the end of the point. The traps of some blocks can be left untested."""
        graph, lowering = self._graph, self._lowering
        reached = {*reverse_postorder(graph.entry, self._successors)}
        order = [each for each in graph.order if each in reached and each not in self._reports]
        effects = {e: tuple(self._effect(e)) for b in order for e in b.instructions if e in stores}
        effects |= {each.terminator: tuple(terms[each]) for each in order if each in terms}
        ends = {each: self._end(each, each not in without_exits) for each in order}
        wanted = [*last, *(step for each in effects.values() for step in each), *ends.values()]
        self.needed, pending = set(), lowering.sources(steps.roots(wanted))
        while pending:
            if (each := pending.pop()) not in self.needed:
                self.needed.add(each)
                pending += lowering.inputs(each)
        blocks = []
        for block in order:
            body = [step for each in block.instructions for step in self._steps(each, effects)]
            body += lowering.onward_values(block, self.needed)
            body += last if graph.end in graph.successors[block] else ()
            end = ends[block]
            blocks.append(steps.Block(end.label, tuple(body), end.test, end.cases, end.next))
        if any(_EXIT in (each.next, *(label for _, label in each.cases)) for each in blocks):
            blocks.append(steps.Block(_EXIT, (Exit(),), None, (), None))
        return Flow(tuple(blocks))

    def _successors(self, block: Block) -> list[Block]:
        return [] if block in self._reports else self._graph.successors[block]

    def _end(self, block: Block, has_exits: bool) -> steps.Block:
        """Returns an empty block with the branch of the given one."""
        graph = self._graph
        usual = graph.successors[block]

        def label(target: Block) -> str | None:
            if target in usual:
                return (
                    _EXIT
                    if target in self._reports
                    else None
                    if target is graph.end
                    else target.label
                )
            is_exit = has_exits and self._lowering.region.is_error_exit(block, target)
            return _EXIT if is_exit else label(usual[0])

        if len({label(each) for each in (*usual, *self._lowering.flow.successors[block])}) == 1:
            return steps.Block(block.label, (), None, (), label(usual[0]))
        test, cases, default = self._lowering.cases(block)
        listed = tuple((value, label(target) or "") for value, target in cases.items())
        return steps.Block(block.label, (), test, listed, label(default))

    def _steps(
        self, instruction: Instruction, effects: Mapping[Instruction, tuple[Step, ...]]
    ) -> list[Step]:
        own = list(effects.get(instruction, ()))
        if instruction in self.needed:
            own = [
                *self._tests(instruction),
                Define(instruction.name, self._lowering.value(instruction)),
            ]
        check_types(instruction, *steps.roots(own))
        return own

    def _tests(self, instruction: Instruction) -> Iterator[Step]:
        if self._checked is None:
            return
        for site in self._lowering.sites.get(instruction, ()):
            if extent := self._checked.get(site):
                offset, forms = self._lowering.offset(site), self._lowering.forms
                last = Index("i64", (), extent.end)
                end = binary("add", offset, self._lowering.polynomial(forms.size(site)))
                is_below = compare(offset, "slt", Index("i64", (), extent.start))
                is_above = binary("or", compare(offset, "sgt", last), compare(end, "sgt", last))
                yield When(binary("or", is_below, is_above), (Exit(),))
        if instruction.opcode in INTEGER_DIVISIONS:
            divisor = self._lowering.operand(instruction.operands[1])
            if not isinstance(divisor, Constant):
                yield When(compare(divisor, "eq", 0), (Exit(),))

    def _effect(self, store: Instruction) -> Iterator[Step]:
        lowering = self._lowering
        *source, target = lowering.sites[store]
        yield from self._tests(store)
        access, offset = lowering.access(target), lowering.offset(target)
        if store in self._updates:
            yield self._updates[store]
            return
        if target.type:
            yield Store(access, offset, lowering.operand(store.operands[0]))
            return
        unit, size = lowering.unit(target), lowering.forms.size(target)

        def move(distance: Expr | int) -> Step:
            value: Expr
            if source:
                place = binary("add", lowering.offset(source[0]), distance)
                value = Gather(access.type, (place,), lowering.access(source[0]))
            else:
                value = repeated(lowering.operand(store.operands[1]), access.type)
            return Store(access, binary("add", offset, distance), value)

        if size.constant is not None and size.constant <= _MOST_UNROLLED * unit:
            yield from map(move, range(0, size.constant, unit))
        else:
            count = Op("i64", (lowering.polynomial(size), expr.constant("i64", unit)), "udiv")
            yield from steps.counted(
                "unit", count, [move(binary("mul", local("i64", "unit"), unit))]
            )
