"""Adds up the processes of a run, in terms of source lines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from passes.result import Note

from .inputs import Inputs, Place
from .running import Address, Process, Run
from .symbols import Frame, Object

RegionKey = tuple[str, Place]
_RUNTIME = ("libGPURuntime.", "libcuda.", "libnvidia-")
_SYSTEM = re.compile(r"(/usr)?/lib(64)?/.*\.so|.*/libGPU(Runtime|Sampler)\.so")
"""These libraries have no notes, and reading them would take longer than all the rest."""
_RUNTIME_PREFIXES = ("polly_", "polly.", "gpurt_", "gpuemu_")


@dataclass(frozen=True)
class Sample:
    frames: tuple[Frame, ...]
    """The program's own, from the innermost on."""
    library: str
    """The name of the file in which it was taken."""
    is_in_runtime: bool
    seconds: float


@dataclass
class Traffic:
    to_device: float = 0
    to_host: float = 0
    copies: float = 0

    @property
    def bytes(self) -> float:
        return self.to_device + self.to_host

    def add(self, to_device: float, to_host: float, copies: float) -> None:
        self.to_device += to_device
        self.to_host += to_host
        self.copies += copies


@dataclass(frozen=True)
class Cause:
    """What made data move: a line of the host, or else a region."""

    frame: Frame | None
    region: RegionKey | None
    is_first_use: bool


@dataclass
class Forecast:
    """What the cost model expects of a region, for those of its calls that a GPU would take."""

    calls: float = 0
    kernel_seconds: float = 0
    copy_seconds: float = 0
    is_guessed: bool = False
    """Whether it has an inspector that the run could not afford."""


@dataclass
class Profile:
    run: Run
    processes: int = 0
    programs: list[Object] = field(default_factory=list)
    """The files with notes, or else the executables."""
    samples: list[Sample] = field(default_factory=list)
    stats: Inputs = field(default_factory=Inputs)
    forecasts: dict[RegionKey, Forecast] = field(default_factory=lambda: defaultdict(Forecast))
    measured: dict[Cause, dict[str, Traffic]] = field(default_factory=dict)
    """The copies that were made, by the array's name."""
    expected: dict[Cause, dict[str, Traffic]] = field(default_factory=dict)
    """The same for the forecast."""
    startup_seconds: float = 0
    """This and the next two are the cost model's constants. Each process pays for its start-up."""
    seconds_per_copy: float = 0
    seconds_per_byte: float = 0

    @property
    def notes(self) -> list[Note]:
        return list(dict.fromkeys(note for each in self.programs for note in each.notes))

    def copy_seconds(self, traffic: Traffic) -> float:
        return traffic.copies * self.seconds_per_copy + traffic.bytes * self.seconds_per_byte


def profile(run: Run, symbolizer: str) -> Profile:
    sites = [site for p in run.processes for o in p.observations for site in o["transfers"]]
    paths = {path for each in run.processes for path in each.objects}
    paths |= {path for site in sites for path, _ in site["frames"]}
    files = sorted(each for each in paths if each.startswith("/") and not _SYSTEM.match(each))
    objects = {path: Object.read(path) for path in files}
    noted = {path for path, each in objects.items() if each.notes}
    # Launchers and scripts are left out, unless nothing tells them from the program.
    ours = [each for each in run.processes if each.observations or each.objects & noted]
    ours = ours or run.processes
    used = {path for each in ours for path in each.objects}
    known = {p: o for p, o in objects.items() if p in noted or (o.is_executable and p in used)}

    def in_file(each: Address) -> Address:
        return Address(
            each.path, known[each.path].address(each.offset) if each.path in known else 0
        )

    stacks = [(list(map(in_file, s)), t) for each in ours for s, t in each.seconds.items()]
    wanted = {each for stack, _ in stacks for each in stack}
    wanted |= {Address(*each) for site in sites for each in site["frames"]}
    lines = {
        Address(path, address): frames
        for path, each in known.items()
        if (addresses := [a.offset for a in wanted if a.path == path])
        for address, frames in each.frames(addresses, symbolizer).items()
    }
    result = Profile(run, len(ours), [known[each] for each in sorted(noted)] or [*known.values()])
    result.samples = [_sample(stack, seconds, lines) for stack, seconds in stacks]
    for observation in _observations(ours):
        _add_observation(result, observation, lines)
    return result


def _observations(processes: Sequence[Process]) -> Iterator[Mapping[str, Any]]:
    return (each for process in processes for each in process.observations if each["regions"])


def _is_of_runtime(frame: Frame) -> bool:
    return frame.function.startswith(_RUNTIME_PREFIXES)


def _sample(stack: list[Address], seconds: float, lines: Mapping[Address, list[Frame]]) -> Sample:
    frames = [frame for each in stack for frame in lines.get(each, ())]
    names = [Path(each.path).name for each in stack]
    is_in_runtime = any(map(_is_of_runtime, frames)) or any(n.startswith(_RUNTIME) for n in names)
    return Sample(tuple(frames), names[0] if names else "", is_in_runtime, seconds)


def _add_observation(
    result: Profile, observation: Mapping[str, Any], lines: Mapping[Address, list[Frame]]
) -> None:
    result.stats.add_stats(observation)
    result.startup_seconds += observation["forecast_startup_ms"] / 1e3
    result.seconds_per_copy = observation["ms_per_copy"] / 1e3
    result.seconds_per_byte = observation["ms_per_gigabyte"] / 1e12
    for each in observation["regions"]:
        forecast = result.forecasts[_region(each)]
        forecast.calls += each["forecast_calls"]
        forecast.is_guessed |= bool(each["forecast_guesses"])
        forecast.kernel_seconds += each["forecast_kernel_ms"] / 1e3
        forecast.copy_seconds += each["forecast_copy_ms"] / 1e3
    for site in observation["transfers"]:
        region = _region(site) if "function" in site else None
        frame = _announcer([lines.get(Address(*each), []) for each in site["frames"]])
        cause = Cause(frame, region, bool(site["is_first_use"]))
        for row in site["arrays"]:
            for book, figures in (
                (result.measured, row["measured"]),
                (result.expected, row["forecast"]),
            ):
                if any(figures):
                    book.setdefault(cause, {}).setdefault(row["name"], Traffic()).add(*figures)


def _region(entry: Mapping[str, Any]) -> RegionKey:
    return entry["function"], Place(entry["file"], entry["line"], entry["column"])


def _announcer(stack: list[list[Frame]]) -> Frame | None:
    """Returns the program's innermost line. Code from a header counts as its call."""
    outermost = max(
        (n for n, each in enumerate(stack) if any(map(_is_of_runtime, each))), default=-1
    )
    for frames in filter(None, stack[outermost + 1 :]):
        return next(each for each in frames if each.path == frames[-1].path)
    return None
