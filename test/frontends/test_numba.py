"""`gpujit.numba.njit`."""

import copy
import io
import pickle
import runpy
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite import binding

import gpujit
import passes
from gpujit import _runtime
from gpujit.numba import njit
from support import command, random_array
from support.foreign import ByDLPack, ByInterface

PROGRAMS = Path(__file__).parent / "programs"
LOOPS = runpy.run_path(str(PROGRAMS / "loops.py"), run_name="loops")
ARGUMENTS = runpy.run_path(str(PROGRAMS / "calls.py"))["arguments"]()
OPTIONS = passes.Options(min_compute=0, emulate=True, verify=True)
MISSES = {"transpose": "nested range loops"}


def launching(function, *arguments):
    _runtime.reset_stats()
    return function(*arguments), gpujit.stats()["launches"]


def assert_as_in_python(function, make_arguments):
    """Gives the launches. The interpreter does these programs' arithmetic as Numba does."""
    ours, theirs = make_arguments(), make_arguments()
    result, launches = launching(function, *ours)
    np.testing.assert_equal((result, *ours), (function.py_func(*theirs), *theirs))
    return launches


@pytest.mark.parametrize("name", ARGUMENTS)
def test_programs_give_what_numba_gives(device, name):
    function = njit(LOOPS[name], options=OPTIONS)
    ours, theirs = copy.deepcopy(ARGUMENTS[name]), copy.deepcopy(ARGUMENTS[name])
    result, launches = launching(function, *ours)
    np.testing.assert_equal((result, *ours), (numba.njit(LOOPS[name])(*theirs), *theirs))
    misses = [each for each in function.remarks if not each.offloaded]
    if name in MISSES:
        assert MISSES[name] in misses[0].message
    else:
        assert launches > 0
        assert not misses


def test_fortran_ordered_sliced_and_overlapping_arrays(device):
    stencil = njit(LOOPS["stencil"], options=OPTIONS)

    def views(b, a):
        def make():
            first, second = random_array((40, 50)), random_array((40, 50))
            return b(first, second), a(first, second)

        return make

    assert assert_as_in_python(stencil, views(lambda x, _: x.T, lambda _, y: y.T)) == 1
    assert assert_as_in_python(stencil, views(lambda x, _: x[::2, ::-1], lambda _, y: y[5:25])) == 1
    assert assert_as_in_python(stencil, views(lambda x, _: x[:20, ::-1], lambda x, _: x[1:21])) == 0


def test_negative_indices_count_from_the_end(device):
    @njit(options=OPTIONS)
    def shifted(out, x, start):
        for i in range(start, start + len(out)):
            out[i - start] = x[i] + x[-1]

    for start in (0, -30, -100):
        assert assert_as_in_python(shifted, lambda s=start: (np.zeros(100), random_array(100), s))


def test_flat_subscripts_lookups_and_scalar_ufuncs(device):
    @njit(options=OPTIONS)
    def look_up(out, rows, columns, table, keys, start):
        for i in range(rows):
            for j in range(columns):
                out[start + i * columns + j] = np.sqrt(table[keys[i, j]])

    keys = np.arange(-50, 70).reshape(10, 12)
    for start, launches in ((3, 1), (-60, 0)):
        arguments = (np.zeros(130), 10, 12, np.arange(70.0), keys, start)
        assert assert_as_in_python(look_up, lambda a=arguments: copy.deepcopy(a)) == launches


def test_an_array_expression_broadcasts(device):
    @njit(options=OPTIONS)
    def affine(a, b):
        return 2 * a + b

    for shape in ((20, 30), (1, 30), (20, 1)):
        assert assert_as_in_python(
            affine, lambda s=shape: (random_array((20, 30)), random_array(s))
        )


def test_errors_are_raised_after_the_same_work(device):
    @njit(options=OPTIONS, boundscheck=True)
    def divide(out, x, pole):
        for i in range(len(out)):
            out[i] = x[i] // (i - pole)

    x, out = np.arange(1000, 1100), np.zeros(100, int)
    assert assert_as_in_python(divide, lambda: (out.copy(), x, 200)) > 0
    with pytest.raises(ZeroDivisionError):
        divide(out, x, 50)
    assert np.count_nonzero(out) == 50
    with pytest.raises(IndexError):
        divide(out, x[:70], 200)
    assert np.count_nonzero(out) == 70


def test_a_division_by_data_raises_where_numba_does(device):
    out, ones, divisors = np.zeros(300), np.ones(300), np.arange(300.0) - 120
    with pytest.raises(ZeroDivisionError):
        launching(njit(LOOPS["ratios"], options=OPTIONS), out, ones, divisors)
    assert gpujit.stats()["launches"] > 0
    assert np.array_equal(out, np.concatenate([1 / divisors[:120], np.zeros(180)]))


def test_a_division_by_data_is_offloaded_in_numpy_s_error_model(device):
    ratios = njit(LOOPS["ratios"], options=OPTIONS, error_model="numpy")
    assert assert_as_in_python(ratios, lambda: copy.deepcopy(ARGUMENTS["ratios"])) == 1


