"""Has NVIDIA's assembler check the PTX of every compilation in the tests."""

import functools
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import passes
from tools.dev import cache

_OLDEST_TARGET = 75  # CUDA 13 assembles older PTX, but only for this architecture and later


@functools.cache
def ptxas():
    """The path of ptxas: on `PATH`, or in NVIDIA's wheel. None if it is in neither."""
    in_wheel = sorted(Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/ptxas"))
    return shutil.which("ptxas") or (str(in_wheel[-1]) if in_wheel else None)


def assemble(ptx):
    """Asserts that ptxas accepts `ptx`. What it has accepted once is remembered."""
    entry = cache.entry("ptxas", ptx)
    if ptxas() is None or entry.exists():
        return
    target = re.search(r"^\.target sm_(\d+)(\w*)", ptx, re.MULTILINE)
    assert target, f"the PTX names no target:\n{ptx}"
    architecture = f"sm_{max(int(target[1]), _OLDEST_TARGET)}{target[2]}"
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [ptxas(), f"-arch={architecture}", file.name, "-o", os.devnull]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"ptxas refuses a kernel:\n{done.stderr}"
    cache.write(entry, "")


def assemble_every_compilation():
    """From now on, each `passes.Result` made in this process has its kernels assembled."""
    initialise = passes.Result.__init__

    @functools.wraps(initialise)
    def checked(self, **fields):
        initialise(self, **fields)
        for kernel in self.kernels:
            for ptx in kernel.variants.values():
                assemble(ptx)

    passes.Result.__init__ = checked
