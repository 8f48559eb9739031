"""C++, Fortran and Rust. One test for each, since its programs are compiled together."""

import re


def assert_all_offloaded(comparison, count):
    plain, offloaded = comparison.plain, comparison.offloaded
    assert len(plain.digests) == count
    assert offloaded.digests == plain.digests
    assert offloaded.status == plain.status
    return [name for name, launches in offloaded.launches.items() if not launches]


def test_cpp(compare):
    comparison = compare("cpp")
    # That call's `at()` throws halfway, so it runs on the CPU.
    assert assert_all_offloaded(comparison, 20) == ["out_of_bounds"]
    assert (comparison.offloaded.status, comparison.offloaded.errors) == (0, "")
    # Of these two, only the inner loops have kernels.
    diffuse, add_rows = comparison.remarks
    assert re.search("loops.cpp .*diffuse.*depends on data read from 'u'", diffuse)
    assert re.search(r"loops.cpp .*add_rows.*depends on data read from '\*a'", add_rows)


def test_fortran(compare):
    comparison = compare("fortran")
    assert assert_all_offloaded(comparison, 20) == []
    assert (comparison.offloaded.status, comparison.offloaded.errors) == (0, "")
    assert [each for each in comparison.remarks if "loops.f90" in each] == []


def test_rust(compare):
    comparison = compare("rust")
    assert assert_all_offloaded(comparison, 19) == []
    assert [each for each in comparison.remarks if "loops" in each] == []
    panic = "loops.rs:63:9:\nindex out of bounds: the len is 100 but the index is 100"
    assert panic in comparison.plain.errors
    assert panic in comparison.offloaded.errors
