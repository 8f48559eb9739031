"""The exceptions that `passes` raises to its callers."""

from __future__ import annotations


class Error(Exception):
    """The base of every exception of this package."""


class InputError(Error):
    """The input is not valid LLVM IR. `line` and `column` count from 1, and are 0 if unknown."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(message, line, column)
        self.message = message
        self.line = line
        self.column = column

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.message}" if self.line else self.message


class InternalError(Error):
    """A fault in opt-py itself. The exception behind it is its `__cause__`."""


class OptionError(Error, ValueError):
    """An option has a value that cannot be honoured."""
