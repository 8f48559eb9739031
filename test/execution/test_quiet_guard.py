"""A generated guard stops calling the runtime once that has marked its region."""

import numpy as np

from support import compile_c, offload, run

SOURCE = """
__attribute__((noinline)) void add(long n, double *x) { for (long i = 0; i < n; i++) x[i] += 1; }
void repeat(long times, long n, double *x) { while (times--) add(n, x); }
"""


def test_a_quiet_region_is_still_offloaded_when_it_is_large():
    ir = offload(compile_c(SOURCE), min_compute=100).ir
    small = run("emulator", ir, "repeat", 30_000, 4, np.zeros(4))
    assert small.arguments[2].tolist() == [30_000] * 4
    assert (small.stats["regions_on_cpu"], small.stats["launches"]) == (10_000, 0)
    large = run("emulator", ir, "repeat", 1, 1000, np.zeros(1000))
    assert large.arguments[2].tolist() == [1] * 1000
    assert large.stats["launches"] == 1
