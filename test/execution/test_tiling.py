"""Factorisations in panels and wavefronts in tiles, on random data at awkward sizes."""

import numpy as np
import pytest

from support import check, compile_c
from support.shapes import FUSED, matrices, shapes

PANELS = {
    "elimination": """for (k = 0; k < n; k++) for (i = k + 1; i < n; i++) {
        double factor = A[i][k] / A[k][k];
        for (j = k; j < n; j++) A[i][j] -= factor * A[k][j];
        x[i] -= factor * x[k]; }""",
    "symmetric, by columns": """for (j = 0; j < n; j++) {
        for (k = 0; k < j; k++) for (i = j; i < n; i++) A[i][j] -= A[i][k] * A[j][k];
        for (i = j + 1; i < n; i++) A[i][j] /= A[j][j]; }""",
    "solve backwards": """for (j = n - 1; j >= 0; j--) {
        x[j] /= A[j][j];
        for (i = 0; i < j; i++) x[i] -= A[i][j] * x[j]; }""",
    "solve for many": """for (i = 0; i < n; i++) for (j = 0; j < n; j++) {
        for (k = 0; k < i; k++) B[i][j] -= A[i][k] * B[k][j];
        B[i][j] /= A[i][i]; }""",
}


def function(body):
    return compile_c(
        f"""void f(int n, double A[n][n], double B[n][n], double *x) {{
            int i, j, k; {body} }}""",
        FUSED,
    )


def operands(n, specials=0.0):
    A, B, x = matrices((n, n), (n, n), n, specials=specials)
    return n, A + np.diag(np.full(n, n)), B, x


@pytest.mark.parametrize("name", PANELS)
def test_pivots_go_in_panels(device, name):
    ir = function(PANELS[name])
    assert "blockwise" in shapes(device, ir)
    for n, specials in ((2, 0), (32, 0.002), (33, 0), (107, 0)):
        stats = check(device, ir, "f", *operands(n, specials))
    assert stats["launches"] <= 24


def test_cells_beyond_a_group_of_panels_wait_for_all_of_it(device):
    ir = function("""for (i = 0; i < n; i++) {
        for (j = 0; j < i; j++) {
          for (k = 0; k < j; k++) A[i][j] -= A[i][k] * A[k][j];
          A[i][j] /= A[j][j]; }
        for (j = i; j < n; j++) for (k = 0; k < i; k++) A[i][j] -= A[i][k] * A[k][j]; }""")
    stats = check(device, ir, "f", *operands(301))
    # Ten corners, and for nine of them two sides and one update of both triangles.
    assert stats["launches"] == 10 + 9 * 3


WAVEFRONTS = {
    "a table": """for (i = 1; i < n; i++) for (j = 1; j < n; j++) {
        A[i][j] = A[i - 1][j - 1] + x[i] * x[j];
        if (A[i - 1][j] < A[i][j]) A[i][j] = A[i - 1][j];
        A[i][j] -= 0.5 * A[i][j - 1] * B[i][j]; }""",
    "stores under a condition": """for (i = n - 2; i >= 0; i--) for (j = 1; j < n; j++)
        if (B[i][j] > 0) B[i][j] = B[i + 1][j] - B[i][j - 1];""",
    "nine points in place": """for (k = 0; k < n / 5; k++)
        for (i = 1; i < n - 1; i++) for (j = 1; j < n - 1; j++)
          A[i][j] = 0.1 * (A[i - 1][j - 1] + A[i - 1][j] - A[i - 1][j + 1] + A[i][j - 1] + A[i][j]
                           - A[i][j + 1] + A[i + 1][j - 1] + A[i + 1][j] + A[i + 1][j + 1]);""",
    "sweeps in place": """for (k = 0; k < n / 7; k++)
        for (i = 1; i < n - 1; i++) for (j = 1; j < n - 1; j++)
          A[i][j] = 0.25 * (A[i - 1][j] + A[i + 1][j] + A[i][j - 1] + A[i][j + 1] - B[i][j]);""",
}


@pytest.mark.parametrize("name", WAVEFRONTS)
def test_wavefronts_go_in_tiles(device, name):
    ir = function(WAVEFRONTS[name])
    assert shapes(device, ir) == {"blockwise"}
    for n, specials in ((7, 0.1), (65, 0.0005), (201, 0)):
        stats = check(device, ir, "f", *operands(n, specials))
    assert stats["launches"] <= 30


def test_a_wavefront_through_a_volume(device, managed):
    ir = compile_c("""void f(int n, float u[n][n][n]) {
        for (int i = 1; i < n; i++) for (int j = 1; j < n; j++) for (int k = 1; k < n; k++)
          u[i][j][k] -= 0.3f * (u[i - 1][j][k] + u[i][j - 1][k] + u[i][j][k - 1]); }""")
    for n in (2, 51):
        stats = check(device, ir, "f", n, *matrices((n, n, n), dtype="float32"), managed=managed)
    assert stats["launches"] <= 20


def test_rows_that_may_be_far_longer_than_the_loop_are_not_tiled(device):
    ir = compile_c("""void f(int n, int m, double A[n][m]) {
        for (int i = 1; i < n; i++) for (int j = 1; j < m; j++)
          A[i][j] = A[i - 1][j] - A[i - 1][j - 1]; }""")
    assert "persistent" in shapes(device, ir)
    check(device, ir, "f", 5, 700, *matrices((5, 700)))


def test_a_sequential_solve_beside_a_product_is_staged(device):
    ir = function("""
        for (i = 0; i < n; i++) for (j = 0; j < n; j++) for (k = 0; k < n; k++)
          B[i][j] += A[i][k] * x[k];
        for (i = n - 1; i >= 0; i--) {
          double rest = x[i];
          for (j = i + 1; j < n; j++) rest -= B[i][j] * x[j];
          x[i] = rest / (n * n); }""")
    assert "persistent" in shapes(device, ir)
    for n in (3, 75):
        check(device, ir, "f", *operands(n))
