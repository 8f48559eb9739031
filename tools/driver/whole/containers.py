"""Makes room at the end of an ELF object or of bitcode, and finds the members of archives."""

from __future__ import annotations

import os
import struct
from collections import Counter
from collections.abc import Iterator, Sequence

_ELF = b"\x7fELF\x02\x01"
"""A 64-bit, little-endian file starts with these bytes."""
HEADER_BYTES = 64
_RECORD_SECTION = ".opt-py.unit"
_SECTION = struct.Struct("<IIQQQQIIQQ")
_TABLE_AT, _COUNT_AT, _PLACE_AT = 0x28, 0x3C, 0x18
"""The offsets of `e_shoff` and `e_shnum`, and that of `sh_offset` in a section's header."""
_SHT_PROGBITS, _SHF_EXCLUDE, _SHN_LORESERVE = 1, 0x8000_0000, 0xFF00

_BITCODE = b"BC\xc0\xde"
_OUR_BLOCK = 1 | 111 << 2 | 2 << 10
"""Enters a block whose number, 111, LLVM does not know. Its readers skip such a block."""

_ARCHIVE = b"!<arch>\n"
_MEMBER = struct.Struct("16s32x10s2x")


def making_room(code: bytes, size: int) -> bytes | None:
    """Returns the start of an equivalent object, which ends with `size` bytes that linkers drop."""
    if code.startswith(_BITCODE) and len(code) % 4 == size % 4 == 0:
        return code + struct.pack("<II", _OUR_BLOCK, size // 4)
    return _with_section(code, _RECORD_SECTION, _SHF_EXCLUDE, size)


def with_debug_section(code: bytes, name: str, contents: bytes) -> bytes:
    """Of the old bytes only the header changes. A file that has no room is returned as it is."""
    start = _with_section(code, name, 0, len(contents))
    return code if start is None else start + contents


def _with_section(code: bytes, name: str, flags: int, size: int) -> bytes | None:
    """The tables of sections and of their names are repeated, so that nothing else has to move."""
    if not code.startswith(_ELF):
        return None
    (table_at,) = struct.unpack_from("<Q", code, _TABLE_AT)
    count, names_index = struct.unpack_from("<HH", code, _COUNT_AT)
    if not 0 < count < _SHN_LORESERVE - 1:
        return None
    table = bytearray(code[table_at : table_at + count * _SECTION.size])
    names_place = names_index * _SECTION.size + _PLACE_AT
    names_at, names_size = struct.unpack_from("<QQ", table, names_place)
    result = bytearray(code) + code[names_at : names_at + names_size] + name.encode() + b"\0"
    struct.pack_into("<QQ", table, names_place, len(code), len(result) - len(code))
    result += bytes(-len(result) % 8)
    struct.pack_into("<Q", result, _TABLE_AT, len(result))
    struct.pack_into("<H", result, _COUNT_AT, count + 1)
    end = len(result) + len(table) + _SECTION.size
    ours = _SECTION.pack(names_size, _SHT_PROGBITS, flags, 0, end, size, 0, 0, 1, 0)
    return bytes(result + table + ours)


def is_archive(data: memoryview) -> bool:
    """Says whether a file is an archive that holds its members, which a thin one does not."""
    return data[: len(_ARCHIVE)] == _ARCHIVE


def distinct(parts: Sequence[tuple[str, slice]]) -> dict[str, slice]:
    """Returns the members that the linker's trace and `ar` can tell apart by their names."""
    counts = Counter(name for name, _ in parts)
    return {name: place for name, place in parts if counts[name] == 1 and "/" not in name}


def members(archive: memoryview) -> Iterator[tuple[str, slice]]:
    """Yields the name and the place of each, up to the first that is not in GNU's format."""
    at, long_names = len(_ARCHIVE), b""
    while at + _MEMBER.size <= len(archive):
        name, size = (each.rstrip() for each in _MEMBER.unpack_from(archive, at))
        if not size.isdigit():
            return
        place = slice(at + _MEMBER.size, at + _MEMBER.size + int(size))
        at = place.stop + place.stop % 2
        if name == b"//":
            long_names = bytes(archive[place])
        elif name[:1] == b"/" and name[1:].isdigit():
            start = int(name[1:])
            yield os.fsdecode(long_names[start : long_names.find(b"/\n", start)]), place
        elif name[:1] != b"/":
            yield os.fsdecode(name.removesuffix(b"/")), place
