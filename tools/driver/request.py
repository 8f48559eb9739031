"""Divides a command line into our flags and the real compiler's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .. import flags, remarks
from ..arguments import Parser
from .responses import expanded

PARSER = Parser(flags.COMPILER | flags.LINKING)

_OURS = re.compile(r"--?(polly|pass-remarks(-missed|-output)?(=|$)|static-gpuruntime)|-analyze$")
_PASS_ON = ("-Xclang", "-Xflang")
_JOINED = re.compile(r"-Xclang=(-mllvm$|--?polly)")
_BEFORE_A_VALUE = re.compile(r"-(o|D|I|L|l|MF|MT|MQ|X[a-z]+)")


@dataclass(frozen=True)
class Request:
    settings: flags.Settings
    arguments: list[str]
    """What the real compiler gets."""


def read(words: Iterable[str]) -> Request:
    settings, arguments = flags.Settings(), list[str]()
    rest = _without_xclang([*expanded(words)])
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


def _without_xclang(words: list[str]) -> Iterator[str]:
    """Turns `-Xclang -mllvm -Xclang FLAG` into `-mllvm FLAG`, where the flag is ours."""
    words = [
        part for each in words for part in (each.split("=", 1) if _JOINED.match(each) else [each])
    ]
    at, is_after_ours = 0, False
    while at < len(words):
        first, marker, second, flag = [*words[at : at + 4], "", "", ""][:4]
        is_passed_on = first == second in _PASS_ON and marker == "-mllvm"
        is_after_ours = is_passed_on and bool(_OURS.match(flag) or is_after_ours)
        yield from ["-mllvm", flag] if is_after_ours else [first]
        at += 4 if is_after_ours else 1