def test_helpers_are_inlined_and_plain_numba_can_call_ours(device):
    @numba.njit
    def square(x):
        return x * x

    @njit(options=OPTIONS)
    def norm(a, i):
        total = 0.0
        for j in range(a.shape[1]):
            total += square(a[i, j])
        return total

    @njit("void(f8[::1], f8[:, ::1])", options=OPTIONS)
    def norms(out, a):
        for i in range(len(out)):
            out[i] = norm(a, i)

    assert assert_as_in_python(norms, lambda: (np.zeros(50), random_array((50, 9)))) > 0
    caller = numba.njit(lambda out, a: norms(out, a))  # noqa: PLW0108
    assert launching(caller, np.zeros(50), random_array((50, 9)))[1] > 0
    assert "polly" not in square.inspect_llvm(square.signatures[0])


def test_references_to_arguments_stay_balanced(device):
    @njit(options=OPTIONS)
    def keep(a, b):
        for i in range(len(a)):
            a[i] = b[i]
        return [a[1:]]

    a, b = np.zeros(100), np.ones(100)
    keep(a, b)
    before = sys.getrefcount(a), sys.getrefcount(b)
    (view,) = keep(a, b)
    assert (sys.getrefcount(a), sys.getrefcount(b)) == (before[0] + 1, before[1])
    del view
    assert (sys.getrefcount(a), sys.getrefcount(b)) == before


def test_a_product_that_may_fuse_reaches_the_tensor_cores():
    options = passes.Options(cuda_version="sm_90")
    product = njit(LOOPS["product"], options=options, fastmath={"contract"})
    product.compile("void(f8[:, ::1], f8[:, ::1], f8[:, ::1])")
    has_fma = binding.get_host_cpu_features().get("fma", True)
    assert ("mma.sync" in product.inspect_llvm(product.signatures[0])) == has_fma


def test_remarks_name_the_source_line():
    axpy, text = njit(LOOPS["axpy"], options=OPTIONS), io.StringIO()
    axpy(*copy.deepcopy(ARGUMENTS["axpy"]))
    axpy.print_remarks(text)
    line = axpy.py_func.__code__.co_firstlineno + 1
    assert text.getvalue().startswith(f"{PROGRAMS / 'loops.py'}:{line}: loop offloaded")


def test_device_arrays_are_used_in_place(device):
    row_sums, axpy = (njit(LOOPS[name], options=OPTIONS) for name in ("row_sums", "axpy"))
    a, x = random_array((30, 20)), random_array(30)
    y, on_device = ByDLPack(x), ByInterface(x)
    _runtime.reset_stats()
    axpy(y, a=2.0, x=on_device)
    assert [gpujit.stats()[key] for key in ("launches", "bytes_to_device")] == [1, 0]
    np.testing.assert_equal(y.read(), x + 2 * x)
    np.testing.assert_equal(row_sums(ByDLPack(a)), row_sums.py_func(a))
    with pytest.raises(gpujit.DeviceError, match=r"read a device array at test_numba\.py"):
        njit(lambda values: values[0], options=OPTIONS)(y)


def test_a_failure_after_the_first_write_is_an_exception():
    _runtime.select_device("emulator")
    axpy = njit(LOOPS["axpy"], options=passes.Options(**vars(OPTIONS) | {"managed_memory": True}))
    y, x = gpujit.managed_empty(100), gpujit.managed_empty(100)
    _runtime.library().polly_privateEmulatorFail(b"kernel")
    try:
        with pytest.raises(gpujit.DeviceError, match="failed after writing"):
            axpy(y, 2.0, x)
    finally:
        _runtime.library().polly_privateEmulatorFail(None)


@pytest.mark.parametrize("module", [b"gpujit._numba.dispatcher", b"gpujit._numba_dispatcher"])
def test_a_pickled_function_keeps_its_options(device, module):
    """The second name is the one that the first release wrote."""

    @njit(options=OPTIONS)
    def double(x):
        for i in range(len(x)):
            x[i] *= 2

    data = pickle.dumps(double).replace(b"gpujit._numba.dispatcher", module)
    assert module in data
    del type(double)._memo[str(double._uuid)]
    assert assert_as_in_python(pickle.loads(data), lambda: (random_array(100),)) == 1


CACHED = """
import sys, numba, numpy, gpujit, passes
from gpujit.numba import njit

def double(x):
    for i in range(len(x)):
        x[i] *= 2

for function in njit(double, cache=True, options=passes.Options(min_compute=0)), numba.njit(
    double, cache=True
):
    function(numpy.ones(100))
    print(len(function.stats.cache_hits), gpujit.stats()["launches"], end=" ")
    print(len(getattr(function, "remarks", ())), "islpy" in sys.modules, end=" ")
"""


def test_numba_s_cache_keeps_kernels_and_remarks_apart_from_its_own(tmp_path):
    (tmp_path / "cached.py").write_text(CACHED)
    runs = [command("python", "cached.py", cwd=tmp_path, POLLY_DEVICE="emulator") for _ in range(2)]
    assert runs[0].stdout == "0 1 1 True 0 1 0 True "
    assert runs[1].stdout == "1 1 1 False 1 1 0 False "


def test_another_version_of_numba_is_refused(tmp_path):
    (tmp_path / "numba.py").write_text("__version__ = '0.61.2'")
    done = command("python", "-c", "import gpujit.numba", cwd=tmp_path, status=1)
    assert "supports Numba 0.68, and this is Numba 0.61.2" in done.stderr
