"""python -m tools.fuzz.split: compares programs of many files, built plain and offloaded."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..dev import cache, frontend, native
from .split_programs import Program, generate

_ROOT = Path(__file__).resolve().parents[2]
_OURS = (
    *(sys.executable, "-m", "tools.clang", "-polly-acc-emulate", "-polly-acc-mincompute=0"),
    "-polly-acc-cuda-version=sm_80",
)
_SECONDS = 300


@dataclass(frozen=True)
class Verdict:
    fault: str = ""
    launches: int = 0
    is_whole: bool = False
    """Whether the link made any call pass a residence into another file."""


def _run(folder: Path, *words: str, **variables: str) -> str:
    """Returns what a command prints. A warning from the link counts as a failure."""
    given = os.environ | {"PYTHONPATH": str(_ROOT), "POLLY_DEBUG": "1"} | variables
    done = subprocess.run(
        words, cwd=folder, env=given, capture_output=True, text=True, timeout=_SECONDS, check=True
    )
    return done.stdout


def _build(program: Program, folder: Path, clang: str, compiler: Sequence[str]) -> None:
    """The plain build has clang for its `compiler` too."""
    folder.mkdir()
    is_ours = compiler[0] != clang
    places: dict[str, list[str]] = {}
    for number, file in enumerate(program.files):
        (folder / f"{number}.c").write_text(program.header + "\n".join(file.lines) + "\n")
        words = [clang] if file.maker == "plain" else list(compiler)
        words += ["-polly-acc-keep-on-device=false"] * (is_ours and file.maker == "apart")
        _run(folder, *words, *program.flags, "-w", "-c", f"{number}.c")
        made = folder / f"{number}.o"
        if is_ours and file.maker == "damaged":
            made.write_bytes(made.read_bytes()[:-4] + b"oops")
        elif file.maker == "stripped" and "-flto=thin" not in program.flags:
            _run(folder, "strip", "-g", made.name)
        places.setdefault(file.place, []).append(made.name)
    link = [*compiler, *program.flags, *program.link_flags]
    archiver = shutil.which("llvm-ar-22") or "ar"
    objects = places.pop("object")
    for place, members in places.items():
        if place.endswith(".a"):
            _run(folder, archiver, "rcs", place, *members)
        else:
            _run(folder, *link, "-shared", *members, "-o", place)
    libraries = [f"-l{each[3:-2]}" if each == "liba.a" else f"./{each}" for each in places]
    _run(folder, *link, *objects, "-L.", "-Wl,--start-group", *libraries, "-Wl,--end-group")


def trial(program: Program, folder: Path) -> Verdict:
    clang = frontend.clang()
    assert clang, "this needs clang"
    plain, ours = folder / "plain", folder / "ours"
    try:
        _build(program, plain, clang, [clang])
        expected = _run(plain, "./a.out")
    except subprocess.CalledProcessError:
        return Verdict()
    try:
        _build(program, ours, clang, _OURS)
        printed = _run(ours, "./a.out", POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
    except subprocess.SubprocessError as error:
        return Verdict(f"{error}\n{getattr(error, 'stderr', '')}")
    stats = ours / "stats.json"
    launches = json.loads(stats.read_text())["launches"] if stats.exists() else 0
    is_whole = b".polly.entry" in (ours / "a.out").read_bytes()
    return Verdict("mismatch" * (printed != expected), launches, is_whole)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz.split", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=20, help="the number of seeds")
    add("--minutes", type=float, default=float("inf"), help="start no program after this time")
    add("--output", type=Path, default=cache.FOLDER / "fuzz", help="the folder for failing cases")
    arguments = parser.parse_args()
    native.build_if_stale()
    deadline, verdicts = time.monotonic() + 60 * arguments.minutes, []
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        if time.monotonic() >= deadline:
            break
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(verdict := trial(generate(seed), Path(folder)))
            if verdict.fault:
                kept = shutil.copytree(
                    folder, arguments.output / f"split-{seed}", dirs_exist_ok=True
                )
                print(f"{seed}: {verdict.fault}; see {kept}", flush=True)
    launching, whole = sum(e.launches > 0 for e in verdicts), sum(e.is_whole for e in verdicts)
    faults = sum(bool(each.fault) for each in verdicts)
    print(f"{len(verdicts)} programs, {launching} launching, {whole} sharing data, {faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
