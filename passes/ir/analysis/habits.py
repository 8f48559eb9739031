"""The things that a program may do in one place, and that limit what can be assumed elsewhere."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from operator import or_


@dataclass(frozen=True)
class Habits:
    hooks_streams: bool = False
    """Whether a stream may reach the program's own memory or code."""
    shares_memory: bool = False
    """Whether another process may see its arrays."""
    starts_requests: bool = False
    """Whether a request of MPI may be pending."""

    def __or__(self, other: Habits) -> Habits:
        return Habits(*map(or_, astuple(self), astuple(other)))
