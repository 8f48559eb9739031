"""Shows that a call is free of undefined behaviour, and finds the cells that it touches.

The body is built a second time, with clang's sanitizer and with a probe in each access.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpujit._jit.image import Image

from .case import GLOBAL_EXTENTS, MATH, SIZES, Array, Call, Case
from .linking import STAND_INS
from .memory import Memory, Spans

_FLAGS = (
    "-O0", "-fsanitize=undefined", "-fno-sanitize=alignment,null,pointer-overflow",
    "-fsanitize-trap=undefined", "-ftrap-function=undefined",
)  # fmt: skip
_MOST_ACCESSES = 1_000_000
_DEFINED, _UNDEFINED, _TOO_LARGE = range(3)
_TRIES = 8

_PROBES = f"""
struct span {{ char *base; long first, end, needed_first, needed_end; }};
static struct span *spans;
static void *escape[5];
static long accesses, outcome;
static void leave(long why) {{ outcome = why; __builtin_longjmp(escape, 1); }}
void undefined(void) {{ leave({_UNDEFINED}); }}
static int step(void) {{
  if (++accesses > {_MOST_ACCESSES}) leave({_TOO_LARGE});
  return 0;
}}
#define for(...) for (__VA_ARGS__) if (step()); else
#define while(test) while (!step() && (test))
static double inside(double index, double extent) {{
  if (index < 0 || index >= extent) undefined();
  return index;
}}
__attribute__((no_sanitize("undefined")))
static void *probe(int number, double place, long size) {{
  static long nowhere;
  if (step() || place > 3e6 || place < -3e6) leave({_TOO_LARGE});
  struct span *span = spans + number;
  long index = place;
  if (index >= span->first && index < span->end) return span->base + index * size;
  if (index < span->needed_first) span->needed_first = index;
  if (index >= span->needed_end) span->needed_end = index + 1;
  nowhere = 1;
  return &nowhere;
}}
"""


class Vetter:
    def __init__(self, case: Case, compile_c: Callable[..., str]) -> None:
        self._case = case
        target = [flag for flag in case.flags if flag.startswith(("-march", "-fno-sanitize"))]
        self._image = Image(compile_c(_source(case), *_FLAGS, *target), speed_level=0)
        self._run = self._image.function("vet", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

    def vet(self, call: Call) -> tuple[Call, Spans] | None:
        """The call, with smaller sizes if it would take too long, and its spans; or None."""
        spans = self._least()
        for _ in range(_TRIES):
            memory = Memory(self._case, call, spans)
            table = np.array([[memory.addresses[k], *v, *v] for k, v in spans.items()], np.int64)
            numbers = np.array([*(call.sizes[name] for name in SIZES), call.seed % 5], np.int64)
            outcome = self._run(numbers.ctypes.data, table.ctypes.data)
            needed = {k: (int(row[3]), int(row[4])) for k, row in zip(spans, table, strict=True)}
            if outcome == _TOO_LARGE:
                call, needed = _smaller(call), self._least()
            elif needed == spans:
                return (call, spans) if outcome == _DEFINED else None
            spans = needed
        return None

    def _least(self) -> dict[str, tuple[int, int]]:
        return {
            each.name: (0, math.prod(_extents(each)) if each.layout == "global" else 0)
            for each in self._case.arrays
        }


def _extents(array: Array) -> tuple[int, ...]:
    return GLOBAL_EXTENTS[len(array.rows) + 1]


def _smaller(call: Call) -> Call:
    largest = max(call.sizes[name] for name in ("n", "m", "p", "steps"))
    sizes = {k: v // 2 + 1 if v == largest and k != "ld" else v for k, v in call.sizes.items()}
    sizes["ld"] -= largest - max(sizes[name] for name in ("n", "m", "p", "steps"))
    return replace(call, sizes=sizes)


def _source(case: Case) -> str:
    lines = [f"typedef {case.element} T;", _PROBES, STAND_INS if case.linking else ""]
    lines += [f"#define {name}{f} __builtin_{name}{f}" for name in MATH for f in ("", "f")]
    lines.append("#define fflush(stream) 0\n#define fprintf(...) 0")
    shapes = []
    for number, array in enumerate(case.arrays):
        head, subscripts = array.subscripts()
        place = subscripts[0]
        if not array.is_flat:
            place = f"inside({place}, {_extents(array)[0] if array.layout == 'global' else 1e9})"
            for row, each in zip(array.rows, subscripts[1:], strict=True):
                place = f"({place} * ({row}) + inside({each}, {row}))"
                shapes.append(f"inside(({row}) - 1.0, 1e6);")
        cell = f"probe({number}, {place}, sizeof({array.type}))"
        lines.append(f"{head} (*({array.element} *){cell})")
    numbers = ", ".join(f"numbers[{each}]" for each in range(len(SIZES)))
    lines += [
        f"static void loops({', '.join(case.parameters())}) {{",
        *shapes,
        *case.indented(),
        "}",
        "long vet(long *numbers, struct span *table) {",
        f"  spans = table, accesses = 0, outcome = {_DEFINED};",
        f"  if (!__builtin_setjmp(escape)) loops({numbers}, (int)numbers[{len(SIZES)}] * (T)1.5);",
        "  return outcome;",
        "}",
    ]
    return "\n".join(lines) + "\n"
