"""NumPy arrays in managed memory."""

from __future__ import annotations

import ctypes
import math
import operator
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _runtime

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


def managed_empty(shape: int | Sequence[int], dtype: DTypeLike = "float64") -> NDArray[Any]:
    """`numpy.empty` in managed memory, which is freed with the last view of the array."""
    import numpy as np

    extents = tuple(map(operator.index, np.atleast_1d(np.array(shape, dtype=object))))
    element = np.dtype(dtype)
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    if element.hasobject:
        raise TypeError("managed memory cannot hold Python objects")
    size = max(1, math.prod(extents) * element.itemsize)
    if size > sys.maxsize:
        raise ValueError("the array is too big")

    runtime = _runtime.library()
    address = _runtime.checked(runtime.polly_privateMallocManaged, size)
    if not address:
        raise MemoryError(f"cannot allocate {size} bytes of managed memory")
    memory = (ctypes.c_char * size).from_address(address)
    # Exit handlers may still use the array, so it is not freed ahead of them.
    weakref.finalize(memory, runtime.polly_freeManaged, address).atexit = False
    return np.ndarray(extents, element, buffer=memory)  # type: ignore[arg-type]


def managed_zeros(shape: int | Sequence[int], dtype: DTypeLike = "float64") -> NDArray[Any]:
    """`numpy.zeros` in managed memory."""
    result = managed_empty(shape, dtype)
    result.reshape(-1).view("uint8")[:] = 0
    return result


def managed_copy(array: ArrayLike) -> NDArray[Any]:
    """A contiguous copy in managed memory. It is in Fortran order if the array is."""
    import numpy as np

    source = np.asarray(array)
    is_turned = source.flags.fnc
    result = managed_empty(source.shape[::-1] if is_turned else source.shape, source.dtype)
    result = result.T if is_turned else result
    result[...] = source
    return result
