"""Each kernel shape and each scheduling transformation, on random data at awkward sizes."""

import re

import numpy as np
import pytest

from passes.mapping.host import launches
from support import ROOT, check, compile_c
from support.shapes import FUSED, matrices, shapes

CONTRACTIONS = {
    "scaled": "for (k = 0; k < n; k++) for (j = 0; j < n; j++) C[i][j] += 1.5 * A[i][k] * B[k][j];",
    "transposed": """for (j = 0; j < n; j++) { double s = 0;
        for (k = 0; k < n; k++) s += A[k][i] * B[j][k];
        C[i][j] = 2 * s - C[i][j]; }""",
    "triangular result": """for (j = i; j < n; j++) { C[i][j] = 0;
        for (k = 0; k < n; k++) C[i][j] += A[k][i] * A[k][j];
        C[j][i] = C[i][j]; }""",
    "triangular in place": """for (j = 0; j < n; j++)
        for (k = i + 1; k < n; k++) C[i][j] += A[k][i] * C[k][j];""",
    "min-plus": """for (j = 0; j < n; j++) for (k = 0; k < n; k++) {
        double d = A[i][k] + B[k][j]; C[i][j] = d < C[i][j] ? d : C[i][j]; }""",
}


@pytest.mark.parametrize("name", CONTRACTIONS)
def test_contractions(device, name):
    ir = compile_c(
        f"""void f(int n, double A[n][n], double B[n][n], double C[n][n]) {{
            int i, j, k; for (i = 0; i < n; i++) {CONTRACTIONS[name]} }}""",
        FUSED,
    )
    assert "contraction" in shapes(device, ir)
    for n, specials in ((3, 0.2), (67, 0.002), (130, 0)):
        check(device, ir, "f", n, *matrices(*[(n, n)] * 3, specials=specials))


def test_a_scratch_row_is_expanded_into_a_batch_of_products(device):
    ir = compile_c(
        """void f(int r, int q, int n, double A[r][q][n], double B[n][n], double row[n]) {
            for (int a = 0; a < r; a++) for (int b = 0; b < q; b++) {
              for (int j = 0; j < n; j++) {
                row[j] = 0;
                for (int k = 0; k < n; k++) row[j] += A[a][b][k] * B[k][j];
              }
              for (int j = 0; j < n; j++) A[a][b][j] = row[j];
            } }""",
        FUSED,
    )
    stats = check(device, ir, "f", 3, 70, 34, *matrices((3, 70, 34), (34, 34), 34))
    assert stats["launches"] <= 3


NEST = "for (int a = 0; a < p; a++) for (int b = 1; b < q; b++) for (int c = 0; c < r; c++)"
FOLDS = {
    "channels last": f"double s = 0; {NEST} s += A[a][b][c][i]; y[i] = s / p;",
    "channels first": f"{NEST} y[i] += B[i][a][b][c] * B[i][a][b - 1][c];",
    "largest": f"double s = -9; {NEST} if (A[a][b][c][i] > s) s = A[a][b][c][i]; y[i] = s;",
    "two results": f"""double s = 0, t = 1;
        {NEST} {{ s += A[a][b][c][i] * a; t = t / 2 + s * B[0][a][0][c]; }} y[i] = s + t;""",
}


@pytest.mark.parametrize("name", FOLDS)
def test_staged_nests_of_a_few_points(device, name):
    ir = compile_c(
        f"""void f(int n, int p, int q, int r, double A[p][q][r][n], double B[n][p][q][r],
                   double *y) {{ for (int i = 0; i < n; i++) {{ {FOLDS[name]} }} }}""",
        FUSED,
    )
    assert "staged" in shapes(device, ir)
    for n, *sizes in ((3, 2, 3, 4), (19, 7, 14, 13), (5, 1, 2, 1100), (2, 600, 3, 1)):
        check(device, ir, "f", n, *sizes, *matrices((*sizes, n), (n, *sizes), n))


