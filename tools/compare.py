"""`compare-py`: builds a C program with clang and with clang-py, runs both, and compares them."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import comparison
from .command import guarded
from .diagnostics import report

_NAME = "compare-py"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        usage="%(prog)s [flags] COMPILER-ARGUMENTS [-- PROGRAM-ARGUMENTS]",
        description="Build a C program with clang and with clang-py, run both, and compare them.",
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("--help", action="help", help="print this text")
    comparison.add_flags(parser)
    parser.add_argument(
        "--build", type=Path, metavar="FOLDER", help="only build; FOLDER/run.py does the rest"
    )
    return parser


def _build(folder: Path, arguments: Sequence[str], *, emulate: bool) -> bool:
    """clang-py without offloading is the real clang, less the flags that it would not know."""
    versions = {
        comparison.PLAIN: ["-polly=false"],
        comparison.OFFLOADED: ["-static-gpuruntime", *(["-polly-acc-emulate"] if emulate else [])],
    }
    driver = [sys.executable, "-P", "-m", f"{__package__}.clang"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for name, flags in versions.items():
        command = [*driver, *arguments, *flags, "-o", str(folder / name)]
        if subprocess.run(command, env=environment, check=False).returncode != 0:
            report(_NAME, "error", f"the {name} build failed")
            return False
    return True


def _run() -> int:
    parser = _parser()
    words, program_arguments = comparison.split(sys.argv[1:])
    how, arguments = parser.parse_known_args(words)
    if not arguments:
        parser.error("name the program's sources")
    if not how.build:
        with tempfile.TemporaryDirectory(prefix="opt-py-") as folder:
            if not _build(Path(folder), arguments, emulate=how.emulate):
                return comparison.FAILED
            return comparison.compare(Path(folder), program_arguments, how)
    if program_arguments or any((how.stdin, how.file, how.ignore, how.tolerance, how.json)):
        parser.error("--build runs nothing: give the flags and arguments of the run to run.py")
    try:
        how.build.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(comparison.__file__, how.build / "run.py")
    except OSError as error:
        parser.error(f"cannot write to '{how.build}': {error.strerror}")
    return 0 if _build(how.build, arguments, emulate=how.emulate) else comparison.FAILED


def main() -> int:
    return guarded(_NAME, _run, failure=comparison.FAILED)


if __name__ == "__main__":
    sys.exit(main())
