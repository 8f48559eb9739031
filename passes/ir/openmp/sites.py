"""The places where a parallel region starts, and the variables that it shares.

Front ends pass each shared variable by address, flang in a structure. A scalar that the region only
reads is passed by value instead, so that it can be an SSA value on both sides.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from passes.ir import blocks, cloning
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.metadata import place_of
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import calls
from passes.ir.openmp.calls import THREAD, Kind
from passes.ir.openmp.naming import Namer
from passes.ir.openmp.privates import Addresses, Use, scalar_type
from passes.ir.syntax import Value

THREAD_SLOT = "%polly.thread.slot"
_PUSHES = (Kind.PUSH_THREADS, Kind.PUSH_BINDING)
_FORKS = (Kind.FORK, Kind.FORK_IF, Kind.SERIALISED)
_ABOUT_THE_OBJECT = re.compile(r"\b(nonnull|align \d+|dereferenceable\(\d+\))")


@dataclass(eq=False)
class Site:
    call: Instruction
    outlined: Function
    given: tuple[Value, ...]
    """The arguments of the outlined function, after the two numbers of the thread."""
    condition: str = "1"
    """An `i32` operand that is zero if the team has one thread."""
    clauses: dict[Kind, Instruction] = field(default_factory=dict)
    brackets: tuple[Instruction, ...] = ()
    """The calls around a direct call of the outlined function."""


@dataclass(frozen=True)
class Capture:
    """One argument of an outlined function, or one member of its structure."""

    value: Value
    position: int
    step: Instruction | None
    """What computes the address of the member, unless that is the structure's own."""
    store: Instruction | None
    use: Use


def find(module: Module, flow: ControlFlow, kinds: Mapping[str, Kind]) -> list[Site]:
    """Returns none at all if it is unclear which region a clause belongs to."""
    found: dict[Instruction, Site] = {}
    for each, block in flow.block_of.items():
        kind = kinds.get(calls.callee(each))
        if kind in _FORKS and each.opcode == "call" and (site := _site(module, kinds, each, block)):
            found[each] = site
    for each, block in flow.block_of.items():
        if (kind := kinds.get(calls.callee(each))) in _PUSHES:
            for fork in _next_forks(flow, kinds, each):
                if fork not in found or not flow.dominates(block, flow.block_of[fork]):
                    return []
                found[fork].clauses[kind] = each
        elif kind is Kind.OTHER and each.callee.startswith("@__kmpc_push"):
            return []
    return list(found.values())


def _site(
    module: Module, kinds: Mapping[str, Kind], call: Instruction, block: Block
) -> Site | None:
    kind, operands = kinds[call.callee], call.operands
    if kind is Kind.SERIALISED:
        later = block.instructions[block.instructions.index(call) + 1 :]
        direct, end, *_ = *filter(calls.is_call, later), None, None
        if not direct or not end or kinds.get(end.callee) is not Kind.END_SERIALISED:
            return None
        symbol, given, condition = calls.callee(direct), direct.operands[2:], "0"
    else:
        direct, end, symbol = call, None, operands[2].text
        given, condition = operands[3:], "1"
        if kind is Kind.FORK_IF:
            given, condition = operands[4 : 4 + (operands[1].integer or 0)], operands[3].text
    outlined = module.functions.get(symbol)
    if outlined is None or len(outlined.arguments) != 2 + len(given):
        return None
    expected = [words[0] for words in outlined.arguments.values()]
    if expected != ["ptr", "ptr", *(each.type for each in given)]:
        return None
    return Site(direct, outlined, given, condition, brackets=(call, end) if end else ())


def _next_forks(
    flow: ControlFlow, kinds: Mapping[str, Kind], push: Instruction
) -> Iterator[Instruction]:
    first = flow.block_of[push]
    pending, seen = [(first, first.instructions.index(push))], set[Block]()
    while pending:
        block, position = pending.pop()
        later = (e for e in block.instructions[position:] if kinds.get(calls.callee(e)) in _FORKS)
        if fork := next(later, None):
            yield fork
        else:
            pending += [(each, 0) for each in flow.successors[block] if each not in seen]
            seen.update(flow.successors[block])


