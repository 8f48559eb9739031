"""Long floating-point sums run in parallel, and give the bits of the sequential loop."""

import numpy as np
import pytest

from support import check, compile_c, offload, random_array
from tools.fuzz.series import SERIES, series

FUSED = ("-march=x86-64-v3",)
DTYPES = {"double": "f8", "float": "f4"}
TILE = 2048
LONG = 9 * TILE + 77


def total(type_, update, *flags):
    return compile_c(
        f"""{type_} f(int n, {type_} s, {type_} *x, {type_} *y) {{
            for (int i = 0; i < n; i++) {{ {update} }} return s; }}""",
        *flags,
    )


def shapes(ir, **options):
    return [kernel._shape for kernel in offload(ir, **options).kernels]


@pytest.mark.parametrize("type_", DTYPES)
@pytest.mark.parametrize("kind", SERIES)
def test_every_kind_of_series_keeps_its_bits(device, type_, kind):
    ir = total(type_, "s += x[i];")
    for seed, n in enumerate((TILE - 3, LONG, LONG)):
        x = series(kind, np.random.default_rng(seed), n + 1, DTYPES[type_])
        check(device, ir, "f", n, float(x[0]), x[1:], x[:1])


@pytest.mark.parametrize("type_", DTYPES)
@pytest.mark.parametrize(
    ("update", "flags"),
    [
        ("s += x[i] * y[i];", ()),
        ("s += x[i] * y[i];", FUSED),
        ("s -= x[i] * y[i];", FUSED),
        ("s -= x[i];", ()),
        ("s = x[i] + s - y[i];", ()),
        ("s += x[i] * 0.1;", ()),
        ("s += x[i] * 0.1;", FUSED),
        ("if (y[i] > 0) s += x[i];", ()),
        ("if (i % 3) s += x[i] * y[i]; else s -= y[i];", FUSED),
        ("s += x[i] / (y[i] * y[i] + 1);", ()),
    ],
)
def test_every_way_to_add_a_term(device, type_, update, flags):
    ir = total(type_, update, *flags)
    assert "sum" in shapes(ir)
    random = np.random.default_rng(1)
    for kind in ("positive", "ties", "zeros", "hovering"):
        x = series(kind, random, LONG, DTYPES[type_])
        y = random.choice([1, 1, 0.5, 3, -1], LONG).astype(x.dtype)
        check(device, ir, "f", LONG, -0.0, x, y)


def test_a_dot_product_moves_its_arrays_once_at_any_length(device, managed):
    ir = total("double", "s += x[i] * y[i];", *FUSED)
    for n in (1, 512, 513, TILE, 4 * TILE, 4 * TILE + 1, 300 * TILE + 5):
        x, y = np.random.default_rng(n).random((2, n))
        stats = check(device, ir, "f", n, 0.0, x.copy(), y.copy(), managed=managed)
        assert stats["launches"] == 2
        assert stats["bytes_to_device"] == (0 if managed else 16 * n)
        assert stats["bytes_to_host"] <= 8


def test_a_float_sum_that_drifts_and_then_stagnates(device):
    x = np.random.default_rng(0).choice([0.6, 0.9, 1.4], 100 * TILE).astype("f4")
    check(device, total("float", "s += x[i];"), "f", len(x), 2.0**24 - 70_000, x, x[:1])


def test_the_work_beside_a_sum_runs_in_parallel(device):
    ir = compile_c("""double f(int n, double step, double *residual, double *direction) {
        double norm = 0;
        for (int i = 0; i < n; i++) {
          residual[i] -= step * direction[i]; norm += residual[i] * residual[i]; }
        return norm; }""")
    stats = check(device, ir, "f", LONG, 0.3, random_array(LONG), random_array(LONG, seed=1))
    assert shapes(ir) == ["general", "general", "sum"]
    assert (stats["launches"], stats["bytes_to_device"]) == (3, 16 * LONG)


def test_several_sums_and_a_maximum_in_one_nest(device):
    ir = compile_c("""void f(int n, int m, float a[n][n][m], double *out) {
        float mean = 0; double squares = 0, most = 0;
        for (int i = 1; i < n - 1; i++) for (int j = 0; j <= i; j++) for (int k = j; k < m; k++) {
          float v = a[i][j][k]; mean += v; squares += v * v; if (v > most) most = v; }
        out[0] = mean; out[1] = squares; out[2] = most; }""")
    assert shapes(ir).count("sum") == 2
    for n, m in ((3, 1), (30, 7), (20, 90)):
        check(device, ir, "f", n, m, random_array((n, n, m), "float32"), np.zeros(3))


def test_a_guarded_sum_into_memory_leaves_alone_a_cell_that_it_never_reaches(device):
    ir = compile_c("""void f(int n, double *x, double *restrict sum) {
        for (int i = 0; i < n; i++) if (x[i] > 0) *sum += x[i]; }""")
    check(device, ir, "f", LONG, random_array(LONG), np.array([3.0]))
    check(device, ir, "f", LONG, -np.ones(LONG), np.array([-0.0]))


RELAXATION = """float f(int steps, int n, float a[n][n][n], float b[n][n][n]) {
    float change = 0;
    for (int t = 0; t < steps; t++) {
      change = 0;
      for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)
        for (int k = 1; k < n - 1; k++) {
          float d = (a[i - 1][j][k] + a[i + 1][j][k] + a[i][j - 1][k] + a[i][j + 1][k]
                     + a[i][j][k - 1] + a[i][j][k + 1]) / 6 - a[i][j][k];
          change += d * d;
          b[i][j][k] = a[i][j][k] + 0.8f * d;
        }
      for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)
        for (int k = 1; k < n - 1; k++) a[i][j][k] = b[i][j][k];
    }
    return change; }"""


