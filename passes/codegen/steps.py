"""The IR of the steps of a free-form body, in a kernel or in an inspector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from llvmlite import ir

from passes.codegen import types
from passes.codegen.indices import Indices
from passes.codegen.types import IrValue
from passes.model import steps
from passes.model.expr import Access, Expr
from passes.model.steps import (
    Block,
    Define,
    Flow,
    Leave,
    Local,
    Scope,
    Step,
    Steps,
    Store,
    When,
    While,
)


class Emitter(Protocol):
    """What steps need of the emitter of their expressions."""

    builder: ir.IRBuilder
    indices: Indices

    def at(self, access: Access, offset: IrValue) -> IrValue: ...
    def continue_in(self, block: ir.Block) -> None: ...
    def value(self, root: Expr, done: dict[Expr, IrValue], /) -> IrValue: ...
    def branch(
        self, condition: IrValue, then: Callable[[], None], otherwise: Callable[[], None] | None
    ) -> None: ...


class StepEmitter:
    """A variable is an SSA value if it is defined once, and used only in the steps that follow."""

    def __init__(self, emitter: Emitter, program: Steps) -> None:
        self._emitter, self._builder = emitter, emitter.builder
        self._in_memory = _in_memory(program)
        self._slots: dict[tuple[str, str], IrValue] = {}
        self._values: dict[str, IrValue] = {}
        self._done: dict[Expr, IrValue] = {}
        """The nodes that have been evaluated since anything changed that they could depend on."""
        self._loaded: set[str] = set()
        self._ends: list[ir.Block] = []

    def read(self, variable: Local) -> IrValue:
        if variable.text not in self._in_memory:
            return self._values[variable.text]
        self._loaded.add(variable.text)
        type_ = types.ir_type(variable.type)
        return self._builder.load(self._slot(variable.text, variable.type), typ=type_)

    def leave(self) -> None:
        """Ends the present block with a jump out of the innermost scope."""
        self._builder.branch(self._ends[-1])

    def _slot(self, name: str, type_: str) -> IrValue:
        if (name, type_) not in self._slots:
            self._slots[name, type_] = types.stack_slot(self._builder, types.ir_type(type_))
        return self._slots[name, type_]

    def _value(self, node: Expr) -> IrValue:
        return self._emitter.value(node, self._done)

    def _forget(self) -> None:
        self._done, self._loaded = {}, set()

    def emit(self, program: Iterable[Step]) -> None:
        self._forget()
        for step in program:
            if isinstance(step, Define):
                self._define(step)
            elif isinstance(step, Store):
                value, offset = self._value(step.value), self._value(step.offset)
                place = self._emitter.at(step.access, offset)
                self._builder.store(value, place, step.access.align)
            else:
                self._control(step)
                self._forget()

    def _define(self, step: Define) -> None:
        value = self._value(step.value)
        if step.name not in self._in_memory:
            self._values[step.name] = value
            return
        self._builder.store(value, self._slot(step.name, step.value.type))
        if step.name in self._loaded:
            self._forget()

    def _control(self, step: Step) -> None:
        emitter, builder = self._emitter, self._builder
        if isinstance(step, When):
            otherwise = (lambda: self.emit(step.otherwise)) if step.otherwise else None
            emitter.branch(self._value(step.test), lambda: self.emit(step.body), otherwise)
            return
        after = builder.append_basic_block()
        with emitter.indices.scope():
            if isinstance(step, While):
                self._while(step, after)
            elif isinstance(step, Flow):
                self._flow(step.body, after)
            elif isinstance(step, Scope):
                self._ends.append(after)
                self.emit(step.body)
                builder.branch(self._ends.pop())
            else:
                assert isinstance(step, Leave)
                self.leave()
        emitter.continue_in(after)

    def _while(self, step: While, after: ir.Block) -> None:
        builder = self._builder
        header, body = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(header)
        self._emitter.continue_in(header)
        self._forget()
        builder.cbranch(self._value(step.test), body, after)
        self._emitter.continue_in(body)
        self.emit(step.body)
        builder.branch(header)

    def _flow(self, listed: tuple[Block, ...], after: ir.Block) -> None:
        builder = self._builder
        blocks: dict[str | None, ir.Block] = {e.label: builder.append_basic_block() for e in listed}
        blocks[None] = after
        builder.branch(blocks[listed[0].label])
        for each in listed:
            self._emitter.continue_in(blocks[each.label])
            with self._emitter.indices.scope():
                self.emit(each.body)
                if each.test is None:
                    builder.branch(blocks[each.next])
                    continue
                test = self._value(each.test)
                if each.test.type == "i1" and [value for value, _ in each.cases] == [1]:
                    builder.cbranch(test, blocks[each.cases[0][1]], blocks[each.next])
                    continue
                choice = builder.switch(test, blocks[each.next])
                for value, label in each.cases:
                    choice.add_case(test.type(value), blocks[label])


def _in_memory(program: Steps) -> set[str]:
    definitions = Counter(each.name for each in steps.walk(program) if isinstance(each, Define))
    found = {name for name, count in definitions.items() if name and count > 1}

    def visit(sequence: Steps, outer: frozenset[str]) -> frozenset[str]:
        defined = set(outer)
        for step in sequence:
            known = frozenset(defined) if steps.inner(step) else None
            ends = [visit(each, known or frozenset()) for each in steps.inner(step)]
            seen = ends[0] if isinstance(step, Block) else defined
            found.update(
                e.text for e in steps.locals_in(*steps.own_roots(step)) if e.text not in seen
            )
            if isinstance(step, Define):
                defined.add(step.name)
        return frozenset(defined)

    visit(program, frozenset())
    return found
