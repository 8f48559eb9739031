"""Generated code in a process that goes on: after any failure of the driver, and for many loads."""

import gc
import multiprocessing
import re
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gpujit
from gpujit import _runtime
from passes.ir import llvm
from support import ROOT, Outcome, assert_same, compile_c, offload, random_array, run
from support.memory import Snapshot
from tools.dev import native

CALLS = re.findall(r"X\((cu\w+),", (native.PACKAGE / "runtime/core/driver.h").read_text())

# Running any part twice would show. It has two kernels, an array written in part, and a result.
SOURCE = """long f(int n, double A[n][n], double *x, long *k) {
  long sum = 0;
  for (int i = 0; i < n; i++) x[i] = 2 * x[i] + 1;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < i; j++) A[i][j] += x[n - 1 - j];
  for (int i = 0; i < n; i++) sum += k[i]++;
  return sum;
}"""


def count(name):
    return _runtime.library().polly_privateEmulatorCount(name.encode())


def fail(faults):
    assert _runtime.library().polly_privateEmulatorFail(faults and faults.encode()) == 0


def fail_each_call(ir, managed):
    arguments = (20, random_array((20, 20)), random_array(20), np.arange(20))
    expected = run("emulator", ir, "f", *arguments)
    function = gpujit.load(offload(ir, managed_memory=managed)).f

    def attempt(fault):
        memory = Snapshot(arguments, gpujit.managed_empty if managed else np.empty)
        _runtime.reset_stats()
        fail(fault)
        try:
            value = function(*memory.arguments)
        except gpujit.DeviceError as error:
            cause = fault.partition(":")[0].replace("kernel", "LAUNCH_FAILED")
            return "error" if cause in str(error) else str(error)
        finally:
            fail(None)
        assert_same(expected, Outcome(value, memory.detach(), {}))
        return "cpu" if gpujit.stats()["regions_on_cpu"] else "device"

    before = {call: count(call) for call in (*CALLS, "kernel")}
    assert attempt(None) == "device"
    made = {call: count(call) - number for call, number in before.items()}
    endings = {attempt(f"{call}:{n + 1}") for call, number in made.items() for n in range(number)}
    return endings, attempt(None), gpujit.pool_status()["blocks"]


def test_a_failed_call_gives_the_right_result_or_an_exception_that_names_it(managed):
    """In a process of its own, since the emulator keeps what it was made to fail to free."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        outcome = pool.submit(fail_each_call, compile_c(SOURCE), managed).result()
    assert outcome == ({"device", "cpu", "error"}, "device", 0)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_a_thousand_loads_leave_nothing(device, monkeypatch):
    """To save time, nine in ten of them take the machine code of the one before."""
    result = offload((ROOT / "examples/blur.ll").read_text(), emulate=device == "emulator")
    compiled, emit = [], llvm.emit_object

    def emit_and_keep(*arguments):
        compiled[:] = [emit(*arguments)]
        return compiled[0]

    gc.collect()
    modules, blocks = count("live_modules"), gpujit.pool_status()["blocks"]
    _runtime.reset_stats()
    for cycle in range(1000):
        out = np.zeros(3)
        with monkeypatch.context() as patch:
            if cycle % 10:
                patch.setattr(llvm, "optimise", lambda *_: None)
                patch.setattr(llvm, "emit_object", lambda *_: compiled[0])
            else:
                patch.setattr(llvm, "emit_object", emit_and_keep)
            with gpujit.load(result) as library:
                library.blur(3, out, np.full(3, 1.0 * cycle))
        assert out[1] == cycle
        if cycle == 200:
            warm = resident_bytes()
    assert gpujit.stats()["launches"] == 1000
    assert (count("live_modules"), gpujit.pool_status()["blocks"]) == (modules, blocks)
    assert resident_bytes() - warm < 2 << 20


def test_loading_a_module_again_runs_no_pass(monkeypatch, tmp_path):
    """Each run would leak a pass builder's callbacks, which llvmlite never frees."""
    monkeypatch.setenv("POLLY_CACHE_DIR", str(tmp_path))
    result = offload((ROOT / "examples/blur.ll").read_text())
    for _ in range(2):
        with gpujit.load(result) as library:
            library.blur(3, out := np.zeros(3), np.ones(3))
        assert out[1] == 1
        monkeypatch.setattr(llvm, "pass_builder", None)
