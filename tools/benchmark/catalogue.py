"""The benchmark's programs, their inputs, and the results that they must give."""

from __future__ import annotations

import functools
import hashlib
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpujit

from ..dev import cache, frontend
from ..dev.data import random_array

_FOLDER = Path(__file__).resolve().parent / "programs"
C_FLAGS = ("-march=x86-64-v3",)


@dataclass(frozen=True)
class Program:
    name: str
    parameters: Sequence[Any]
    sizes: Mapping[str, int]

    @functools.cached_property
    def ir(self) -> str:
        return frontend.compile_c(_FOLDER / f"{self.name}.c", *C_FLAGS)

    def inputs(self) -> list[Any]:
        return [self._input(parameter, seed) for seed, parameter in enumerate(self.parameters)]

    def expected_digest(self) -> str:
        """The digest of the untransformed program's results. It can take minutes, once."""
        entry = cache.entry("reference", self.ir, json.dumps([self.parameters, self.sizes]))
        if not (known := cache.read(entry)):
            print(f"{self.name}: computing the reference on the CPU", flush=True)
            arguments = self.inputs()
            with gpujit.load(self.ir) as plain:
                known = digest([plain[self.name](*arguments), *arguments])
            cache.write(entry, known)
        return known

    def _input(self, parameter: Any, seed: int) -> Any:
        if isinstance(parameter, dict):
            shape = [self._input(extent, seed) for extent in parameter["shape"]]
            return random_array(shape, parameter["dtype"], seed=seed)
        return self.sizes[parameter] if isinstance(parameter, str) else parameter


def programs(*, small: bool = False) -> dict[str, Program]:
    table = tomllib.loads((_FOLDER / "programs.toml").read_text())
    return {
        name: Program(name, entry["arguments"], entry["small" if small else "sizes"])
        for name, entry in table.items()
    }


def digest(values: Sequence[Any]) -> str:
    """A fingerprint of the bits of arrays and numbers."""
    state = hashlib.sha256()
    for value in values:
        state.update(value.data if isinstance(value, np.ndarray) else repr(value).encode())
    return state.hexdigest()
