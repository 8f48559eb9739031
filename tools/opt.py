"""`opt-py`: LLVM IR in, IR or an object file with its loops offloaded out."""

from __future__ import annotations

import os
import sys

from . import files, flags
from .command import Command
from .diagnostics import CommandError


def _offload(settings: flags.Settings, operands: list[str]) -> None:
    if len(operands) > 1:
        raise CommandError(f"expected one input file, not {len(operands)}: {' '.join(operands)}")
    writes = not (settings.disable_output or settings.analyze)
    as_object = settings.filetype == "obj"
    if writes and as_object and settings.output == "-" and os.isatty(1):
        raise CommandError("will not write an object file to a terminal; use -o FILE")
    name = operands[0] if operands else "-"
    source = files.read(name)

    from . import compilation

    with compilation.diagnosing(name):
        ir = compilation.offload(source, settings).ir
        if writes:
            output = compilation.to_object(ir, settings.speed_level) if as_object else ir
            files.write(settings.output, output)


COMMAND = Command(
    name="opt-py",
    operands="[FILE or -] [-o OUT]",
    summary="Offload the loops of an LLVM module (.ll or .bc) to NVIDIA GPUs.",
    flags=flags.OUTPUT | flags.COMPILER | flags.GENERAL,
    action=_offload,
)
main = COMMAND.main

if __name__ == "__main__":
    sys.exit(main())
