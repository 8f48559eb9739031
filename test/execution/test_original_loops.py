"""The guard does not keep LLVM from optimising the original loops as it would without one."""

import numpy as np
import pytest

from support import check, compile_c, offload, random_array

SOURCE = """#include <stdlib.h>
double f(int n, int m, double *a, double *b) {{
  double s[4] = {{1, 2, 3, 4}}, *upper = s + 2;
  for (int pass = 0; pass < 4; pass++) {{
    int length = pass & 1 ? n : m;
    for (int i = 0; i < length; i++) {{ {body} }}
    s[rand() < 0] += 0.5;
  }}
  return {result};
}}"""
ALL = "s[0] + 2 * s[1] + 3 * s[2] + 4 * s[3]"
BODIES = {
    "sums": "for (int k = 0; k < 4; k++) s[k] += a[i] * k; b[i] += 1;",
    "part": "for (int k = 0; k < 2; k++) upper[k] += a[i] * k; b[i] += 1;",
    "last values": "for (int k = 0; k < 4; k++) s[k] = a[i] * k; b[i] += s[0] * s[3];",
}


@pytest.mark.parametrize("body", BODIES)
def test_both_versions_take_turns_with_one_array(device, body):
    ir = compile_c(SOURCE.format(body=BODIES[body], result=ALL))
    assert "polly.shadow" in offload(ir, min_compute=1000).ir
    arrays = random_array(3000), random_array(3000, seed=1)
    stats = check(device, ir, "f", 3000, 5, *arrays, min_compute=1000)
    assert max(sum(each["reasons"].values()) for each in stats["regions"]) == 2


def test_the_address_of_a_scratch_array_goes_nowhere():
    nest = """for (int i = 0; i < n - 3; i++) {{
      for (int k = 0; k < 4; k++) t[k] = {0}[i + k] * k;
      {1}[i] = t[0] - t[1] * t[2] + t[3]; }}"""
    body = nest.format("a", "b") + nest.format("b", "c") + nest.format("c", "a")
    ir = compile_c(f"void f(int n, double *a, double *b, double *c) {{ double t[4]; {body} }}")
    result = offload(ir, min_compute=None)
    assert result.kernels
    calls = [line for line in result.ir.splitlines() if " call " in line and ".offload(" in line]
    assert calls
    assert all("ptr %a" in each and "ptr %t" not in each for each in calls)


def test_sizes_are_loaded_again_behind_the_guard(device):
    ir = compile_c("""void f(int *size, double *a) {
      int rows = size[0], columns = size[1];
      for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) a[i * size[1] + j] *= 2; }""")
    assert offload(ir).ir.count("call void (...) @llvm.fake.use(i32") == 1
    sizes = np.array([30, 40], np.int32)
    check(device, ir, "f", sizes, random_array(1200))
    check(device, ir, "f", sizes, random_array(1200), min_compute=10_000, on_cpu="")
