"""Takes a front end's hints at their word, and has the guard check them."""

from __future__ import annotations

from passes.algebra.poly import Compare, Poly, param
from passes.ir.analysis import hints
from passes.ir.analysis.hints import Hint
from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.rejection import Reason, Rejection
from passes.scop.analysis import Analysis

_VIOLATIONS = {
    Hint.USUAL: "a slice is cut short by the end of its array, or an axis is broadcast",
    Hint.UNLESS: "an array expression overlaps its target, or a temporary does not fit",
}


def expected(analysis: Analysis, value: Value) -> Value | None:
    """Returns the operand that the result of a hint is taken to equal."""
    call = analysis.flow.definitions.get(value.text)
    kind = hints.hint(call) if call else None
    if call is None or kind is None:
        return None
    is_inside = analysis.inside(value) is not None
    if kind is Hint.SHORTCUT:
        return call.operands[0] if is_inside else None
    # Before the region the host has the true value, so nothing needs to be assumed.
    if kind is Hint.USUAL and not is_inside:
        return None
    return call.operands[1] if _assume(analysis, call, kind) else None


def identify_parameters(analysis: Analysis) -> None:
    """Writes one parameter in terms of others wherever a hint expects two sizes to be equal.

    The model then knows that a temporary is as long as the row that is read from it. This must come
    before any other analysis of the region.
    """
    with analysis.tentatively():
        calls = hints.calls(analysis.region.blocks, Hint.USUAL)
        truths = (analysis.conditions.at(each.operands[0], analysis.block(each)) for each in calls)
        tests = [test for each in truths if each for test in each.condition.conjuncts()]
    equal: dict[str, Poly] = {}
    for test in tests:
        if not (isinstance(test, Compare) and test.relation == "==" and test.is_invariant):
            continue
        difference = test.value.substitute(equal)
        for name in sorted(difference.names, reverse=True):
            rests = (param(name) - difference, param(name) + difference)
            if (rest := next((each for each in rests if name not in each.names), None)) is not None:
                equal = {k: v.substitute({name: rest}) for k, v in equal.items()} | {name: rest}
                break
    facts = [param(name).equals(rest) for name, rest in equal.items()]
    analysis.assume(analysis.region.entry, facts, _VIOLATIONS[Hint.USUAL])
    analysis.equal = equal


def assume_hints(analysis: Analysis) -> None:
    """Rules out the effects of the hints in a region."""
    for call in hints.calls(analysis.region.blocks, Hint.UNLESS):
        if not _assume(analysis, call, Hint.UNLESS):
            raise Rejection(Reason.NonAffineBound, call, "whether two arrays overlap")


def _assume(analysis: Analysis, call: Instruction, kind: Hint) -> bool:
    block = analysis.block(call)
    truth = analysis.conditions.at(call.operands[0], block)
    if truth is None or not truth.condition.is_affine:
        return False
    analysis.assume(block, truth.needs)
    analysis.assume(block, truth.condition.conjuncts(), _VIOLATIONS[kind])
    return True
