"""Finds the reasons why a region's results may differ from the plain build's.

docs/numerics.md lists the same exceptions. Each becomes part of the region's remark, and
`-polly-acc-require-same-bits` keeps a region that has one on the CPU.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from passes.ir import metadata
from passes.ir.analysis import hints
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Module
from passes.model import expr
from passes.model.arithmetic import is_library_call, libm_name
from passes.model.expr import Op
from passes.model.region import Region
from passes.model.scop import Scop, Statement

_CORRECTLY_ROUNDED = frozenset(["fmod", "remainder", "fdim", "nextafter", "logb"])
"""IEEE 754 fixes their results, so libdevice's agree with every libm's."""
_LOOSE_FLAGS = {
    "fast": "-ffast-math lets the compiler rearrange its arithmetic",
    "reassoc": "its sums and products may be reordered (-ffast-math or -fassociative-math)",
    "arcp": "the CPU may multiply by a reciprocal instead of dividing (-freciprocal-math)",
    "afn": "the CPU may approximate its math functions (-fapprox-func)",
}

_FLOATS = ("float", "double")


@dataclass(frozen=True)
class Difference:
    cause: str
    """A clause that follows "because"."""
    place: Instruction
    sides_agree: bool = False
    """Whether the kernels and the original loops still agree with each other."""


def differences(scop: Scop, *, fastmath: bool) -> list[Difference]:
    """Returns each cause once."""
    found = [*_of_flags(scop, fastmath=fastmath), *_of_functions(scop), *_of_sums(scop)]
    return list({each.cause: each for each in reversed(found)}.values())[::-1]


def _of_flags(scop: Scop, *, fastmath: bool) -> Iterator[Difference]:
    for each in (each for block in scop.region.blocks for each in block.instructions):
        if each.opcode[0] == "#":
            continue
        if fastmath and each.opcode in ("fadd", "fsub", "fmul", "call") and _is_floating(each):
            yield Difference("-polly-acc-fastmath lets kernels reorder and fuse", each)
        elif flag := next((flag for flag in _LOOSE_FLAGS if flag in each.parts.flags), None):
            yield Difference(_LOOSE_FLAGS[flag], each)
        elif "@llvm.fma." in scop.rewrites.get(each.name, ""):
            cause = "the compiler chooses which products to fuse (-ffp-contract=fast)"
            yield Difference(cause, each, sides_agree=True)
        elif each.opcode == "call" and each.parts.detail == "@cexpf":
            yield Difference("kernels have their own 'cexpf'", each)
        elif hints.hint(each) and (why := hints.stated(scop.region.module, each, hints.REORDERS)):
            yield Difference(why, each)


def _is_floating(instruction: Instruction) -> bool:
    return instruction.parts.type in _FLOATS


def _of_functions(scop: Scop) -> Iterator[Difference]:
    calls = {
        libm_name(node): (statement.origin, bool(scop.arithmetic.own_version(node)))
        for statement in scop.statements
        for node in expr.walk(statement.value, statement.guard)
        if isinstance(node, Op)
        and is_library_call(node)
        and node.detail not in _CORRECTLY_ROUNDED
        and not scop.arithmetic.matched(node)
    }
    causes = "kernels take {} from NVIDIA's libdevice", "kernels follow glibc up to 2.40 for {}"
    for is_own, cause in enumerate(causes):
        if names := sorted(name for name, (_, own) in calls.items() if own == is_own):
            yield Difference(cause.format(", ".join(map(repr, names))), calls[names[0]][0])


def _of_sums(scop: Scop) -> Iterator[Difference]:
    """LLVM's vectoriser changes how the original loops round a running sum in two cases."""
    region = scop.region
    inner = [each for top in region.loops for each in top.nest()[1:] if not each.children]
    if region.is_free_form:
        sums = list(_sums_in_loops(region, inner))
    else:
        sums = [*_sums(scop), *_sums_in_loops(region, filter(region.folded.__contains__, inner))]
    for loop, place, has_products in sums:
        if _asks_for_vectors(region.module, loop):
            yield Difference("'omp simd' or a vectorise hint lets the CPU reorder a sum", place)
        elif not scop.arithmetic.is_x86 and has_products:
            cause = (
                "this target's vectoriser may unfuse a sum's products (-ffp-contract=off avoids it)"
            )
            yield Difference(cause, place)


def _sums(scop: Scop) -> Iterator[tuple[Loop, Instruction, bool]]:
    """Yields the loop of each sum, its place, and whether its terms are fused products."""
    region = scop.region
    for each in scop.statements:
        loops = region.loops_around(region.flow.block_of.get(each.origin, region.entry))
        if loops and _accumulates(each):
            nodes = expr.walk(each.value)
            yield loops[-1], each.origin, any(getattr(e, "detail", "") == "fma" for e in nodes)


def _sums_in_loops(
    region: Region, loops: Iterable[Loop]
) -> Iterator[tuple[Loop, Instruction, bool]]:
    """A loop that has no statements of its own may hold a sum if it has additions."""
    for loop in loops:
        body = [
            e for b in sorted(loop.blocks, key=region.flow.rank.__getitem__) for e in b.instructions
        ]
        fused = [each for each in body if each.callee.startswith("@llvm.fmuladd")]
        if additions := fused or [each for each in body if each.opcode in ("fadd", "fsub", "fmul")]:
            yield loop, additions[0], bool(fused)


def _accumulates(statement: Statement) -> bool:
    """Says whether every turn of its innermost loop computes one and the same cell anew."""
    return (
        statement.target.type in _FLOATS
        and statement.depth > 0
        and statement.iterators[-1] not in statement.target.names
        and any(
            isinstance(node, Op)
            and (node.opcode in ("fadd", "fsub", "fmul") or node.detail == "fma")
            for node in expr.walk(statement.value)
        )
    )


def _asks_for_vectors(module: Module, loop: Loop) -> bool:
    return any(metadata.asks_for_vectors(module, each.terminator) for each in loop.latches)
