"""Edits the functions that keep data on the device, as `passes.residency.placement` has decided."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from llvmlite import ir

from passes.codegen import types
from passes.codegen.host.announcements import Announcers
from passes.codegen.host.messages import MpiWrappers
from passes.codegen.types import I32, I64, IrValue
from passes.ir import signatures, syntax
from passes.ir.analysis import linkage
from passes.ir.analysis.mpi import MpiCall
from passes.ir.attributes import without, without_promises
from passes.ir.edits import Call, stored_elsewhere
from passes.ir.instruction import Instruction
from passes.ir.metadata import place_of, with_own_subprogram
from passes.ir.module import Function, Module
from passes.mapping.plan import Plan
from passes.model.scop import HostLoad
from passes.residency.boundary import Boundary, entry_of
from passes.residency.effects import Copy
from passes.residency.labels import EVERY
from passes.residency.placement import Placements
from passes.residency.touches import ANYTHING, MAY_FORK, Touch, Use

_Announcer = Callable[[int], IrValue]
_NOTHING = Touch(Use.READS, "null", ("0",))

_POINTER_PROMISES = frozenset(
    ["captures", "readonly", "readnone", "writeonly", "nofree", "initializes", "dead_on_return"]
)
"""The runtime keeps a helper's pointers, and may write through any of them later."""

_LONGEST_INLINED = 500
"""A helper of so few instructions is copied into its wrapper, since a second call would show."""

_MOST_INLINED_ANNOUNCEMENTS = 400
"""LLVM's time grows with the square of their number in a function that passes its residence on."""

_LINKAGE = frozenset(
    [
        *("private", "internal", "linkonce_odr", "weak_odr", "dso_local", "dso_preemptable"),
        *("hidden", "protected", "dllexport"),
    ]
)


def bases_on_host(plan: Plan) -> list[str]:
    """The parameters that point to the arrays which a region copies."""
    return [each.array.base or "" for each in plan.footprints if not each.array.is_on_device]


@dataclass(frozen=True)
class Residence:
    """How one function's code reaches its residence."""

    slot: str
    """Points to the PollyResidence pointer."""
    traced: str
    """An `i1` operand: whether the labels of the function's accesses hold."""
    exclusive: tuple[str, ...]
    """These are its `noalias` arguments, whose memory a call may change only if they escape."""
    announcers: Announcers
    labels: Mapping[str, int] = field(default_factory=dict)
    """In a region: those of the array behind each parameter, as far as any access names them."""
    loaded: Mapping[str, Touch | None] = field(default_factory=dict)
    """In a region: what its guard touches by a load through each parameter."""
    is_inlined: bool = True
    """Whether the announcements that are written as text test for a residence in place."""

    def announce(self, builder: ir.IRBuilder, start: IrValue, size: IrValue, use: Use) -> None:
        self._emit(builder, self.announcers.share, start, size, I32(int(use)))

    def announce_load(self, builder: ir.IRBuilder, base: str, start: IrValue, size: int) -> None:
        """A variable whose address went to the runtime could no longer live in a register."""
        touch = self.loaded[base]
        if touch and (touch.labels or self.traced != "true"):
            skip = "false" if touch.labels else self.traced
            arguments = start, I64(size), I32(int(Use.READS))
            self._emit(builder, self.announcers.share, *arguments, skip=skip)

    def label(self, builder: ir.IRBuilder, start: IrValue, size: IrValue, labels: int) -> None:
        self._emit(builder, self.announcers.label, start, size, I64(labels))

    def _emit(
        self, builder: ir.IRBuilder, announcer: _Announcer, *arguments: IrValue, skip: str = "false"
    ) -> None:
        slot, *exclusive = (types.spelled("ptr", each) for each in (self.slot, *self.exclusive))
        builder.call(
            announcer(len(exclusive)), [slot, types.spelled("i1", skip), *arguments, *exclusive]
        )

    def line(self, name: str, announcer: _Announcer, *arguments: str, skip: str = "false") -> str:
        """A call as text."""
        listed = [f"ptr {self.slot}", f"i1 {skip}", *arguments]
        listed += (f"ptr {each}" for each in self.exclusive)
        callee = announcer(len(self.exclusive)).get_reference()
        return (
            f"  {name} = call i1 {callee}({', '.join(listed)}){' noinline' * (not self.is_inlined)}"
        )

    def lines(self, touch: Touch, name: str) -> list[str]:
        """An announcement as text. `name` is free for values."""
        announcers, use, lines = self.announcers, f"i32 {int(touch.use)}", []
        if touch == MAY_FORK:
            return [self.line(name, announcers.share_labelled, f"i64 {touch.labels}", use)]
        if touch.deallocator:
            return self._free(touch, name)
        is_labelled = touch.is_wide and touch.labels != EVERY
        # With its labels, such an access needs no announcement, or only a narrower one.
        skip = self.traced if is_labelled or not touch.labels else "false"
        if skip != "true":
            size, *others = touch.factors or ["-1"]
            for number, factor in enumerate(others):
                lines.append(f"  {name}.{number} = mul i64 {size}, {factor}")
                size = f"{name}.{number}"
            start = f"ptr {touch.start or 'null'}"
            if touch.is_descriptor:
                lines.append(self.line(name, announcers.share_described, start, use, skip=skip))
            else:
                lines.append(
                    self.line(name, announcers.share, start, f"i64 {size}", use, skip=skip)
                )
        if is_labelled and touch.labels and skip != "false":
            labels = f"i64 {touch.labels}"
            lines.append(self.line(f"{name}.labelled", announcers.share_labelled, labels, use))
        return lines

    def _free(self, touch: Touch, name: str) -> list[str]:
        arguments = f"ptr {touch.start}", f"ptr {touch.deallocator}", f"i64 {name}.labels"
        skip = "false" if touch.labels else self.traced
        return [
            f"  {name}.labels = select i1 {self.traced}, i64 {touch.labels}, i64 {EVERY}",
            self.line(name, self.announcers.free, *arguments, skip=skip),
        ]


