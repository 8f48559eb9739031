"""Tests and benchmarks on a machine that has a GPU but no clang, and the preparation for it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from gpujit._machine import has_gpu

_ROOT = Path(__file__).resolve().parents[2]
_SANITIZERS = ("memcheck", "racecheck")
STEPS = ("tests", *_SANITIZERS, "benchmark")
DEFAULT_STEPS = ("tests", "benchmark")

# The runtime's own tests make bad launches on purpose, so they are not run under a sanitizer.
_SANITIZED_TESTS = ("test/execution",)
_MOST_SANITIZERS = 8
_SERIAL = "--numprocesses=0"
_BENCHMARK = (sys.executable, "-m", "tools.benchmark")


@dataclass(frozen=True)
class Selection:
    steps: Sequence[str]
    tests: Sequence[str]
    keywords: str
    programs: Sequence[str]

    def pytest(self, *flags: str, default_tests: Sequence[str] = ()) -> list[str]:
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu"]
        return [*command, "-k", self.keywords, *flags, *(self.tests or default_tests)]


def prepare(selection: Selection) -> int:
    """Caches the IR of the GPU tests, by rehearsing them on the emulator, and of the benchmark."""
    outcomes = {}
    if set(selection.steps) - {"benchmark"}:
        outcomes["tests"] = _step(selection.pytest("--rehearse"))
    if "benchmark" in selection.steps:
        outcomes["benchmark"] = _step([*_BENCHMARK, "--prepare", *selection.programs])
    return _summarise(outcomes)


def run(selection: Selection, json_file: str | None) -> int:
    os.environ.setdefault("POLLY_MANAGED_BACKING", "pinned")
    if not has_gpu():
        sys.exit("error: there is no usable GPU; 'python -m gpujit' says why")
    outcomes = {}
    if "tests" in selection.steps:
        outcomes["tests"] = _step(selection.pytest())
    for tool in _SANITIZERS:
        if tool in selection.steps:
            outcomes[tool] = _sanitize(tool, selection)
    if "benchmark" in selection.steps:
        report = ["--json", str(Path(json_file).resolve())] if json_file else []
        outcomes["benchmark"] = _step([*_BENCHMARK, *report, *selection.programs])
    return _summarise(outcomes)


def _step(command: Sequence[str]) -> bool:
    return subprocess.run(command, cwd=_ROOT, check=False).returncode == 0


def _sanitize(tool: str, selection: Selection) -> bool:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(toolkit / "compute-sanitizer")
    if sanitizer is None:
        print(f"error: {tool} needs compute-sanitizer on PATH", file=sys.stderr)
        return False
    command = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--print-limit", "10"]
    command += ["--target-processes", "all"]
    if tool == "memcheck":
        # The runtime asks the driver about pointers that it may not know, and expects refusals.
        command += ["--report-api-errors", "no"]
    # pytest's own workers hang at start under one sanitizer, so each share gets a sanitizer.
    shares = [replace(selection, tests=each).pytest(_SERIAL) for each in _shares(selection)]
    with ThreadPoolExecutor(_MOST_SANITIZERS) as pool:
        clean = list(pool.map(lambda share: _report(tool, [*command, *share]), shares))
    return bool(clean) and all(clean)


def _shares(selection: Selection) -> list[list[str]]:
    """The tests to sanitize, dealt out. If pytest finds none or fails, it says why."""
    done = _capture(selection.pytest(_SERIAL, "--collect-only", default_tests=_SANITIZED_TESTS))
    if done.returncode:
        print(done.stdout, flush=True)
        return []
    tests = list(takewhile(bool, done.stdout.splitlines()))
    count = min(len(tests), os.cpu_count() or 1, _MOST_SANITIZERS)
    return [tests[first::count] for first in range(count)]


def _report(title: str, command: Sequence[str]) -> bool:
    done = _capture(command)
    print(f"{title}:\n{done.stdout}", flush=True)
    return done.returncode == 0


def _capture(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=_ROOT, stdout=subprocess.PIPE, errors="replace", check=False)


def _summarise(outcomes: Mapping[str, bool]) -> int:
    print(", ".join(f"{step}: {'ok' if ok else 'FAILED'}" for step, ok in outcomes.items()))
    return 0 if all(outcomes.values()) else 1
