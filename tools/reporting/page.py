"""Either report as one HTML page, which has no script and loads nothing."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping

from ..diagnostics import printable
from .loops import BOTH, COLUMNS, CPU, GPU, Loop, Report
from .ranking import WOULD
from .summary import BUS, Entry, Summary, shortened

_CLASSES = {GPU: "gpu", CPU: "cpu", BOTH: "both", WOULD: "both", BUS: "bus"}
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>opt-py report</title>
<style>
:root { color-scheme: light dark; --faint: #8882; --rule: #8885; --side: #888; }
.gpu { --side: #1b7f45; } .cpu { --side: #b05c08; } .both { --side: #356fc0; }
.bus { --side: #a0449c; }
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
ol { list-style: none; margin: 0 0 .6rem; padding: 0; }
li { border-top: 1px solid var(--rule); column-gap: 1rem; display: grid; padding: .55rem 0;
  grid-template-columns: 8rem minmax(0, 1fr); overflow-wrap: anywhere; }
.figure { font-weight: 600; font-variant-numeric: tabular-nums; }
.bar { background: var(--faint); height: 5px; margin: .25rem 0; }
.bar div { background: var(--side); height: 100%; }
.warning { border-left: 4px solid #c93a3a; margin: .5rem 0; padding-left: .7rem; }
@media (max-width: 40rem) {
  li { grid-template-columns: minmax(0, 1fr); }
  .line::before { flex-basis: 2.2rem; padding-right: .5rem; }
  .note { padding-left: .7rem; }
}
</style>
<h1>What opt-py did</h1>
"""


def page(report: Report) -> str:
    parts = [_HEAD, *(f"<p>{_text(line)}</p>" for line in report.summary), *_table(report)]
    for number, (name, lines) in enumerate(report.sources.items()):
        notes: dict[int, list[tuple[str, str]]] = {}
        for loop in (each for each in report.loops if each.place.file == name):
            notes.setdefault(loop.place.line, []).append((loop.side, _note(loop)))
        parts += _listing(number, name, lines, notes)
    return "\n".join([*parts, "</html>", ""])


def run_page(summary: Summary) -> str:
    parts = [_HEAD, *(f"<p>{_text(line)}</p>" for line in summary.introduction)]
    parts += (f'<p class="warning">Warning: {_text(each)}.</p>' for each in summary.warnings)
    for section in summary.sections:
        parts.append(f"<h2>{section.title}</h2><ol>")
        parts += (_item(summary, each) for each in section.entries)
        parts.append(f"</ol><p>{_text(section.footer)}</p>")
    entries = [each for section in reversed(summary.sections) for each in section.entries]
    for number, (path, lines) in enumerate(summary.sources.items()):
        notes: dict[int, list[tuple[str, str]]] = {}
        for each in (each for each in entries if each.place.path == path):
            listed = notes.setdefault(each.place.first, [])
            if all(side != each.side for side, _ in listed):
                listed.append((each.side, "<br>".join(map(_text, [each.figure, *each.details]))))
        parts += _listing(number, shortened(path), lines, notes)
    return "\n".join([*parts, "</html>", ""])


def _item(summary: Summary, entry: Entry) -> str:
    name, source = _text(entry.name), summary.source(entry)
    if source:
        number = list(summary.sources).index(entry.place.path)
        name = f'<a href="#f{number}l{entry.place.first}">{name}</a>'
    bar = f'<div class="bar"><div style="width: {entry.fraction:.1%}"></div></div>'
    lines = [f"{name} {_badge(entry.side)} {_text(entry.function)}"]
    lines += [f"<code>{_text(source)}</code>"] * bool(source) + list(map(_text, entry.details))
    figure = f'<div class="figure">{_text(entry.figure)}{bar}</div>'
    return f'<li class="{_class(entry.side)}">{figure}<div>{"<br>".join(lines)}</div></li>'


def _text(text: str) -> str:
    """Nothing in it is markup, and no hidden character can reorder it."""
    return html.escape("\t".join(map(printable, text.split("\t"))))


def _class(side: str) -> str:
    return _CLASSES.get(side, "idle")


def _badge(side: str) -> str:
    return f'<span class="side">{side}</span>'


def _table(report: Report) -> Iterator[str]:
    headings = ["loop", "function", "ran on", *COLUMNS]
    numbers = {name: number for number, name in enumerate(report.sources)}
    yield '<div class="scroll"><table>'
    yield f"<thead><tr>{''.join(f'<th>{each}</th>' for each in headings)}</tr></thead>"
    for loop in report.loops:
        name, source = _text(loop.name), report.source(loop)
        if source:
            name = f'<a href="#f{numbers[loop.place.file]}l{loop.place.line}">{name}</a>'
        cells = [name, _text(", ".join(loop.functions)), _badge(loop.side), *loop.cells]
        details = [f"<code>{_text(source)}</code>"] * bool(source) + list(map(_text, loop.why))
        yield f'<tbody class="{_class(loop.side)}">'
        yield f"<tr>{''.join(f'<td>{each}</td>' for each in cells)}</tr>"
        yield f'<tr><td colspan="{len(cells)}">{"<br>".join(details)}</td></tr></tbody>'
    yield "</table></div>"


def _listing(
    file: int, name: str, lines: list[str], notes: Mapping[int, list[tuple[str, str]]]
) -> Iterator[str]:
    """Each of a line's notes is a side and some markup."""
    yield f"<h2>{_text(name)}</h2>"
    if not lines:
        yield "<p>This file was not found. Name its folder with <code>--source</code>.</p>"
        return
    yield '<div class="source">'
    for number, line in enumerate(lines, start=1):
        here = notes.get(number, [])
        mark = f' marked {_class(here[0][0])}" id="f{file}l{number}' if here else ""
        yield f'<div class="line{mark}" data-line="{number}"><span>{_text(line)}</span></div>'
        for side, markup in here:
            yield f'<div class="note {_class(side)}">{_badge(side)} {markup}</div>'
    yield "</div>"


def _note(loop: Loop) -> str:
    facts = [f"in {', '.join(loop.functions)}"]
    if loop.figures:
        facts += (f"{name} {cell}" for name, cell in zip(COLUMNS, loop.cells, strict=True))
    return "<br>".join(map(_text, [" · ".join(facts), *loop.why]))