STAGED = {
    "rows": "for (i = 0; i < n; i++) for (j = 0; j < m; j++) y[i] += A[i][j] * x[j];",
    "columns": "for (i = 0; i < n; i++) for (j = 0; j < m; j++) x[j] += A[i][j] * y[i];",
    "triangle": "for (i = 0; i < n; i++) for (j = i; j < m; j++) y[i] -= A[i][j];",
    "line solver": """for (i = 0; i < n; i++) {
        B[i][0] = y[i];
        for (j = 1; j < m; j++) B[i][j] = (A[i][j] - B[i][j - 1]) / (4 + x[j] * x[j]);
        for (j = m - 2; j >= 0; j--) A[i][j] = B[i][j] - 0.25 * A[i][j + 1]; }""",
    "filter in place": """for (j = 0; j < m; j++) for (i = 2; i < n; i++)
        A[i][j] += 0.5 * A[i - 1][j] - 0.25 * A[i - 2][j];""",
    "sum in one thread": """for (i = 0; i < 3; i++) { double s = 0;
        for (j = 0; j < m; j++) s += x[j];
        for (j = 0; j < m; j++) x[j] -= s / m; }""",
}


@pytest.mark.parametrize("name", STAGED)
def test_staged_loops(device, name):
    ir = compile_c(
        f"""void f(int n, int m, double A[n][m], double B[n][m], double *x, double *y) {{
            int i, j; {STAGED[name]} }}""",
        FUSED,
    )
    assert ("persistent" if name == "sum in one thread" else "staged") in shapes(device, ir)
    for n, m, specials in ((3, 5, 0.2), (49, 129, 0.001), (300, 50, 0), (17, 530, 0)):
        check(device, ir, "f", n, m, *matrices((n, m), (n, m), m, n, specials=specials))


STENCILS = {
    "two buffers": """
        for (i = 1; i < n - 1; i++) for (j = 1; j < m - 1; j++)
          B[i][j] = 0.2 * (A[i][j] + A[i][j - 1] + A[i][j + 1] + A[i + 1][j] + A[i - 1][j]);
        for (i = 1; i < n - 1; i++) for (j = 1; j < m - 1; j++)
          A[i][j] = 0.3 * (B[i - 1][j - 1] + B[i + 1][j + 1] + B[i][j]) + C[i][j];""",
    "staggered": """
        for (j = 0; j < m; j++) A[0][j] = t;
        for (i = 1; i < n; i++) for (j = 0; j < m; j++) A[i][j] -= 0.5 * (C[i][j] - C[i - 1][j]);
        for (i = 0; i < n; i++) for (j = 1; j < m; j++) B[i][j] -= 0.5 * (C[i][j] - C[i][j - 1]);
        for (i = 0; i < n - 1; i++) for (j = 0; j < m - 1; j++)
          C[i][j] -= 0.7 * (B[i][j + 1] - B[i][j] + A[i + 1][j] - A[i][j]);""",
    "one dimension": """double *a = A[0], *b = B[0];
        for (i = 2; i < n * m - 1; i++) b[i] = 0.3 * (a[i - 2] + a[i] + a[i + 1]);
        for (i = 2; i < n * m - 1; i++) a[i] = b[i];""",
}


@pytest.mark.parametrize("name", STENCILS)
def test_time_tiled_stencils(device, name):
    ir = compile_c(
        f"""void f(int steps, int n, int m, double A[n][m], double B[n][m], double C[n][m]) {{
            int i, j; for (int t = 0; t < steps; t++) {{ {STENCILS[name]} }} }}""",
        FUSED,
    )
    assert "stencil" in shapes(device, ir)
    for steps, n, m, specials in ((1, 5, 4, 0.2), (2, 49, 47, 0.001), (19, 131, 150, 0)):
        stats = check(device, ir, "f", steps, n, m, *matrices(*[(n, m)] * 3, specials=specials))
    assert stats["launches"] <= 6


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80"])
def test_the_variants_for_older_targets(device, architecture):
    ir = compile_c(
        f"""void f(int n, int m, double A[n][m], double B[n][m], double C[n][m],
                   double *x, double *y) {{
            int i, j, k;
            for (i = 0; i < n; i++) {CONTRACTIONS["scaled"]}
            {STAGED["rows"]}
            for (int t = 0; t < 5; t++) {{ {STENCILS["two buffers"]} }} }}""",
        FUSED,
    )
    arrays = matrices(*[(140, 140)] * 3, 140, 140)
    check(device, ir, "f", 140, 140, *arrays, cuda_version=architecture)


