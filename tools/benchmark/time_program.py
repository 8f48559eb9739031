"""The worker that compiles, checks and times one program: `NAME DEVICE FLAG...`."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import gpujit
from gpujit import _runtime
from passes.ir import llvm

from . import catalogue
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
        self._expected = [each.copy() if _is_array(each) else each for each in self._inputs]
        self._arguments = [each.copy() if _is_array(each) else each for each in self._inputs]
        figures["cpu_ms"] = _milliseconds(self._load(self._program.ir), self._expected)
        _runtime.select_device(self._device)
        _runtime.collect_times(True)
        self._function = self._load(ir)
        self._first = self._run()
        return figures | {key: self._first[key] for key in ("same_bits", "launches")}

    def measure(self) -> Figures:
        if self._device == "emulator":
            return {}
        runs = [self._run() for _ in range(RUNS)]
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

    def _load(self, ir: str) -> Callable[..., Any]:
        """The function, optimised as by `clang -O3`."""
        module = llvm.reparse(ir)
        llvm.optimise(module, llvm.host_machine(module, 3), 3)
        return gpujit.load(str(module))[self._program.function]

    def _run(self) -> Figures:
        for argument, given in zip(self._arguments, self._inputs, strict=True):
            if _is_array(given):
                np.copyto(argument, given)
        _runtime.reset_stats()
        elapsed = _milliseconds(self._function, self._arguments)
        pairs = zip(self._arguments, self._expected, strict=True)
        same = all(np.array_equal(_bits(a), _bits(b)) for a, b in pairs if _is_array(a))
        return gpujit.stats() | {"region_ms": elapsed, "same_bits": same}


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _bits(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def _milliseconds(function: Callable[..., Any], arguments: Sequence[Any]) -> float:
    start = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    trial = _Trial(*sys.argv[1:])
    serve(trial.prepare, trial.measure)
