"""Compiles, checks and times the benchmark's programs in copy mode."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gpujit
from gpujit import _machine, _runtime

from ..dev.frontend import FrontEndError
from . import catalogue, measure

# heading: (key, format)
_COLUMNS = {
    "program": ("program", ""),
    "result": ("result", ""),
    "launches": ("launches", "d"),
    "device ms": ("device_ms", ".2f"),
    "library ms": ("library_ms", ".2f"),
    "region ms": ("region_ms", ".1f"),
    "compile s": ("compile_s", ".2f"),
    "compile MB": ("compile_mb", ".0f"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"default: {' '.join(catalogue.programs())}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    parser.add_argument(
        "--prepare", action="store_true", help="only cache the IR and the CPU's results"
    )
    parser.add_argument(
        "--emulate", action="store_true", help="check small sizes on the emulator, without times"
    )
    return parser


def _measure(programs: Sequence[catalogue.Program], *, emulate: bool) -> dict[str, Any]:
    flags = ["-polly-acc-mincompute=0", *(["-polly-acc-emulate"] if emulate else [])]
    compilations = [measure.compile_program(program, flags) for program in programs]
    _runtime.select_device("emulator" if emulate else "cuda:0")
    rows = []
    for program, compilation in zip(programs, compilations, strict=True):
        row = {
            "program": program.name,
            "sizes": program.sizes,
            "compile_s": compilation.seconds,
            "compile_mb": compilation.peak_mb,
        } | measure.run_program(program, compilation.ir)
        if emulate:
            row = {key: value for key, value in row.items() if not key.endswith("_ms")}
        else:
            row["library_ms"] = measure.time_library(program)
        rows.append(row | {"result": _verdict(row)})
    device = "emulator" if emulate else _machine.devices()[0].name
    return {"device": device, "flags": [*catalogue.C_FLAGS, *flags], "programs": rows}


def _verdict(row: dict[str, Any]) -> str:
    if not row["same_bits"]:
        return "WRONG"
    return "same bits" if row["launches"] else "NOT OFFLOADED"


def _table(rows: Sequence[dict[str, Any]]) -> str:
    cells = [list(_COLUMNS)] + [
        ["-" if row.get(key) is None else format(row[key], spec) for key, spec in _COLUMNS.values()]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in cells)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    os.environ.setdefault("POLLY_MANAGED_BACKING", "pinned")
    known = catalogue.programs(small=arguments.emulate)
    if unknown := [name for name in arguments.programs if name not in known]:
        parser.error(f"no such program: {', '.join(unknown)}; there are {', '.join(known)}")
    programs = [known[name] for name in arguments.programs or known]
    try:
        if arguments.prepare:
            for program in programs:
                program.expected_digest()
            return 0
        report = _measure(programs, emulate=arguments.emulate)
    except (FrontEndError, measure.CompileError, gpujit.Error) as error:
        sys.exit(f"error: {error}")
    print(f"{report['device']}, {' '.join(report['flags'])}\n{_table(report['programs'])}")
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    return 0 if all(row["result"] == "same bits" for row in report["programs"]) else 1


if __name__ == "__main__":
    sys.exit(main())
