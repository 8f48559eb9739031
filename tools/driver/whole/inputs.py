"""The objects of a link that carry records: which of them it loads, and how to replace them."""

from __future__ import annotations

import mmap
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ...diagnostics import CommandError
from .. import linking
from ..jobs import Job
from ..processes import run_quietly
from . import containers, record
from .record import Record

_REBINDING = re.compile(
    r"--?(wrap|defsym|script|default-script|just-symbols|allow-multiple-definition|start-lib"
    r"|relocatable|remap-inputs(-file)?|format|mri-script)(=.*)?|(-z)?muldefs|-[rRbci]|-d?T.*"
    r"|@.*|-Ur|-L=.*"
)
"""With these flags, a name need not mean the function that an object defines under it."""
_BINARIES = (b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde")
_PLAIN_SCRIPT = re.compile(
    rb"(\s|/\*.*?\*/|OUTPUT_FORMAT\s*\([^)]*\)"
    rb"|(GROUP|INPUT)\s*\((\s|[()]|AS_NEEDED|-l[\w+]+|\S+\.(so[.\d]*|a)\b)*\))*",
    re.DOTALL,
)
"""A linker script that only stands for some libraries, as `libm.so` does."""
_OF_OTHER_FILES = ("-o", "-Map", "--version-script", "--dynamic-list", "--dependency-file")
_MEMBER = re.compile(r"\((?P<a>.*)\)(?P<m>.+)|(?P<archive>.+)\((?P<member>.+)\)")
"""How GNU ld traces a member of an archive, and how the other linkers do."""


@dataclass(frozen=True, eq=False)
class Object:
    path: Path
    member: str | None
    """Its name, if the path is an archive's."""
    record: Record


def _contents(path: Path) -> memoryview:
    try:
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    except (OSError, ValueError):
        return memoryview(b"")


class Inputs:
    def __init__(self, link: Job, coming: Mapping[Path, Record]) -> None:
        """The objects that are `coming` need not exist yet."""
        self._link, self._coming = link, coming
        named = (Path(os.path.realpath(each)) for each in linking.inputs(link))
        paths = [each for each in dict.fromkeys(named) if each in coming or each.is_file()]
        self._paths = [each for each in paths if each not in coming]
        self._foreign: list[memoryview] = []
        self.objects = [each for path in paths for each in self._read(path)]

    def _read(self, path: Path) -> Iterator[Object]:
        if path in self._coming:
            yield Object(path, None, self._coming[path])
            return
        data = _contents(path)
        is_archive = containers.is_archive(data)
        parts = list(containers.members(data)) if is_archive else [("", slice(None))]
        distinct = containers.distinct(parts)
        for name, place in parts:
            if name in distinct and (found := record.read(data[place])):
                yield Object(path, name or None, found)
            else:
                self._foreign.append(data[place])

    def exclude(self, objects: Sequence[Object]) -> None:
        """Makes some objects count as code that we cannot see."""
        self.objects = [each for each in self.objects if each not in objects]
        self._foreign += (_contents(each.path) for each in objects)

    def may_define(self, name: str) -> bool:
        """Says whether an input without a record has a name among its bytes."""
        pattern = re.compile(re.escape(name.encode()))
        static = (each for each in self._foreign if not _is_shared_library(each))
        return any(bytes(each[:7]) == b"!<thin>" or pattern.search(each) for each in static)

    @property
    def is_library(self) -> bool:
        return not {"-shared", "--shared", "-Bshareable"}.isdisjoint(self._link.words)

    def binds_plainly(self) -> bool:
        """Says whether no flag or script can send a name elsewhere than to its definition."""
        words = self._link.words[1:]
        if any(map(_REBINDING.fullmatch, words)):
            return False
        pairs = pairwise(words)
        others = {Path(value).resolve() for flag, value in pairs if flag in _OF_OTHER_FILES}
        contents = (_contents(each) for each in self._paths if each not in others)
        return all(each[:4] in _BINARIES or _PLAIN_SCRIPT.fullmatch(each) for each in contents)

    def loaded(self, trace: bytes) -> list[Object]:
        """Returns the objects that the linker has traced, in its order."""
        known = {(each.path, each.member): each for each in self.objects}
        return [known[each] for each in dict.fromkeys(traced(trace)) if each in known]

    def is_replaceable(self, each: Object) -> bool:
        """Says whether a word of the command stands for the object's file, and no script does."""
        return any(each.path == file_of(self._link, word) for word in linking.joined(self._link))

    def replacing(
        self, codes: Mapping[Object, bytes], folder: Path
    ) -> tuple[Job, dict[Path, Path]]:
        """Returns the link with other code for some objects, and the original of each new file."""
        groups: dict[Path, list[Object]] = defaultdict(list)
        for each in codes:
            groups[each.path].append(each)
        copies = {path: folder.resolve() / str(n) / path.name for n, path in enumerate(groups)}
        for path, copy in copies.items():
            (parts := copy.parent / "members").mkdir(parents=True)
            for each in groups[path]:
                (parts / each.member if each.member else copy).write_bytes(codes[each])
            if groups[path][0].member:
                shutil.copyfile(path, copy)
                _update_archive(copy, sorted(parts.iterdir()))
        link = self._link
        words = (str(copies.get(file_of(link, w) or folder, w)) for w in linking.joined(link))
        return Job((link.words[0], *words)), {new: old for old, new in copies.items()}


def file_of(link: Job, word: str) -> Path | None:
    """Returns the file that a word of a link would stand for."""
    found = linking.library_for(link, word) if word.startswith("-l") else Path(word)
    return found and found.resolve()


def _is_shared_library(code: memoryview) -> bool:
    return bytes(code[:4]) == b"\x7fELF" and bytes(code[16:18]) == b"\3\0"


def _update_archive(archive: Path, members: Sequence[Path]) -> None:
    """LLVM's archiver is preferred, since it can list the symbols of bitcode."""
    from gpujit._machine import NEWEST_LLVM

    archiver = shutil.which(f"llvm-ar-{NEWEST_LLVM}") or "ar"
    done = run_quietly([archiver, "rs", str(archive), *map(str, members)])
    if done.returncode:
        raise CommandError(f"'{archiver}' failed: {os.fsdecode(done.stderr)}")


def restore_dependencies(link: Job, originals: Mapping[Path, Path]) -> None:
    """Makes the linker's list of its inputs name the real files, or a build would never be done."""
    joined = link.last("--dependency-file=(.*)")
    path = Path(joined[1] if joined else link.value("--dependency-file"))
    if path.is_file():
        text = path.read_bytes()
        for copy, original in originals.items():
            name = os.fsencode(original).replace(b" ", b"\\ ")
            text = text.replace(os.fsencode(copy), name)
        path.write_bytes(text)


def tracing(link: Job, output: Path) -> list[str]:
    """Returns a command that links to another file, and prints each object that it loads."""
    return [*link.words, "-o", str(output), "-t", "-t"]


def traced(trace: bytes) -> Iterator[tuple[Path, str | None]]:
    """Yields the file of each line, and the member if it names one."""
    for line in os.fsdecode(trace).splitlines():
        found = None if Path(line).is_file() else _MEMBER.fullmatch(line)
        path = Path(found["a"] or found["archive"] if found else line).resolve()
        yield path, found and (found["m"] or found["member"])
