"""Emits the statements that concern arrays, from within Numba's lowering of a function."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from numba.core import ir, types

from . import reductions
from .assignments import fill
from .code import Code, Int
from .lifetimes import KeepAlive, Lifetimes
from .operation import Operation, Result, Var
from .program import Program
from .scalars import Scalar, cast
from .storage import Storage
from .values import Array, Axis, Lazy, Memory, Origin, constant


class Arrays:
    """Is the `Site` of each operation."""

    def __init__(self, lower: Any, program: Program, lifetimes: Lifetimes) -> None:
        self._lower, self._program, self._lifetimes = lower, program, lifetimes
        self.code = Code(lower.context, lower.builder)
        self.storage = Storage(self.code)
        self._known: dict[str, Array] = {}
        self._target: Var = None
        self._returns: list[Any] = []

    def start_block(self) -> None:
        self.code.start_block()
        self._known = {name: e for name, e in self._known.items() if name in self._lifetimes.fixed}

    def lower(self, statement: Any) -> bool:
        """Returns False for a statement that Numba still has to lower."""
        lifetimes = self._lifetimes
        if isinstance(statement, KeepAlive):
            return True
        if isinstance(statement, ir.Return):
            self._returns.append(self._leave_room())
            return False
        if isinstance(statement, ir.Del):
            if statement.value in lifetimes.scratch:
                self.storage.release(statement.value)
            return not self._is_counted(statement.value)
        operation = lifetimes.operation(statement)
        if not isinstance(statement, ir.Assign):
            return operation is not None and operation.emit(self) is None
        self._target = target = statement.target
        if operation:
            self._assign(target, self._result(operation))
        elif target.name in lifetimes.aliases:
            self._assign(target, self.operand(target))
        elif target.name in lifetimes.borrowed:
            self._borrow_argument(statement)
        else:
            return False
        return True

    def after(self, statement: Any) -> None:
        """Takes note of what Numba has lowered."""
        if not isinstance(statement, ir.Assign):
            return
        self._known.pop(name := statement.target.name, None)
        if name in self._lifetimes.fixed and self._lifetimes.is_used_here(name):
            self.memory(statement.target)

    def finish(self) -> None:
        """Frees, before each return, what any statement may have left."""
        builder = self.code.builder
        for block, onward in self._returns:
            builder.position_at_end(block)
            self.code.start_block()
            self.storage.release_spares()
            builder.branch(onward)

    def _leave_room(self) -> tuple[Any, Any]:
        builder = self.code.builder
        ends = builder.block, builder.append_basic_block("return")
        builder.position_at_end(ends[1])
        return ends

    def _is_counted(self, name: str) -> bool:
        held = self._lifetimes
        return not any(
            name in each for each in (held.aliases, held.borrowed, held.lazy, held.scratch)
        )

    def _borrow_argument(self, statement: Any) -> None:
        lower, target = self._lower, statement.target
        given = Scalar(
            lower.typeof(f"arg.{statement.value.name}"), lower.fnargs[statement.value.index]
        )
        packed = cast(self.code, given, type_ := self._program.type(target))
        self._known[target.name] = Memory.unpacked(self.code, type_, packed, Origin.ARGUMENT)
        self._store(target.name, packed)

    def _result(self, operation: Operation) -> Any:
        made, target = operation.emit(self), self._target
        if isinstance(made, Lazy) and target.name in self._lifetimes.lazy:
            return replace(made, layout=self._program.type(target).layout)
        if isinstance(made, Lazy) and made.mask:
            return reductions.compacted(self, made)
        if isinstance(made, Lazy):
            fill(self.code, memory := self.allocate(made.axes), made, memory.layout)
            return memory
        is_old = operation.result is not Result.STORED
        if isinstance(made, Memory) and is_old and self._is_counted(target.name):
            self._lower.incref(type_ := self._program.type(target), made.packed(self.code, type_))
        return self.code.context.get_dummy_value() if made is None else made

    def _assign(self, target: Var, result: Any) -> None:
        name, type_ = target.name, self._program.type(target)
        if not isinstance(result, Array):
            self._lower.storevar(result, name)
            return
        if name not in self._lifetimes.aliases:
            self._known[name] = result
        if not isinstance(result, Memory):
            return
        if self._is_counted(name):
            self._lower.storevar(result.packed(self.code, type_), name)
        elif self._lifetimes.is_read_by_numba(name):
            self._store(name, result.packed(self.code, type_))

    def _store(self, name: str, packed: Any) -> None:
        """Sets a variable without letting go of its old value."""
        self._lower._singly_assigned_vars.discard(name)
        self.code.builder.store(packed, self._lower.getvar(name))

    # The `Site`.

    def operand(self, variable: Var) -> Array:
        if not self._program.is_array(variable):
            return constant(*self.scalar(variable))
        name = self._lifetimes.original(variable.name)
        if name not in self._known:
            type_, packed = self._program.type(variable), self._lower.loadvar(name)
            self._known[name] = Memory.unpacked(self.code, type_, packed, Origin.UNKNOWN)
        return self._known[name]

    def memory(self, variable: Var) -> Memory:
        found = self.operand(variable)
        assert isinstance(found, Memory)
        return found

    def scalar(self, variable: Var) -> Scalar:
        return Scalar(self._program.type(variable), self._lower.loadvar(variable.name))

    def integer(self, known: Hashable, given: Scalar) -> Int:
        if isinstance(known, int):
            return known
        return self.code.shared(("integer", known), lambda: cast(self.code, given, types.intp))

    def allocate(self, axes: Sequence[Axis]) -> Memory:
        name, type_ = self._target.name, self._program.type(self._target)
        if name not in self._lifetimes.scratch:
            return self.storage.counted(type_, axes, name)
        return self.storage.scratch(type_, axes, name, may_hoist=name in self._lifetimes.confined)
