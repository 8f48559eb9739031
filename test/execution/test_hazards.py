"""Programs on which a loop optimiser is tempted to give a wrong result.

Where the danger depends on the arguments, the same code is called twice: it must launch kernels
on the harmless ones, and keep to its original loops on the others.
"""

import ctypes
import mmap

import numpy as np
import pytest

import gpujit
from gpujit import _runtime
from support import assert_same, check, compile_c, offload, random_array, run

INT_MAX = 2**31 - 1


def doubles(size=400, seed=1):
    return random_array(size, seed=seed)


def ints(size=400, seed=1):
    return random_array(size, "i4", seed=seed)


def same_on_either_side(device, ir, *arguments):
    """For a call that has a right answer, but no claim to the GPU. The function has kernels."""
    result = offload(ir, emulate=device == "emulator")
    assert result.kernels
    assert_same(run(device, ir, "f", *arguments), run(device, result.ir, "f", *arguments))


class TestOverlap:
    SOURCE = "void f(int n, double *y, double *x) { for (int i = 0; i < n; i++) y[i] = x[i] + 1; }"

    def test_each_call_is_judged_by_itself(self, device, managed):
        ir, line = compile_c(self.SOURCE), doubles()
        for shift, on_cpu in ((100, None), (99, "overlap"), (100, None), (1, "overlap")):
            check(device, ir, "f", 100, line[shift:], line, managed=managed, on_cpu=on_cpu)
            check(device, ir, "f", 100, line, line[shift:], managed=managed)

    def test_one_array_passed_twice(self, device):
        line = doubles()
        same_on_either_side(device, compile_c(self.SOURCE), 100, line, line)

    def test_by_half_a_cell(self, device):
        source = "void f(int n, double *y, int *x) { for (int i = 0; i < n; i++) y[i] = x[i]; }"
        ir, line = compile_c(source), doubles()
        check(device, ir, "f", 50, line, line.view("i4")[100:])
        check(device, ir, "f", 50, line, line.view("i4")[99:], on_cpu="overlap")


class TestWrapping:
    @pytest.mark.parametrize("narrow", ["unsigned char", "signed char"])
    def test_a_subscript_in_a_narrow_type(self, device, narrow):
        ir = compile_c(f"""void f(int n, int k, double *a) {{
            for (int i = 0; i < n; i++) a[128 + ({narrow})(i + k)] += i; }}""")
        check(device, ir, "f", 100, 20, doubles())
        same_on_either_side(device, ir, 300, 20, doubles())
        same_on_either_side(device, ir, 100, -20, doubles())

    def test_a_bound_in_a_narrow_type(self, device):
        ir = compile_c("""void f(int n, double *a) {
            for (int i = 0; i < 3; i++)
              for (int j = 0; j < (unsigned char)(n + i); j++) a[i * 256 + j] += 1; }""")
        check(device, ir, "f", 100, doubles(768))
        same_on_either_side(device, ir, 254, doubles(768))

    def test_an_unsigned_comparison_with_the_top_bit_set(self, device):
        ir = compile_c("""void f(int n, unsigned from, double *a) {
            for (unsigned i = 0; i < n; i++) a[i] = i + from < 0x80000010u ? 1 : 2; }""")
        check(device, ir, "f", 100, 5, doubles())
        for start in (INT_MAX - 10, -(2**31), -50):
            same_on_either_side(device, ir, 100, start, doubles())

    def test_an_unsigned_counter_that_passes_the_top_bit(self, device):
        ir = compile_c("""void f(unsigned from, unsigned to, double *a) {
            for (unsigned i = from; i != to; i++) a[i - from] = i; }""")
        check(device, ir, "f", 5, 105, doubles())
        same_on_either_side(device, ir, INT_MAX - 10, -(2**31) + 10, doubles())
        same_on_either_side(device, ir, -10, 10, doubles())

    def test_the_guards_own_arithmetic_overflows(self, device):
        ir = compile_c("""void f(long n, long rows, long stride, double *a, double *b) {
            for (long i = 0; i < rows; i++)
              for (long j = 0; j < n; j++) a[i * stride + j] = b[i * stride + j] + 1; }""")
        line = doubles()
        check(device, ir, "f", 50, 2, 60, line, doubles())
        for stride in (2**61, 2**63 - 1, -(2**63)):
            same_on_either_side(device, ir, 50, 1, stride, line[1:], line)


