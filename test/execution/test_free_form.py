"""Independent loops whose bodies are not affine, and run as they are."""

import re

import numpy as np
import pytest

from support import check, compile_c, offload, random_array

ROWS, WIDTH = 70, 64
WITH_SCRATCH = 3
"""Two more kernels fill the last iteration's copy of a shared array, and hand it back."""
BODIES = {
    "powers of two": """for (int l = 0; l < m; l++) { int h = 1 << l;
        for (int k = 0; k < h; k++) y[i][k + h] += y[i][k] * x[i][k]; }""",
    "doubling": "for (int h = 1; h < 1 << m; h *= 2) y[i][h] = y[i][h / 2] + x[i][h];",
    "while": """double v = x[i][0] * x[i][0] + 1; int k = 0;
        while (v < 1e3 && k < m) { v *= 3; y[i][0] += v; k++; }""",
    "early exit": """for (int k = 0; k < 64; k++) { if (x[i][k] > 0.9) break; y[i][k] = k; }""",
    "exit of two loops": """for (int j = 0; j < m; j++) for (int k = 0; k < m; k++) {
        if (x[i][j * m + k] > 0.95) goto done; y[i][j * m + k] = x[i][k]; } done:;""",
    "length by iteration": "for (int k = 0; k < (i * i) % 60; k++) y[i][k] = x[i][63 - k];",
    "sorted local": """double t[8]; for (int k = 0; k < 8; k++) t[k] = x[i][k];
        for (int k = 1; k < 8; k++) { double v = t[k]; int j = k;
          while (j > 0 && t[j - 1] > v) { t[j] = t[j - 1]; j--; } t[j] = v; }
        for (int k = 0; k < 8; k++) y[i][k] = t[k];""",
    "stack": """int stack[12], top = 0; stack[top++] = i % 7; double s = 0;
        while (top) { int v = stack[--top]; s += x[i][0] * v;
          if (v > 1) { stack[top++] = v - 1; stack[top++] = v - 2; } } y[i][1] = s;""",
    "walking pointers": """double *p = y[i]; const double *q = x[i];
        for (int h = 1; h < 1 << m; h += h) { *p++ = *q; q += 2; }""",
    "blocks": """double t[40]; memset(t, 0, sizeof t); int h = 1 << (i % 5);
        for (int k = 0; k < h; k++) t[k] = x[i][k]; memcpy(y[i], t, h * 2 * sizeof *t);""",
    "switch": """for (int h = 1; h < 40; h *= 3) switch ((i + h) % 4) {
        case 0: y[i][h] = 1; break; case 1: y[i][h] += x[i][h]; case 2: y[i][0] -= 1; }""",
    "functions": """for (int h = 1; h < 1 << m; h *= 2) y[i][h] = exp(x[i][h]) / sqrt(h + 1.);""",
    "backwards": "for (int h = 32; h; h /= 2) y[n - 1 - i][h] = x[i][h];",
}
HEADERS = "#include <math.h>\n#include <string.h>\n"


def nest(body, *flags, head="for (int i = 0; i < n; i++)"):
    signature = "void f(int n, int m, double (*x)[64], double (*y)[64], double *t0)"
    return compile_c(f"{HEADERS}{signature} {{ {head} {{ {body} }} }}", "-g", *flags)


def arguments(rows=ROWS, m=5):
    x, y = (random_array(rows * WIDTH, seed=seed) for seed in (0, 1))
    return rows, m, x, y, random_array(4 * WIDTH, seed=2)


def launched(device, ir, *given, launches=1, **options):
    """Checks a nest that must run whole, and returns the statistics."""
    stats = check(device, ir, "f", *given, **options)
    assert stats["launches"] == launches
    return stats


def conditions(stats):
    return [
        each["violation"] for region in stats["regions"] for each in region["failed_conditions"]
    ]


@pytest.mark.parametrize("name", BODIES)
def test_bodies(device, name):
    launched(device, nest(BODIES[name]), *arguments())


@pytest.mark.parametrize(
    "head",
    [
        "for (int i = n - 1; i >= 0; i--)",
        "for (unsigned i = 1; i < n; i += 3)",
        "for (long i = 2; i <= n - 2; i++)",
        "for (int i = 0, j = 5; i != n; i++, j += 2)",
    ],
)
def test_counters(device, head):
    launched(device, nest(BODIES["powers of two"], head=head), *arguments())


@pytest.mark.parametrize("name", ["powers of two", "early exit", "sorted local"])
def test_rotated_loops(device, name):
    flags = "-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"
    launched(device, nest(BODIES[name], *flags), *arguments())


