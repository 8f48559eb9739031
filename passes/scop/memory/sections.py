"""Treats the sections of one array as arrays of their own.

    for (i < n) work[fine + 2*i] += work[coarse + i];

Nothing in the loop says how far apart the two sections are, so as one array they may depend on
each other. As two arrays they do not, and the guard checks that they do not overlap.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from passes.algebra.poly import Poly
from passes.model.expr import Access, moving
from passes.model.scop import Array, Scop, Statement, Use
from passes.model.strides import parametric_strides

_MOST_SECTIONS = 12

_Section = Sequence[tuple[Statement, Use]]


def has_sections(scop: Scop) -> bool:
    """Says whether any array that the model writes can be split."""
    return any(len(_sections(scop, scop.arrays[name])) > 1 for name in scop.written)


def split_sections(scop: Scop, array: Array) -> tuple[Scop, list[Array]]:
    """Moves the uses of each section to a new array with the same base, and returns the arrays."""
    sections = _sections(scop, array) if array.name in scop.written else []
    if len(sections) <= 1:
        return scop, [array]
    arrays = [replace(array, name=f"s{n}{array.name}") for n in range(len(sections))]
    moves: dict[Statement, dict[Access, Access]] = {}
    for own, section in zip(arrays, sections, strict=True):
        for statement, use in section:
            moves.setdefault(statement, {})[use.access] = replace(use.access, array=own.name)
    statements = (each.moved(moving(moves.get(each, {}))) for each in scop.statements)
    return replace(scop, statements=tuple(statements)), arrays


def _sections(scop: Scop, array: Array) -> list[_Section]:
    """Groups uses by their strides, and by the parameters in their offsets that bound no loop."""
    if not array.base or array.is_local or scop.region.tables or not scop.is_affine(array.name):
        return []
    sets, pairs = scop.sets, list(scop.uses_of(array.name))
    if len({array.offset(use.access) for _, use in pairs}) <= 1:
        return []
    domains = {statement: statement.domain for statement, _ in pairs}.values()
    bounding = {
        n for each in domains for name in sets.names(each) for n in sets.meaning(name).names
    }
    found: dict[Hashable, list[tuple[Statement, Use]]] = {}
    for statement, use in pairs:
        offset = array.offset(use.access)
        strides = parametric_strides([offset])
        known = bounding.union(*(each.names for each in strides))
        terms = offset.split()[1].terms.items()
        start = Poly({m: f for m, f in terms if any(not each.names <= known for each in m)})
        found.setdefault((*strides, start), []).append((statement, use))
    return list(found.values()) if len(found) <= _MOST_SECTIONS else []
