"""Input files as people save them, and what to say about one that is not LLVM IR."""

from __future__ import annotations

import codecs
import itertools
import re

from passes.errors import InputError

LARGEST_INPUT = 512 << 20
"""An input may have so many bytes."""
_DEEPEST_BRACKETS = 256

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNMARKED = {rb"(?:[^\0]\0){8}": "utf-16-le", rb"(?:\0[^\0]){8}": "utf-16-be"}
_BINARY = {
    b"\x7fELF": "an object file or a program",
    b"!<arch>\n": "an archive",
    b"\x1f\x8b": "compressed",
    b"PK\x03\x04": "compressed",
    b"\xfd7zXZ": "compressed",
    b"\x28\xb5\x2f\xfd": "compressed",
}
_SOURCES = {
    "C or C++": r"^ *# *(include|define)\b|\b(int|void|double|float|long|char)[ *]+\w+ *[;=(\[]",
    "Fortran": r"(?i)^ *end (program|subroutine|function|module)\b",
}
_PRODUCER = re.compile(r"(?:clang|flang|LLVM) version (\d+)\.")
_NOT_BRACKETS = re.compile(r'"[^"]*"|;[^\r\n]*|[^";()\[\]{}<>]+')


def check_size(size: int) -> None:
    if size > LARGEST_INPUT:
        raise InputError(f"the input is larger than the limit of {LARGEST_INPUT >> 20} MiB")


def decode(data: bytes) -> str:
    for start, kind in _BINARY.items():
        if data.startswith(start):
            raise InputError(f"the input is {kind}, not LLVM IR")
    marked = (name for mark, name in _MARKS.items() if data.startswith(mark))
    unmarked = (name for start, name in _UNMARKED.items() if re.match(start, data))
    if encoding := next(itertools.chain(marked, unmarked), None):
        return data.decode(encoding, errors="replace")
    return data.decode("utf-8", errors="surrogateescape")


def cleaned(text: str) -> str:
    """Text that is safe to hand to LLVM's parser."""
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        before = text[: text.index("\0")]
        column = len(before) - before.rfind("\n")
        raise InputError("the input contains a NUL byte", before.count("\n") + 1, column)
    steps = (1 if each in "([{<" else -1 for each in _NOT_BRACKETS.sub("", text))
    if max(itertools.accumulate(steps), default=0) > _DEEPEST_BRACKETS:
        raise InputError(f"brackets are nested deeper than the limit of {_DEEPEST_BRACKETS}")
    # A byte that is not UTF-8 can only be in a comment or a string, where LLVM reads \XX.
    return re.sub("[\ud800-\udfff]", lambda match: f"\\{ord(match[0]) & 0xFF:02X}", text)


def longest_chain(text: str) -> int:
    """At least the length of any chain of definitions, which LLVM follows by recursion."""
    return sum(map(text.count, ("!{", "!DI", "type", " alias ")))


def explained(error: InputError, text: str, our_version: int) -> InputError:
    """The parser's error, with its likely cause."""
    newest = max(map(int, _PRODUCER.findall(text)), default=0)
    is_ir = re.search(r"(?m)^(define|declare|target) ", text)
    kinds = (kind for kind, pattern in _SOURCES.items() if re.search(pattern, text, re.MULTILINE))
    is_at_end = error.line > text.rstrip().count("\n") + text.endswith("\n")
    is_unfinished = error.message.startswith("use of undefined") and not text.endswith("\n")
    if not is_ir and (kind := next(kinds, None)):
        cause = f"this looks like {kind} source; compile it with -S -emit-llvm first"
    elif "\x1b[" in text:
        cause = "the file has a terminal's colour codes in it"
    elif newest > our_version:
        cause = f"the input is from LLVM {newest}, and this reads LLVM {our_version} or older"
    elif is_ir and (is_at_end or is_unfinished or "end of file" in error.message):
        cause = "the file seems to be cut off"
    else:
        return error
    return InputError(f"{error.message}; {cause}", error.line, error.column)