def captures(flow: ControlFlow, site: Site, addresses: Addresses) -> list[Capture]:
    if members := _members(flow, site, addresses):
        return members
    pairs = zip(site.given, list(site.outlined.arguments)[2:], strict=True)
    return [
        Capture(value, number, None, None, addresses.of_parameter(site.outlined, name))
        for number, (value, name) in enumerate(pairs)
    ]


def _members(flow: ControlFlow, site: Site, addresses: Addresses) -> list[Capture] | None:
    """Takes apart a structure that is filled once for this fork, and only read in the region."""
    source = flow.definitions.get(site.given[0].text) if len(site.given) == 1 else None
    if source is None or source.opcode != "alloca" or source.parts.detail[0] != "{":
        return None
    inner = ControlFlow(site.outlined)
    stores = _accesses(flow, source.name, "store", site.call)
    loads = _accesses(inner, list(site.outlined.arguments)[2], "load", None)
    if stores is None or loads is None or not {key for key, *_ in loads} <= {k for k, *_ in stores}:
        return None
    block, found = flow.block_of[site.call], []
    for key, step, store in stores:
        before = block.instructions[: block.instructions.index(site.call)]
        is_first = (
            store in before
            if flow.block_of[store] is block
            else flow.dominates(flow.block_of[store], block)
        )
        if not is_first or sum(each == key for each, *_ in stores) > 1:
            return None
        use = Use.NONE
        for load in (load for each, _, load in loads if each == key):
            for each in addresses.uses(inner, load.name).values():
                use |= each
        found.append(Capture(store.operands[0], 0, step, store, use & ~Use.KILLS))
    return found


def _accesses(
    flow: ControlFlow, root: str, opcode: str, other: Instruction | None
) -> list[tuple[object, Instruction | None, Instruction]] | None:
    """Returns a key for the member, its address and the access, if there are no other uses."""
    found: list[tuple[object, Instruction | None, Instruction]] = []
    for user in flow.users.get(root, ()):
        if user is other or user.is_lifetime_marker or user.opcode[0] == "#":
            continue
        step = user if user.opcode == "getelementptr" else None
        indices = tuple(each.integer for each in step.operands[1:]) if step else ()
        key = (step.parts.detail, indices) if step and any(indices) else ()
        for each in flow.users.get(step.name, ()) if step else [user]:
            pointer = step.name if step else root
            if None in indices or each.opcode != opcode or each.operands[-1].text != pointer:
                return None
            if (each.operands[0].type if opcode == "store" else each.parts.type) != "ptr":
                return None
            found.append((key, step, each))
    return found


def read_only_variables(
    flow: ControlFlow, shared: Mapping[Site, Sequence[Capture]], addresses: Addresses
) -> dict[Site, dict[str, str]]:
    """Returns the type of each variable that nothing can change while a region runs."""
    sharing: dict[Instruction, list[Capture]] = {}
    for site, listed in shared.items():
        for each in listed:
            sharing.setdefault(each.store or site.call, []).append(each)

    def stays_in_sight(name: str) -> bool:
        for user, use in addresses.uses(flow, name).items():
            own = [each.use for each in sharing.get(user, ()) if each.value.text == name]
            if any(Use.ESCAPES in each for each in own or [use]):
                return False
        return all(each.opcode != "getelementptr" for each in flow.users[name])

    found: dict[Site, dict[str, str]] = {site: {} for site in shared}
    for site, listed in shared.items():
        names = [each.value.text for each in listed]
        for each in listed:
            source = flow.definitions.get(name := each.value.text)
            type_ = source and scalar_type(source)
            is_read_only = each.use in (Use.NONE, Use.READS) and names.count(name) == 1
            if type_ and is_read_only and stays_in_sight(name):
                found[site][name] = type_
    return found


