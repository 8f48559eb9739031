"""Runs a program under the sampler, and reads what its processes have left behind."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpujit._runtime import LIBRARY_DIR

from ..diagnostics import CommandError

_SAMPLER = "libGPUSampler.so"
_SEPARATORS = frozenset(" :")
"""The loader splits `LD_PRELOAD` at these."""


class Address(NamedTuple):
    """A byte of code. The path is empty where no file is behind it."""

    path: str
    offset: int


@dataclass
class Process:
    objects: set[str] = field(default_factory=set)
    """The files whose code it has mapped."""
    seconds: dict[tuple[Address, ...], float] = field(default_factory=dict)
    """The CPU time of each call stack, which starts with the innermost frame."""
    observations: list[dict[str, Any]] = field(default_factory=list)
    """What its runtime has written. See `gpujit/runtime/core/observation.h`."""


@dataclass(frozen=True)
class Run:
    status: int
    """The exit status, or the negated number of the signal that ended the program."""
    seconds: float
    processes: list[Process]


def run(command: Sequence[str], folder: Path, output: int | None) -> Run:
    """The program keeps our standard streams, unless `output` replaces its standard output."""
    sampler = LIBRARY_DIR / _SAMPLER
    if not sampler.is_file():
        raise CommandError(f"{sampler} is missing; install opt-py again")
    if not _SEPARATORS.isdisjoint(str(sampler)):
        (folder / _SAMPLER).symlink_to(sampler)
        sampler = folder / _SAMPLER
    if not _SEPARATORS.isdisjoint(str(sampler)):
        raise CommandError("set TMPDIR to a folder without a space or a colon in its path")
    preloaded = " ".join(filter(None, [os.environ.get("LD_PRELOAD"), str(sampler)]))
    variables = os.environ | {"LD_PRELOAD": preloaded, "_POLLY_OBSERVE": str(folder)}
    start, children = time.monotonic(), list[subprocess.Popen[bytes]]()
    with _outliving(children):
        try:
            children.append(
                subprocess.Popen(command, env=variables, stdout=output, close_fds=False)
            )
        except OSError as error:
            raise CommandError(f"cannot run it: {error.strerror}", command[0]) from None
        status = children[0].wait()
    return Run(status, time.monotonic() - start, _processes(folder))


@contextmanager
def _outliving(children: list[subprocess.Popen[bytes]]) -> Iterator[None]:
    """A signal to end goes to the program, and the report follows. The terminal sends its own."""

    def forward(number: int, _frame: object) -> None:
        if children and not (number in from_keyboard and _is_in_foreground()):
            children[0].send_signal(number)

    from_keyboard = (signal.SIGINT, signal.SIGQUIT)
    endings = (*from_keyboard, signal.SIGTERM, signal.SIGHUP)
    caught = [each for each in endings if signal.getsignal(each) is not signal.SIG_IGN]
    before = {each: signal.signal(each, forward) for each in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    group, foreground_group = fields[2], fields[5]
    return group == foreground_group


def _processes(folder: Path) -> list[Process]:
    processes: dict[str, Process] = {}
    for path in sorted(folder.glob("*-*.*")):
        process = processes.setdefault(path.name.partition("-")[0], Process())
        if path.suffix == ".json":
            process.observations.append(json.loads(path.read_bytes()))
        elif path.suffix == ".maps":
            _add_samples(process, _Mappings(path), path.with_suffix(".stacks"))
    return list(processes.values())


class _Mappings:
    """The executable parts of one process's address space. A later entry replaces an earlier."""

    def __init__(self, path: Path) -> None:
        self._at: dict[int, tuple[int, Address]] = {}
        for line in dict.fromkeys(os.fsdecode(path.read_bytes()).split("\n")[:-1]):
            words = line.split(maxsplit=5)
            if len(words) == 6 and "x" in words[1]:
                start, end = (int(each, 16) for each in words[0].split("-"))
                self._at[start] = end, Address(words[5], int(words[2], 16))
        self._starts = sorted(self._at)
        self.objects = {first.path for _, first in self._at.values()}

    def find(self, address: int) -> Address:
        if number := bisect_right(self._starts, address):
            start = self._starts[number - 1]
            end, first = self._at[start]
            if address < end:
                return Address(first.path, first.offset + address - start)
        return Address("", 0)


def _add_samples(process: Process, mappings: _Mappings, path: Path) -> None:
    process.objects |= mappings.objects
    data = path.read_bytes() if path.exists() else b""
    words, at = array("Q", data[: len(data) // 8 * 8]), 0
    microseconds = Counter[tuple[int, ...]]()
    while at + 2 <= len(words):
        end = at + 2 + words[at + 1]
        microseconds[tuple(words[at + 2 : end])] += words[at]
        at = end
    for stack, weight in microseconds.items():
        # A return address belongs to the instruction after the call.
        found = tuple(mappings.find(each - (depth > 0)) for depth, each in enumerate(stack))
        process.seconds[found] = process.seconds.get(found, 0) + weight / 1e6
