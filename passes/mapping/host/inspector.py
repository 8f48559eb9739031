"""The host's loops that run a region's inspections."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import islpy as isl

from passes.algebra.poly import Poly, var
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Work
from passes.mapping.looptree import Assign, Body, For, If, Let, Node
from passes.model.expr import Access, constant
from passes.model.inspection import Inspection
from passes.model.scop import Scop


@dataclass(frozen=True, eq=False)
class Inspect(Node):
    """Evaluates an inspection's probes, for the present values of its iterators."""

    inspection: Inspection


@dataclass(frozen=True, eq=False)
class Inspector:
    loops: Mapping[Inspection, Body]
    guesses: Mapping[str, Poly]
    """What to assume of a finding until the inspector has run. Without one, it is zero."""


def inspector(scop: Scop, guesses: Mapping[str, Poly], runs: isl.Set) -> Inspector | None:
    loops = {each: _loops(scop, each, runs) for each in scop.inspections}
    return Inspector(loops, guesses) if loops else None


def _loops(scop: Scop, inspection: Inspection, runs: isl.Set) -> Body:
    """The probes stay as they are, and a dummy store tells where each instance is."""
    names = inspection.iterators
    point = tuple(map(var, names))
    dummy = Access("", point, "i64", 8)
    work = Work(
        inspection.name, inspection.domain, names, point, dummy, constant("i64", 0), None, scop.sets
    )

    def placed(body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            if isinstance(node, Assign):
                result += [*map(Let, names, node.target.subscripts), Inspect(inspection)]
            elif isinstance(node, If):
                result.append(If(node.condition, placed(node.body), placed(node.otherwise)))
            else:
                assert isinstance(node, For)
                result.append(replace(node, body=placed(node.body)))
        return tuple(result)

    return placed(tuple(program([work], runs)))
