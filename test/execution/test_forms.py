"""Ordinary C is offloaded whole, however the front end was asked to prepare it.

Each function in forms/ is a test. Its parameters' names say what it is called with.
"""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import assert_same, check, compile_c, offload, random_array, run

FOLDER = Path(__file__).parent / "forms"
SIGNATURE = re.compile(r"^(?:void|int|double) (\w+)\((.*)\) \{", re.MULTILINE)
FORMS = {
    name: (path, re.findall(r"(\w+)(?:\[\w+\])*(?:,|$)", parameters))
    for path in sorted(FOLDER.glob("*.c"))
    for name, parameters in SIGNATURE.findall(path.read_text())
}
SCALAR = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops"
FRONT_ENDS = {
    "22-O2": f"clang-22 -O2 {SCALAR}",
    "22-O0": "clang-22 -O0",
    "14-O2": f"clang-14 -O2 {SCALAR}",
    "22-O1": f"clang-22 -O1 {SCALAR}",
    "14-O0": "clang-14 -O0",
}
ARRAYS = {"a": "f8", "b": "f8", "c": "f8", "f": "f4", "p": "i4", "q": "i4", "u": "u1"}
array = functools.cache(random_array)


def arguments(form, n, m, k):
    scalars = {"n": n, "m": m, "k": k, "x": 0.3}
    return [
        scalars[name] if name in scalars else array(4096, ARRAYS[name], seed=ord(name))
        for name in FORMS[form][1]
    ]


@functools.cache
def compile_with(command, path):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    words = [*command.split(), "-S", "-emit-llvm", "-o", "-", path]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def check_form(device, ir, form):
    result = offload(ir, emulate=device == "emulator")
    assert [r.message for r in result.remarks if r.function == form and not r.offloaded] == []
    check(device, ir, form, *arguments(form, 37, 19, 3))
    for sizes in ((0, 0, 0), (1, 1, 1), (5, 0, 2), (4, 7, 0)):
        given = arguments(form, *sizes)
        assert_same(run(device, ir, form, *given), run(device, result.ir, form, *given))


@pytest.mark.parametrize("form", FORMS)
def test_form(device, form):
    check_form(device, compile_c(FORMS[form][0]), form)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_form_from_other_front_ends(front_end, form):
    check_form("emulator", compile_with(FRONT_ENDS[front_end], FORMS[form][0]), form)
