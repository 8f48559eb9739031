"""Each iteration gets its own copy of a scratch array, also one that is used under a condition."""

import pytest

from support import check, compile_c, offload, random_array

FILL = "for (int k = 0; k < 4; k++) t[k] = a[i] * k + 1;"
USE = "for (int k = 0; k < 4; k++) b[i] += t[3 - k];"


def program(body):
    return compile_c(f"""void f(int n, double *wet, double *a, double *b) {{
        double t[4]; {body} }}""")


def arrays():
    return [random_array(300, seed=seed) for seed in range(3)]


@pytest.mark.parametrize(
    "body",
    [
        f"if (wet[i] > 0) {{ {FILL} {USE} }}",
        f"if (wet[i] > 0 && a[i] < 0.5) {{ {FILL} if (b[i] > 0) t[1] = 7; {USE} }}",
        f"if (wet[i] <= 0) continue; {FILL} wet[i] = t[i & 3];",
        f"{FILL} if (wet[i] > 0) t[2] = 0; {USE}",
        f"double s = 0; if (wet[i] > 0) {{ {FILL} s = t[i & 3] - t[1]; }} b[i] = s;",
    ],
)
def test_guarded_scratch_arrays(device, body):
    ir = program(f"for (int i = 0; i < n; i++) {{ {body} }}")
    assert check(device, ir, "f", 300, *arrays())["launches"] <= 2
    assert [each.name for each in offload(ir).remarks] == ["Offloaded"]


@pytest.mark.parametrize(
    "body",
    [
        f"if (wet[i] > 0) {{ {FILL} }} {USE}",
        f"if (wet[i] > 0) {{ {FILL} }} if (wet[i] > -0.5) {{ {USE} }}",
        f"if (wet[i] > 0) {{ {FILL} }} wet[i] += 0.5; if (wet[i] > 0) {{ {USE} }}",
        f"if (wet[i] > 0) {{ {USE} {FILL} }}",
        f"if (wet[i] > 0) {{ {FILL} }} else {{ {USE} }}",
    ],
)
def test_values_that_outlive_an_iteration_are_kept(device, body):
    start = "for (int k = 0; k < 4; k++) t[k] = k; for (int i = 0; i < n; i++) a[i] *= 2;"
    check(device, program(f"{start} for (int i = 0; i < n; i++) {{ {body} }}"), "f", 300, *arrays())


HEAP = """#include <stdlib.h>
void f(int n, int m, double *x) {{
  double *t = {allocation};
  for (int pass = 0; pass < 3; pass++) {{
    for (int i = 0; i < {written}; i++) t[i] = x[i] + 1;
    for (int i = 0; i < n; i++) x[i] = t[n - 1 - i];
    rand();
  }}
  free(t);
}}"""


@pytest.mark.parametrize(
    ("allocation", "written"),
    [("malloc(8L * n)", "(pass ? m : n)"), ("calloc(n, 8)", "m")],
    ids=["kept between runs", "zeroed"],
)
def test_a_heap_block_keeps_what_it_held(device, allocation, written):
    source = HEAP.format(allocation=allocation, written=written)
    check(device, compile_c(source), "f", 100, 40, random_array(100))


def test_a_heap_block_of_one_region_is_never_copied(device):
    source = HEAP.format(allocation="malloc(8L * n)", written="m").replace("rand();", "")
    stats = check(device, compile_c(source), "f", 100, 100, random_array(100))
    assert stats["bytes_to_device"] == stats["bytes_to_host"] == 800
