"""Conditions and subscripts whose numbers are near the limits of 64 bits."""

import pytest

from support import check, compile_c, random_array

LOWEST, HIGHEST = -(2**63), 2**63 - 1
LEVELS = [("-O0",), ("-O2", "-fno-vectorize", "-fno-unroll-loops")]


def check_loop(device, body, flags, a, b, **expected):
    source = f"""void f(int n, long a, long b, long *y, long *x) {{
        for (long i = 0; i < n; i++) {{ {body} }} }}"""
    arrays = (random_array(40, "i8", seed=seed) for seed in range(2))
    check(device, compile_c(source, *flags), "f", 40, a, b, *arrays, **expected)


@pytest.mark.parametrize("flags", LEVELS)
@pytest.mark.parametrize(
    "body",
    [
        "if (0ul + i - a >= -2) y[i] = 1;",
        "if (0ul + i - a < -5) y[i] = 1; else y[i] += 2;",
        "if (0ul + i - a <= 1ul << 63) y[i] = 1;",
        "y[i] = a + b <= i - 0x7ffffffffffffffd ? x[i] : 3;",
        "if (b - i < -0x7ffffffffffffffb) break; y[i] = 1;",
        "long sum; if (!__builtin_add_overflow(i, a, &sum)) y[i] = sum;",
        "y[i] = x[(0x7ffffffffffffff0ul + i) % 7];",
        "y[i] = x[(i * 0x9e3779b97f4a7c15ul) >> 60];",
        "if ((i * 0x0800000000000001ul) % 7 > 2) y[i] = 1;",
        "y[i] = x[((i + a) & (1ul << 63)) % 7];",
    ],
)
def test_huge_constants(device, body, flags):
    check_loop(device, body, flags, 9, 4)


def test_huge_parameters_in_a_choice_of_values_leave_the_loop_on_the_cpu(device):
    body = "long v = 7; if (a - i < b) v = i / (n + 1) + 1; y[i] = v;"
    check_loop(device, body, LEVELS[0], 9, 4)
    check_loop(device, body, LEVELS[0], 9, HIGHEST, on_cpu="a value wraps")


def test_terms_that_overflow_though_their_sum_does_not_leave_the_loop_on_the_cpu(device):
    body = "long v = 7; if ((a - b) * 1000000000 + i < 20) v = i / (n + 1) + 1; y[i] = v;"
    edge = HIGHEST // 10**9
    check_loop(device, body, LEVELS[0], 3, 4)
    check_loop(device, body, LEVELS[0], edge, edge + 1, on_cpu="a value wraps")


def test_a_huge_case_of_a_switch():
    body = "switch (i + a) { case -0x7ffffffffffffffe: y[i] = 1; break; case 5: y[i] = 2; }"
    check_loop("emulator", body + " x[i] = 0;", LEVELS[0], LOWEST, 0)
