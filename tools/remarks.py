"""Remarks in LLVM's two formats: lines for a terminal, and YAML records."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from .diagnostics import printable, report
from .flags import Settings

if TYPE_CHECKING:
    from passes import Location, Remark

PASS_NAME = "polly"
# Polly's passes report under these names, so command lines written for it ask for them.
_POLLY_PASSES = ("polly-detect", "polly-scops", "polly-codegen", "polly-codegen-ppcg")


def selected(pattern: re.Pattern[str] | None) -> bool:
    """Whether the value of `-pass-remarks` or `-pass-remarks-missed` asks for our remarks."""
    return pattern is not None and any(map(pattern.search, (PASS_NAME, *_POLLY_PASSES)))


def for_people(remarks: Iterable[Remark]) -> list[Remark]:
    """Returns one remark for each loop of the source, however often it was inlined."""
    copies: dict[object, list[Remark]] = {}
    for number, each in enumerate(remarks):
        is_placed = each.location and each.name != "InternalError"
        copies.setdefault((each._start or each.location) if is_placed else number, []).append(each)
    return [remark for each in copies.values() for remark in _merged(each)]


def _merged(copies: list[Remark]) -> list[Remark]:
    """A copy that stays on the CPU is still a miss, even if another is offloaded."""
    passed, missed = ([e for e in copies if e.offloaded == wanted][:1] for wanted in (True, False))
    if passed and missed:
        function = _function(missed[0])
        return [*passed, replace(missed[0], message=f"in '{function}', {missed[0].message}")]
    return passed or missed


def _function(remark: Remark) -> str:
    from passes.ir.read.demangle import source_name

    return source_name(remark.function)


def say(remark: Remark, settings: Settings) -> None:
    """Prints a remark if the settings ask for it. An internal error is always worth a warning."""
    if selected(settings.remarks_passed if remark.offloaded else settings.remarks_missed):
        print(as_line(remark), file=sys.stderr, flush=True)
    elif remark.name == "InternalError":
        report(str(remark.location or remark.function), "warning", remark.message)


def as_line(remark: Remark) -> str:
    """The line that `opt` would print. Without debug information it names the function."""
    if remark.location:
        return printable(f"remark: {remark.location}: {remark.message}")
    return printable(f"remark: <unknown>:0:0: {remark.message} (in function '{_function(remark)}')")


def as_yaml(remarks: Iterable[Remark]) -> str:
    lines = []
    for remark in remarks:
        lines += [
            "--- !Passed" if remark.offloaded else "--- !Missed",
            f"Pass:            {PASS_NAME}",
            f"Name:            {_scalar(remark.name)}",
        ]
        if remark.location:
            lines.append(_debug_location(remark.location))
        lines += [
            f"Function:        {_scalar(remark.function)}",
            "Args:",
            f"  - String:          {_scalar(remark.message)}",
        ]
        if remark._start:
            lines += ["  - Loop:            ''", f"    {_debug_location(remark._start)}"]
        lines.append("...")
    return "".join(f"{line}\n" for line in lines)


def _debug_location(place: Location) -> str:
    fields = f"File: {_scalar(place.file)}, Line: {place.line}, Column: {place.column}"
    return f"DebugLoc:        {{ {fields} }}"


def _scalar(text: str) -> str:
    """Returns one line of YAML. The records themselves are laid out in columns, as LLVM's are."""
    import yaml  # Most compilations write no records.

    # A lone surrogate stands for a byte that is not UTF-8, which YAML cannot hold.
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    style = None if text.isidentifier() else "'" if text.isprintable() else '"'
    line = yaml.safe_dump(text, default_style=style, allow_unicode=True, width=sys.maxsize)
    return str(line).partition("\n")[0]
