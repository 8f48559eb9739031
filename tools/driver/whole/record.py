"""What an object carries so that the link can compile it again.

In ELF the record is the section `.opt-py.unit`, with the flag `SHF_EXCLUDE`, after the table of
sections. In bitcode it is a top-level block with the number 111, which LLVM skips. Executables and
shared libraries never have it. A reader starts from the end of the file, and needs to know neither
container. This is version 1, with little-endian integers:

    i bytes   the front end's IR as text, compressed with zlib
    d bytes   the `Description` as a JSON object, padded with spaces
    8 bytes   i
    8 bytes   d
    4 bytes   the version
    8 bytes   OPTPYOBJ
    32 bytes  the SHA-256 of all the file's bytes before these

The last 44 bytes keep their meaning in every version. An object counts as having no record if its
version is unknown or its digest is wrong, so any tool that rewrites the object retires the record.

A reader ignores keys that it does not know. It does not use a record with an unknown option, a
newer release, or an argument that loads a plug-in or has the back end use a further file. The
compiler that runs is the one on the linking machine. Call graphs and effects are not stored: the
link works them out from the IR and caches them, so they can change while the format stays.
"""

from __future__ import annotations

import hashlib
import json
import struct
import zlib
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

from . import containers

VERSION = 1
_MAGIC = b"OPTPYOBJ"
_TRAILER = struct.Struct("<QQI8s")
"""The sizes of the compressed IR and of the description, the version and the magic."""
_DIGEST_BYTES = hashlib.sha256().digest_size
_END_BYTES = _TRAILER.size + _DIGEST_BYTES


@dataclass(frozen=True, kw_only=True)
class Description:
    compiler: str
    """Either `clang` or `flang`."""
    release: int
    """The compiler's major version."""
    arguments: list[str]
    """Those of the compiler's own job, without its files and the preprocessor's flags."""
    source: str
    options: dict[str, Any]
    """The fields of `passes.Options` that the command line set."""
    regions: list[tuple[str, int, int]]
    """The function, line and column of each loop that was offloaded."""
    defines: list[str]
    """The symbols of the functions that other files can call."""
    wishes: list[tuple[str, list[str]]]
    """For each loop that calls functions of other files, its own function and those."""
    notes: list[Any] = field(default_factory=list)
    """The file's `Note`s, or the lists that JSON has made of them."""


@dataclass(frozen=True)
class Record:
    description: Description
    packed: bytes
    """The front end's IR, compressed."""

    @classmethod
    def of(cls, description: Description, ir: bytes) -> Record:
        return cls(description, zlib.compress(ir, 1))

    @property
    def ir(self) -> bytes:
        return zlib.decompress(self.packed)

    @cached_property
    def key(self) -> str:
        """Stands for the IR in the keys of the cache."""
        return hashlib.sha256(self.packed).hexdigest()


def attached(record: Record, code: bytes) -> bytes:
    """Returns an object with a record, or as it is if its format has no room for one."""
    text = json.dumps(asdict(record.description)).encode()
    text += b" " * (-(len(text) + len(record.packed)) % 4)
    payload = record.packed + text + _TRAILER.pack(len(record.packed), len(text), VERSION, _MAGIC)
    start = containers.making_room(code, len(payload) + _DIGEST_BYTES)
    return code if start is None else start + payload + hashlib.sha256(start + payload).digest()


def is_in(end: bytes | memoryview) -> bool:
    """Says whether the last bytes of an object look like those of a record."""
    return end[-_DIGEST_BYTES - len(_MAGIC) : -_DIGEST_BYTES] == _MAGIC


def read(code: bytes | memoryview) -> Record | None:
    """Returns None unless the object has a record that we know, and has not changed since."""
    if len(code) < _END_BYTES or not is_in(code):
        return None
    packed_size, text_size, version, _ = _TRAILER.unpack(code[-_END_BYTES:-_DIGEST_BYTES])
    if (
        version != VERSION
        or hashlib.sha256(code[:-_DIGEST_BYTES]).digest() != code[-_DIGEST_BYTES:]
    ):
        return None
    payload = bytes(code[-_END_BYTES - text_size - packed_size : -_END_BYTES])
    try:
        stored = json.loads(payload[packed_size:])
        known = (each.name for each in fields(Description) if each.name in stored)
        description = Description(**{name: stored[name] for name in known})
    except (ValueError, KeyError, TypeError):
        return None
    return Record(description, payload[:packed_size])