class TestDelinearisation:
    SOURCE = """void f(int rows, int n, int from, int to, double *a) {
        for (int i = 0; i < rows; i++)
          for (int j = from; j < to; j++) a[i * n + j] = a[i * n + j] * 2 + i; }"""

    def test_rows_that_are_apart(self, device):
        check(device, compile_c(self.SOURCE), "f", 5, 10, 0, 10, doubles())

    @pytest.mark.parametrize(("n", "start", "end"), [(10, 0, 11), (10, -1, 10), (0, 0, 10)])
    def test_rows_that_run_into_each_other(self, device, n, start, end):
        arguments = 5, n, start, end, doubles()[100:]
        check(device, compile_c(self.SOURCE), "f", *arguments, on_cpu="its row")

    @pytest.mark.parametrize(("rows", "n"), [(5, -10), (5, -9), (1, INT_MAX), (1, -INT_MAX)])
    def test_a_negative_or_huge_row_length(self, device, rows, n):
        same_on_either_side(device, compile_c(self.SOURCE), rows, n, 0, 10, doubles()[100:])

    def test_two_element_sizes_and_memset(self, device):
        ir = compile_c("""void f(int n, int m, int *a, int *sums) {
            for (int i = 0; i < n; i++) {
              __builtin_memset(a + i * m, i, m * sizeof *a / 2);
              for (int j = 0; j < m; j++) ((char *)a)[4 * (i * m + j) + 1] = j;
              for (int j = 0; j < m; j++) sums[i * m + j] = a[i * m + j] + 1;
            } }""")
        check(device, ir, "f", 9, 14, ints(), ints(seed=2))


class TestHoisting:
    def test_the_loop_overwrites_its_bound(self, device):
        ir = compile_c("void f(int *n, int *a) { for (int i = 0; i < *n; i++) a[i] = 7; }")
        cells = np.full(100, 50, "i4")
        check(device, ir, "f", cells[50:], cells)
        check(device, ir, "f", cells[20:], cells, on_cpu="overlap")

    def test_the_loop_overwrites_its_base_pointer(self, device):
        ir = compile_c("""
            struct view { char *bytes; };
            __attribute__((noinline)) void fill(int n, struct view *v, char *from) {
              for (int i = 0; i < n; i++) v->bytes[i] = from[i];
            }
            void f(int n, int is_aimed_at_itself, char *a) {
              static _Alignas(256) struct { struct view v; char rest[504]; } block;
              __builtin_memset(&block, 0, sizeof block);
              block.v.bytes = is_aimed_at_itself ? (char *)&block : block.rest;
              fill(n, &block.v, a);
              __builtin_memcpy(a, block.rest, 400);
            }""")
        source = np.full(400, 64, "u1")
        check(device, ir, "f", 100, 0, source)
        check(device, ir, "f", 100, 1, source, on_cpu="overlap")

    def test_the_slot_is_null_when_the_loop_does_not_run(self, device):
        ir = compile_c("""void f(int n, int m, int *k, double *a) {
            for (int i = 0; i < n; i++) {
              a[i] = 1;
              for (int j = 0; j < m; j++) a[100 + i * 10 + j + *k] = 2;
            } }""")
        check(device, ir, "f", 9, 5, np.array([3], "i4"), doubles())
        check(device, ir, "f", 9, 0, None, doubles())
        same_on_either_side(device, ir, 0, 5, None, None)


class TestFalseReduction:
    @pytest.mark.parametrize(("p", "q"), [(1, 1), (1, 2)])
    def test_two_cells_that_may_be_one(self, device, p, q):
        ir = compile_c("""void f(int n, int p, int q, unsigned (*a)[8], unsigned *x) {
            for (int row = 0; row < 9; row++)
              for (int i = 0; i < n; i++) a[row][p] = a[row][q] + x[i]; }""")
        check(device, ir, "f", 300, p, q, ints(), ints(seed=2))

    @pytest.mark.parametrize(
        "body",
        ["s *= x[i]; y[i] = s;", "s += x[i] * (s & 1 ? 1 : 2);", "s += x[i]; t += s;"],
        ids=["stored", "read by its own term", "read by another sum"],
    )
    def test_the_running_sum_is_seen(self, device, body):
        ir = compile_c(f"""unsigned f(int n, unsigned *x, unsigned *y) {{
            unsigned s = 0, t = 0;
            for (int i = 0; i < n; i++) {{ {body} }}
            return s ^ t; }}""")
        check(device, ir, "f", 300, ints(), ints(seed=2), on_cpu="NoParallelism")


def test_an_array_is_divided_by_its_own_maximum(device, managed):
    ir = compile_c("""void f(int n, double *a) {
        double most = 0;
        for (int i = 0; i < n; i++) most = a[i] > most ? a[i] : most;
        for (int i = 0; i < n; i++) a[i] /= most; }""")
    assert check(device, ir, "f", 400, doubles(), managed=managed)["launches"] > 1


