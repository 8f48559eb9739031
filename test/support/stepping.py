"""Programs with a time loop, and what each of their steps moves."""

import pytest

from tools.dev import frontend

N = 1000
BYTES = 8 * N
FEW, MANY = 3, 8

needs_clang = pytest.mark.skipif(not frontend.clang(), reason="needs clang")


def growth(runs):
    """For each step: the launches, the bytes that go to the device, and those that come back."""
    few, many = runs
    keys = "launches", "bytes_to_device", "bytes_to_host"
    return tuple((many[key] - few[key]) / (MANY - FEW) for key in keys)


def in_c(between, *, before="", arrays="double *a = calloc(n, 8), *b = calloc(n, 8);"):
    """Two sweeps in each step, which write all of `b` and then all of `a`."""
    return f"""#include <stdio.h>
    #include <stdlib.h>
    void tick(void), keep(void *), look(void), split(void);
    {before}
    int main(void) {{
      int n, steps;
      if (scanf("%d %d", &n, &steps) != 2) return 1;
      {arrays}
      for (int step = 0; step < steps; step++) {{
        for (int i = 0; i < n; i++) b[i] = a[i] + i;
        {between}
        for (int i = 0; i < n; i++) a[i] = 0.5 * b[n - 1 - i];
      }}
      printf("%.17g\\n", a[5]);
    }}"""