def test_rows_and_columns_that_all_read_are_split_off(device):
    ir = compile_c("""void f(int n, int d[n][n]) {
        for (int k = 0; k < n; k++) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
          d[i][j] = d[i][j] < d[i][k] + d[k][j] ? d[i][j] : d[i][k] + d[k][j]; }""")
    distances = np.random.default_rng(1).integers(0, 100, (21, 21), dtype="int32")
    distances[20, 20] = -3  # so that the order within the last step matters
    assert check(device, ir, "f", 21, distances)["launches"] <= 9 * 21


def test_a_factorisation_and_a_wavefront(device, managed):
    ir = compile_c(
        """void f(int n, double A[n][n], double B[n][n]) {
            for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {
              double w = A[i][j];
              for (int k = 0; k < (i < j ? i : j); k++) w -= A[i][k] * A[k][j];
              A[i][j] = j < i ? w / A[j][j] : w;
            }
            for (int i = 1; i < n; i++) for (int j = 1; j < n; j++)
              B[i][j] = 0.5 * (B[i - 1][j] + B[i][j - 1]) + A[i][j]; }""",
        FUSED,
    )
    for n in (2, 37):
        check(device, ir, "f", n, *matrices((n, n), (n, n)), managed=managed)


def test_a_table_filled_by_diagonals(device):
    ir = compile_c("""void f(int n, int T[n][n], int *w) {
        for (int i = n - 1; i >= 0; i--) for (int j = i + 1; j < n; j++) {
          T[i][j] += T[i][j - 1] & 3;
          if (j == i + 1) T[i][j] ^= w[i]; else T[i][j] += w[j];
          for (int k = i + 1; k < j; k++)
            if (T[i][k] + T[k + 1][j] > T[i][j]) T[i][j] = T[i][k] + T[k + 1][j];
        } }""")
    random = np.random.default_rng(4)
    table, weights = (random.integers(-9, 9, each, dtype="int32") for each in ((70, 70), 70))
    check(device, ir, "f", 70, table, weights)


def test_short_phases_share_one_persistent_kernel(device, managed):
    ir = compile_c(
        """double f(int n, double *x, double *y) {
            double scale = 1;
            for (int k = n - 9; k < n; k++) {
              double s = 0;
              for (int i = 0; i < k; i++) s += x[k - i - 1] * y[i];
              scale = scale * 0.5 + s / n;
              for (int i = 0; i < k; i++) y[i] += scale * x[i];
            }
            return scale; }""",
        FUSED,
    )
    assert "persistent" in shapes(device, ir)
    for n in (9, 600 if managed else 70):
        stats = check(device, ir, "f", n, *matrices(n, n), managed=managed)
        assert stats["launches"] <= 4


def test_a_three_dimensional_stencil_streams_through_planes(device):
    ir = compile_c("""void f(int l, int m, int n, float A[l][m][n], float B[l][m][n]) {
        for (int i = 1; i < l - 1; i++) for (int j = 1; j < m - 1; j++) for (int k = 1; k < n; k++)
          B[i][j][k] = A[i - 1][j][k] + A[i + 1][j][k] * A[i][j + 1][k] - A[i][j][k - 1]; }""")
    for size in ((3, 3, 2), (10, 9, 33), (21, 19, 70)):
        check(device, ir, "f", *size, *matrices(size, size, dtype="float32", specials=0.01))


