"""What the commands have in common: signals, `--help`, `--version` and exit statuses."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

from . import files
from .arguments import Parser
from .diagnostics import CommandError, report
from .flags import Sections, Settings


@dataclass(frozen=True, kw_only=True)
class Command:
    name: str
    operands: str
    summary: str
    flags: Sections
    action: Callable[[Settings, list[str]], None]
    flags_end_at_operand: bool = False

    def main(self) -> int:
        """Runs the command on the process's arguments, and gives its exit status."""
        return guarded(self.name, lambda: self._run(sys.argv[1:]))

    def _run(self, words: list[str]) -> int:
        parser = Parser(self.flags)
        settings, operands = parser.parse(words, stop_at_operand=self.flags_end_at_operand)
        if settings.help:
            usage = f"usage: {self.name} [flags] {self.operands}"
            files.write("-", f"{usage}\n\n{self.summary}\n{parser.describe()}\n")
        elif settings.version:
            files.write("-", _versions(self.name))
        else:
            self.action(settings, operands)
        return 0


def guarded(name: str, action: Callable[[], int], failure: int = 1) -> int:
    """The exit status of a command's `action`, whose exceptions become diagnostics."""
    _restore_signals()
    gc.set_threshold(1_500_000, 4, 4)  # most of a compilation's objects last until its end
    atexit.register(gc.freeze)  # collecting them on the way out would only take time
    try:
        status = action()
        if sys.stdout:
            sys.stdout.flush()
    except CommandError as error:
        report(error.place or name, "error", str(error))
    except OSError as error:
        sys.stdout = sys.stderr  # or Python would try to flush it again on its way out
        report(os.fsdecode(error.filename or name), "error", error.strerror or str(error))
    except Exception as error:
        if os.environ.get("POLLY_DEBUG"):
            raise
        report(name, "error", f"internal error: {type(error).__name__}: {error}")
        report(name, "note", "set POLLY_DEBUG=1 for the traceback")
    else:
        return status
    return failure


def _restore_signals() -> None:
    """Ctrl-C and a closed pipe end the process quietly, even in the middle of native code."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _versions(name: str) -> str:
    from importlib import metadata

    def version(distribution: str) -> str:
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            return "(not installed)"

    libraries = ", ".join(f"{library} {version(library)}" for library in ("llvmlite", "islpy"))
    return f"{name} {version('opt-py')}\n{libraries}\n"
