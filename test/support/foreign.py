"""Arrays in device memory, as other libraries offer them."""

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
