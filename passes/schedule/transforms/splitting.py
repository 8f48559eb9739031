"""Splits a statement's instances around the few that write what all the others read.

In `d[i][j] = min(d[i][j], d[i][k] + d[k][j])`, every cell depends on row k and column k, which are
written midway. The parts before, on and after them are each parallel.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly
from passes.model.scop import Scop, Statement, affine
from passes.schedule.dependences import Dependences
from passes.schedule.transforms import rewriting

_MOST_CUTS = 2


def split(scop: Scop, found: Dependences, name: str) -> Scop | None:
    sets, statement = scop.sets, scop.statement(name)
    cuts: dict[Poly, None] = {}
    for use in affine(statement.reads):
        if use.access.array == statement.target.array:
            pairs = zip(statement.target.subscripts, use.access.subscripts, strict=True)
            gaps = [written - read for written, read in pairs if written != read]
            if len(gaps) == 1 and not gaps[0].is_invariant and -gaps[0] not in cuts:
                sides = (gaps[0] <= 0, gaps[0] >= 0)
                if not any(sets.implies(statement.domain, side) for side in sides):
                    cuts[gaps[0]] = None
    if not 0 < len(cuts) <= _MOST_CUTS:
        return None
    pieces: list[Statement] = []
    for sides_taken in itertools.product(*((gap < 0, gap.equals(0), gap > 0) for gap in cuts)):
        domain = statement.domain.intersect(sets.where(algebra.all_of(sides_taken)))
        if not domain.is_empty():
            pieces.append(replace(statement, name=f"{name}_{len(pieces)}", domain=domain))
    return rewriting.rebuilt(scop, [*(s for s in scop.statements if s is not statement), *pieces])
