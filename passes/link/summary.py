"""The part of one file that the whole program's call graph is made from."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from enum import StrEnum

from passes.ir import llvm, signatures
from passes.ir.analysis import library, linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.habits import Habits
from passes.ir.analysis.library import Library
from passes.ir.analysis.mpi import Mpi
from passes.ir.analysis.points_to import named_without_call
from passes.ir.module import Function, Module
from passes.ir.signatures import Signature
from passes.residency.placement import Splitter


class Binding(StrEnum):
    LOCAL = "local"
    STRONG = "strong"
    """The only definition that a link may have."""
    DUPLICATED = "duplicated"
    """One of several definitions that the language requires to be equivalent."""
    WEAK = "weak"


@dataclass(frozen=True)
class CallSite:
    callee: str
    """A symbol, or nothing for a call through a pointer."""
    signature: Signature | None
    loop: int
    """The number of the outermost loop around it, or 0."""


@dataclass(frozen=True)
class Definition:
    name: str
    binding: Binding
    is_hidden: bool
    """Whether a shared library's calls of it stay within that library."""
    signature: Signature | None
    can_hold: bool
    """Whether it can have a residence."""
    can_take: bool
    """Whether that can be its caller's."""
    calls: tuple[CallSite, ...]
    """In the order of the code, without those of known library functions."""


@dataclass(frozen=True)
class Summary:
    definitions: dict[str, Definition]
    taken: tuple[str, ...]
    """The functions whose addresses it takes, wherever they are defined."""
    aliases: tuple[str, ...]
    """These are its other definitions that could stand for a function."""
    habits: Habits

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Summary:
        stored = json.loads(text)
        for each in stored["definitions"].values():
            each["binding"] = Binding(each["binding"])
            for owner in (each, *each["calls"]):
                owner["signature"] = owner["signature"] and tuple(owner["signature"])
            each["calls"] = tuple(CallSite(**call) for call in each["calls"])
        definitions = {symbol: Definition(**each) for symbol, each in stored["definitions"].items()}
        lists = tuple(stored["taken"]), tuple(stored["aliases"])
        return cls(definitions, *lists, Habits(**stored["habits"]))


def read(source: bytes) -> Module:
    """Reads what a front end has printed, in the spelling of our own LLVM."""
    return Module(str(llvm.parse(llvm.FromCompiler(source))))


def summarise(module: Module) -> Summary:
    splitter, known, mpi = Splitter(module), Library(module), Mpi(module)
    # The file's analyses take such a copy for the function itself, so it counts as neither's.
    copies = {s for s, each in module.functions.items() if linkage.is_copy(each.header)}
    definitions = {
        symbol: Definition(
            name=function.name,
            binding=binding_of(function),
            is_hidden=linkage.is_hidden(function.header),
            signature=signatures.of_function(function),
            can_hold=splitter.can_edit(function),
            can_take=splitter.can_split(function),
            calls=_calls(function, known, copies),
        )
        for symbol, function in module.functions.items()
        if symbol not in copies
    }
    # What is local to a group of sections cannot be named from outside that group.
    grouped = {s for s, each in module.functions.items() if linkage.is_local_to_group(each.header)}
    named = dict.fromkeys(named_without_call(module))
    return Summary(
        definitions,
        taken=tuple(each for each in named if each not in module.globals and each not in grouped),
        aliases=tuple(s for s, text in module.globals.items() if linkage.is_alias(text)),
        habits=Habits(library.hooks_streams(module), mpi.shares_memory, mpi.starts_requests),
    )


def binding_of(function: Function) -> Binding:
    first = function.header.split(maxsplit=2)[1]
    if first in ("internal", "private"):
        return Binding.LOCAL
    if first in ("linkonce_odr", "weak_odr"):
        return Binding.DUPLICATED
    return Binding.WEAK if linkage.is_weak(function.header) else Binding.STRONG


def _calls(function: Function, known: Library, copies: set[str]) -> tuple[CallSite, ...]:
    flow = ControlFlow(function)
    numbers = {block: n for n, loop in enumerate(flow.loops, start=1) for block in loop.blocks}
    return tuple(
        CallSite(
            callee=call.parts.detail if call.parts.detail[0] == "@" else "",
            signature=signatures.of_call(call),
            loop=numbers.get(block, 0),
        )
        for call, block in flow.block_of.items()
        if call.opcode in ("call", "invoke")
        and not call.callee.startswith("@llvm.")
        and call.parts.detail not in copies
        and not known.knows(call, flow)
    )
