"""The host's loops that run a region's inspections."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import islpy as isl

from passes.algebra.poly import Condition, Poly, var
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Work
from passes.mapping.looptree import Assign, Body, For, If, Let, Node
from passes.model.expr import Access, Expr, constant
from passes.model.extents import NOTHING
from passes.model.inspection import Inspection
from passes.model.scop import Scop
from passes.model.steps import Steps

FINDINGS = Access("findings", (), "i64", 8, NOTHING)
"""Where steps store what they have found."""


@dataclass(frozen=True, eq=False)
class Inspect(Node):
    """Evaluates an inspection's probes, for the present values of its iterators."""

    inspection: Inspection


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expr):
    """A call of the runtime or, with the type `ptr`, the address of a byte in a table."""

    name: str


@dataclass(frozen=True)
class Refusal:
    """A condition on the findings under which the kernels must not run."""

    violation: str
    condition: Condition


@dataclass(frozen=True, eq=False)
class Inspector:
    program: Mapping[Inspection, Body] | Steps
    """The loops of each statement's inspection, or the steps of a free-form nest's."""
    findings: tuple[str, ...]
    inputs: tuple[str, ...]
    """The arrays that it reads."""
    guesses: Mapping[str, Poly]
    """What to assume of a finding until the inspector has run. Without one, it is zero."""
    refusals: tuple[Refusal, ...] = ()
    tables: Mapping[str, int] = field(default_factory=dict)
    """The size of each array that the steps have for themselves. It starts as zeros."""
    is_cheap: bool = False
    """Whether it takes so little time that it may run before the call is weighed."""
    preferences: tuple[Refusal, ...] = ()
    """The refusals that count only if there are regions inside to take over."""


def inspector(scop: Scop, guesses: Mapping[str, Poly], runs: isl.Set) -> Inspector | None:
    if not scop.inspections:
        return None
    return Inspector(
        {each: _loops(scop, each, runs) for each in scop.inspections},
        tuple(scop.findings),
        tuple(sorted({name for each in scop.inspections for name in each.inputs})),
        guesses,
    )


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
