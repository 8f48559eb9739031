"""The device time of a product and a stencil in each language, with and without fusing."""

from __future__ import annotations

import hashlib
import re
import statistics
import subprocess
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path
from typing import Any

import numpy as np

import gpujit
import passes
from gpujit import _machine, _runtime

from . import loops

LANGUAGES = ("C", "C++", "Fortran", "Rust", "Numba")
_FOLDER = Path(__file__).parent
_CLANG = ("-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm")
_FLANG = ("-O2", "-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false")
_RUSTC = ("--edition=2021", "--crate-type=lib", "--emit=llvm-ir", "-Copt-level=2", "-Cpanic=abort")
_RUST_PANIC = re.compile(r"^declare (void @\S*panic\S*\(.*\)).*$", re.MULTILINE)


def _path(folder: Path, language: str, fused: bool) -> Path:
    return folder / f"{language}{'-fused' * fused}.ll"


def prepare(folder: Path) -> None:
    """Writes the IR of the compiled languages."""
    folder.mkdir(parents=True, exist_ok=True)
    clang, flang = (_machine.find_compiler(name) or name for name in ("clang", "flang"))
    for fused in (False, True):
        processor = "x86-64-v3" if fused else "x86-64"
        march, cpu = f"-march={processor}", f"-Ctarget-cpu={processor}"
        commands = {
            "C": [clang, *_CLANG, march, "loops.c"],
            "C++": [clang, *_CLANG, march, "-std=c++20", "loops.cpp"],
            "Fortran": [flang, *_FLANG, march, "-S", "-emit-llvm", "loops.f90"],
            "Rust": ["rustc", *_RUSTC, cpu, "-Cno-prepopulate-passes", "loops.rs"],
        }
        for language, words in commands.items():
            output = _path(folder.resolve(), language, fused)
            subprocess.run([*words, "-o", output], cwd=_FOLDER, check=True)


def _functions(folder: Path, language: str, fused: bool, emulate: bool) -> list[Any]:
    options = passes.Options(min_compute=0, emulate=emulate)
    if language == "Numba":
        from gpujit.numba import njit

        decorate = njit(options=options, fastmath={"contract"} if fused else False)
        return [decorate(loops.product), decorate(loops.stencil)]
    # Rust's library is not in this process.
    ir = _RUST_PANIC.sub(r"define \1 { unreachable }", _path(folder, language, fused).read_text())
    library = gpujit.load(passes.offload(ir, options))
    return [library.product, library.stencil]


def measure(
    folder: Path, language: str, fused: bool, emulate: bool, ready: Barrier, turn: Lock
) -> dict[str, Any]:
    """All languages compile side by side, and then take turns on the device."""
    try:
        functions = _functions(folder, language, fused, emulate)
        size, steps = (40, 4) if emulate else (2048, 100)
        c, a, b = np.random.default_rng(1).random((3, size, size))
        calls: dict[str, Callable[[], object]] = {
            "product": lambda: functions[0](size, c, a, b),
            "stencil": lambda: functions[1](size, steps, a, b),
        }
        _runtime.collect_times(True)
        for call in calls.values():
            call()
    finally:
        ready.wait()
    with turn:
        figures = {name: _median(call) for name, call in calls.items()}
    return figures | {"digest": hashlib.sha256(c.tobytes() + a.tobytes()).hexdigest()[:8]}


def _median(call: Callable[[], object]) -> tuple[float, int]:
    times = []
    for _ in range(5):
        _runtime.reset_stats()
        call()
        times.append(gpujit.stats()["device_ms"])
    return statistics.median(times), gpujit.stats()["launches"]
