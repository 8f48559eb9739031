"""Turns calls through pointers into direct calls, where the pointer proves to be a known function.

A *gate* stands beside such a function and calls it, so that other files can reach even a `static`
one. A *dispatcher* compares the pointer with the functions behind some gates, and calls through the
pointer if it is none of them. So nothing depends on the list being complete.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from passes.ir import llvm, signatures, syntax
from passes.ir.edits import Call
from passes.ir.instruction import Instruction
from passes.ir.module import Module
from passes.ir.signatures import Signature

_DISPATCHER = "@polly.dispatch."


class Gate(NamedTuple):
    symbol: str
    target: str


@dataclass(frozen=True)
class Dispatch:
    signature: Signature
    callers: tuple[str, ...]
    """The functions whose calls with this signature are changed."""
    gates: tuple[str, ...]


def is_dispatcher(symbol: str) -> bool:
    return symbol.startswith(_DISPATCHER)


def add(module: Module, gates: tuple[Gate, ...], dispatches: tuple[Dispatch, ...]) -> None:
    """The module must be read again before it is analysed."""
    for gate in gates:
        module.append(_gate(module, gate))
    foreign = {gate: each.signature for each in dispatches for gate in each.gates}
    for symbol in sorted(foreign.keys() - {each.symbol for each in gates}):
        module.append(f"{_address(symbol)} = external hidden constant ptr")
        module.append(signatures.declaration(symbol, foreign[symbol], "hidden"))
    for number, dispatch in enumerate(dispatches):
        symbol = f"{_DISPATCHER}{number}"
        module.append(_dispatcher(symbol, dispatch))
        for block in (b for each in dispatch.callers for b in module.functions[each].blocks):
            block.instructions = [_redirected(i, dispatch, symbol) for i in block.instructions]


def _address(gate: str) -> str:
    return syntax.with_suffix(gate, ".target")


def _parameters(signature: Signature) -> list[str]:
    return [f"{each} %argument{number}" for number, each in enumerate(signature[1:])]


def _forwarding(callee: str, signature: Signature, name: str) -> list[str]:
    """Returns the lines that call a function with our own arguments, and return its result."""
    result = signatures.result_type(signature)
    value = "" if result == "void" else name
    call = f"tail call {signature[0]} {callee}({', '.join(_parameters(signature))})"
    return [f"  {value}{' = ' * bool(value)}{call}", f"  ret {result} {value}"]


def _gate(module: Module, gate: Gate) -> str:
    target = module.functions[gate.target]
    signature = signatures.of_function(target)
    assert signature
    head = f"{signature[0]} {gate.symbol}({', '.join(_parameters(signature))})"
    processor = llvm.target_attributes(module.attributes(target.header))
    lines = [
        f"{_address(gate.symbol)} = hidden constant ptr {gate.target}",
        f"define hidden {head} noinline uwtable {processor} {{",
        *_forwarding(gate.target, signature, "%result"),
        "}",
    ]
    return "\n".join(lines)


def _dispatcher(symbol: str, dispatch: Dispatch) -> str:
    signature = dispatch.signature
    parameters = ", ".join([*_parameters(signature), "ptr %callee"])
    lines = [f"define internal {signature[0]} {symbol}({parameters}) noinline uwtable {{", "try0:"]
    for number, gate in enumerate(dispatch.gates):
        lines += [
            f"  %target{number} = load ptr, ptr {_address(gate)}",
            f"  %is{number} = icmp eq ptr %callee, %target{number}",
            f"  br i1 %is{number}, label %call{number}, label %try{number + 1}",
            f"call{number}:",
            *_forwarding(gate, signature, f"%result{number}"),
            f"try{number + 1}:",
        ]
    return "\n".join([*lines, *_forwarding("%callee", signature, "%result"), "}"])


def _redirected(old: Instruction, dispatch: Dispatch, dispatcher: str) -> Instruction:
    if signatures.of_call(old) != dispatch.signature or old.parts.detail[0] != "%":
        return old
    call = Call.read(old.text, old.parts.detail)
    arguments = (*call.arguments, f"ptr {call.symbol}")
    return Instruction(str(replace(call, symbol=dispatcher, arguments=arguments)))
