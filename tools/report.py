"""`report-py`: what became of each loop of a program, from a run or from remarks and statistics."""

from __future__ import annotations

import argparse
import ctypes
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import files
from .command import guarded
from .diagnostics import CommandError, report
from .driver.processes import scratch_folder
from .reporting import loops, page, profile, running, summary, symbols, terminal
from .reporting.inputs import Inputs
from .reporting.ranking import Ranking

_NAME = "report-py"
_SIGNALLED = 128
"""A shell adds the number of the signal to this."""


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        usage="%(prog)s [--html FILE] [--source FOLDER] (--run PROGRAM [ARGS] | FILE...)",
        description="Show where each loop of a program ran, why, and what that took.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="FILE",
        help="remarks from -pass-remarks-output, or statistics from POLLY_STATS",
    )
    parser.add_argument(
        "--run",
        metavar="PROGRAM",
        help="run a program that was built with -g, and rank what holds it back; "
        "all further words are its arguments",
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
    ends = (n + 1 + (w == "--run") for n, w in enumerate(words) if w.partition("=")[0] == "--run")
    end = next(ends, len(words))
    arguments = parser.parse_intermixed_args(words[:end])
    arguments.program_arguments = words[end:]
    if (arguments.run is not None) == bool(arguments.inputs):
        parser.error("give either --run and a program, or files of remarks and statistics")
    return arguments


def _show(html: str | None, markup: str, text: str, sources: Mapping[str, list[str]]) -> None:
    for name in (name for name, lines in sources.items() if not lines):
        report(name, "warning", "cannot read this source file; name its folder with --source")
    if html != "-":
        files.write("-", text)
    if html:
        files.write(html, markup)


def _from_files(names: Sequence[str], html: str | None, folders: Sequence[Path]) -> int:
    inputs = Inputs()
    for name in names:
        inputs.read(name)
    result = loops.report(inputs, folders)
    table = terminal.table(result, shutil.get_terminal_size().columns)
    _show(html, page.page(result) if html else "", table, result.sources)
    return 0


def _from_run(command: Sequence[str], html: str | None, folders: Sequence[Path]) -> int:
    """Returns the program's exit status. Whatever can be checked is checked before the run."""
    symbolizer = symbols.find_symbolizer()
    if html and html != "-":
        path = Path(html)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandError("cannot write the page here", html)
    with scratch_folder() as folder:
        run = running.run(command, folder, sys.stderr.fileno() if html == "-" else None)
    ranking = Ranking(profile.profile(run, symbolizer), has_driver=_has_driver())
    result = summary.summarise(ranking, folders)
    for each in result.warnings:
        report(_NAME, "warning", each)
    text = "\n" + terminal.sections(result, shutil.get_terminal_size().columns)
    _show(html, page.run_page(result) if html else "", text, result.sources)
    return run.status if run.status >= 0 else _SIGNALLED - run.status


def _has_driver() -> bool:
    """A run that is too short to be worth a GPU never finds out whether there is one."""
    if chosen := os.environ.get("POLLY_DEVICE"):
        return chosen != "cpu"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _run() -> int:
    arguments = _parse(sys.argv[1:])
    if arguments.run is None:
        return _from_files(arguments.inputs, arguments.html, arguments.source)
    command = [arguments.run, *arguments.program_arguments]
    return _from_run(command, arguments.html, arguments.source)


def main() -> int:
    return guarded(_NAME, _run)


if __name__ == "__main__":
    sys.exit(main())
