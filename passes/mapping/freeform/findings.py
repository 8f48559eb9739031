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
from passes.model.freeform import (
    GUESSED,
    MARKED,
    WEIGHT,
    FreeForm,
    Note,
    Role,
    Trace,
    axis_name,
    turn_name,
)
from passes.model.steps import (
    Define,
    Local,
    Scope,
    Step,
    Steps,
    Store,
    When,
    binary,
    compare,
    extreme,
    local,
    number,
)

TRACE_FIELDS = (
    *("first", "end", "written_first", "written_end", "most_of_cell"),
    *("is_dependent", "is_shared", "is_exposed", "is_unsure", "is_covered"),
)
"""The members of a PollyTrace that are not the runtime's own."""
TRACE_BYTES = 96
OPERATIONS, LONGEST = var("operations"), var("longest")
"""The findings of how many operations all points make, and how many one makes at most."""

_REFUSAL = "refusal"
_WRITES, _SURELY = 1, 2
"""These are POLLY_TRACE_*."""
_TRACES, _AXES = (Access(name, (), "i64", 8, NOTHING) for name in ("traces", "axes"))
_MOST_OF_CELL = 1 << 12
"""One thread puts a cell's updates in order, in a time that may grow with their square."""
_MOST_LISTED = 1 << 31
_GUESSES_OF_POINT = 512
_FAR = 1 << 60
"""An offset beyond this is outside every array."""
_LOST = "its inspector has met an index that leads nowhere, or a loop without end"


