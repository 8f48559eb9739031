"""A generated program with its compiler settings and its calls, and the C text of it."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

DTYPES = {
    "double": "f8", "float": "f4", "_Bool": "?",
    "signed char": "i1", "short": "i2", "int": "i4", "long": "i8",
    "unsigned char": "u1", "unsigned short": "u2", "unsigned": "u4", "unsigned long": "u8",
}  # fmt: skip
SIZES = ("n", "m", "p", "steps", "shift", "ld")
"""The integer arguments. `ld` is a row length that is usually longer than every row."""
GLOBAL_EXTENTS = {1: (5000,), 2: (150, 150), 3: (40, 40, 40)}


@dataclass(frozen=True)
class Array:
    """The body spells a cell `A(i, j)`, and a macro turns that into the array's layout."""

    name: str
    type: str
    rows: tuple[str, ...]
    """The extents of all dimensions but the first."""
    layout: str = "flat"
    """`flat` is `A[i * n + j]`, `held` the same behind a structure's member, `nested` is
    `A[i][j]`, and `global` the same in a variable of fixed size."""
    margin: int = 0
    """Added to every subscript."""
    is_const: bool = False
    is_restrict: bool = False

    @property
    def is_flat(self) -> bool:
        return self.layout in ("flat", "held")

    @property
    def element(self) -> str:
        return f"const {self.type}" if self.is_const else self.type

    def subscripts(self) -> tuple[str, list[str]]:
        """The head of the macro, and its subscripts."""
        names = "abcdef"[: len(self.rows) + 1]
        shifted = [f"(({x}) + {self.margin})" if self.margin else f"({x})" for x in names]
        if self.is_flat:
            flat = shifted[0]
            for row, each in zip(self.rows, shifted[1:], strict=True):
                flat = f"({flat} * ({row}) + {each})"
            shifted = [flat]
        return f"#define {self.name}({', '.join(names)})", shifted


@dataclass(frozen=True)
class Call:
    sizes: dict[str, int]
    seed: int = 0
    data: str = "plain"
    overlap: tuple[str, str, int] | None = None
    """The second array starts this many cells after the first."""
    emulator: dict[str, int] = field(default_factory=dict)
    """These are its variables, less the prefix `POLLY_EMULATOR_`."""


@dataclass(frozen=True)
class Linking:
    """What a program of two files has besides its loops."""

    helpers: str
    """The C that comes before the loops."""
    second_file: str
    is_library: bool
    """Whether the loops are in a shared library of their own."""


@dataclass(frozen=True)
class Case:
    family: str
    element: str
    """The type `T` of the body."""
    size_type: str
    arrays: tuple[Array, ...]
    body: tuple[str, ...]
    flags: tuple[str, ...]
    options: dict[str, Any]
    """Fields of `passes.Options`."""
    calls: tuple[Call, ...]
    linking: Linking | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    @staticmethod
    def from_json(text: str) -> Case:
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        fields = frozen(json.loads(text))
        fields["arrays"] = tuple(Array(**frozen(each)) for each in fields["arrays"])
        fields["calls"] = tuple(Call(**frozen(each)) for each in fields["calls"])
        fields["linking"] = fields.get("linking") and Linking(**fields["linking"])
        return Case(**fields)

    def parameters(self) -> list[str]:
        return [*(f"{self.size_type} {name}" for name in SIZES), "T alpha"]

    def indented(self) -> list[str]:
        lines, depth = [], 1
        for line in self.body:
            lines.append("  " * (depth - line.startswith("}")) + line)
            depth += line.count("{") - line.count("}")
        return lines

    def sources(self) -> list[str]:
        second = [f"typedef {self.element} T;\n{self.linking.second_file}"] if self.linking else []
        return [self.source(), *second]

    def source(self) -> str:
        """Defines `run`, which takes the sizes, a number, and the arrays that are not global."""
        lines = [f"typedef {self.element} T;", *([self.linking.helpers] if self.linking else [])]
        lines += [
            f"{type_} {name}({', '.join([type_] * count)});"
            for stem, count in MATH.items()
            for type_, name in (("double", stem), ("float", f"{stem}f"))
            if any(re.search(rf"\b{name}\(", line) for line in self.body)
        ]
        lines += ["#include <stdio.h>"] * any("stderr" in line for line in self.body)
        own, outer = self.parameters(), self.parameters()
        outer[-1] = "int alpha"
        passed = [*SIZES, "alpha * (T)1.5"]
        for array in self.arrays:
            name, (head, subscripts) = array.name, array.subscripts()
            base = f"{name}->cells" if array.layout == "held" else name
            lines.append(f"{head} {base}{''.join(f'[{each}]' for each in subscripts)}")
            rows = "".join(f"[{row}]" for row in array.rows)
            restrict = "restrict " * array.is_restrict
            if array.layout == "global":
                lines.append(f"{array.type} {name}[{GLOBAL_EXTENTS[len(subscripts)][0]}]{rows};")
                continue
            outer.append(f"void *{name}")
            passed.append(f"&(struct {name}){{{name}}}" if array.layout == "held" else name)
            if array.layout == "held":
                lines.append(f"struct {name} {{ {array.element} *cells; }};")
                own.append(f"struct {name} *{name}")
            elif array.is_flat or not rows:
                own.append(f"{array.element} *{restrict}{name}")
            else:
                own.append(f"{array.element} (*{restrict}{name}){rows}")
        lines += [
            f"__attribute__((noinline)) void loops({', '.join(own)}) {{",
            *self.indented(),
            "}",
            f"void run({', '.join(outer)}) {{ loops({', '.join(passed)}); }}",
        ]
        return "\n".join(lines) + "\n"


MATH = {"sqrt": 1, "fabs": 1, "fmin": 2, "fmax": 2, "fma": 3}
MATH |= {"exp": 1, "log": 1, "sin": 1, "cos": 1, "pow": 2, "hypot": 2}
"""The functions that sketches call, with their numbers of arguments."""
