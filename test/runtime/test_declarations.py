"""driver.h declares the driver's constants, symbols and signatures as NVIDIA does."""

import enum
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from cuda.bindings import driver

from tools.dev import native

HEADER = (native.PACKAGE / "runtime/core/driver.h").read_text().replace("\\\n", "")
CALLS = re.findall(r'X\((cu\w+), "(\w*)",\s+\(([^)]*)\)\)', HEADER)
CUDA_H = [
    *Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")).glob("include/cuda.h"),
    *Path(sysconfig.get_path("platlib")).glob("nvidia/*/include/cuda.h"),
]
# Enumerations that driver.h passes as int.
ENUMERATIONS = r"\b(CUdevice_attribute|CUfunction_attribute|CUjit_option|CUpointer_attribute)\b"


def test_constants_match_cuda_python():
    theirs = dict(vars(driver))
    for value in vars(driver).values():
        if isinstance(value, enum.EnumMeta) or hasattr(value, "__members__"):
            theirs |= value.__members__
    ours = {name: int(value) for name, value in re.findall(r"\b(CU\w+) = (\d+)", HEADER)}
    assert len(ours) > 30
    assert ours == {name: int(theirs[name]) for name in ours}


def test_cuda_python_has_every_call():
    assert len(CALLS) == HEADER.count("X(cu")
    assert [name for name, _, _ in CALLS if not hasattr(driver, name)] == []


@pytest.mark.skipif(not CUDA_H, reason="needs cuda.h")
def test_symbols_and_signatures_match_cuda_h():
    def compile_c(source, *flags):
        command = ["cc", "-xc", "-", *flags]
        return subprocess.run(command, input=source, capture_output=True, text=True, check=False)

    names = " ".join(name for name, _, _ in CALLS)
    expanded = compile_c(f'#include "{CUDA_H[0]}"\n@@ {names} @@ CUDA_VERSION', "-E", "-P").stdout
    declarations, symbols, version = expanded.split("@@")
    if int(version) < 12080:
        pytest.skip("cuda.h is older than CUDA 12.8")
    assert symbols.split() == [name + suffix for name, suffix, _ in CALLS]

    # Declaring a function again is an error unless the types agree.
    theirs = re.sub(rf"(?<=[(,] ){ENUMERATIONS}|(?<=\(){ENUMERATIONS}", "int", declarations)
    ours = "".join(f"CUresult {name}{suffix}({types});\n" for name, suffix, types in CALLS)
    done = compile_c(theirs + ours, "-fsyntax-only")
    assert done.returncode == 0, done.stderr