@pytest.mark.parametrize("body", ["a[i + 1] = x[i]; a[i] = -x[i];", "a[i] = -x[i]; a[i + 1] = i;"])
def test_each_iteration_writes_its_neighbours_cell_too(device, body):
    ir = compile_c(f"""void f(int n, double (*rows)[100], double *x) {{
        for (int row = 0; row < 4; row++) {{
          double *a = rows[row];
          for (int i = 0; i < n; i++) {{ {body} }}
        }} }}""")
    check(device, ir, "f", 99, doubles(), doubles(seed=2))


class TestLiveOutScalars:
    @pytest.mark.parametrize("m", [0, 1, 30])
    def test_its_loop_may_run_zero_times(self, device, m):
        ir = compile_c("""double f(int n, int m, double *a, double (*b)[30]) {
            double last = -1;
            for (int i = 0; i < n; i++) {
              a[i] += 1;
              for (int j = 0; j < m; j++) b[i][j] = last = a[i] * j;
            }
            return last; }""")
        check(device, ir, "f", 10, m, doubles(), doubles())
        same_on_either_side(device, ir, 0, m, doubles(), doubles())

    @pytest.mark.parametrize("k", [-1, 0, 42, 100])
    def test_it_is_set_under_an_affine_condition(self, device, k):
        ir = compile_c("""double f(int n, int k, double *a) {
            double found = -1;
            for (int i = 0; i < n; i++) {
              a[i] *= 2;
              if (i == k) found = a[i];
            }
            return found; }""")
        check(device, ir, "f", 100, k, doubles())

    @pytest.mark.parametrize("threshold", [0.5, 1e300])
    def test_it_is_set_under_a_condition_on_data(self, device, threshold):
        ir = compile_c("""double f(int n, double threshold, double (*a)[20]) {
            double found = -1;
            for (int i = 0; i < n; i++) {
              for (int j = 0; j < 20; j++) a[i][j] *= 2;
              if (a[i][3] > threshold) found = a[i][4];
            }
            return found; }""")
        check(device, ir, "f", 20, threshold, doubles())


@pytest.mark.parametrize(
    "nest",
    [
        "for (int i = 0; i < n; i++) for (int j = 0; j <= i; j++) a[i][j] = j;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < n; j += 3) a[i][j] = j;",
        "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (x[j] > 0) a[i][j] = j;",
        "for (int i = 1; i < n; i++) for (int j = 0; j < n; j++) a[i][j] = j;",
        "for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++) a[i][j] = j;",
    ],
    ids=["triangular", "strided", "conditional", "from row 1", "interior"],
)
def test_cells_that_are_not_written_keep_their_values(device, managed, nest):
    ir = compile_c(f"void f(int n, double a[n][n], double *x) {{ {nest} }}")
    check(device, ir, "f", 19, doubles(), doubles(seed=2), managed=managed)


