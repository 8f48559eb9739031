"""Reads a program's notes, and has `addr2line` turn its addresses into source lines."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from gpujit._machine import NEWEST_LLVM, OLDEST_LLVM
from passes.ir.read.demangle import source_name
from passes.result import Note

from ..diagnostics import CommandError
from ..driver import notes

_LINE = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")


class Frame(NamedTuple):
    """The path is empty and the line is 0 where they are not known."""

    function: str
    path: str
    line: int


def find_symbolizer() -> str:
    """LLVM's is preferred, since it is faster and knows all that clang emits."""
    versions = range(NEWEST_LLVM, OLDEST_LLVM - 1, -1)
    names = [*(f"llvm-addr2line-{each}" for each in versions), "llvm-addr2line", "addr2line"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise CommandError("--run needs llvm-addr2line or addr2line on PATH")


@dataclass
class Object:
    """An executable or a shared library. One that cannot be read has no notes and no segments."""

    path: str
    notes: list[Note] = field(default_factory=list)
    is_executable: bool = False
    has_lines: bool = False
    _segments: list[tuple[int, int, int]] = field(default_factory=list)

    @classmethod
    def read(cls, path: str) -> Object:
        result = cls(path)
        try:
            with ELFFile.load_from_path(path) as elf:
                for each in elf.iter_segments("PT_LOAD"):
                    result._segments.append((each["p_offset"], each["p_filesz"], each["p_vaddr"]))
                for section in elf.iter_sections():
                    result.has_lines |= section.name == ".debug_line"
                    result.is_executable |= section.name == ".interp"
                    result.notes += (
                        notes.read(section.data()) if section.name == notes.SECTION else []
                    )
                result.is_executable &= ".so" not in Path(path).name
                result.is_executable |= elf["e_type"] == "ET_EXEC"
        except (OSError, ELFError, ValueError, TypeError, LookupError):
            return cls(path)
        return result

    def address(self, offset: int) -> int:
        """Returns the address that debug information uses for an offset in the file."""
        found = (at + offset - start for start, n, at in self._segments if 0 <= offset - start < n)
        return next(found, 0)

    def frames(self, addresses: Collection[int], symbolizer: str) -> dict[int, list[Frame]]:
        """Returns the inlined calls at each address, from the innermost on."""
        asked = "".join(f"{each:#x}\n" for each in sorted(addresses)).encode()
        done = subprocess.run(
            [symbolizer, "-a", "-f", "-i", "-e", self.path],
            input=asked,
            capture_output=True,
            env=os.environ | {"DEBUGINFOD_URLS": ""},
            check=False,
        )
        found: dict[int, list[Frame]] = {}
        frames: list[Frame] = []
        lines = iter(os.fsdecode(done.stdout).split("\n"))
        for line in lines:
            if re.fullmatch("0x[0-9a-f]+", line):
                frames = found[int(line, 16)] = []
            elif place := _LINE.fullmatch(next(lines, "")):
                path = "" if place[1] == "??" else os.path.normpath(place[1])
                frames.append(Frame(_function(line), path, int(place[2].replace("?", "0"))))
        _fill_gaps(found)
        return found


def _function(symbol: str) -> str:
    return "" if symbol == "??" else source_name(symbol)


def _fill_gaps(found: dict[int, list[Frame]]) -> None:
    """An instruction that stands for several lines has none, so it takes its neighbour's."""
    for order in (list(found), list(reversed(found))):
        last: list[Frame] = []
        for address in order:
            frames = found[address]
            if frames and frames[0].line:
                last = frames
            elif (
                frames and last and (frames[0].function, frames[1:]) == (last[0].function, last[1:])
            ):
                found[address] = last
