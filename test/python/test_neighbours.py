"""The runtime in one process with CuPy and PyTorch, whichever of the three starts first."""

import importlib.util

import pytest

from support import ROOT, command, offload

BLUR = (ROOT / "examples/blur.ll").read_text()

PROGRAM = """
import sys, threading
import numpy as np
import gpujit

copying, in_place = map(gpujit.load, sys.stdin.read().split("\\0"))
N = 1 << 19
SOURCE = np.arange(N) * 3.0
EXPECTED = np.concatenate([[0], SOURCE[1:-1], [0]])

def ours():
    out = np.zeros(N)
    copying.blur(N, out, SOURCE)
    return out

def cupy():
    import cupy
    out, source = cupy.zeros(N), cupy.asarray(SOURCE)
    in_place.blur(N, out.data.ptr, source.data.ptr)
    return (out + 0).get()

def torch():
    import torch
    out, source = torch.zeros(N, dtype=torch.float64, device="cuda"), torch.tensor(SOURCE).cuda()
    in_place.blur(N, out.data_ptr(), source.data_ptr())
    return (out + 0).cpu().numpy()

def take_turns():
    for name in sys.argv[1:]:
        print(np.array_equal(globals()[name](), EXPECTED))

take_turns()
gpujit.trim_pools()
thread = threading.Thread(target=take_turns)
thread.start()
thread.join()
print(gpujit.stats()["regions_offloaded"], gpujit.stats()["regions_on_cpu"])
"""


@pytest.mark.gpu
@pytest.mark.parametrize("order", ["ours cupy torch", "cupy ours torch", "torch ours cupy"])
def test_they_share_a_context_and_its_arrays(order):
    if not all(map(importlib.util.find_spec, ("cupy", "torch"))):
        pytest.skip("needs CuPy and PyTorch")
    modules = "\0".join(offload(BLUR, managed_memory=managed).ir for managed in (False, True))
    done = command("python", "-c", PROGRAM, *order.split(), stdin=modules, POLLY_DEVICE="cuda")
    assert done.stdout.split() == [*["True"] * 6, "6", "0"]
