"""The shapes that take several indices, results or kernels at once, at awkward sizes."""

import numpy as np
import pytest

from passes.mapping.shapes.streaming import shape as streaming
from support import check, compile_c, offload, random_array
from support.shapes import FUSED, matrices, shapes


def has_instruction(device, ir, instruction):
    kernels = offload(ir, managed_memory=False, emulate=device == "emulator").kernels
    return any(instruction in ptx for each in kernels for ptx in each.variants.values())


CLOSURES = {
    "with routes": """for (j = 0; j < n; j++) if (d[i][k] + d[k][j] < d[i][j]) {
        d[i][j] = d[i][k] + d[k][j]; next[i][j] = next[i][k] + k; }""",
    "with a read ahead of the row": """{ unsigned leg = d[k][i];
        for (j = 0; j < n; j++) d[j][i] += leg * 3 ^ d[j][k] + d[k][i]; }""",
}


@pytest.mark.parametrize("name", CLOSURES)
def test_a_closure_sees_each_row_and_column_as_the_source_does(device, name):
    ir = compile_c(
        f"""void f(int n, unsigned d[n][n], unsigned next[n][n]) {{
            for (int k = 0; k < n; k++) for (int i = 0, j; i < n; i++) {CLOSURES[name]} }}"""
    )
    assert "closure" in shapes(device, ir)
    for n in (5, 99):
        # Sums that wrap around change row and column k in step k.
        tables = np.random.default_rng(n).integers(0, 2**32, (2, n, n), dtype="uint32")
        assert check(device, ir, "f", n, *tables)["launches"] <= 24


def test_a_contraction_of_four_indices(device):
    ir = compile_c(
        """void f(int n, int m, double C[n][m][m][n], double A[n][m][m][n], double B[m][n][m][n]) {
            for (int a = 0; a < n; a++) for (int k = 0; k < m; k++) for (int b = 0; b < m; b++)
              for (int i = 1; i < m; i++) for (int l = 0; l < n; l++) for (int j = 0; j < n; j++)
                C[a][b][i][j] += A[a][k][i][l] * B[b][l][k][j]; }""",
        FUSED,
    )
    assert has_instruction(device, ir, "mma.sync")
    for n, m in ((1, 9), (7, 11)):
        sizes = (n, m, m, n), (n, m, m, n), (m, n, m, n)
        check(device, ir, "f", n, m, *matrices(*sizes, specials=0.001))


