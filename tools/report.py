"""`report-py`: what became of each loop of a program, from its remarks and statistics."""

from __future__ import annotations

import argparse
import shutil
import sys
from pathlib import Path

from . import files
from .command import guarded
from .diagnostics import report
from .reporting import loops, page, terminal
from .reporting.inputs import Inputs

_NAME = "report-py"


def _run() -> int:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        description="Show where each loop of a program ran, why, and what that took.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="FILE",
        help="remarks from -pass-remarks-output, or statistics from POLLY_STATS",
    )
    parser.add_argument(
        "--html", metavar="FILE", help="also write a page with the annotated source"
    )
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        type=Path,
        metavar="FOLDER",
        help="look for source files here first; may be repeated",
    )
    arguments = parser.parse_intermixed_args()
    inputs = Inputs()
    for name in arguments.inputs:
        inputs.read(name)
    result = loops.report(inputs, arguments.source)
    for name, lines in result.sources.items():
        if not lines:
            report(name, "warning", "cannot read this source file; name its folder with --source")
    if arguments.html:
        files.write(arguments.html, page.page(result))
    if arguments.html != "-":
        files.write("-", terminal.table(result, shutil.get_terminal_size().columns))
    return 0


def main() -> int:
    return guarded(_NAME, _run)


if __name__ == "__main__":
    sys.exit(main())
