"""The jobs that the real compiler would run for a command line, as `-###` prints them."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_JOB = re.compile(rf"^(?: {_QUOTED})+$", re.MULTILINE | re.DOTALL)
_CODE_ACTIONS = ("-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc")
_REPORTS = (
    r"-R(?!pass(-missed)?=polly$).*|-opt-record-file|-f(time-(trace|report)|warn-stack-size).*"
    r"|-stats-file=.*|-mllvm"
)


@dataclass(frozen=True)
class Job:
    words: tuple[str, ...]

    @property
    def action(self) -> str | None:
        """The flag that makes the front end generate code, if it does."""
        if self.words[1:2] not in (("-cc1",), ("-fc1",)):
            return None
        return next((word for word in reversed(self.words) if word in _CODE_ACTIONS), None)

    @property
    def is_flang(self) -> bool:
        return self.words[1:2] == ("-fc1",)

    @property
    def is_for_lto(self) -> bool:
        return self.last("-flto(=.*)?") is not None

    @property
    def is_optimised(self) -> bool:
        return bool(self.last(r"-O([1-9]|s|z|g|fast|)")) and not self.last("-O0")

    @property
    def only_writes_output(self) -> bool:
        """Whether the back end is not asked for reports, other than ours."""
        return not self.last(_REPORTS)

    @property
    def links(self) -> bool:
        """Every linker for Linux is told its emulation, and nothing else has that flag."""
        return not self.words[1].startswith(("-cc1", "-fc1")) and "-m" in self.words

    @property
    def output(self) -> str:
        return self.value("-o")

    @property
    def language(self) -> str:
        return self.value("-x")

    @property
    def source(self) -> str:
        return self.words[-1]

    def value(self, flag: str) -> str:
        """The word after the last `flag`, or nothing."""
        pairs = zip(self.words, self.words[1:], strict=False)
        return next((value for word, value in reversed([*pairs]) if word == flag), "")

    def last(self, pattern: str) -> re.Match[str] | None:
        """The last word that is `pattern`."""
        return next(filter(None, map(re.compile(pattern).fullmatch, reversed(self.words))), None)

    def edited(self, *, add: Sequence[str] = (), drop: Sequence[str] = ()) -> Job:
        """For a front-end job, which ends with `-x LANGUAGE SOURCE`. Later flags win."""
        kept = (word for word in self.words[:-3] if word not in drop)
        return Job((*kept, *add, *self.words[-3:]))

    def reading(self, language: str, source: str) -> Job:
        return Job((*self.words[:-3], "-x", language, source))


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Job, ...]
    version: int
    """The compiler's major version, or 0 if it does not say."""
    banner: str
    warnings: str

    @property
    def link(self) -> Job | None:
        return next((job for job in self.jobs if job.links), None)

    def making(self, paths: Collection[str]) -> list[Job]:
        return [
            job for job in self.jobs if job.output in paths and not job.action and not job.links
        ]


def plan(compiler: str, arguments: Sequence[str], scratch: Path) -> Plan:
    """Intermediate files are placed in `scratch`. A faulty command line has no jobs."""
    answer = subprocess.run(
        [compiler, "-###", *arguments],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    text = os.fsdecode(answer.stderr)
    jobs = tuple(Job(_words(line[0])) for line in _JOB.finditer(text))
    lines = _JOB.sub("", text).splitlines(keepends=True)
    if answer.returncode != 0 or any("error: " in line for line in lines):
        jobs = ()
    version = re.search(r"(?:clang|flang\S*) version (\d+)", text)
    warnings = [line for line in lines if re.search("(warning|note): ", line)]
    banner = [line for line in lines if line not in warnings and not line[0].isspace()]
    return Plan(jobs, int(version[1]) if version else 0, "".join(banner), "".join(warnings))


def _words(line: str) -> tuple[str, ...]:
    found = re.findall(_QUOTED, line, re.DOTALL)
    return tuple(re.sub(r"\\(.)", r"\1", word) if "\\" in word else word for word in found)
