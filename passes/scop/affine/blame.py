"""Says in the programmer's words why a value is not affine."""

from __future__ import annotations

from collections.abc import Iterable

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.scop.analysis import Analysis

_OPERATIONS = {
    "mul": "a product of values that change in the loop",
    **dict.fromkeys(["sdiv", "udiv"], "a division by a variable"),
    **dict.fromkeys(["srem", "urem"], "a remainder by a variable"),
    **dict.fromkeys(["shl", "lshr", "ashr"], "a shift by a variable"),
    **dict.fromkeys(["and", "or", "xor"], "a bit operation"),
}


def array(analysis: Analysis, pointer: Value) -> str:
    """The name of the array that a pointer leads into, in quotes."""
    return f"'{analysis.uniforms.labels.of(analysis.uniforms.slots.origin(pointer))}'"


def cause(analysis: Analysis, values: Iterable[Value]) -> str:
    """What some values depend on, that the model cannot follow."""
    sources = _sources(analysis, values)
    for each in sources:
        if each.opcode == "load":
            return f"data read from {array(analysis, each.operands[0])}"
    for each in sources:
        if each.opcode == "phi" and analysis.induction.loop_of(each):
            name = analysis.uniforms.labels.of(each.result)
            if not syntax.bits(each.parts.type) and each.parts.type != "ptr":
                return f"the floating-point variable '{name}'"
            if syntax.bits(each.parts.type) > 64:
                return f"'{name}', an integer of more than 64 bits"
            return f"'{name}', which does not change by a fixed step"
    if any(syntax.bits(each.parts.type) > 64 for each in sources):
        return "an integer of more than 64 bits"
    if any(each.opcode in ("fcmp", "fptosi", "fptoui") for each in sources):
        return "floating-point arithmetic"
    named = (_OPERATIONS.get(each.opcode) for each in reversed(sources) if each.parts.type != "i1")
    return next(filter(None, named), "an expression that is not linear in the loop counters")


def _sources(analysis: Analysis, values: Iterable[Value]) -> list[Instruction]:
    """The instructions that are neither fixed nor affine, from the values back to their causes."""
    found: dict[Instruction, None] = {}
    pending = list(values)
    with analysis.tentatively():
        for value in pending:  # which grows on the way
            source = analysis.inside(value)
            if source is None or source in found or analysis.uniforms.of(value):
                continue
            number = analysis.integers.of(value)
            if number is None or not (number.poly.is_affine or _is_counter(analysis, source)):
                found[source] = None
                is_end = source.opcode == "load" or _is_counter(analysis, source)
                pending += () if is_end else analysis.operations.inputs(source)
    return list(found)


def _is_counter(analysis: Analysis, source: Instruction) -> bool:
    return source.opcode == "phi" and analysis.induction.loop_of(source) is not None
