"""Takes the benchmark's figures."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpujit
from gpujit import _runtime

from . import libraries
from .catalogue import Program, digest

RUNS = 3
_ROOT = Path(__file__).resolve().parents[2]


class CompileError(Exception):
    """`opt-py` failed."""


@dataclass(frozen=True)
class Compilation:
    ir: str
    seconds: float
    peak_mb: float


def compile_program(program: Program, flags: list[str]) -> Compilation:
    """Runs `opt-py` in a process of its own, start-up included.

    A child's peak memory is never below its parent's, so this comes before any large allocation.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"{program.name}.ll"), Path(folder, "offloaded.ll")
        source.write_text(program.ir)
        command = [sys.executable, "-m", "tools.opt", *flags, str(source), "-o", str(output)]
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=_ROOT) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise CompileError(f"opt-py failed on {program.name}")
        return Compilation(output.read_text(), seconds, usage.ru_maxrss * 1024 / 1e6)


def run_program(program: Program, ir: str) -> dict[str, Any]:
    """Medians over `RUNS` calls on fresh inputs, after one to warm up. Every call is checked."""
    expected, inputs = program.expected_digest(), program.inputs()
    runs, same_bits = [], True
    _runtime.collect_times(True)
    with gpujit.load(ir) as library:
        function = library[program.name]
        for _ in range(1 + RUNS):
            arguments = [
                value.copy() if isinstance(value, np.ndarray) else value for value in inputs
            ]
            _runtime.reset_stats()
            start = time.perf_counter()
            result = function(*arguments)
            elapsed = 1000 * (time.perf_counter() - start)
            runs.append(gpujit.stats() | {"region_ms": elapsed})
            same_bits &= digest([result, *arguments]) == expected
    timed = runs[1:]
    return {
        "same_bits": same_bits,
        "launches": min(run["launches"] for run in runs),
        **{key: timed[-1][key] for key in ("bytes_to_device", "bytes_to_host")},
        **{
            key: statistics.median(run[key] for run in timed)
            for key in ("device_ms", "transfer_ms", "region_ms")
        },
    }


def time_library(program: Program) -> float | None:
    """The device time of the program's counterpart in `libraries`, if it has one and CuPy works."""
    counterpart = getattr(libraries, program.name, None)
    if counterpart is None:
        return None
    try:
        import cupy
        from cupyx.profiler import benchmark

        arguments = tuple(
            cupy.asarray(value) if isinstance(value, np.ndarray) else value
            for value in program.inputs()
        )
        times = benchmark(counterpart, arguments, n_repeat=RUNS, n_warmup=RUNS).gpu_times
    except (ImportError, RuntimeError, OSError) as error:
        print(f"{program.name}: the library was not timed: {error}", file=sys.stderr)
        return None
    return 1000 * float(np.median(times))
