"""Reduces the terms that the points of a free-form nest have listed.

Each point has the same number of places in a list, and fills those that it does not need with a
value that changes nothing. The reduction over the lists is an ordinary polyhedral region, so a sum
keeps its sequential bits and still runs in parallel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from passes.algebra import budget
from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, param, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.freeform.findings import most
from passes.mapping.host.launches import host_program
from passes.mapping.kernel.storage import Scratch
from passes.mapping.looptree import Let, Node
from passes.model import expr, steps
from passes.model.expr import Access, Constant, Expr, Index, Op
from passes.model.extents import NOTHING
from passes.model.freeform import OLD, TERM, Fold, FreeForm, Term
from passes.model.scop import Array, Statement, iterator
from passes.model.steps import Define, Local, Step, Store, When, While, binary, compare, local
from passes.options import Options
from passes.rejection import Reason, Rejection
from passes.schedule.search import schedule
from passes.schedule.transforms.combiners import combiner


@dataclass(frozen=True)
class Lists:
    """The terms of one fold, and their factors if they are products."""

    fold: Fold
    points: Poly

    @property
    def length(self) -> Poly:
        """At least one, so that the reduction always has something to do."""
        return self.points * self._places

    @property
    def _places(self) -> Poly:
        return algebra.maximum(most(self.fold.name), 1)

    @property
    def _size(self) -> int:
        return scalar_bytes(self.fold.step.type)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """For each variable of the step, the list of its values."""
        used = {each.text for each in steps.locals_in(self.fold.step)}
        names = {each: f"{each}s_of_{self.fold.name}" for each in TERM if each in used}
        return {
            e: Array(name, e, None, self._size, (poly(self._size),), is_local=True)
            for e, name in names.items()
        }

    def start(self, point: Poly) -> Step:
        return Define(self._next.text, Index("i64", (), point * self._places * self._size))

    def listed(self, term: Term) -> Step:
        return When(term.test, self._appended([term.value, *filter(None, [term.factor])]))

    def padded(self, point: Poly) -> Step:
        end = Index("i64", (), (point + 1) * self._places * self._size)
        return While(compare(self._next, "slt", end), self._appended(self._neutral()))

    @property
    def _next(self) -> Local:
        return local("i64", f"next_of_{self.fold.name}")

    def _appended(self, values: Sequence[Expr]) -> tuple[Step, ...]:
        stores = (
            Store(Access(array.name, (), value.type, self._size, NOTHING), self._next, value)
            for array, value in zip(self.arrays.values(), values, strict=True)
        )
        return *stores, Define(self._next.text, binary("add", self._next, self._size))

    def _neutral(self) -> list[Expr]:
        step = self.fold.step
        if isinstance(step, Op) and (step.opcode == "fadd" or step.detail == "fma"):
            both: list[Expr] = [Constant(step.type, (), "-0.0"), expr.constant(step.type, 1)]
            return both[: len(self.arrays)]
        how = combiner(self.cell, self.value, None)
        if how is None or how.restarts_on is not None:
            raise Rejection(Reason.NoParallelism)
        return [how.identity]

    @property
    def cell(self) -> Access:
        return Access(self.fold.name, (), self.fold.step.type, self._size)

    @property
    def value(self) -> Expr:
        """The step, as a statement of the reduction has it."""
        place = (var(iterator(0)),)
        cells = {
            e: replace(self.cell, array=array.name, subscripts=place)
            for e, array in self.arrays.items()
        }
        reads = {name: expr.read(each) for name, each in (cells | {OLD: self.cell}).items()}
        return expr.rewrite(self.fold.step, lambda e: reads[e.text] if isinstance(e, Local) else e)


def reductions(
    model: FreeForm, lists: Sequence[Lists], options: Options
) -> tuple[list[Node], list[Scratch]]:
    """Returns what the host runs once all terms are listed, and the memory that it takes."""
    sets, origin = model.scop.sets, model.scop.statements[0].origin
    lengths = {f"length_of_{each.fold.name}": each.length for each in lists}
    arrays: dict[str, Array] = {}
    statements: list[Statement] = []
    for each, length in zip(lists, lengths, strict=True):
        fold, size = each.fold, each.cell.align
        # With a base, an array counts as the program's own, and keeps its place and its shape.
        arrays |= {e.name: replace(e, base=e.name, is_local=False) for e in each.arrays.values()}
        arrays[fold.name] = Array(fold.name, fold.name, None, size, is_local=True)
        result = Array(fold.result.array, "result", None, size, is_result=True)
        arrays[result.name] = model.scop.arrays.get(result.name, result)
        all_terms = sets.where(var(iterator(0)).between(0, param(length) - 1))
        for domain, target, value in (
            (sets.universe, each.cell, fold.first),
            (all_terms, each.cell, each.value),
            (sets.universe, fold.result, expr.read(each.cell)),
        ):
            number, depth = len(statements), int(domain is all_terms)
            position = (2 * number, 2 * number + 1)[: depth + 1]
            statements.append(
                Statement(f"S{number}", depth, domain, position, target, value, None, origin, sets)
            )
    scheduled = schedule(replace(model.scop, arrays=arrays, statements=tuple(statements)))
    with sets.within(budget.MAPPING):
        runs = sets.intersection(sets.where(param(each) >= 1) for each in lengths)
        host, scratch = host_program(scheduled, runs, options)
    own = [
        Scratch(array, each.length * array.cell) for each in lists for array in each.arrays.values()
    ]
    own += [replace(each, size=each.size.substitute(lengths)) for each in scratch]
    return [*map(Let, lengths, lengths.values()), *host], own
