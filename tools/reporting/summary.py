"""Puts a run's ranking into words, as sections that the terminal and the page both show."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from passes.result import Lines

from .inputs import source_lines
from .loops import CPU, plural, size, source_line
from .ranking import HostLine, HotLoop, Ranking

BUS = "copies"
_MOST_OBSTACLES, _MOST_LOOPS, _MOST_LINES, _MOST_NAMES = 3, 15, 6, 4
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Entry:
    figure: str
    """What it is ranked by."""
    fraction: float
    """The same as a part of its section's whole."""
    place: Lines
    function: str
    side: str
    details: list[str]

    @property
    def name(self) -> str:
        return _name(self.place)


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]
    footer: str = ""


@dataclass(frozen=True)
class Summary:
    introduction: list[str]
    warnings: list[str]
    """These say what the report lacks."""
    sections: list[Section]
    sources: dict[str, list[str]]

    def source(self, entry: Entry) -> str:
        return source_line(self.sources, entry.place.path, entry.place.first)


def shortened(path: str) -> str:
    here = Path.cwd()
    return str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path


def _name(place: Lines) -> str:
    return f"{shortened(place.path)}:{place.first}" if place.path else "(no line)"


def summarise(ranking: Ranking, folders: Sequence[Path]) -> Summary:
    total = ranking.total_seconds or 1
    obstacles = [e for e in ranking.obstacles() if e.seconds >= _LEAST_SHARE * total]
    loops = [each for each in ranking.loops if each.seconds >= _LEAST_SHARE * total][:_MOST_LOOPS]
    moved = sum(each.traffic.bytes for each in ranking.host_lines) or 1
    lines = [e for e in ranking.host_lines if e.traffic.bytes >= _LEAST_SHARE * moved][:_MOST_LINES]
    sections = [
        Section(
            "What to change first",
            [_obstacle(each, total) for each in obstacles[:_MOST_OBSTACLES]],
            "" if obstacles else "No loop and no copy stands in the way.",
        ),
        Section(
            "Loops, by their share of the time",
            [_loop(each, total) for each in loops],
            _rest(ranking, loops, total),
        ),
        Section(
            "Lines that move data, by bytes",
            [_host_line(each, moved) for each in lines],
            "" if lines else "No data moved." if ranking.has_device else "No data would move.",
        ),
    ]
    paths = dict.fromkeys(e.place.path for each in sections for e in each.entries if e.place.path)
    sources = {path: source_lines(path, folders) for path in paths}
    return Summary([*_introduction(ranking)], [*_warnings(ranking)], sections, sources)


def _loop(loop: HotLoop, total: float) -> Entry:
    why = loop.why
    if loop.culprit and loop.culprit[:2] != loop.lines[:2]:
        why = f"{_name(loop.culprit)}: {why}"
    share = loop.seconds / total
    figure = f"{share:.1%} {loop.seconds:,.2f} s"
    return Entry(figure, share, loop.lines, loop.function, loop.side, [why])


def _arrays(line: HostLine) -> str:
    names = [f"'{name}'" if name else "an unnamed array" for name in line.arrays]
    rest = len(names) - _MOST_NAMES
    listed = ", ".join(names[:_MOST_NAMES]) + f" and {rest} more" * (rest > 0)
    traffic = line.traffic
    ways = [(traffic.to_host, "to the host"), (traffic.to_device, "to the GPU")]
    amounts = " and ".join(f"{size(count)} {way}" for count, way in ways if count)
    verb = "estimate: would move" if line.is_estimate else "moved"
    return f"{verb} {amounts} in {plural(traffic.copies, 'copy', 'copies')}: {listed}"


def _host_line(line: HostLine, moved: float) -> Entry:
    count = line.traffic.bytes
    figure = "~" * line.is_estimate + size(count)
    return Entry(figure, count / moved, line.lines, line.function, BUS, [line.why, _arrays(line)])


