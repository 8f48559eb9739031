"""Ranks the loops of a run by their time, and the host's lines by the data that they moved."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from passes.ir.read.demangle import source_name
from passes.result import Lines, Note

from .inputs import Figures, Place
from .loops import BOTH, CPU, GPU, plural
from .profile import Cause, Forecast, Profile, RegionKey, Sample, Traffic

WOULD = "would be GPU"
_TOO_SMALL = "unprofitable: too little work"
_COPIES = "unprofitable: the copies would take longer than the GPU saves"
_SERIAL = "unprofitable: too much of the work must run in sequence"
_NO_DEVICE = re.compile("no usable GPU|the selected device is cpu")
_WAITING = re.compile("not yet worth starting the GPU|the GPU was still starting")
_OPENMP = re.compile(r"lib(i?omp5?|gomp)\.so")
_MOST_COUNTED = 10_000
"""The runtime stops counting calls that are too small once there have been so many."""


@dataclass(eq=False)
class HotLoop:
    """One loop of the source, however often it was inlined, or a function's code outside loops."""

    lines: Lines
    function: str
    notes: list[Note] = field(default_factory=list)
    regions: list[RegionKey] = field(default_factory=list)
    """Those that it is a part of, and that the run reached."""
    side: str = CPU
    why: str = ""
    culprit: Lines | None = None
    around: HotLoop | None = None
    cpu_seconds: float = 0
    kernel_seconds: float = 0
    is_small: bool = False
    """Whether it had too little work, so that its time belongs to the loop around it."""
    is_settled: bool = False
    """Whether it needs no change: it runs on the GPU, or would but for the copies."""

    @property
    def seconds(self) -> float:
        return self.cpu_seconds + self.kernel_seconds


@dataclass
class HostLine:
    lines: Lines
    function: str
    why: str
    arrays: dict[str, Traffic]
    """They are ordered from the most bytes to the fewest."""
    is_estimate: bool
    seconds: float
    """The time of its copies, from the cost model's constants."""
    is_first_use: bool

    @property
    def traffic(self) -> Traffic:
        return _total(self.arrays)


def _total(arrays: Mapping[str, Traffic]) -> Traffic:
    total = Traffic()
    for each in arrays.values():
        total.add(each.to_device, each.to_host, each.copies)
    return total


def _around_kernels(chain: list[HotLoop]) -> list[HotLoop]:
    """Returns those of some nested loops that are around one which needs no change."""
    innermost = next((n for n, each in enumerate(chain) if each.is_settled), len(chain))
    return chain[innermost + 1 :]