class Residences:
    def __init__(self, module: Module, additions: ir.Module, placements: Placements | None) -> None:
        self._module, self._found = module, placements
        self._placements = placements.functions if placements else {}
        text = str(module) if placements else ""
        suffixes = (f"resident{number or ''}" for number in itertools.count())
        self._suffix = next(each for each in suffixes if f".{each}" not in text)
        self._slot = f"%polly.{self._suffix}"
        self._announcers = Announcers(additions, self._slot[1:])
        self._wrappers = MpiWrappers(additions, self._slot[1:])
        touches = (t for p in self._placements.values() for ts in p.touches.values() for t in ts)
        named = (each.labels for each in touches if each.is_wide or each.deallocator)
        self._named = reduce(or_, (each for each in named if each != EVERY), 0)
        """The labels that any announcement names."""
        self._boundary = (placements and placements.boundary) or Boundary()
        if placements and placements.boundary:  # other files may name any
            self._named = EVERY
        self._escaped = placements.program.labels.of_call if placements else EVERY
        if self._escaped != EVERY and any(each.messages for each in self._placements.values()):
            self._named |= self._escaped

    def expect(self, touches: Iterable[Touch]) -> None:
        """Notes announcements beyond the placements', so that regions give arrays their labels."""
        self._named |= reduce(or_, (t.labels for t in touches if t.labels != EVERY), 0)

    def _traces(self, symbol: str) -> str:
        """Whether the function's own residence is traced, as an operand."""
        return "true" if self._found and symbol in self._found.traced else "false"

    def of(self, function: Function) -> Residence:
        exclusive = tuple(
            name
            for name, words in function.arguments.items()
            if "noalias" in words and syntax.leading_type(words) == "ptr"
        )
        is_helper = self._placements[function.symbol].is_helper
        traced = f"{self._slot}.traced" if is_helper else self._traces(function.symbol)
        return Residence(self._slot, traced, exclusive, self._announcers)

    def of_region(self, function: Function, plan: Plan) -> Residence | None:
        if self._found is None or function.symbol not in self._placements:
            return None
        labels = {
            base: self._found.program.labels.of_array(plan.scop, base) & self._named
            for base in bases_on_host(plan)
        }
        loads = (each.definition for each in plan.scop.parameters.values())
        bases = (each.base for each in loads if isinstance(each, HostLoad))
        loaded = {base: self._found.of_load(plan.scop, base) for base in bases}
        return replace(self.of(function), labels=labels, loaded=loaded)

    def _copy(self, instruction: Instruction, copy: Copy, at: Residence, name: str) -> list[str]:
        """Once the runtime has made a copy, the program's own has no effect."""
        target, size = f"ptr {copy.target}", f"i64 {copy.size}"
        if copy.source.type == "ptr":
            lines = [at.line(name, at.announcers.copy, target, str(copy.source), size)]
        else:
            cast = "bitcast" if copy.source.type == "i32" else "zext"
            lines = [f"  {name}.byte = {cast} {copy.source} to i32"]
            lines.append(at.line(name, at.announcers.fill, target, f"i32 {name}.byte", size))
        if labels := copy.labels & self._named:
            lines.append(
                at.line(f"{name}.label", at.announcers.label, target, size, f"i64 {labels}")
            )
        lines = [line + place_of(instruction) for line in lines]
        if copy.load:
            choice = f"  {name}.target = select i1 {name}, ptr {self._slot}.unused, {target}"
            return [*lines, choice, stored_elsewhere(instruction, f"{name}.target").text]
        call = Call.read(instruction.text, instruction.parts.detail)
        left = f"  {name}.left = select i1 {name}, i64 0, {size}"
        return [*lines, left, str(call.with_argument(2, f"i64 {name}.left"))]

    def _message(self, old: Instruction, known: MpiCall, at: Residence, name: str) -> list[str]:
        """A call of MPI goes through a wrapper."""
        call = Call.read(old.text, old.parts.detail).without_word("tail").without_attribute_group()
        own = (f"{each.type} {each.text}" for each in old.operands)
        added = [f"ptr {at.slot}", f"i64 {name}", *(f"ptr {each}" for each in at.exclusive)]
        wrapper = self._wrappers.of(old, known, len(at.exclusive)).get_reference()
        return [
            f"  {name} = select i1 {at.traced}, i64 {self._escaped}, i64 {EVERY}",
            str(replace(call, symbol=wrapper, arguments=(*own, *added))),
        ]

    def announce(self) -> None:
        """Comes before the splice, which renames the values that regions leave."""
        for symbol, placement in self._placements.items():
            function = self._module.functions[symbol]
            calls, count = set(placement.calls), sum(map(len, placement.touches.values()))
            is_inlined = not calls or count <= _MOST_INLINED_ANNOUNCEMENTS
            residence = replace(self.of(function), is_inlined=is_inlined)
            names = (f"{self._slot}.at{number}" for number in itertools.count())
            for block in function.blocks:
                edited: list[Instruction] = []
                for each in block.instructions:
                    for touch in placement.touches.get(each, ()):
                        lines = residence.lines(touch, next(names))
                        edited += (Instruction(line + place_of(each)) for line in lines)
                    if copy := placement.copies.get(each):
                        edited += map(Instruction, self._copy(each, copy, residence, next(names)))
                    elif known := placement.messages.get(each):
                        lines = self._message(each, known, residence, next(names))
                        edited += map(Instruction, lines)
                    elif each in calls:
                        edited.append(self._redirected(each, residence, placement.is_helper))
                    else:
                        edited.append(each)
                block.instructions = edited
            if any(each.load for each in placement.copies.values()):
                unused = Instruction(f"  {self._slot}.unused = alloca double")
                function.blocks[0].instructions.insert(0, unused)

    def mark_ends(self, plans: Iterable[Plan]) -> None:
        """An empty access after each region tells the cost model when its original loops end."""
        for number, region in enumerate(each.scop.region for each in plans if each.work):
            function = self._module.functions[region.flow.function.symbol]
            if function.symbol in self._placements:
                block = next(each for each in function.blocks if each.label == region.exit.label)
                at = next(n for n, each in enumerate(block.instructions) if each.opcode != "phi")
                (line,) = self.of(function).lines(_NOTHING, f"{self._slot}.end{number}")
                block.instructions.insert(at, Instruction(line + place_of(block.terminator)))

    def finish(self) -> None:
        for symbol, placement in self._placements.items():
            function = self._module.functions[symbol]
            attributes = self._module.attributes(function.header)
            self._module.set_attributes(function, without_promises(attributes))
            if placement.is_helper:
                self._split(function)
            else:
                function.blocks[0].instructions[:0] = map(Instruction, self._opening())
        for symbol in self._boundary.exported:
            self._module.append(
                f"{entry_of(symbol)} = hidden alias i8, ptr {self._derived(symbol)}"
            )
        for symbol, signature in self._boundary.imported.items():
            longer = (*signature, "ptr", "i1")
            self._module.append(signatures.declaration(entry_of(symbol), longer, "hidden"))

    def _opening(self) -> list[str]:
        return [f"  {self._slot} = alloca ptr", f"  store ptr null, ptr {self._slot}"]

    # Helpers. The code moves to a function that takes the residence, and the name stays with a
    # wrapper that has one of its own, for all other callers.

    def _derived(self, symbol: str, role: str = "") -> str:
        is_quoted = symbol.endswith('"')
        return f'@"{symbol[2:-1] if is_quoted else symbol[1:]}.{self._suffix}{role}"'

    def _with_slot(self, call: Call, traced: str, role: str = "") -> str:
        """Returns `symbol(arguments)` for the function that takes the residence."""
        kept = [
            " ".join(without(syntax.fields(each)[0], _POINTER_PROMISES)) for each in call.arguments
        ]
        listed = ", ".join([*kept, f"ptr {self._slot}", f"i1 {traced}"])
        is_imported = call.symbol in self._boundary.imported
        callee = entry_of(call.symbol) if is_imported else self._derived(call.symbol, role)
        return f"{callee}({listed})"

    def _redirected(self, old: Instruction, at: Residence, is_in_helper: bool) -> Instruction:
        call = Call.read(old.text, old.parts.detail).without_word("noalias")
        if not is_in_helper:  # whose residence is a variable of its own
            call = call.without_word("tail")
        if without_promises(attributes := self._module.attributes(call.after)) != attributes:
            call = call.without_attribute_group()
        callee = self._module.functions.get(call.symbol)
        role = ".checked" if callee and linkage.is_interposable(self._module, callee.header) else ""
        return Instruction(call.before + self._with_slot(call, at.traced, role) + call.after)

    def _split(self, function: Function) -> None:
        header, residence = function.header, self.of(function)
        own = Call.read(header, function.symbol)
        result = without(syntax.fields(own.before)[0][1:], _LINKAGE | {"noalias"})
        inner, callee = (
            " ".join([*result, self._with_slot(own, traced)])
            for traced in (residence.traced, "false")
        )
        function.header = f"define internal {inner}{own.without_comdat().after}"
        header, place = with_own_subprogram(self._module, header)
        value = "" if result[-1] == "void" else f"{self._slot}.result"
        is_short = sum(1 for _ in function.instructions()) <= _LONGEST_INLINED
        body = [
            *self._opening(),
            f"  {value}{' = ' * bool(value)}call {callee}{' alwaysinline' * is_short}{place}",
            *(line + place for line in residence.lines(ANYTHING, f"{self._slot}.ended")),
            f"  ret {result[-1]} {value}",
        ]
        self._module.append("\n".join([header, *body, "}"]))
        if linkage.is_interposable(self._module, header):
            self._add_check(own, result, residence)

    def _add_check(self, helper: Call, result: list[str], at: Residence) -> None:
        """Adds the callee for a helper that another library may have replaced."""
        symbol, arguments = helper.symbol, ", ".join(helper.arguments)
        own, slot, returned = self._derived(symbol, ".own"), self._slot, " ".join(result)

        def finishing(callee: str, name: str) -> list[str]:
            value = "" if result[-1] == "void" else f"{slot}.{name}"
            call = f"  {value}{' = ' * bool(value)}tail call {returned} {callee}"
            return [call, f"  ret {result[-1]} {value}"]

        checked = self._with_slot(helper, at.traced, ".checked")
        lines = [
            f"{own} = private alias i8, ptr {symbol}",
            f"define internal {returned} {checked} alwaysinline uwtable {{",
            f"{slot[1:]}.entry:",
            f"  {slot}.is_own = icmp eq ptr {symbol}, {own}",
            f"  br i1 {slot}.is_own, label {slot}.own, label {slot}.other",
            f"{slot[1:]}.own:",
            *finishing(self._with_slot(helper, at.traced), "ours"),
            f"{slot[1:]}.other:",
            *at.lines(ANYTHING, f"{slot}.ended"),
            *finishing(f"{symbol}({arguments})", "theirs"),
            "}",
        ]
        self._module.append("\n".join(lines))