def most(tally: str) -> Poly:
    """Returns the finding of how far one point counts a tally at most."""
    return var(f"most_of_{tally}")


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
        marked = (name for name, role in model.roles.items() if role in MARKED)
        self._marked = [model.trace_of(each) for each in marked]

    def run(self) -> Inspector:
        model = self._model
        failures = [(_LOST, compare(local("i1", "is_complete"), "eq", 0))]
        failures += [each for trace in self._marked for each in self._failures(trace)]
        for each in model.tallies:
            entries = binary("mul", _variable(most(each)), Index("i64", (), model.points))
            failures.append(
                ("it has too many updates to list", compare(entries, "sge", _MOST_LISTED))
            )
        refusal: Expr = number(0)
        for code, (_, test) in reversed(list(enumerate(failures, 1))):
            refusal = Op("i64", (test, number(code), refusal), "select")
        counts = OPERATIONS, LONGEST, *map(most, model.tallies)
        values = {_REFUSAL: refusal, **{str(each): _variable(each) for each in counts}}
        for trace, own in self._found.items():
            values |= {str(own[name]): self._field(trace, name) for name in self._fields(trace)}
        results = (Store(FINDINGS, number(8 * n), each) for n, each in enumerate(values.values()))
        program = (
            *(Define(str(e), number(0)) for e in counts),
            *self._passes(),
            *self._judgements(),
            *results,
        )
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
            tuple(
                Refusal(text, var(_REFUSAL).equals(n)) for n, (text, _) in enumerate(failures, 1)
            ),
            {_TRACES.array: TRACE_BYTES * len(model.traces), _AXES.array: 16 * len(model.counts)},
            is_cheap=not model.every_point,
        )

    def _fields(self, trace: Trace) -> tuple[str, ...]:
        role = self._model.roles.get(trace.array)
        if trace not in self._marked:
            return TRACE_FIELDS[:2]
        logged = ("most_of_cell", "is_shared") if role is Role.ORDERED else ()
        return (*TRACE_FIELDS[:4], "is_exposed", "is_covered", *logged)

    def _field(self, trace: Trace, name: str) -> Expr:
        offset = TRACE_BYTES * self._found[trace].number + 8 * TRACE_FIELDS.index(name)
        return Gather("i64", (number(offset),), _TRACES)

    def _failures(self, trace: Trace) -> Iterator[tuple[str, Expr]]:
        label, signs = self._model.scop.arrays[trace.array].label, ["is_dependent"]
        if self._model.roles[trace.array] is Role.ORDERED:
            is_crowded = compare(self._field(trace, "most_of_cell"), "sgt", _MOST_OF_CELL)
            is_slow = binary("and", is_crowded, compare(self._field(trace, "is_shared"), "ne", 0))
            yield f"too many iterations update one cell of '{label}'", is_slow
        elif trace.strides is None:
            signs.append("is_shared")
        elif trace.private_axes:
            signs += ["is_exposed", *["is_unsure"] * (trace.array not in self._scratch)]
        either = reduce(lambda a, b: binary("or", a, b), (self._field(trace, e) for e in signs))
        yield f"two iterations use the same cell of '{label}'", compare(either, "ne", 0)

    def _passes(self) -> Iterator[Step]:
        """The first pass finds the ranges, and the second marks the cells of the written arrays."""
        is_first_pass = compare(local("i64", "pass"), "eq", 0)
        every = self._every_point()
        if all(each.strides for each in self._marked):
            every = (When(is_first_pass, every),)
        marks = tuple(
            self._call("markTrace", each, number(self._cells[each.array] * (each in self._marked)))
            for each in self._model.traces
        )
        body = *self._first_point(), *every, When(is_first_pass, marks)
        passes = steps.counted("pass", number(1 + bool(self._marked)), body)
        yield Define("is_complete", number(0, "i1"))
        yield Scope((*passes, Define("is_complete", number(1, "i1"))))

    def _first_point(self) -> Iterator[Step]:
        for axis in range(len(self._model.counts)):
            yield from (Define(name(axis), number(0)) for name in (axis_name, turn_name))
        yield Define(GUESSED, number(0))
        yield from self._one_point(self._model.first_point)
        all_alike = binary("mul", local("i64", WEIGHT), Index("i64", (), self._model.points))
        yield _raised(OPERATIONS, all_alike)

    def _every_point(self) -> Steps:
        if not self._model.every_point:
            return ()
        point, total = local("i64", "point"), local("i64", "sum")
        nest: list[Step] = [
            *self._one_point(self._model.every_point),
            Define(point.text, binary("add", point, 1)),
            Define(total.text, binary("add", total, local("i64", WEIGHT))),
        ]
        for axis, count in reversed(list(enumerate(self._model.counts))):
            nest = steps.counted(axis_name(axis), Index("i64", (), count), nest)
        starts = (Define(each.text, number(0)) for each in (point, total))
        ranged = [e for e in self._model.traces if e.strides is None and e not in self._marked]
        before: list[Step] = []
        for trace in ranged:
            first, end = self._ends(trace)
            before += [Define(first.text, number(_FAR + 1)), Define(end.text, number(-2 * _FAR))]
            start = extreme("smax", first, number(-_FAR))
            whole = start, binary("sub", end, start), number(0, "i32"), number(0)
            nest.append(
                When(compare(first, "sle", _FAR), (self._call("traceAccess", trace, *whole),))
            )
        return *starts, *before, *nest, _raised(OPERATIONS, total)

    def _ends(self, trace: Trace) -> tuple[Local, Local]:
        """Returns the variables for the range of a trace that is widened without the runtime."""
        own = self._found[trace]
        return _variable(own["lowest"]), _variable(own["highest"])

    def _one_point(self, program: Steps) -> Iterator[Step]:
        tallies = {WEIGHT: LONGEST, **{each: most(each) for each in self._model.tallies}}
        yield from (Define(each, number(0)) for each in tallies)
        yield from self._noting(program)
        beyond = binary("sub", local("i64", GUESSED), _GUESSES_OF_POINT)
        yield Define(GUESSED, extreme("smax", beyond, number(0)))
        yield from (_raised(finding, local("i64", each)) for each, finding in tallies.items())

    def _noting(self, program: Steps) -> Steps:
        def change(step: Step) -> list[Step]:
            if not isinstance(step, Note):
                return [step]
            trace, how = step.trace, _WRITES * step.is_write | _SURELY * step.is_certain
            if trace.strides is None and trace not in self._marked and _is_positive(step.size):
                (first, end), offset = (
                    self._ends(trace),
                    extreme("smin", step.offset, number(_FAR)),
                )
                return [
                    Define(first.text, extreme("smin", first, offset)),
                    Define(end.text, extreme("smax", end, binary("add", offset, step.size))),
                ]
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


def _variable(finding: Poly) -> Local:
    return local("i64", str(finding))


def _is_positive(size: Expr) -> bool:
    return isinstance(size, Index) and 0 < (size.value.constant or 0) < _FAR


def _raised(finding: Poly, least: Expr) -> Step:
    return Define(str(finding), extreme("smax", _variable(finding), least))
