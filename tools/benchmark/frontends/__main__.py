"""`python -m tools.benchmark.frontends STEP`."""

from __future__ import annotations

import argparse
import multiprocessing
import os
from pathlib import Path

from ...dev import cache
from . import arrays, languages, warm


def _compare(folder: Path, emulate: bool) -> None:
    cases = [(name, fused) for fused in (False, True) for name in languages.LANGUAGES]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(cases)) as pool:
        shared = emulate, manager.Barrier(len(cases)), manager.Lock()
        rows = pool.starmap(languages.measure, [(folder, *each, *shared) for each in cases], 1)
    for (name, fused), row in zip(cases, rows, strict=True):
        cells = (f"{k} {row[k][0]:7.3f} ms in {row[k][1]:3}" for k in ("product", "stencil"))
        print(f"{name:8}{'fused' if fused else 'plain':7}", *cells, row["digest"], sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.frontends")
    steps = ["prepare", "languages", "overhead", "alternatives", "cache"]
    parser.add_argument("step", choices=steps)
    parser.add_argument("--ir", type=Path, default=cache.FOLDER / "frontends", metavar="FOLDER")
    parser.add_argument("--emulate", action="store_true", help="small languages, on the emulator")
    given = parser.parse_args()
    if given.step in ("languages", "cache") and not given.ir.is_dir():
        parser.error(f"there is no IR in {given.ir}; run the step 'prepare' first")
    os.environ["POLLY_DEVICE"] = "emulator" if given.emulate else "cuda"
    if given.step == "prepare":
        languages.prepare(given.ir)
    elif given.step == "languages":
        _compare(given.ir, given.emulate)
    elif given.step == "cache":
        warm.measure(given.ir / "C.ll")
    else:
        getattr(arrays, given.step)()


if __name__ == "__main__":
    main()
