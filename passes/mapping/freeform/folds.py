"""Reduces the terms that the points of a free-form nest have listed.

Each point has the same number of places in a list, and fills those that it does not need with a
value that changes nothing. The reduction over the lists is an ordinary polyhedral region, so a sum
keeps its sequential bits and still runs in parallel.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from passes.algebra import budget
from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, param, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.freeform.findings import most
from passes.mapping.host.launches import host_program
from passes.mapping.looptree import Let, Node, Scratch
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

_PLACE = var(iterator(0))
_NOWHERE = expr.constant("i64", (1 << 63) - 1)


@dataclass(frozen=True)
class _Reduction:
    """A variable that starts from `first`, takes a step for each term, and may give a result."""

    cell: Access
    first: Expr
    step: Expr
    result: Access | None = None
    final: Expr | None = None


@dataclass(frozen=True)
class Lists:
    """The terms of one fold, their factors if they are products, and what its followers take."""

    fold: Fold
    points: Poly

    @property
    def length(self) -> Poly:
        """At least one, so that the reduction always has something to do."""
        return self.points * self._places

    @property
    def _places(self) -> Poly:
        return algebra.maximum(most(self.fold.name), 1)

    @cached_property
    def _types(self) -> dict[str, str]:
        """There is a list for each variable of the step, and one of each follower's bits."""
        used = {each.text for each in steps.locals_in(self.fold.step)}
        types = {each: self.fold.step.type for each in TERM if each in used}
        followers = enumerate(self.fold.followers)
        return types | {f"follower{n}": _whole(each.result.type) for n, each in followers}

    @cached_property
    def arrays(self) -> dict[str, Array]:
        sizes = {name: scalar_bytes(each) for name, each in self._types.items()}
        return {
            e: Array(f"{e}s_of_{self.fold.name}", e, None, size, (poly(size),), is_local=True)
            for e, size in sizes.items()
        }

    def start(self, point: Poly) -> Step:
        return Define(self._next.text, Index("i64", (), point * self._places))

    def listed(self, term: Term) -> Step:
        bits = (_cast(each, _whole(each.type)) for each in term.following)
        return When(term.test, self._appended([term.value, *filter(None, [term.factor]), *bits]))

    def padded(self, point: Poly) -> Step:
        end = Index("i64", (), (point + 1) * self._places)
        zeros = (expr.constant(_whole(each.result.type), 0) for each in self.fold.followers)
        return While(compare(self._next, "slt", end), self._appended([*self._neutral(), *zeros]))

    @property
    def _next(self) -> Local:
        return local("i64", f"next_of_{self.fold.name}")

    def _appended(self, values: Sequence[Expr]) -> tuple[Step, ...]:
        stores = (
            Store(
                Access(array.name, (), value.type, array.cell, NOTHING),
                binary("mul", self._next, array.cell),
                value,
            )
            for array, value in zip(self.arrays.values(), values, strict=True)
        )
        return *stores, Define(self._next.text, binary("add", self._next, 1))

    def _neutral(self) -> list[Expr]:
        step = self.fold.step
        if isinstance(step, Op) and (step.opcode == "fadd" or step.detail == "fma"):
            both: list[Expr] = [Constant(step.type, (), "-0.0"), expr.constant(step.type, 1)]
            return both[: len(self.arrays)]
        how = combiner(self._cell, self._step, None)
        if how is None or how.restarts_on is not None:
            raise Rejection(Reason.NoParallelism)
        return [how.identity]

    def _variable(self, role: str, type_: str) -> Access:
        return Access(f"{role}_of_{self.fold.name}", (), type_, scalar_bytes(type_))

    def _entry(self, name: str) -> Expr:
        array = self.arrays[name]
        return expr.read(Access(array.name, (_PLACE,), self._types[name], array.cell))

    @property
    def _cell(self) -> Access:
        return self._variable("value", self.fold.step.type)

    @property
    def _step(self) -> Expr:
        """The step, as a statement of the reduction has it."""
        reads = {**{name: self._entry(name) for name in self.arrays}, OLD: expr.read(self._cell)}
        return _substituted(self.fold.step, reads)

    def reductions(self) -> Iterator[_Reduction]:
        fold, extreme = self.fold, expr.read(self._cell)
        yield _Reduction(self._cell, fold.first, self._step, fold.result, extreme)
        if not fold.followers:
            return
        comparison = fold.step.operands[0]
        assert isinstance(comparison, Op)
        winner, here, nowhere = self._variable("winner", "i64"), Index("i64", (), _PLACE), _NOWHERE
        equal = "oeq" if comparison.opcode == "fcmp" else "eq"
        ties = Op("i1", (self._entry(TERM[0]), extreme), comparison.opcode, equal)
        place = Op("i64", (ties, here, nowhere), "select")
        yield _Reduction(winner, nowhere, steps.extreme("smin", expr.read(winner), place))
        has_won = _substituted(comparison, {TERM[0]: extreme, OLD: fold.first})
        for number, each in enumerate(fold.followers):
            bits = self._entry(f"follower{number}")
            cell, zero = self._variable(f"bits{number}", bits.type), expr.constant(bits.type, 0)
            own = Op(bits.type, (compare(here, "eq", expr.read(winner)), bits, zero), "select")
            type_ = each.result.type
            final = Op(type_, (has_won, _cast(expr.read(cell), type_), each.first), "select")
            yield _Reduction(cell, zero, binary("or", expr.read(cell), own), each.result, final)


