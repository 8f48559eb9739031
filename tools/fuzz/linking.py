"""Programs of two files, in which the linker decides what some names mean."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

from gpujit._runtime import LIBRARY_DIR
from passes.ir import llvm

from .case import Case, Linking

_HELPERS = {
    "void relax(T *first, T *last)": (
        "{ for (long i = 0; i <= last - first; i++) first[i] = first[i] / 2 + 1; }",
        "{ *last += *first + 100; }",
    ),
    "T peek(const T *cell)": ("{ return 1; }", "{ return *cell * 3; }"),
    "T gain(T x)": ("{ return x / 4; }", "{ return x / 8 + 2; }"),
    "const T weights[4]": ("= {1, 0.5, 2, 0.25};", "= {3, -1, 0.125, 1};"),
    "const int offsets[4]": ("= {0, 1, 2, 3};", "= {7, 0, 5, 5};"),
}
"""Each has a default in the first file, and may have a replacement in the second."""
_WEAK = "__attribute__((weak))"
_DECLARATIONS = "T exported[64]; T look(int); void remember(T *), poke(int);\n"
_DECLARATIONS += "double y0(double), y1(double);\n"
_SECOND_FILE = """extern T exported[64];
T work[64];
static T *kept;
T look(int i) { return exported[i] + work[i]; }
void remember(T *cell) { kept = cell; }
void poke(int t) { *kept += t; }
double y1(double t) { return *kept + t; }
double y0(double x) { return x * 2; }
"""
STAND_INS = """static T exported[64], work[64];
static const T weights[4];
static const int offsets[4];
static double nothing(int first, ...) { return 0; }
""" + "".join(
    f"#define {name}(...) nothing(0, __VA_ARGS__)\n"
    for name in ("relax", "peek", "gain", "look", "remember", "poke", "y0", "y1")
)
"""For vetting, which only has to see the cells that a call passes."""


def random_linking(random: Random) -> tuple[Linking, tuple[str, ...]]:
    """Returns the rest of a program, and the flags that it needs."""
    is_library = random.random() < 0.6
    is_strict = is_library and random.random() < 0.3
    first, second = _DECLARATIONS, _SECOND_FILE
    for head, (default, replacement) in _HELPERS.items():
        prefix = random.choice(["", "", _WEAK, "static"])
        is_apart = "(" in head and "gain" not in head and random.random() < 0.7
        first += f"{prefix} {'__attribute__((noinline))' * is_apart} {head} {default}\n"
        # An optimiser may use the default of a small function that is not weak, and need not.
        is_settled = "(" not in head or is_apart or is_strict
        if (prefix or (is_library and is_settled)) and random.random() < 0.6:
            second += f"{head} {replacement}\n"
    sizes = ["extern T work[];", "extern T work[64];", f"{_WEAK} T work[4];"]
    first += random.choice(sizes + ["__attribute__((common)) T work[4];"] * (not is_library))
    flags = ["-fPIC", "-std=c11", *["-fsemantic-interposition"] * is_strict]
    return Linking(first, second, is_library), tuple(flags)


class Linked:
    """A case as shared objects. It offers what the trial needs of an `Image`."""

    def __init__(self, case: Case, modules: Sequence[str], speed_level: int) -> None:
        assert case.linking
        with tempfile.TemporaryDirectory() as folder:
            first, second, library, whole = (
                Path(folder, n) for n in ("1.o", "2.o", "1.so", "2.so")
            )
            for path, text in zip((first, second), modules, strict=True):
                module = llvm.reparse(text)
                machine = llvm.host_machine(module, speed_level)
                llvm.optimise(module, machine, speed_level, vectorise=False)
                path.write_bytes(llvm.emit_object(module, machine))
            if case.linking.is_library:
                _link(library, first)
            _link(whole, second, library if case.linking.is_library else first)
            self._library = ctypes.CDLL(str(whole), os.RTLD_DEEPBIND)
        self.addresses = {
            each.name: ctypes.addressof(ctypes.c_char.in_dll(self._library, each.name))
            for each in case.arrays
            if each.layout == "global"
        }

    def function(self, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
        return ctypes.CFUNCTYPE(result, *arguments)((name, self._library))


def _link(output: Path, *inputs: Path) -> None:
    libraries = [f"-L{LIBRARY_DIR}", f"-Wl,-rpath,{LIBRARY_DIR}", "-lGPURuntime", "-lm"]
    command = [
        "cc",
        "-shared",
        "-Wl,--no-as-needed",
        *map(str, inputs),
        *libraries,
        "-o",
        str(output),
    ]
    subprocess.run(command, check=True)
