"""Processes that get ready side by side, and then take their times one after another.

Each program and each library has its own, so a crash or a hang costs one row.
"""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Figures = dict[str, Any]


class Worker:
    """The parent's side. It starts the process, which runs `serve`."""

    def __init__(self, module: str, arguments: Sequence[str], patience_s: float) -> None:
        command = [sys.executable, "-m", f"{__package__}.{module}", *arguments]
        self._patience_s = patience_s
        self._process = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.figures: Figures = {}

    def wait_until_ready(self) -> Worker:
        self._receive()
        return self

    def measure(self) -> Figures:
        assert self._process.stdin
        with self._process:
            if "failure" not in self.figures:
                with suppress(BrokenPipeError):
                    self._process.stdin.write(b"\n")
                self._receive()
        return self.figures

    def _receive(self) -> None:
        output = self._process.stdout
        assert output
        if not select.select([output], [], [], self._patience_s)[0]:
            self._process.kill()
            self._process.wait()
            self.figures["failure"] = "TIMED OUT"
        elif line := output.readline():
            self.figures |= json.loads(line)
        else:
            self._process.wait()
            self.figures["failure"] = "FAILED"


def serve(prepare: Callable[[], Figures], measure: Callable[[], Figures]) -> None:
    """The worker's side. Whatever else it prints goes to standard error."""
    with os.fdopen(os.dup(1), "w") as parent:
        os.dup2(2, 1)
        print(json.dumps(prepare()), file=parent, flush=True)
        if sys.stdin.readline():
            print(json.dumps(measure()), file=parent, flush=True)
    # The parent waits for the device to be free, and unloading the libraries is slow.
    os._exit(0)
