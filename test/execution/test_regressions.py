"""The smallest programs that show faults which the fuzzer or a review once found."""

import numpy as np
import pytest

from support import assert_same, check, compile_c, linked, offload, random_array, run


def test_an_unoptimised_function_fuses_like_its_target(device):
    source = """
    static double term(double a, double b, double c) { return a * b + c; }
    void f(int n, double *y, double *x) {
      for (int i = 0; i < n; i++) y[i] = term(x[i], x[i], y[i]);
    }"""
    ir = compile_c(source, "-O0", "-march=x86-64-v3")
    check(device, ir, "f", 100, random_array(100, seed=1), random_array(100, seed=2))


def test_a_factor_along_the_sum_alone_at_the_edge_of_a_tile(device):
    source = """
    void f(int n, double C[n][n], double A[n][n], double B[n][n], double *w) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
          for (int k = 0; k < n; k++)
            C[i][j] += A[i][k] * (w[k] * B[k][j]);
    }"""
    arrays = [random_array((35, 35), seed=seed) for seed in range(4)]
    check(device, compile_c(source, "-march=x86-64-v3"), "f", 35, *arrays)


@pytest.mark.parametrize("first", [0, 1])
def test_a_recurrence_that_its_own_loop_starts(device, first):
    source = f"""
    void f(int n, double A[n][n], double B[n][n], double C[n][n]) {{
      for (int i = 0; i < n; i++)
        for (int j = {first}; j < n; j++) {{
          C[i][j] = 1;
          if (j == {first}) B[i][0] = A[i][j];
          if (j > 0) B[i][j] = B[i][j - 1] + A[i][j];
        }}
    }}"""
    check(device, compile_c(source), "f", 9, *(random_array((9, 9), seed=s) for s in range(3)))


def test_a_remainder_of_a_counter_beside_an_inner_loop(device):
    source = """
    void f(int n, int m, int shift, double *w, double *c, double *x) {
      for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++)
          if (j >= shift && j < shift + m) w[i] += c[i * n + j];
        if (i % 4 != 1) x[i] = 1;
      }
    }"""
    arrays = [random_array(size, seed=size) for size in (7, 49, 8)]
    check(device, compile_c(source), "f", 7, 4, 2, *arrays)


def test_a_subscript_that_wraps_at_sixteen_bits(device):
    source = """
    void f(int n, double *y, double *x) {
      for (int i = 0; i < n; i++) y[(i + 65286) & 65535] = x[i % 3];
    }"""
    check(device, compile_c(source), "f", 40, random_array(65536), random_array(3))


def test_a_strided_loop_over_rows_of_constant_length(device):
    source = """
    void f(int n, int m, double D[][40][40]) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
          for (int k = 0; k < m; k += 3) D[i][j][k] += 1;
    }"""
    check(device, compile_c(source), "f", 3, 20, random_array((3, 40, 40)))


def test_a_test_of_a_key_packed_into_the_high_bits(device):
    source = """
    void f(int n, long low, double *x) {
      for (long i = 0; i < n; i++)
        if ((i << 40 | low) > 5) x[i] = 1;
    }"""
    check(device, compile_c(source), "f", 50, 3, random_array(50))


def test_a_subscript_that_only_the_model_knows_to_be_constant(device):
    source = """
    void f(int n, int m, double *x, double *y) {
      for (int i = 0; i < n; i++)
        if (2 * m > n + 5) {
          long k = 5;
          if (2 * m + 1 < n) y[i] = 1, k = 7;
          x[i + __builtin_expect(k, 5)] = i;
        }
    }"""
    check(device, compile_c(source), "f", 50, 100, random_array(60), random_array(60))


def test_a_variable_named_after_the_first_row_of_a_table(device):
    source = """
    void f(int n, double **a, double *y, long a_2_first) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) y[i * n + j] = a[i][j] + a_2_first;
    }"""
    cells = random_array((8, 8))
    rows = np.array([row.ctypes.data for row in cells], "uint64")
    check(device, compile_c(source, "-g"), "f", 8, rows, random_array(64), 3)


def test_a_lookup_in_a_flexible_array_member_of_another_file(device):
    table = "struct { int count; double cells[]; } table"
    source = f"""extern {table};
    void f(int n, double *y, int *k) {{
      for (int i = 0; i < n; i++) y[i] = table.cells[k[i] & 3];
    }}"""
    ir, other = compile_c(source), compile_c(f"{table} = {{4, {{1, 2, 3, 4}}}};")
    arguments = 50, random_array(50), np.arange(50, dtype="int32")
    versions = ir, offload(ir, emulate=device == "emulator").ir
    expected, actual = (run(device, linked(each, other), "f", *arguments) for each in versions)
    assert_same(expected, actual)
    assert actual.stats["regions_offloaded"] == 1


@pytest.mark.parametrize("cell", ["k / 2", "k / 3 * 2", "(k < 40 ? k : 40)"])
def test_iterations_of_a_long_loop_that_store_to_the_same_cell(device, cell):
    source = f"""
    void f(int n, double B[n][n], double A[n][n]) {{
      for (int i = 0; i < n; i++) {{
        double s = 0;
        for (int k = 0; k < n; k++) B[i][{cell}] = s = s * 0.5 + A[i][k];
      }}
    }}"""
    arrays = [random_array((70, 70), seed=seed) for seed in range(2)]
    check(device, compile_c(source), "f", 70, *arrays)


def test_a_sum_that_starts_at_a_fraction_of_an_outer_counter(device):
    source = """
    void f(int n, int m, unsigned *y, unsigned G[m][n]) {
      unsigned u = 1;
      for (int i = 0; i < m; i++)
        for (int j = 1; j < m; j++) {
          for (int k = 0; k < n; k++)
            if (i / 3 < k) u += G[j][k];
          y[j] = u *= 3;
        }
    }"""
    arrays = random_array(5, "uint32"), random_array((5, 600), "uint32", seed=1)
    check(device, compile_c(source), "f", 600, 5, *arrays)


def test_a_bound_that_is_computed_from_a_value_inside_an_earlier_region(device):
    loop = """
    {0}:
      %{0}.i = phi i64 [ 0, %{1} ], [ %{0}.next, %{0} ]
      %{0}.cell = getelementptr inbounds double, ptr %x, i64 %{0}.i
      %{0}.old = load double, ptr %{0}.cell
      %{0}.new = fmul double %{0}.old, 1.5
      store double %{0}.new, ptr %{0}.cell
      %{0}.next = add nuw nsw i64 %{0}.i, 1
      %{0}.more = icmp slt i64 %{0}.next, {2}
      br i1 %{0}.more, label %{0}, label %{3}"""
    ir = f"""
    define void @f(i32 %n, ptr %x) {{
    entry:
      br label %first
    {loop.format("first", "entry", 9, "between")}
    between:
      %narrow = call i32 @llvm.umax.i32(i32 %n, i32 1)
      %wide = zext i32 %narrow to i64
      br label %second
    {loop.format("second", "between", "%wide", "barrier")}
    barrier:
      fence seq_cst
      br label %third
    {loop.format("third", "barrier", "%wide", "end")}
    end:
      ret void
    }}"""
    check(device, ir, "f", 70, random_array(70))