PRODUCTS = {
    "complex": (
        "double",
        "double",
        """C[i][2 * j] += A[i][2 * k] * B[k][2 * j];
           C[i][2 * j] -= A[i][2 * k + 1] * B[k][2 * j + 1];
           C[i][2 * j + 1] += A[i][2 * k] * B[k][2 * j + 1];
           C[i][2 * j + 1] += A[i][2 * k + 1] * B[k][2 * j];""",
    ),
    "bytes": ("int", "signed char", "C[i][j] += A[i][k] * (unsigned char)B[k][j];"),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_on_the_tensor_cores_with_large_and_small_tiles(device, name):
    total, factor, body = PRODUCTS[name]
    ir = compile_c(
        f"""void f(int n, int m, {total} C[n][2 * n], {factor} A[n][2 * m], {factor} B[m][2 * n]) {{
            for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
              for (int k = 0; k < m; k++) {{ {body} }} }}""",
        FUSED,
    )
    assert has_instruction(device, ir, "mma.sync")
    types = ("float64",) * 3 if total == "double" else ("int32", "int8", "int8")
    for n, m in ((67, 83), (136, 72), (19, 391)):
        sizes = (n, 2 * n), (n, 2 * m), (m, 2 * n)
        check(device, ir, "f", n, m, *map(random_array, sizes, types))


def test_operands_that_are_hard_to_fetch_are_packed_first(device):
    ir = compile_c("""void f(int n, int m, int C[n][n], signed char A[n][m], signed char B[m][n]) {
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < m; k++)
          C[i][j] += A[i][k] * B[k][j]; }""")
    for n, m, launches in ((48, 80, 1), (49, 80, 3), (131, 77, 3)):
        arrays = map(random_array, ((n, n), (n, m), (m, n)), ("int32", "int8", "int8"))
        assert check(device, ir, "f", n, m, *arrays)["launches"] == launches


def test_the_weights_of_a_collapsed_sum_are_not_packed(device):
    ir = compile_c("""void f(int n, int m, double C[n][n], double A[n][m][m], double B[m][m][n],
                             double *w) {
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {
          double sum = 0;
          for (int t = 0; t < m; t++) for (int k = 0; k < m; k++)
            sum += A[i][k][t] * B[k][t][j] * w[t];
          C[i][j] = sum; } }""")
    for n, m in ((48, 8), (67, 11)):
        arrays = map(random_array, ((n, n), (n, m, m), (m, m, n), m))
        assert check(device, ir, "f", n, m, *arrays)["launches"] == 3


def test_distances_go_straight_into_the_search_for_the_least(device):
    ir = compile_c(
        """void f(int n, int m, int p, int *label, float x[n][p], float y[m][p]) {
            for (int i = 0; i < n; i++) {
              float least = 1e9f;
              for (int c = 0; c < m; c++) {
                float sum = 0;
                for (int k = 0; k < p; k++) sum += (x[i][k] - y[c][k]) * (x[i][k] - y[c][k]);
                if (sum < least) { least = sum; label[i] = c; }
              } } }""",
        FUSED,
    )
    assert "consumed contraction" in shapes(device, ir)
    for n, m, p in ((9, 3, 2), (131, 70, 19)):
        points = matrices((n, p), (m, p), dtype="float32", specials=0.002)
        check(device, ir, "f", n, m, p, random_array(n, "int32"), *points)


ROWS = {
    "softmax": """float top = x[i][0];
        for (j = 1; j < m; j++) top = x[i][j] > top ? x[i][j] : top;
        for (j = 0; j < m; j++) s += expf(x[i][j] - top);
        for (j = 0; j < m; j++) y[i][j] = expf(x[i][j] - top) / s;""",
    "in place, after a producer": """for (j = 0; j < m; j++) x[i][j] += y[i][j];
        for (j = 0; j < m; j++) s += x[i][j] * x[i][j];
        for (j = 1; j < m; j++) x[i][j] *= y[i][j - 1] / s;""",
}


@pytest.mark.parametrize("name", ROWS)
def test_the_passes_over_a_row_share_one_kernel(device, name):
    ir = compile_c(
        f"""float expf(float);
        void f(int n, int m, float x[n][m], float y[n][m]) {{
            for (int i = 0, j; i < n; i++) {{ float s = 0; {ROWS[name]} }} }}""",
        "-fno-math-errno",
    )
    for n, m, is_fused in ((70, 33, True), (13, 1500, True), (2, 4100, False)):
        stats = check(device, ir, "f", n, m, *matrices((n, m), (n, m), dtype="float32"))
        assert (stats["launches"] == 1) == is_fused


def test_a_time_step_in_three_dimensions_takes_one_pass(device, monkeypatch):
    monkeypatch.setattr(streaming, "_FEWEST_POINTS", 1)
    ir = compile_c(
        """#define EACH for (int i = 1; i < l - 1; i++) for (int j = 1; j < n - 1; j++) \\
              for (int k = 1; k < n - 1; k++)
        void f(int steps, int l, int n, double A[l][n][n], double B[l][n][n], double *w) {
            for (int t = 0; t < steps; t++) {
              EACH B[i][j][k] = A[i - 1][j][k] - A[i + 1][j][k] + A[i][j + 1][k] * A[i][j][k - 1];
              EACH A[i][j][k] = B[i + 1][j][k] - B[i][j - 1][k] + B[i][j][k + 1] * w[t];
            } }""",
        FUSED,
    )
    for steps, planes, n in ((2, 3, 27), (3, 21, 61)):
        volumes = matrices((planes, n, n), (planes, n, n), steps)
        assert check(device, ir, "f", steps, planes, n, *volumes)["launches"] == steps + 1


def test_a_stencil_that_loops_over_its_window_is_tiled_in_time(device):
    ir = compile_c(
        """void f(int steps, int n, float A[n][n], float B[n][n], float w[3][3]) {
            for (int t = 0; t < steps; t++) {
              for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++) {
                float s = 0;
                for (int p = 0; p < 3; p++) for (int q = 0; q < 3; q++)
                  s += w[p][q] * A[i + p - 1][j + q - 1];
                B[i][j] = s / 2;
              }
              for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++) A[i][j] = B[i][j];
            } }"""
    )
    assert "stencil" in shapes(device, ir)
    check(device, ir, "f", 3, 70, *matrices((70, 70), (70, 70), (3, 3), dtype="float32"))
