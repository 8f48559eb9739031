"""The inspector of a free-form nest as a whole, and the names of what it finds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, var
from passes.mapping.host.inspector import FINDINGS, Call, Inspector, Refusal
from passes.model import expr, steps
from passes.model.expr import Access, Expr, Gather, Index, Op
from passes.model.extents import NOTHING, Extent
from passes.model.freeform import WEIGHT, FreeForm, Note, Role, Trace, axis_name, turn_name
from passes.model.steps import (
    Define,
    Scope,
    Step,
    Steps,
    Store,
    When,
    binary,
    compare,
    local,
    number,
)

TRACE_FIELDS = (
    *("first", "end", "written_first", "written_end", "most_of_turn", "most_of_cell"),
    *("is_dependent", "is_shared", "is_exposed", "is_unsure", "is_covered"),
)
"""The members of a PollyTrace that are not the runtime's own."""
TRACE_BYTES = 120
OPERATIONS, LONGEST = var("operations"), var("longest")
"""The findings of how many operations all points make, and how many one makes at most."""

_REFUSAL = "refusal"
_WRITES, _SURELY = 1, 2
"""These are POLLY_TRACE_*."""
_TRACES, _AXES = (Access(name, (), "i64", 8, NOTHING) for name in ("traces", "axes"))
_MOST_OF_CELL = 1 << 12
"""One thread puts a cell's updates in order, in a time that may grow with their square."""
_MOST_LOGGED = 1 << 31


@dataclass(frozen=True)
class Found:
    """The findings of one trace."""

    trace: Trace
    number: int
    counts: tuple[Poly, ...]

    def __getitem__(self, field: str) -> Poly:
        return var(f"{field}_of_trace{self.number}")

    def extent(self, *, of_writes: bool = False) -> Extent:
        """Returns the bytes of all points."""
        first, end = (self["written_" * of_writes + each] for each in ("first", "end"))
        pairs = zip(self.trace.strides or (), self.counts, strict=False)
        reaches = [(stride, stride * (count - 1)) for stride, count in pairs]
        below = algebra.total(algebra.select(stride < 0, each, 0) for stride, each in reaches)
        above = algebra.total(algebra.select(stride < 0, 0, each) for stride, each in reaches)
        return Extent(first + below, end + above, first < end)


def found(model: FreeForm) -> dict[Trace, Found]:
    return {each: Found(each, n, model.counts) for n, each in enumerate(model.traces)}


def inspector(model: FreeForm, cells: Mapping[str, int], scratch: set[str]) -> Inspector:
    """`cells` gives the size of each array's cells. The program never sees the `scratch` arrays."""
    return _Builder(model, cells, scratch).run()


