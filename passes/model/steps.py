"""Imperative code for the bodies of free-form nests, which the model does not take apart.

    Step = Define(Expr) | Store(Expr, Expr) | When(Expr, Step...) | While(Expr, Step...)
         | Scope(Step...) | Leave | Flow(Block...)

Its expressions are those of statements, and may also read a `Local` variable.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

from passes.model import expr
from passes.model.expr import Access, Expr, Load, Op


@dataclass(frozen=True, eq=False, repr=False)
class Local(expr.Variable):
    """The value that a `Define` last gave to a variable."""


@dataclass(frozen=True, eq=False, repr=False)
class Atomic(Load):
    """Combines its second operand into the cell at its first, and gives what that held before."""

    operation: str
    """An operation of LLVM's `atomicrmw`."""


@dataclass(frozen=True, eq=False)
class Step:
    pass


Steps = tuple[Step, ...]
_SEQUENCES = ("body", "otherwise")
"""The members in which a step may hold others."""


@dataclass(frozen=True, eq=False)
class Define(Step):
    name: str
    value: Expr


@dataclass(frozen=True, eq=False)
class Store(Step):
    access: Access
    offset: Expr
    """It counts bytes from the start of the array."""
    value: Expr


@dataclass(frozen=True, eq=False)
class When(Step):
    test: Expr
    body: Steps
    otherwise: Steps = ()


@dataclass(frozen=True, eq=False)
class While(Step):
    test: Expr
    body: Steps


@dataclass(frozen=True, eq=False)
class Scope(Step):
    body: Steps


@dataclass(frozen=True, eq=False)
class Leave(Step):
    """Goes on after the innermost `Scope` around it."""


@dataclass(frozen=True, eq=False)
class Block(Step):
    """A basic block. It goes on in the block of the case that `test` equals, or else in `next`."""

    label: str
    body: Steps
    test: Expr | None
    cases: tuple[tuple[int, str], ...]
    next: str | None
    """None ends the `Flow`."""


@dataclass(frozen=True, eq=False)
class Flow(Step):
    """Any control flow. It starts in its first block."""

    body: tuple[Block, ...]


def local(type_: str, name: str) -> Local:
    return Local(type_, (), name)


def number(value: int, type_: str = "i64") -> Expr:
    return expr.constant(type_, value)


def binary(opcode: str, left: Expr, right: Expr | int) -> Expr:
    other = number(right, left.type) if isinstance(right, int) else right
    return Op(left.type, (left, other), opcode)


def extreme(which: Literal["smin", "smax", "umax"], left: Expr, right: Expr) -> Expr:
    """Returns the smaller or the larger of two `i64`s, by the name of LLVM's intrinsic."""
    return Op("i64", (left, right), "call", which)


def compare(left: Expr, predicate: str, right: Expr | int) -> Expr:
    other = number(right, left.type) if isinstance(right, int) else right
    return Op("i1", (left, other), "icmp", predicate)


def widened(value: Expr) -> Expr:
    """Returns a signed integer, or a pointer, as an `i64`."""
    if value.type == "i64":
        return value
    return Op("i64", (value,), "ptrtoint" if value.type == "ptr" else "sext")


def counted(name: str, count: Expr, body: Iterable[Step]) -> list[Step]:
    """Returns a loop in which an `i64` variable goes from 0 up to, but not including, `count`."""
    counter = local("i64", name)
    step = Define(name, binary("add", counter, 1))
    return [Define(name, number(0)), While(compare(counter, "slt", count), (*body, step))]


def inner(step: Step) -> list[Steps]:
    """Returns the sequences that are nested in a step."""
    return [getattr(step, each) for each in _SEQUENCES if hasattr(step, each)]


def with_inner(step: Step, change: Callable[[Steps], Steps]) -> Step:
    """Returns a step with what `change` makes of each sequence that is nested in it."""
    parts = {each: change(getattr(step, each)) for each in _SEQUENCES if hasattr(step, each)}
    return replace(step, **parts) if parts else step


def own_roots(step: Step) -> list[Expr]:
    values = (getattr(step, each.name) for each in fields(step))
    flat = (part for each in values for part in (each if isinstance(each, tuple) else [each]))
    return [each for each in flat if isinstance(each, Expr)]


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for each in inner(step):
            yield from walk(each)


def roots(steps: Iterable[Step]) -> list[Expr]:
    return [root for step in walk(steps) for root in own_roots(step)]


def locals_in(*expressions: Expr) -> list[Local]:
    return list({e.text: e for e in expr.walk(*expressions) if isinstance(e, Local)}.values())


def transformed(steps: Iterable[Step], change: Callable[[Step], Sequence[Step]]) -> Steps:
    """Replaces each step with what `change` makes of it, from the inside out."""
    result: list[Step] = []
    for step in steps:
        result += change(with_inner(step, lambda each: transformed(each, change)))
    return tuple(result)


def lines(steps: Iterable[Step], indent: str = "") -> Iterator[str]:
    for step in steps:
        if isinstance(step, Define):
            yield f"{indent}{step.name} = {step.value};"
        elif isinstance(step, Store):
            yield f"{indent}{step.access.array}<{step.offset}> = {step.value};"
        elif isinstance(step, Block):
            cases = "".join(f"{value}: {label}, " for value, label in step.cases)
            yield from (f"{indent}{step.label}:", *lines(step.body, indent + "  "))
            yield f"{indent}  goto {f'{step.test} ? ' * bool(cases)}{cases}{step.next or 'end'};"
        else:
            head = f"{type(step).__name__.lower()}({', '.join(map(str, own_roots(step)))})"
            yield indent + head
            for position, each in enumerate(inner(step)):
                yield from [f"{indent}otherwise"] * bool(position and each)
                yield from lines(each, indent + "  ")
