"""Loops over compressed rows, whose entries a whole block loads."""

import numpy as np
import pytest

from support import check, compile_c, random_array
from support.shapes import FUSED, shapes

RANDOM = np.random.default_rng(3)
ROW = "for (int k = row[i]; k < row[i + 1]; k++)"
BODIES = {
    "product": f"double s = 0; {ROW} s += a[k] * x[col[k]]; y[i] = s;",
    "differences": f"double s = y[i]; {ROW} s -= a[k] / (x[col[k]] - x[i] + 3); y[i] = s / 2;",
    "inclusive": """float s = 1;
        for (long k = row[i]; k <= row[i + 1] - 1; k++) s += a[k]; y[i] = s;""",
    "counted down": """double s = 0; int k = row[i];
        for (int left = row[i + 1] - k; left > 0; left--) s = s / 2 + x[col[k++]]; y[i] = s + k;""",
    "in memory": f"y[i] = 0; {ROW} y[i] += a[k] * x[col[k]];",
    "in memory, and used later": f"y[i] = x[i]; {ROW} y[i] -= a[k] * x[col[k]]; y[i] /= x[i];",
    "with gaps": """double s = 0; for (int k = row[i]; k < row[i + 1] - (i % 50 == 7); k++)
        s += a[k] * x[col[k]]; y[i] = s;""",
}
ACCUMULATIONS = {
    "from its old value": f"y[i] *= 2; {ROW} y[i] += a[k];",
    "old value in the loop": f"double t = y[i]; y[i] = 1; {ROW} y[i] = y[i] / 2 + t * a[k];",
    "in the test": "y[i] = 0; for (int k = row[i]; y[i] < 1 && k < row[i + 1]; k++) y[i] += a[k];",
    "no counter": "y[i] = 0.01 + x[i] * x[i]; while (y[i] < 100) y[i] *= 3;",
    "counter used later": """y[i] = 0; int k = row[i];
        while (k < row[i + 1] && y[i] < 1) y[i] += a[k++]; x[i] = k + y[i];""",
    "never read": f"y[i] = -1; {ROW} y[i] = a[k];",
    "under a test": f"y[i] = 2; if (x[i] > 0) {ROW} y[i] *= a[k];",
    "not assigned": f"{ROW} y[i] += a[k];",
    "maybe assigned": f"if (x[i] > 0) y[i] = 0; {ROW} y[i] += a[k];",
    "some terms": f"y[i] = 0; {ROW} if (a[k] > 0) y[i] += a[k];",
    "two loops": f"y[i] = 0; {ROW} y[i] += a[k]; {ROW} y[i] *= x[col[k]];",
    "exit after it": f"y[i] = 0; {ROW} {{ y[i] += a[k]; if (a[k] > 0.9) break; }}",
    "under another name": f"y[i] = 1; {ROW} y[i] += a[k] * y[i + (col[k] < 0)];",
}
"""These loops keep a variable in memory, or nearly so."""


def function(name):
    signature = "void f(int n, int *row, int *col, double *a, double *x, double *y)"
    body = (BODIES | ACCUMULATIONS)[name]
    return compile_c(f"{signature} {{ for (int i = 1; i < n; i++) {{ {body} }} }}", FUSED)


def arguments(lengths):
    n, row = len(lengths), np.cumsum([0, *lengths]).astype(np.int32)
    col = RANDOM.integers(0, n, row[-1]).astype(np.int32)
    return n, row, col, random_array(len(col)), random_array(n, seed=1), random_array(n, seed=2)


@pytest.mark.parametrize("name", BODIES)
def test_rows_of_many_lengths(device, name):
    lengths = RANDOM.choice([0, 1, 27, 700, 2500], 150, p=[0.2, 0.2, 0.5, 0.07, 0.03])
    check(device, function(name), "f", *arguments(lengths))
    assert shapes(device, function(name)) == {"sparse"}


@pytest.mark.parametrize("name", ACCUMULATIONS)
def test_a_variable_in_memory(device, name):
    check(device, function(name), "f", *arguments(RANDOM.choice([0, 1, 9], 100)))


def test_a_variable_in_memory_that_is_read_by_another_name(device):
    ir = compile_c(
        f"""__attribute__((noinline)) void g(int n, int *row, double *a, double *x, double *y) {{
              for (int i = 0; i < n; i++) {{ y[i] = 1; {ROW} y[i] += a[k] * x[i]; }} }}
            void f(int n, int *row, int *col, double *a, double *x, double *y) {{
              g(n, row, a, y, y); }}"""
    )
    check(device, ir, "f", *arguments([3] * 50), on_cpu="overlap")


def test_blocks_with_a_row_for_each_thread(device):
    check(device, function("product"), "f", *arguments(RANDOM.integers(0, 4, 140_000)))


def test_rows_that_go_backwards(device):
    n, row, *rest = arguments([9] * 100)
    row[[20, 48, 49]] = 700, 3, 3
    check(device, function("product"), "f", n, row, *rest)
