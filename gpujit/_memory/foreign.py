"""Other libraries' arrays, by DLPack or `__cuda_array_interface__`, seen as NumPy arrays."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _runtime
from .._errors import DeviceError

ORDINARY = frozenset([int, float, bool, np.ndarray])
"""The commonest types that are not foreign."""

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_TENSOR = struct.Struct("PiiiBBHPPQ")
_VERSIONED = struct.Struct("IIPPQ")
"""What comes before the tensor in a DLManagedTensorVersioned."""
_READ_ONLY, _COMPLEX = 1, 5
_EXCHANGE = struct.Struct("IIPPPPPP")
_Tensor = ctypes.c_uint64 * (_TENSOR.size // 8)
_DESCRIBE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
_FIND_STREAM = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
)
_BORROWED = struct.Struct("PqP")

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(8))
"""The address space from 8 on. Reading it this way is several times faster than with ctypes."""
_dtype = functools.cache(np.dtype)


class DeviceArray(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """The strides are in bytes, or None for C order."""
    dtype: np.dtype[Any]
    is_writable: bool
    stream: int
    """Where work on it may still be queued, or 0."""
    owner: object

    def stand_in(self) -> Any:
        """A NumPy array at the same address, which nothing may read. It does not own the memory."""
        interface = {
            "data": (self.address or self.dtype.alignment, not self.is_writable),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "version": 3,
        }
        return np.asarray(_Interface(interface)).view(self.dtype)

    def is_contiguous(self) -> bool:
        return self.strides is None or bool(self.stand_in().flags.forc)

    def span(self) -> tuple[int, int]:
        """Returns its first byte, and its length in bytes."""
        if self.strides is None or 0 in self.shape:
            return self.address, math.prod(self.shape) * self.dtype.itemsize
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        first = self.address + sum(each for each in reaches if each < 0)
        return first, sum(map(abs, reaches)) + self.dtype.itemsize


class _Interface:
    def __init__(self, interface: dict[str, Any]) -> None:
        self.__array_interface__ = interface


def is_foreign(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return False
    return hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def imported(value: Any) -> Any:
    """A `DeviceArray`, or a NumPy view for host memory. Any other value comes back as it is."""
    if type(value) in ORDINARY:
        return value
    if not hasattr(type(value), "__dlpack__"):
        interface = getattr(value, "__cuda_array_interface__", None)
        return value if interface is None else _from_interface(interface, value)
    if isinstance(value, np.ndarray):
        return value
    # PyTorch would export the memory as it is, without the pending change.
    if hasattr(value, "is_neg") and (value.is_neg() or value.is_conj()):
        raise TypeError(
            "the tensor's negative or conjugate bit is set; pass .resolve_neg().resolve_conj()"
        )
    if found := _by_exchange(value):
        return found
    kind, _ = value.__dlpack_device__()
    if kind in (_CPU, _CUDA_HOST):
        return np.from_dlpack(value)
    if kind not in (_CUDA, _CUDA_MANAGED):
        raise TypeError(f"the array is on a device of DLPack's type {int(kind)}, which is not CUDA")
    # The producer makes this stream wait for its own.
    try:
        return _from_capsule(value.__dlpack__(stream=_LEGACY_STREAM, max_version=(1, 0)), value)
    except TypeError:
        return _from_capsule(value.__dlpack__(stream=_LEGACY_STREAM), value)


def _from_interface(interface: dict[str, Any], owner: object) -> DeviceArray:
    if interface.get("mask") is not None:
        raise TypeError("masked arrays are not supported")
    address, is_read_only = interface["data"]
    strides = interface.get("strides")
    return DeviceArray(
        address or 0,
        tuple(interface["shape"]),
        None if strides is None else tuple(strides),
        _dtype(interface["typestr"]),
        not is_read_only,
        interface.get("stream") or 0,
        owner,
    )


def _from_capsule(capsule: object, value: object) -> DeviceArray:
    """Leaves the capsule unconsumed, so that its producer frees the tensor along with it."""
    try:
        start = _capsule_pointer(capsule, b"dltensor_versioned") - 8
    except ValueError:
        start = _capsule_pointer(capsule, b"dltensor") - 8
        # This older form has no flags.
        interface = getattr(value, "__cuda_array_interface__", None)
        is_writable = not (interface and interface["data"][1])
    else:
        major, _, _, _, flags = _VERSIONED.unpack_from(_MEMORY, start)
        if major != 1:
            raise TypeError(f"version {major} of DLPack is not supported")
        start, is_writable = start + _VERSIONED.size, not flags & _READ_ONLY
    return _from_tensor(_TENSOR.unpack_from(_MEMORY, start), is_writable, 0, capsule)


@functools.lru_cache(maxsize=64)
def _exchange(type_: type) -> tuple[Any, Any] | None:
    """The functions of DLPack's C table that describe a tensor and find the current stream."""
    try:
        capsule = getattr(type_, "__dlpack_c_exchange_api__", None)
        start = _capsule_pointer(capsule, b"dlpack_exchange_api") - 8
    except ValueError:
        return None
    if struct.unpack_from("I", _MEMORY, start) != (1,):
        return None
    *_, describe, find_stream = _EXCHANGE.unpack_from(_MEMORY, start)
    return (_DESCRIBE(describe), _FIND_STREAM(find_stream)) if describe else None