TERMS = {
    "forces": """double across = 0, down = 0;
        for (j = 0; j < m; j++) {
          double dx = x[j] - y[i], dy = A[0][j] - y[i], r = sqrt(dx * dx + dy * dy);
          across += dx / r; down += dy / r; }
        A[i + 1][0] = across; A[i + 1][1] = down;""",
    "under a cut-off": """double s = 0;
        for (j = 0; j < m; j++) if (j != i) { double d = A[i][j] - x[j]; if (d > 0) s += 1 / d; }
        y[i] = s;""",
    "searches, one of which starts from the sum": """double s = 0;
        for (j = 0; j < m; j++) {
          int k = 0, l = 0;
          for (double z = x[j]; z < 2 && k < 9; k++) z = z * z + A[i][j];
          for (double z = s; z < 2 && l < 9; l++) z = z * z + 1 / (l + 2 + x[j]);
          s = (s + k - l) / 8; }
        y[i] = s;""",
    "a triangle, with a division that must not trap": """for (j = i; j < m; j++) {
        int whole = x[j] > 0; y[i] = y[i] * 0.5 + (whole ? j / whole : 1 / A[i][j]); }""",
}


@pytest.mark.parametrize("name", TERMS)
def test_costly_terms_are_computed_by_the_whole_block(device, name):
    ir = compile_c(
        f"""double sqrt(double);
        void f(int n, int m, double A[n + 1][m], double *x, double *y) {{
            for (int i = 0, j; i < n; i++) {{ {TERMS[name]} }} }}""",
        FUSED,
        "-fno-math-errno",
    )
    assert "terms" in shapes(device, ir)
    for n, m, specials in ((3, 5, 0.2), (17, 33, 0.01), (50, 131, 0)):
        check(device, ir, "f", n, m, *matrices((n + 1, m), m, n, specials=specials))


def test_a_convolution_takes_several_points_in_each_thread(device):
    ir = compile_c(
        """void f(int c, int n, int r, float out[c][n][n], float in[][n + r], float w[c][r][r]) {
            for (int o = 0; o < c; o++) for (int y = 0; y < n; y++) for (int x = 0; x < n; x++) {
              out[o][y][x] = -0.0f;
              for (int p = 0; p < r; p++) for (int q = 0; q < r; q++)
                out[o][y][x] += in[y + p][x + q] * w[o][p][q];
            } }""",
        FUSED,
    )
    assert "jammed" in shapes(device, ir)
    for c, n, r in ((2, 9, 3), (17, 177, 2)):
        sizes = (c, n, n), (n + r, n + r), (c, r, r)
        check(device, ir, "f", c, n, r, *matrices(*sizes, dtype="float32", specials=0.001))


def test_counters_beyond_32_bits(device):
    ir = compile_c(
        """void f(long low, double A[][20], double B[][20], double C[][20]) {
            for (long i = low; i < low + 20; i++) for (long j = 0; j < 20; j++)
              for (long k = low; k < low + 20; k++)
                C[i - low][j] += A[i - low][k - low] * B[k - low][j] + k; }""",
        FUSED,
    )
    assert "contraction" in shapes(device, ir)
    for low in (5, -(2**26), 2**26, 2**31 - 9, -(2**40)):
        check(device, ir, "f", low, *matrices(*[(20, 20)] * 3))


def test_the_manuals_recipe_for_a_new_shape_works(device, monkeypatch):
    recipe = (ROOT / "docs/architecture.md").read_text().partition("### Adding one")[2]
    module = {}
    exec(re.search(r"```python\n(.*?)```", recipe, re.DOTALL)[1], module)
    monkeypatch.setattr(launches, "_SHAPES", (module["line"], *launches._SHAPES))
    ir = compile_c("void f(int n, double *x) { for (int i = 3; i < n; i++) x[i] *= i - 0.125; }")
    assert "line" in shapes(device, ir)
    check(device, ir, "f", 300, *matrices(300))