def with_values(
    module: Module,
    flow: ControlFlow,
    site: Site,
    shared: Sequence[Capture],
    values: Mapping[str, str],
) -> Function:
    """Adds what each thread runs, as a function of the thread and of the captures.

    It puts the arguments back into memory, and has an `alwaysinline` call of the outlined function.
    """
    listed, formals = [f"i32 {THREAD}"], cloning.parameters(site.outlined)[2:]
    lines = [f"{THREAD_SLOT} = alloca i32", "%polly.zero = alloca i32"]
    lines += [f"store i32 {THREAD}, ptr {THREAD_SLOT}", "store i32 0, ptr %polly.zero"]
    passed, namer = {}, Namer(module, flow.function)
    for number, each in enumerate(shared):
        name = value = namer.after(each.value, f"%polly.shared.{number}")
        if type_ := values.get(each.value.text):
            value = f"{name}.slot"
            align = flow.definitions[each.value.text].parts.options["align"]
            lines += [
                f"{value} = alloca {type_}, align {align}",
                f"store {type_} {name}, ptr {value}",
            ]
        promises = [] if type_ else about_the_object(formals[each.position] * (not each.store))
        listed.append(" ".join([type_ or each.value.type, *promises, name]))
        passed[each.position] = f"{each.value.type} {value}"
        if each.store:
            indices = [str(index) for index in each.step.operands[1:]] if each.step else ["i32 0"]
            whole = each.step.parts.detail if each.step else "i8"
            lines.append(f"{name}.at = getelementptr {whole}, ptr %polly.all, {', '.join(indices)}")
            lines.append(f"store ptr {value}, ptr {name}.at")
            passed[0] = "ptr %polly.all"
    if any(each.store for each in shared):
        lines.insert(0, f"%polly.all = alloca {flow.definitions[site.given[0].text].parts.detail}")
    arguments = ", ".join([f"ptr {THREAD_SLOT}", "ptr %polly.zero", *passed.values()])
    place = cloning.any_place(site.outlined)
    convention = cloning.result_of(site.outlined)
    lines += [
        f"call {convention} {site.outlined.symbol}({arguments}) alwaysinline{place}",
        "ret void",
    ]
    symbol = cloning.derived_symbol(module, flow.function.symbol, "parallel_threads")
    body = [Block("%polly.entry", blocks.instructions(*lines))]
    return cloning.clone(module, site.outlined, symbol, listed, body)


def about_the_object(parameter: str) -> list[str]:
    """Returns the attributes of a pointer that stay true wherever it is passed on to."""
    return _ABOUT_THE_OBJECT.findall(parameter)


def redirect(
    flow: ControlFlow,
    site: Site,
    shared: Sequence[Capture],
    values: Mapping[str, str],
    symbol: str,
    name: str,
) -> None:
    """Puts a call of the sequential version in place of the fork. `name` is free for values."""
    lines, arguments = [], []
    for number, each in enumerate(shared):
        if type_ := values.get(each.value.text):
            align = flow.definitions[each.value.text].parts.options["align"]
            lines.append(f"{name}.{number} = load {type_}, {each.value}, align {align}")
        arguments.append(f"{type_} {name}.{number}" if type_ else str(each.value))
    threads, binding = (
        site.clauses[kind].operands[2].text if kind in site.clauses else "0" for kind in _PUSHES
    )
    arguments += [f"i32 {name}.threads", f"i32 {binding}"]
    place = place_of(site.call) or cloning.any_place(flow.function)
    lines += [
        f"{name}.alone = icmp eq i32 {site.condition}, 0",
        f"{name}.threads = select i1 {name}.alone, i32 1, i32 {threads}",
        f"call void {symbol}({', '.join(arguments)}){place}",
    ]
    listed = flow.block_of[site.call].instructions
    position = listed.index(site.call)
    listed[position : position + 1] = blocks.instructions(*lines)
    needless = {*site.brackets, *site.clauses.values()}
    for block in {flow.block_of[each] for each in needless}:
        block.instructions = [each for each in block.instructions if each not in needless]


def drop_thread_numbers(function: Function, kinds: Mapping[str, Kind]) -> None:
    """Drops the calls for the thread's number that only the forks needed."""
    flow = ControlFlow(function)
    for block in function.blocks:
        block.instructions = [
            each
            for each in block.instructions
            if kinds.get(calls.callee(each)) is not Kind.THREAD_NUMBER or each.name in flow.users
        ]
    blocks.commit(function)
