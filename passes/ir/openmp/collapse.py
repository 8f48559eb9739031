"""Turns the one loop of a `collapse` clause into a nest again.

    for (t < n*m) { i = t / m; j = t - t / m * m; ... }   becomes   for (i < n) for (j < m) ...

The counter is a number with several digits, whose radices are the trip counts. Each division,
remainder, product and difference that the front end emits selects some of those digits.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from passes.ir import blocks
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.edits import new_phi
from passes.ir.instruction import BINARY, Instruction
from passes.ir.metadata import place_of
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import calls
from passes.ir.syntax import Value, bits

_PURE = frozenset([*BINARY, "trunc", "zext", "sext", "icmp", "select"])
_LAST_IS_INCLUDED = {"sle": 1, "ule": 1, "slt": 0, "ult": 0}


@dataclass(frozen=True)
class _Product:
    """A constant times some factors, none of which is negative."""

    constant: int = 1
    factors: tuple[int, ...] = ()

    def __mul__(self, other: _Product) -> _Product:
        factors = tuple(sorted(self.factors + other.factors))
        return _Product(self.constant * other.constant, factors)

    def over(self, other: _Product) -> _Product | None:
        own, theirs = Counter(self.factors), Counter(other.factors)
        if self.constant % other.constant or theirs - own:
            return None
        return _Product(self.constant // other.constant, tuple(sorted((own - theirs).elements())))


_ONE = _Product()


@dataclass(frozen=True)
class _Digits:
    """The value `(counter % top - counter % bottom) / unit`."""

    top: _Product
    bottom: _Product
    unit: _Product


def restore_nest(module: Module, function: Function) -> bool:
    """Looks at the first loop of a function, and answers whether it has changed it."""
    flow = ControlFlow(function)
    if not flow.loops or len(flow.loops[0].latches) != 1 or not flow.preheader(flow.loops[0]):
        return False
    nest = _Nest(flow, flow.loops[0])
    if not nest.read():
        return False
    # Without `willreturn`, LLVM keeps the calls.
    harmless = module.attribute_group("nounwind memory(none)")
    calls.declare(module, f"declare void {calls.REQUIRE}(i1) {harmless}")
    nest.write()
    blocks.commit(function)
    return True


class _Nest:
    def __init__(self, flow: ControlFlow, loop: Loop) -> None:
        self._flow, self._loop = flow, loop
        self._numbers: dict[Hashable, int] = {}
        self._numbered: dict[Value, int] = {}
        self._factors: dict[int, Value] = {}
        """The first value with each number, which for the bound's factors is before the loop."""
        self._digits: dict[str, _Digits] = {}
        self._cuts: list[_Product] = []
        """From the number of all iterations down to one, the step of each loop of the nest."""
        self._is_signed = False

    # Reading.

    def _source(self, value: Value) -> Instruction | None:
        return self._flow.definitions.get(value.text)

    def _number(self, value: Value) -> int:
        """Values that are computed in the same way get the same number."""
        if value not in self._numbered:
            key: Hashable = value
            if (source := self._source(value)) and source.opcode in _PURE:
                operands = tuple(map(self._number, source.operands))
                key = source.opcode, source.parts.type, source.parts.detail, operands
            self._numbered[value] = self._numbers.setdefault(key, len(self._numbers))
        return self._numbered[value]

    def _shifted(self, value: Value) -> tuple[Value, int]:
        """Returns a value and the constant that is added to it."""
        source = self._source(value)
        if source and source.opcode == "select":
            first, second = map(self._shifted, source.operands[1:])
            if (self._number(first[0]), first[1]) == (self._number(second[0]), second[1]):
                return first
        if source and source.opcode in ("add", "sub") and source.operands[1].integer is not None:
            base, offset = self._shifted(source.operands[0])
            return base, offset + source.operands[1].integer * (1 if source.opcode == "add" else -1)
        return value, 0

    def _product(self, value: Value, flags: frozenset[str]) -> _Product:
        """Looks through the multiplications that have one of these promises not to wrap."""
        source = self._source(value)
        if (value.integer or 0) > 0:
            return _Product(value.integer or 1)
        if source and source.opcode == "mul" and flags & source.parts.flags:
            left, right = (self._product(each, flags) for each in source.operands)
            return left * right
        if source and source.opcode in ("sext", "zext"):
            return self._product(
                source.operands[0], flags & {"nsw"} if source.opcode == "sext" else flags
            )
        self._factors.setdefault(number := self._number(value), value)
        return _Product(1, (number,))

    def _factorised(self, value: Value) -> _Product:
        return self._product(value, frozenset(["nsw"] if self._is_signed else ["nsw", "nuw"]))

    def read(self) -> bool:
        flow, loop = self._flow, self._loop
        branch = loop.header.terminator
        test = (
            self._source(branch.operands[0]) if branch.opcode == "br" and branch.operands else None
        )
        if test is None or test.opcode != "icmp" or test.parts.detail not in _LAST_IS_INCLUDED:
            return False
        counter, self._is_signed = self._source(test.operands[0]), test.parts.detail[0] == "s"
        if counter is None or not self._is_plain(counter, test):
            return False
        bound, offset = self._shifted(test.operands[1])
        offset += _LAST_IS_INCLUDED[test.parts.detail]
        if bound.integer is not None:
            bound, offset = Value(bound.type, str(bound.integer + offset)), 0
        total = self._factorised(bound)
        sources = filter(None, map(self._source, self._factors.values()))
        if offset or any(flow.block_of[each] in loop.blocks for each in sources):
            return False
        if total.constant >> bits(bound.type) - 1:
            return False
        self._counter = counter
        self._digits[counter.name] = _Digits(total, _ONE, _ONE)
        self._cuts = [total, _ONE]
        for each, block in flow.block_of.items():
            if block in loop.blocks and each.opcode in BINARY and (found := self._select(each)):
                self._digits[each.name] = found
        return len(self._cuts) > 2

    def _is_plain(self, counter: Instruction, test: Instruction) -> bool:
        """Says whether the loop counts from zero by ones, and its header does nothing else."""
        flow, loop, header = self._flow, self._loop, self._loop.header
        preheader = flow.preheader(loop)
        if counter not in header.phis or preheader is None:
            return False
        if loop.exits != [(header, flow.by_label[header.terminator.targets[1]])]:
            return False
        if len(flow.predecessors[loop.exits[0][1]]) != 1:
            return False
        own = [each for each in header.instructions[:-1] if each is counter or each.opcode != "phi"]
        users = (user for each in own for user in flow.users.get(each.name, ()))
        return (
            counter.incoming[preheader.label].integer == 0
            and self._shifted(counter.incoming[loop.latches[0].label]) == (counter.result, 1)
            and all(each is counter or each.opcode in _PURE for each in own)
            and all(flow.block_of[user] in loop.blocks for user in users)
            and flow.users[test.name] == [header.terminator]
        )

    def _select(self, each: Instruction) -> _Digits | None:
        left, right = each.operands
        if each.opcode == "mul" and left.text not in self._digits:
            left, right = right, left
        own, other = self._digits.get(left.text), self._digits.get(right.text)
        if own is None or each.opcode not in ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem"):
            return other if each.opcode == "add" and left.integer == 0 else None
        if each.opcode in ("add", "sub"):
            if other is None or other.unit != own.unit:
                return own if right.integer == 0 else None
            if each.opcode == "sub":
                is_head = own.top == other.top and other.bottom.over(own.bottom)
                return _Digits(other.bottom, own.bottom, own.unit) if is_head else None
            high, low = (own, other) if own.bottom == other.top else (other, own)
            return _Digits(high.top, low.bottom, own.unit) if high.bottom == low.top else None
        factor = self._factorised(right)
        if each.opcode == "mul":
            unit = own.unit.over(factor)
            return _Digits(own.top, own.bottom, unit) if unit else None
        cut = own.bottom * factor
        if own.unit != own.bottom or (each.opcode[0] == "s" and not self._is_signed):
            return None
        if not own.top.over(cut) or not self._add_cut(cut):
            return None
        return (
            _Digits(own.top, cut, cut)
            if "div" in each.opcode
            else _Digits(cut, own.bottom, own.unit)
        )

    def _add_cut(self, cut: _Product) -> bool:
        for position, (above, below) in enumerate(itertools.pairwise(self._cuts), 1):
            if cut not in self._cuts and above.over(cut) and cut.over(below):
                self._cuts.insert(position, cut)
        return cut in self._cuts

    # Writing.

    def write(self) -> None:
        flow, loop, function = self._flow, self._loop, self._flow.function
        header, preheader, type_ = loop.header, flow.preheader(loop), self._counter.parts.type
        assert preheader
        self._names = blocks.fresh_names(function, "nest")
        counts = self._counts(preheader)
        counters = [next(self._names) for _ in counts]
        carried = [each for each in header.phis if each is not self._counter]
        # For each loop of the nest, what its header calls the values that the loop carries.
        levels = [{phi.name: next(self._names) for phi in carried} for _ in counts[:-1]]
        levels.append({phi.name: phi.name for phi in carried})
        heads = [*(Block(next(self._names)) for _ in counts[:-1]), header]
        latches = [*(Block(next(self._names)) for _ in counts[:-1]), loop.latches[0]]
        body, exit_ = header.terminator.targets
        blocks.rename(blocks.outside(flow, loop), levels[0] | {header.label: heads[0].label})
        self._replace_digits(counters)
        rest = [each for each in header.instructions[:-1] if each.opcode != "phi"]
        place = place_of(header.terminator)
        for depth, (head, latch, name) in enumerate(zip(heads, latches, counters, strict=True)):
            before = (heads[depth - 1] if depth else preheader).label
            latch.instructions[-1:] = blocks.instructions(
                f"{name}.next = add nuw nsw {type_} {name}, 1",
                latch.terminator.text if head is header else f"br label {head.label}{place}",
            )
            code = [new_phi(name, type_, [(before, "0"), (latch.label, f"{name}.next")])]
            for phi in carried:
                first = levels[depth - 1][phi.name] if depth else phi.incoming[before].text
                later = (
                    phi.incoming[latch.label].text
                    if head is header
                    else levels[depth + 1][phi.name]
                )
                pairs = [(before, first), (latch.label, later)]
                code.append(new_phi(levels[depth][phi.name], phi.parts.type, pairs))
            inner = body if head is header else heads[depth + 1].label
            outer = latches[depth - 1].label if depth else exit_
            head.instructions = [
                *code,
                *([*self._whole(counters, counts), *rest] if head is header else ()),
                *blocks.instructions(
                    f"{name}.stays = icmp slt {type_} {name}, {counts[depth]}",
                    f"br i1 {name}.stays, label {inner}, label {outer}{place}",
                ),
            ]
        position = function.blocks.index(header)
        function.blocks[position:position] = [*heads[:-1], *latches[:-1]]

    def _counts(self, preheader: Block) -> list[str]:
        """Computes the trip count of each loop, and requires that no factor is negative."""
        type_, lines, counts, widened = self._counter.parts.type, [], [], {}
        for number in dict.fromkeys(self._cuts[0].factors):
            value, name = self._factors[number], next(self._names)
            lines += [
                f"{name}.fits = icmp sge {value}, 0",
                f"call void {calls.REQUIRE}(i1 {name}.fits)",
            ]
            if bits(value.type) < bits(type_):
                lines.append(f"{name} = sext {value} to {type_}")
            widened[number] = name if bits(value.type) < bits(type_) else value.text
        for above, below in itertools.pairwise(self._cuts):
            ratio = above.over(below)
            assert ratio
            factors = [widened[each] for each in ratio.factors]
            count, *others = factors if ratio.constant == 1 else [str(ratio.constant), *factors]
            for factor in others:
                name = next(self._names)
                lines.append(f"{name} = mul {type_} {count}, {factor}")
                lines += [
                    f"{name}.fits = icmp sge {type_} {name}, 0",
                    f"call void {calls.REQUIRE}(i1 {name}.fits)",
                ]
                count = name
            counts.append(count)
        preheader.instructions[-1:-1] = blocks.instructions(*lines)
        return counts

    def _replace_digits(self, counters: list[str]) -> None:
        single = {
            _Digits(above, below, below): name
            for (above, below), name in zip(itertools.pairwise(self._cuts), counters, strict=True)
        }
        type_ = self._counter.parts.type
        for block in self._loop.blocks:
            block.instructions = [
                Instruction(f"  {each.name} = add nsw {type_} {single[self._digits[each.name]]}, 0")
                if self._digits.get(each.name) in single
                else each
                for each in block.instructions
            ]

    def _whole(self, counters: list[str], counts: list[str]) -> list[Instruction]:
        """Computes the old counter, which is seldom needed any more."""
        type_, value, lines = self._counter.parts.type, counters[0], []
        for counter, count in zip(counters[1:], counts[1:], strict=True):
            name = self._counter.name if counter is counters[-1] else next(self._names)
            flags = "nsw" if self._is_signed else "nuw"
            lines.append(f"{counter}.before = mul {flags} {type_} {value}, {count}")
            lines.append(f"{name} = add {flags} {type_} {counter}.before, {counter}")
            value = name
        return blocks.instructions(*lines)
