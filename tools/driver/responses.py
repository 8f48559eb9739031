"""Reads response files, the `@FILE` arguments, as clang does."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_MENTIONS_OURS = re.compile(r"-polly|-pass-remarks|-static-gpuruntime|-analyze|(^|\s)@")
_DEEPEST = 20
# Unlike in a shell, a backslash escapes within both kinds of quotes, and a quote need not end.
_PIECE = re.compile(r"""(["'])((?:\\.|(?!\1).)*)\1?|((?:\\.|[^ \t\r\n"'])+)""", re.DOTALL)


def expanded(words: Iterable[str], depth: int = 0) -> Iterator[str]:
    """Opens the response files that may hold flags of ours. The compiler reads the others."""
    for word in words:
        inside = _contents(Path(word[1:])) if word.startswith("@") and depth < _DEEPEST else None
        yield from [word] if inside is None else expanded(inside, depth + 1)


def _contents(path: Path) -> list[str] | None:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16") if is_wide else os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    except (OSError, ValueError):
        return None
    # A pipe can be read only once.
    return _split(text) if _MENTIONS_OURS.search(text) or not path.is_file() else None


def _split(text: str) -> list[str]:
    words, end = [], -1
    for piece in _PIECE.finditer(text):
        if piece.start() != end:
            words.append("")
        words[-1] += re.sub(r"(?s)\\(.)", r"\1", piece[2] or piece[3] or "")
        end = piece.end()
    return words
