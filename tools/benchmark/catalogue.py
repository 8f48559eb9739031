"""The benchmark's programs and their inputs."""

from __future__ import annotations

import functools
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..dev import frontend
from ..dev.data import random_array

_FOLDER = Path(__file__).resolve().parent / "programs"
C_FLAGS = ("-march=x86-64-v3",)


@dataclass(frozen=True)
class Program:
    name: str
    function: str
    parameters: Sequence[Any]
    sizes: Mapping[str, int]
    factors: Sequence[str | float]
    is_emulated_in_tests: bool

    @functools.cached_property
    def ir(self) -> str:
        macros = (f"-D{name.upper()}={size}" for name, size in self.sizes.items())
        return frontend.compile_c(_FOLDER / f"{self.function}.c", *C_FLAGS, *macros)

    def inputs(self) -> list[Any]:
        return [
            self._array(each, seed) if isinstance(each, dict) else self._number(each)
            for seed, each in enumerate(self.parameters)
        ]

    def floor_ms(self, peaks: Mapping[str, float]) -> float:
        """The roofline: the longer of doing the arithmetic and of moving each array once.

        Arithmetic on bytes is left out, since it can be faster than any of the peaks.
        """
        arrays = [each for each in self.parameters if isinstance(each, dict)]
        size = sum(self._product(a["shape"]) * np.dtype(a["dtype"]).itemsize for a in arrays)
        rate = peaks["float64_per_s" if arrays[0]["dtype"] == "float64" else "float32_per_s"]
        has_bytes = any(np.dtype(a["dtype"]).itemsize == 1 for a in arrays)
        arithmetic = 0 if has_bytes else self._product(self.factors) / rate
        return float(1000 * max(arithmetic, size / peaks["bytes_per_s"]))

    def _array(self, entry: Mapping[str, Any], seed: int) -> Any:
        array = random_array([*map(self._number, entry["shape"])], entry["dtype"], seed=seed)
        if "rising_to" in entry:
            top = self._number(entry["rising_to"])
            ramp = np.rint(np.linspace(0, 1, len(array)) ** entry["power"] * top)
            is_noisy = entry.get("is_noisy", False)
            return np.clip(ramp + array * is_noisy, 0, top - is_noisy).astype(array.dtype)
        if "scale" in entry:
            array *= entry["scale"]
        if "offset" in entry:
            array += entry["offset"]
        if "diagonal" in entry:
            array[np.diag_indices_from(array)] += self._number(entry["diagonal"])
        return array

    def _number(self, value: Any) -> Any:
        return self.sizes[value] if isinstance(value, str) else value

    def _product(self, factors: Sequence[str | float]) -> float:
        return float(math.prod(map(self._number, factors)))


def programs(*, small: bool = False) -> dict[str, Program]:
    table = tomllib.loads((_FOLDER / "programs.toml").read_text())
    return {
        name: Program(
            name,
            entry.get("source", name),
            entry["arguments"],
            entry["small" if small else "sizes"],
            entry["operations"],
            entry.get("emulated_in_tests", True),
        )
        for name, entry in table.items()
    }
