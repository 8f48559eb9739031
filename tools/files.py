"""Reads and writes the files named on a command line. `-` is standard input or output."""

from __future__ import annotations

import os
import signal
import stat
from pathlib import Path

from passes.ir.read.input_text import LARGEST_INPUT

from .diagnostics import CommandError

_STDIN, _STDOUT = 0, 1


def display_name(name: str) -> str:
    return "<stdin>" if name == "-" else name


def read(name: str) -> bytes:
    try:
        with open(_STDIN if name == "-" else name, "rb", closefd=name != "-") as file:
            data = bytearray()
            # The compiler refuses more than this, so an endless stream ends too.
            while len(data) <= LARGEST_INPUT and (piece := file.read1(1 << 20)):
                data += piece
            return bytes(data)
    except OSError as error:
        raise CommandError(f"cannot read: {error.strerror}", display_name(name)) from None


def write(name: str, content: str | bytes) -> None:
    """Writes a regular file whole or not at all."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        if name == "-" or _is_stream(Path(name)):
            with open(_STDOUT if name == "-" else name, "ab", closefd=name != "-") as file:
                file.write(data)
        else:
            replace(Path(os.path.realpath(name)), data)
    except OSError as error:
        place = "<stdout>" if name == "-" else name
        raise CommandError(f"cannot write: {error.strerror}", place) from None


def replace(path: Path, data: bytes) -> None:
    """Gives `path` new contents in one step, so that no reader sees a part of them."""
    temporary = path.with_name(f".opt-py-{os.urandom(8).hex()}")
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        with temporary.open("xb") as file:
            file.write(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor, which must not be replaced."""
    if path.parent == Path("/dev/fd") or path in (Path("/dev/stdout"), Path("/dev/stderr")):
        return True
    return path.exists() and not stat.S_ISREG(path.stat().st_mode)
