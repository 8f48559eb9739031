"""What the transformations that add statements to a model have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from passes.model.scop import Array, Scop, Statement

_ROOM = 32


def with_room(scop: Scop) -> Scop:
    """Spreads out the statements' positions, so that new ones fit between any two."""
    spread = (
        replace(s, position=tuple((n + 1) * _ROOM for n in s.position)) for s in scop.statements
    )
    return replace(scop, statements=tuple(spread))


def rebuilt(scop: Scop, statements: Iterable[Statement], arrays: Iterable[Array] = ()) -> Scop:
    """The model with other statements, in source order and with small positions again."""
    ordered = sorted(statements, key=lambda each: each.position)
    ranks = {n: rank for rank, n in enumerate(sorted({n for s in ordered for n in s.position}))}
    return replace(
        scop,
        statements=tuple(replace(s, position=tuple(ranks[n] for n in s.position)) for s in ordered),
        arrays={**scop.arrays, **{array.name: array for array in arrays}},
    )


def temporary(model: Array, name: str, cell: int) -> Array:
    return Array(name, model.label, None, cell, is_local=True)
