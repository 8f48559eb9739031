"""The loops of one thread, from isl's AST generator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import islpy as isl

from passes.algebra.poly import Poly, var
from passes.algebra.sets import Sets
from passes.mapping.kernel.task import Work
from passes.mapping.looptree import For, If, Node, walk
from passes.model.expr import Placement, in_place

_Kind: Any = isl.ast_node_type  # islpy's stubs lack some of its members


def program(
    works: Sequence[Work], known: isl.Set, place: Placement = in_place, unroll: int | None = None
) -> list[Node]:
    """Runs the instances in order, testing whatever the flat set `known` does not settle."""
    if not works:
        return []
    sets = works[0].sets
    times = _telling_times(works)
    orders = (sets.relation(each.domain, each.name, each.loops, "", times[each]) for each in works)
    order = reduce(isl.UnionMap.union, map(isl.UnionMap.from_map, orders))
    build = isl.AstBuild.from_context(known).set_options(_unshifted(sets, len(times[works[0]])))
    root = build.node_from_schedule_map(order)
    by_name = {work.name: work for work in works}

    def convert(node: isl.AstNode) -> list[Node]:
        if node.get_type() == _Kind.block:
            children = node.block_get_children()
            return [each for n in range(len(children)) for each in convert(children.get_at(n))]
        if node.get_type() == _Kind.if_:
            otherwise = convert(node.if_get_else()) if node.if_has_else() else []
            condition = sets.condition_from_ast(node.if_get_cond())
            return [If(condition, tuple(convert(node.if_get_then())), tuple(otherwise))]
        if node.get_type() == _Kind.for_:
            name, first = (
                node.for_get_iterator().get_id().get_name(),
                sets.from_ast(node.for_get_init()),
            )
            condition = var(name) <= first
            if not node.for_is_degenerate():
                condition = sets.condition_from_ast(node.for_get_cond())
            body = tuple(convert(node.for_get_body()))
            is_innermost = not any(isinstance(each, For) for each in walk(body))
            step = sets.from_ast(node.for_get_inc())
            return [For(name, first, condition, step, body, unroll if is_innermost else None)]
        call = node.user_get_expr()
        work = by_name[call.get_op_arg(0).get_id().get_name()]
        values = {name: sets.from_ast(call.get_op_arg(n + 1)) for n, name in enumerate(work.loops)}
        return [work.instance(values, place)]

    return convert(root)


def _telling_times(works: Sequence[Work]) -> dict[Work, list[Poly]]:
    """Drops the dimensions of time that order nothing, since each one costs isl a pass."""
    loops = {name for work in works for name in work.loops}
    axes = [
        axis
        for axis, value in enumerate(works[0].time)
        if not loops.isdisjoint(value.names) or any(work.time[axis] != value for work in works)
    ]
    return {work: [work.time[axis] for axis in axes] for work in works}


def _unshifted(sets: Sets, depth: int) -> isl.UnionMap:
    """Keeps isl from shifting statements against each other to give their loop a stride.

    It compares each with one chosen statement, and so reorders the others wherever that one does
    not run. It leaves alone a loop that any option mentions, even one without a meaning.
    """
    time = ", ".join(f"c{level}" for level in range(depth))
    return isl.UnionMap.read_from_str(sets.context, f"{{ [{time}] -> unshifted[{time}] }}")
