"""What the link has found out about the other files of a program, as far as one file needs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from passes.ir import syntax
from passes.ir.analysis.habits import Habits
from passes.ir.signatures import Signature


@dataclass(frozen=True)
class Boundary:
    """The calls that pass a residence into a file and out of it."""

    exported: tuple[str, ...] = ()
    """The file's functions that take a residence from other files."""
    imported: Mapping[str, Signature] = field(default_factory=dict)
    """The functions of other files that take one from this file."""
    sites: tuple[str, ...] = ()
    """Those of the imported functions that lead to a region."""
    with_mpi: tuple[str, ...] = ()
    """Those of them that lead to a call of MPI."""
    with_regions: tuple[str, ...] = ()
    """The names of the file's functions that have regions. No other is searched again."""
    may_trace: bool = True
    """Whether a residence that the file opens may be traced. Only the main program's may be, if it
    could reach code that takes it for the main program's."""
    habits: Habits = field(default_factory=Habits)
    """These are the habits of the whole program."""


def entry_of(symbol: str) -> str:
    """Returns the symbol under which other files call a function with a residence."""
    return syntax.with_suffix(symbol, ".polly.entry")
