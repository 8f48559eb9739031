"""Sizes at the edges of what a launch allows, and regions that could keep isl busy for ever."""

import numpy as np
import pytest

import gpujit
from gpujit import _runtime
from support import check, compile_c, offload, random_array

GRID = """void f(int n, int m, unsigned char a[n][m]) {
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i][j] += i + 3 * j; }"""


@pytest.mark.parametrize("size", [(0, 5), (5, 0), (-1, 5), (5, -1), (-3, -3), (-(2**31), 1)])
def test_an_extent_of_zero_or_below_launches_nothing(device, managed, size):
    ir = compile_c(GRID.replace("a[n][m]", "a[][8]"))
    check(device, ir, "f", *size, random_array(64, "u1"), managed=managed, on_cpu="")


@pytest.mark.parametrize("edge", [4, 8, 16, 32, 64, 128, 256])
def test_one_below_and_one_above_a_tile(device, edge):
    for n, m in ((edge - 1, edge + 1), (edge + 1, edge - 1), (edge, edge)):
        check(device, compile_c(GRID), "f", n, m, random_array((n, m), "u1"))


def test_more_tiles_than_a_grid_has_rows(device):
    n = 65_536 * 32 + 1
    check(device, compile_c(GRID), "f", n, 1, random_array((n, 1), "u1"))


def test_more_planes_than_a_grid_has(device):
    ir = compile_c("""void f(int n, int m, unsigned char a[n][m][m]) {
        for (int i = 0; i < n; i++)
          for (int j = 0; j < m; j++) for (int k = 0; k < m; k++) a[i][j][k] += i + j - k; }""")
    check(device, ir, "f", 66_000, 2, random_array((66_000, 2, 2), "u1"))


def test_six_dimensions_with_tiny_leading_extents(device):
    ir = compile_c("""void f(int p, int q, int n, double a[2][p][1][q][n][n]) {
        for (int b = 0; b < 2; b++) for (int c = 0; c < p; c++) for (int d = 0; d < 1; d++)
          for (int e = 0; e < q; e++) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
            a[b][c][d][e][i][j] += b + 2 * c + 3 * d + 5 * e + 7 * i + 11 * j; }""")
    for p, q, n in ((1, 1, 33), (3, 2, 9)):
        check(device, ir, "f", p, q, n, random_array((2, p, q, n, n)))


def test_counters_beyond_32_bits(device):
    ir = compile_c("""void f(long from, long to, long *a) {
        for (long i = from; i < to; i++) a[i - from] = i * 3; }""")
    for start in (2**31 - 50, 2**32 - 50, -(2**31) - 50):
        check(device, ir, "f", start, start + 100, random_array(100, "i8"))


@pytest.mark.gpu
def test_more_than_two_to_the_31_elements():
    ir = compile_c("void f(long n, char *a) { for (long i = 0; i < n; i++) a[i] = i >> 28; }")
    cells = np.empty(2**31 + 1000, "i1")
    _runtime.select_device("cuda")
    with gpujit.load(offload(ir, emulate=False)) as library:
        _runtime.reset_stats()
        library.f(len(cells), cells)
        assert gpujit.stats()["launches"] == 1
    for number in range(9):
        part = cells[number << 28 : (number + 1) << 28]
        assert part.min() == part.max() == number


def test_more_reused_data_than_shared_memory_holds(device):
    """Each of the 40 operands would be staged in a tile of its own."""
    terms = " + ".join(f"a[{plane}][i][k] * x[{plane}][k]" for plane in range(40))
    ir = compile_c(f"""void f(int n, double *y, double a[40][n][n], double x[40][n]) {{
        for (int i = 0; i < n; i++) for (int k = 0; k < n; k++) y[i] += {terms}; }}""")
    check(device, ir, "f", 35, *(random_array(size) for size in (35, (40, 35, 35), (40, 35))))


def test_a_scratch_array_larger_than_registers_and_shared_memory(device):
    ir = compile_c("""void f(int n, double *y, double *x) {
        for (int i = 0; i < n; i++) {
          double scratch[40000];
          for (int j = 0; j < 40000; j++) scratch[j] = x[i] + j;
          for (int j = 0; j < 40000; j++) y[i] += scratch[39999 - j] * scratch[j];
        } }""")
    check(device, ir, "f", 3, random_array(3), random_array(3, seed=2))


