"""How Python values become the arguments of an LLVM function, and its result a Python value."""

from __future__ import annotations

import ctypes
import functools
import numbers
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding

from passes.ir.arguments import ArrayUse

from .._memory.foreign import DeviceArray, imported

_FLOATS = {"float": ctypes.c_float, "double": ctypes.c_double, "x86_fp80": ctypes.c_longdouble}
_SIGNED = {8: ctypes.c_int8, 16: ctypes.c_int16, 32: ctypes.c_int32, 64: ctypes.c_int64}
_UNSIGNED = {8: ctypes.c_uint8, 16: ctypes.c_uint16, 32: ctypes.c_uint32, 64: ctypes.c_uint64}
_ELEMENTS = {
    "float": ("f4", "c8"),
    "double": ("f8", "c16"),
    **{f"i{8 * size}": (f"i{size}", f"u{size}") for size in (2, 4, 8)},
}

_CTYPES_OBJECT = ctypes.c_int.__mro__[-2]  # the base of all ctypes data, which has no public name
_CTYPES_POINTERS = (
    ctypes._Pointer,
    ctypes._CFuncPtr,  # type: ignore[attr-defined]
    ctypes.c_void_p,
    ctypes.c_char_p,
    ctypes.c_wchar_p,
    type(ctypes.byref(ctypes.c_int())),
)

# Attributes that move an argument away from where the C convention puts its type.
_PLACEMENTS = frozenset({"byval", "inalloca", "inreg", "nest", "preallocated", "sret", "swiftself"})
_OTHER_CONVENTION = re.compile(r"\w+cc|cc\d*")


@dataclass(frozen=True)
class _Parameter:
    ctype: Any
    convert: Callable[[Any], object]


class Signature:
    """The types of one function. Raises `TypeError` if ctypes cannot call it."""

    def __init__(self, function: binding.ValueRef, uses: Callable[[], list[ArrayUse]]) -> None:
        self._uses = functools.cache(uses)
        self._accepted: set[tuple[int, np.dtype[Any]]] = set()
        self._name: str = function.name
        # llvmlite has no accessor for the calling convention or the result's attributes.
        header = next(line for line in str(function).split("\n") if line.startswith("define "))
        words = header.partition("@")[0].split()
        try:
            if any(map(_OTHER_CONVENTION.fullmatch, words)):
                raise TypeError("it does not use the C calling convention")
            if function.global_value_type.is_function_vararg:
                raise TypeError("it takes a variable number of arguments")
            self._parameters = [
                _parameter(argument.type, _attribute_names(argument))
                for argument in function.arguments
            ]
            result = function.global_value_type.get_function_return()
            self.result_type = None if str(result) == "void" else _parameter(result, words).ctype
        except TypeError as error:
            raise TypeError(f"{self._name}() cannot be called from Python: {error}") from None
        self._returns_bit = str(result) == "i1"
        self.argument_types = [parameter.ctype for parameter in self._parameters]

    def arguments(self, values: Sequence[object]) -> tuple[list[object], dict[int, DeviceArray]]:
        """What to hand to ctypes, and the device arrays. The caller keeps `values` alive."""
        if len(values) != len(self._parameters):
            expected = len(self._parameters)
            raise TypeError(f"{self._name}() takes {expected} arguments, not {len(values)}")
        converted: list[object] = []
        on_device: dict[int, DeviceArray] = {}
        try:
            for parameter, value in zip(self._parameters, values, strict=True):
                if parameter.convert is not _pointer:
                    converted.append(parameter.convert(value))
                elif type(array := imported(value)) is DeviceArray:
                    flags = array.is_contiguous(), array.is_writable
                    self._check(len(converted), array.address, array.dtype, *flags)
                    on_device[len(converted)] = array
                    converted.append(array.address)
                elif isinstance(array, np.ndarray):
                    flags = array.flags.forc, array.flags.writeable
                    self._check(len(converted), address := array.ctypes.data, array.dtype, *flags)
                    converted.append(address)
                else:
                    converted.append(_pointer(value))
        except (TypeError, ValueError, OverflowError) as error:
            kind = next(k for k in (TypeError, ValueError, OverflowError) if isinstance(error, k))
            raise kind(f"argument {len(converted) + 1} of {self._name}(): {error}") from None
        return converted, on_device

    def _check(
        self, position: int, address: int, dtype: np.dtype[Any], is_dense: bool, is_writable: bool
    ) -> None:
        use = self._uses()[position]
        if (position, dtype) not in self._accepted:
            _check_type(use.types, dtype)
            self._accepted.add((position, dtype))
        if not is_dense:
            raise ValueError("the array is not contiguous; pass its address if that is meant")
        if use.is_written and not is_writable:
            raise ValueError("the array is read-only, and the function writes it")
        if address % dtype.alignment:
            raise ValueError("the array's elements are not aligned")

    def result(self, value: Any) -> Any:
        return bool(value & 1) if self._returns_bit else value


def _attribute_names(argument: binding.ValueRef) -> set[str]:
    return {attribute.decode().partition("(")[0] for attribute in argument.attributes}


def _parameter(llvm_type: binding.TypeRef, attributes: Collection[str]) -> _Parameter:
    if placements := _PLACEMENTS.intersection(attributes):
        raise TypeError(f"it passes a value as '{min(placements)}'")
    if llvm_type.is_pointer:
        return _Parameter(ctypes.c_void_p, _pointer)
    if ctype := _FLOATS.get(str(llvm_type)):
        return _Parameter(ctype, _real)
    if llvm_type.type_kind == binding.TypeKind.integer:
        bits = llvm_type.type_width
        if bits == 1:
            true = -1 if "signext" in attributes else 1
            return _Parameter(ctypes.c_int8, lambda value: true * _integer(value, 0, 1))
        if bits in _SIGNED:
            # LLVM's integers have no sign, so without an attribute both readings are accepted.
            unsigned = "zeroext" in attributes
            low = 0 if unsigned else -(1 << bits - 1)
            high = (1 << bits - ("signext" in attributes)) - 1
            types = _UNSIGNED if unsigned else _SIGNED
            return _Parameter(types[bits], lambda value: _integer(value, low, high))
    raise TypeError(f"it passes a value of type '{llvm_type}'")


def _integer(value: Any, low: int, high: int) -> int:
    number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    if not low <= number <= high:
        raise OverflowError(f"{number} is not between {low} and {high}")
    return number


def _real(value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    return float(value)


def _check_type(accessed: Collection[str], dtype: np.dtype[Any]) -> None:
    """Only code that uses one type throughout shows what an array should hold."""
    if dtype.hasobject:
        raise TypeError("the array holds Python objects")
    if len(accessed) != 1 or dtype.kind not in "biufc":
        return
    (type_,) = accessed
    codes = _ELEMENTS.get(type_, ())
    if codes and not (dtype.isnative and dtype.str[1:] in codes):
        wanted = " or ".join(np.dtype(code).name for code in codes)
        raise TypeError(f"expected an array of {wanted}, not of {dtype}")


def _pointer(value: Any) -> object:
    if value is None or isinstance(value, _CTYPES_POINTERS):
        return value
    if isinstance(value, _CTYPES_OBJECT):
        return ctypes.addressof(value)  # type: ignore[arg-type]
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return _integer(value, 0, (1 << 64) - 1)
    raise TypeError(
        f"expected an array, a ctypes object, an address or None, not {type(value).__name__}"
    )
