"""Flat arrays whose shape the compiler must recover, so that the guard holds for ordinary sizes."""

import re

import pytest

import passes
from support import check, compile_c, random_array


def doubles(size=4000, seed=1):
    return random_array(size, seed=seed)


def assert_all_offloaded(stats):
    assert stats["regions_on_cpu"] == 0, stats["regions"]


@pytest.mark.parametrize(("nx", "ny"), [(13, 7), (4, 21), (1, 1)])
def test_padded_fields(device, nx, ny):
    source = """void f(int nx, int ny, double *u, double *d) {
      for (int v = 0; v < 3; v++)
        for (int j = 0; j < ny; j++)
          for (int i = 0; i < nx; i++)
            u[v * (ny + 4) * (nx + 4) + (j + 2) * (nx + 4) + i + 2] += d[v * ny * nx + j * nx + i];
    }"""
    stats = check(device, compile_c(source), "f", nx, ny, doubles(), doubles(seed=2))
    assert_all_offloaded(stats)
    span = 2 * (ny + 4) * (nx + 4) + (ny - 1) * (nx + 4) + nx
    assert stats["bytes_to_device"] == 8 * (span + 3 * nx * ny)


def test_halo_columns_of_padded_fields(device):
    source = """void f(int nx, int ny, double *u) {
      for (int v = 0; v < 3; v++)
        for (int j = 0; j < ny; j++) {
          double *row = u + v * (ny + 2) * (nx + 2) + (j + 1) * (nx + 2);
          row[0] = row[nx];
          row[nx + 1] = row[1];
        }
    }"""
    assert_all_offloaded(check(device, compile_c(source), "f", 9, 11, doubles()))


@pytest.mark.parametrize("fields", [1, 3])
def test_halo_rows_of_padded_fields(device, fields):
    source = f"""#define U(j) u[v * (ny + 4) * (nx + 4) + (j) * (nx + 4) + i]
    void f(int nx, int ny, double *u) {{
      for (int v = 0; v < {fields}; v++)
        for (int i = 0; i < nx + 4; i++) {{
          U(0) = U(1) = U(2);
          U(ny + 2) = U(ny + 3) = -U(ny + 1);
        }}
    }}"""
    ir = compile_c(source)
    assert_all_offloaded(check(device, ir, "f", 9, 11, doubles()))
    code = passes.offload(ir, passes.Options(process_unprofitable=True)).kernels[0].variants
    assert not any(re.search(r"(?s)(\$L__BB\w+):.*bra\s+\1;", ptx) for ptx in code.values())


def test_small_local_arrays_stay_in_one_thread(device):
    source = """void f(int n, double *flux, double *u) {
      double window[3], value[4];
      for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
          for (int v = 0; v < 4; v++) {
            for (int s = 0; s < 3; s++) window[s] = u[v * n * (n + 2) + j * (n + 2) + i + s];
            value[v] = window[0] - 2 * window[1] + window[2];
          }
          flux[j * n + i] = value[0] * value[1] - value[2] * value[3];
        }
    }"""
    assert check(device, compile_c(source), "f", 20, doubles(), doubles(seed=2))["launches"] == 1


def test_fields_at_a_distance_that_bounds_no_loop(device):
    source = """void f(int n, int rows, double *flux, double *u) {
      for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
          flux[j * n + i] = u[j * n + i];
          flux[(rows + j) * n + i] = -u[j * n + i];
          flux[(2 * rows + j) * n + i] = 1;
        }
    }"""
    ir = compile_c(source)
    stats = check(device, ir, "f", 20, 21, doubles(), doubles(seed=2))
    assert_all_offloaded(stats)
    assert stats["launches"] == 1
    check(device, ir, "f", 20, 19, doubles(), doubles(seed=2), on_cpu="subscript")


def test_upsampling(device):
    source = """void f(int n, int m, double *fine, double *coarse) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
          fine[2 * i * m + 2 * j] += coarse[i * n + j];
          fine[(2 * i + 1) * m + 2 * j + 1] -= coarse[i * n + j];
        }
    }"""
    stats = check(device, compile_c(source), "f", 12, 24, doubles(), doubles(seed=2))
    assert_all_offloaded(stats)
    assert stats["bytes_to_device"] == 8 * (24 * 24 + 12 * 12)