class Ranking:
    def __init__(self, profile: Profile, *, has_driver: bool) -> None:
        self.profile, self._figures = profile, profile.stats.regions
        reasons = [text for each in self._figures.values() for text in each.reasons]
        self.has_device = bool(profile.stats.totals.launches) or (
            has_driver and not any(map(_NO_DEVICE.match, reasons))
        )
        self._by_start: dict[tuple[str, int], HotLoop] = {}
        self._first_loop: dict[RegionKey, HotLoop] = {}
        self._add_loops(profile.notes)
        self._by_path: dict[str, list[HotLoop]] = defaultdict(list)
        for loop in sorted(self._by_start.values(), key=lambda e: (-e.lines.first, e.lines.last)):
            self._by_path[loop.lines.path].append(loop)
        for loop in self._by_start.values():
            self._judge(loop)
        self._elsewhere: dict[tuple[Lines, str], HotLoop] = {}
        self._around_line: dict[tuple[str, int], list[HotLoop]] = {}
        self.runtime_seconds = sum(each.seconds for each in profile.samples if each.is_in_runtime)
        chains = [(each, self._chain(each)) for each in profile.samples]
        nests = [self._loops_around(*each) for each in self._by_start]
        nests += (chain for _, chain in chains)
        self._steppers = {loop for each in nests for loop in _around_kernels(each)}
        for sample, chain in chains:
            if not sample.is_in_runtime:
                self._owner(sample, chain).cpu_seconds += sample.seconds
        for key, loop in self._first_loop.items():
            loop.kernel_seconds += self._figures[key].device_ms / 1e3
        self._weigh_forecast()
        found = (e for e in (*self._by_start.values(), *self._elsewhere.values()))
        self.loops = sorted((e for e in found if e.seconds), key=lambda e: (-e.seconds, e.lines))
        self.host_lines = sorted(self._host_lines(), key=lambda e: (-e.traffic.bytes, e.lines))

    @property
    def total_seconds(self) -> float:
        """A thread that waits for kernels or copies is sampled too, so they count only once."""
        totals = self.profile.stats.totals
        on_device = (totals.device_ms + totals.transfer_ms) / 1e3
        return sum(each.cpu_seconds for each in self.loops) + max(self.runtime_seconds, on_device)

    def obstacles(self) -> list[HotLoop | HostLine]:
        """Returns what a change could speed up, by the time that it takes or would take."""
        loops = [each for each in self.loops if not each.is_settled]
        lines = [each for each in self.host_lines if not each.is_first_use]
        found: list[HotLoop | HostLine] = [*loops, *lines]
        return sorted(found, key=lambda each: -each.seconds)

    # The loops.

    def _add_loops(self, notes: Sequence[Note]) -> None:
        for note in (each for each in notes if each.kind != "access"):
            loop = self._by_start.setdefault(note.lines[:2], HotLoop(note.lines, note.function))
            loop.lines = max(loop.lines, note.lines)
            loop.notes.append(note)
            key = note.region and (note.region[0], Place(*note.region[1:]))
            if key and key in self._figures:
                loop.regions += [key] * (key not in loop.regions)
                self._first_loop.setdefault(key, loop)
        for key in (each for each in self._figures if each not in self._first_loop):
            loop = self._first_loop[key] = self._loop_without_note(*key)
            loop.regions.append(key)

    def _loop_without_note(self, function: str, place: Place) -> HotLoop:
        """The file has no debug information, or a link with `-flto` has made the region."""
        for (path, line), loop in self._by_start.items():
            if line == place.line and Path(path).name == Path(place.file).name:
                return loop
        loop = HotLoop(Lines(place.file, place.line, place.line), source_name(function))
        return self._by_start.setdefault((place.file or function, place.line), loop)

    def _judge(self, loop: HotLoop) -> None:
        if loop.regions:
            self._judge_region(loop)
            return
        # A copy that has kernels was never reached, or its time is not known because of a crash.
        note = min(loop.notes, key=lambda each: ("rejected", "small", "region").index(each.kind))
        loop.why, loop.culprit, loop.is_small = note.why, note.culprit, note.kind == "small"
        if note.kind == "region":
            loop.why, loop.is_small = "it has kernels, but no call of them was recorded", True

    def _judge_region(self, loop: HotLoop) -> None:
        figures = [self._figures[each] for each in loop.regions]
        on_gpu = sum(each.regions_offloaded + each.regions_failed for each in figures)
        on_cpu = sum(each.regions_on_cpu for each in figures)
        reasons = sum((each.reasons for each in figures), Counter[str]())
        if not self.has_device:
            reasons = _without_device(reasons)
        # One large call outweighs any number of small ones.
        reason = max(reasons, key=lambda text: (text != _TOO_SMALL, reasons[text]), default="")
        is_unhindered = not reason or bool(_WAITING.match(reason) or _NO_DEVICE.match(reason))
        loop.side = CPU if not on_gpu else BOTH if on_cpu else GPU
        loop.is_small = reason == _TOO_SMALL and not on_gpu
        loop.is_settled = (
            is_unhindered or reason == _COPIES or (reason == _TOO_SMALL and on_gpu > 0)
        )
        if is_unhindered and not self.has_device:
            loop.side, loop.why = WOULD, "it has kernels, and nothing but the GPU is missing"
        elif reason:
            is_cut_short = reason == _TOO_SMALL and reasons[reason] >= _MOST_COUNTED
            calls = plural(reasons[reason], "call") + " or more" * is_cut_short
            mark = "estimate: " * (reason.startswith("unprofitable") and not self.has_device)
            loop.why = f"{mark}{_explained(reason, loop, figures)} ({calls})"
        else:
            loop.why = f"{plural(on_gpu, 'call')}, all offloaded"

    def _loops_around(self, path: str, line: int) -> list[HotLoop]:
        """Returns them from the innermost on."""
        if (path, line) not in self._around_line:
            listed = self._by_path.get(path, [])
            self._around_line[path, line] = [
                e for e in listed if e.lines.first <= line <= e.lines.last
            ]
        return self._around_line[path, line]

    def _chain(self, sample: Sample) -> list[HotLoop]:
        return [loop for f in sample.frames for loop in self._loops_around(f.path, f.line)]

    def _between_kernels(self, sample: Sample, stepper: HotLoop) -> HotLoop:
        """A time loop's remark is beside the point for most of its lines, so each gets an entry."""
        frame = next(each for each in sample.frames if self._by_path.get(each.path))
        lines = Lines(frame.path, frame.line, frame.line)
        why = "this line runs on the CPU, between loops that have kernels"
        if any(stepper.culprit == (each.path, each.line, each.line) for each in sample.frames):
            lines, why = stepper.culprit or lines, stepper.why
        return self._elsewhere.setdefault((lines, ""), HotLoop(lines, frame.function, why=why))

    def _owner(self, sample: Sample, chain: list[HotLoop]) -> HotLoop:
        """Returns the loop whose fate has decided where this time was spent."""
        if settled := [each for each in chain if each.is_settled]:
            return settled[-1]
        if large := [each for each in chain if not each.is_small]:
            if (owner := large[0]) in self._steppers:
                return self._between_kernels(sample, owner)
            # The loops of a nest that stays for one instruction make one entry.
            for outer in large[1:]:
                is_same = owner.culprit and (outer.culprit, outer.why) == (owner.culprit, owner.why)
                if not is_same or outer in self._steppers:
                    is_near = outer.function == owner.function and outer not in self._steppers
                    owner.around = outer if is_near else None
                    break
                owner = outer
            return owner
        return chain[-1] if chain else self._outside_loops(sample)

    def _outside_loops(self, sample: Sample) -> HotLoop:
        lines, why = Lines("", 0, 0), "the compiler has noted no loop here"
        if frame := next((each for each in sample.frames if each.function), None):
            name = frame.function
            lines = Lines(frame.path, frame.line, frame.line) if frame.line else lines
        else:
            name, why = sample.library or "(unknown code)", "this is not the program's own code"
        entry = HotLoop(lines, name, why=why)
        if not frame and _OPENMP.match(name):
            entry.why, entry.is_settled = "OpenMP's threads wait here for more work", True
        return self._elsewhere.setdefault((lines, name), entry)

    # The forecast.

    def forecast(self) -> tuple[float, Forecast]:
        """Returns the CPU time of the loops that a GPU would take, and what would replace it."""
        loops = [each for each in self._by_start.values() if each.side == WOULD]
        keys = {key for each in loops for key in each.regions}
        parts = [self.profile.forecasts[each] for each in keys]
        return sum(each.cpu_seconds for each in loops), Forecast(
            sum(each.calls for each in parts),
            sum(each.kernel_seconds for each in parts),
            sum(each.copy_seconds for each in parts),
        )

    def _weigh_forecast(self) -> None:
        """Regions that share data move together, so they are weighed together."""
        replaced, forecast = self.forecast()
        saved = replaced - forecast.kernel_seconds - forecast.copy_seconds
        is_known = forecast.calls and self.profile.samples
        self.would_gain = not is_known or saved > self.profile.startup_seconds
        for loop in (each for each in self._by_start.values() if each.side == WOULD):
            parts = [self.profile.forecasts[each] for each in loop.regions]
            calls, kernels = sum(e.calls for e in parts), sum(e.kernel_seconds for e in parts)
            if calls:
                loop.why = (
                    f"estimate: {plural(calls, 'call')} would take {kernels:,.3f} s in kernels"
                )
                if any(each.is_guessed for each in parts):
                    loop.why += " if its indices allow, which was not checked"
                if saved <= 0 and is_known:
                    loop.why += ", but the copies would take longer than the GPU saves"
                elif not self.would_gain:
                    loop.why += ", but the run is too short to pay for starting a GPU"

    # The host's lines.

    def _host_lines(self) -> Iterator[HostLine]:
        profile = self.profile
        accesses = {n.lines[:2]: n.why for n in reversed(profile.notes) if n.kind == "access"}
        for cause in dict.fromkeys([*profile.measured, *profile.expected]):
            measured, expected = profile.measured.get(cause, {}), profile.expected.get(cause, {})
            # The cost model keeps loops on the CPU rather than make copies that do not pay.
            is_estimate = _total(expected).bytes > 2 * _total(measured).bytes
            if (
                is_estimate
                and self.has_device
                and (cause.is_first_use or not self._avoids_copies())
            ):
                is_estimate = False
            if arrays := expected if is_estimate else measured:
                lines, function, why = self._describe(cause, accesses)
                ranked = dict(sorted(arrays.items(), key=lambda each: -each[1].bytes))
                seconds = profile.copy_seconds(_total(arrays))
                yield HostLine(
                    lines, function, why, ranked, is_estimate, seconds, cause.is_first_use
                )

    def _avoids_copies(self) -> bool:
        return any(_COPIES in each.reasons for each in self._figures.values())

    def _describe(
        self, cause: Cause, accesses: Mapping[tuple[str, int], str]
    ) -> tuple[Lines, str, str]:
        if cause.region and (loop := self._first_loop.get(cause.region)):
            if cause.is_first_use:
                why = "this loop is the first to need the data on the GPU"
            elif loop.is_settled:
                why = "this loop copies for itself, or ran on the CPU while its data was on the GPU"
            else:
                why = f"this loop ran on the CPU: {loop.why}"
            return loop.lines, loop.function, why
        if not (frame := cause.frame):
            return Lines("", 0, 0), "(unknown code)", "the host uses the data"
        why = accesses.get((frame.path, frame.line), "the host may use the data from here on")
        return Lines(frame.path if frame.line else "", frame.line, frame.line), frame.function, why


def _without_device(reasons: Counter[str]) -> Counter[str]:
    """Until the runtime finds that there is no GPU, it turns calls down as if there were one."""
    result = Counter[str]()
    for text, count in reasons.items():
        result["no usable GPU" if text == _COPIES or _WAITING.match(text) else text] += count
    return result


def _explained(reason: str, loop: HotLoop, figures: Sequence[Figures]) -> str:
    """A condition of the guard says more than its kind does, and has a line of its own."""
    if reason == _SERIAL and (note := next((e for e in loop.notes if e.region and e.why), None)):
        loop.culprit = note.culprit
        return f"{reason.removeprefix('unprofitable: ')}, since {note.why}"
    failed = sum((each.failed_conditions for each in figures), Counter[str]())
    if not failed or reason.startswith("unprofitable") or _WAITING.match(reason):
        return reason.removeprefix("unprofitable: ")
    ((text, _),) = failed.most_common(1)
    if placed := re.fullmatch(r"line (\d+): (.*)", text, re.DOTALL):
        line = int(placed[1])
        if loop.lines.first <= line <= loop.lines.last:
            loop.culprit, text = Lines(loop.lines.path, line, line), placed[2]
    return text
