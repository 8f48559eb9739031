"""Matrices that are reached through a table of row pointers: `a[i][j]` on a `double **`.

The model takes `a[i]` for `origin + pitch * i`. The host finds both from the first two rows that
the region uses, and the guard checks all the others.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from passes.algebra import poly as algebra
from passes.algebra.poly import Binary, Condition, Poly
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.model import expr
from passes.model.expr import Expr, Index, Op, Uniform
from passes.model.region import Table
from passes.model.scop import Assumption, HostLoad, Parameter, RowCheck, Scop, dependencies
from passes.rejection import Reason, Rejection
from passes.scop.affine import blame
from passes.scop.affine.integer import Integer
from passes.scop.analysis import Analysis, Part

_UNCHECKED = "a row is used that the program may not reach"
_DESCENDING = "rows lie in falling order"
_POINTER_BYTES = 8


def find_tables(analysis: Analysis) -> dict[Instruction, Table]:
    """The loads of row pointers from the tables that the region walks through."""
    loads = [
        (each, address)
        for block in analysis.region.blocks
        for each in block.instructions
        if each.opcode == "load" and each.parts.type == "ptr" and _unit(analysis, each)
        if (address := _entry(analysis, each))
        and not analysis.uniforms.slots.is_in_written_array(each)
    ]
    tables: dict[tuple[str | None, int], Table] = {}
    steps: dict[str | None, int] = {}
    for load, address in loads:
        # A table that is walked round and round holds buffers, which lie anywhere.
        atoms = algebra.atoms(address.poly)
        is_cyclic = any(isinstance(each, Binary) and each.kind == "mod" for each in atoms)
        if not address.poly.is_invariant and not is_cyclic:
            step = steps.setdefault(address.base, _step(analysis, load, address.poly))
            table = Table(step, address.poly.offset % step, _unit(analysis, load))
            tables.setdefault((address.base, table.first_byte), table)
    result = {}
    for load, address in loads:
        step = steps.get(address.base, 1)
        found = tables.get((address.base, address.poly.offset % step))
        is_known = analysis.integers.at(load.operands[0], analysis.block(load)) is not None
        if found and _is_entry(found, address.poly) and (is_known or step == _POINTER_BYTES):
            result[load] = found
    return result


def _is_entry(table: Table, offset: Poly) -> bool:
    return offset.is_affine and (offset - table.first_byte).content % table.step == 0


def _entry(analysis: Analysis, load: Instruction) -> Integer | None:
    """Where a load reads. An index that is not affine counts as 0."""
    block, pointer = analysis.block(load), load.operands[0]
    address = analysis.integers.at(pointer, block)
    gep = analysis.inside(pointer)
    if address is None and gep and gep.opcode == "getelementptr" and gep.parts.detail == "ptr":
        address = analysis.integers.at(gep.operands[0], block)
    return address if address and address.base and address.poly.is_affine else None


def _step(analysis: Analysis, load: Instruction, offset: Poly) -> int:
    """The size of a table's entries, even if the loop skips some."""
    gep = analysis.inside(load.operands[0])
    is_plain = gep is not None and gep.opcode == "getelementptr" and gep.parts.detail == "ptr"
    return math.gcd(offset.split()[0].content, _POINTER_BYTES * is_plain)


