"""The accesses of a free-form body: the array of each, and its offset as a polynomial.

The variables of such a polynomial are those of the axes, and *leaves*: the values of the body that
are no sums or products of others.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from passes.algebra.poly import Poly, poly, var
from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.layout import scalar_bytes
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.expr import Uniform
from passes.model.freeform import Pointee
from passes.rejection import Reason, Rejection
from passes.scop.affine import blame
from passes.scop.affine.integer import Integer
from passes.scop.affine.integers import RING
from passes.scop.analysis import Analysis, Part, memoised
from passes.scop.freeform.grid import Grid, is_linear

_MOST_TERMS = 12


@dataclass(frozen=True, eq=False)
class Site:
    """A load, a store, or one side of a `memset` or a `memcpy`."""

    instruction: Instruction
    block: Block
    pointer: Value
    base: str
    type: str | None
    """None for a block operation."""
    is_write: bool


class Origins(Part):
    """Finds the parameter that each pointer is an offset from."""

    def sites(self, blocks: Collection[Block]) -> list[Site]:
        """Returns the accesses in order, without the loads that the host makes beforehand."""
        return [
            Site(each, block, pointer, self.base(pointer, each), type_, is_write)
            for block in blocks
            for each in block.instructions
            for pointer, type_, is_write in self._accesses(each)
        ]

    def _accesses(self, each: Instruction) -> Iterator[tuple[Value, str | None, bool]]:
        if each.opcode == "load" and not self.analysis.uniforms.of(each.result):
            yield each.operands[0], each.parts.type, False
        elif each.opcode == "store":
            yield each.operands[1], each.operands[0].type, True
        elif kind := memory_intrinsic(each):
            if kind != "memset":
                yield each.operands[1], None, False
            yield each.operands[0], None, True

    def base(self, pointer: Value, user: Instruction) -> str:
        found = {self._base_of_source(each, user) for each in self._sources(pointer)}
        if len(found) != 1:
            raise Rejection(Reason.VariantBase, user, blame.cause(self.analysis, [pointer]))
        return found.pop()

    def _sources(self, pointer: Value) -> list[Value]:
        """Returns the pointers from which offsets and choices lead to one."""
        found, pending, seen = [], [pointer], {pointer}
        while pending:
            source = self.analysis.inside(value := pending.pop())
            inputs: tuple[Value, ...] = ()
            if source and source.opcode in ("getelementptr", "freeze"):
                inputs = source.operands[:1]
            elif source and source.opcode in ("phi", "select"):
                is_fixed = self.analysis.uniforms.of(value) is not None
                inputs = () if is_fixed else source.operands[source.opcode == "select" :]
            found += [] if inputs else [value]
            pending += [each for each in inputs if each not in seen]
            seen.update(inputs)
        return found

    def _base_of_source(self, pointer: Value, user: Instruction) -> str:
        source, uniforms = self.analysis.inside(pointer), self.analysis.uniforms
        if uniforms.of(pointer):
            if (address := self.analysis.integers.of(pointer)) and address.base:
                return address.base
        elif source and source.opcode == "load" and not self._leads_to_itself(source):
            table = self.base(source.operands[0], user)
            definition = Pointee("ptr", (Uniform("ptr", (), table),))
            key = "pointee", table, self._member(source.operands[0])
            label = f"{uniforms.parameters[table].label}[...]"
            return uniforms.parameter(key, "ptr", definition, label).text
        raise Rejection(Reason.VariantBase, user, blame.cause(self.analysis, [pointer]))

    @memoised
    def _leads_to_itself(self, load: Instruction) -> bool:
        """Says whether a load follows a linked list."""
        pending, seen = [load], set[Instruction]()
        while pending:
            for each in map(self.analysis.inside, self._sources(pending.pop().operands[0])):
                if each and each.opcode == "load" and each not in seen:
                    seen.add(each)
                    pending.append(each)
        return load in seen

    def _member(self, pointer: Value) -> int:
        """Returns the offset of the struct member that a pointer names, or 0."""
        gep = self.analysis.inside(pointer)
        if gep is None or gep.opcode != "getelementptr":
            return 0
        return sum(each[1] for each in self.analysis.integers.steps(gep) if each)


class Forms(Part):
    """An integer's form is exactly its signed value, or for 64 bits is congruent to that."""

    def __init__(
        self, analysis: Analysis, grid: Grid, origins: Origins, sites: Collection[Site]
    ) -> None:
        super().__init__(analysis)
        self._grid, self._origins = grid, origins
        self._sites = sites
        self.leaves: dict[str, Instruction] = {}
        self._names: dict[Hashable, str] = {}
        self._forms: dict[Value, Poly] = {}
        self._numbers: dict[Value, int] = {}
        self._keys: dict[Hashable, int] = {}

    def offset(self, site: Site) -> Poly:
        return self.of(site.pointer, site.block)

    def size(self, site: Site) -> Poly:
        if site.type:
            return poly(scalar_bytes(site.type))
        return self.of(site.instruction.operands[2], site.block)

    def base_of_leaf(self, leaf: Instruction) -> str:
        """A leaf that is a pointer stands for its distance from this parameter."""
        return self._origins.base(leaf.result, leaf)

    def of(self, value: Value, block: Block) -> Poly:
        """Returns the form of an integer that a block uses, or that of a pointer's offset."""
        if value.integer is not None:
            return poly(value.integer)
        source = self.analysis.inside(value)
        if source is None:
            fixed = self.analysis.integers.of(value)
            if fixed is None:
                raise Rejection(Reason.UnsupportedType, block.terminator, value.type)
            return self._exact(fixed, block)
        if value not in self._forms:
            found = self._of_instruction(source, self.analysis.block(source))
            is_small = found is not None and len(found.terms) <= _MOST_TERMS
            self._forms[value] = found if found is not None and is_small else self._leaf(source)
        return self._forms[value]

    def _exact(self, number: Integer, block: Block) -> Poly:
        number = number if number.bits == 64 else number.signed()
        self.analysis.assume(block, number.needs)
        return number.poly

    def _of_instruction(self, source: Instruction, block: Block) -> Poly | None:
        opcode, flags, operands = source.opcode, source.parts.flags, source.operands
        if counter := self._grid.counters.get(source):
            return counter.poly if counter.is_signed or counter.bits == 64 else None
        if opcode == "getelementptr":
            return self._of_address(source, block)
        if syntax.bits(source.parts.type) == 1 or any(each.type == "i1" for each in operands[:1]):
            return self._of_fixed(source, block)
        is_exact = source.parts.type == "i64" or "nsw" in flags
        if opcode == "sext" or (opcode == "zext" and "nneg" in flags):
            inner = self.of(operands[0], block)
            is_plain = inner.names.isdisjoint(self.leaves)
            return inner if is_plain else self._of_linear(source, block) or inner
        if opcode in RING and is_exact:
            return RING[opcode](*(self.of(each, block) for each in operands))
        if opcode == "shl" and is_exact and (count := operands[1].integer) in range(1, 31):
            return self.of(operands[0], block) * (1 << (count or 0))
        if opcode == "zext":
            return self._of_linear(source, block) or self._of_fixed(source, block)
        return self._of_fixed(source, block)

    def _of_fixed(self, source: Instruction, block: Block) -> Poly | None:
        if not self.analysis.uniforms.of(source.result):
            return None
        number = self.analysis.integers.of(source.result)
        return self._exact(number, block) if number and number.poly.is_invariant else None

    def _of_linear(self, source: Instruction, block: Block) -> Poly | None:
        """Follows arithmetic that may wrap, where the guard can check that it does not."""
        number = self.analysis.integers.of(source.result)
        around = [each for each in self._grid.iterators if block in each.blocks]
        if number is None or not around:
            return None
        iterators = self._grid.iterators[around[-1]]
        if not is_linear(number.poly.substitute(iterators), len(self._grid.axes)):
            return None
        return self._exact(number, block).substitute(iterators)

    def _of_address(self, gep: Instruction, block: Block) -> Poly:
        total = self.of(gep.operands[0], block)
        for index, step in zip(gep.operands[1:], self.analysis.integers.steps(gep), strict=True):
            if step is None or not 1 < syntax.bits(index.type) <= 64:
                raise Rejection(Reason.Vectorised, gep)
            total += (self.of(index, block) * step[0] if step[0] else 0) + step[1]
        return total

    def _leaf(self, source: Instruction) -> Poly:
        key = self._number(source.result)
        if key not in self._names:
            self._names[key] = f"leaf{len(self._names)}"
        first = self.leaves.setdefault(name := self._names[key], source)
        block = self.analysis.block(source)
        if first is not source and block.instructions.index(source) < block.instructions.index(
            first
        ):
            self.leaves[name] = source
        return var(name)

    def _number(self, value: Value) -> Hashable:
        """Gives equal keys to the values of one block that are computed alike."""
        source = self.analysis.inside(value)
        if source is None or (uniform := self.analysis.uniforms.of(value)):
            return str(uniform) if source else value
        if value not in self._numbers:
            key: Hashable = value
            is_pure = self.analysis.operations.is_pure(source) or source.opcode == "getelementptr"
            if is_pure or source in self._unchanged_loads:
                own = source.opcode, source.parts.type, source.parts.detail
                inputs = map(self._number, source.operands)
                key = self.analysis.block(source), *own, *inputs
            self._numbers[value] = self._keys.setdefault(key, len(self._keys))
        return self._numbers[value]

    @cached_property
    def _unchanged_loads(self) -> set[Instruction]:
        written = {each.base for each in self._sites if each.is_write}
        return {each.instruction for each in self._sites if each.base not in written}
