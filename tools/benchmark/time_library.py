"""The worker that times one library on resident data: `LIBRARY NAME...`."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..dev.data import random_array
from . import catalogue, formulas, libraries
from .libraries import Library
from .workers import Figures, serve

_BATCH_S = 0.01
"""Short calls are queued back to back for about this long, which hides the cost of waiting."""
_LONG_S = 0.05
"""A call that takes longer than this is timed once."""
_PEAK_ORDER, _PEAK_CELLS = 4096, 2**25


def bind(library: Library, formula: Callable[..., Any], inputs: Sequence[Any]) -> Callable[[], Any]:
    """A call of the formula, with its arrays on the device. Sizes come first, and are constants."""
    sizes = [each for each in inputs if not isinstance(each, np.ndarray)]
    arrays = [library.upload(each) for each in inputs[len(sizes) :]]
    compiled = library.compile(lambda *given: formula(library, *sizes, *given))
    return lambda: compiled(*arrays)


class _Trial:
    def __init__(self, library: str, *names: str) -> None:
        self._name, self._names = library, names
        self._calls: dict[str, Callable[[], Any]] = {}

    def prepare(self) -> Figures:
        try:
            self._library = libraries.ON_THE_GPU[self._name]()
        except (ImportError, RuntimeError, OSError) as error:
            sys.exit(f"{self._name} is not timed: {error}")
        known = catalogue.programs()
        programs = [known[name] for name in self._names if hasattr(formulas, known[name].function)]
        with ThreadPoolExecutor(2) as pool:
            for program, inputs in zip(
                programs, pool.map(catalogue.Program.inputs, programs), strict=True
            ):
                self._add(program.name, getattr(formulas, program.function), inputs)
        for dtype in ("float64", "float32"):
            square = random_array((_PEAK_ORDER, _PEAK_ORDER), dtype)
            self._add(dtype, lambda _, a: a @ a, [square])
        self._add("bytes", lambda _, a: a + 1, [np.ones(_PEAK_CELLS)])
        return {}

    def measure(self) -> Figures:
        seconds = {name: self._time(call) for name, call in self._calls.items()}
        work = {"float64": 2 * _PEAK_ORDER**3, "float32": 2 * _PEAK_ORDER**3}
        work["bytes"] = 16 * _PEAK_CELLS
        return {
            "peaks": {f"{k}_per_s": work[k] / seconds.pop(k) for k in work if k in seconds},
            "ms": {name: 1000 * each for name, each in seconds.items()},
        }

    def _add(self, name: str, formula: Callable[..., Any], inputs: Sequence[Any]) -> None:
        try:
            call = bind(self._library, formula, inputs)
            self._library.wait(call())
        except Exception as error:  # each library has its own
            print(f"{name}: {self._name} is not timed: {error!r:.300}", file=sys.stderr)
        else:
            self._calls[name] = call

    def _time(self, call: Callable[[], Any]) -> float:
        def batch(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                result = call()
            self._library.wait(result)
            return (time.perf_counter() - start) / count

        if (once := batch(1)) > _LONG_S:
            return once
        return statistics.median(batch(max(1, int(_BATCH_S / once))) for _ in range(3))


if __name__ == "__main__":
    trial = _Trial(*sys.argv[1:])
    serve(trial.prepare, trial.measure)
