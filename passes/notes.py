"""The notes that a program built with `-g` carries, from which `report-py --run` explains it."""

from __future__ import annotations

from collections.abc import Iterator

from passes.codegen.assemble import Generated
from passes.ir.analysis import library
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.ir.read import debug
from passes.ir.read.demangle import called_name, language_of, source_name
from passes.rejection import Reason
from passes.residency.placement import Placements
from passes.residency.touches import Touch
from passes.result import Lines, Note
from passes.scop.detect.search import Search
from passes.wording import worded


def _name(module: Module, function: Function) -> str:
    return source_name(function.name, language_of(module))


def _line(module: Module, flow: ControlFlow, instruction: Instruction | None) -> Lines | None:
    """A phi has no line of its own, so it takes that of the last assignment that leads to it."""
    pending = [instruction] if instruction else []
    for each in pending:  # which grows on the way
        if each.opcode != "phi":
            return debug.line_of(module, each)
        sources = filter(None, (flow.definitions.get(value.text) for value in each.operands))
        latest_first = sorted(sources, key=lambda e: -flow.rank.get(flow.block_of[e], 0))
        pending += (source for source in latest_first if source not in pending)
    return None


def of_loops(search: Search[Generated]) -> Iterator[Note]:
    """Yields one for each loop that was turned down."""
    module, flow = search.module, search.flow
    for loop, rejection in search.rejected.items():
        if extent := debug.loop_extent(module, loop):
            is_small = rejection.reason is Reason.Unprofitable
            yield Note(
                kind="small" if is_small else "rejected",
                function=_name(module, flow.function),
                lines=extent,
                why=worded(module, str(rejection)),
                culprit=None if is_small else _line(module, flow, rejection.place),
            )


def of_region(generated: Generated) -> Iterator[Note]:
    """Yields one for each loop nest of a region and of its fallbacks."""
    scop, serial = generated.plan.scop, generated.plan.most_serial
    module, flow = scop.region.module, scop.region.flow
    why, culprit = "", None
    if serial and serial.origin in flow.block_of:
        why = f"this update of '{scop.arrays[serial.target.array].label}' waits for earlier ones"
        culprit = _line(module, flow, serial.origin)
    if start := generated.location:
        key = flow.function.name, start.file, start.line, start.column
        for extent in filter(None, (debug.loop_extent(module, e) for e in scop.region.loops)):
            yield Note("region", _name(module, flow.function), extent, why, culprit, key)
    for each in generated.fallbacks:
        yield from of_region(each)


def of_accesses(module: Module, placements: Placements) -> Iterator[Note]:
    """Yields one for each of the host's lines that brings back whole arrays."""
    for symbol, placement in placements.functions.items():
        found: dict[Lines, str] = {}
        # A line's own call says more than those that the compiler has put around it.
        for each in sorted(placement.touches, key=lambda e: e.callee.startswith("@_FortranA")):
            why = _why_wide(module, each, placement.touches[each])
            if why and (line := debug.line_of(module, each)):
                found.setdefault(line, worded(module, why))
        name = _name(module, module.functions[symbol])
        yield from (Note("access", name, line, why) for line, why in found.items())


def _why_wide(module: Module, instruction: Instruction, touches: list[Touch]) -> str:
    opcode = instruction.opcode
    if opcode in ("br", "switch") and touches:
        return "a loop that stays on the CPU may use the data"
    if not any(each.is_wide for each in touches):
        return ""
    if opcode == "ret":
        return "it returns to a caller that the link did not see, or that has no further kernels"
    if opcode not in ("call", "invoke"):
        return "a volatile or atomic access may tell another thread to look at any array"
    callee = instruction.parts.detail
    if callee in module.functions:
        return f"it calls {called_name(module, callee)}, which runs on the CPU and may use the data"
    name = called_name(module, callee) if callee.startswith("@") else "a function through a pointer"
    is_own = callee.startswith("@") and not library.is_standard(instruction)
    advice = "build that code with the same driver, or " * is_own + "make the call less often"
    return (
        f"it calls {name}, whose code the compiler cannot see and which may use any array; {advice}"
    )
