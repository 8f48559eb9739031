"""Compiles, checks and times the benchmark's programs in copy mode."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpujit
from gpujit import _machine

from .. import tables
from ..dev.frontend import FrontEndError
from . import catalogue, chart, libraries
from .catalogue import Program
from .workers import Figures, Worker

# heading: (key, format)
_COLUMNS = {
    "program": ("program", ""),
    "result": ("result", ""),
    "launches": ("launches", "d"),
    "device ms": ("device_ms", ".3f"),
    "library ms": ("library_ms", ".3f"),
    "library": ("library", ""),
    "floor ms": ("floor_ms", ".3f"),
    "region ms": ("region_ms", ".1f"),
    "CPU ms": ("cpu_ms", ".0f"),
    "compile s": ("compile_s", ".1f"),
    "compile MB": ("compile_mb", ".0f"),
}
_FLAGS = ("-polly-acc-mincompute=0",)
_BATCH = 32
"""The workers of so many programs fit on the card at once, beside the libraries."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    add = parser.add_argument
    add("programs", nargs="*", help=f"default: {' '.join(catalogue.programs())}")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    add("--chart", type=Path, metavar="FILE", help="draw them as SVG")
    add(
        "--libraries",
        nargs="*",
        choices=libraries.ON_THE_GPU,
        default=[*libraries.ON_THE_GPU],
        help="those to time; default: all",
    )
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each step of a worker")
    add("--prepare", action="store_true", help="only cache the IR, for a machine without clang")
    add("--emulate", action="store_true", help="check small sizes on the emulator, without times")
    return parser


def _emulate(programs: Sequence[Program], patience_s: float) -> Figures:
    def check(program: Program) -> Figures:
        arguments = [program.name, "emulator", *_FLAGS, "-polly-acc-emulate"]
        figures = Worker("time_program", arguments, patience_s).wait_until_ready().measure()
        return _row(program, figures | {"cpu_ms": None})

    with ThreadPoolExecutor(_cores()) as pool:
        return {"device": "emulator", "programs": [*pool.map(check, programs)]}


def _measure(programs: Sequence[Program], rivals: Sequence[str], patience_s: float) -> Figures:
    batches = (programs[first : first + _BATCH] for first in range(0, len(programs), _BATCH))
    reports = [_measure_batch(each, rivals, patience_s) for each in batches]
    return reports[0] | {"programs": [row for each in reports for row in each["programs"]]}


def _measure_batch(
    programs: Sequence[Program], rivals: Sequence[str], patience_s: float
) -> Figures:
    def start(program: Program) -> Worker:
        arguments = [program.name, "cuda:0", *_FLAGS]
        return Worker("time_program", arguments, patience_s).wait_until_ready()

    device, names = _machine.devices()[0].name, [program.name for program in programs]
    theirs = {name: Worker("time_library", [name, *names], patience_s) for name in rivals}
    with ThreadPoolExecutor(max(1, _cores() - len(theirs))) as pool:
        ours = [*pool.map(start, programs)]
    for worker in theirs.values():
        worker.wait_until_ready()
    rows = [_row(program, worker.measure()) for program, worker in zip(programs, ours, strict=True)]
    timed = {name: worker.measure() for name, worker in theirs.items()}
    peaks: dict[str, float] = {}
    for figures in timed.values():
        peaks |= {k: max(rate, peaks.get(k, 0)) for k, rate in figures.get("peaks", {}).items()}
    for program, row in zip(programs, rows, strict=True):
        row |= _rivals(program.name, timed)
        row["floor_ms"] = program.floor_ms(peaks) if len(peaks) == 3 else None
    return {"device": device, "peaks": peaks, "programs": rows}


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _row(program: Program, figures: Figures) -> Figures:
    if not (result := figures.pop("failure", None)):
        offloaded = "same bits" if figures["launches"] else "NOT OFFLOADED"
        result = offloaded if figures["same_bits"] else "WRONG"
    return {"program": program.name, "sizes": program.sizes, "result": result, **figures}


def _rivals(name: str, timed: Mapping[str, Figures]) -> Figures:
    times = {key: each["ms"][name] for key, each in timed.items() if name in each.get("ms", {})}
    best = min(times, key=times.__getitem__, default=None)
    return {"libraries_ms": times, "library": best, "library_ms": best and times[best]}


def _table(rows: Sequence[Figures]) -> str:
    cells = [
        ["-" if row.get(key) is None else format(row[key], spec) for key, spec in _COLUMNS.values()]
        for row in rows
    ]
    return tables.aligned([list(_COLUMNS), *cells])


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    os.environ.setdefault("POLLY_MANAGED_BACKING", "pinned")
    known = catalogue.programs(small=arguments.emulate)
    if unknown := [name for name in arguments.programs if name not in known]:
        parser.error(f"no such program: {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.emulate and arguments.chart:
        parser.error("the emulator gives no times to draw")
    programs = [known[name] for name in arguments.programs or known]
    try:
        for program in programs:
            _ = program.ir  # the workers find it in the cache
        if arguments.prepare:
            return 0
        if arguments.emulate:
            report = _emulate(programs, arguments.timeout)
        else:
            report = _measure(programs, arguments.libraries, arguments.timeout)
    except (FrontEndError, gpujit.Error) as error:
        sys.exit(f"error: {error}")
    report["flags"] = ["-O3", *catalogue.C_FLAGS, *_FLAGS]
    print(f"{report['device']}, {' '.join(report['flags'])}\n{_table(report['programs'])}")
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    if arguments.chart:
        chart.draw(report, arguments.chart)
    return 0 if all(row["result"] == "same bits" for row in report["programs"]) else 1


if __name__ == "__main__":
    sys.exit(main())
