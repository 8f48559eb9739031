"""Arrays that are checked against the code, and device arrays that are used in place."""

import numpy as np
import pytest

import gpujit
import passes
from gpujit import _runtime
from support import ROOT, compile_c, offload, random_array
from support.foreign import ByDLPack, ByExchange, ByInterface, ByOldDLPack

BLUR = (ROOT / "examples/blur.ll").read_text()
SOURCE = """
#include <string.h>
int calls;
__attribute__((noinline)) static void add(int n, double *y, const double *x, const double *by) {
  for (int i = 0; i < n; i++) y[i] += x[i] * *by;
}
void scaled(int n, double *y, const double *x, const double *by) { add(n, y, x, by); }
long total(int n, const int *x) { long s = 0; while (n--) s += x[n]; return s; }
void prefix(int n, double *x) { for (int i = 1; i < n; i++) x[i] += x[i - 1]; }
double first(double *x, int wanted) { return wanted ? x[0] : -1; }
void clear(double *x, int n) { memset(x, 0, n); }
void keep(double *x, double **slot) { *slot = x; }
void either(int n, double *x, double *y, int which) {
  double *z = which ? x : y;
  for (int i = 0; i < n; i++) z[i] = i;
}
void counted(double *x) { calls++; }
"""


@pytest.fixture(scope="module")
def library():
    return gpujit.load(offload(compile_c(SOURCE, "-g"), min_compute=None))


def moved():
    return [gpujit.stats()[key] for key in ("bytes_to_device", "bytes_to_host")]


def blurred(signal):
    return (signal[:-2] + signal[1:-1] + signal[2:]) / 3


def test_numpy_arrays_are_checked_against_the_code(library):
    x, frozen = np.zeros(4), np.broadcast_to(1.0, 1)
    library.scaled(1, x, frozen, frozen)
    assert x[0] == 1
    with pytest.raises(ValueError, match=r"argument 2 of scaled\(\): the array is read-only"):
        library.scaled(1, frozen, x, x)
    with pytest.raises(ValueError, match="read-only"):
        library.clear(frozen, 8)
    for wrong in ("float32", "int64", ">f8"):
        with pytest.raises(TypeError, match=f"float64 or complex128, not of {wrong}"):
            library.scaled(1, x, x.astype(wrong), x)
    with pytest.raises(TypeError, match="int32 or uint32, not of int64"):
        library.total(4, np.arange(4))
    with pytest.raises(ValueError, match="not aligned"):
        library.first(np.zeros(17, "uint8")[1:].view("float64"), 1)
    assert library.first(np.ones(1, [("x", "f8")]), 1) == 1
    library.clear(x.view("int16"), 8)
    assert x[0] == 0


@pytest.mark.parametrize("kind", [ByInterface, ByDLPack, ByOldDLPack, ByExchange])
def test_device_arrays_move_no_bytes(device, library, kind):
    x, y, by = random_array(100), random_array(100), np.array([0.5])
    on_device = [kind(each) for each in (y, x, by)]
    _runtime.reset_stats()
    library.scaled(100, *on_device)
    assert (gpujit.stats()["launches"], moved()) == (1, [0, 0])
    np.testing.assert_equal(on_device[0].read(), y + x * 0.5)


def test_host_arrays_beside_them_are_copied_and_results_come_back(device, library):
    x, y = random_array(100), np.zeros(100)
    on_device = ByDLPack(x)
    _runtime.reset_stats()
    library.scaled(100, y, on_device, np.array([2.0]))
    assert moved() == [800, 800]
    np.testing.assert_equal(y, 2 * x)
    assert library.total(1000, ByDLPack(np.arange(1000, dtype="int32"))) == 499500


def test_a_choice_between_device_arrays_is_one_too(device, library):
    x, y = ByDLPack(np.zeros(100)), ByDLPack(np.zeros(100))
    library.either(100, x, y, 0)
    assert (x.read()[99], y.read()[99]) == (0, 99)


def test_they_are_checked_too(device, library):
    x = np.zeros((4, 4))
    for kind in (ByInterface, ByDLPack):
        with pytest.raises(ValueError, match="read-only"):
            library.prefix(4, kind(x, writable=False))
        with pytest.raises(TypeError, match="not of float32"):
            library.prefix(4, kind(x.astype("float32")))
        with pytest.raises(ValueError, match="not contiguous"):
            library.prefix(4, kind(x[:, ::2]))