def _unit(analysis: Analysis, load: Instruction) -> int:
    """The least alignment of the accesses through a pointer. 0 if it has another use, or none."""
    alignments, pending, seen = [], [load], {load}
    while pending:
        pointer = pending.pop()
        for user in analysis.flow.users.get(pointer.name, ()):
            if user.opcode in ("getelementptr", "phi", "select") and user not in seen:
                seen.add(user)
                pending.append(user)
            elif user.opcode == "ptrtoint":
                return 0
            elif user.opcode in ("load", "store") and user.operands[-1] == pointer.result:
                alignments.append(int(user.parts.options.get("align", 1)))
            elif user.opcode == "call" and user.parts.detail.startswith("@llvm.mem"):
                alignments.append(_POINTER_BYTES // 2)
    return min([*alignments, _POINTER_BYTES]) if alignments else 0


@dataclass
class _Matrix:
    table: Table
    base: str
    """The parameter that points to the table."""
    origin: str
    pitch: str
    """It counts in the table's units."""
    reached: dict[tuple[Block, Poly], None] = field(default_factory=dict)
    """The ends of the range of rows that a lookup in a block may use."""


class Rows(Part):
    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self._matrices: dict[Table, _Matrix] = {}
        self._assumptions: list[Assumption] = []

    def is_origin(self, base: str) -> bool:
        return any(each.origin == base for each in self._matrices.values())

    def _matrix(self, load: Instruction) -> _Matrix:
        table, uniforms = self.region.tables[load], self.analysis.uniforms
        address = _entry(self.analysis, load)
        if address is None or address.base is None:
            raise self._rejection(load)
        if table not in self._matrices:
            label = uniforms.parameters[address.base].label
            # Their definitions follow in `completed`, when the range of rows is known.
            origin = uniforms.parameter((table, 0), "ptr", expr.constant("ptr", 0), label)
            pitch = uniforms.parameter((table, 1), "i64", expr.constant("i64", 0), "pitch")
            self._matrices[table] = _Matrix(table, address.base, origin.text, pitch.text)
        if self._matrices[table].base != address.base or not _is_entry(table, address.poly):
            raise self._rejection(load)
        return self._matrices[table]

    def _rejection(self, load: Instruction) -> Rejection:
        table = blame.array(self.analysis, load.operands[0])
        return Rejection(Reason.VariantBase, load, f"data read from {table}")

    def _pitch(self, matrix: _Matrix) -> Poly:
        return algebra.param(matrix.pitch) * matrix.table.unit

    def _row(self, load: Instruction) -> Integer | None:
        address = self.analysis.integers.at(load.operands[0], self.analysis.block(load))
        table = self._matrix(load).table
        return address and replace(address, poly=(address.poly - table.first_byte) // table.step)

    def pointer(self, load: Instruction) -> Integer | None:
        """What a load from a table gives, if the number of its row is affine."""
        row, matrix = self._row(load), self._matrix(load)
        return row and replace(row, poly=row.poly * self._pitch(matrix), base=matrix.origin)

    def looked_up(self, load: Instruction, entry: Expr) -> tuple[str, Expr]:
        """The same for any row, as a base and an offset. `entry` is the offset into the table."""
        matrix = self._matrix(load)
        start = Op("i64", (entry, expr.constant("i64", matrix.table.first_byte)), "sub")
        row = Op("i64", (start, expr.constant("i64", matrix.table.step)), "sdiv")
        return matrix.origin, Op("i64", (row, Index("i64", (), self._pitch(matrix))), "mul")

    def span(self, load: Instruction, block: Block, entries: Sequence[Poly]) -> list[Poly]:
        """The least and greatest offsets from the origin, for such offsets into the table."""
        matrix = self._matrix(load)
        rows = [each // matrix.table.step for each in entries]
        matrix.reached.update(dict.fromkeys((block, each) for each in rows))
        self._assumptions.append(Assumption(_DESCENDING, self._pitch(matrix) >= 0))
        return [each * self._pitch(matrix) for each in rows]

    def note_needs(self) -> None:
        for load in self.region.tables:
            if row := self._row(load):
                self.analysis.assume(self.analysis.block(load), row.needs)

    def completed(self, scop: Scop) -> Scop:
        """Defines each origin and pitch, after all that does not depend on them."""
        late = {name for each in self._matrices.values() for name in (each.origin, each.pitch)}
        early, dependent = {}, {}
        for name, parameter in scop.parameters.items():
            if not late.isdisjoint(dependencies(parameter)):
                late.add(name)
                dependent[name] = parameter
            elif name not in late:
                early[name] = parameter
        is_exact = algebra.all_of(
            each.condition for each in scop.assumptions if late.isdisjoint(each.condition.names)
        )
        checks = []
        for matrix in self._matrices.values():
            check = self._check(matrix)
            names = check.start.names | check.count.names | {check.table}
            if names & late or any(isinstance(e.definition, HostLoad) for e in dependent.values()):
                raise self._rejection(self._loads(matrix)[0])
            early |= {each.name: each for each in self._definitions(matrix, check, is_exact)}
            checks.append(check)
        pitches = {each.origin: self._pitch(each) for each in self._matrices.values()}
        return replace(
            scop,
            parameters=early | dependent,
            arrays={
                name: replace(each, pitch=pitches.get(each.base or ""))
                for name, each in scop.arrays.items()
            },
            assumptions=(*scop.assumptions, *dict.fromkeys(self._assumptions)),
            row_checks=tuple(checks),
        )

    def _loads(self, matrix: _Matrix) -> list[Instruction]:
        return [load for load, table in self.region.tables.items() if table is matrix.table]

    def _check(self, matrix: _Matrix) -> RowCheck:
        """The host may read the table only where the program is sure to."""
        control, table = self.analysis.control, matrix.table
        rows = {load: row.poly for load in self._loads(matrix) if (row := self._row(load))}
        uses = [(self.analysis.block(load), row) for load, row in rows.items()]
        certain = [(block, row) for block, row in uses if not control.predicate(block)]
        if not certain or not all(row.is_affine for _, row in matrix.reached):
            raise self._rejection(self._loads(matrix)[0])
        first, last, exists = self._extent(certain)
        if len(certain) < len(uses) or matrix.reached:
            low, high, is_used = self._extent([*uses, *matrix.reached])
            is_covered = exists & (low >= first) & (high <= last)
            self._assumptions.append(Assumption(_UNCHECKED, ~is_used | is_covered))
        return RowCheck(
            matrix.base,
            first * table.step + table.first_byte,
            table.step,
            algebra.select(exists, last - first + 1, 0),
            f"first_{matrix.origin}",
            self._pitch(matrix),
        )

    def _extent(self, uses: Sequence[tuple[Block, Poly]]) -> tuple[Poly, Poly, Condition]:
        sets, domain = self.sets, self.analysis.control.domain
        rows = sets.outer_values((domain(block), row) for block, row in uses)
        return *sets.extremes(rows), sets.condition(rows.params())

    def _definitions(
        self, matrix: _Matrix, check: RowCheck, is_exact: Condition
    ) -> Iterator[Parameter]:
        label, table = self.analysis.uniforms.parameters[matrix.origin].label, matrix.table
        first, second = (Uniform("ptr", (), n) for n in (check.first, f"second_{matrix.origin}"))
        apart = algebra.select(check.count > 1, table.step, 0)
        for row, offset in ((first, check.start), (second, check.start + apart)):
            load = HostLoad(matrix.base, offset, 1, is_exact & (check.count > 0))
            yield Parameter(row.text, "ptr", load, label)
        gap = Op("i64", tuple(Op("i64", (each,), "ptrtoint") for each in (second, first)), "sub")
        pitch = Op("i64", (gap, expr.constant("i64", table.unit)), "sdiv")
        yield Parameter(matrix.pitch, "i64", pitch, "pitch")
        above = Index("i64", (), -((check.start - table.first_byte) // table.step) * check.pitch)
        yield Parameter(matrix.origin, "ptr", Op("ptr", (first, above), "getelementptr"), label)
