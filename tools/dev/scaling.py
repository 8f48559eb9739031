"""python -m tools.dev.scaling: `opt-py`'s CPU time and memory on modules of growing size."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import frontend

_SEQUENTIAL = """
double chain{0}(int n, double *x) {{
  double s = {0};
  for (int i = 1; i < n; i++) s = x[i] = x[i - 1] * s + 1;
  return s;
}}
double product{0}(int n, double *x, double *y) {{
  double s = {0};
  for (int i = 0; i < n; i++) if (x[i] > 0) s *= x[i] + y[i];
  return s;
}}
void prefix{0}(int n, double *x) {{ for (int i = 1; i < n; i++) x[i] += x[i - 1] * {0}; }}
"""
_SUBTLE = """
void rising{0}(int n, double *x) {{
  for (int i = 1; i < n; i++) if (x[i] < x[i - 1]) x[i] = x[i - 1] + {0};
}}
"""
_ORDINARY = """
void report{0}(int n, double *x) {{
  for (int i = 0; i < n; i++) if (x[i] > {0}) note(i, x[i]);
}}
int search{0}(struct node *list, int key) {{
  for (; list; list = list->next) if (list->key == key + {0}) return 1;
  return 0;
}}
double mix{0}(double a, double b, int k) {{
  if (k & 1) note(k, a * b); else if (k > {0}) a = b / a + search{0}(0, k);
  switch (k) {{ case 2: return a + b; case 5: return a - b; default: return k * a; }}
}}
"""
_HEAD = "void note(int, double); struct node { struct node *next; int key; };\n"
_PARALLEL = "for (int i = 0; i < n; i++) y[i] = x[i] * {0}.5 + y[i];"
_SIGNATURE = "(int n, double *x, double *y)"


def _repeated(text: str, count: int) -> str:
    return "".join(map(text.format, range(count)))


def _filled(text: str, lines: int) -> str:
    one, two = (frontend.compile_c(_HEAD + _repeated(text, n)).count("\n") for n in (1, 2))
    return _HEAD + _repeated(text, lines // (two - one) + 1)


def _in_many_functions(regions: int) -> str:
    return _repeated(f"void f{{0}}{_SIGNATURE} {{{{ {_PARALLEL} }}}}\n", regions)


def _in_one_function(regions: int) -> str:
    body = _repeated(f"{_PARALLEL} note(0, 0);\n", regions)
    return f"{_HEAD}void f{_SIGNATURE} {{ {body} }}"


_SERIES: dict[str, tuple[Callable[[int], str], int]] = {
    "lines, no affine loop": (partial(_filled, _ORDINARY), 10_000),
    "lines, plain recurrences": (partial(_filled, _SEQUENTIAL), 10_000),
    "lines, other recurrences": (partial(_filled, _ORDINARY + _SUBTLE), 10_000),
    "regions, a function each": (_in_many_functions, 20),
    "regions in one function": (_in_one_function, 20),
}


def _measure(ir: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one process, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input.ll")).write_text(ir)
        words = [sys.executable, "-m", "tools.opt", str(path), "-o", os.devnull]
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, words, os.environ), 0)
    if status:
        sys.exit("opt-py failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    argparse.ArgumentParser(prog="python -m tools.dev.scaling", description=__doc__).parse_args()
    for name, (source, size) in _SERIES.items():
        for each in (size, 10 * size):
            seconds, megabytes = _measure(frontend.compile_c(source(each)))
            print(f"{each:>7} {name:<26}{seconds:>7.2f} s{megabytes:>6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
