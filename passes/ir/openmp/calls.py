"""The calls of libomp that clang and flang emit, and the loops that they feed."""

from __future__ import annotations

import re
from enum import Enum, auto

from passes.ir import syntax
from passes.ir.analysis.cfg import ControlFlow, Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module


class Kind(Enum):
    FORK = auto()
    FORK_IF = auto()
    SERIALISED = auto()
    """What clang calls before it runs a region with a false `if` clause itself."""
    END_SERIALISED = auto()
    PUSH_THREADS = auto()
    PUSH_BINDING = auto()
    THREAD_NUMBER = auto()
    """The library's own number for the thread, which the other calls take as second argument."""
    STATIC = auto()
    END_STATIC = auto()
    DISPATCH = auto()
    NEXT_CHUNK = auto()
    END_DISPATCH = auto()
    EXCLUSIVE = auto()
    """The start of a `single` or `master` block."""
    END_EXCLUSIVE = auto()
    REDUCE = auto()
    END_REDUCE = auto()
    BARRIER = auto()
    ORDERING = auto()
    """What orders the threads of a team, and so is left to real threads."""
    QUERY = auto()
    """A function of the programmer's interface that changes nothing."""
    OTHER = auto()


_PATTERNS = {
    "__kmpc_fork_call": Kind.FORK,
    "__kmpc_fork_call_if": Kind.FORK_IF,
    "__kmpc_serialized_parallel": Kind.SERIALISED,
    "__kmpc_end_serialized_parallel": Kind.END_SERIALISED,
    "__kmpc_push_num_threads": Kind.PUSH_THREADS,
    "__kmpc_push_proc_bind": Kind.PUSH_BINDING,
    "__kmpc_global_thread_num": Kind.THREAD_NUMBER,
    "__kmpc_for_static_init_[48]u?": Kind.STATIC,
    "__kmpc_for_static_fini": Kind.END_STATIC,
    "__kmpc_dispatch_init_[48]u?": Kind.DISPATCH,
    "__kmpc_dispatch_next_[48]u?": Kind.NEXT_CHUNK,
    "__kmpc_dispatch_deinit": Kind.END_DISPATCH,
    "__kmpc_(single|master|masked)": Kind.EXCLUSIVE,
    "__kmpc_end_(single|master|masked)": Kind.END_EXCLUSIVE,
    "__kmpc_reduce(_nowait)?": Kind.REDUCE,
    "__kmpc_end_reduce(_nowait)?": Kind.END_REDUCE,
    "__kmpc_barrier": Kind.BARRIER,
    "__kmpc_((end_)?(critical|ordered)|critical_with_hint|dispatch_fini_[48]u?)": Kind.ORDERING,
    r"omp_(get_\w+|in_parallel_?)": Kind.QUERY,
    r"(__kmpc|kmpc?|omp|GOMP|__tgt)_\w+": Kind.OTHER,
}
_CLOCKS = ("@omp_get_wtime", "@omp_get_wtime_")
_PREFIXES = ("@__kmpc_", "@kmp", "@omp_", "@GOMP_", "@__tgt_")

STARTS = (Kind.STATIC, Kind.DISPATCH, Kind.EXCLUSIVE)
CLOSINGS = (Kind.END_STATIC, Kind.NEXT_CHUNK, Kind.END_EXCLUSIVE)
"""The program's own code in a construct is that which leads to one of these."""
CONTINUATIONS = (*CLOSINGS, Kind.END_DISPATCH, Kind.REDUCE, Kind.END_REDUCE)
TAKE_THE_THREAD = (*STARTS, *CONTINUATIONS, Kind.BARRIER, Kind.ORDERING)

THREAD = "%polly.thread"
"""In the code that we make for threads, the argument that holds the library's number for each."""
TEAM = ("%polly.threads", "%polly.binding")
"""In sequential code, the `i32` arguments with the `num_threads` and `proc_bind` clauses, or zero.

With `OUTSIDE_A_REGION` for the first, the code for threads is called without a fork.
"""
OUTSIDE_A_REGION = -1
PLACE = "@polly.openmp.place"
"""The source location, an unknown one, that our own calls give to libomp."""
REQUIRE = "@polly.openmp.require"
"""A call with a false argument stands for leaving the whole construct to its threads."""

_SCHEDULE_MODIFIERS = 3 << 29
STATIC_CHUNKED, STATIC_WHOLE = 33, 34
UNORDERED_DISPATCH = range(33, 48)


def is_used_in(module: Module) -> bool:
    return any(each.startswith("@__kmpc_") for each in module.declarations)


def kinds(module: Module) -> dict[str, Kind]:
    """Returns the kind of each function of OpenMP that a module declares, but for the clock."""
    found = {}
    for symbol in module.declarations:
        if symbol.startswith(_PREFIXES) and symbol not in _CLOCKS:
            matches = (k for pattern, k in _PATTERNS.items() if re.fullmatch(pattern, symbol[1:]))
            found[symbol] = next(matches, Kind.OTHER)
    return found


def is_call(instruction: Instruction) -> bool:
    return instruction.opcode in ("call", "invoke", "callbr")


def callee(instruction: Instruction) -> str:
    """Returns the symbol or the pointer that is called. It is empty for other instructions."""
    return (instruction.parts.detail or "?") if is_call(instruction) else ""


def schedule(start: Instruction) -> int | None:
    """Returns libomp's number for the schedule of a loop, without its modifiers."""
    number = start.operands[2].integer
    return None if number is None else number & ~_SCHEDULE_MODIFIERS


def shares_work(function: Function) -> bool:
    return "@__kmpc_for_static_init" in function.body or "@__kmpc_dispatch_next" in function.body


def chunk_loops(module: Module, flow: ControlFlow) -> set[Loop]:
    """Returns the loops whose bounds are one thread's share of the iterations."""
    if not shares_work(flow.function):
        return set()
    known = kinds(module)
    sharing = (e for e in flow.block_of if known.get(e.callee) in (Kind.STATIC, Kind.NEXT_CHUNK))
    slots = {each.text for call in sharing for each in call.operands[2:] if each.type == "ptr"}

    def is_bounded_by_slot(loop: Loop) -> bool:
        pending = [source.terminator for source, _ in loop.exits]
        seen = set(pending)
        while pending:
            each = pending.pop()
            if each.opcode == "load" and each.operands[0].text in slots:
                return True
            around = flow.loop_of.get(flow.block_of[each])
            is_counter = each.opcode == "phi" and around and around.header is flow.block_of[each]
            if not is_counter or around is loop:
                sources = {flow.definitions.get(name) for name in syntax.locals_in(each.text)}
                pending += filter(None, sources - seen)
                seen.update(filter(None, sources))
        return False

    return set(filter(is_bounded_by_slot, flow.all_loops()))


def declare(module: Module, declaration: str) -> None:
    """Takes the text of a declaration, and adds it unless the module has the symbol."""
    if not module.defines(syntax.callees_in(declaration)[0]):
        module.add(declaration)


def declare_place(module: Module) -> None:
    if not module.defines(PLACE):
        module.add(f'{PLACE}.text = private constant [23 x i8] c";unknown;unknown;0;0;;\\00"')
        fields = f"{{ i32 0, i32 2, i32 0, i32 22, ptr {PLACE}.text }}"
        module.add(f"{PLACE} = private constant {{ i32, i32, i32, i32, ptr }} {fields}")
