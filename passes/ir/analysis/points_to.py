"""Which objects each pointer may point to, and which objects other files can reach.

This is Andersen's inclusion-based analysis, without regard to order, calling context or fields. An
object is a global, a stack variable or an allocation site, and a set of them is a bit mask. One
more object, `UNKNOWN`, stands for all that has escaped and for all memory of other files.

The results hold during a call of one of the given entry functions. Code of another file may call
back into the module meanwhile. Such a call starts with pointers that have escaped already, and with
the globals that its functions name, so these globals count as escaped.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator

from passes.ir import syntax
from passes.ir.analysis import library, linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.library import Library
from passes.ir.instruction import Instruction
from passes.ir.module import Module

UNKNOWN = 1
MAINS = ("@main", "@_QQmain")
"""The main programs of C and of flang. Nothing calls them a second time."""

_MENTION = re.compile(rf"[%@]{syntax.NAME}")
_GLOBAL = re.compile(rf"@{syntax.NAME}")
_ADDRESS_TAKEN = re.compile(rf"(?>@{syntax.NAME})(?!\()")
_INTERNAL = re.compile(r"(?:define )?(internal|private) ")
_NUMBERS = re.compile(r"(<\d+ x )?(void|i1|i16|i32|b?float|half|double|x86_fp80|fp128)>?")
"""The types that cannot hold an address."""
_PASSING = frozenset(
    [
        *("phi", "select", "freeze", "bitcast", "addrspacecast"),
        *("extractvalue", "insertvalue", "extractelement", "insertelement", "shufflevector"),
        *("add", "sub", "and", "or", "xor", "shl", "lshr"),
    ]
)
"""The instructions whose result may be an address that is among their operands."""
_INERT = frozenset(
    [
        *("br", "switch", "unreachable", "resume", "fence", "icmp", "fcmp"),
        *("fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fptrunc", "fpext"),
        *("fptoui", "fptosi", "uitofp", "sitofp", "trunc", "zext", "sext"),
        *("mul", "sdiv", "udiv", "srem", "urem", "ashr"),
    ]
)
_ESCAPED = "escaped"
_FOREIGN = "foreign"
"""Two variables of the graph: all that has escaped, and a pointer to `UNKNOWN` alone."""


def members(objects: int) -> Iterator[int]:
    while objects:
        yield (lowest := objects & -objects)
        objects ^= lowest


def named_without_call(module: Module) -> list[str]:
    """Returns the symbols whose addresses are taken, other than by the list of constructors."""
    texts = [text for symbol, text in module.globals.items() if symbol != "@llvm.global_ctors"]
    texts += (each.body for each in module.functions.values())
    return [symbol for text in texts for symbol in _ADDRESS_TAKEN.findall(text)]


class _Graph:
    """Inclusions between variables. An object, as a variable, holds the pointers stored in it."""

    def __init__(self) -> None:
        self.sets: dict[Hashable, int] = defaultdict(int)
        self._successors: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._loads: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._stores: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._news: dict[Hashable, int] = {}
        self.add(_FOREIGN, UNKNOWN)
        self.load(_ESCAPED, _ESCAPED)
        self.store(_ESCAPED, _FOREIGN)

    def add(self, variable: Hashable, objects: int) -> None:
        if new := objects & ~self.sets[variable]:
            self.sets[variable] |= new
            self._news[variable] = self._news.get(variable, 0) | new

    def copy(self, target: Hashable, source: Hashable) -> None:
        self._successors[source].add(target)
        self.add(target, self.sets[source])

    def load(self, target: Hashable, pointer: Hashable) -> None:
        self._loads[pointer].append(target)

    def store(self, pointer: Hashable, source: Hashable) -> None:
        self._stores[pointer].append(source)

    def solve(self) -> None:
        while self._news:
            variable, new = self._news.popitem()
            for target in self._successors.get(variable, ()):
                self.add(target, new)
            loads, stores = self._loads.get(variable, ()), self._stores.get(variable, ())
            for each in members(new) if loads or stores else ():
                for target in loads:
                    self.copy(target, _FOREIGN if each == UNKNOWN else each)
                for source in stores:
                    self.copy(_ESCAPED if each == UNKNOWN else each, source)


class PointsTo:
    def __init__(
        self,
        module: Module,
        known: Library,
        entries: Collection[str],
        exported: Collection[str] = (),
    ) -> None:
        """The results also hold between calls of the `exported` functions by other files."""
        entries = [*entries, *exported]
        self._module, self._library, self._graph = module, known, _Graph()
        self._objects = 1
        self.globals = {symbol: self._new_object(symbol) for symbol in module.globals}
        self.variables: dict[str, int] = defaultdict(int)
        """The stack variables of each function."""
        constructors = _GLOBAL.findall(module.globals.get("@llvm.global_ctors", ""))
        self._read_globals(self._callbacks(entries))
        for symbol in self._closure([*entries, *MAINS, *constructors]):
            self._read_function(symbol)
        for symbol in {*entries, *MAINS, *constructors} & module.functions.keys():
            for name in module.functions[symbol].arguments:
                self._graph.add((symbol, name), UNKNOWN)
        self._escape((symbol, "result") for symbol in exported)
        self._graph.solve()
        self.escaped = self._graph.sets[_ESCAPED] | UNKNOWN

    def of(self, function: str, operand: str) -> int:
        """The objects that an operand of a function may point to."""
        found = 0
        for each in _variables(function, operand):
            found |= self._graph.sets.get(each, 0)
        return found or UNKNOWN

    def stored_in(self, objects: int) -> int:
        """The objects that a pointer which is loaded from one of these may point to."""
        found = objects & UNKNOWN
        for each in members(objects):
            found |= self._graph.sets.get(each, 0)
        return found or UNKNOWN

    def _new_object(self, pointer: Hashable) -> int:
        self._objects <<= 1
        self._graph.add(pointer, self._objects)
        return self._objects

    # The module.

    def _closure(self, symbols: Iterable[str]) -> list[str]:
        """Some functions, and all that they name."""
        functions = self._module.functions
        found = list(dict.fromkeys(each for each in symbols if each in functions))
        seen = set(found)
        for symbol in found:
            for each in _GLOBAL.findall(functions[symbol].body):
                if each in functions and each not in seen:
                    seen.add(each)
                    found.append(each)
        return found

    def _callbacks(self, entries: Collection[str]) -> list[str]:
        """The functions that another file can make run, and the entries that can be left early."""
        module = self._module
        roots = named_without_call(module)
        roots += (
            symbol
            for symbol, function in module.functions.items()
            if symbol not in MAINS and (symbol in entries or not _INTERNAL.match(function.header))
        )
        return self._closure(roots)

    def _read_globals(self, callbacks: list[str]) -> None:
        module, graph = self._module, self._graph
        named = {each for f in callbacks for each in _GLOBAL.findall(module.functions[f].body)}
        for symbol, text in module.globals.items():
            is_alias = linkage.is_alias(text)
            is_placed = ', section "' in text
            if is_alias or is_placed or symbol in named or not _INTERNAL.match(text):
                graph.copy(_ESCAPED, symbol)
            if is_alias:
                graph.add(symbol, UNKNOWN)
            for each in _GLOBAL.findall(text):
                graph.copy(_ESCAPED if "ptrtoint" in text else self.globals[symbol], each)

    # Instructions.

    def _read_function(self, symbol: str) -> None:
        flow = ControlFlow(self._module.functions[symbol])
        for each in flow.block_of:
            if "ptrtoint (" in each.text:
                self._escape(_GLOBAL.findall(each.text))
            if each.opcode not in _INERT and each.opcode[0] != "#":
                self._read(flow, each)

    def _escape(self, variables: Iterable[Hashable]) -> None:
        for each in variables:
            self._graph.copy(_ESCAPED, each)

    def _read(self, flow: ControlFlow, instruction: Instruction) -> None:
        graph, symbol, opcode = self._graph, flow.function.symbol, instruction.opcode
        result: Hashable = symbol, instruction.name
        sources: list[Hashable] = []
        if opcode in ("call", "invoke"):
            self._read_call(flow, instruction)
        elif opcode == "alloca":
            self.variables[symbol] |= self._new_object(result)
        elif opcode == "load":
            if self._may_move_address(instruction, instruction.parts.type):
                for pointer in _variables(symbol, instruction.operands[0].text):
                    graph.load(result, pointer)
        elif opcode == "store":
            value, place = instruction.operands
            if self._may_move_address(instruction, value.type):
                for pointer in _variables(symbol, place.text):
                    for source in _variables(symbol, value.text):
                        graph.store(pointer, source)
        elif opcode == "getelementptr":
            sources = _variables(symbol, instruction.operands[0].text) or [_FOREIGN]
        elif opcode == "ret":
            result, sources = (symbol, "result"), _variables(symbol, instruction.text)
        elif opcode in _PASSING or (opcode == "ptrtoint" and _is_compared(flow, instruction)):
            sources = _variables(symbol, instruction.text.partition(" = ")[2])
        else:
            self._escape(_variables(symbol, instruction.text))
            sources = [_FOREIGN]
        for source in sources:
            graph.copy(result, source)

    def _may_move_address(self, access: Instruction, type_: str) -> bool:
        """An integer may be the bits of a pointer, unless type-based aliasing rules that out."""
        tag = self._module.metadata.get(access.parts.options.get("!tbaa", ""), "")
        if syntax.bits(type_) and len(nodes := re.findall(r"!\d+", tag)) > 1:
            return '"omnipotent char"' in self._module.metadata[nodes[1]]
        return not _NUMBERS.fullmatch(type_)

    def _read_call(self, flow: ControlFlow, call: Instruction) -> None:
        graph, symbol = self._graph, flow.function.symbol
        result = symbol, call.name
        arguments = [
            [] if _NUMBERS.fullmatch(each.type) else _variables(symbol, each.text)
            for each in call.operands
        ]
        callee = self._module.functions.get(call.parts.detail)
        attributes = self._library.attributes(call)
        if self._library.is_allocation(call):
            self._new_object(result)
        elif (signature := self._library.signature(call, flow)) is not None:
            self._read_library_call(call, result, signature, arguments)
        elif callee and not linkage.is_weak(callee.header):
            parameters = [(callee.symbol, name) for name in callee.arguments]
            for number, argument in enumerate(arguments):
                for each in argument:
                    graph.copy(parameters[number] if number < len(parameters) else _ESCAPED, each)
            graph.copy(result, (callee.symbol, "result"))
            if linkage.is_interposable(self._module, callee.header):
                self._escape(_variables(symbol, call.text))
                graph.add(result, UNKNOWN)
        elif call.parts.detail.startswith("@llvm.") and "memory(none)" in attributes:
            for each in (each for argument in arguments for each in argument):
                graph.copy(result, each)
        else:
            # The text also has the operands of inline assembly and of bundles.
            self._escape(_variables(symbol, call.text))
            graph.add(result, UNKNOWN)

    def _read_library_call(
        self, call: Instruction, result: Hashable, signature: str, arguments: list[list[Hashable]]
    ) -> None:
        graph, name = self._graph, library.name_of(call)
        stored = result, "stored", call
        if name in library.COPIES:
            for pointer in arguments[1]:
                graph.load(stored, pointer)
        elif "O" in signature:
            self._new_object(stored)
        elif name == "fread" or signature.endswith("s"):
            graph.add(stored, UNKNOWN)
        for letter, argument in zip(signature.ljust(len(arguments), "w"), arguments, strict=True):
            for pointer in argument if letter in "wWO" else ():
                graph.store(pointer, stored)
        if call.parts.type == "ptr":
            returns_first = name in library.COPIES or name == "memset"
            for source in arguments[0] if returns_first else [_FOREIGN]:
                graph.copy(result, source)


def _variables(function: str, text: str) -> list[Hashable]:
    """The variables of the graph that some text names."""
    names = _MENTION.findall(text)
    found: list[Hashable] = [each if each[0] == "@" else (function, each) for each in names]
    return [*found, _FOREIGN] if "inttoptr (" in text else found


def _is_compared(flow: ControlFlow, cast: Instruction) -> bool:
    """Whether an address is made a number only for a test or for a distance."""
    return all(each.opcode in ("icmp", "sub") for each in flow.users.get(cast.name, ()))
