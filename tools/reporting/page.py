"""The report as one HTML page, which has no script and loads nothing."""

from __future__ import annotations

import html
from collections.abc import Iterator

from ..diagnostics import printable
from .loops import BOTH, COLUMNS, CPU, GPU, Loop, Report

_CLASSES = {GPU: "gpu", CPU: "cpu", BOTH: "both"}
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>opt-py report</title>
<style>
:root { color-scheme: light dark; --faint: #8882; --rule: #8885; --side: #888; }
.gpu { --side: #1f8a4c; } .cpu { --side: #b8650d; } .both { --side: #3a76c9; }
body { font: 15px/1.45 system-ui, sans-serif; margin: auto; max-width: 78rem; padding: 1rem; }
h2 { font-size: 1.1rem; margin-top: 2.5rem; overflow-wrap: anywhere; }
p { margin: .2rem 0; }
code, .source { font: 13px/1.5 ui-monospace, "DejaVu Sans Mono", monospace; tab-size: 4; }
code, .line span { white-space: pre-wrap; overflow-wrap: anywhere; }
.scroll { overflow-x: auto; margin-top: 1.5rem; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: .35rem .6rem .1rem; text-align: left; }
td:nth-child(-n+2) { overflow-wrap: anywhere; min-width: 7rem; }
th:nth-child(n+4), td:nth-child(n+4) { text-align: right; white-space: nowrap; }
tbody { border-top: 1px solid var(--rule); font-variant-numeric: tabular-nums; }
td[colspan] { padding: 0 .6rem .45rem 1.8rem; font-size: 14px; }
.side { background: var(--side); border-radius: .25rem; color: #fff; font: 600 12px/1.6 system-ui,
  sans-serif; padding: .05rem .45rem; white-space: nowrap; }
.source { border: 1px solid var(--rule); padding: .4rem 0; }
.line { border-left: 4px solid transparent; display: flex; }
.line::before { content: attr(data-line); flex: 0 0 3.2rem; opacity: .55; padding-right: 1rem;
  text-align: right; }
.marked { background: var(--faint); border-color: var(--side); }
.line:target { outline: 2px solid var(--side); scroll-margin-top: 30vh; }
.note { background: var(--faint); border-left: 4px solid var(--side); overflow-wrap: anywhere;
  font: 13px/1.45 system-ui, sans-serif; padding: .2rem 1rem .35rem 4.2rem; user-select: none; }
</style>
<h1>What opt-py did</h1>
"""


def page(report: Report) -> str:
    parts = [_HEAD, *(f"<p>{_text(line)}</p>" for line in report.summary), *_table(report)]
    for number, (name, lines) in enumerate(report.sources.items()):
        parts.append(f"<h2>{_text(name)}</h2>")
        loops = [each for each in report.loops if each.place.file == name]
        missing = ["<p>This file was not found. Name its folder with <code>--source</code>.</p>"]
        parts += _listing(number, lines, loops) if lines else missing
    return "\n".join([*parts, "</html>", ""])


def _text(text: str) -> str:
    """Nothing in it is markup, and no hidden character can reorder it."""
    return html.escape("\t".join(map(printable, text.split("\t"))))


def _class(loop: Loop) -> str:
    return _CLASSES.get(loop.side, "idle")


def _badge(loop: Loop) -> str:
    return f'<span class="side">{loop.side}</span>'


def _table(report: Report) -> Iterator[str]:
    headings = ["loop", "function", "ran on", *COLUMNS]
    numbers = {name: number for number, name in enumerate(report.sources)}
    yield '<div class="scroll"><table>'
    yield f"<thead><tr>{''.join(f'<th>{each}</th>' for each in headings)}</tr></thead>"
    for loop in report.loops:
        name, source = _text(loop.name), report.source(loop)
        if source:
            name = f'<a href="#f{numbers[loop.place.file]}l{loop.place.line}">{name}</a>'
        cells = [name, _text(", ".join(loop.functions)), _badge(loop), *loop.cells]
        details = [f"<code>{_text(source)}</code>"] * bool(source) + list(map(_text, loop.why))
        yield f'<tbody class="{_class(loop)}">'
        yield f"<tr>{''.join(f'<td>{each}</td>' for each in cells)}</tr>"
        yield f'<tr><td colspan="{len(cells)}">{"<br>".join(details)}</td></tr></tbody>'
    yield "</table></div>"


def _listing(file: int, lines: list[str], loops: list[Loop]) -> Iterator[str]:
    by_line: dict[int, list[Loop]] = {}
    for loop in loops:
        by_line.setdefault(loop.place.line, []).append(loop)
    yield '<div class="source">'
    for number, line in enumerate(lines, start=1):
        here = by_line.get(number, [])
        mark = f' marked {_class(here[0])}" id="f{file}l{number}' if here else ""
        yield f'<div class="line{mark}" data-line="{number}"><span>{_text(line)}</span></div>'
        yield from map(_note, here)
    yield "</div>"


def _note(loop: Loop) -> str:
    facts = [f"in {', '.join(loop.functions)}"]
    if loop.figures:
        facts += (f"{name} {cell}" for name, cell in zip(COLUMNS, loop.cells, strict=True))
    lines = "<br>".join(map(_text, [" · ".join(facts), *loop.why]))
    return f'<div class="note {_class(loop)}">{_badge(loop)} {lines}</div>'