def test_more_live_values_than_registers(device):
    loads = " ".join(f"double v{k} = a[i][{k}] / 3;" for k in range(160))
    total = " + ".join(f"v{k} * v{159 - k}" for k in range(160))
    ir = compile_c(f"""void f(int n, double *y, double a[][160]) {{
        for (int i = 0; i < n; i++) {{ {loads} y[i] = {total}; }} }}""")
    check(device, ir, "f", 300, random_array(300), random_array((300, 160)))


def test_a_convolution_over_a_flat_image_with_a_constant_stride(device):
    ir = compile_c("""void f(int rows, float *out, float *in, float *w) {
        for (int y = 2; y < rows - 2; y++)
          for (int x = 2; x < 638; x++) {
            out[y * 640 + x] = 0;
            for (int v = -2; v <= 2; v++)
              for (int u = -2; u <= 2; u++)
                out[y * 640 + x] += in[(y + v) * 640 + x + u] * w[(v + 2) * 5 + u + 2];
          } }""")
    check(device, ir, "f", 7, *(random_array(7 * 640, "f4", seed=seed) for seed in range(3)))


def test_dozens_of_statements(device):
    body = " ".join(f"a[{k + 1}][i] = a[{k}][i] * 0.5 + a[{k // 2}][i];" for k in range(24))
    ir = compile_c(f"void f(int n, double a[][n]) {{ for (int i = 0; i < n; i++) {{ {body} }} }}")
    check(device, ir, "f", 50, random_array((25, 50)))


def test_a_region_that_exhausts_the_budget_is_declined():
    body = " ".join(f"a[i + {k + 1}] += a[i + {k // 2}];" for k in range(100))
    ir = compile_c(f"void f(int n, double *a) {{ for (int i = 0; i < n; i++) {{ {body} }} }}")
    check("emulator", ir, "f", 50, random_array(200), on_cpu="TooComplex")


def test_dozens_of_arrays(device):
    arrays = ", ".join(f"double *a{k}" for k in range(36))
    body = " ".join(f"a{k}[i] = a{k + 12}[i] + a{k + 24}[i];" for k in range(12))
    ir = compile_c(f"void f(int n, {arrays}) {{ for (int i = 0; i < n; i++) {{ {body} }} }}")
    check(device, ir, "f", 50, *(random_array(50, seed=seed) for seed in range(36)))


def test_many_nests_with_bounds_of_their_own(device):
    bounds = ", ".join(f"int n{k}, int m{k}, int p{k}" for k in range(5))
    nests = " ".join(
        f"""for (int i = 0; i < n{k}; i++) for (int j = 0; j < m{k}; j++)
              for (int l = 0; l < p{k}; l++) a[{k} * 125 + (i * 5 + j) * 5 + l] += i + j + l;"""
        for k in range(5)
    )
    ir = compile_c(f"void f(double *a, {bounds}) {{ {nests} }}")
    check(device, ir, "f", random_array(5 * 125), *[3, 4, 5] * 5)


def test_dozens_of_parameters_in_reads(device):
    parameters = ", ".join(f"int p{k}" for k in range(36))
    total = " + ".join(f"x[i + p{k}]" for k in range(36))
    ir = compile_c(f"""void f(int n, double *y, double *x, {parameters}) {{
        for (int i = 0; i < n; i++) y[i] = {total}; }}""")
    check(device, ir, "f", 50, random_array(50), random_array(100, seed=2), *range(36))


def test_dozens_of_parameters_in_writes_are_left_to_an_inspector(device):
    parameters = ", ".join(f"int p{k}" for k in range(36))
    body = " ".join(f"y[i + p{k}] += {k};" for k in range(36))
    ir = compile_c(f"""void f(int n, double *y, {parameters}) {{
        for (int i = 0; i < n; i++) {{ {body} }} }}""")
    check(device, ir, "f", 50, random_array(100), *range(36), on_cpu="inspector")
    check(device, ir, "f", 50, random_array(1800), *range(0, 1800, 50))


def nested(test, depth):
    body = "a[i] += 1;"
    for level in range(depth):
        body = f"if ({test.format(k=level)}) {{ {body} }} else a[i] -= {level};"
    parameters = ", ".join(f"int p{k}" for k in range(depth))
    return compile_c(f"""void f(int n, double *a, double *x, {parameters}) {{
        for (int i = 0; i < n; i++) {{ {body} }} }}""")


@pytest.mark.parametrize("test", ["x[i + {k}] > -0.9", "i > p{k}", "i < n - p{k} || x[i] > 0"])
def test_deeply_nested_conditions(device, test):
    arguments = 60, random_array(60), random_array(100, seed=2), *range(16)
    check(device, nested(test, 16), "f", *arguments)
