"""Updates through indices that repeat, which must give what the source's order gives."""

import numpy as np
import pytest

from support import check, compile_c, offload, random_array

RANDOM = np.random.default_rng(5)
COUNT = 600
INDICES = {
    "distinct": RANDOM.permutation(2 * COUNT),
    "mesh": np.arange(2 * COUNT) // 3,
    "crowded": RANDOM.integers(0, 9, 2 * COUNT),
    "negative": RANDOM.integers(-40, 40, 2 * COUNT),
}
ORDERED = {
    "sum": "p[at[i]] += v[i];",
    "last writer": "p[at[i]] = v[i];",
    "both ends": "p[at[2 * i]] += v[i]; p[at[2 * i + 1]] -= v[i] * v[i + 1];",
    "spelt out": "p[at[i]] = p[at[i]] * v[i] + v[i + 1] / 3;",
    "corners": "for (int j = 0; j < 2; j++) p[at[2 * i + j]] += v[i + j];",
    "sometimes": "if (v[i] > 0.5) p[at[i]] += v[i]; else if (v[i] < 0.1) p[at[i + 1]] = 0;",
    "uneven": "for (int j = 0; j < (at[i] & 3); j++) p[at[i + j]] -= v[j];",
    "inner loop": "for (int j = 0; j < 4; j++) p[at[i]] = p[at[i]] * 3 + v[i + j % 2];",
    "gathered": "p[at[at[i] & 255]] = v[at[n - 1 - i] & 255];",
    "triangle": "for (int j = 0; j <= i && i < 40; j++) p[i * (i + 1) / 2 + j] = v[j];",
    "with other work": "p[at[i]] += v[i]; v[i] = at[i];",
}


def loop(body, type_="double", index="int"):
    return compile_c(
        f"""void f(int n, {index} *at, {type_} *v, {type_} *p) {{ p += 50;
              for (int i = 0; i < n; i++) {{ {body} }} }}"""
    )


def shapes(ir):
    return {kernel._shape for kernel in offload(ir).kernels}


def doubles(indices):
    terms = np.exp(8 * random_array(COUNT + 2)) / 1000
    return COUNT, INDICES[indices].astype(np.int32), terms, random_array(3 * COUNT, seed=1)


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize("name", ORDERED)
def test_ordered_updates(device, name, indices):
    check(device, loop(ORDERED[name]), "f", *doubles(indices))


def test_in_managed_memory(device):
    check(device, loop(ORDERED["both ends"]), "f", *doubles("mesh"), managed=True)


def test_distinct_indices_need_no_log(device):
    ir = loop(ORDERED["both ends"])
    launches = [check(device, ir, "f", *doubles(e))["launches"] for e in ("distinct", "mesh")]
    assert launches == [1, 3]


def test_an_update_whose_result_is_used_needs_distinct_indices(device):
    ir = loop("v[i] = p[at[i]] += v[i];")
    check(device, ir, "f", *doubles("distinct"))
    check(device, ir, "f", *doubles("mesh"), on_cpu="inspector")


def test_cells_that_overlap_in_part_stay_on_the_cpu(device):
    body = "typedef double __attribute__((aligned(4))) loose;"
    body += "*(loose *)((char *)p + 4 * at[i]) = v[i];"
    check(device, loop(body), "f", *doubles("distinct"), on_cpu="inspector")


def test_a_time_loop_inspects_its_indices_once(device):
    ir = compile_c(
        """void f(int n, int *at, double *v, double *p) { for (int t = 0; t < 3; t++) {
             for (int i = 0; i < n; i++) p[at[i]] += v[i];
             for (int i = 0; i < n; i++) v[i] = v[i] / 2 + t; } }"""
    )
    stats = check(device, ir, "f", *doubles("mesh"))
    assert (stats["inspections"], stats["launches"]) == (1, 12)


def test_very_many_terms_for_one_cell_stay_on_the_cpu(device):
    given = 5000, np.zeros(5000, np.int32), random_array(5000), random_array(60)
    check(device, loop(ORDERED["sum"]), "f", *given, on_cpu="inspector")


def test_bytes_are_logged(device):
    given = INDICES["crowded"].astype(np.int32), np.arange(COUNT).astype(np.int8)
    check(device, loop("p[at[i]] += v[i];", "char"), "f", COUNT, *given, np.zeros(99, np.int8))


ATOMIC = ["{0}++", "{0} -= v[i]", "{0} |= v[i]", "{0} &= v[i]", "{0} ^= v[i]"]
ATOMIC += ["{0} = __builtin_elementwise_max({0}, v[i])"]


@pytest.mark.parametrize(("type_", "dtype"), [("int", np.int32), ("long", np.int64)])
@pytest.mark.parametrize("update", ATOMIC)
def test_histograms_of_bytes(device, update, type_, dtype):
    ir = loop(update.format("p[at[i]]") + ";", type_, "unsigned char")
    at, v = RANDOM.integers(0, 256, 3000).astype(np.uint8), RANDOM.integers(-999, 999, 3000)
    check(device, ir, "f", 3000, at, v.astype(dtype), RANDOM.integers(-99, 99, 310).astype(dtype))
    assert shapes(ir) == {"histogram"}


@pytest.mark.parametrize("bins", [7, 30_000])
def test_the_number_of_bins_chooses_the_kernel(device, bins):
    ir = loop("p[at[i]]++; if (v[i] & 1) p[at[i] + 1] -= 2;", "int")
    at, v = RANDOM.integers(0, bins, (2, 3000)).astype(np.int32)
    check(device, ir, "f", 3000, at, v, np.zeros(bins + 52, np.int32))
    assert shapes(ir) == {"histogram", "free_form"}


def test_bins_from_floating_point_values_need_a_clamp(device):
    ir = compile_c(
        """void f(int n, int m, double *x, int *h) { for (int i = 0; i < n; i++) {
             int k = x[i] * m; if (k >= 0 && k < m) h[k]++; } }"""
    )
    check(device, ir, "f", 2000, 50, random_array(2000) * 1.2, np.zeros(50, np.int32))
