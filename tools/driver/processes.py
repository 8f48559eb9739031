"""Runs the real compiler's programs, and leaves no files behind."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from ..diagnostics import CommandError
from .jobs import Job

_STDIN = 0
_KEPT_INPUT = "opt-py-input"


class _Stopped(BaseException):
    """A signal asks the process to end."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    def stop(number: int, _frame: object) -> None:
        raise _Stopped(number)

    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    caught = [each for each in endings if signal.getsignal(each) is not signal.SIG_IGN]
    try:
        with tempfile.TemporaryDirectory(prefix="opt-py-") as folder:
            for number in caught:
                signal.signal(number, stop)
            yield Path(folder)
    except _Stopped as stopped:
        signal.signal(stopped.args[0], signal.SIG_DFL)
        signal.raise_signal(stopped.args[0])
        raise
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def keep_input() -> None:
    """Makes standard input a file, which each pass over the source can read from the start."""
    with (
        open(_STDIN, "rb", closefd=False) as given,
        os.fdopen(os.memfd_create(_KEPT_INPUT), "wb") as kept,
    ):
        shutil.copyfileobj(given, kept)
        os.dup2(kept.fileno(), _STDIN)


def _rewind_input() -> None:
    descriptor = Path(f"/proc/self/fd/{_STDIN}")
    if descriptor.is_symlink() and _KEPT_INPUT in str(descriptor.readlink()):
        os.lseek(_STDIN, 0, os.SEEK_SET)


def run(job: Job) -> int:
    _rewind_input()
    try:
        status = subprocess.run(job.words, check=False).returncode
    except OSError as error:
        raise CommandError(f"cannot run '{job.words[0]}': {error.strerror}") from None
    if status < 0:
        raise CommandError(f"'{job.words[0]}' failed: {signal.strsignal(-status)}")
    return status


def run_quietly(words: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    _rewind_input()
    return subprocess.run(words, capture_output=True, check=False)


def become(compiler: str, arguments: list[str]) -> NoReturn:
    _rewind_input()
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(compiler, [compiler, *arguments])
