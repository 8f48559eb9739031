"""Matrix products give the plain program's bits."""

import numpy as np
import pytest

from support import check, compile_c, offload, random_array

TEXTBOOK = """
void product(int m, int n, int k, double C[m][n], double A[m][k], double B[k][n]) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      C[i][j] = 0;
      for (int p = 0; p < k; p++)
        C[i][j] += A[i][p] * B[p][j];
    }
}
"""

FLAT = """
void product(int m, int n, int k, REAL *C, REAL *A, REAL *B) {
  for (int i = 0; i < m; i++)
    for (int p = 0; p < k; p++)
      for (int j = 0; j < n; j++)
        C[i * n + j] += A[i * k + p] * B[p * n + j];
}
"""

FIXED = """
void product(double C[70][45], double A[70][33], double B[33][45]) {
  for (int i = 0; i < 70; i++)
    for (int j = 0; j < 45; j++) {
      double sum = 0;
      for (int p = 0; p < 33; p++)
        sum += A[i][p] * B[p][j];
      C[i][j] = sum;
    }
}
"""

FUSED = "-march=x86-64-v3"
EDGES = [(1, 1, 1), (31, 33, 15), (32, 32, 16), (63, 65, 17), (64, 64, 32), (65, 63, 33)]
EDGES += [(127, 129, 7), (128, 128, 8), (129, 1, 65), (1, 257, 9)]


def operands(m, n, k, dtype="float64", specials=0.0):
    shapes = [(m, n), (m, k), (k, n)]
    return [random_array(s, dtype, seed=seed, specials=specials) for seed, s in enumerate(shapes)]


@pytest.mark.parametrize("size", EDGES, ids=str)
def test_sizes_around_the_tile_edges(device, managed, size):
    check(device, compile_c(TEXTBOOK, FUSED), "product", *size, *operands(*size), managed=managed)


@pytest.mark.parametrize("size", [(0, 5, 5), (5, 0, 5), (0, 0, 0), (-3, 5, 5)], ids=str)
def test_an_empty_result_launches_nothing(device, managed, size):
    ir = compile_c(TEXTBOOK, FUSED)
    check(device, ir, "product", *size, *operands(5, 5, 5), managed=managed, on_cpu="work")


def test_an_empty_sum_still_clears_the_result(device, managed):
    ir = compile_c(TEXTBOOK, FUSED)
    check(device, ir, "product", 40, 40, 0, *operands(40, 40, 0), managed=managed)


def test_without_fused_multiply_add(device, managed):
    size = (65, 70, 33)
    check(device, compile_c(TEXTBOOK), "product", *size, *operands(*size), managed=managed)


@pytest.mark.parametrize("flags", [(), (FUSED,)])
def test_the_remark_says_what_keeps_a_product_off_the_tensor_cores(flags):
    (remark,) = offload(compile_c(TEXTBOOK, *flags), managed_memory=False).remarks
    assert ("-march=native" in remark.message) == (not flags)


@pytest.mark.parametrize(("real", "dtype"), [("double", "float64"), ("float", "float32")])
def test_flat_arrays_with_zeros_and_infinities(device, real, dtype):
    ir, size = compile_c(FLAT, FUSED, f"-DREAL={real}"), (67, 65, 19)
    check(device, ir, "product", *size, *operands(*size, dtype, specials=0.01))


def test_a_partial_tile_keeps_negative_zero(device):
    C, A, B = np.full((33, 33), -0.0), np.full((33, 5), -0.0), np.ones((5, 33))
    check(device, compile_c(FLAT, FUSED, "-DREAL=double"), "product", 33, 33, 5, C, A, B)


def test_fixed_sizes_and_a_scalar_accumulator(device, managed):
    check(device, compile_c(FIXED, FUSED), "product", *operands(70, 45, 33), managed=managed)


def test_only_the_operands_go_in_and_only_the_result_comes_out(device):
    C, A, B = operands(65, 63, 33)
    stats = check(device, compile_c(TEXTBOOK, FUSED), "product", 65, 63, 33, C, A, B)
    assert stats["bytes_to_device"] == A.nbytes + B.nbytes
    assert stats["bytes_to_host"] == C.nbytes


def test_a_result_that_overlaps_an_operand_by_one_cell_stays_on_the_cpu(device, managed):
    cells, B = random_array(199), random_array((10, 10))
    arguments = (10, 10, 10, cells[99:], cells[:100], B)
    ir = compile_c(TEXTBOOK, FUSED)
    check(device, ir, "product", *arguments, managed=managed, on_cpu="overlap")


def test_operands_that_are_only_read_may_be_the_same(device, managed):
    C, A, _ = operands(40, 40, 40)
    check(device, compile_c(TEXTBOOK, FUSED), "product", 40, 40, 40, C, A, A, managed=managed)