def test_in_managed_memory(device):
    launched(device, nest(BODIES["powers of two"]), *arguments(), managed=True)


def test_rows_that_run_into_each_other_stay_in_order(device):
    """The last stage reaches into the next row, so each stage is offloaded on its own."""
    given = arguments(ROWS + 1, m=7)
    stats = check(device, nest(BODIES["powers of two"]), "f", ROWS, *given[1:])
    assert conditions(stats) == ["two iterations use the same cell of 'y'"]


def test_an_output_that_is_wholly_written_is_not_copied_in(device):
    body = "for (int h = 1; h < 64; h *= 2) for (int k = 0; k < h; k++) y[i][h + k] = h;"
    stats = launched(device, nest(body + "y[i][0] = 0;"), *arguments())
    assert (stats["bytes_to_device"], stats["bytes_to_host"]) == (0, ROWS * WIDTH * 8)


def test_a_call_in_place(device):
    body = """double t[32]; for (int h = 1; h < 32; h *= 2) t[h] = x[i][h];
              for (int h = 1; h < 32; h *= 2) y[i][32 - h] = t[h];"""
    n, m, x, _, t0 = arguments()
    launched(device, nest(body), n, m, x, x, t0)
    check(device, nest(body), "f", n - 1, m, x, x[WIDTH:], t0, on_cpu="overlap")


@pytest.mark.parametrize("shift", [0, 3])
def test_an_array_that_is_read_after_it_is_written_under_another_name(device, shift):
    body = "for (int h = 1; h < 32; h *= 2) y[i][2 * h] = x[i][h] + 1;"
    n, m, x, _, t0 = arguments()
    check(device, nest(body), "f", n - shift, m, x, x[shift * WIDTH :], t0, on_cpu="overlap")


SCRATCH = """for (int k = 0; k < 1 << m; k++) t0[k] = x[i][k];
    for (int h = 1; h < 1 << m; h *= 2) for (int k = 0; k < h; k++) t0[k + h] += t0[k];
    y[i][0] = t0[(1 << m) - 1];"""


@pytest.mark.parametrize("rows", [1, 33, 300])
def test_scratch_that_all_iterations_share_ends_as_the_last_left_it(device, rows):
    launched(device, nest(SCRATCH), *arguments(rows, m=4), launches=WITH_SCRATCH)


@pytest.mark.parametrize("rows", [128, 129, 300])
def test_scratch_of_threads_that_take_several_iterations(device, monkeypatch, rows):
    monkeypatch.setattr("passes.mapping.freeform.kernels._MOST_THREADS", 128)
    launched(device, nest(SCRATCH), *arguments(rows, m=4), launches=WITH_SCRATCH)


def test_cells_of_scratch_stay_in_registers(device):
    steps = "".join(f"t0[h + {k + 1}] = t0[h + {k}] * x[i][{k % 64}] + {k};" for k in range(30))
    ir = nest(f"for (int h = 1; h < m; h *= 2) {{ t0[h] = i; {steps} y[i][h] = t0[h + 30]; }}")
    launched(device, ir, *arguments(), launches=WITH_SCRATCH)
    assert offload(ir).kernels[1].variants["sm_60"].count("ld.global.b64") == 0


def test_stores_wait_for_the_loads_from_other_arrays(device):
    fill = "for (int k = 0; k < 16; k++) t0[k] = x[i][k];"
    copies = "".join(f"y[i][h + {k}] = t0[h + {k}];" for k in range(8))
    ir = nest(f"{fill} for (int h = 1; h < m; h *= 2) {{ {copies} y[i][0] += y[i][h + 3]; }}")
    launched(device, ir, *arguments(), launches=WITH_SCRATCH)
    accesses = re.findall(r"(ld|st)\.global\.b64", offload(ir).kernels[1].variants["sm_60"])
    assert "ld" * 8 + "st" * 8 in "".join(accesses)


def test_scratch_with_cells_of_several_sizes(device):
    body = """struct { char c; double v; } *t = (void *)t0;
        for (int h = 1; h < 20; h *= 2) { t[h].c = i + h; t[h].v = x[i][h]; }
        for (int h = 16; h; h /= 2) y[i][h] = t[h].c * t[h].v;"""
    launched(device, nest(body), *arguments(), launches=WITH_SCRATCH)


