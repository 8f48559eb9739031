"""Copies a function into another file, so that a kernel there can call it.

The copy is private to that file, and the function keeps its address and its other callers. So it
must not use anything that only its own file can name, unless a copy of that will do as well.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from passes.ir import llvm, signatures, syntax
from passes.ir.analysis import escapes, library, linkage
from passes.ir.analysis.cfg import ControlFlow, has_loop
from passes.ir.instruction import Instruction
from passes.ir.module import Function, Module
from passes.ir.read import debug
from passes.ir.variables import variable
from passes.result import Location

_SUFFIX = ".polly.lent"
_LONGEST_LOAN = 12_000
"""No function is inlined into a loop if it and its helpers have more lines of IR than this."""
_ATTACHMENT = re.compile(r",? ![\w.]+ !\d+|^ +#dbg_.*\n", re.MULTILINE)
_PLACEMENT = re.compile(rf",? comdat(\(\${syntax.NAME}\))?")
_LINKAGE = re.compile(
    r"^define (?:(?:internal|private|\w+_odr|available_externally|dso_local|hidden|protected) )*"
)
_TIED_TO_ITS_FILE = re.compile(r" asm |blockaddress\(|metadata | personality |\.\.\.\)| section ")


@dataclass(frozen=True)
class Loan:
    text: str
    """A module that defines the copy."""
    signature: tuple[str, ...]
    needs: tuple[str, ...]
    """The functions of other files that it calls, other than math functions."""


@dataclass(frozen=True)
class Wish:
    """A loop that might become a kernel, if the functions that it calls were all in its file."""

    function: str
    callees: tuple[str, ...]


def _copy_of(symbol: str) -> str:
    return syntax.with_suffix(symbol, _SUFFIX)


def _is_foreign(module: Module, symbol: str) -> bool:
    is_ordinary = not symbol.startswith("@llvm.") and not library.is_numeric(symbol)
    return is_ordinary and symbol in module.declarations


@functools.lru_cache(maxsize=4096)
def _callees(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(syntax.callees_in(text)))


def _closure(module: Module, texts: Iterable[str]) -> list[str]:
    """Returns the symbols that some code calls, directly or through the module's functions."""
    found = list(dict.fromkeys(each for text in texts for each in _callees(text)))
    seen = set(found)
    for symbol in found:  # which grows on the way
        if function := module.functions.get(symbol):
            found += (each for each in _callees(function.body) if each not in seen)
            seen.update(_callees(function.body))
    return found


def wishes(module: Module, names: Collection[str]) -> list[Wish]:
    """Returns those of the loops of some functions."""
    found = []
    for function in (each for each in module.functions.values() if each.name in names):
        for loop in ControlFlow(function).all_loops():
            called = _closure(module, map(str, loop.blocks))
            if callees := sorted(each for each in called if _is_foreign(module, each)):
                found.append(Wish(function.symbol, tuple(callees)))
    return list(dict.fromkeys(found))


def lend(module: Module, symbol: str) -> Loan | None:
    """Returns None if a copy of the function could behave otherwise, or could be in no kernel."""
    root = module.functions[symbol]
    called = _closure(module, [root.body])
    helpers = [module.functions[each] for each in called if each in module.functions]
    signature = signatures.of_function(root)
    if not signature or root in helpers or sum(f.size for f in (root, *helpers)) > _LONGEST_LOAN:
        return None
    if any(linkage.is_replaceable(module, each.header) for each in helpers):
        return None
    lines = [_definition(root, "", _copy_of(symbol))]
    lines += (_definition(each, "internal ", each.symbol) for each in helpers)
    lines += (module.declarations[each] for each in called if each in module.declarations)
    lines = [_ATTACHMENT.sub("", each) for each in lines]
    code = "\n".join(lines)
    if _TIED_TO_ITS_FILE.search(code) or not module.globals.keys().isdisjoint(called):
        return None
    for name in dict.fromkeys(re.findall(rf"(?>@{syntax.NAME})(?!\()", code)):
        if (text := _variable(module, name, [root, *helpers])) is None:
            return None
        lines.append(f"{name} = {text}")
    if re.search(r"@\d", code):
        return None
    lines[:0] = (f"{name} = type {text}" for name, text in module.types.items())
    lines[:0] = (f'target {key} = "{value}"' for key, value in module.target.items())
    used = dict.fromkeys(re.findall(r" #(\d+)", code))
    lines += (f"attributes #{each} = {{ {module.attribute_groups[each]} }}" for each in used)
    needs = tuple(each for each in called if _is_foreign(module, each))
    return Loan(str(llvm.reparse("\n".join(lines))), signature, needs)


