"""Matrices behind tables of row pointers are offloaded where their rows are evenly spaced."""

import ctypes
import mmap

import numpy as np
import pytest

import gpujit
from gpujit import _runtime
from support import check, compile_c, offload, random_array

N, M = 21, 13
WRAPPER = """
struct row { int length; double *cells; float weight; };
struct matrix { int rows, columns; double **at; };
__attribute__((noinline)) void g(int n, int m, double **a, double **b, struct row *r,
                                 struct matrix *s) { %s }
void f(int n, int m, long *starts, double *x, double *y) {
  double *a[64], *b[64];
  struct row r[64];
  for (int i = 0; i < n; i++) {
    a[i] = r[i].cells = x + starts[i], b[i] = y + starts[i];
    __asm__ volatile("");
  }
  g(n, m, a, b, r, &(struct matrix){n, m, a});
}"""
EACH = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
PRODUCT = f"{EACH} for (int k = 0; k < m; k++) a[i][j] += b[i][k] * b[k][j];"
FORMS = {
    "product": PRODUCT,
    "steps with borders": """for (int t = 0; t < 3; t++) {
        for (int j = 0; j < m; j++) a[0][j] = a[n - 1][j] = a[1][0] + t;
        for (int i = 1; i < n - 1; i++) for (int j = 1; j < m - 1; j++)
          b[i][j] = a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1];
        for (int i = 1; i < n - 1; i++) for (int j = 1; j < m - 1; j++) a[i][j] = b[i][j] / 4; }""",
    "elimination": """for (int k = 0; k < m; k++) for (int i = k + 1; i < n; i++) {
        a[i][k] /= a[k][k];
        for (int j = k + 1; j < m; j++) a[i][j] -= a[i][k] * a[k][j]; }""",
    "from row 1 downwards": """for (int i = n - 1; i >= 1; i -= 2) {
        double *row = a[i];
        for (double *cell = row; cell < row + m; cell++) *cell *= i; }""",
    "periodic": f"{EACH} a[i][j] = b[i][j] + b[(i + 1) % n][(j + m - 1) % m];",
    "under a condition": f"{EACH} if (a[i][j] > 0) a[i][j] = -1;",
    "copied": "for (int i = 0; i < n; i++) __builtin_memcpy(a[i], b[i], m * sizeof **a);",
    "in structs": f"{EACH} r[i].cells[j] += i;",
    "in a descriptor": """for (int i = 0; i < s->rows; i++)
        for (int j = 0; j < s->columns; j++) s->at[i][j] += j;""",
}


def arguments(starts):
    return N, M, np.array(starts, "i8"), random_array(600, seed=1), random_array(600, seed=2)


@pytest.mark.parametrize("form", FORMS)
def test_rows_in_one_piece_and_with_gaps(device, form):
    for pitch in (M, M + 3):
        check(device, compile_c(WRAPPER % FORMS[form]), "f", *arguments(np.arange(N) * pitch))


def test_rows_in_falling_order(device, managed):
    ir = compile_c(WRAPPER % PRODUCT, "-march=x86-64-v3")
    starts = np.arange(N)[::-1] * (M + 1)
    check(device, ir, "f", *arguments(starts), managed=managed)


@pytest.mark.parametrize("form", ["product", "steps with borders", "periodic"])
def test_rows_of_two_matrices_in_turns(device, form):
    ir, cells = compile_c(WRAPPER % FORMS[form]), random_array(800)
    starts = np.arange(N) * (2 * M + 4)
    for first, second in ((0, M), (0, M + 4), (M + 2, 0)):
        check(device, ir, "f", N, M, starts, cells[first:], cells[second:])
    for first, second in ((0, M - 2), (0, M + 6), (M - 2, 0), (0, 2 * M + 4)):
        # The nests of a time loop then get their own chances, and some are harmless alone.
        on_cpu = None if form == "steps with borders" else "overlap"
        stats = check(device, ir, "f", N, M, starts, cells[first:], cells[second:], on_cpu=on_cpu)
        assert any("arrays overlap" in region["reasons"] for region in stats["regions"])


@pytest.mark.parametrize("moved", [0, 1, 7, N - 1])
def test_one_row_out_of_line(device, moved):
    starts = np.arange(N) * M
    starts[moved] = 500
    check(device, compile_c(WRAPPER % PRODUCT), "f", *arguments(starts), on_cpu="")


def test_rows_that_have_changed_places(device):
    starts = np.arange(N) * M
    starts[[5, 9]] = starts[[9, 5]]
    check(device, compile_c(WRAPPER % PRODUCT), "f", *arguments(starts), on_cpu="evenly spaced")


@pytest.mark.parametrize("pitch", [0, M - 1])
def test_rows_that_overlap(device, pitch):
    starts = np.arange(N) * pitch
    check(device, compile_c(WRAPPER % PRODUCT), "f", *arguments(starts), on_cpu="its row")


def test_a_table_is_not_read_where_the_program_may_not_read_it(device):
    ir = compile_c(f"""void f(int n, int m, double **a, double *x) {{
        {EACH} if (x[j] > 5) a[i][j] = 1; }}""")
    check(device, ir, "f", N, M, None, random_array(M), on_cpu="inspector")
    ir = compile_c(f"void f(int n, int m, double **a) {{ {EACH} a[i][j] = 1; }}")
    check(device, ir, "f", N, 0, None, on_cpu="too little work")


def test_rows_that_the_function_has_just_laid_out_on_the_device(device):
    ir = compile_c(f"""void f(int n, int m, double *x) {{
        double *a[64];
        for (int i = 0; i < n; i++) a[i] = x + i * m;
        {EACH} a[i][j] += i; }}""")
    assert check(device, ir, "f", N, M, random_array(N * M))["launches"] >= 2


@pytest.mark.parametrize("has_holes", [False, True])
def test_pages_between_the_rows(device, has_holes):
    cells = np.frombuffer(mmap.mmap(-1, 2 * N * mmap.PAGESIZE), "f8").reshape(N, 2, -1)
    for hole in cells[:, 1] if has_holes else ():
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(hole.ctypes.data), mmap.PAGESIZE, 0) == 0
    table = np.array([each.ctypes.data for each in cells])
    ir = compile_c(f"void f(int n, int m, double **a) {{ {EACH} a[i][j] += i; }}")
    with gpujit.load(offload(ir, emulate=device == "emulator")) as library:
        _runtime.reset_stats()
        library.f(N, M, table.ctypes.data)
        assert gpujit.stats()["launches"] == (not has_holes)
    assert cells[:, 0, :M].tolist() == [[i] * M for i in range(N)]
