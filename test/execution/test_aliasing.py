"""Calls in place, and on sections of one array."""

import ctypes
import itertools
import random

import numpy as np
import pytest

from gpujit import _runtime
from support import check, compile_c, random_array

ADD = """void f(int n, double *sum, double *x, double *y) {
  for (int i = 0; i < n; i++) sum[i] = x[i] + 2 * y[i];
}"""
BLOCKS = """void f(int n, int m, int ld, double *to, double *from) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      to[i * ld + j] += 3 * from[i * ld + j + SHIFT];
}"""


def doubles(size=600, seed=1):
    return random_array(size, seed=seed)


def blocks(shift=0):
    return compile_c(BLOCKS.replace("SHIFT", str(shift)))


def failures(stats):
    return [each for region in stats["regions"] for each in region["failed_conditions"]]


class TestInPlace:
    def test_cell_for_cell(self, device, managed):
        a, b = doubles(), doubles(seed=2)
        for x, y in ((a, b), (b, a), (a, a)):
            check(device, compile_c(ADD), "f", 500, a, x, y, managed=managed)

    def test_a_matrix(self, device, managed):
        a = doubles()
        check(device, blocks(), "f", 20, 25, 30, a, a, managed=managed)

    def test_reads_ahead_of_the_writes(self, device, managed):
        a = doubles()
        check(device, compile_c(ADD), "f", 500, a, a[1:], a[70:], managed=managed)
        check(device, blocks(1), "f", 20, 25, 30, a, a, managed=managed)

    def test_reads_behind_the_writes(self, device, managed):
        a = doubles()
        check(device, compile_c(ADD), "f", 500, a[1:], a[2:], a, managed=managed, on_cpu="overlap")
        check(device, blocks(-1), "f", 19, 25, 30, a[1:], a[1:], managed=managed, on_cpu="overlap")

    def test_a_read_that_leaves_its_row(self, device):
        """By its subscripts it is ahead of the writes, but in memory it is a row behind them."""
        source = """void f(int n, int ld, int far, double *to, double *from) {
          for (int i = 1; i < n; i++)
            for (int j = 0; j < 4; j++) to[i * ld + j] = from[i * ld + j + far] + 1;
        }"""
        a = doubles()
        check(device, compile_c(source), "f", 20, 10, 5, a, a)
        check(device, compile_c(source), "f", 20, 10, -10, a, a, on_cpu="overlap")

    def test_a_read_after_the_store_of_its_iteration(self, device):
        source = """void f(int n, double *to, double *from, double *also) {
          for (int i = 0; i < n; i++) { to[i] = 1; also[i] = from[i]; }
        }"""
        a = doubles()
        check(device, compile_c(source), "f", 500, a, a, doubles(seed=2), on_cpu="overlap")

    def test_all_reads_in_an_earlier_nest(self, device, managed):
        source = """void f(int n, double *to, double *from, double *between) {
          for (int i = 0; i < n; i++) between[i] = from[n - 1 - i];
          for (int i = 0; i < n; i++) to[i] = between[i] * 2;
        }"""
        a = doubles()
        stats = check(device, compile_c(source), "f", 500, a, a, doubles(seed=2), managed=managed)
        assert (stats["regions_offloaded"], stats["regions_on_cpu"]) == (1, 0)

    def test_data_stays_on_the_device(self, device):
        source = """__attribute__((noinline)) static void shift(int n, double *to, double *from) {
          for (int i = 0; i < n; i++) to[i] = from[i + 1] - from[i];
        }
        void f(int n, int steps, double *a, double *b) { while (steps--) shift(n, a, b); }"""
        a = doubles()
        few, many = (check(device, compile_c(source), "f", 500, steps, a, a) for steps in (2, 7))
        assert (few["launches"], many["launches"]) == (2, 7)
        assert many["bytes_to_device"] == few["bytes_to_device"] == 8 * 501
        assert many["bytes_to_host"] == few["bytes_to_host"] == 8 * 500


