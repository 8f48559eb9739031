"""The report as a table, with each loop's source line and reasons under its row."""

from __future__ import annotations

import textwrap

from ..diagnostics import printable
from .loops import COLUMNS, Report

_LABELS = ("loop", "function", "ran on")
_LONGEST_FUNCTION = 32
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


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
