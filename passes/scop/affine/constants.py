"""Loads from small constant tables of integers, such as the offsets of a cell's neighbours."""

from __future__ import annotations

from dataclasses import dataclass

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly
from passes.ir import syntax
from passes.ir.analysis import escapes, linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.layout import Layout, scalar_bytes
from passes.ir.variables import variable
from passes.model.expr import Outside
from passes.scop.analysis import Analysis

_PLAIN_WORDS = frozenset(["private", "internal", "dso_local", "unnamed_addr", "local_unnamed_addr"])
_LONGEST_TEXT = 4096


@dataclass(frozen=True)
class Entries:
    """What a load may give, by its byte offset."""

    values: dict[int, int]
    offset: Poly

    def chosen(self) -> Poly:
        """The value as a choice among the few different ones."""
        *others, last = sorted(set(self.values.values()))
        result = poly(last)
        for value in others:
            places = (self.offset.equals(at) for at, each in self.values.items() if each == value)
            result = algebra.select(algebra.any_of(places), value, result)
        return result


def entries(analysis: Analysis, load: Instruction) -> Entries | None:
    if syntax.bits(load.parts.type) not in (16, 32, 64):
        return None
    address = analysis.integers.at(load.operands[0], analysis.block(load))
    origin = (
        analysis.uniforms.parameters[address.base].definition if address and address.base else None
    )
    if address is None or not isinstance(origin, Outside) or not address.poly.is_affine:
        return None
    module = analysis.region.module
    table = variable(module, _copied_from(analysis.flow, module.layout, origin.text))
    if table is None or table.kind != "constant" or not _PLAIN_WORDS.issuperset(table.words):
        return None
    is_known = len(table.text) < _LONGEST_TEXT and not linkage.is_replaceable(module, table.text)
    is_array = is_known and table.rest.startswith("[")
    values = _flattened(module.layout, table.fields[0], load.parts.type) if is_array else None
    size, (varying, fixed) = scalar_bytes(load.parts.type), address.poly.split()
    if not values or address.poly.content % size:
        return None
    step = varying.content if fixed.constant is not None and varying != 0 else size
    found = {n * size: v for n, v in enumerate(values) if (n * size - fixed.offset) % step == 0}
    analysis.assume(analysis.block(load), address.needs)
    return Entries(found, address.poly) if found else None


def _flattened(layout: Layout, words: list[str], type_: str) -> list[int] | None:
    """The integers of `type constant`, an array of any number of dimensions."""
    own, text = words[0], words[-1]
    if own == type_ and text.removeprefix("-").isdigit():
        return [int(text)]
    if text == "zeroinitializer":
        return [0] * (layout.size(own) // scalar_bytes(type_))
    if own[0] != "[" or text[0] != "[":
        return None
    rows = [_flattened(layout, each, type_) for each in syntax.fields(text[1:-1])]
    return None if None in rows else [value for row in rows for value in row or ()]


def _copied_from(flow: ControlFlow, layout: Layout, name: str) -> str:
    """The constant that initialises a local array which is only read. Otherwise the name itself."""
    array = flow.definitions.get(name)
    if array is None or array.opcode != "alloca" or array.operands:
        return name
    sources = []
    for user, pointer in escapes.uses(flow, name):
        if pointer == name and memory_intrinsic(user) == "memcpy":
            is_whole = user.operands[2].integer == layout.size(array.parts.detail)
            sources.append(user.operands[1].text if is_whole else name)
        elif user.opcode != "load":
            return name
    return sources[0] if len(sources) == 1 else name
