"""Stores through arrays of indices, which must be distinct to run in parallel."""

import numpy as np
import pytest

from support import check, compile_c, random_array

RANDOM = np.random.default_rng(11)
ORDERS = {
    "rising": np.arange(0, 900, 3),
    "shuffled": RANDOM.permutation(900)[:300],
    "falling": np.arange(300)[::-1],
}
BODIES = {
    "store": "p[at[i]] = v[i];",
    "update": "p[at[i]] = p[at[i]] * v[i] + 1;",
    "inner loop": "for (int j = 0; j < 4; j++) p[at[i]] = p[at[i]] * 3 + v[i + j];",
    "rows": "for (int j = 0; j < 2; j++) p[2 * at[i] + j] = v[i + j];",
    "some": "if (at[i] % 4) p[at[i]] = v[i];",
    "gathered": "p[at[i]] = v[at[n - 1 - i]];",
    "triangle": "for (int j = 0; j <= i && i < 40; j++) p[i * (i + 1) / 2 + j] = v[j];",
}


def loop(body):
    return compile_c(
        f"""void f(int n, int *at, double *v, double *p) {{
              for (int i = 0; i < n; i++) {{ {body} }} }}"""
    )


def arguments(at):
    return len(at), at.astype(np.int32), random_array(900), random_array(1800, seed=1)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", BODIES)
def test_distinct_indices(device, name, order):
    check(device, loop(BODIES[name]), "f", *arguments(ORDERS[order]))


def test_in_managed_memory(device):
    check(device, loop(BODIES["update"]), "f", *arguments(ORDERS["shuffled"]), managed=True)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("place", "other"), [(1, 0), (299, 0), (150, 151)])
def test_one_repeat_keeps_the_loop_on_the_cpu(device, order, place, other):
    at = ORDERS[order].copy()
    at[place] = at[other]
    check(device, loop(BODIES["update"]), "f", *arguments(at), on_cpu="overlap")


def test_cells_that_overlap_in_part_count_as_repeats(device):
    body = "typedef double __attribute__((aligned(4))) loose;"
    body += "*(loose *)((char *)p + 4 * at[i]) = v[i];"
    check(device, loop(body), "f", *arguments(np.arange(300)), on_cpu="overlap")


def test_the_steps_of_a_time_loop_may_write_the_same_cells(device):
    ir = compile_c(
        """void f(int n, int *at, double *v, double *p) { for (int t = 0; t < 3; t++) {
             for (int i = 0; i < n; i++) p[at[i]] += v[i];
             for (int i = 0; i < n; i++) v[i] = v[i] / 2 + t; } }"""
    )
    assert check(device, ir, "f", *arguments(ORDERS["shuffled"]))["inspections"] == 1


@pytest.mark.parametrize(
    "body", ["p[at[i]] = p[i];", "p[at[i]] += v[i]; p[at[i] + 1] -= v[i];", "p[at[at[i] % n]] = 1;"]
)
def test_other_uses_of_the_array_and_nested_indices_are_refused(device, body):
    check(device, loop(body), "f", *arguments(ORDERS["shuffled"]), on_cpu="NonAffineWrite")


def test_a_histogram_gets_no_kernel(device):
    ir = loop("p[(unsigned char)at[i]] += v[i];")
    given = arguments(ORDERS["shuffled"])
    check(device, ir, "f", *given, on_cpu="NonAffineWrite", process_unprofitable=False)
