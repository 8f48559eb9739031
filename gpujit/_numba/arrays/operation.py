"""What is known of a statement that is lowered here, and what its code may ask for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from .code import Code, Int, Value
from .scalars import Scalar
from .storage import Storage
from .values import Array, Axis, Memory

Var = Any
"""A variable of Numba's IR."""


class UnsupportedError(Exception):
    """The statement is left to Numba."""


class Site(Protocol):
    """The lowering of a function, as it stands at one statement."""

    code: Code
    storage: Storage

    def operand(self, variable: Var) -> Array:
        """Returns a scalar as an array without axes."""

    def memory(self, variable: Var) -> Memory: ...
    def scalar(self, variable: Var) -> Scalar: ...

    def integer(self, known: int | Hashable, given: Scalar) -> Int:
        """Returns one object for all values that `Program.integer` knows in the same way."""

    def allocate(self, axes: Sequence[Axis]) -> Memory:
        """Returns the memory for the statement's result."""


class Result(Enum):
    VIEW = auto()
    """A part of its first array."""
    LAZY = auto()
    """A new array, of which any cell can be computed alone."""
    FILTERED = auto()
    """The same, for the cells that a mask selects."""
    STORED = auto()
    """A new array that is in memory."""
    SCALAR = auto()
    UPDATE = auto()
    """It changes its first array, and gives that or nothing."""


@dataclass(frozen=True)
class Operation:
    result: Result
    emit: Callable[[Site], Array | Value | None]
    arrays: Sequence[Var]
    """The operands that are arrays. It keeps none of them."""
    streamed: Sequence[Var] = ()
    """Those that may be lazy, since it reads each of their cells about once."""
    filters: bool = False
    """Whether those may also be filtered."""
