"""Divides a command line into our flags and the real compiler's."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import flags, remarks
from ..arguments import Parser

PARSER = Parser(flags.COMPILER | flags.LINKING)

_OURS = re.compile(r"--?(polly|pass-remarks(-missed|-output)?(=|$)|static-gpuruntime)|-analyze$")
_BEFORE_A_VALUE = re.compile(r"-(o|D|I|L|l|MF|MT|MQ|X[a-z]+)")
_MENTIONS_OURS = re.compile(rb"-polly|-pass-remarks|-static-gpuruntime|-analyze|(^|\s)@")
_DEEPEST_RESPONSE_FILE = 20


@dataclass(frozen=True)
class Request:
    settings: flags.Settings
    arguments: list[str]
    """What the real compiler gets."""


def read(words: Iterable[str]) -> Request:
    settings, arguments = flags.Settings(), list[str]()
    rest = _expanded(words)
    for word in rest:
        if word == "-mllvm" or word.startswith("-mllvm="):
            given = [word] if "=" in word else [word, *_one(rest)]
            flag = given[-1].removeprefix("-mllvm=")
            if _OURS.match(flag):
                PARSER.apply(settings, flag, (each for each in rest if each != "-mllvm"))
            if not _OURS.match(flag) or _asks_for_other_remarks(flag):
                arguments += given
        elif _OURS.match(word):
            PARSER.apply(settings, word, rest)
        elif word == "--":
            # We may add flags at the end, so the inputs must be inputs without this marker.
            arguments += (f"./{each}" if each[:1] == "-" != each else each for each in rest)
        else:
            arguments += [word, *_one(rest)] if _BEFORE_A_VALUE.fullmatch(word) else [word]
    if settings.options.get("managed_memory"):
        # Kernels can reach an unedited program's arrays only if they are allocated anew.
        rewrites = settings.options.setdefault("rewrite_managed_memory", True)
        settings.options.setdefault("rewrite_allocas", rewrites)
    return Request(settings, arguments)


def _one(words: Iterator[str]) -> list[str]:
    return [] if (word := next(words, None)) is None else [word]


def _asks_for_other_remarks(flag: str) -> bool:
    asked = re.fullmatch(r"--?pass-remarks(?:-missed)?=(.*)", flag)
    return asked is not None and not remarks.selected(re.compile(asked[1]))


def _expanded(words: Iterable[str], depth: int = 0) -> Iterator[str]:
    """Opens the response files that may hold flags of ours. The compiler reads the others."""
    for word in words:
        inside = _response(word) if depth < _DEEPEST_RESPONSE_FILE else None
        yield from [word] if inside is None else _expanded(inside, depth + 1)


def _response(word: str) -> list[str] | None:
    if not word.startswith("@"):
        return None
    path = Path(word[1:])
    try:
        data = path.read_bytes()
        # A pipe can be read only once.
        if _MENTIONS_OURS.search(data) or not path.is_file():
            return shlex.split(os.fsdecode(data))
    except (OSError, ValueError):
        pass
    return None