@pytest.mark.parametrize(
    "body",
    [
        "t0[0] = i; for (int h = 1; h < 20; h *= 2) { t0[h] += 1; y[i][h] = t0[h]; }",
        "t0[0] = i; for (int h = 1; h < 20; h *= 2) if (x[i][h] > 0.5) t0[h] = i; y[i][0] = 1;",
    ],
    ids=["read first", "written sometimes"],
)
def test_an_array_that_carries_values_is_no_scratch(device, body):
    stats = check(device, nest(body), "f", *arguments(), on_cpu="inspector")
    assert conditions(stats) == ["two iterations use the same cell of 't0'"]


def planes(body):
    signature = "void f(int n, int m, double (*x)[64], double (*y)[8][64], double (*t)[64])"
    return compile_c(f"{signature} {{ for (int i = 0; i < n; i++) {{ {body} }} }}", "-g")


def plane_arguments():
    return 5, 40, random_array(5 * 64), random_array(5 * 8 * 64, seed=1), random_array(8 * 64)


def test_inner_loops_of_one_length_become_an_axis_together(device):
    body = """for (int j = 0; j < m; j++) t[0][j] = x[i][j];
        for (int h = 1; h < 8; h *= 2) for (int j = 0; j < m; j++) t[h][j] = t[h / 2][j] * h;
        for (int j = 0; j < m; j++) for (int h = 1; h < 8; h *= 2) y[i][h][j] = t[h][j];"""
    launched(device, planes(body), *plane_arguments(), launches=WITH_SCRATCH)
    code = offload(planes(body)).kernels[1].variants["sm_60"]
    assert "rem." in code or "div." in code


def test_a_value_does_not_pass_between_such_loops_in_scratch(device):
    """Each iteration of the second loop sees what the first loop's last one left."""
    body = """for (int j = 0; j < m; j++) { t[0][0] = x[i][j]; y[i][0][j] = 1; }
        for (int j = 0; j < m; j++) for (int h = 1; h < 8; h *= 2) y[i][h][j] = t[0][0];"""
    stats = check(device, planes(body), "f", *plane_arguments(), on_cpu="inspector")
    assert conditions(stats) == ["two iterations use the same cell of 't'"]


def test_a_large_helper(device):
    steps = "".join(f"r = r * x[{k % 8}] + o[{(k + 3) % 8}]; o[{k % 8}] += r;" for k in range(150))
    ir = compile_c(
        f"""static void element(const double *x, double *o) {{ double r = 1; {steps} }}
            void f(int n, double *x, double *o) {{
              for (int e = 0; e < n; e++) element(x + 8 * e, o + 8 * e); }}"""
    )
    launched(device, ir, 50, random_array(400) / 4, random_array(400, seed=1))


def test_the_counter_is_right_afterwards(device):
    ir = compile_c(
        """int f(int n, double (*y)[64]) { int i;
             for (i = 3; i < n; i += 2) for (int h = 1; h < 64; h *= 2) y[i][h] = h;
             return i; }"""
    )
    launched(device, ir, ROWS, random_array(ROWS * WIDTH))


def test_an_index_behind_a_floating_point_test_is_read_safely(device):
    """The inspector cannot follow the test, so it meets the index that the program skips."""
    ir = compile_c(
        """void f(int n, double *x, long *at, int *next, double *y) {
             for (int i = 0; i < n; i++) if (x[i] > 0) y[i] = x[next[at[i]]]; }"""
    )
    x, at = np.abs(random_array(100)) + 1, np.arange(100)[::-1].copy()
    given = np.arange(100, dtype=np.int32), np.zeros(100)
    launched(device, ir, 100, x, at, *given)
    x[7], at[7] = -1, 1 << 45
    check(device, ir, "f", 100, x, at, *given, on_cpu="inspector")


POINTERS = """
#include <stdlib.h>
void f(int n, int *lengths, double *x, double *y) {
  double *cells = malloc(n * 40 * sizeof *cells), **rows = malloc(n * 2 * sizeof *rows);
  double ***planes = malloc(n * sizeof *planes), *next = cells;
  for (volatile int i = 0; i < n; i++) {
    planes[i] = rows + 2 * i;
    for (int j = 0; j < 2; j++) {
      planes[i][j] = next;
      for (int k = 0; k < lengths[i]; k++, i = i) *next++ = x[k];
    }
  }
  for (int i = 0; i < n; i++)
    for (int k = 0; k < lengths[i]; k++) { BODY }
  for (volatile int i = 0; i < n; i++) y[i] += lengths[i] ? planes[i][1][0] : 0;
  free(planes), free(rows), free(cells);
}"""


