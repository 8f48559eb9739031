"""Runs a plain and an offloaded build of one program, and compares what they do.

`compare-py --build` copies this file beside the builds, so it imports only the standard library.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SAME, DIFFERENT, FAILED, NOT_OFFLOADED = range(4)
"""The exit statuses."""
PLAIN, OFFLOADED = "plain", "offloaded"

_NUMBER = re.compile(
    rb"([-+]?(?:0x[0-9a-f]+\.?[0-9a-f]*p[-+]?\d+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))", re.IGNORECASE
)


@dataclass(frozen=True)
class _Run:
    status: int
    outputs: dict[str, bytes | None]
    seconds: float
    stats: dict[str, Any]


def add_flags(parser: argparse.ArgumentParser) -> None:
    def pattern(text: str) -> re.Pattern[bytes]:
        try:
            return re.compile(os.fsencode(text))
        except re.error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    add = parser.add_argument
    add("--emulate", action="store_true", help="run kernels on the emulator")
    add("--stdin", type=Path, metavar="FILE", help="the program's standard input")
    add("--file", type=Path, action="append", default=[], help="also compare this output file")
    add("--ignore", type=pattern, metavar="REGEX", help="skip matching lines, such as timings")
    add(
        "--tolerance", type=float, metavar="X", help="the relative error allowed in printed numbers"
    )
    add("--json", type=Path, metavar="FILE", help="write the report here too")


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words before `--`, and the program's arguments after it."""
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end]], [*words[end + 1 :]]


def compare(folder: Path, arguments: Sequence[str], how: argparse.Namespace) -> int:
    try:
        with _readable_twice(Path(how.stdin or os.devnull)) as stdin:
            plain, offloaded = (
                _run(folder / name, arguments, stdin, how) for name in (PLAIN, OFFLOADED)
            )
        report = {
            "differences": [*_differences(plain, offloaded, how)],
            "status": plain.status,
            "plain_s": plain.seconds,
            "offloaded_s": offloaded.seconds,
            "stats": offloaded.stats,
        }
        print(*_lines(report, how), sep="\n")
        if how.json:
            how.json.write_text(json.dumps(report, indent=2) + "\n")
    except OSError as error:
        print(f"{error.filename}: error: {error.strerror}", file=sys.stderr)
        return FAILED
    if report["differences"]:
        return DIFFERENT
    return SAME if offloaded.stats.get("launches") else NOT_OFFLOADED


@contextmanager
def _readable_twice(path: Path) -> Iterator[Path]:
    """The file itself, or a copy of what a pipe holds."""
    if not path.is_fifo():
        yield path
        return
    with path.open("rb") as pipe, tempfile.NamedTemporaryFile(prefix="opt-py-") as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _run(program: Path, arguments: Sequence[str], stdin: Path, how: argparse.Namespace) -> _Run:
    for path in how.file:
        path.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, stdin.open("rb") as given:
        stats = Path(folder, "stats.json")
        variables = {"POLLY_STATS": str(stats)} | (
            {"POLLY_DEVICE": "emulator"} if how.emulate else {}
        )
        start = time.perf_counter()
        done = subprocess.run(
            ["program", *arguments],
            executable=program.resolve(),
            env=os.environ | variables,
            stdin=given,
            capture_output=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        figures = json.loads(stats.read_text()) if stats.exists() else {}
    outputs = {"standard output": done.stdout, "standard error": done.stderr} | {
        str(path): path.read_bytes() if path.exists() else None for path in how.file
    }
    return _Run(done.returncode, outputs, seconds, figures)


def _differences(plain: _Run, offloaded: _Run, how: argparse.Namespace) -> Iterator[str]:
    def lines(data: bytes) -> Iterator[tuple[int, bytes]]:
        numbered = enumerate(data.splitlines(keepends=True), 1)
        return (each for each in numbered if not (how.ignore and how.ignore.search(each[1])))

    if plain.status != offloaded.status:
        yield f"exit status {plain.status} became {offloaded.status}"
    for name, expected in plain.outputs.items():
        found = offloaded.outputs[name]
        if expected is None or found is None:
            yield f"the {PLAIN if expected is None else OFFLOADED} build did not write {name}"
            continue
        pairs = itertools.zip_longest(lines(expected), lines(found), fillvalue=(0, b""))
        for (number, one), (other_number, other) in pairs:
            if one != other and not (how.tolerance and _is_close(one, other, how.tolerance)):
                agree = itertools.takewhile(bool, map(int.__eq__, one, other))
                start = max(0, sum(agree) - 30)
                one_text, other_text = (repr(x[start : start + 60])[1:] for x in (one, other))
                yield f"{name}, line {number or other_number}: {one_text} became {other_text}"
                break


def _is_close(one: bytes, other: bytes, tolerance: float) -> bool:
    def value(text: bytes) -> float:
        return float.fromhex(text.decode()) if b"x" in text.lower() else float(text)

    ones, others = _NUMBER.split(one), _NUMBER.split(other)
    return ones[::2] == others[::2] and all(
        math.isclose(value(a), value(b), rel_tol=tolerance)
        for a, b in zip(ones[1::2], others[1::2], strict=True)
    )


def _lines(report: dict[str, Any], how: argparse.Namespace) -> Iterator[str]:
    stats = report["stats"]
    same = f"same within {how.tolerance:g}" if how.tolerance else "same"
    status = f" (the plain build's exit status is {report['status']})" if report["status"] else ""
    yield f"result:    {'DIFFERENT' if report['differences'] else same}{status}"
    yield from (f"  {each}" for each in report["differences"])
    yield f"launches:  {stats.get('launches', 0)} ({stats.get('device', 'no region ran')})"
    yield f"plain:     {report['plain_s']:.3f} s"
    yield f"offloaded: {report['offloaded_s']:.3f} s"
    for region in stats.get("regions", ()):
        place = f"{region['file']}:{region['line']}: " if region.get("file") else ""
        times = (f"{key} {region[f'{key}_ms']:.2f} ms" for key in ("device", "transfer", "startup"))
        facts = [f"{region['launches']} launches", *times] if region["launches"] else []
        facts += (f"on the CPU {count} times: {why}" for why, count in region["reasons"].items())
        yield f"  {place}{region['function']}: {', '.join(facts) or 'no launches'}"


def _main() -> int:
    parser = argparse.ArgumentParser(usage="%(prog)s [flags] [-- ARGS]", allow_abbrev=False)
    add_flags(parser)
    words, arguments = split(sys.argv[1:])
    return compare(Path(__file__).parent, arguments, parser.parse_args(words))


if __name__ == "__main__":
    sys.exit(_main())
