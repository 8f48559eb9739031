"""The worker that compiles, checks and times one program: `NAME DEVICE FLAG...`."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gpujit
from gpujit import _runtime

from . import catalogue
from .reference import copied, digest, load, milliseconds, reference
from .workers import Figures, serve

RUNS = 3


class _Trial:
    def __init__(self, name: str, device: str, *flags: str) -> None:
        self._program = catalogue.programs(small=device == "emulator")[name]
        self._device, self._flags = device, flags

    def prepare(self) -> Figures:
        # A child's peak memory is never below its parent's, so this comes before the arrays.
        ir, figures = self._compile()
        self._inputs = self._program.inputs()
        self._arguments = copied(self._inputs)
        expected, figures["cpu_ms"] = reference(self._program, self._inputs)
        _runtime.select_device(self._device)
        _runtime.collect_times(True)
        self._function = load(self._program, ir)
        self._first = self._run()
        self._first["same_bits"] = digest(self._arguments) == expected
        self._results = copied(self._arguments)
        return figures | {key: self._first[key] for key in ("same_bits", "launches")}

    def measure(self) -> Figures:
        if self._device == "emulator":
            return {}
        runs = [self._run() | {"same_bits": self._is_as_before()} for _ in range(RUNS)]
        return {
            "same_bits": all(run["same_bits"] for run in (self._first, *runs)),
            "launches": min(run["launches"] for run in (self._first, *runs)),
            **{
                key: statistics.median(run[key] for run in runs)
                for key in ("device_ms", "transfer_ms", "region_ms")
            },
            **{key: runs[-1][key] for key in ("bytes_to_device", "bytes_to_host")},
        }

    def _compile(self) -> tuple[str, Figures]:
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, f"{self._program.name}.ll"), Path(folder, "offloaded.ll")
            source.write_text(self._program.ir)
            command = [sys.executable, "-m", "tools.opt", *self._flags, source, "-o", output]
            with subprocess.Popen([*map(str, command)]) as child:
                _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"opt-py failed on {self._program.name}")
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
            return output.read_text(), {"compile_s": seconds, "compile_mb": megabytes}

    def _run(self) -> Figures:
        for argument, given in zip(self._arguments, self._inputs, strict=True):
            if isinstance(given, np.ndarray):
                np.copyto(argument, given)
        _runtime.reset_stats()
        elapsed = milliseconds(self._function, self._arguments)
        return gpujit.stats() | {"region_ms": elapsed}

    def _is_as_before(self) -> bool:
        """Faster than a digest, which matters while other workers wait for the GPU."""
        return all(
            np.array_equal(now.view(f"u{now.itemsize}"), before.view(f"u{now.itemsize}"))
            for now, before in zip(self._arguments, self._results, strict=True)
            if isinstance(now, np.ndarray)
        )


if __name__ == "__main__":
    trial = _Trial(*sys.argv[1:])
    serve(trial.prepare, trial.measure)
