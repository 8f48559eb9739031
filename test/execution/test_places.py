"""A minimum or maximum that is found together with its place."""

import numpy as np
import pytest

from support import check, compile_c

RANDOM = np.random.default_rng(4)
BODIES = {
    "choices": "T t = x[i]; if (t < m) { m = t; k = i; }",
    "read again": "if (x[i] > m) { m = x[i]; k = i; }",
    "mirrored": "if (m > x[i] * 2) { m = x[i] * 2; k = n - i; }",
    "guarded": "int j = at[i]; T t = x[j]; if (j % 3) { if (t < m) { m = t; k = j; } }",
    "several followers": "if (x[i] < m) { m = x[i]; k = i; w = 0.5 * i; }",
    "inner loop": """for (int j = 0; j < 3; j++)
        if (x[i] - j > m) { m = x[i] - j; k = i; w = j; }""",
    "beside stores": "T t = x[i]; at[i] = i; if (t > m) { m = t; k = i; }",
}
NEAR_MISSES = {
    "the last of equals": "if (x[i] <= m) { m = x[i]; k = i; }",
    "another value": "if (x[i] < m) { m = x[i] + 1; k = i; }",
    "a count of records": "if (x[i] < m) { m = x[i]; k++; }",
    "the runner-up": "if (x[i] < m) { w = m; m = x[i]; }",
    "a store at each record": "if (x[i] < m) { m = x[i]; k = i; at[i] = 0; }",
    "a read that only a record makes": "if (x[i] < m) { m = x[i]; k = at[i]; }",
    "a place that is used": "if (x[i] < m) { m = x[i]; k = i; } at[i] = k;",
    "a place that is reset": "if (x[i] < m) { m = x[i]; k = i; } if (i % 7 == 0) k = 0;",
}


def search(body, type_="double", flags=()):
    return compile_c(
        f"""typedef {type_} T;
        void f(int n, T first, T *x, int *at, double *out) {{
          T m = first; int k = -1; double w = -2;
          for (int i = 0; i < n; i++) {{ {body} }}
          out[0] = m, out[1] = k, out[2] = w; }}""",
        *flags,
    )


def arguments(choices, dtype="float64", n=700):
    values = RANDOM.choice(choices, n).astype(dtype)
    return values, RANDOM.integers(0, n, n, dtype="int32"), np.zeros(3)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_first_of_equals_wins(device, body):
    ir = search(body)
    for first, choices in [
        (0.5, [-3, -3, 0, 2, 3, np.nan]),
        (0.5, [0.0, -0.0, 0.5]),
        (np.inf, [np.inf]),
        (np.nan, [1, 2]),
    ]:
        check(device, ir, "f", 700, first, *arguments(choices))


def test_a_guard_that_has_become_a_choice(device):
    ir = search(BODIES["guarded"], flags=["-march=x86-64-v3"])
    check(device, ir, "f", 700, 0.5, *arguments(np.linspace(-1, 1, 500)))


@pytest.mark.parametrize(("type_", "dtype"), [("unsigned", "uint32"), ("long", "int64")])
def test_integers(device, type_, dtype):
    ir = search(BODIES["read again"], type_)
    for first in (0, 9):
        check(device, ir, "f", 700, first, *arguments([0, 1, 9], dtype))


@pytest.mark.parametrize("body", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_misses_stay_on_the_cpu(device, body):
    check(device, search(body), "f", 700, 0.5, *arguments([-3, -2, 0, 2]), on_cpu="NoParallelism")