class TestOverReading:
    """These call the code on pages of their own, where a stray access is a segmentation fault."""

    CELLS = mmap.PAGESIZE // 8

    @staticmethod
    def page(protection):
        """A page of doubles, before one that cannot be touched."""
        cells = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), "f8")
        cells[:] = np.arange(len(cells))
        for number, each in enumerate((protection, 0)):
            start = ctypes.c_void_p(cells.ctypes.data + number * mmap.PAGESIZE)
            assert ctypes.CDLL(None).mprotect(start, mmap.PAGESIZE, each) == 0
        return cells[: len(cells) // 2]

    @staticmethod
    def launches(device, body, n, y, x, wanted):
        ir = compile_c(f"""void f(int n, double *y, double *x, int *wanted) {{
            for (int i = 0; i < n; i++) {body} }}""")
        with gpujit.load(offload(ir, emulate=device == "emulator")) as library:
            _runtime.reset_stats()
            library.f(n, y.ctypes.data, x.ctypes.data, wanted.ctypes.data)
            return gpujit.stats()["launches"]

    @pytest.mark.parametrize("extra", [0, 1, 100])
    def test_a_conditional_read_at_the_end_of_a_read_only_page(self, device, extra):
        n, x = self.CELLS + extra, self.page(mmap.PROT_READ)
        y, wanted = np.zeros(n), (np.arange(n) < self.CELLS).astype("i4")
        launches = self.launches(device, "y[i] = wanted[i] ? x[i] : -1;", n, y, x, wanted)
        assert y.tolist() == x.tolist() + [-1] * extra
        assert launches > 0 or extra

    @pytest.mark.parametrize("extra", [0, 1, 100])
    def test_a_conditional_write_at_the_end_of_a_page(self, device, extra):
        n, y = self.CELLS + extra, self.page(mmap.PROT_READ | mmap.PROT_WRITE)
        x, wanted = doubles(n), (np.arange(n) < self.CELLS).astype("i4")
        launches = self.launches(device, "if (wanted[i]) y[i] = x[i];", n, y, x, wanted)
        assert y.tobytes() == x[: self.CELLS].tobytes()
        assert launches > 0 or extra

    def test_a_write_that_never_happens_to_a_read_only_page(self, device):
        n, y = self.CELLS, self.page(mmap.PROT_READ)
        self.launches(device, "if (wanted[i]) y[i] = x[i];", n, y, doubles(n), np.zeros(n, "i4"))
        assert y.tolist() == list(range(n))

    def test_an_affine_condition_bounds_the_copy(self, device):
        n, x = self.CELLS, self.page(mmap.PROT_READ)
        y = np.zeros(n)
        assert self.launches(device, "y[i] = i + 1 < n ? x[i + 1] : 0;", n, y, x, ints()) > 0
        assert y.tolist() == [*x[1:].tolist(), 0]


class TestSpeculation:
    def test_a_division_that_its_condition_makes_safe(self, device):
        ir = compile_c("""void f(int n, int *a, int *d) {
            for (int i = 0; i < n; i++)
              if (d[i] != 0 && !(d[i] == -1 && a[i] == -2147483647 - 1)) a[i] /= d[i]; }""")
        divisors = np.arange(100, dtype="i4") % 5 - 2
        check(device, ir, "f", 100, np.full(100, -(2**31), "i4"), divisors)

    @pytest.mark.parametrize("divisor", [0, -1])
    def test_a_division_of_fixed_values_that_is_never_reached(self, device, divisor):
        ir = compile_c("""void f(int n, int p, int q, int *a) {
            for (int i = 0; i < n; i++) a[i] = a[i] > 5 ? p / q + p % q : 1; }""")
        check(device, ir, "f", 100, -(2**31), divisor, np.zeros(100, "i4"))

    def test_a_load_through_null_that_is_never_reached(self, device):
        ir = compile_c("""void f(int n, double *a, double *scale) {
            for (int i = 0; i < n; i++) a[i] = a[i] > 5 ? a[i] * *scale : 1; }""")
        check(device, ir, "f", 100, np.full(100, 6.0), doubles())
        same_on_either_side(device, ir, 100, np.zeros(100), None)

    def test_a_lookup_that_its_condition_keeps_in_range(self, device):
        ir = compile_c("""void f(int n, int m, double *a, int *at, double *table) {
            for (int i = 0; i < n; i++) if (at[i] >= 0 && at[i] < m) a[i] = table[at[i]]; }""")
        places = np.resize(np.array([3, -INT_MAX, 9, 10, INT_MAX, -1], "i4"), 100)
        check(device, ir, "f", 100, 10, doubles(), places, doubles(10, seed=2))


class TestOddTypes:
    SOURCE = "void f(int n, {0} *a) {{ for (int i = 0; i < n; i++) a[i] = a[i] * 3 + 1; }}"

    def test_booleans(self, device):
        ir = compile_c("""_Bool f(int n, _Bool flip, _Bool *a, double *x) {
            _Bool last = 0;
            for (int i = 0; i < n; i++) a[i] = last = (x[i] > 0 && a[i]) != flip;
            return last; }""")
        check(device, ir, "f", 100, 1, (np.arange(100) % 3 == 0).astype("u1"), doubles())

    @pytest.mark.parametrize(
        "type_", ["unsigned _BitInt(80)", "unsigned __int128", "_Float16", "long double"]
    )
    def test_types_that_kernels_lack(self, device, type_):
        # Only with this extension does the host need no library call for half precision.
        ir = compile_c(self.SOURCE.format(type_), "-mf16c")
        check(device, ir, "f", 100, np.zeros(200, "i8"), on_cpu="UnsupportedType")

    @pytest.mark.parametrize("type_", ["volatile int", "_Atomic int"])
    def test_volatile_and_atomic_accesses(self, device, type_):
        ir = compile_c(self.SOURCE.format(type_))
        check(device, ir, "f", 100, ints() % 100, on_cpu="VolatileOrAtomic")


def test_a_rounding_mode_that_kernels_do_not_follow(device):
    ir = compile_c("""#include <fenv.h>
        void f(int mode, int n, double *x) {
          fesetround((int[]){FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode]);
          for (int i = 0; i < n; i++) x[i] /= 3;
          fesetround(FE_TONEAREST); }""")
    check(device, ir, "f", 0, 400, doubles())
    for mode in (1, 2, 3):
        check(device, ir, "f", mode, 400, doubles(), on_cpu="round to nearest")
