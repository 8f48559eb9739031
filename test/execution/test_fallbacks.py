"""When a region's guard fails, the nests inside it still run on the GPU."""

import pytest

from support import check, compile_c, offload, random_array, run

THREE_NESTS = """double f(int n, double *a, double *b, double *c, double *d) {
  int i;
  for (i = 0; i < n; i++) b[i] = a[i] * 2;
  double middle = b[i / 2];
  for (int j = 0; j < n; j++) c[j] = b[j] + middle;
  for (i = 1; i < n; i++) d[i] = c[i - 1] * 3;
  return middle + i;
}"""
TIME_LOOP = """void f(int n, int steps, double *from, double *flux, double *to) {
  for (int t = 0; t < steps; t++) {
    for (int i = 0; i < n; i++) flux[i] = from[i + 1] - from[i];
    for (int i = 1; i < n; i++) to[i] += 0.25 * (flux[i] - flux[i - 1]);
  }
}"""


def arrays(count):
    return [random_array(400, seed=seed) for seed in range(count)]


def calls(stats):
    return stats["regions_offloaded"], stats["regions_on_cpu"]


@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_nests_in_a_row(device, managed, flags):
    ir, (a, b, c, d) = compile_c(THREE_NESTS, *flags), arrays(4)
    assert calls(check(device, ir, "f", 300, a, b, c, d, managed=managed)) == (1, 0)
    assert calls(check(device, ir, "f", 300, a, b, c, b, managed=managed)) == (3, 1)
    # The last nest is now a recurrence, and it alone stays behind.
    assert calls(check(device, ir, "f", 300, a, b, c, c, managed=managed)) == (2, 2)


def test_a_time_loop_keeps_its_data_on_the_device(device):
    ir, (u, flux) = compile_c(TIME_LOOP), arrays(2)
    few, many = (check(device, ir, "f", 300, steps, u, flux, u) for steps in (2, 6))
    assert (few["launches"], many["launches"]) == (4, 12)
    assert many["bytes_to_device"] == few["bytes_to_device"] == 8 * 301
    assert many["bytes_to_host"] == few["bytes_to_host"]


def test_a_subscript_that_leaves_its_row_in_one_nest(device):
    source = """void f(int n, int ld, double *a, double *b) {
      for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[i * n + j] += 1;
      for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) b[i * ld + j] += a[i * n + j];
    }"""
    assert calls(check(device, compile_c(source), "f", 15, 10, *arrays(2))) == (1, 2)


def test_a_call_that_is_too_small_asks_no_nest(device):
    result = offload(compile_c(THREE_NESTS), min_compute=10_000, emulate=device == "emulator")
    assert calls(run(device, result.ir, "f", 300, *arrays(4)).stats) == (0, 1)


def test_loops_that_may_trap_and_whose_values_later_regions_use(device):
    source = """void abort(void);
    long f(int n, int size, long *a, long *b, long *c) {
      long total = 0;
      int last;
      for (last = 0; last < n; last++) { if (last >= size) abort(); b[last] = a[last] + 1; }
      for (int i = 0; i < n; i++) { c[i] = b[i] * 2; total += c[i]; }
      __asm__ volatile("");
      for (int i = 0; i < last; i++) a[i] = total;
      return total;
    }"""
    a, b = (random_array(400, "i8", seed=seed) // 2**40 for seed in (1, 2))
    assert calls(check(device, compile_c(source), "f", 300, 400, a, b, b)) == (3, 1)


def test_a_serial_nest_in_a_time_loop_leaves_the_others_their_chance(device):
    ir = compile_c("""double f(int n, int steps, double a[n][n]) {
      double mean = 0;
      for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[i][j] = a[i][j] * 0.5 + mean;
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) mean = mean * 0.9 + a[i][j] * 0.1;
      }
      return mean; }""")
    stats = check(device, ir, "f", 40, 3, random_array((40, 40)))
    assert (stats["regions_offloaded"], stats["launches"]) == (3, 3)


@pytest.mark.parametrize(("value", "is_split"), [("1", True), ("best[3]", False)])
def test_a_tiny_nest_on_stack_arrays_of_its_own_stays_out_of_the_region(device, value, is_split):
    ir = compile_c(f"""double f(int n, int k, double *a) {{
      double seen[8] = {{k, 2, 3, n, 5}}, best[8];
      for (int i = 0; i < 8; i++) best[i] = seen[7 - i] * n;
      for (int i = 0; i < n; i++) a[i] += {value};
      return best[k];
    }}""")
    stats = check(device, ir, "f", 300, 4, *arrays(1), process_unprofitable=False)
    assert (stats["bytes_to_device"] == 8 * 300) == is_split


def test_the_arms_of_a_choice_are_regions_of_their_own(device):
    ir = compile_c(
        """double f(int n, int mode, double *x, double *y) {
             double s = 0;
             if (mode) for (int i = 0; i < n; i++) s += x[i] * y[i];
             else for (int i = 0; i < n; i++) y[i] += x[i];
             return s; }""",
        "-g",
    )
    for mode, line in ((1, 3), (0, 4)):
        stats = check(device, ir, "f", 50, mode, random_array(50, seed=1), random_array(50, seed=2))
        assert [each["line"] for each in stats["regions"] if each["launches"]] == [line]
