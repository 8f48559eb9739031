"""Reads remarks, statistics and source files."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from .. import files
from ..diagnostics import CommandError
from ..remarks import PASS_NAME

_STATS_VERSION = 1
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
"""Either builds only strings, lists and mappings, whatever the tags say."""


class Place(NamedTuple):
    """Without debug information, the file is empty."""

    file: str = ""
    line: int = 0
    column: int = 0


@dataclass(frozen=True)
class Remark:
    offloaded: bool
    message: str
    function: str
    place: Place
    """Where the loop starts."""
    culprit: Place
    """The instruction that kept it on the CPU, or `place` again."""


@dataclass
class Figures:
    """Named as in the statistics."""

    regions_offloaded: float = 0
    regions_on_cpu: float = 0
    regions_failed: float = 0
    launches: float = 0
    bytes_to_device: float = 0
    bytes_to_host: float = 0
    device_ms: float = 0
    transfer_ms: float = 0
    startup_ms: float = 0
    reasons: Counter[str] = field(default_factory=Counter)
    failed_conditions: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Mapping[str, Any]) -> None:
        for name in (each.name for each in fields(self) if each.type == "float"):
            setattr(self, name, getattr(self, name) + _number(entry[name]))
        self.reasons.update({k: int(_number(v)) for k, v in entry.get("reasons", {}).items()})
        for each in entry.get("failed_conditions", ()):
            place = f"line {int(each['line'])}: " if each["line"] else ""
            self.failed_conditions[f"{place}{each['violation']}"] += int(_number(each["calls"]))


@dataclass
class Inputs:
    remarks: list[Remark] = field(default_factory=list)
    regions: dict[tuple[str, Place], Figures] = field(default_factory=dict)
    """By function and place, summed over the runs."""
    totals: Figures = field(default_factory=Figures)
    devices: list[str] = field(default_factory=list)
    """One for each run."""

    def read(self, name: str) -> None:
        """A file of either kind."""
        text = files.read(name).decode(errors="replace")
        is_stats = text.lstrip().startswith("{")
        try:
            if is_stats:
                self.add_stats(json.loads(text))
            else:
                self._add_remarks(text)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, yaml.YAMLError):
            kind = "POLLY_STATS file" if is_stats else "file of remarks or statistics"
            raise CommandError(f"this is not a {kind}", files.display_name(name)) from None

    def add_stats(self, stats: Mapping[str, Any]) -> None:
        if stats["version"] != _STATS_VERSION:
            raise ValueError
        self.devices.append(str(stats["device"]))
        self.totals.add(stats)
        for each in stats["regions"]:
            place = Place(str(each["file"]), int(each["line"]), int(each["column"]))
            self.regions.setdefault((str(each["function"]), place), Figures()).add(each)

    def _add_remarks(self, text: str) -> None:
        for record in filter(None, yaml.load_all(text, _LOADER)):
            if record["Pass"] != PASS_NAME:
                continue
            culprit = _place(record)
            start = next((_place(each) for each in record["Args"] if "Loop" in each), culprit)
            message = "".join(each.get("String", "") for each in record["Args"])
            offloaded = record["Name"] == "Offloaded"
            self.remarks.append(Remark(offloaded, message, str(record["Function"]), start, culprit))


def _place(record: Mapping[str, Any]) -> Place:
    at = record.get("DebugLoc")
    return Place(str(at["File"]), int(at["Line"]), int(at["Column"])) if at else Place()


def _number(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError
    return value


def source_lines(name: str, folders: Sequence[Path]) -> list[str]:
    """Empty if the file is not found. A file that has moved is also looked for by its last part."""
    candidates = [folder / name for folder in [*folders, Path()]]
    for path in [*candidates, *(folder / Path(name).name for folder in folders)]:
        try:
            if path.is_file():
                text = path.read_bytes().decode("utf-8-sig", errors="replace")
                return re.split(r"\r\n|\r|\n", text.removesuffix("\n").removesuffix("\r"))
        except (OSError, ValueError):
            continue
    return []
