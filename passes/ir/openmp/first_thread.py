"""Makes `master` blocks of the tests by which programs write them out.

if (timing && omp_get_thread_num() == 0) start();    becomes    if (timing) master { start(); }
"""

from __future__ import annotations

from dataclasses import dataclass

from passes.ir import blocks
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.edits import renamed
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import calls

_QUERIES = ("@omp_get_thread_num", "@omp_get_thread_num_")


@dataclass(frozen=True)
class _Test:
    block: Block
    further: str
    """An `i1` operand that must hold too."""
    inside: list[Block]
    """What only the first thread runs, from its first block on."""
    after: Block
    conditions: tuple[Instruction, ...]


def mark_blocks(module: Module, function: Function) -> bool:
    """Changes a function only if that is all that it needs the thread's number for."""
    if not any(f"{each}(" in function.body for each in _QUERIES):
        return False
    flow = ControlFlow(function)
    queries = [each for each in flow.block_of if calls.callee(each) in _QUERIES]
    tests = [found for block in flow.order if (found := _test(flow, block, queries))]
    gone = {*queries, *(each for test in tests for each in test.conditions)}
    known = gone | {each.block.terminator for each in tests}
    users = (user for each in gone for user in flow.users.get(each.name, ()))
    if not tests or any(each.opcode != "call" for each in queries):
        return False
    if any(each not in known and each.opcode[0] != "#" for each in users):
        return False
    if any(one.block in other.inside for one in tests for other in tests):
        return False
    calls.declare_place(module)
    calls.declare(module, "declare i32 @__kmpc_global_thread_num(ptr)")
    calls.declare(module, "declare i32 @__kmpc_master(ptr, i32)")
    calls.declare(module, "declare void @__kmpc_end_master(ptr, i32)")
    names = blocks.fresh_names(function, "master")
    for block in function.blocks:
        block.instructions = [e for e in block.instructions if e not in gone and e.opcode[0] != "#"]
    for test in tests:
        _mark(function, test, next(names))
    blocks.commit(function)
    return True


def _test(flow: ControlFlow, block: Block, queries: list[Instruction]) -> _Test | None:
    def compares(each: Instruction | None, predicate: str) -> bool:
        if each is None or each.opcode != "icmp" or each.parts.detail != predicate:
            return False
        number, zero = each.operands
        return flow.definitions.get(number.text) in queries and zero.integer == 0

    branch = block.terminator
    is_conditional = branch.opcode == "br" and branch.operands
    condition = flow.definitions.get(branch.operands[0].text) if is_conditional else None
    if condition is None:
        return None
    first, after = (flow.by_label[each] for each in branch.targets)
    further, conditions = "true", [condition]
    if compares(condition, "ne"):
        first, after = after, first
    elif not compares(condition, "eq"):
        is_select = condition.opcode == "select" and condition.operands[2].text == "false"
        sides = condition.operands[:2] if is_select or condition.opcode == "and" else ()
        own = [e for e in (flow.definitions.get(s.text) for s in sides) if e and compares(e, "eq")]
        if len(own) != 1:
            return None
        further = next(each.text for each in sides if each.text != own[0].name)
        conditions += own
    inside = [each for each in flow.order if flow.dominates(first, each)]
    ends = {target for each in inside for target in flow.successors[each]} - {*inside}
    is_closed = all(each is after or each.terminator.opcode == "unreachable" for each in ends)
    if flow.predecessors[first] != [block] or first.phis or after.phis or not is_closed:
        return None
    if any(each.terminator.opcode in ("ret", "resume") for each in inside):
        return None
    return _Test(block, further, inside, after, tuple(conditions))


def _mark(function: Function, test: _Test, name: str) -> None:
    start, end, after = f"{name}.start", f"{name}.end", test.after.label
    arguments = f"ptr {calls.PLACE}, i32 {name}.thread"
    # `select` ignores a condition that is poison for the other threads.
    test.block.instructions[-1:] = blocks.instructions(
        f"{name}.wanted = freeze i1 {test.further}",
        f"br i1 {name}.wanted, label {start}, label {after}",
    )
    for block in test.inside:
        block.instructions[-1] = renamed(block.terminator, {after: end})
    opening = blocks.instructions(
        f"{name}.thread = call i32 @__kmpc_global_thread_num(ptr {calls.PLACE})",
        f"{name}.answer = call i32 @__kmpc_master({arguments})",
        f"{name} = icmp ne i32 {name}.answer, 0",
        f"br i1 {name}, label {test.inside[0].label}, label {after}",
    )
    closing = blocks.instructions(f"call void @__kmpc_end_master({arguments})", f"br label {after}")
    function.blocks.extend([Block(start, opening), Block(end, closing)])
