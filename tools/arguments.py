"""Reads a command line against a table of flags, with LLVM's spellings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .diagnostics import CommandError
from .flags import Flag, Sections, Settings

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_HELP_COLUMN = 38


class Parser:
    def __init__(self, sections: Sections) -> None:
        self._sections = sections
        self._flags = {flag.name: flag for flags in sections.values() for flag in flags}

    def parse(
        self, words: Iterable[str], *, stop_at_operand: bool = False
    ) -> tuple[Settings, list[str]]:
        """The settings, and the words that are not flags. `--` ends the flags."""
        settings, rest = Settings(), iter(words)
        operands: list[str] = []
        for word in rest:
            if word == "--":
                operands += rest
            elif word.startswith("-") and word != "-":
                self.apply(settings, word, rest)
            else:
                operands += [word, *rest] if stop_at_operand else [word]
        return settings, operands

    def apply(self, settings: Settings, word: str, rest: Iterator[str]) -> None:
        """Stores one flag. If it needs a value and has no `=`, that is taken from `rest`."""
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        flag = self._flags.get(name)
        if flag is None:
            raise CommandError(f"unknown flag '{word}'{self._suggest(name, equals + text)}")
        try:
            flag.store(settings, _value(flag, text if equals else None, rest))
        except ValueError as error:
            raise CommandError(f"-{name}: {error}") from None

    def describe(self) -> str:
        """The flags, for `--help`."""
        lines = []
        for heading, flags in self._sections.items():
            lines += ["", f"{heading}:"]
            for flag in flags:
                spelling = f"  -{flag.name}={flag.metavar}".removesuffix("=")
                lines.append(f"{spelling:<{_HELP_COLUMN}} {flag.help}".rstrip())
        return "\n".join(lines)

    def _suggest(self, name: str, value: str) -> str:
        import difflib

        def likeness(known: str) -> float:
            return difflib.SequenceMatcher(None, known, name).ratio()

        nearest = max(self._flags, key=likeness)  # of equals, the first in the table
        return (
            f"; did you mean '-{nearest}{value}'?" if likeness(nearest) >= 0.4 else "; try --help"
        )


def _value(flag: Flag, text: str | None, rest: Iterator[str]) -> object:
    if flag.metavar:
        text = next(rest, None) if text is None else text
        if text is None:
            raise ValueError(f"needs a value ({flag.metavar})")
        return flag.convert(text)
    if flag.constant is not None:
        if text is not None:
            raise ValueError("takes no value")
        return flag.constant
    truth = _TRUTH.get("true" if text is None else text.lower())
    if truth is None:
        raise ValueError(f"'{text}' is not true, false, 1 or 0")
    return truth