def test_a_flat_view_and_then_a_shaped_one(device):
    source = """void f(long P, long Q, long R, double *x, double *top) {
      int all = P * Q * R, p = P, q = Q, r = R;
      for (int i = 0; i < all; i++) x[i] *= 2;
      for (int a = 0; a < p; a++)
        for (int b = 0; b < q; b++) {
          double s = 1;
          for (int c = 0; c < r; c++) s *= x[a * q * r + b * r + c];
          top[a * q + b] = s;
        }
    }"""
    stats = check(device, compile_c(source), "f", 5, 6, 7, doubles(), doubles(seed=2))
    assert_all_offloaded(stats)
    assert stats["launches"] == 2
    assert stats["bytes_to_device"] == 8 * 5 * 6 * 7


@pytest.mark.parametrize(
    "columns",
    [
        "for (int j = 1 + (i + colour) % 2; j < n - 1; j += 2)",
        "for (int j = 1 + ((i + colour) & 1); j < n - 1; j += 2)",
        "for (int j = 1; j < n - 1; j++) if ((i + j) % 2 == colour)",
    ],
)
def test_red_black_sweeps(device, columns):
    source = f"""void f(int n, double *u) {{
      for (int colour = 0; colour < 2; colour++)
        for (int i = 1; i < n - 1; i++)
          {columns}
            u[i * n + j] = u[(i - 1) * n + j] + u[(i + 1) * n + j] -
                           u[i * n + j - 1] * u[i * n + j + 1];
    }}"""
    stats = check(device, compile_c(source), "f", 17, doubles())
    assert_all_offloaded(stats)
    assert stats["launches"] <= 2


@pytest.mark.parametrize("steps", [(1, 20), (20, 1)])
@pytest.mark.parametrize("unit", ["double", "char"])
def test_edges_of_a_matrix_with_two_strides(device, unit, steps):
    source = f"""#define U(i, j) *(double *)(({unit} *)u + (i - low) * down + (j - low) * across)
    void f(long n, long low, long down, long across, double *u) {{
      for (long i = 1; i < n; i++) U(i, n) = U(i, 1);
    }}"""
    strides = [each * (8 if unit == "char" else 1) for each in steps]
    stats = check(device, compile_c(source), "f", 18, 1, *strides, doubles())
    assert_all_offloaded(stats)


def test_independence_from_the_offsets_alone(device):
    source = """void f(int n, int p, int q, double *a) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) a[i * (p + q) + j * q] *= 3;
    }"""
    ir = compile_c(source)
    assert_all_offloaded(check(device, ir, "f", 9, 30, 2, doubles()))
    check(device, ir, "f", 9, 2, 2, doubles(), on_cpu="subscript")


def test_levels_in_one_array(device):
    source = """void f(int n, int fine, int coarse, double *work) {
      for (int i = 0; i < n; i++) work[fine + 2 * i] += work[coarse + i];
    }"""
    ir = compile_c(source)
    assert_all_offloaded(check(device, ir, "f", 100, 0, 200, doubles()))
    check(device, ir, "f", 100, 0, 50, doubles(), on_cpu="overlap")


def test_clamped_neighbours_in_a_do_loop(device):
    source = """void f(int n, int steps, float *a, float *b) {
      int step = 0;
      do {
        for (int z = 0; z < n; z++)
          for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++) {
              int c = x + y * n + z * n * n;
              b[c] = a[x == 0 ? c : c - 1] + a[x == n - 1 ? c : c + 1] + a[y == 0 ? c : c - n] +
                     a[y == n - 1 ? c : c + n] - a[z == 0 ? c : c - n * n] -
                     a[z == n - 1 ? c : c + n * n];
            }
        float *old = a; a = b; b = old;
      } while (++step < steps);
    }"""
    ir, a, b = compile_c(source), random_array(512, "f4"), random_array(512, "f4", seed=2)
    few, many = (check(device, ir, "f", 8, steps, a, b) for steps in (3, 9))
    assert (few["launches"], many["launches"]) == (3, 9)
    assert many["bytes_to_device"] == few["bytes_to_device"] <= 2 * 4 * 512
    assert many["bytes_to_host"] == few["bytes_to_host"]


def test_heads_within_interleaved_fields(device):
    source = """void f(int batches, int n, int width, int heads, double *u, double *d) {
      int size = width / heads;
      for (int b = 0; b < batches; b++) for (int t = 0; t < n; t++)
        for (int h = 0; h < heads; h++) for (int i = 0; i < size; i++) {
          double *at = u + b * n * 3 * width + t * 3 * width + h * size + i;
          at[0] += d[t + i];
          at[width] -= d[h];
          at[2 * width] *= d[b];
        }
    }"""
    assert_all_offloaded(check(device, compile_c(source), "f", 2, 5, 12, 3, doubles(), doubles()))