def _by_exchange(value: Any) -> DeviceArray | None:
    """For PyTorch, whose `__dlpack__` takes longer than a launch.

    The table cannot say that a tensor is read-only.
    """
    functions = _exchange(type(value))  # type: ignore[arg-type]
    if functions is None or not hasattr(value, "is_neg") or value.requires_grad:
        return None
    tensor, stream = _Tensor(), ctypes.c_void_p()
    functions[0](value, tensor)
    fields = _TENSOR.unpack(tensor)
    _, kind, device, _, code, *_ = fields
    if kind != _CUDA or code == _COMPLEX:
        return None
    functions[1](kind, device, stream)
    return _from_tensor(fields, True, stream.value or 0, value)


def _from_tensor(
    fields: tuple[int, ...], is_writable: bool, stream: int, owner: object
) -> DeviceArray:
    data, _, _, rank, code, bits, lanes, sizes, steps, offset = fields
    if code not in _KINDS or lanes != 1 or bits % 8:
        raise TypeError(f"NumPy has no type like the array's (DLPack's code {code}, {bits} bits)")
    size, shape, strides = bits // 8, _numbers(sizes, rank), None
    if steps and (given := _numbers(steps, rank)) != _c_order(shape):
        strides = tuple(each * size for each in given)
    dtype = _dtype(f"{_KINDS[code]}{size}")
    return DeviceArray(data + offset, shape, strides, dtype, is_writable, stream, owner)


def _numbers(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"{count}q", _MEMORY, address - 8) if count else ()


@functools.lru_cache(maxsize=256)
def _c_order(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def call(arrays: Collection[DeviceArray], native: Callable[..., Any], values: Sequence[Any]) -> Any:
    """Checks that kernels can reach the arrays, and orders them after their owners' work."""
    table = b"".join([_BORROWED.pack(*each.span(), each.stream) for each in arrays])

    def borrowing() -> Any:
        is_reachable = _runtime.library().polly_privateBorrowArrays(table, len(arrays))
        return native(*values) if is_reachable else None

    return _runtime.checked(borrowing)


def explain(error: DeviceError, functions: Collection[str], misses: Iterable[str]) -> None:
    """Adds to a refused access what is known about why the loops did not run on the device."""
    if str(error).startswith("the CPU would have to"):
        regions = (each for each in _runtime.stats()["regions"] if each["function"] in functions)
        reasons = (f"a region was declined: {why}" for each in regions for why in each["reasons"])
        for note in dict.fromkeys([*misses, *reasons]):
            error.add_note(note)