def test_the_cpu_never_touches_them(device, library):
    x = ByDLPack(random_array(100))
    assert library.first(x, 0) == -1
    refusals = {
        "read a device array at .*:10:": lambda: library.first(x, 1),
        "pass a device array to 'llvm.memset": lambda: library.clear(x, 8),
        "keep the address": lambda: library.keep(x, np.zeros(1, "int64")),
        "depend on each other": lambda: library.prefix(100, x),
        "a host array or to a device array": lambda: library.either(100, x, np.zeros(100), 1),
        "arrays overlap": lambda: library.scaled(100, x, x, x),
    }
    for words, call in refusals.items():
        with pytest.raises(gpujit.DeviceError, match=f"(?s)^(?=the CPU would have to).*{words}"):
            call()
    with pytest.raises(TypeError, match="uses the variable 'calls'"):
        library.counted(x)
    with pytest.raises(TypeError, match=r"only if loaded from a passes\.Result"):
        gpujit.load(BLUR).blur(100, x, x)


def test_a_failed_kernel_or_no_device_is_an_exception(library):
    _runtime.select_device("emulator")
    x, y = ByDLPack(random_array(100)), ByDLPack(random_array(100))
    _runtime.library().polly_privateEmulatorFail(b"cuLaunchKernel")
    try:
        with pytest.raises(gpujit.DeviceError, match="cuLaunchKernel"):
            library.scaled(100, y, x, x)
    finally:
        _runtime.library().polly_privateEmulatorFail(None)
    _runtime.select_device("cpu")
    with pytest.raises(gpujit.DeviceError, match="a call with device arrays"):
        library.scaled(100, y, x, x)


def test_an_address_that_the_device_cannot_reach_is_refused(device, library):
    host, claimed = np.zeros(4), ByInterface(np.zeros(4))
    claimed.address = host.ctypes.data
    with pytest.raises(gpujit.DeviceError, match="not reachable"):
        library.first(claimed, 0)


def test_host_memory_by_dlpack_is_like_a_numpy_array(library):
    class Tensor:
        values = np.ones(2)
        __dlpack__, __dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    library.prefix(2, Tensor())
    assert Tensor.values[1] == 2


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_calls_follow_the_work_on_the_caller_s_stream(name):
    module = pytest.importorskip(name)
    _runtime.select_device("cuda")
    blur, size = gpujit.load(passes.offload(BLUR)).blur, 1 << 25
    place = {"device": "cuda"} if name == "torch" else {}
    x, out = (module.zeros(size, dtype=module.float64, **place) for _ in range(2))
    blur(size, out, x)
    _runtime.reset_stats()
    is_torch = name == "torch"
    stream = module.cuda.Stream() if is_torch else module.cuda.Stream(non_blocking=True)
    with module.cuda.stream(stream) if is_torch else stream:
        for _ in range(300):
            x += 1
        blur(size, out, x)
        assert float(out[1:-1].min()) == 300
    assert (gpujit.stats()["launches"], moved()) == (1, [0, 0])


@pytest.mark.gpu
def test_jax_arrays_can_be_read_but_not_written(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    _runtime.select_device("cuda")
    blur, signal, out = gpujit.load(passes.offload(BLUR)).blur, random_array(1000), np.zeros(1000)
    x = jax.numpy.asarray(signal)
    _runtime.reset_stats()
    blur(1000, out, x)
    assert moved()[0] == 0
    np.testing.assert_equal(out[1:-1], blurred(signal))
    with pytest.raises(ValueError, match="read-only"):
        blur(1000, x, signal)


def test_a_pinned_tensor_is_a_host_array(device, library):
    class Pinned:
        def __init__(self, array):
            self.array = array

        def __dlpack_device__(self):
            return 3, 0

        def __dlpack__(self, **how):
            return self.array.__dlpack__(**how)

    x = np.ones(5)
    library.prefix(5, Pinned(x))
    assert list(x) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("bit", ["is_neg", "is_conj"])
def test_a_tensor_with_a_pending_change_of_sign_is_refused(device, library, bit):
    tensor = ByExchange(np.ones(5))
    setattr(tensor, bit, lambda: True)
    with pytest.raises(TypeError, match="resolve_neg"):
        library.first(tensor, 1)
