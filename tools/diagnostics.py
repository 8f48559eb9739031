"""What the commands say on standard error."""

from __future__ import annotations

import sys


class CommandError(Exception):
    """Ends a command with `place: error: message`. The place defaults to the command's name."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.place = place


def printable(text: str) -> str:
    """`text` with control characters escaped: names in IR must not drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def report(place: str, severity: str, message: str) -> None:
    """Prints `place: severity: message`. Further lines of the message are indented."""
    text = "\n  ".join(map(printable, message.rstrip().split("\n")))
    print(f"{printable(place)}: {severity}: {text}", file=sys.stderr, flush=True)
