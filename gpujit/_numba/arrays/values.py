"""The arrays that operations work on: those in memory, and those whose cells are computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from numba.core import cgutils
from numba.np import arrayobj

from .code import BYTES, Code, Int, Truth, Value, is_same, value

Cells = Callable[[Sequence[Int]], Value]
"""Emits the value at some subscripts."""


@dataclass(frozen=True, eq=False)
class Axis:
    length: Int
    bound: Int
    """The length of the axis that it is a part of, which may be the same in each turn of a loop."""
    is_unit: bool = False
    """Whether its length is expected to be 1."""

    @classmethod
    def whole(cls, length: Int) -> Axis:
        return cls(length, length, is_same(length, 1))


@dataclass(frozen=True, eq=False)
class Span:
    """A slice, with its start counted from the front of its axis."""

    start: Int
    length: Int
    step: int = 1


Path = tuple[Int | Span, ...]
"""The subscripts that lead from a whole array to a view, one for each axis of the whole."""


class Origin(Enum):
    UNKNOWN = auto()
    ARGUMENT = auto()
    NEW = auto()
    SCRATCH = auto()
    """New memory that only the operations here ever see."""


@dataclass(frozen=True, eq=False)
class Read:
    """Memory that computing an array's cells reads."""

    root: Memory
    path: Path | None
    """Is None unless each cell reads just the cell of that view with its own subscripts."""


@dataclass(frozen=True, eq=False)
class Array:
    axes: tuple[Axis, ...]
    dtype: Any
    layout: str
    """Is that of Numba's type for it, which decides the order of a sum's terms."""

    @property
    def lengths(self) -> list[Int]:
        return [each.length for each in self.axes]

    @property
    def reads(self) -> tuple[Read, ...]:
        raise NotImplementedError

    def stretched(self, code: Code, lengths: Sequence[Int]) -> Cells:
        """Returns its cells when it is broadcast to some lengths, of which it has the last."""
        raise NotImplementedError

    def cells(self, code: Code) -> Cells:
        return self.stretched(code, self.lengths)


@dataclass(frozen=True, eq=False)
class Lazy(Array):
    sources: tuple[Read, ...]
    bind: Callable[[Sequence[Int]], Cells]
    """Takes as many lengths as it has axes."""
    mask: Array | None = None
    """If there is one, the array consists of only those cells for which this vector is true."""

    @property
    def reads(self) -> tuple[Read, ...]:
        return self.sources

    def stretched(self, code: Code, lengths: Sequence[Int]) -> Cells:
        rank = len(self.axes)
        cells = self.bind(_last(lengths, rank))
        return lambda subscripts: cells(_last(subscripts, rank))


@dataclass(frozen=True, eq=False)
class Memory(Array):
    data: Value
    strides: tuple[Int, ...]
    in_bytes: bool
    """Whether the strides count bytes, and not cells."""
    owner: Value | None = None
    parent: Value | None = None
    """These two are Numba's `meminfo` and `parent`."""
    origin: Origin = Origin.UNKNOWN
    whole: Memory | None = field(default=None, repr=False)
    """The array that it is a view of."""
    path: Path | None = None

    @classmethod
    def unpacked(cls, code: Code, type_: Any, packed: Value, origin: Origin) -> Memory:
        """Takes the structure that Numba holds an array in."""
        model = code.context.data_model_manager[type_]

        def member(name: str, *inner: int) -> Value:
            return code.builder.extract_value(packed, [model.get_field_position(name), *inner])

        axes = tuple(Axis.whole(member("shape", each)) for each in range(type_.ndim))
        is_strided = type_.layout == "A"
        strides = (
            tuple(member("strides", each) for each in range(type_.ndim))
            if is_strided
            else dense_strides(code, axes, type_.layout)
        )
        place = member("data"), strides, is_strided
        return cls(
            axes, type_.dtype, type_.layout, *place, member("meminfo"), member("parent"), origin
        )

    def packed(self, code: Code, type_: Any) -> Value:
        array = arrayobj.make_array(type_)(code.context, code.builder)
        arrayobj.populate_array(
            array,
            data=self.data,
            shape=list(map(value, self.lengths)),
            strides=list(map(value, self.byte_strides(code))),
            itemsize=cell_bytes(code, self.dtype),
            meminfo=self.owner,
            parent=self.parent,
        )
        return array._getvalue()

    @property
    def root(self) -> Memory:
        return self.whole or self

    @property
    def reads(self) -> tuple[Read, ...]:
        entire = tuple(Span(0, each) for each in self.lengths)
        return (Read(self.root, self.path if self.whole else entire),)

    def view(self, **changes: Any) -> Memory:
        return replace(self, **{"whole": self.root, "path": None, **changes})

    def byte_strides(self, code: Code) -> list[Int]:
        unit = 1 if self.in_bytes else cell_bytes(code, self.dtype)
        return [code.mul(each, unit) for each in self.strides]

    def address(self, code: Code, subscripts: Sequence[Int]) -> Value:
        offset: Int = 0
        for subscript, stride in zip(subscripts, self.strides, strict=True):
            offset = code.add(offset, code.mul(subscript, stride))
        builder = code.builder
        if is_same(offset, 0):
            return self.data
        if not self.in_bytes:
            return builder.gep(self.data, [value(offset)])
        moved = builder.gep(builder.bitcast(self.data, BYTES), [value(offset)])
        return builder.bitcast(moved, self.data.type)

    def load(self, code: Code, subscripts: Sequence[Int]) -> Value:
        return code.context.unpack_value(code.builder, self.dtype, self.address(code, subscripts))

    def store(self, code: Code, subscripts: Sequence[Int], cell: Value) -> None:
        code.context.pack_value(code.builder, self.dtype, cell, self.address(code, subscripts))

    def stretched(self, code: Code, lengths: Sequence[Int]) -> Cells:
        steps = broadcast_steps(code, self.axes, lengths)
        moved = replace(self, strides=tuple(map(code.mul, steps, self.strides)))
        return lambda subscripts: moved.load(code, _last(subscripts, len(steps)))

    def extent(self, code: Code) -> tuple[Int, Int]:
        """Returns the offsets of its first byte and of its end, if it has any cell."""
        low: Int = 0
        high: Int = cell_bytes(code, self.dtype)
        if self.layout in "CF":
            return low, code.mul(code.product(self.lengths), high)
        for length, stride in zip(self.lengths, self.byte_strides(code), strict=True):
            reach = code.mul(code.maximum(code.sub(length, 1), 0), stride)
            low, high = (
                code.add(low, code.minimum(reach, 0)),
                code.add(high, code.maximum(reach, 0)),
            )
        return low, high