class TestSections:
    def test_blocks_side_by_side(self, device, managed):
        a = doubles()
        for to, source in ((a, a[10:]), (a[10:], a), (a[50:], a[5:])):
            check(device, blocks(), "f", 18, 10, 30, to, source, managed=managed)
        check(device, blocks(), "f", 18, 10, 30, a[9:], a, managed=managed, on_cpu="overlap")

    @pytest.mark.parametrize("keep", [False, True])
    def test_two_interleaved_arrays_are_both_written(self, device, managed, keep):
        source = """void f(int n, double *re, double *im, double *other) {
          for (int i = 0; i < n; i++) {
            double t = re[2 * i]; re[2 * i] = im[2 * i]; im[2 * i] = -t;
          }
          __asm__ volatile("");
          for (int i = 0; i < n; i++) other[i] += 1;
        }"""
        a, b = doubles(), doubles(seed=2)
        options = {"managed": managed, "keep_on_device": keep}
        assert not failures(check(device, compile_c(source), "f", 250, a, a[1:], b, **options))
        assert failures(check(device, compile_c(source), "f", 250, a, a[2:], b, **options))

    def test_time_steps_between_two_halves_of_each_row(self, device, managed):
        source = """void f(int n, int ld, int steps, double *a, double *b) {
          for (int t = 0; t < steps; t++) {
            for (int i = 1; i < n - 1; i++)
              for (int j = 1; j < n - 1; j++)
                b[i * ld + j] = a[i * ld + j - 1] - a[(i + 1) * ld + j] + a[(i - 1) * ld + j + 1];
            for (int i = 1; i < n - 1; i++)
              for (int j = 1; j < n - 1; j++)
                a[i * ld + j] = b[i * ld + j - 1] - b[(i + 1) * ld + j] + b[(i - 1) * ld + j + 1];
          }
        }"""
        a = doubles(3200)
        stats = check(device, compile_c(source), "f", 40, 80, 5, a, a[40:], managed=managed)
        assert (stats["regions_offloaded"], stats["regions_on_cpu"]) == (1, 0)


def test_the_statistics_name_the_arrays_and_the_line(device):
    a = doubles()
    stats = check(device, compile_c(ADD, "-g"), "f", 500, a[1:], a[2:], a, on_cpu="overlap")
    assert failures(stats) == [{"violation": "'sum' overlaps 'y'", "line": 2, "calls": 1}]


def test_the_statistics_name_a_subscript_that_leaves_its_row(device):
    ir = compile_c(BLOCKS.replace("SHIFT", "0"), "-g")
    stats = check(device, ir, "f", 9, 12, 10, doubles(), doubles(seed=2), on_cpu="subscript")
    violation = "a subscript of 'to' runs past the end of its row"
    assert failures(stats) == [{"violation": violation, "line": 4, "calls": 1}]


def test_the_runtime_agrees_with_counting_bytes():
    may_overlap, generator = _runtime.library()["polly_mayOverlap"], random.Random(1)

    def box():
        start, width = generator.randrange(1000, 1100), generator.choice([1, 4, 8])
        strides = [generator.choice([0, 8, -8, 12, 16, 24, 64, -80, 96]) for _ in range(3)]
        axes = [(each, generator.randrange(5)) for each in strides[: generator.randrange(4)]]
        steps = [[stride * k for k in range(count)] for stride, count in axes]
        covered = {start + sum(each) for each in itertools.product(range(width), *steps)}
        return np.array([start, width, len(axes), *itertools.chain(*axes)], np.int64), covered

    answers = []
    for _ in range(3000):
        (one, first), (other, second) = box(), box()
        answers.append(may_overlap(*(ctypes.c_void_p(each.ctypes.data) for each in (one, other))))
        assert answers[-1] == bool(first & second), (one, other)
    assert 100 < sum(answers) < 2900


LEVELS = """struct level { int n; double *u; };
struct grid { struct level *levels; };
__attribute__((noinline)) void relax(struct grid *g, long l) {
  struct level *first = &g->levels[l];
  for (int i = 0; i < first->n; i++) first->u[i] += 1;
  struct level *again = &g->levels[l];
  for (int i = 0; i < again->n; i++) again->u[i] *= 3;
}
void f(int n, double *x) {
  struct level levels[2] = {{0, 0}, {n, x}};
  relax(&(struct grid){levels}, 1);
}"""


def test_a_pointer_that_is_read_before_and_within_a_region_gives_one_array(device):
    stats = check(device, compile_c(LEVELS), "f", 100, random_array(100))
    assert failures(stats) == []
