"""The small loops that `calibrate-py` times. gpujit/runtime/core/costs.h defines each constant."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding

import gpujit
import passes
from gpujit import _runtime

_NEST = """
define void @{name}(i64 %m, i64 %n, ptr noalias %x, ptr noalias %y) #0 {{
entry:
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i1, %latch ]
  %row = mul nsw i64 %i, %n
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j1, %inner ]
  %ij = add nsw i64 %row, %j
  %column = mul nsw i64 %j, %m
  %ji = add nsw i64 %column, %i
  %from = getelementptr inbounds double, ptr %x, i64 %{source}
  %to = getelementptr inbounds double, ptr %y, i64 %{target}
  %a = load double, ptr %from
  %b = load double, ptr %to
  %c = {operation}
  store double %c, ptr %to
  %j1 = add nsw i64 %j, 1
  %more = icmp slt i64 %j1, %n
  br i1 %more, label %inner, label %latch
latch:
  %i1 = add nsw i64 %i, 1
  %again = icmp slt i64 %i1, %m
  br i1 %again, label %outer, label %exit
exit:
  ret void
}}
"""
_SUM = "fadd double %a, %b"
_OPERATIONS = 4
"""In each turn: two loads, the operation and the store."""
_DOUBLES = 256
"""Each turn of the loop that `_arithmetic` makes has so many operations."""
_LOOPS = {
    "cached": ("j", "j", _SUM),
    "divisions": ("j", "j", "fdiv double %b, %a"),
    "calls": ("j", "j", "call double @exp(double %a)"),
    "rows": ("ij", "i", _SUM),
    "columns": ("ji", "j", _SUM),
    "cells": ("ij", "ij", _SUM),
    "strands": ("ji", "i", _SUM),
}

_EMPTY_KERNEL = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }\n"
_START = """
import ctypes, sys
runtime = ctypes.CDLL(sys.argv[1])
if sys.argv[2]:
    size = ctypes.c_long(32 << 20)
    runtime.polly_allocateMemoryForDevice.restype = ctypes.c_void_p
    memory = ctypes.c_void_p(runtime.polly_allocateMemoryForDevice(size))
    runtime.polly_copyFromHostToDevice(bytes(size.value), memory, size)
    runtime.polly_freeDeviceMemory(memory)
"""


def _module(*names: str) -> str:
    features = binding.get_host_cpu_features().flatten()
    parts = [
        _NEST.format(name=name, source=source, target=target, operation=operation)
        for name, (source, target, operation) in _LOOPS.items()
        if name in names
    ]
    attributes = f'attributes #0 = {{ nounwind "target-features"="{features}" }}'
    return "\n".join([*parts, "declare double @exp(double)", attributes])


def _arithmetic() -> str:
    """A loop whose time goes into double-precision instructions, even on a card that has many."""
    leaves = _DOUBLES // 2
    steps = [f"%t{leaves + n} = fmul double %a, {n + 2}.0" for n in range(leaves)]
    steps += [f"%t{n} = fadd double %t{2 * n}, %t{2 * n + 1}" for n in range(leaves - 1, 0, -1)]
    steps.append("%c = fadd double %t1, %b")
    return _module("cells").replace(f"%c = {_SUM}", "\n  ".join(steps))


def _nanoseconds(action: Callable[[], object], repeats: int = 7) -> list[int]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter_ns()
        action()
        times.append(time.perf_counter_ns() - start)
    return times


def cpu_costs() -> dict[str, float]:
    """The least of several runs, since the model takes the CPU at its best."""
    with gpujit.load(_module(*_LOOPS)) as library:

        def turn(name: str, m: int, n: int) -> float:
            x, y = np.full(m * n, 1 + 2**-30), np.ones(m * n)
            return min(_nanoseconds(lambda: library[name](m, n, x, y))) / (m * n)

        # 64 KB of data: too much for the first level of cache.
        plain = turn("cached", 1000, 4096)

        def beyond(name: str, m: int, n: int) -> float:
            return max(turn(name, m, n) - plain, 0)

        return {
            "cpu_operation": plain / _OPERATIONS,
            "cpu_division": beyond("divisions", 1000, 4096),
            "cpu_call": beyond("calls", 200, 4096),
            "cpu_chained": turn("rows", 20, 10_000),
            "cpu_strided": beyond("columns", 1000, 1000),
            "cpu_byte": turn("cells", 1 << 12, 1 << 12) / 16,
        }


def _offloaded(ir: str) -> Any:
    options = passes.Options(min_compute=0, emulate=_runtime.device_name().startswith("emulator"))
    return gpujit.load(passes.offload(ir, options))


def _figures(function: Callable[..., object], m: int, n: int, repeats: int) -> dict[str, float]:
    """The median of each of the runtime's figures, with times in nanoseconds."""
    x, y = np.ones(m * n), np.ones(m * n)
    runs = []
    for _ in range(repeats):
        _runtime.reset_stats()
        function(m, n, x, y)
        runs.append(gpujit.stats())
        if not runs[-1]["regions_offloaded"]:
            reasons = [text for each in runs[-1]["regions"] for text in each["reasons"]]
            raise gpujit.DeviceError(f"a loop to be timed ran on the CPU: {'; '.join(reasons)}")
    names = [name for name in runs[0] if name.endswith("_ms") or name.startswith("bytes_")]
    return {
        name.removesuffix("_ms"): statistics.median(each[name] for each in runs)
        * (1e6 if name.endswith("_ms") else 1)
        for name in names
    }