class _Builder:
    def __init__(self, model: FreeForm, cells: Mapping[str, int], scratch: set[str]) -> None:
        self._model, self._cells, self._scratch = model, cells, scratch
        self._found = found(model)
        marked = (name for name, role in model.roles.items() if role in (Role.OWNED, Role.ORDERED))
        self._marked = [model.trace_of(each) for each in marked]

    def run(self) -> Inspector:
        model = self._model
        failures = {
            "its inspector has met an index that leads nowhere, or a loop without end": _given_up()
        }
        for each in self._marked:
            failures |= self._failures(each)
        refusal: Expr = number(0)
        for code, test in reversed(list(enumerate(failures.values(), 1))):
            refusal = Op("i64", (test, number(code), refusal), "select")
        values = {
            _REFUSAL: refusal,
            **{str(e): local("i64", str(e)) for e in (OPERATIONS, LONGEST)},
        }
        for trace, own in self._found.items():
            values |= {str(own[name]): self._field(trace, name) for name in self._fields(trace)}
        results = (Store(FINDINGS, number(8 * n), each) for n, each in enumerate(values.values()))
        program = (*self._passes(), *self._judgements(), *results)
        inputs = expr.arrays(*steps.roots(program)) & model.scop.arrays.keys()
        guesses = {
            str(LONGEST): model.mix.operations,
            str(OPERATIONS): model.mix.operations * model.points,
        }
        return Inspector(
            program,
            tuple(values),
            tuple(sorted(inputs)),
            guesses,
            tuple(Refusal(text, var(_REFUSAL).equals(n)) for n, text in enumerate(failures, 1)),
            {_TRACES.array: TRACE_BYTES * len(model.traces), _AXES.array: 16 * len(model.counts)},
            is_cheap=not model.every_point,
        )

    def _fields(self, trace: Trace) -> tuple[str, ...]:
        role = self._model.roles.get(trace.array)
        if trace not in self._marked:
            return TRACE_FIELDS[:2]
        logged = ("most_of_turn", "most_of_cell", "is_shared") if role is Role.ORDERED else ()
        return (*TRACE_FIELDS[:4], "is_exposed", "is_covered", *logged)

    def _field(self, trace: Trace, name: str) -> Expr:
        offset = TRACE_BYTES * self._found[trace].number + 8 * TRACE_FIELDS.index(name)
        return Gather("i64", (number(offset),), _TRACES)

    def _failures(self, trace: Trace) -> dict[str, Expr]:
        model, label = self._model, self._model.scop.arrays[trace.array].label

        def any_of(*names: str) -> Expr:
            fields = (self._field(trace, each) for each in names)
            return compare(reduce(lambda a, b: binary("or", a, b), fields), "ne", 0)

        key = f"two iterations use the same cell of '{label}'"
        if model.roles[trace.array] is Role.ORDERED:
            logged = binary(
                "mul", self._field(trace, "most_of_turn"), Index("i64", (), model.points)
            )
            is_crowded = compare(self._field(trace, "most_of_cell"), "sgt", _MOST_OF_CELL)
            is_long = binary("or", is_crowded, compare(logged, "sge", _MOST_LOGGED))
            tests = {
                f"too many iterations update one cell of '{label}'": binary(
                    "and", any_of("is_shared"), is_long
                )
            }
            tests[key] = any_of("is_dependent")
        elif trace.strides is None:
            tests = {key: any_of("is_dependent", "is_shared")}
        elif trace.private_axes:
            unsure = ["is_unsure"] * (trace.array not in self._scratch)
            tests = {key: any_of("is_dependent", "is_exposed", *unsure)}
        else:
            tests = {key: any_of("is_dependent")}
        # Arrays may share a label, and each failure needs a text of its own.
        return {text + " " * self._found[trace].number: test for text, test in tests.items()}

    def _passes(self) -> Iterator[Step]:
        """The first pass finds the ranges, and the second marks the cells of the written arrays."""
        model, rank = self._model, len(self._model.counts)
        weight, longest, operations = (local("i64", str(e)) for e in (WEIGHT, LONGEST, OPERATIONS))
        is_first_pass = compare(local("i64", "pass"), "eq", 0)
        first = [
            *(
                Define(name(each), number(0))
                for each in range(rank)
                for name in (axis_name, turn_name)
            ),
            Define(WEIGHT, number(0)),
            *self._noting(model.first_point),
            Define(longest.text, _larger(longest, weight)),
            Define(
                operations.text,
                _larger(operations, binary("mul", weight, Index("i64", (), model.points))),
            ),
        ]
        every: list[Step] = []
        if model.every_point:
            every = [
                Define(WEIGHT, number(0)),
                *self._noting(model.every_point),
                Define("point", binary("add", local("i64", "point"), 1)),
                Define("sum", binary("add", local("i64", "sum"), weight)),
                Define(longest.text, _larger(longest, weight)),
            ]
            for axis in reversed(range(rank)):
                every = steps.counted(axis_name(axis), Index("i64", (), model.counts[axis]), every)
            every = [Define("point", number(0)), Define("sum", number(0)), *every]
            every.append(Define(operations.text, _larger(operations, local("i64", "sum"))))
            if all(each.strides for each in self._marked):
                every = [When(is_first_pass, tuple(every))]
        marks = tuple(
            self._call("markTrace", each, number(self._cells[each.array] * (each in self._marked)))
            for each in model.traces
        )
        passes = steps.counted(
            "pass", number(1 + bool(self._marked)), [*first, *every, When(is_first_pass, marks)]
        )
        yield from (Define(each.text, number(0)) for each in (longest, operations))
        yield Define("is_complete", number(0, "i1"))
        yield Scope((*passes, Define("is_complete", number(1, "i1"))))

    def _noting(self, program: Steps) -> Steps:
        def change(step: Step) -> list[Step]:
            if not isinstance(step, Note):
                return [step]
            trace, how = step.trace, _WRITES * step.is_write | _SURELY * step.is_certain
            turn = local("i64", "point") if trace.strides is None else number(0)
            if trace.private_axes:
                turn = local("i64", turn_name(trace.private_axes[-1]))
            return [
                self._call("traceAccess", trace, step.offset, step.size, number(how, "i32"), turn)
            ]

        return steps.transformed(program, change)

    def _judgements(self) -> Iterator[Step]:
        for trace in self._marked:
            pairs = zip(trace.strides or (), self._model.counts, strict=False)
            words = [each for pair in pairs if pair[0] != 0 for each in pair]
            for place, each in enumerate(words):
                yield Store(_AXES, number(8 * place), Index("i64", (), each))
            axes = Call("ptr", (number(0),), _AXES.array)
            yield self._call("judgeTrace", trace, axes, number(len(words) // 2, "i32"))

    def _call(self, function: str, trace: Trace, *arguments: Expr) -> Step:
        place = Call("ptr", (number(TRACE_BYTES * self._found[trace].number),), _TRACES.array)
        return Define("", Call("void", (place, *arguments), f"polly_{function}"))


def _given_up() -> Expr:
    return compare(local("i1", "is_complete"), "eq", 0)


def _larger(left: Expr, right: Expr) -> Expr:
    return Op("i64", (left, right), "call", "smax")
