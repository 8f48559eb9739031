"""Stores the compiler's notes beside the debug information, where `report-py --run` finds them.

They are in an ELF section that is never loaded. Linkers join the sections of all objects, and
`strip` removes it with the other debug sections. Each object adds one line of JSON:
`{"version": 1, "notes": [...]}`, with each `passes.result.Note` as a list of its fields. A reader
skips the lines of other versions.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from passes.result import Note

from .whole import containers

SECTION = ".debug_opt_py"
_VERSION = 1


def added(code: bytes, notes: Sequence[Note]) -> bytes:
    """Returns an ELF file with these notes, and any other file as it is."""
    line = json.dumps({"version": _VERSION, "notes": notes}).encode() + b"\n"
    return containers.with_debug_section(code, SECTION, line) if notes else code


def attach(notes: Sequence[Note], output: str) -> None:
    """A file without notes is still a good one, so a failure is not an error."""
    path = Path(output)
    with suppress(OSError):
        if notes and output != "-" and path.is_file():
            code = path.read_bytes()
            longer = added(code, notes)
            # The new header comes last, so the file is whole even if the disk fills up.
            with path.open("r+b", buffering=0) as file:
                file.seek(len(code))
                if file.write(longer[len(code) :]) == len(longer) - len(code):
                    file.seek(0)
                    file.write(longer[: containers.HEADER_BYTES])


def read(section: bytes) -> list[Note]:
    """Raises `ValueError`, `TypeError` or `LookupError` if the section is damaged."""
    lines = [json.loads(each) for each in section.replace(b"\0", b"").splitlines()]
    return [
        Note.read(note) for each in lines if each["version"] == _VERSION for note in each["notes"]
    ]