def gpu_costs(side: int = 2048) -> dict[str, float]:
    """`side` is that of the largest square matrix."""
    _runtime.collect_times(True)
    with _offloaded(_module("cells")) as cells, _offloaded(_module("strands")) as strands:
        tiny, large = _figures(cells.cells, 1, 32, 101), _figures(cells.cells, side, side, 7)
        serial = _figures(strands.strands, 32, side * side // 32, 3)
    with _offloaded(_arithmetic()) as arithmetic:
        doubles = _figures(arithmetic.cells, side, side, 3)
    _runtime.collect_times(False)
    copies = 3  # both arrays go in, and one comes back
    return {
        "gpu_operation": large["device"] / (side * side * _OPERATIONS),
        "gpu_double": doubles["device"] / (side * side * _DOUBLES),
        "gpu_serial": serial["device"] / (side * side // 32 * (_OPERATIONS - 1)),
        "region": tiny["region"] - tiny["transfer"],
        "copy": tiny["transfer"] / copies,
        "byte": large["transfer"] / (large["bytes_to_device"] + large["bytes_to_host"]),
    }


def driver_costs() -> dict[str, float]:
    """The emulator cannot stand in for these."""
    return {"launch": _launch(), "kernels": _kernels()}


def _launch(count: int = 2000) -> float:
    ir = f"""
    declare ptr @polly_getKernel(ptr, ptr)
    declare void @polly_launchKernel(ptr, i32, i32, i32, i32, i32, ptr)
    declare void @polly_synchronizeDevice()
    declare void @polly_freeKernel(ptr)
    define void @launch(ptr %ptx, ptr %name) {{
    entry:
      %kernel = call ptr @polly_getKernel(ptr %ptx, ptr %name)
      br label %loop
    loop:
      %i = phi i32 [ 1, %entry ], [ %next, %loop ]
      call void @polly_launchKernel(ptr %kernel, i32 1, i32 1, i32 32, i32 1, i32 1, ptr null)
      %next = add i32 %i, 1
      %more = icmp slt i32 %i, {count}
      br i1 %more, label %loop, label %exit
    exit:
      call void @polly_synchronizeDevice()
      call void @polly_freeKernel(ptr %kernel)
      ret void
    }}"""
    ptx, name = (np.frombuffer(text + b"\0", "uint8").copy() for text in (_EMPTY_KERNEL, b"empty"))
    with gpujit.load(ir) as library:
        return statistics.median(_nanoseconds(lambda: library.launch(ptx, name), 5)) / count


def context_cost() -> float:
    """A whole process that makes one large copy, less one that makes none.

    It comes before this process opens the device, since a GPU that is in use starts faster.
    """

    def process(starts: str) -> float:
        library = _runtime.LIBRARY_DIR / "libGPURuntime.so"
        command = [sys.executable, "-S", "-c", _START, str(library), starts]
        run = partial(subprocess.run, command, stderr=subprocess.DEVNULL, check=False)
        return statistics.median(_nanoseconds(run, 3))

    return max(process("yes") - process(""), 0)


def _kernels() -> float:
    """A factor that no run has used before keeps the kernel out of the driver's cache."""
    factor = f"{1 + int.from_bytes(os.urandom(4)) / 2**32:.32f}"
    ir = _module("rows").replace(
        _SUM, f"call double @llvm.fmuladd.f64(double %a, double {factor}, double %b)"
    )
    with _offloaded(ir) as library:
        return _figures(library.rows, 256, 256, 1)["startup"]
