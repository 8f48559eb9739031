"""What a call on device arrays costs, and a Numba function beside the alternatives."""

from __future__ import annotations

import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gpujit
import passes
from gpujit import _runtime

_BLUR = Path(__file__).resolve().parents[3] / "examples/blur.ll"


def _seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _blur(out: Any, x: Any) -> None:
    for i in range(1, len(x) - 1):
        out[i] = (x[i - 1] + x[i] + x[i + 1]) * 0.25


def overhead() -> None:
    """Whole calls on 1,000 elements, so the launch and the wait for it are included."""
    import cupy
    import torch

    from gpujit.numba import njit

    library, blur = gpujit.load(passes.offload(_BLUR.read_text())), njit(_blur)
    signal = np.random.default_rng(1).random(1000)
    makers = {"CuPy": cupy.asarray, "PyTorch": lambda values: torch.asarray(values, device="cuda")}
    for name, make in makers.items():
        out, x = make(np.zeros(1000)), make(signal)
        calls = {
            "gpujit.load": lambda out=out, x=x: library.blur(1000, out, x),
            "gpujit.numba": lambda out=out, x=x: blur(out, x),
        }
        for route, call in calls.items():
            _runtime.reset_stats()
            microseconds, figures = 1e6 * _seconds(call, 2000), gpujit.stats()
            moved = figures["bytes_to_device"] + figures["bytes_to_host"]
            print(f"{route} on {name}: {microseconds:.1f} us a call, {moved} bytes moved")


def alternatives() -> None:
    """The function of examples/distances.py."""
    import cupy
    import numba

    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda still asks for this old name
    from numba import cuda

    example = runpy.run_path(str(_BLUR.with_name("distances.py")))["distances"]
    points = np.random.default_rng(1).random((4096, 128))
    ours, theirs = np.empty((2, len(points), len(points)))
    threaded = numba.njit(example.py_func, parallel=True)

    @cuda.jit  # type: ignore[untyped-decorator]
    def kernel(result: Any, points: Any) -> None:
        j, i = cuda.grid(2)
        if i < len(points) and j < len(points):
            total = 0.0
            for k in range(points.shape[1]):
                total += (points[i, k] - points[j, k]) ** 2
            result[i, j] = total

    def by_hand(result: Any, points: Any) -> None:
        kernel[(len(points) // 32, len(points) // 8), (32, 8)](result, points)
        cuda.synchronize()

    def by_hand_with_copies() -> None:
        result = cuda.device_array_like(theirs)
        by_hand(result, cuda.to_device(points))
        result.copy_to_host(theirs)

    resident = cupy.empty(ours.shape), cupy.asarray(points)
    calls: dict[str, Callable[[], object]] = {
        "gpujit.numba, NumPy arrays": lambda: example(ours, points),
        "gpujit.numba, CuPy arrays": lambda: example(*resident),
        f"njit(parallel=True), {numba.get_num_threads()} threads": lambda: threaded(theirs, points),
    }
    for name, call in calls.items():
        print(f"{name}: {1e3 * _seconds(call, 5):.2f} ms")
    print("same bits:", np.array_equal(ours, theirs) and np.array_equal(resident[0].get(), ours))
    print(f"numba-cuda, NumPy arrays: {1e3 * _seconds(by_hand_with_copies, 5):.2f} ms")
    print(f"numba-cuda, CuPy arrays: {1e3 * _seconds(lambda: by_hand(*resident), 5):.2f} ms")