def _obstacle(found: HotLoop | HostLine, total: float) -> Entry:
    fraction = min(found.seconds / total, 1)
    if isinstance(found, HostLine):
        details = [found.why, _arrays(found)]
        return Entry(
            f"~{found.seconds:,.2f} s", fraction, found.lines, found.function, BUS, details
        )
    details = [found.why]
    if found.culprit and found.culprit[:2] != found.lines[:2]:
        details = [f"the loop at {_name(found.lines)} stays on the CPU: {found.why}"]
    if (outer := found.around) and outer.side == CPU and outer.why != found.why:
        details.append(f"the loop around it, at {_name(outer.lines)}, stays too: {outer.why}")
    place = found.culprit or found.lines
    return Entry(f"{found.seconds:,.2f} s", fraction, place, found.function, found.side, details)


def _rest(ranking: Ranking, shown: list[HotLoop], total: float) -> str:
    if not ranking.total_seconds:
        return "No time was recorded."
    others = sum(each.seconds for each in ranking.loops[len(shown) :]) / total
    runtime = max(1 - sum(each.seconds for each in ranking.loops) / total, 0)
    return f"Other code took {others:.1%}, and guards, copies and start-up {runtime:.1%}."


def _introduction(ranking: Ranking) -> Iterator[str]:
    profile, totals = ranking.profile, ranking.profile.stats.totals
    sampled = sum(each.seconds for each in profile.samples)
    processes = plural(profile.processes, "process", "processes")
    wall = profile.run.seconds
    yield f"The run took {wall:,.2f} s, with {sampled:,.2f} s of CPU time in {processes}."
    replaced, forecast = ranking.forecast()
    if totals.launches:
        devices = ", ".join(sorted({*profile.stats.devices} - {"cpu"}))
        moved = f"{size(totals.bytes_to_device)} to the GPU, {size(totals.bytes_to_host)} back"
        yield (
            f"On {devices}, kernels took {totals.device_ms / 1e3:,.2f} s, copies "
            f"{totals.transfer_ms / 1e3:,.2f} s ({moved}) and start-up "
            f"{totals.startup_ms / 1e3:,.2f} s."
        )
        if "emulator" in devices:
            yield "The emulator's times say nothing about a GPU."
    elif ranking.has_device:
        yield "Nothing ran on the GPU."
    elif forecast.calls:
        loops = f"loops that took {replaced:,.2f} s" if profile.samples else "the loops"
        yield (
            f"There is no GPU. Estimate: on one, {loops} would take "
            f"{forecast.kernel_seconds:,.2f} s in kernels, {forecast.copy_seconds:,.2f} s in "
            f"copies and {profile.startup_seconds:,.2f} s to start"
            + ("." if ranking.would_gain else ", so they would stay on the CPU.")
        )
    else:
        yield "There is no GPU." + " Nothing would run on one." * (not profile.forecasts)
    if ranking.host_lines:
        yield "A figure with ~ is the cost model's estimate."


def _warnings(ranking: Ranking) -> Iterator[str]:
    profile = ranking.profile
    if (status := profile.run.status) < 0:
        yield (
            f"the program was ended by a signal ({signal.strsignal(-status)}); the times cover the "
            "run up to then, and the counts of its last moments are missing"
        )
    elif status:
        yield f"the program's exit status is {status}"
    if not any(each.objects for each in profile.run.processes):
        yield "no time was sampled: the program is static, or its loader ignores LD_PRELOAD"
    elif not profile.samples:
        yield "no time was sampled: the run was too short, or the program takes SIGURG for itself"
    for each in profile.programs if not profile.notes else ():
        name = Path(each.path).name
        if not each.has_lines:
            yield (
                f"'{name}' has no debug information, so time is given by function, and the "
                "compiler's reasons are missing; build it with -g, and do not strip it"
            )
        else:
            yield (
                f"'{name}' has no notes on its loops, so the compiler's reasons are missing; "
                "build it with clang-py, clang++-py or flang-py, and -g"
            )
