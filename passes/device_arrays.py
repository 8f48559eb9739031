"""Compiles one function for calls in which some of its arguments point into device memory.

Kernels use those arrays in place. Wherever the CPU would touch one, or let its address out of
sight, the function reports that and returns instead.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from passes import pipeline
from passes.errors import InputError
from passes.ir import intrinsics, llvm, syntax
from passes.ir.analysis import hints, pointers
from passes.ir.analysis.call_graph import reached
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.canonicalise import normalise
from passes.ir.edits import with_always_inline
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.read import debug
from passes.options import Options
from passes.recursion import room_for_analysis
from passes.result import Result

_DEEPEST_CALLS = 16


@room_for_analysis()
def offload(
    ir: object, name: str, positions: Collection[int], options: Options, failure: str = ""
) -> Result:
    """`failure` is what the function then returns, where zero will not do."""
    module = Module(str(llvm.parse(ir)))
    symbol = next(each.symbol for each in module.functions.values() if each.name == name)
    called = reached(module, [symbol])
    for function in module.functions.values():
        if function.symbol not in called:
            module.set_attributes(
                function, f"{module.attributes(function.header)} {normalise.SKIP}"
            )
    function = module.functions[symbol]
    for position in positions:
        function.mark_argument(list(function.arguments)[position], pointers.ON_DEVICE)
    text = _flattened(str(module), symbol)
    if any(map(_is_runtime, syntax.callees_in(Module(text).functions[symbol].body))):
        raise InputError(f"'{name}' calls the runtime itself, so it cannot be given device arrays")
    always = replace(options, min_compute=0, process_unprofitable=True)
    result = pipeline.run(text, always, tolerant=not options.verify)
    module = Module(result.ir)
    # Residency may have moved the function's code to another, which has the same arguments.
    for each in filter(_takes_device_arrays, list(module.functions.values())):
        _confine(module, each, failure or "zeroinitializer")
    module.append("declare void @polly_privateRefuseAccess(ptr)")
    return replace(result, ir=str(llvm.reparse(str(module))))


def _takes_device_arrays(function: Function) -> bool:
    return pointers.ON_DEVICE in function.header


def _flattened(text: str, symbol: str) -> str:
    """Inlines the calls that are given device memory."""
    module = Module(str(llvm.reparse(text)))
    for _ in range(_DEEPEST_CALLS):
        normalise.normalise(module, [symbol])
        flow = ControlFlow(module.functions[symbol])
        addresses, marked = pointers.on_device(flow), False
        for block in flow.order:
            for position, call in enumerate(block.instructions):
                if _may_inline(module, call) and _uses(call, addresses):
                    block.instructions[position] = with_always_inline(call)
                    marked = True
        if not marked:
            break
    return str(module)


def _may_inline(module: Module, call: Instruction) -> bool:
    if call.opcode not in ("call", "invoke") or "alwaysinline" in module.attributes(call.text):
        return False
    callee = module.functions.get(call.parts.detail)
    is_hint = hints.hint(call) is not None
    return callee is not None and not is_hint and callee.symbol + "(" not in callee.body


def _uses(instruction: Instruction, addresses: set[str]) -> bool:
    return not addresses.isdisjoint(syntax.locals_in(instruction.text)[bool(instruction.name) :])


def _confine(module: Module, function: Function, failure: str) -> None:
    flow = ControlFlow(function)
    addresses = pointers.on_device(flow)
    ours = pointers.derived(flow, (n for n, each in flow.definitions.items() if _is_our_slot(each)))
    words = syntax.fields(function.header[: function.header.index(function.symbol + "(")])[-1]
    leave = "ret void" if words[-1] == "void" else f"ret {words[-1]} {failure}"
    for number, block in enumerate(flow.order):
        for position, each in enumerate(block.instructions):
            if _uses(each, addresses) and (deed := _deed(module, each, addresses, ours)):
                place = debug.location(module, each)
                message = f"the CPU would have to {deed}" + (f" at {place}" if place else "")
                text = "".join(f"\\{byte:02X}" for byte in message.encode() + b"\0")
                symbol = f"@polly_refusal_{len(module.globals)}"
                module.add(f'{symbol} = private constant [{len(text) // 3} x i8] c"{text}"')
                ending = [f"  call void @polly_privateRefuseAccess(ptr {symbol})", f"  {leave}"]
                _cut(flow, block, position, f"%polly.refused.{number}", ending)
                break


def _is_our_slot(instruction: Instruction) -> bool:
    return instruction.opcode == "alloca" and instruction.name.startswith(("%polly.", "%polly_"))


def _deed(
    module: Module, instruction: Instruction, addresses: set[str], ours: set[str]
) -> str | None:
    """What an instruction that uses an address in device memory does, if it must not."""
    opcode = instruction.opcode
    if opcode == "store":
        if instruction.operands[1].text in addresses:
            return "write a device array"
        is_ours = instruction.operands[1].text in ours
        return None if is_ours else "keep the address of a device array in memory"
    if opcode in ("load", "atomicrmw", "cmpxchg", "va_arg"):
        return "read a device array"
    callee = instruction.parts.detail if opcode in ("call", "invoke", "callbr") else None
    if callee is None or _is_runtime(callee) or intrinsics.leaves_memory_alone(callee):
        return None
    # Where such a hint's condition fails, a loop on the CPU has already come to the array.
    is_hint = hints.of_symbol(callee) is hints.Hint.UNLESS
    if is_hint or (callee in module.functions and _takes_device_arrays(module.functions[callee])):
        return None
    return f"pass a device array to '{syntax.unquote(callee)}'"


def _is_runtime(symbol: str) -> bool:
    return symbol.startswith("@polly_")


def _cut(flow: ControlFlow, block: Block, position: int, label: str, ending: list[str]) -> None:
    """Ends a block early. The rest stays, unreachable, since other blocks refer to it."""
    rest = Block(label, block.instructions[position:])
    block.instructions[position:] = map(Instruction, ending)
    flow.function.blocks.append(rest)
    for successor in flow.successors[block]:
        successor.instructions = [
            Instruction(syntax.rename_locals(each.text, {block.label: label}))
            if each.opcode == "phi"
            else each
            for each in successor.instructions
        ]
