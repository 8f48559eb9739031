"""NumPy-style code under `gpujit.numba`, and the module as a stand-in for `numba`."""

import copy
import itertools
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

import gpujit
import gpujit.numba as nb
import passes
from gpujit import _runtime
from support.foreign import ByInterface

PROGRAMS = runpy.run_path(str(Path(__file__).parent / "programs/array_style.py"), run_name="styles")
OPTIONS = passes.Options(min_compute=0, emulate=True, verify=True)
SIDE = 36
GRID_BYTES = SIDE * SIDE * 8


def grids(shape=(SIDE, SIDE)):
    return [np.random.default_rng(seed).integers(-5, 6, shape).astype(float) for seed in (1, 2)]


def counted(function, *arguments):
    _runtime.reset_stats()
    return function(*arguments), gpujit.stats()


def as_in_numpy(function, *arguments, reference=None):
    """Returns the statistics of a call, which has given NumPy's results and freed all it made."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    function.compile(tuple(map(numba.typeof, arguments)))
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    result, stats = counted(function, *ours)
    np.testing.assert_equal((result, *ours), ((reference or function.py_func)(*theirs), *theirs))
    del result
    after = rtsys.get_allocation_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free
    return stats


def misses(function):
    return [each.message for each in function.remarks if not each.offloaded]


def test_the_module_has_all_of_numba_s_names():
    assert set(dir(nb)) >= set(numba.__all__) == set(nb.__all__)
    assert (nb.prange, nb.float64, nb.stencil) == (numba.prange, numba.float64, numba.stencil)
    assert nb.jit(nopython=True)(lambda: 3)() == nb.jit("i8()")(lambda: 3)() == 3
    assert nb.jit(forceobj=True)(lambda x: str(x))(Path("a")) == "a"  # noqa: PLW0108
    with pytest.warns(RuntimeWarning, match="nopython is set for njit and is ignored"):
        nb.njit(nopython=True)
    with pytest.raises(ValueError, match="Only one of"):
        nb.jit(nopython=True, forceobj=True)
    with pytest.raises(TypeError, match="already jitted"):
        nb.jit(numba.jit(lambda: 0))


@pytest.mark.parametrize(
    "name",
    [
        *("triangles", "shifted", "row_statistics", "along_axes", "of_everything"),
        *("choices", "new_arrays", "masks", "complex_squares"),
    ],
)
def test_array_operations_are_offloaded(device, name):
    function = nb.njit(PROGRAMS[name], options=OPTIONS)
    stats = as_in_numpy(function, *grids())
    assert not misses(function)
    assert stats["launches"] > 0
    assert stats["regions_on_cpu"] == 0


@pytest.mark.parametrize("name", ["relax", "with_temporaries", "swapped", "helper"])
def test_a_time_loop_moves_nothing_in_its_steps(device, name):
    helper = PROGRAMS["_doubled"]
    source = PROGRAMS.get(name) or PROGRAMS["through"](numba.njit(helper))
    reference = PROGRAMS.get(name) or PROGRAMS["through"](helper)
    function = nb.njit(source, options=OPTIONS)
    short, long = (as_in_numpy(function, n, *grids(), reference=reference) for n in (2, 6))
    assert short["launches"] > 0
    assert name in ("swapped", "helper") or long["regions_offloaded"] == 1
    for direction in ("bytes_to_device", "bytes_to_host"):
        assert 0 < short[direction] == long[direction] <= 2 * GRID_BYTES


def test_temporaries_are_fused_away(device):
    @nb.njit(options=OPTIONS)
    def chain(a):
        t = a + 1.0
        u = np.where(t > 2, 1.0, -1.0)
        return u * a

    stats = as_in_numpy(chain, grids()[0])
    assert [stats[each] for each in ("launches", "bytes_to_host")] == [1, GRID_BYTES]


def test_overlapping_and_broadcast_operands(device):
    @nb.njit(options=OPTIONS)
    def update(a, b):
        for _ in range(2):
            a[:] = b + 1

    base = grids()[0]
    assert as_in_numpy(update, *grids())["regions_on_cpu"] == 0
    assert as_in_numpy(update, base, base[:1].copy())["launches"] > 0
    ours, theirs = base.copy(), base.copy()
    update(ours[1:], ours[:-1])
    update.py_func(theirs[1:], theirs[:-1])
    np.testing.assert_equal(ours, theirs)


def test_slices_of_any_bounds(device):
    @nb.njit(options=OPTIONS)
    def parts(a, j, k, out):
        for row in range(2):
            out[row, : len(a[j:k])] += a[j:k]
        return a[j:k], a[-j:], a[k::-2], a[1:-k:3], a[:j:-1], a[-2:1], a[j + 1 : -1]

    launches = 0
    for length, j, k in itertools.product((0, 1, 5), *[(-7, -2, 0, 1, 4, 5, 7)] * 2):
        launches += as_in_numpy(parts, np.arange(1.0, length + 1), j, k, np.zeros((2, 5)))[
            "launches"
        ]
    assert launches > 0


def test_extremes_of_nans_zeros_and_infinities(device):
    extremes = nb.njit(lambda x: (x.min(), x.argmax()), options=OPTIONS)
    for special in ([np.nan, np.nan], [np.inf, -np.inf], [5, -5]):
        x = grids(100)[0]
        x[[40, 70]] = special
        assert as_in_numpy(extremes, x)["launches"] > 0
    assert as_in_numpy(extremes, np.full(50, np.inf))["launches"] > 0
    greatest = nb.njit(lambda x: x.max(), options=OPTIONS, fastmath={"contract"})
    assert as_in_numpy(greatest, np.full(50, -np.inf))["launches"] > 0
    assert np.signbit(extremes(np.array([-0.0, 0.0] * 30))[0])


def test_sums_have_numba_s_order(device):
    def sums(a):
        return (a.T * 2).mean(), a[::2].sum()

    a = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    stats = as_in_numpy(nb.njit(sums, options=OPTIONS), a, reference=numba.njit(sums))
    assert stats["launches"] > 0


def _mistaken(kind, a, b):
    if kind == 0:
        a[1:] = b
    elif kind == 1:
        a[0, 0] = (a + b[1:])[0, 0]
    elif kind == 2:
        a[0, 0] = a.reshape((5, -1))[0, 0]
    elif kind == 3:
        a[0, 0] = np.zeros(len(a) - 100)[0]
    elif kind == 4:
        a[0, 0] = a[:0].max()
    elif kind == 5:
        a[0, 0] = np.ones((len(a) << 40, 1 << 40))[0, 0]
    elif kind == 6:
        a[0, 0] = np.where(a > 0, a, b[1:])[0, 0]
    else:
        a[0, 0] = (a @ b[1:])[0, 0]


def test_errors_are_numba_s():
    ours, theirs = nb.njit(_mistaken, fastmath=True), numba.njit(_mistaken, fastmath=True)
    for kind in range(8):
        raised = []
        for function in (ours, theirs):
            with pytest.raises(ValueError, match=r"\w") as error:
                function(kind, *grids())
            raised.append((type(error.value), str(error.value).partition(", line ")[0]))
        assert raised[0] == raised[1]


def test_products_are_kernels_if_they_may_be_reordered(device):
    function = nb.njit(PROGRAMS["products"], options=OPTIONS, fastmath=True)
    assert as_in_numpy(function, *grids())["launches"] >= 4
    assert not misses(function)
    _runtime.select_device("cpu")
    for side in (5, 80):  # The larger goes to BLAS.
        assert as_in_numpy(function, *grids((side, side)))["launches"] == 0


def test_other_products_stay_with_blas(device):
    function = nb.njit(lambda a, b: a @ b, options=OPTIONS)
    assert as_in_numpy(function, *grids())["launches"] == 0
    (remark,) = function.remarks
    assert "fastmath=True" in remark.message
    assert remark.location.line == function.py_func.__code__.co_firstlineno


def test_parallel_loops_are_offloaded_and_keep_their_threads(device):
    @nb.njit(options=OPTIONS, parallel=True)
    def norms(a, b):
        total = 0.0
        for i in nb.prange(len(a)):
            for j in range(a.shape[1]):
                b[i, j] += a[i, j]
            total += np.max(a[i] * 2 - a[0])
        return total, a * b

    stats = as_in_numpy(norms, *grids())
    assert (stats["regions_offloaded"], stats["regions_on_cpu"]) == (2, 0)
    assert "numba_parallel_for" in norms.inspect_llvm(norms.signatures[0])
    _runtime.select_device("cpu")
    assert as_in_numpy(norms, *grids())["launches"] == 0


def test_a_fault_of_ours_leaves_the_arrays_to_numba(monkeypatch):
    monkeypatch.setattr("gpujit._numba.arrays.storage.Storage.counted", None)
    function = nb.njit(lambda a: a + 1)
    as_in_numpy(function, np.ones(3))
    assert "InternalError" in [each.name for each in function.remarks]
    with pytest.raises(TypeError, match="not callable"):
        nb.njit(function.py_func, options=OPTIONS)(np.ones(3))


def test_a_loop_that_may_raise_is_offloaded(device):
    @nb.njit(options=OPTIONS)
    def halved(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if a[i, j] > 100:
                    raise OverflowError("too large")
                a[i, j] /= 2

    a = grids()[0]
    assert as_in_numpy(halved, a)["regions_offloaded"] == 1
    a[7, 7] = 101
    ours, theirs = a.copy(), a.copy()
    for function, array in ((halved, ours), (halved.py_func, theirs)):
        with pytest.raises(OverflowError, match="too large"):
            function(array)
    np.testing.assert_equal(ours, theirs)


def test_recursive_helpers():
    @numba.njit
    def halves(x):
        return x[0] if len(x) == 1 else halves(x[: len(x) // 2]) + halves(x[len(x) // 2 :])

    assert nb.njit(lambda x: halves(x * 2))(np.arange(9.0)) == 72


def test_results_stay_on_the_device(device):
    @nb.njit(options=OPTIONS, device_results=True)
    def step(a, b):
        t = a * 2
        b[1:] = t[1:] - t[:-1]
        return (t + b).T, t[2:]

    @nb.njit(options=OPTIONS)
    def fetched(x):
        return x.copy()

    a, b = grids()
    results, stats = counted(step, ByInterface(a), ByInterface(b))
    assert stats["launches"] == 3
    expected = step.py_func(a, b)
    assert [each.shape for each in results] == [each.shape for each in expected]
    np.testing.assert_equal(list(map(fetched, results)), expected)
    assert (stats["bytes_to_device"], stats["bytes_to_host"]) == (0, 0)
