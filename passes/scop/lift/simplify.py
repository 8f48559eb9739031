"""Brings statements into the form that they have in the source, whatever LLVM did to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, TRUE, Atom, Poly, Select, var
from passes.algebra.sets import Sets
from passes.model import expr
from passes.model.expr import Access, Choice, Constant, Expr, Read, Test
from passes.model.scop import Statement


def simplified(statements: Sequence[Statement], scalars: Sequence[str]) -> tuple[Statement, ...]:
    """Takes statements whose subscripts are byte offsets. `scalars` are dead after the region."""
    result = [kept for each in statements if (kept := _without_copies(_decided(each)))]
    for name in scalars:
        result = _folded(result, name) or result
    for _ in scalars:
        before = result
        for name in scalars:
            result = _without_dead_writes(result, name)
        if result == before:
            break
    return tuple(replace(each, name=f"S{number}") for number, each in enumerate(result))


def _decided(statement: Statement) -> Statement:
    """Resolves the tests that come out the same in all of a statement's instances."""
    sets, domain = statement.sets, statement.domain

    def change(node: Expr) -> Expr:
        if isinstance(node, Test) and node.condition not in (TRUE, FALSE):
            holds = sets.where(node.condition)
            if domain.is_subset(holds):
                return expr.test(TRUE)
            return expr.test(FALSE) if domain.is_disjoint(holds) else node
        return expr.choice(*node.operands) if isinstance(node, Choice) else node

    guard = statement.guard and expr.rewrite(statement.guard, change)
    is_always = isinstance(guard, Test) and guard.condition == TRUE
    value = expr.rewrite(statement.value, change)
    decided = replace(statement, value=value, guard=None if is_always else guard)
    return decided.moved(
        lambda access: replace(
            access, subscripts=tuple(_chosen(sets, domain, each) for each in access.subscripts)
        )
    )


def _chosen(sets: Sets, domain: isl.Set, value: Poly) -> Poly:
    """Resolves such choices in a subscript, as in `i < 0 ? i + n : i` for a counter from 0."""

    def resolved(atom: Atom) -> Poly:
        if isinstance(atom, Select) and not atom.is_invariant and atom.condition.is_affine:
            sides = ((atom.left, atom.condition), (atom.right, ~atom.condition))
            parts = [(side, domain.intersect(sets.where(when))) for side, when in sides]
            taken = [_chosen(sets, part, side) for side, part in parts if not part.is_empty()]
            if taken:
                return algebra.select(atom.condition, taken[0], taken[-1])
        return algebra.atom(atom)

    if not any(isinstance(atom, Select) for monomial in value.terms for atom in monomial):
        return value
    return algebra.total(
        algebra.product([factor, *map(resolved, monomial)])
        for monomial, factor in value.terms.items()
    )


def _is_read_of(value: Expr, access: Access) -> bool:
    return isinstance(value, Read) and value.access.same_value(access)


def _without_copies(statement: Statement) -> Statement | None:
    """`s = test ? s : e` becomes `s = e` where the test fails, for a scalar."""
    target, value = statement.target, statement.value
    if target.subscripts:
        return statement
    if isinstance(value, Choice) and isinstance(test := value.operands[0], Test):
        _, one, other = value.operands
        for copy, rest, when in ((one, other, ~test.condition), (other, one, test.condition)):
            if _is_read_of(copy, target):
                domain = statement.domain.intersect(statement.sets.where(when)).coalesce()
                if domain.n_basic_set() <= statement.domain.n_basic_set():
                    return _without_copies(replace(statement, domain=domain, value=rest))
    return None if _is_read_of(value, target) else statement


def _folded(statements: list[Statement], name: str) -> list[Statement] | None:
    """`s = C[i]; for (...) s += e; C[i] = s` becomes `for (...) C[i] += e` again."""
    users = [each for each in statements if name in each.arrays]
    if len(users) < 3 or users[0].target.array != name:
        return None
    first, *updates, last = users
    cell = last.target
    start, end = statements.index(first), statements.index(last)
    if last.guard or not cell.subscripts or not _is_read_of(last.value, first.target):
        return None
    if not _starts_from(cell, first, statements[:start]) or first.depth != last.depth:
        return None
    if any(cell.array in each.arrays for each in statements[start + 1 : end]):
        return None
    if any(each.shared_depth(last) < last.depth for each in users):
        return None
    stored = first.domain.intersect(last.domain)
    if not last.domain.is_subset(stored) or not all(e.domain.is_subset(stored) for e in updates):
        return None
    return [
        each.moved(lambda access: cell if access.array == name else access)
        for each in statements
        if each not in (first, last)
    ]


def _starts_from(cell: Access, first: Statement, earlier: list[Statement]) -> bool:
    """Whether a statement gives a scalar the value that a cell holds."""
    if _is_read_of(first.value, cell):
        return True
    store = next((each for each in reversed(earlier) if each.target.array == cell.array), None)
    if store is None or store.guard or not store.target.same_value(cell):
        return False
    return (
        isinstance(first.value, Constant)
        and repr(first.value) == repr(store.value)
        and store.depth == first.depth == store.shared_depth(first)
        and first.domain.is_subset(store.domain)
    )


def _without_dead_writes(statements: list[Statement], name: str) -> list[Statement]:
    """A scalar that is read only after a loop needs only the loop's last assignment."""
    readers = [each for each in statements if name in expr.arrays(each.value, each.guard)]
    writers = [each for each in statements if each.target.array == name]
    if not readers:
        return [each for each in statements if each not in writers]
    changed: dict[Statement, Statement] = {}
    for writer in writers:
        sets, domain = writer.sets, writer.domain
        shared = max(writer.shared_depth(each) for each in readers)
        if shared < writer.depth:
            unseen = writer.iterators[shared:]
            last = sets.optimum(sets.lift(domain, "", unseen), isl.Set.lexmax)
            domain = sets.flatten(last, unseen)
        elif len(writers) == 1 and all(_follows(each, writer, statements) for each in readers):
            domain = domain.intersect(sets.union(each.domain for each in readers))
        if writer.depth and domain is not writer.domain and not writer.domain.is_subset(domain):
            *outer, inner = writer.iterators
            if sets.is_determined(domain := domain.coalesce(), var(inner), outer):
                changed[writer] = replace(writer, domain=domain)
    return [changed.get(each, each) for each in statements]


def _follows(reader: Statement, writer: Statement, statements: list[Statement]) -> bool:
    """Whether a read sees the write of its own iteration."""
    return (
        reader.depth == writer.depth == reader.shared_depth(writer)
        and statements.index(writer) < statements.index(reader)
        and reader.domain.is_subset(writer.domain)
    )
