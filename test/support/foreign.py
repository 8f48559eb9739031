"""Arrays in device memory, as other libraries offer them."""

import ctypes
from ctypes import c_char_p, c_int, c_void_p, py_object
from ctypes import pythonapi as api
from types import SimpleNamespace

import numpy as np

import gpujit


class _DeviceArray:
    """A copy of a contiguous NumPy array."""

    def __init__(self, array, *, writable=True):
        self._like, self._writable = array, writable
        self._host = gpujit.pinned_empty(array.size, array.dtype)
        self._device = gpujit.device_empty(array.size, array.dtype)
        self._host.array[:] = array.ravel("K")
        self._copy(self._device, self._host)
        self.address = self._device.address

    def _copy(self, to, source):
        with gpujit.Stream() as stream:
            stream.copy(to, source)

    def read(self):
        self._copy(self._host, self._device)
        like = self._like
        return np.ndarray(like.shape, like.dtype, self._host.array, strides=like.strides).copy()

    def _interface(self):
        data = (self.address, not self._writable)
        return self._like.__array_interface__ | {"data": data, "stream": None}


class ByInterface(_DeviceArray):
    __cuda_array_interface__ = property(_DeviceArray._interface)


class ByDLPack(_DeviceArray):
    """NumPy makes the capsule, from a view that claims the device's address."""

    __array_interface__ = property(_DeviceArray._interface)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        assert stream == 1
        return np.asarray(self).__dlpack__(max_version=max_version)


class ByOldDLPack(ByDLPack):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


def _describe(tensor, out):
    # A capsule that led back to its tensor would be a cycle that no collector can see.
    view = np.asarray(SimpleNamespace(__array_interface__=tensor._interface()))
    capsule = tensor.capsule = view.__dlpack__()
    ctypes.memmove(out, _capsule_pointer(capsule, b"dltensor"), 48)
    ctypes.c_int32.from_address(out + 8).value = 2
    return 0


_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", api))
_new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", api))
_NAME = b"dlpack_exchange_api"
_FUNCTIONS = (
    ctypes.PYFUNCTYPE(c_int, py_object, c_void_p)(_describe),
    ctypes.PYFUNCTYPE(c_int, c_int, c_int, c_void_p)(lambda *_: 0),
)
_TABLE = (c_void_p * 7)(1 | 3 << 32, 0, 0, 0, 0, *(ctypes.cast(f, c_void_p) for f in _FUNCTIONS))


class ByExchange(ByDLPack):
    """With DLPack's C table, as a PyTorch tensor has it."""

    __dlpack_c_exchange_api__ = _new_capsule(_TABLE, _NAME, None)
    __dlpack__ = None
    requires_grad = False

    def is_neg(self):
        return False

    is_conj = is_neg
