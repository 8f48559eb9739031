"""Leaves the arrays that a function returns on the device.

Before it returns, the function calls back for each array that it has allocated. What kernels have
written is then copied on the device to memory of its own, and never comes to the host.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types

from passes.ir.analysis import library

from .. import _runtime
from .._errors import DeviceError
from .._memory.slices import Slice, device_empty
from .arrays.code import BYTES, Code, Value

_CALLBACK = "gpujit.move_result"


class _Owner(ctypes.Structure):
    """Numba's `MemInfo`."""

    _fields_ = (
        ("references", ctypes.c_size_t),
        ("destructor", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("data", ctypes.c_size_t),
        ("size", ctypes.c_size_t),
    )


class _Calls(threading.local):
    def __init__(self) -> None:
        self.moved: list[dict[int, Slice]] = []
        """For each call that the thread is in, the copies so far, by their address on the host."""


_calls = _Calls()


@dataclass(frozen=True, eq=False)
class DeviceResult:
    """An array on the device, which CuPy, PyTorch and compiled functions take as it is."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _strides: tuple[int, ...]
    _address: int
    _owner: Slice

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self._strides, "typestr": self.dtype.str}
        return {**layout, "data": (self._address, False), "version": 3}


def announce(code: Code, type_: Any, result: Value) -> None:
    """Emits the calls back for a value that is about to be returned."""

    def define(builder: ir.IRBuilder, arguments: Sequence[Value]) -> None:
        Code(code.context, builder).call(_CALLBACK, ir.VoidType(), *arguments)
        builder.ret_void()

    touches_nothing = f'"{library.SIGNATURE}"="-"'
    for owner in _owners(code, type_, result):
        function = code.function("polly.result", ir.VoidType(), [BYTES], define, touches_nothing)
        code.builder.call(function, [owner])


def _owners(code: Code, type_: Any, result: Value) -> Iterator[Value]:
    if isinstance(type_, types.Array):
        yield code.context.make_array(type_)(code.context, code.builder, result).meminfo
    elif isinstance(type_, types.BaseTuple):
        members = cgutils.unpack_tuple(code.builder, result, len(type_))
        for each in zip(type_, members, strict=True):
            yield from _owners(code, *each)


def _move(pointer: Any) -> None:
    """An array with a destructor is Python's. One that is not moved here is copied afterwards."""
    owner = pointer.contents if pointer and _calls.moved else None
    if owner and not owner.destructor and owner.size and owner.data not in _calls.moved[-1]:
        with suppress(DeviceError, MemoryError):
            copy = _copied(owner.data, owner.size, is_last_use=owner.references == 1)
            _calls.moved[-1][owner.data] = copy


_MOVE = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Owner))(_move)
binding.add_symbol(_CALLBACK, ctypes.cast(_MOVE, ctypes.c_void_p).value)


def _copied(start: int, size: int, *, is_last_use: bool) -> Slice:
    copy = device_empty(size, np.uint8)
    move = _runtime.library().polly_privateMoveToDevice
    _runtime.checked(move, copy.address, start, size, is_last_use)
    return copy


def on_device(call: Callable[[], Any]) -> Any:
    """Calls a function that has announced its results, and returns those as device arrays."""
    moved: dict[int, Slice] = {}
    _calls.moved.append(moved)
    try:
        result = call()
    finally:
        _calls.moved.pop()

    def placed(value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(placed, value))
        if not isinstance(value, np.ndarray):
            return value
        first, end = np.lib.array_utils.byte_bounds(value)
        holders = (
            each for each in moved.items() if each[0] <= first <= end <= each[0] + len(each[1])
        )
        start, copy = next(holders, None) or (first, _copied(first, end - first, is_last_use=False))
        address = copy.address + value.ctypes.data - start
        return DeviceResult(value.shape, value.dtype, value.strides, address, copy)

    return placed(result)