def _definition(function: Function, linkage_: str, symbol: str) -> str:
    header = _LINKAGE.sub(f"define {linkage_}", _PLACEMENT.sub("", function.header))
    return f"{header.replace(f'{function.symbol}(', f'{symbol}(', 1)}\n{function.body}}}"


def _variable(module: Module, symbol: str, users: Iterable[Function]) -> str | None:
    """Returns how another file declares or repeats a global, if it can."""
    found = variable(module, symbol)
    if found is None or found.type is None or found.kind not in ("global", "constant"):
        return None
    if any(word.startswith(("thread_local", "addrspace", "extern_weak")) for word in found.words):
        return None
    if not found.is_local:
        is_sized = not linkage.is_weak(found.text) and "_odr" not in " ".join(found.words)
        # An inline variable may be left out of its object once nothing there uses it.
        return f"external {found.kind} {found.type}" if is_sized else None
    is_table = found.kind == "constant" and not found.has_section and "@" not in found.rest
    if not is_table or not all(_only_reads(each, symbol) for each in users):
        return None
    return _ATTACHMENT.sub("", _PLACEMENT.sub("", found.text))


def _only_reads(function: Function, symbol: str) -> bool:
    """Says whether a function cannot tell a constant from a copy of it at another address."""
    flow = ControlFlow(function)

    def reads(user: Instruction) -> bool:
        if user.opcode == "getelementptr":
            return all(escapes.only_accesses(*each) for each in escapes.uses(flow, user.name))
        return user.opcode == "load" or user.callee.startswith("@llvm.memcpy")

    return all(reads(each) for each in flow.block_of if symbol in syntax.globals_in(each.text))


def borrow(module: Module, borrowers: Collection[str], loans: Mapping[str, Loan]) -> str:
    """Returns the module with the copies, which the loops of some functions then call."""
    for function in map(module.functions.__getitem__, borrowers):
        blocks = ControlFlow(function).loop_of
        called = _closure(module, map(str, blocks))
        helpers = (module.functions[each] for each in called if each in module.functions)
        for block in (*blocks, *(block for each in helpers for block in each.blocks)):
            block.instructions = [_redirected(module, each, loans) for each in block.instructions]
    for symbol, loan in loans.items():
        module.append(signatures.declaration(_copy_of(symbol), loan.signature))
        # The linker must still take the lender from its archive, with its constructors.
        if symbol in module.declarations:
            mention = syntax.with_suffix(symbol, ".polly.kept")
            module.append(f"{mention} = weak_odr hidden constant ptr {symbol}")
    whole = llvm.load(str(module))
    for loan in loans.values():
        part = Module(loan.text)
        for block in (block for each in part.functions.values() for block in each.blocks):
            block.instructions = [_redirected(part, each, loans) for each in block.instructions]
        for each in loan.needs:
            part.append(signatures.declaration(_copy_of(each), loans[each].signature))
        whole.link_in(llvm.load(str(part), beside=whole))
    for symbol in loans:
        whole.get_function(_copy_of(symbol)[1:]).linkage = "internal"
    whole.verify()
    return str(whole)


def unaffected_loops(module: Module) -> set[Location]:
    """Returns the places of the loops that lead to none of the copies that `borrow` has added."""
    places: dict[bool, set[Location | None]] = {True: {None}, False: set()}
    for function in filter(has_loop, module.functions.values()):
        for loop in ControlFlow(function).all_loops():
            is_affected = any(_SUFFIX in each for each in _closure(module, map(str, loop.blocks)))
            places[is_affected].add(debug.loop_location(module, loop))
    return set(filter(None, places[False] - places[True]))


def _redirected(module: Module, call: Instruction, loans: Mapping[str, Loan]) -> Instruction:
    loan = loans.get(call.callee) if call.callee in module.declarations else None
    if loan is None or signatures.of_call(call) != loan.signature:
        return call
    return Instruction(call.text.replace(f"{call.callee}(", f"{_copy_of(call.callee)}(", 1))
