"""Reductions run in parallel only where that keeps the bits, or where reordering is allowed."""

import numpy as np
import pytest

from support import check, compile_c, random_array

SIZES = (1, 255, 257, 66_000)


def reduction(type_, start, update, *flags):
    return compile_c(
        f"""{type_} f(int n, {type_} *a) {{
            {type_} r = {start}; for (int i = 0; i < n; i++) {{ {update} }} return r; }}""",
        *flags,
    )


@pytest.mark.parametrize(
    "update",
    [
        "r += a[i] * a[i];",
        "r = (r - a[i]) + i;",
        "r *= a[i] | 1;",
        "r ^= a[i];",
        "if (a[i] % 3 == 0) r++;",
        "r = a[i] > r ? a[i] : r;",
        "if ((int)a[i] < (int)r) r = a[i];",
    ],
)
def test_integers(device, update):
    ir = reduction("unsigned", 7, update)
    for n in (*SIZES, 300_001):
        check(device, ir, "f", n, np.random.default_rng(n).integers(0, 2**32, n, dtype="uint32"))


@pytest.mark.parametrize(
    "update",
    [
        "if (a[i] > r) r = a[i];",
        "r = a[i] >= r ? a[i] : r;",
        "r = r > a[i] ? r : a[i];",
        "r = r <= -a[i] ? r : -a[i];",
        "r = r > a[i] ? r : a[i]; r = r > -a[n - 1 - i] ? r : -a[n - 1 - i];",
        "if (a[n - 1 - i] == 0 && a[i] > r) r = a[i];",
        "if (a[i] <= r && a[n - 1 - i] != 0) r = a[i];",
    ],
)
def test_extremes_keep_their_behaviour_on_nans_and_zeros(device, update):
    ir = reduction("double", "a[0]", update)
    random = np.random.default_rng(2)
    for n in (*SIZES, 600, 601, 602):
        values = random.choice([0.0, -0.0, -1.0], n)
        check(device, ir, "f", n, values)
        values[0], values[random.integers(0, n, 2)] = 5.0, np.nan
        check(device, ir, "f", n, values)


@pytest.mark.parametrize(
    "update",
    [
        "if (a[i] > r || r != r) r = a[i];",
        "if (a[i] < r || (__builtin_isunordered(r, r) && a[i] == a[i])) r = a[i];",
        "if (i % 7 < 3 && (r != r || -a[i] >= r)) r = -a[i];",
    ],
)
def test_extremes_that_skip_nans(device, update):
    ir = reduction("double", "a[0]", update)
    random = np.random.default_rng(2)
    for n in (*SIZES, 600):
        for choices in ([0.0, -0.0, np.nan], [np.nan], [np.nan] * 300 + [-np.inf, np.inf, 2]):
            values = random.choice(choices, n)
            values[0] = np.nan
            check(device, ir, "f", n, values)


def test_a_product_of_floats_stays_in_order(device):
    ir = reduction("double", 1, "r *= a[i];")
    check(device, ir, "f", 1000, random_array(1000), on_cpu="NoParallelism")


def test_a_sum_of_floats_runs_in_parallel_where_it_may_be_reordered(device, managed):
    ir = reduction("double", "-0.0", "r += a[i] * 2;")
    for values in (np.arange(70_000.0), np.full(300, -0.0)):  # exact in any order
        check(device, ir, "f", len(values), values, fastmath=True, managed=managed)


def test_a_nest_sums_into_memory_under_a_condition(device):
    ir = compile_c("""void f(int n, int m, int a[n][m], long *total) {
        for (int i = 0; i < n; i++) for (int j = 0; j <= i && j < m; j++)
          if (a[i][j] > 0) *total += a[i][j]; }""")
    values = np.random.default_rng(3).integers(-9, 9, (300, 70), dtype="int32")
    check(device, ir, "f", 300, 70, values, np.array([5]))


def test_a_running_sum_that_is_also_stored_is_a_scan(device):
    ir = reduction("int", 0, "r += a[i]; a[i] = r;")
    check(device, ir, "f", 500, np.arange(500, dtype="int32"))
