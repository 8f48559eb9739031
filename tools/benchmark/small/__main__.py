"""Times small loops with and without their guards: `python -m tools.benchmark.small`."""

from __future__ import annotations

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ...dev import native
from ...tables import aligned

_BUILDS = {"plain": ["-polly=false"], "guarded": ["-polly-codegen-verify"]}
# Where a short loop falls in a cache line can change its time by more than a guard does.
_FLAGS = ("-O3", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-falign-functions=64", "-falign-loops=64")
_CASES = {
    "call": (16, 64),
    "helper": (16, 64),
    "inner": (16, 64),
    "constant": (64,),
    "nest": (4, 8),
}
_ROUNDS, _CALLS = 500, 20_000


def _build(folder: Path) -> None:
    native.build_if_stale()
    folder.mkdir(exist_ok=True)
    for name, flags in _BUILDS.items():
        words = [*_FLAGS, *flags, str(Path(__file__).with_name("loops.c")), f"-o{folder / name}.so"]
        subprocess.run([sys.executable, "-m", "tools.clang", *words], check=True)


def _row(libraries: list[ctypes.CDLL], name: str, n: int) -> list[str]:
    """The two builds take turns, so that both meet the same disturbances."""
    times: list[list[float]] = [[] for _ in libraries]
    for _ in range(_ROUNDS):
        for library, listed in zip(libraries, times, strict=True):
            start = time.perf_counter_ns()
            library[name](ctypes.c_long(_CALLS), n)
            listed.append((time.perf_counter_ns() - start) / _CALLS)
    plain, guarded = map(statistics.median, times)
    loss = statistics.median(after / before for before, after in zip(*times, strict=True)) - 1
    return [name, str(n), f"{plain:.2f}", f"{guarded:.2f}", f"{loss:+.1%}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, metavar="FOLDER", help="only build, with clang")
    parser.add_argument("--run", type=Path, metavar="FOLDER", help="time what --build made")
    how = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (how.build or how.run or Path(temporary)).resolve()
        if not how.run:
            _build(folder)
        if not how.build:
            libraries = [ctypes.CDLL(f"{folder / name}.so") for name in _BUILDS]
            rows = [_row(libraries, name, n) for name, sizes in _CASES.items() for n in sizes]
            print(aligned([["", "n", "plain ns", "guarded ns", "loss"], *rows]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
