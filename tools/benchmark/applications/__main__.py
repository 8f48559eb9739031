"""Times whole programs, from start to exit, against their plain builds.

`python -m tools.benchmark.applications build FOLDER` needs clang and flang. `run FOLDER` needs only
the GPU, so the two steps may take place on different machines.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ...dev import native
from ...tables import aligned

_HERE = Path(__file__).resolve().parent
_FLAGS = ("-O3", "-march=x86-64-v3")
_DRIVERS = {".c": "clang", ".cpp": "clangxx", ".f90": "flang"}
_LANGUAGE_FLAGS = {".c": ["-lm"], ".cpp": [], ".f90": ["-ffp-contract=off"]}
"""By default flang lets the back end fuse as it likes, and two builds then differ in their bits."""


@dataclass(frozen=True)
class _Application:
    source: Path
    arguments: str
    small_arguments: str

    @property
    def name(self) -> str:
        return self.source.stem


_APPLICATIONS = (
    _Application(_HERE / "gas.c", "1024 150", "24 3"),
    _Application(_HERE / "multigrid.cpp", "8 25", "4 2"),
    _Application(_HERE / "seismic.f90", "1500 1000", "32 5"),
    _Application(_HERE.parent / "whole/jacobi.c", "2048 0.01", "24 1"),
    _Application(_HERE.parent / "whole/conjugate_gradients.c", "2048 0.02", "24 0.1"),
    _Application(_HERE.parent / "whole/wave.c", f"2048 2000 {os.devnull}", f"24 5 {os.devnull}"),
)


@dataclass(frozen=True)
class _Run:
    seconds: float
    output: bytes


def _build(application: _Application, folder: Path, *, emulate: bool) -> None:
    """Writes NAME, and NAME.plain, for which the driver only passes its arguments on."""
    source = application.source
    forced = ["-polly-acc-emulate", "-polly-acc-mincompute=0"] if emulate else []
    driver = [sys.executable, "-m", f"tools.{_DRIVERS[source.suffix]}"]
    versions = {".plain": ["-polly=false"], "": ["-static-gpuruntime", *forced]}
    for suffix, flags in versions.items():
        output = folder / f"{application.name}{suffix}"
        with tempfile.TemporaryDirectory() as modules:
            subprocess.run(
                [*driver, *_FLAGS, *flags, source, *_LANGUAGE_FLAGS[source.suffix], "-o", output],
                cwd=modules,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                check=True,
            )


def _time(program: Path, arguments: str, **variables: str) -> _Run:
    start = time.perf_counter()
    done = subprocess.run(
        [program, *arguments.split()], env=os.environ | variables, capture_output=True, check=True
    )
    return _Run(time.perf_counter() - start, done.stdout)


def _measure(program: Path, arguments: str, plain: _Run, device: str) -> list[str]:
    """Runs a program twice. The driver's kernel cache is empty for the first run."""
    with tempfile.TemporaryDirectory() as cache:
        file = Path(cache, "stats.json")
        variables = {"POLLY_DEVICE": device, "POLLY_STATS": str(file), "CUDA_CACHE_PATH": cache}
        first, second = (_time(program, arguments, **variables) for _ in range(2))
        stats = json.loads(file.read_text()) if file.exists() else {"launches": 0}
    if not plain.output == first.output == second.output:
        return [program.name, "DIFFERS", *["-"] * 6]
    if not stats["launches"]:
        return [program.name, "NO LAUNCH", *["-"] * 6]
    times = [f"{run.seconds:.2f}" for run in (plain, first, second)]
    times.append(f"{plain.seconds / second.seconds:.1f}")
    moved = f"{(stats['bytes_to_device'] + stats['bytes_to_host']) / 1e6:.0f}"
    shown = times if device == "cuda" else ["-"] * len(times)
    return [program.name, "same bits", *shown, str(stats["launches"]), moved]


def _run(applications: list[_Application], folder: Path, *, emulate: bool) -> int:
    programs = [folder / each.name for each in applications]
    arguments = [each.small_arguments if emulate else each.arguments for each in applications]
    with ThreadPoolExecutor() as pool:
        plain = [*pool.map(_time, (each.with_suffix(".plain") for each in programs), arguments)]
    device = "emulator" if emulate else "cuda"
    rows = [_measure(*each, device) for each in zip(programs, arguments, plain, strict=True)]
    print(
        aligned([["", "result", "plain s", "first s", "second s", "gain", "launches", "MB"], *rows])
    )
    return any(row[1] != "same bits" for row in rows)


def main() -> int:
    names = [each.name for each in _APPLICATIONS]
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("step", choices=["build", "run"])
    parser.add_argument("folder", type=Path, help="where the executables are kept")
    parser.add_argument("--programs", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--emulate", action="store_true", help="check small sizes on the emulator")
    how = parser.parse_args()
    chosen = [each for each in _APPLICATIONS if each.name in how.programs]
    folder = how.folder.resolve()
    if how.step == "run":
        return _run(chosen, folder, emulate=how.emulate)
    native.build_if_stale()
    folder.mkdir(parents=True, exist_ok=True)
    for application in chosen:
        _build(application, folder, emulate=how.emulate)
    return 0


if __name__ == "__main__":
    sys.exit(main())
