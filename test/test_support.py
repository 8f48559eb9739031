"""The tests' own tools notice what they are there to notice."""

import importlib.util
import os

import numpy as np
import pytest

from support import ROOT, check, compile_c, difference, ptx, random_array, run
from tools.dev import cache, frontend

STORE = "void store(double *x, long i, double value) { x[i] = value; }"


def stored(array, index, value):
    return run("emulator", compile_c(STORE), "store", array, index, value)


def test_the_sign_of_zero_counts_but_not_that_of_a_nan():
    array = np.ones(4)
    found = difference(stored(array, 2, 0.0), stored(array, 2, -0.0))
    assert found == "argument 1 differs in 1 of 4 cells; at [2] it has -0.0, not 0.0"
    assert difference(stored(array, 2, np.nan), stored(array, 2, -np.nan)) is None
    assert array.tolist() == [1, 1, 1, 1]


def test_a_store_beside_an_array_shows():
    array = np.ones(4)
    assert "outside" in difference(stored(array, 0, 1.0), stored(array, 4, 1.0))


def test_return_values_are_compared():
    ir = compile_c("double same(double x) { return x; }")
    assert difference(*(run("emulator", ir, "same", x) for x in (0.0, -0.0)))


def test_views_keep_their_overlap(managed):
    ir, cells = compile_c("void f(int *a, int *b) { a[3] = 7; }"), np.zeros(8, "int32")
    outcome = run("emulator", ir, "f", cells[:4], cells[3:], managed=managed)
    assert outcome.arguments[1].tolist() == [7, 0, 0, 0, 0]


def test_check_fails_without_a_launch():
    with pytest.raises(AssertionError, match="no kernel ran"):
        check("emulator", compile_c(STORE), "store", np.ones(4), 0, 1.0)


def test_check_fails_on_a_launch_that_should_not_be():
    ir = (ROOT / "examples/blur.ll").read_text()
    with pytest.raises(AssertionError, match="kernels ran"):
        check("emulator", ir, "blur", 50, np.ones(50), np.ones(50), on_cpu="overlap")


def test_random_arrays():
    array = random_array(1000, specials=0.2)
    assert array.tobytes() == random_array(1000, specials=0.2).tobytes()
    assert not np.array_equal(random_array(10), random_array(10, seed=1))
    assert np.isposinf(array).any()
    assert np.isneginf(array).any()
    assert np.signbit(array[array == 0]).any()
    assert random_array((30, 30), "int8").min() < 0


@pytest.mark.skipif(not frontend.clang(), reason="needs clang")
def test_the_cache_serves_a_machine_without_clang(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path)
    ir = frontend.compile_c(STORE)
    monkeypatch.setattr(frontend, "clang", lambda: None)
    assert frontend.compile_c(STORE) == ir
    with pytest.raises(frontend.NoClangError):
        frontend.compile_c(STORE, "-DOTHER")


@pytest.mark.skipif(not ptx.ptxas(), reason="needs ptxas")
def test_bad_ptx_is_refused():
    with pytest.raises(AssertionError, match="ptxas refuses"):
        ptx.assemble(".version 7.0\n.target sm_80\n.address_size 64\nnonsense;")


@pytest.mark.skipif(not os.environ.get("CI"), reason="only CI must have every tool")
def test_ci_skips_nothing_for_want_of_a_tool():
    assert frontend.clang()
    assert ptx.ptxas()
    assert importlib.util.find_spec("filecheck")
    assert importlib.util.find_spec("lit.main")
