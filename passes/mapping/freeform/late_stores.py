"""Moves the stores of a free-form body behind the loads from other arrays that follow them.

PTX cannot say that two written arrays are apart. So NVIDIA's assembler starts no load from one
before an earlier store to the other, and a thread that copies cells waits for each in turn.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from passes.model import expr, steps
from passes.model.steps import Define, Step, Steps, Store, local

_MOST_WAITING = 16
"""Each store that waits holds its value in registers."""


def with_late_stores(program: Steps) -> Steps:
    written = {each.access.array for each in steps.walk(program) if isinstance(each, Store)}
    if len(written) < 2 or written.isdisjoint(expr.arrays(*steps.roots(program))):
        return program
    names = (f"late{number}" for number in itertools.count())

    def throughout(sequence: Steps) -> Steps:
        return tuple(_reordered((steps.with_inner(each, throughout) for each in sequence), names))

    return throughout(program)


def _reordered(sequence: Iterable[Step], names: Iterator[str]) -> Iterator[Step]:
    """Computes each store's place and value where they were, and lets only the store wait."""
    waiting: list[Store] = []
    for step in sequence:
        is_straight = isinstance(step, Define | Store) and len(waiting) < _MOST_WAITING
        read = expr.arrays(*steps.own_roots(step)) if waiting and is_straight else set()
        yield from (each for each in waiting if not is_straight or each.access.array in read)
        waiting = [each for each in waiting if is_straight and each.access.array not in read]
        if isinstance(step, Store):
            value, offset = (local(each.type, next(names)) for each in (step.value, step.offset))
            yield from (Define(value.text, step.value), Define(offset.text, step.offset))
            waiting.append(Store(step.access, offset, value))
        else:
            yield step
    yield from waiting
