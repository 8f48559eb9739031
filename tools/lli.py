"""`lli-py`: offloads an LLVM module and runs its `main` in this process."""

from __future__ import annotations

import sys

from . import files, flags
from .command import Command
from .diagnostics import CommandError


def _run(settings: flags.Settings, operands: list[str]) -> None:
    argv = operands or ["-"]
    source = files.read(argv[0])

    import gpujit

    from . import compilation, execution

    try:
        with compilation.diagnosing(argv[0]):
            emulated = execution.choose_device().startswith("emulator")
            if emulated:
                settings.options["emulate"] = True
            result = compilation.offload(source, settings, is_cached=True)
            execution.run_main(result.ir, argv, settings.speed_level, emulated=emulated)
    except gpujit.LoadError as error:
        raise CommandError(str(error), files.display_name(argv[0])) from None
    except gpujit.Error as error:
        raise CommandError(str(error)) from None


COMMAND = Command(
    name="lli-py",
    operands="FILE [ARGS]",
    summary="Offload an LLVM module and run it: on the GPU if there is one, else on the emulator.",
    flags=flags.COMPILER | flags.GENERAL,
    action=_run,
    flags_end_at_operand=True,
)
main = COMMAND.main

if __name__ == "__main__":
    sys.exit(main())
