"""Times three whole programs against CuPy: `python -m tools.benchmark.whole`."""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...dev import frontend, native
from ...tables import aligned
from . import with_cupy

_FOLDER = Path(__file__).resolve().parent
_RUNS = 3
"""So many runs are timed, after one to warm up."""
_FLAGS = {"jacobi": [], "conjugate_gradients": ["-polly-acc-fastmath"], "wave": []}


def _ir(name: str) -> str:
    return frontend.compile_c(_FOLDER / f"{name}.c", "-march=x86-64-v3")


def _build(name: str, folder: Path, flags: list[str]) -> None:
    compiled = folder / f"{name}.o"
    opt = [sys.executable, "-m", "tools.opt", "-O3", "-filetype=obj", *flags, *_FLAGS[name]]
    subprocess.run([*opt, "-o", compiled], input=_ir(name), text=True, check=True)
    libraries = [str(native.IN_PLACE / native.STATIC), "-lm", "-ldl", "-pthread"]
    subprocess.run(["cc", compiled, *libraries, "-o", folder / name], check=True)


def _compare(name: str, arguments: tuple[object, ...], folder: Path, xp: object) -> list[str]:
    # The warm-up pays for the start, on both sides. All else is the cost model's decision.
    (costs := folder / "costs").write_text("context = 0\nkernels = 0\n")
    variables = {"POLLY_COSTS": str(costs), "POLLY_STATS": str(folder / "stats.json")}
    done = subprocess.run(
        [folder / name, *map(str, arguments), str(1 + _RUNS)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    ours = statistics.median(float(line.split()[0]) for line in done.stderr.splitlines()[-_RUNS:])
    stats = json.loads((folder / "stats.json").read_text())
    runs = [getattr(with_cupy, name)(xp, *arguments) for _ in range(1 + _RUNS)][1:]
    theirs = statistics.median(seconds for seconds, _, _ in runs)
    steps, *_, value = done.stdout.splitlines()[-1].split()
    agrees = int(steps) == runs[0][1] and math.isclose(float(value), runs[0][2], rel_tol=1e-5)
    verdict = "DIFFERS" if not agrees else "agrees" if stats["launches"] else "NO LAUNCH"
    moved = (stats[key] / (1 + _RUNS) / 1e6 for key in ("bytes_to_device", "bytes_to_host"))
    times = [f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{ours / theirs:.2f}"]
    return [name, verdict, steps, *times, *(f"{each:.0f}" for each in moved)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepare", action="store_true", help="only cache the programs' IR")
    parser.add_argument("--emulate", action="store_true", help="check small sizes against NumPy")
    how = parser.parse_args()
    if how.prepare:
        return not all(map(_ir, _FLAGS))
    native.build_if_stale()
    os.environ["POLLY_DEVICE"] = "emulator" if how.emulate else "cuda"
    flags = ["-polly-acc-emulate", "-polly-acc-mincompute=0"] if how.emulate else []
    n, steps = (16, 100) if how.emulate else (2048, 1000)
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        folder = Path(temporary)
        builds = pool.map(lambda name: _build(name, folder, flags), _FLAGS)
        xp = importlib.import_module("numpy" if how.emulate else "cupy")
        list(builds)
        arguments = {
            "jacobi": (n, 0.05),
            "conjugate_gradients": (n, 0.02),
            "wave": (n, steps, os.devnull),  # a disk would hide the difference
        }
        rows = [_compare(name, each, folder, xp) for name, each in arguments.items()]
    library = "NumPy" if how.emulate else "CuPy"
    print(
        aligned([["", "result", "steps", "ms", f"{library} ms", "ratio", "MB in", "MB out"], *rows])
    )
    return any(row[1] != "agrees" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
