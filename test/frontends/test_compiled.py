"""C++, Fortran and Rust. One test for each, since its programs are compiled together."""

import os
import re

import pytest

import passes
from passes.ir.canonicalise.normalise import SKIP
from passes.ir.module import Module
from passes.ir.read.demangle import demangled
from tools.benchmark.frontends import languages


def assert_same_results(comparison, count):
    """Gives the programs that launched nothing."""
    plain, offloaded = comparison.plain, comparison.offloaded
    assert len(plain.digests) == count
    assert offloaded.digests == plain.digests
    assert offloaded.status == plain.status
    return [name for name, launches in offloaded.launches.items() if not launches]


def test_cpp(compare):
    comparison = compare("cpp")
    # That call's `at()` throws halfway, so it runs on the CPU.
    assert assert_same_results(comparison, 20) == ["out_of_bounds"]
    assert (comparison.offloaded.status, comparison.offloaded.errors) == (0, "")
    # Only its inner loops have kernels.
    (diffuse,) = comparison.remarks
    assert re.search("loops.cpp .*diffuse.*depends on data read from 'u'", diffuse)


def test_fortran(compare):
    comparison = compare("fortran")
    assert assert_same_results(comparison, 23) == ["absent"]
    assert (comparison.offloaded.status, comparison.offloaded.errors) == (0, "")
    assert [each for each in comparison.remarks if "loops.f90" in each] == []


def test_rust(compare):
    comparison = compare("rust")
    assert assert_same_results(comparison, 23) == ["resumed"]
    assert all("resumed" in each for each in comparison.remarks if "loops" in each)
    panic = "loops.rs:63:9:\nindex out of bounds: the len is 100 but the index is 100"
    assert panic in comparison.plain.errors
    assert panic in comparison.offloaded.errors


def test_fused_products_reach_the_tensor_cores(tmp_path):
    try:
        languages.prepare(tmp_path)
    except FileNotFoundError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"needs {error.filename}")
    for language in ("C++", "Fortran", "Rust"):
        module = Module((tmp_path / f"{language}-fused.ll").read_text())
        for each in module.functions.values():
            if not re.search("product|multiply", each.name):
                module.set_attributes(each, f"{module.attributes(each.header)} {SKIP}")
        kernels = passes.offload(str(module), passes.Options(cuda_version="sm_90")).kernels
        assert any("mma.sync" in kernel.ptx for kernel in kernels)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Znwm", "operator new(unsigned long)"),
        ("_Zbroken", "_Zbroken"),
        ("_QMloopsPred_sweep", "red_sweep"),
        ("_RNvNtNtCsjrHSEGnQ3l9_3std2io5stdio6__print", "std::io::stdio::_print"),
        ("_ZN5alloc15RawVec$LT$T$GT$4grow17h4273070832867100E", "alloc::RawVec<T>::grow"),
    ],
)
def test_remarks_spell_a_callee_as_its_language_does(symbol, name):
    assert demangled(symbol) == name
