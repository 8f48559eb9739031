"""Regions leave their kernels queued, and the host waits only when it has to."""

import platform
from pathlib import Path

import numpy as np
import pytest

import gpujit
from gpujit import _runtime
from support import check, compile_c, offload, random_array

SOURCE = """
#define APART __attribute__((noinline))
APART static void relax(int n, double *x) { for (int i = 0; i < n; i++) x[i] = 0.5 * x[i] + 1; }
APART static void copy(int n, double *y, double *x) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }

void steps(int turns, int n, double *x, double *y) {
  for (int turn = 0; turn < turns; turn++)
    relax(n, x);
  copy(n, y, x);
}
void corners(int turns, int n, double *x, double *y) {
  for (int turn = 0; turn < turns; turn++) {
    relax(n, x);
    x[0] = x[n - 1];
  }
}
void sources(int turns, int n, double *x, double *y) {
  for (int turn = 0; turn < turns; turn++) {
    relax(n, x);
    x[n / 2] = turn;
  }
}
APART static void smooth(int n, double *restrict x, double *restrict y) {
  for (int i = 0; i < n; i++) {
    double row[n];
    for (int j = 0; j < n; j++)
      row[j] = x[i * n + j] + y[j];
    for (int j = 1; j < n - 1; j++)
      x[i * n + j] = 0.25 * (row[j - 1] + row[j + 1]);
  }
}
APART static void sum(int n, double *restrict x, double *restrict y) {
  for (int i = 0; i < n * n; i++)
    y[0] += x[i];
}
void scratch(int turns, int n, double *x, double *y) {
  for (int turn = 0; turn < turns; turn++) {
    smooth(n / 10 - turn % 3, x, y);
    sum(n / 10, x, y);
  }
}
"""
N = 400
RELEASED = Path(__file__).with_name("first_release.ll")


def count(name):
    return _runtime.library()["polly_privateEmulatorCount"](name.encode())


def arrays():
    return random_array(N * N // 100), random_array(N)


def waits_of(function, turns):
    """How often the host waited for the device, in any way, and the statistics."""
    calls = ("cuStreamSynchronize", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemFree", "cuMemFreeHost")
    before = sum(map(count, calls))
    stats = check("emulator", compile_c(SOURCE), function, turns, N, *arrays())
    return sum(map(count, calls)) - before, stats


@pytest.mark.parametrize("function", ["steps", "corners", "scratch"])
def test_neither_waits_nor_bytes_grow_with_the_steps(function):
    (few, short), (many, long) = waits_of(function, 6), waits_of(function, 30)
    assert many <= few
    assert long["launches"] >= short["launches"] + 24
    assert [long[key] for key in ("bytes_to_device", "bytes_to_host")] == [
        short[key] for key in ("bytes_to_device", "bytes_to_host")
    ]


def test_a_store_is_sent_without_a_fetch_or_a_wait():
    before = count("cuStreamSynchronize")
    stats = check("emulator", compile_c(SOURCE), "sources", 40, N, *arrays())
    assert count("cuStreamSynchronize") - before < 10
    assert (stats["bytes_to_device"], stats["bytes_to_host"]) == (8 * (N + 39), 8 * (N - 1))


@pytest.mark.parametrize("function", ["steps", "corners", "sources", "scratch"])
def test_a_long_queue(device, function):
    live = ("live_device_allocations", "live_host_allocations")
    before = list(map(count, live))
    stats = check(device, compile_c(SOURCE), function, 300, N, *arrays())
    assert list(map(count, live)) == before
    assert stats["regions_on_cpu"] == 0


def test_queued_regions_keep_their_device_times(device):
    _runtime.collect_times(True)
    try:
        stats = check(device, compile_c(SOURCE), "scratch", 10, N, *arrays())
    finally:
        _runtime.collect_times(False)
    assert all(region["device_ms"] > 0 for region in stats["regions"])


@pytest.mark.parametrize("function", ["steps", "corners", "sources"])
def test_a_fault_among_queued_kernels_is_loud(function):
    """In `steps` it comes to light in a later region, which could otherwise have fallen back."""
    _runtime.select_device("emulator")
    fail = _runtime.library()["polly_privateEmulatorFail"]
    with gpujit.load(offload(compile_c(SOURCE))) as library:
        fail(b"kernel:3")
        try:
            with pytest.raises(gpujit.Error, match=r"failed after writing.*injected fault"):
                library[function](5, N, *arrays())
        finally:
            fail(None)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the IR is for x86-64")
def test_code_of_the_first_release_still_runs_and_waits_for_each_region():
    _runtime.select_device("emulator")
    x = random_array(200_000)
    expected = x.copy()
    for _ in range(80):
        expected = 0.5 * expected + 1
    before = count("cuStreamSynchronize")
    with gpujit.load(RELEASED.read_text()) as library:
        _runtime.reset_stats()
        library.relax(80, x.size, x, 0)
    stats = gpujit.stats()
    assert np.array_equal(x, expected)
    assert 20 < stats["launches"] <= count("cuStreamSynchronize") - before
    assert stats["bytes_to_device"] == x.nbytes