def _last(items: Sequence[Int], count: int) -> Sequence[Int]:
    return items[len(items) - count :]


def cell_bytes(code: Code, dtype: Any) -> int:
    return int(code.context.get_abi_sizeof(code.context.get_data_type(dtype)))


def dense_strides(code: Code, axes: Sequence[Axis], layout: str) -> tuple[Int, ...]:
    lengths = [each.length for each in axes]
    return tuple(
        code.product(lengths[:axis] if layout == "F" else lengths[:axis:-1])
        for axis in range(len(axes))
    )


def constant(dtype: Any, cell: Value, axes: Sequence[Axis] = ()) -> Lazy:
    return Lazy(tuple(axes), dtype, "C", (), lambda _: lambda _: cell)


def scattered(*arrays: Array) -> tuple[Read, ...]:
    """Returns the reads of arrays that are used at other subscripts than the result's."""
    return tuple(Read(read.root, None) for each in arrays for read in each.reads)


def zero(code: Code, dtype: Any) -> Value:
    return cgutils.get_null_value(code.context.get_value_type(dtype))


def broadcast_steps(code: Code, axes: Sequence[Axis], lengths: Sequence[Int]) -> list[Int]:
    """Returns 0 for each axis that is broadcast to the last of some lengths, and else 1."""

    def step(axis: Axis, length: Int) -> Int:
        if is_same(axis.length, length):
            return 1
        if axis.is_unit:
            return 0
        exact = code.select(code.compare(axis.length, ">", 1), 1, 0)
        return code.usually(code.compare(axis.length, "==", length), 1, exact)

    return list(map(step, axes, _last(lengths, len(axes))))


def broadcast(
    code: Code, arrays: Sequence[Array], message: Callable[[int], str]
) -> tuple[Axis, ...]:
    """Returns the axes of a result. `message` words the error for the array of some number."""
    axes = [Axis.whole(1)] * max(len(each.axes) for each in arrays)
    for number, array in enumerate(arrays):
        clashes = []
        for position, axis in enumerate(array.axes, len(axes) - len(array.axes)):
            axes[position], clash = _joined(code, axes[position], axis)
            clashes.append(clash)
        code.fail_if(code.any(*clashes), ValueError, message(number))
    return tuple(axes)


def _joined(code: Code, one: Axis, other: Axis) -> tuple[Axis, Truth]:
    """Returns the axis that two are broadcast to, and the condition on which they cannot be."""
    if is_same(other.length, 1) or is_same(one.length, other.length):
        return one, False
    if is_same(one.length, 1):
        return other, False
    if one.is_unit and not other.is_unit:
        one, other = other, one
    is_single, is_equal = (code.compare(one.length, "==", each) for each in (1, other.length))
    fits = code.compare(other.length, "==", 1)
    as_expected = fits if other.is_unit else is_equal
    length = code.usually(as_expected, one.length, code.select(is_single, other.length, one.length))
    clash = code.usually(as_expected, False, code.negated(code.any(is_single, is_equal, fits)))
    return Axis(length, code.maximum(one.bound, other.bound), one.is_unit), clash
