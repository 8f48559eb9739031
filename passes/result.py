"""What a compilation gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from passes.options import Options


@dataclass(frozen=True)
class Location:
    """A place in the program's source, from its debug information."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, kw_only=True)
class Remark:
    """What became of one loop nest."""

    offloaded: bool
    name: str
    """`Offloaded`, or the name of the reason why not, such as `UnknownCall`."""
    message: str
    function: str
    location: Location | None
    """Where the loop starts, or the instruction that kept it on the CPU."""
    _start: Location | None = field(default=None, repr=False, compare=False)
    """Where the loop starts, if `location` is elsewhere."""


class Lines(NamedTuple):
    """A stretch of a source file, which is named as a debugger would name it."""

    path: str
    first: int
    last: int


class Note(NamedTuple):
    """What `report-py --run` knows about some lines. This is not part of the API."""

    kind: str
    """A loop is in a `region`, too `small` or `rejected`. An `access` brings data back."""
    function: str
    lines: Lines
    why: str = ""
    culprit: Lines | None = None
    region: tuple[str, str, int, int] | None = None
    """The function, file, line and column by which the statistics know the loop's region."""

    @classmethod
    def read(cls, stored: list[Any]) -> Note:
        """Returns the note that JSON has turned into this list."""
        kind, function, lines, why, culprit, region = stored
        place = culprit and Lines(*culprit)
        return cls(kind, function, Lines(*lines), why, place, region and tuple(region))


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One generated GPU kernel."""

    name: str
    function: str
    """The host function that launches it."""
    variants: Mapping[str, str]
    """The PTX for each target, such as `"sm_80"`, from the oldest to the newest."""
    _shape: str = field(default="", repr=False, compare=False)

    @property
    def ptx(self) -> str:
        """The PTX of the most portable variant."""
        return next(iter(self.variants.values()))


@dataclass(frozen=True, kw_only=True)
class Result:
    """A module with its loops offloaded."""

    ir: str
    kernels: tuple[Kernel, ...]
    remarks: tuple[Remark, ...]
    _stages: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The text of the stages that the dump flags asked for."""
    _notes: tuple[Note, ...] = field(default=(), repr=False, compare=False)
    """These are made only for a module with debug information."""
    _origin: tuple[str | bytes, Options] | None = field(default=None, repr=False, compare=False)
    """What was compiled, and how, so that a function can be compiled again for device arrays."""
