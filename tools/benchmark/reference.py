"""What the untransformed program leaves in its arrays."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import gpujit
from passes.ir import llvm

from ..dev import cache
from .catalogue import Program


def reference(program: Program, inputs: Sequence[Any]) -> tuple[str, float | None]:
    """The digest of its results, and the milliseconds that it took, if it was run."""
    entry = cache.entry("results", program.ir, digest(inputs)) if program.is_long else None
    if entry and (known := cache.read(entry)):
        return known, None
    arguments = copied(inputs)
    elapsed = milliseconds(load(program, program.ir), arguments)
    result = digest(arguments)
    if entry:
        cache.write(entry, result)
    return result, elapsed


def load(program: Program, ir: str) -> Callable[..., Any]:
    """The program's function, optimised as by `clang -O3`."""
    module = llvm.reparse(ir)
    llvm.optimise(module, llvm.host_machine(module, 3), 3)
    return gpujit.load(str(module))[program.function]


def copied(arguments: Sequence[Any]) -> list[Any]:
    return [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]


def digest(arguments: Sequence[Any]) -> str:
    result = hashlib.sha256()
    for each in arguments:
        result.update(np.ascontiguousarray(each).data)
    return result.hexdigest()


def milliseconds(function: Callable[..., Any], arguments: Sequence[Any]) -> float:
    start = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start)
