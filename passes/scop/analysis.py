"""The state that the analyses of one region share. Each fact is computed on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from passes.algebra.poly import TRUE, Condition, Poly
from passes.algebra.sets import Sets
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.region import Region
from passes.options import Options
from passes.scop.interfaces import Conditions, Control, Induction, Integers, Rows, Uniforms
from passes.scop.lift.operations import Operations

WRAPS = "an integer in a bound or subscript wraps around"


class Analysis:
    uniforms: Uniforms
    integers: Integers
    induction: Induction
    conditions: Conditions
    control: Control
    rows: Rows

    def __init__(self, region: Region, options: Options) -> None:
        self.region = region
        self.flow = region.flow
        self.options = options
        self.sets = Sets(region.budget)
        self.operations = Operations(region, fastmath=options.fastmath)
        self.memo: dict[Hashable, Any] = {}
        self.needs: dict[tuple[Block, Condition, str], None] = {}
        """What must hold whenever a block runs, and what happens if it does not."""
        self.equal: dict[str, Poly] = {}
        """What some parameters are assumed to be, in terms of the others."""

    def inside(self, value: Value) -> Instruction | None:
        """The instruction of the region that defines a value."""
        instruction = self.flow.definitions.get(value.text)
        return (
            instruction if instruction and self.block(instruction) in self.region.blocks else None
        )

    def block(self, instruction: Instruction) -> Block:
        return self.flow.block_of.get(instruction, self.region.entry)

    def assume(self, block: Block, needs: Iterable[Condition], violation: str = WRAPS) -> None:
        self.needs.update({(block, need, violation): None for need in needs if need != TRUE})

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forgets afterwards all that was worked out inside."""
        sizes = len(self.memo), len(self.needs)
        tables: tuple[dict[Any, Any], ...] = (self.memo, self.needs)
        try:
            yield
        finally:
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    table.popitem()


class Part:
    """One of the analyses."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.region = analysis.region
        self.flow = analysis.flow
        self.sets = analysis.sets


_Self = TypeVar("_Self", bound=Part)
_P = ParamSpec("_P")
_R = TypeVar("_R")


def memoised(method: Callable[Concatenate[_Self, _P], _R]) -> Callable[Concatenate[_Self, _P], _R]:
    @functools.wraps(method)
    def wrapper(self: _Self, /, *arguments: _P.args, **keywords: _P.kwargs) -> _R:
        key = (method, *arguments)
        if key not in self.analysis.memo:
            self.analysis.memo[key] = method(self, *arguments, **keywords)
        return cast(_R, self.analysis.memo[key])

    return wrapper