def _whole(type_: str) -> str:
    return f"i{8 * scalar_bytes(type_)}"


def _cast(value: Expr, type_: str) -> Expr:
    return value if value.type == type_ else Op(type_, (value,), "bitcast")


def _substituted(value: Expr, variables: Mapping[str, Expr]) -> Expr:
    return expr.rewrite(value, lambda e: variables[e.text] if isinstance(e, Local) else e)


def reductions(
    model: FreeForm, lists: Sequence[Lists], options: Options
) -> tuple[list[Node], list[Scratch]]:
    """Returns what the host runs once all terms are listed, and the memory that it takes."""
    sets, origin = model.scop.sets, model.scop.statements[0].origin
    everywhere = sets.universe
    lengths = {f"length_of_{each.fold.name}": each.length for each in lists}
    arrays: dict[str, Array] = {}
    statements: list[Statement] = []

    def add(domain: isl.Set, target: Access, value: Expr) -> None:
        number, depth = len(statements), int(domain is not everywhere)
        position = (2 * number, 2 * number + 1)[: depth + 1]
        statements.append(
            Statement(f"S{number}", depth, domain, position, target, value, None, origin, sets)
        )

    for each, length in zip(lists, lengths, strict=True):
        # With a base, an array counts as the program's own, and keeps its place and its shape.
        arrays |= {e.name: replace(e, base=e.name, is_local=False) for e in each.arrays.values()}
        all_terms = sets.where(_PLACE.between(0, param(length) - 1))
        for part in each.reductions():
            cell = part.cell
            arrays[cell.array] = Array(cell.array, cell.array, None, cell.align, is_local=True)
            add(everywhere, cell, part.first)
            add(all_terms, cell, part.step)
            if part.result and part.final:
                name, size = part.result.array, scalar_bytes(part.result.type)
                result = Array(name, "result", None, size, is_result=True)
                arrays[name] = model.scop.arrays.get(name, result)
                add(everywhere, part.result, part.final)
    scheduled = schedule(replace(model.scop, arrays=arrays, statements=tuple(statements)))
    with sets.within(budget.MAPPING):
        runs = sets.intersection(sets.where(param(each) >= 1) for each in lengths)
        host, scratch = host_program(scheduled, runs, options)
    own = [
        Scratch(array, each.length * array.cell) for each in lists for array in each.arrays.values()
    ]
    own += [replace(each, size=each.size.substitute(lengths)) for each in scratch]
    return [*map(Let, lengths, lengths.values()), *host], own
