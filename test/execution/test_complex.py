"""Complex functions on zeros, infinities and NaNs, where C prescribes more than the formulas."""

import itertools

import numpy as np
import pytest

from passes.codegen.targets import libdevice
from support import check, compile_c, offload, run

KINDS = [("double", "c16", ""), ("float", "c8", "f")]


def numbers(parts, dtype):
    return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)


@pytest.mark.parametrize(("real", "dtype", "_"), KINDS)
def test_products_keep_their_bits(device, real, dtype, _):
    ir = compile_c(f"""void f(int n, {real} _Complex *z, {real} _Complex table[n][n]) {{
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) table[i][j] = z[i] * z[j]; }}""")
    largest = np.finfo(dtype).max
    z = numbers([0.0, -0.0, 1.5, -2, largest, -largest, np.inf, -np.inf, np.nan], dtype)
    check(device, ir, "f", len(z), z, np.zeros((len(z), len(z)), dtype))


@pytest.mark.skipif(not libdevice.find(), reason="needs libdevice")
@pytest.mark.parametrize(("real", "dtype", "suffix"), KINDS)
def test_library_functions_agree_to_the_last_places(device, real, dtype, suffix):
    ir = compile_c(f"""#include <complex.h>
        void f(int n, {real} complex *z, {real} results[n][4]) {{
          for (int i = 0; i < n; i++) {{
            {real} complex power = cexp{suffix}(z[i]);
            results[i][0] = creal{suffix}(power), results[i][1] = cimag{suffix}(power);
            results[i][2] = cabs{suffix}(z[i]), results[i][3] = carg{suffix}(z[i]);
          }} }}""")
    limits = np.finfo(dtype)
    overflows = np.log(limits.max) + 0.5
    z = numbers([0.0, -0.0, 1.5, -2, overflows, 1e4, np.inf, -np.inf, np.nan], dtype)
    arguments = len(z), z, np.zeros((len(z), 4), limits.dtype)
    expected = run(device, ir, "f", *arguments)
    actual = run(device, offload(ir, emulate=device == "emulator").ir, "f", *arguments)
    assert actual.stats["launches"] > 0
    np.testing.assert_allclose(actual.arguments[2], expected.arguments[2], rtol=8 * limits.eps)


def test_a_struct_of_floats_that_is_passed_by_value(device):
    ir = compile_c("""typedef struct { float x, y, z; } Vector;
        __attribute__((noinline)) void g(int n, Vector v, float _Complex w, float a[n][n]) {
          for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
            a[i][j] = a[i][j] > 2 ? v.x * i + __real__ w : v.y * j - v.z * __imag__ w; }
        void f(int n, float a[n][n]) { g(n, (Vector){a[0][1], 2, 3}, a[1][0] + 2.0fi, a); }""")
    check(device, ir, "f", 9, np.arange(81, dtype="f4").reshape(9, 9) % 5)
