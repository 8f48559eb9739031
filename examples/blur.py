"""Offloads the loop in blur.ll, runs it, and checks the result against NumPy.

It runs on the emulator, so it needs neither a GPU nor clang. POLLY_DEVICE=cuda runs it on a GPU.
"""

import os
import sys
from pathlib import Path

import numpy as np

import gpujit
import passes

device = os.environ.setdefault("POLLY_DEVICE", "emulator")

ir = Path(__file__).with_suffix(".ll").read_text()
result = passes.offload(ir, passes.Options(min_compute=0, emulate=True))
for remark in result.remarks:
    print(f"{remark.function}: {remark.message}")

signal = np.random.default_rng(1).random(10_000)
blurred = np.zeros_like(signal)
with gpujit.load(result) as library:
    library.blur(signal.size, blurred, signal)

same = np.array_equal(blurred[1:-1], (signal[:-2] + signal[1:-1] + signal[2:]) / 3)
print(f"result: {'same bits as NumPy' if same else 'WRONG'}")
print(f"launches: {gpujit.stats()['launches']} ({device})")
sys.exit(0 if same else 1)