@pytest.mark.parametrize("body", ["y[i] += planes[i][k % 2][k];", "planes[i][1][k] *= x[i];"])
def test_rows_of_any_length_behind_two_tables(device, body):
    lengths = np.random.default_rng(3).integers(0, 20, ROWS).astype(np.int32)
    ir = compile_c(POINTERS.replace("BODY", body))
    launched(device, ir, ROWS, lengths, random_array(ROWS), np.zeros(ROWS))


STAGES = "for (int h = 1; h < 1 << m; h *= 2)"
FOLDS = {
    "sum": f"{STAGES} {{ y[i][h] = h; s += x[i][h] * 1e3; }}",
    "products and terms": f"{STAGES} {{ y[i][h] = h; s += x[i][h] * x[i][0]; }} s -= x[i][9];",
    "under a test": f"{STAGES} if (x[i][h] > 0) {{ s += 1 / x[i][h]; y[i][h] = 0; }}",
    "chosen": f"{STAGES} {{ double v = y[i][h] = x[i][h]; s = v > 0 ? s + v : s - 2 * v; }}",
    "uneven": "for (int k = 0; k < (i * i) % 60; k++) s += y[i][k] *= 2;",
    "minimum": f"{STAGES} {{ double v = y[i][h] += x[i][h]; if (v < s) s = v; }}",
    "fmax": f"{STAGES} s = fmax(s, y[i][h] *= 3);",
    "two": f"{STAGES} {{ y[i][h] = 1; s += x[i][h]; bits ^= (int)(x[i][h] * 999); }}",
    "in memory": f"{STAGES} {{ t0[1] += (y[i][h] *= 2) * t0[2]; t0[3] = fmin(t0[3], x[i][h]); }}",
    "no terms": "for (int h = 1; h < m - 5; h *= 2) s += y[i][h] *= 2;",
}


def folding(body, *flags):
    return compile_c(
        f"""{HEADERS}double f(int n, int m, double (*x)[64], double (*y)[64], double *t0) {{
              double s = -0.0; int bits = 0; for (int i = 0; i < n; i++) {{ {body} }}
              t0[0] = bits; return s; }}""",
        *flags,
    )


@pytest.mark.parametrize(("rows", "flags"), [(ROWS, ()), (3000, ("-march=x86-64-v3",))])
@pytest.mark.parametrize("name", FOLDS)
def test_sums_and_extremes_keep_their_order(device, name, rows, flags):
    stats = check(device, folding(FOLDS[name], *flags), "f", *arguments(rows))
    assert stats["regions_offloaded"] == 1


@pytest.mark.parametrize("use", ["y[i][h] = s += x[i][h];", "s = s / 2 + (y[i][h] *= 2);"])
def test_a_sum_that_the_body_uses_stays_on_the_cpu(device, use):
    check(device, folding(f"{STAGES} {use}"), "f", *arguments(), on_cpu="NonAffineBound")


@pytest.mark.parametrize(
    "inner",
    [
        "for (int j = 0; j < length[i]; j++)",
        "for (int j = 1; j <= length[i]; j++)",
        "for (int j = length[i]; j > 0; j--)",
        "for (size_t j = 0; j < length[i]; j++)",
        "for (int k = 0; k < 2; k++) for (int j = k; j < length[i]; j++)",
    ],
)
def test_an_inspector_takes_only_the_ends_of_an_even_loop(device, inner):
    ir = compile_c(
        f"""{HEADERS}
        double f(int n, int *at, int *length, double *x, double *z, double *y) {{ double sum = 0;
          for (int i = 0; i < n; i++) {inner} {{
            y[2 * at[i]] += y[2 * at[i] + 1] * x[at[i] + 3 * j] * z[40 - j]; sum += x[j]; }}
          return sum; }}"""
    )
    at = np.random.default_rng(0).permutation(ROWS).astype(np.int32)
    length = np.arange(ROWS, dtype=np.int32) % 41
    data = (random_array(size, seed=size) for size in (ROWS + 120, 41, 2 * ROWS))
    assert check(device, ir, "f", ROWS, at, length, *data)["regions_offloaded"] == 1


def test_an_inspector_gives_up_on_long_loops_that_all_end_early(device):
    ir = compile_c(
        """void f(int n, int *at, double *x, double *y) { for (int i = 0; i < n; i++)
             for (int k = at[i]; k < 1000000; k++) { y[k] = i; if (x[k] < 2) break; } }""",
        "-g",
    )
    arrays = np.arange(50_000, dtype=np.int32), random_array(10**6), random_array(10**6)
    stats = check(device, ir, "f", 50_000, *arrays, on_cpu="inspector")
    assert "a loop without end" in conditions(stats)[0]
