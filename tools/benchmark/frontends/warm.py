"""How long a process takes from its imports to the end of its first call, cold and warm."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SCRIPT = """
import time, numpy, gpujit, passes
{imports}
start = time.perf_counter()
{function}(8, *numpy.ones((3, 8, 8)))
print(f"{{time.perf_counter() - start:.2f}} s", end=" ")
"""
_NUMBA = "from gpujit.numba import njit; from tools.benchmark.frontends.loops import product"
_WAYS = {
    "gpujit.offload and gpujit.load": (
        "",
        "gpujit.load(gpujit.offload(open('{}').read())).product",
    ),
    "gpujit.numba": (_NUMBA, "njit(product)"),
    "gpujit.numba, cache=True": (_NUMBA, "njit(product, cache=True)"),
    "numba.njit, cache=True": (f"import numba; {_NUMBA}", "numba.njit(product, cache=True)"),
}


def measure(ir: Path) -> None:
    """The call is of the product, at a size that stays on the CPU."""
    for name, (imports, function) in _WAYS.items():
        script = _SCRIPT.format(imports=imports, function=function.format(ir))
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | {"POLLY_CACHE_DIR": folder, "NUMBA_CACHE_DIR": folder}
            del variables["POLLY_DEVICE"]
            command = [sys.executable, "-c", script]
            cold, warm = (subprocess.check_output(command, env=variables, text=True) for _ in "12")
        print(f"{name}: cold {cold}warm {warm}")
