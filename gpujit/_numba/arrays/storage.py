"""Allocates the memory of new arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from passes.ir.analysis.hints import Hint

from .. import hoisting
from .code import BYTES, I1, I64, Code, Int, Truth, Value, is_same, value
from .values import Axis, Memory, Origin, cell_bytes, dense_strides

_TOO_BIG = (
    "array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size."
)
_FAILED = "Allocation failed (probably too large)."
_VOID = ir.VoidType()


class Storage:
    """Serves one function."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._slots: dict[str, Value] = {}
        self._spares: list[Value] = []

    def counted(self, type_: Any, axes: Sequence[Axis], name: str) -> Memory:
        """Returns an array as Numba allocates it."""
        code, context = self._code, self._code.context
        size, overflows = self._size(type_.dtype, [each.length for each in axes])
        code.fail_if(overflows, ValueError, _TOO_BIG)
        alignment = context.get_constant(
            types.uint32, context.get_preferred_array_alignment(type_.dtype)
        )
        owner = context.nrt.meminfo_alloc_aligned(code.builder, size, alignment)
        data = context.nrt.meminfo_data(code.builder, owner)
        return self._array(type_, axes, data, name, owner)

    def scratch(self, type_: Any, axes: Sequence[Axis], name: str, *, may_hoist: bool) -> Memory:
        """Returns an array that lasts until its name is released.

        If it `may_hoist`, all turns of the loops around it may use the same memory.
        """
        code = self._code
        size, overflows = self._size(type_.dtype, [each.length for each in axes])
        self._slot(name)
        if not may_hoist:
            self.release(name)
            block = data = code.call("malloc", BYTES, size)
            failed = code.is_null(data)
        else:
            bound, _ = self._size(type_.dtype, [each.bound for each in axes])
            block = data = code.call(hoisting.RESERVE, BYTES, size, bound, self._site(name))
            failed = code.is_null(data)
            if not all(is_same(each.length, each.bound) for each in axes):
                # The bound may be far too large to be had.
                data, failed = self.unless(code.negated(failed), block, 0, size)
        code.builder.store(block, self._slots[name])
        with code.when(failed, likely=False):
            code.fail_if(overflows, ValueError, _TOO_BIG)
            code.context.call_conv.return_user_exc(code.builder, MemoryError, (_FAILED,))
        return self._array(type_, axes, data, name, None)

    @contextmanager
    def temporary(self, dtype: Any, axes: Sequence[Axis], layout: str) -> Iterator[Memory]:
        name = f"$copy{len(self._slots)}"
        yield self.scratch(types.Array(dtype, len(axes), layout), axes, name, may_hoist=True)
        self.release(name)

    def release(self, name: str) -> None:
        code, slot = self._code, self._slot(name)
        code.call(hoisting.RELEASE, _VOID, code.builder.load(slot), self._site(name))
        code.builder.store(BYTES(None), slot)

    def shadow(self, is_needless: Truth, array: Memory) -> Value:
        """Returns an array's own address, or else one around which there is room for its like."""
        code = self._code
        own = code.builder.bitcast(array.data, BYTES)
        data, failed = self.unless(is_needless, own, *array.extent(code))
        code.fail_if(failed, MemoryError, _FAILED)
        return code.builder.bitcast(data, array.data.type)

    def unless(self, is_needless: Truth, usual: Value, low: Int, high: Int) -> tuple[Value, Truth]:
        """Returns an address with room between two offsets, and whether there was none to be had.

        The memory lasts until this code runs again, or until `release_spares`.
        """
        code = self._code
        self._spares.append(slot := cgutils.alloca_once(code.builder, BYTES))
        arguments = list(map(value, (is_needless, usual, slot, low, high)))
        parameters = [I1, BYTES, slot.type, I64, I64]
        function = code.function(f"{Hint.UNLESS.value}allocate", BYTES, parameters, self._allocate)
        data = code.builder.call(function, arguments)
        return data, code.usually(is_needless, False, code.is_null(data))

    def _allocate(self, builder: ir.IRBuilder, arguments: Sequence[Value]) -> None:
        is_needless, usual, slot, low, high = arguments
        code = Code(self._code.context, builder)
        with code.when(is_needless, likely=True):
            builder.ret(usual)
        code.call("free", _VOID, builder.load(slot))
        builder.store(block := code.call("malloc", BYTES, code.sub(high, low)), slot)
        start = builder.gep(block, [code.sub(0, low)])
        builder.ret(builder.select(code.is_null(block), block, start))

    def release_spares(self) -> None:
        code = self._code
        for slot in self._spares:
            block = code.builder.load(slot)
            with code.when(code.negated(code.is_null(block)), likely=False):
                code.call("free", _VOID, block)

    def _slot(self, name: str) -> Value:
        if name not in self._slots:
            self._slots[name] = cgutils.alloca_once(self._code.builder, BYTES)
        return self._slots[name]

    def _site(self, name: str) -> int:
        return list(self._slots).index(name)

    def _size(self, dtype: Any, lengths: Sequence[Int]) -> tuple[Value, Truth]:
        """Returns the bytes of an array, or else too many for any allocator, and which it is."""
        code, builder = self._code, self._code.builder
        size, overflows = I64(cell_bytes(code, dtype)), list[Truth]()
        for length in lengths:
            checked = builder.smul_with_overflow(size, value(length))
            size = builder.extract_value(checked, 0)
            overflows.append(builder.extract_value(checked, 1))
        return code.select(code.any(*overflows), -1, size), code.any(*overflows)

    def _array(
        self, type_: Any, axes: Sequence[Axis], data: Value, name: str, owner: Value | None
    ) -> Memory:
        code = self._code
        data.name = "temporary" if name.startswith("$") else name
        typed = code.builder.bitcast(data, code.context.get_data_type(type_.dtype).as_pointer())
        strides = dense_strides(code, axes, type_.layout)
        origin = Origin.NEW if owner else Origin.SCRATCH
        return Memory(
            tuple(axes), type_.dtype, type_.layout, typed, strides, False, owner, None, origin
        )
