"""The kernels of a closure: for a panel's corner, for the strips beside it, and for the rest."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from passes.algebra import poly as algebra
from passes.algebra.poly import Operand, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.registers import promote
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import (
    BLOCK,
    THREAD,
    Barrier,
    Buffer,
    For,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    copy,
    repeat,
    when,
)
from passes.mapping.shapes.closure.pivots import AXES, STEP, Line, Pivots
from passes.mapping.shapes.contraction.kernel import SHORTEST
from passes.mapping.shapes.contraction.shape import contraction
from passes.mapping.shapes.general import general
from passes.mapping.target import TARGET
from passes.model.expr import Access
from passes.model.scop import Array

_PANEL = TARGET.warp
_START, _STEPS = var("panel_start"), var("panel_steps")
_BEFORE, _AFTER = 0, 1
"""The two versions of a line: before and after the step that reads it has updated it."""


def closure(pivots: Pivots) -> tuple[list[Node], list[Scratch]]:
    """Takes the place of a whole host loop."""
    panels, size = _Panels(pivots), pivots.size
    corner = panels.launch((poly(1), poly(1)), panels.tile(AXES, _START))
    other = (BLOCK[0] + algebra.select(BLOCK[0] * _PANEL < _START, 0, 1)) * _PANEL
    strips = when(BLOCK[1].equals(0), *(panels.tile([axis], other) for axis in AXES))
    beside = panels.launch((algebra.ceil_div(size, _PANEL) - 1, poly(2)), strips)
    body = (
        Let(str(_STEPS), algebra.minimum(size - _START, _PANEL)),
        corner,
        *when(size > _PANEL, [beside, *panels.rest()]),
    )
    loop = For(str(_START), poly(0), size > _START, poly(_PANEL), body)
    return [loop], list(panels.records.values())


@dataclass(frozen=True, eq=False)
class _Panels:
    pivots: Pivots

    @property
    def task(self) -> Task:
        return self.pivots.task

    @cached_property
    def records(self) -> dict[Line, Scratch]:
        """Each holds both versions of a line for every step of one panel."""
        task, result = self.task, {}
        last = task.sets.extent(task.works[0].domain, var(STEP))[1]
        length = algebra.maximum(algebra.ceil_div(last + 1, _PANEL), 1) * _PANEL
        for line, _ in self.pivots.lines.values():
            cell = scalar_bytes(line.own.type)
            name = f"line_{task.works[0].name}_{line.own.array}_{line.axis}"
            strides = (length * _PANEL * cell, length * cell, poly(cell))
            label = task.arrays[line.own.array].label
            array = Array(name, label, None, cell, strides, is_local=True)
            result[line] = Scratch(array, strides[0] * 2)
        return result

    def _recorded(self, line: Line, version: Operand) -> Access:
        array = self.records[line].array
        subscripts = poly(version), var(STEP) - _START, var(line.along)
        return Access(array.name, subscripts, line.own.type, array.cell)

    @cached_property
    def _registers(self) -> dict[Access, Access]:
        cells = self.pivots.cells.values()
        return {e: Access(f"own_{e.array}", (), e.type, scalar_bytes(e.type)) for e in cells}

    def launch(self, blocks: tuple[Poly, Poly], body: Sequence[Node]) -> Launch:
        own = (Buffer(each.array, False, each.align) for each in self._registers.values())
        variant = Variant(0, tuple(body), (*self.task.private, *own))
        block = (poly(_PANEL), poly(_PANEL), poly(1))
        return Launch("closure", (*blocks, poly(1)), block, _PANEL**2, (variant,))

    def tile(self, near: Sequence[str], start: Poly) -> list[Node]:
        """Takes a tile through the panel's steps, with a thread for each cell.

        Along the `near` axes the tile is the panel itself, and along the other it is at `start`.
        """
        is_inside = algebra.all_of(var(axis) < self.pivots.size for axis in AXES)
        lines = [line for line in self.records if line.axis in near]
        step: list[Node] = [Let(STEP, _START + var("step"))]
        for line in lines:
            record = copy(self._recorded(line, _BEFORE), self._registers[line.own])
            step += when(is_inside & var(line.axis).equals(var(STEP)), [record])
        # The cells on more of the step's lines go first, since the others read them.
        for count in range(len(near), -1, -1):
            for on in itertools.combinations(near, count):
                tests = ((axis, var(axis).equals(var(STEP))) for axis in near)
                is_own = algebra.all_of(test if axis in on else ~test for axis, test in tests)
                step += when(is_inside & is_own, self._update(on))
            step += [Barrier()] * bool(count)
        pairs = self._registers.items()
        return [
            *(
                Let(axis, (_START if axis in near else start) + thread)
                for axis, thread in zip(self.task.oriented().axes, THREAD, strict=False)
            ),
            *when(is_inside, (copy(register, cell) for cell, register in pairs)),
            repeat("step", _STEPS, step, 1),
            *when(is_inside, (copy(cell, register) for cell, register in pairs)),
        ]

    def _update(self, on: Collection[str]) -> list[Node]:
        """Returns one step of a cell at which just the axes `on` equal the step."""

        def place(access: Access) -> Access:
            if access not in self.pivots.lines:
                return self._registers.get(access, access)
            line, is_early = self.pivots.lines[access]
            if is_early:
                return self._recorded(line, _BEFORE)
            if line.axis in on:
                return self._registers[line.own]
            return self._recorded(line, algebra.select(var(line.axis) > var(STEP), _AFTER, _BEFORE))

        return [
            *(work.instance(None, place) for work in self.task.works),
            *(
                copy(self._recorded(line, _AFTER), self._registers[line.own])
                for line in self.records
                if line.axis in on
            ),
        ]

    def rest(self) -> list[Node]:
        """Returns a launch for each quadrant, within which all cells see the same versions."""
        task, sets = self.task, self.task.sets
        is_after = {axis: var(f"{axis}_is_after") for axis in AXES}
        ends = {axis: (var(f"{axis}_low"), var(f"{axis}_high")) for axis in AXES}
        box = algebra.all_of(var(axis).between(*ends[axis]) for axis in AXES)
        domain = sets.where(box & var(STEP).between(0, _STEPS - 1) & (_STEPS <= _PANEL))

        def place(access: Access) -> Access:
            if access not in self.pivots.lines:
                return access
            line, is_early = self.pivots.lines[access]
            return self._recorded(line, _BEFORE if is_early else is_after[line.axis])

        # From here on the step is counted from the panel's first.
        works = []
        for work in task.works:
            each = work.instance({STEP: var(STEP) + _START}, place)
            works.append(replace(work, domain=domain, target=each.target, value=each.value))
        variables = (_START, _STEPS, *(end for axis in AXES for end in ends[axis]))
        quadrant = replace(
            task,
            works=tuple(works),
            hosts=(*task.hosts, *map(str, variables)),
            arrays={
                **task.arrays,
                **{each.array.name: each.array for each in self.records.values()},
            },
        )
        quadrant = promote(quadrant.oriented())
        nodes = contraction(quadrant, self.pivots.size >= _PANEL + SHORTEST) or general(quadrant)
        for axis, (low, high) in ends.items():
            is_second = is_after[axis].equals(1)
            bounds = [
                Let(str(low), algebra.select(is_second, _START + _PANEL, 0)),
                Let(str(high), algebra.select(is_second, self.pivots.size, _START) - 1),
            ]
            nodes = [repeat(str(is_after[axis]), 2, [*bounds, *when(low <= high, nodes)])]
        return nodes