def test_a_sum_leaves_a_time_loop_with_the_same_launches_in_each_step(device):
    ir, n = compile_c(RELAXATION), 25
    arrays = random_array((n, n, n), "float32"), np.zeros((n, n, n), "float32")
    short, long = (check(device, ir, "f", steps, n, *arrays) for steps in (2, 5))
    assert long["launches"] - short["launches"] == 3 * 3
    assert long["bytes_to_device"] == short["bytes_to_device"]
    assert long["bytes_to_host"] == short["bytes_to_host"]


def test_a_sum_that_may_be_reordered_makes_no_wavefront_either(device):
    ir = compile_c(RELAXATION)
    short, long = (
        check(device, ir, "f", 3, n, *np.ones((2, n, n, n), "float32"), fastmath=True)
        for n in (5, 20)
    )
    assert short["launches"] == long["launches"]


def test_a_loop_of_short_phases_is_one_kernel_only_while_its_sum_is_short(device):
    ir = compile_c("""void f(int steps, int n, double *x) {
        for (int t = 0; t < steps; t++) {
          double s = 0;
          for (int i = 0; i < n; i++) s += x[i] * x[i];
          for (int i = 0; i < n; i++) x[i] = x[i] / s + 1;
        } }""")
    assert check(device, ir, "f", 5, 1000, random_array(1000))["launches"] <= 3
    assert check(device, ir, "f", 5, LONG, random_array(LONG))["launches"] == 1 + 5 * 2


NESTS = {
    "a term before each row": """for (int i = 0; i < n; i++) {
        s -= a[i][0] * 3; for (int j = 1; j < m; j++) s += a[i][j]; }""",
    "a term after each row": """for (int i = 0; i < n; i++) {
        for (int j = i; j < m; j++) s += a[i][j] * a[0][j]; s += i; }""",
    "two loops in each row": """for (int i = 0; i < n; i++) {
        for (int j = 0; j < i && j < m; j++) s += a[i][j];
        for (int j = m - 1; j >= 2; j -= 2) s -= a[i][j] * a[i][j - 1]; }""",
    "two stores": """for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) {
        if (a[i][j] > 0) out[1] += a[i][j]; a[i][j] *= 3; if (j == 2) out[1] -= a[i][j]; }""",
    "a scratch row": """double row[300]; for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++) row[j] = a[i][j] * 2;
        for (int j = 1; j < m; j++) {
          a[i][j] = row[j] - row[j - 1]; s += row[j] * row[j - 1]; } }""",
    "a few sums": """for (int i = 0; i < n; i++) for (int j = 2; j < m; j++)
        for (int k = 0; k < 3; k++) out[k] += a[i][j - k] * a[i][j];""",
    "two sums": """for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) {
        s += a[i][j]; out[0] += a[i][j] * a[i][j]; }""",
}


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_takes_as_many_launches_at_any_size(device, name):
    ir = compile_c(
        f"""double f(int n, int m, double a[n][m], double *restrict out) {{
            double s = 0.1; {NESTS[name]} return s; }}""",
        *FUSED,
    )
    assert "sum" in shapes(ir)
    launches = [
        check(device, ir, "f", n, m, random_array((n, m)) + 0.9, np.ones(3))["launches"]
        for n, m in ((5, 4), (90, 7), (70, 300))
    ]
    assert len(set(launches)) == 1


@pytest.mark.parametrize(
    "norm",
    [
        "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) s += a[i][j];",
        "for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) s += a[i][j];",
        "if (t % 3 == 1) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) s += a[i][j];",
        "if (a[t][t] > 0) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) s += b[i][j];",
        "for (int i = 0; i < n; i++) { s += b[i][0]; for (int j = 0; j < n; j++) s += a[i][j]; }",
    ],
)
def test_a_norm_in_each_step_makes_no_wavefront(device, norm):
    ir = compile_c(f"""void f(int steps, int n, float a[n][n], float b[n][n], float *norms) {{
        for (int t = 0; t < steps; t++) {{
          for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)
            b[i][j] = (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]) / 4.1f;
          for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++) a[i][j] = b[i][j];
          float s = 1; {norm} norms[t] = s;
        }} }}""")
    for n in (9, 110):
        a, b = random_array((2, n, n), "float32")
        stats = check(device, ir, "f", 6, n, a.copy(), b.copy(), np.zeros(6, "float32"))
        assert stats["regions_offloaded"] == 1
        assert stats["launches"] <= 1 + 6 * 4
        assert stats["bytes_to_device"] <= 2 * a.nbytes


@pytest.mark.parametrize(
    "update",
    [
        "s = y[i] > 0 ? s + x[i] : 0;",
        "s = x[i] - s;",
        "s += s * x[i];",
        "if (s < 100) s += x[i];",
        "s += x[i]; y[i] = s;",
        "y[5] += y[i];",
    ],
)
def test_what_only_looks_like_a_sum_stays_on_the_cpu(device, update):
    x = random_array(LONG)
    check(device, total("double", update), "f", LONG, 1.0, x, x.copy(), on_cpu="NoParallelism")
