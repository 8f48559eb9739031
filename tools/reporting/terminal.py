"""The reports as text, with each entry's source line and reasons under its row."""

from __future__ import annotations

import textwrap

from ..diagnostics import printable
from .loops import COLUMNS, Report
from .summary import Summary

_LABELS = ("loop", "function", "ran on")
_LONGEST_FUNCTION = 32
_NARROWEST = 60
_INDENT = "    "


def table(report: Report, width: int) -> str:
    rows = [[*_LABELS, *COLUMNS]]
    for loop in report.loops:
        functions = _cut(printable(", ".join(loop.functions)), _LONGEST_FUNCTION)
        rows.append([printable(loop.name), functions, loop.side, *loop.cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *laid_out = (
        "  ".join(
            cell.ljust(size) if number < len(_LABELS) else cell.rjust(size)
            for number, (cell, size) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
    width = max(width, len(heading))
    lines = [*map(printable, report.summary), "", heading if report.loops else "No loops."]
    for loop, row in zip(report.loops, laid_out, strict=True):
        lines.append(row)
        if source := report.source(loop):
            lines.append(_cut(f"{_INDENT}| {printable(source.expandtabs(1))}", width))
        for reason in map(printable, loop.why):
            lines += textwrap.wrap(reason, width, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return "".join(f"{line}\n" for line in lines)


def sections(summary: Summary, width: int) -> str:
    width = max(width, _NARROWEST)
    lines = [part for each in summary.introduction for part in _wrapped(each, width, "")]
    for section in summary.sections:
        lines += ["", section.title]
        column = max((len(each.figure) for each in section.entries), default=0)
        indent = " " * (column + 4)
        for each in section.entries:
            function = _cut(printable(each.function), _LONGEST_FUNCTION)
            lines.append(
                f"  {each.figure:>{column}}  {printable(each.name)}  {function}  [{each.side}]"
            )
            if source := summary.source(each):
                lines.append(_cut(f"{indent}| {printable(source.expandtabs(1))}", width))
            lines += (part for text in each.details for part in _wrapped(text, width, indent))
        lines += _wrapped(section.footer, width, "  ")
    return "".join(f"{line}\n" for line in lines)


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    """Flags and paths stay whole, so that they can be copied."""
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    wrapper.initial_indent = wrapper.subsequent_indent = indent
    return wrapper.wrap(printable(text))


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
