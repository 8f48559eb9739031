"""libdevice's functions compiled for the CPU, so that the emulator rounds them as a GPU does."""

from __future__ import annotations

from collections.abc import Collection

from llvmlite import ir

from passes.codegen import types
from passes.codegen.targets import nvptx, twin_instructions
from passes.codegen.targets.twin_instructions import UnknownInstructionError
from passes.errors import OptionError
from passes.ir import portable, syntax
from passes.ir.module import Module
from passes.options import Options

PREFIX = "polly_device_"
"""Starts the name of everything here. A twin calls `sin` as `polly_device_sin`."""


def definitions(additions: ir.Module, options: Options) -> dict[str, str]:
    """Returns the text of each symbol that the functions which twins have declared need."""
    wanted = [each for name, each in additions.globals.items() if name.startswith(PREFIX)]
    if not wanted:
        return {}
    module = Module(nvptx.optimised_library(wanted, PREFIX, options))
    own = module.functions.keys() | module.globals.keys()
    parts = [
        *(f"{symbol} = {text}" for symbol, text in module.globals.items()),
        *map(str, module.functions.values()),
    ]
    text = portable.without_target_details("\n".join(parts))
    try:
        text = _with_cpu_instructions(additions, module, text, own)
    except UnknownInstructionError as error:
        raise OptionError(
            f"the emulator does not know the instruction '{error}' of this libdevice; "
            "the one in the 'math' extra works"
        ) from None
    text = portable.with_internal_linkage(text)
    result = Module(text + "\n")
    return {
        **{
            s: portable.without_target_details(line)
            for s, line in module.declarations.items()
            if s in text
        },
        **{symbol: f"{symbol} = {text}" for symbol, text in result.globals.items()},
        **{symbol: str(function) for symbol, function in result.functions.items()},
    }


def _with_cpu_instructions(
    additions: ir.Module, module: Module, text: str, own: Collection[str]
) -> str:
    def stand_in(instruction: str, result: str, arguments: str) -> str:
        name = f"{PREFIX}ptx.{instruction}.{len(syntax.fields(arguments[1:-1]))}"
        name += f".{syntax.fields(arguments[1:-1])[0][0]}"
        if name not in additions.globals:
            listed = [types.ir_type(each[0]) for each in syntax.fields(arguments[1:-1])]
            is_pair = result[0] == "{"
            returned = ir.LiteralStructType(listed[:1] * 2) if is_pair else types.ir_type(result)
            function = ir.Function(additions, ir.FunctionType(returned, listed), name)
            function.linkage = "internal"
            twin_instructions.define(function, instruction)
        return f"@{name}"

    def renamed(symbol: str) -> str:
        if symbol.startswith("@llvm.nvvm."):
            head, _, arguments = module.declarations[symbol].partition(symbol)
            instruction = symbol.removeprefix("@llvm.nvvm.")
            return stand_in(instruction, head.split()[-1], arguments[: arguments.index(")") + 1])
        is_private = symbol in own and not symbol.startswith(f"@{PREFIX}")
        return f"@{PREFIX}{symbol[1:]}" if is_private else symbol

    return syntax.rename_symbols(portable.with_calls_for_assembly(text, stand_in), renamed)
