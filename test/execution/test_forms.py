"""Ordinary C is offloaded whole, however the front end was asked to prepare it.

Each function in forms/ is a test. Its parameters' names say what it is called with.
"""

import functools
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

import passes
from passes import pipeline
from support import assert_same, check, compile_c, offload, random_array, run

SIGNATURE = re.compile(r"(?:void|int|double) (\w+)\((.*?)\) \{")
SCALAR = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops"
FRONT_ENDS = {
    "22-O2": f"clang-22 -O2 {SCALAR}",
    "14-O2": f"clang-14 -O2 {SCALAR}",
    "22-O1": f"clang-22 -O1 {SCALAR}",
    "22-O0": "clang-22 -O0",
    "14-O0": "clang-14 -O0",
}
ARRAYS = {"a": "f8", "b": "f8", "c": "f8", "f": "f4", "p": "i4", "q": "i4", "u": "u1"}
HELPERS = ("dot", "escape")
"""Their own loops are sequential."""
array = functools.cache(random_array)


def read_forms():
    """Each form's source, with the declarations before it, and the names of its parameters."""
    for path in sorted((Path(__file__).parent / "forms").glob("*.c")):
        shared, own = [], []
        for paragraph in path.read_text().split("\n\n"):
            if signature := SIGNATURE.match(paragraph):
                parameters = re.findall(r"(\w+)(?:\[\w+\])*(?:,|$)", signature[2])
                yield signature[1], ("\n".join([*shared, *own, paragraph]), parameters)
                own = []
            else:
                (own if "noinline" in paragraph else shared).append(paragraph)


FORMS = dict(read_forms())


def arguments(form, n, m, k):
    scalars = {"n": n, "m": m, "k": k, "x": 0.3}
    return [
        scalars[name] if name in scalars else array(4096, ARRAYS[name], seed=ord(name))
        for name in FORMS[form][1]
    ]


def compile_with(command, source):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    words = [*command.split(), "-S", "-emit-llvm", "-o", "-", "-x", "c", "-"]
    return subprocess.run(words, input=source, capture_output=True, text=True, check=True).stdout


def check_form(device, ir, form):
    result = offload(ir, emulate=device == "emulator")
    misses = [
        each for each in result.remarks if not each.offloaded and each.function not in HELPERS
    ]
    assert misses == []
    check(device, ir, form, *arguments(form, 37, 19, 3))
    for sizes in ((0, 0, 0), (1, 1, 1), (5, 0, 2), (4, 7, 0)):
        given = arguments(form, *sizes)
        assert_same(run(device, ir, form, *given), run(device, result.ir, form, *given))


@pytest.mark.parametrize("form", FORMS)
def test_form(device, form):
    check_form(device, compile_c(FORMS[form][0]), form)


def front_end_of(form):
    """One each, which stays the same when forms are added."""
    return list(FRONT_ENDS)[zlib.crc32(form.encode()) % len(FRONT_ENDS)]


@pytest.mark.parametrize(("form", "front_end"), [(each, front_end_of(each)) for each in FORMS])
def test_form_from_another_front_end(form, front_end):
    check_form("emulator", compile_with(FRONT_ENDS[front_end], FORMS[form][0]), form)


def statements(ir):
    dump = pipeline.run(ir, passes.Options(), ["scops"])._stages["scops"]
    return re.findall(r"S\d+\(.*", dump)


@pytest.mark.parametrize("form", ["product_restrict", "stencil_line", "product", "band"])
def test_optimisation_leaves_the_statements_as_they_were(form):
    source = FORMS[form][0]
    expected = statements(compile_c(source))
    optimised = compile_with(FRONT_ENDS["22-O2"] + " -fno-discard-value-names", source)
    assert len(expected) == 1
    assert [re.sub(r"m_\w+", "", each) for each in statements(optimised)] == [
        re.sub(r"m_\w+", "", each) for each in expected
    ]
