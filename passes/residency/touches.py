"""What the host announces to the runtime before it uses memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from operator import or_

from passes.residency.labels import EVERY, IN_MAIN

_MOST_RANGES = 8


class Use(IntEnum):
    """GPUJIT.h's POLLY_HOST_ values."""

    READS = 0
    WRITES = 1
    DISCARDS = 2
    WAITS = 3
    OVERWRITES = 4
    CALLS = 5


@dataclass(frozen=True)
class Touch:
    use: Use
    start: str | None = None
    """A pointer, as an operand. None stands for any memory that has one of the labels."""
    factors: tuple[str, ...] = ()
    """The `i64` operands whose product is the size in bytes."""
    labels: int = EVERY
    """Of the arrays that it may touch. They hold only where the residence is traced."""
    is_descriptor: bool = False
    """Whether `start` is a Fortran descriptor, which gives the range."""
    deallocator: str | None = None
    """The function that frees the block at `start`, whose size only its allocator knows."""

    @property
    def is_wide(self) -> bool:
        """Whether it touches memory without giving a range."""
        return self.start is None and self.use not in (Use.WAITS, Use.CALLS)

    def widened(self) -> Touch:
        """The same without a range."""
        if self.start is None:
            return self
        return Touch(min(self.use, Use.WRITES), labels=self.labels)


ANYTHING = Touch(Use.WRITES)
CLOCK = Touch(Use.WAITS, factors=("0",))
UNSEEN = Touch(Use.CALLS, factors=("0",))
"""Code that may read a clock, and may also complete or start requests of MPI."""
MAY_FORK = Touch(Use.READS, factors=("0",), labels=IN_MAIN)
"""A call that takes the main program's residence into a file that cannot know whose it is."""


def merged(touches: Iterable[Touch]) -> list[Touch]:
    """A short list that covers them all. The ranges that matter least are given up first."""
    listed = list(dict.fromkeys(touches))
    ranges = [each for each in listed if each.start]
    if len(ranges) > _MOST_RANGES:
        ranges = [each for each in ranges if each.labels]
    if len(ranges) > _MOST_RANGES or Touch(Use.READS) in listed:
        ranges = [each for each in ranges if each.use != Use.READS]
    if len(ranges) > _MOST_RANGES:
        ranges = []
    if any(each.start and each not in ranges for each in listed):
        # A descriptor can be read only after its own bytes have been announced.
        ranges = [each for each in ranges if not each.is_descriptor]
    others = [each.widened() for each in listed if each not in ranges]
    wide = [
        Touch(use, labels=reduce(or_, labels))
        for use in (Use.READS, Use.WRITES)
        if (labels := [each.labels for each in others if each.use == use])
    ]
    waits = [each for each in (UNSEEN, CLOCK) if each in listed][:1]
    return [ANYTHING] if ANYTHING in wide else [*waits, *ranges, *wide]
