"""Typed slices of device, pinned and registered memory, and the pools behind them."""

from __future__ import annotations

import ctypes
import itertools
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _abi

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_registered: dict[int, NDArray[Any]] = {}
"""The arrays that the runtime still has locked in place."""
_keys = itertools.count(1)
_on_released = _abi.Released(lambda key: _registered.pop(key) is None)


class Slice:
    """Consecutive elements of one type, in memory that a `Stream` can copy.

    It is made by `device_empty`, `pinned_empty` or `register`, or by slicing another. The memory
    lives as long as any slice or array of it, and as queued work needs it.
    """

    def __init__(
        self, native: _abi.Slice, buffer: _abi.Owned, dtype: np.dtype[Any], on_host: bool
    ) -> None:
        self._native, self._buffer, self._dtype, self._on_host = native, buffer, dtype, on_host

    def __len__(self) -> int:
        return int(self._native.count)

    def __repr__(self) -> str:
        access = "" if self.writable else "read-only "
        place = "the host" if self._on_host else f"device {self.device}"
        return f"<{access}Slice of {len(self)} {self.dtype} on {place}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def writable(self) -> bool:
        return not self._native.flags & _abi.READ_ONLY

    @property
    def device(self) -> int | None:
        """The number of the device that holds it, or `None` for host memory."""
        return None if self._on_host else int(_abi.function("bufferDevice")(self._buffer))

    @property
    def address(self) -> int:
        return int(self._native.start or 0)

    @property
    def array(self) -> NDArray[Any]:
        """A NumPy view of host memory."""
        if not self._on_host:
            raise TypeError("the host cannot read device memory; copy it to a pinned slice")
        memory = (ctypes.c_char * (len(self) * self.dtype.itemsize)).from_address(self.address or 1)
        vars(memory)["owner"] = self
        view = memoryview(memory)
        return np.frombuffer(view if self.writable else view.toreadonly(), self.dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._on_host:
            raise AttributeError("a Slice on the host is an array by its .array")
        data = (self.address, not self.writable)
        return {"data": data, "shape": (len(self),), "typestr": self.dtype.str, "version": 3}

    def __getitem__(self, part: slice) -> Slice:
        if not isinstance(part, slice):
            raise TypeError("a Slice takes a range, such as [2:5]; its .array has the elements")
        first, end, step = part.indices(len(self))
        if step != 1:
            raise ValueError("a Slice's elements are consecutive, so the step must be 1")
        return self._part(first, max(0, end - first), 0)

    def read_only(self) -> Slice:
        """The same elements, which no copy may write through the new slice."""
        return self._part(0, len(self), _abi.READ_ONLY)

    def _part(self, first: int, count: int, flags: int) -> Slice:
        native = _abi.Slice()
        _abi.call("slice", native, self._native, first, count, flags)
        return Slice(native, self._buffer, self._dtype, self._on_host)


def _element(dtype: np.dtype[Any]) -> int:
    if dtype.hasobject or dtype.subdtype or not 0 < dtype.itemsize < 1 << 24:
        raise TypeError(f"a Slice cannot hold elements of type {dtype}")
    return ord(dtype.kind) << 24 | dtype.itemsize


def _allocate(memory: str, count: int, dtype: DTypeLike, device: int | None, flags: int) -> Slice:
    native, element = _abi.Slice(), np.dtype(dtype)
    place = _abi.device_number(device), _abi.MEMORY[memory]
    _abi.call("allocateBuffer", native, *place, _element(element), _abi.size(count, "count"), flags)
    return Slice(native, _abi.Owned(native.buffer, "releaseBuffer"), element, memory != "device")


def device_empty(
    count: int, dtype: DTypeLike = "float64", *, device: int | None = None, any_device: bool = False
) -> Slice:
    """Device memory from the pool. With `any_device`, another device's if that one is full."""
    return _allocate("device", count, dtype, device, _abi.ANY_DEVICE if any_device else 0)


def pinned_empty(count: int, dtype: DTypeLike = "float64") -> Slice:
    """Page-locked host memory from the pool."""
    return _allocate("pinned", count, dtype, None, 0)


def register(array: NDArray[Any]) -> Slice:
    """Locks a C-contiguous array in place, until the slice and the work that uses it are gone."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(array).__name__}")
    if not array.flags.c_contiguous:
        raise ValueError("the array is not C-contiguous")
    native, key = _abi.Slice(), next(_keys)
    layout = _element(array.dtype), array.size, 0 if array.flags.writeable else _abi.READ_ONLY
    _abi.call("registerBuffer", native, array.ctypes.data, *layout, _on_released, key)
    _registered[key] = array
    return Slice(native, _abi.Owned(native.buffer, "releaseBuffer"), array.dtype, True)


def configure_pools(*, smallest_block: int = 0, largest_block: int = 0) -> None:
    """Sets the pools' block sizes in bytes: powers of two from 256 up, or 0 for the default."""
    sizes = _abi.size(smallest_block, "smallest_block"), _abi.size(largest_block, "largest_block")
    _abi.call("configurePools", *sizes)


def pool_status(
    memory: Literal["device", "managed", "pinned"] = "device", *, device: int | None = None
) -> dict[str, int]:
    """One pool's `reserved_bytes`, `used_bytes`, `largest_free_bytes`, `blocks` and `chunks`."""
    if memory not in _abi.MEMORY:
        raise ValueError(f"memory is 'device', 'managed' or 'pinned', not {memory!r}")
    status = _abi.PoolStatus()
    _abi.call("poolStatus", _abi.device_number(device), _abi.MEMORY[memory], status)
    return {field[0]: getattr(status, field[0]) for field in status._fields_}


def trim_pools() -> int:
    """Gives the driver back the memory that the pools are not using. Returns its size in bytes."""
    return int(_abi.function("trimPools")())
