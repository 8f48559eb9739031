"""The kernels of a free-form nest, in which a thread takes one point after another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from passes.algebra import poly as algebra
from passes.algebra.poly import FALSE, Poly, poly, var
from passes.mapping.freeform import histograms, scans
from passes.mapping.freeform.findings import found
from passes.mapping.freeform.folds import Lists
from passes.mapping.freeform.histograms import Histogram
from passes.mapping.freeform.late_stores import with_late_stores
from passes.mapping.freeform.ordered import Log
from passes.mapping.freeform.private import THREADS, Copies, privatised
from passes.mapping.looptree import (
    BLOCK,
    BLOCK_SIZE,
    GRID_SIZE,
    THREAD,
    Assign,
    Barrier,
    Buffer,
    For,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    run,
    when,
)
from passes.mapping.target import TARGET
from passes.model import expr, steps
from passes.model.expr import Access, Index
from passes.model.extents import Extent
from passes.model.freeform import Exit, FreeForm, Role, Term, Update, axis_name
from passes.model.scop import Array
from passes.model.steps import Define, Leave, Scope, Step, Steps, Store, When, number

EXITED = Access("exited", (), "i32", 4)
"""A point that meets an error exit sets this result."""

_WIDTH = 128
"""With so few, a large body can have all the registers that it needs."""
_FEW_POINTS = 1 << 15
_MOST_THREADS = 1 << 24
_MOST_COPIED_BYTES = 1 << 30
_FEWEST_THREADS = 1 << 10
"""Large scratch arrays limit the number of threads, but not below this."""
_HISTOGRAM_THREADS, _HISTOGRAM_BLOCKS, _HISTOGRAM_BYTES = 256, 1024, 16 << 10
_POINT, _POINTS = var("point"), var("points")
_OWN = BLOCK[0] * BLOCK_SIZE[0] + THREAD[0]


class Kernels:
    def __init__(
        self, model: FreeForm, copies: Sequence[Copies], extents: Mapping[str, Extent]
    ) -> None:
        self._model, self._copies, self._extents = model, copies, extents
        self.kept = [each for each in copies if each.is_kept]
        self._updates: dict[str, list[Update]] = {}
        for each in steps.walk(model.body):
            if isinstance(each, Update):
                self._updates.setdefault(each.access.array, []).append(each)
        self.logs = {
            name: Log(found(model)[model.trace_of(name)], tuple(self._updates[name]))
            for name, role in model.roles.items()
            if role is Role.ORDERED and name in self._updates
        }
        self._buffers = tuple(
            Buffer(name, False, 1, (size,)) for name, size in model.buffers.items()
        )
        self.lists = {each.name: Lists(each, model.points) for each in model.folds}
        self._scans = scans.Scans(model.totals, has_loops=model.mix.operations != model.mix.steps)
        self._order = self._axes_in_order()
        self._width = algebra.select(model.points <= _FEW_POINTS, TARGET.warp, _WIDTH)
        most = poly(_MOST_THREADS)
        if sizes := [each.size for each in copies if each.is_per_thread]:
            most = algebra.maximum(
                poly(_MOST_COPIED_BYTES) // (algebra.total(sizes) + 1), _FEWEST_THREADS
            )
        self._threads = (
            algebra.ceil_div(algebra.minimum(model.points, most, _MOST_THREADS), _WIDTH) * _WIDTH
        )

    @property
    def scratch(self) -> list[Scratch]:
        found = [part for each in self._copies for part in each.scratch(self._threads)]
        found += [part for each in self.logs.values() for part in each.scratch(self._model.points)]
        if self._model.has_exits:
            found.append(Scratch(Array(EXITED.array, "exit", None, 4, is_result=True), poly(4)))
        return found + self._scans.scratch(self._model.points)

    def host(self) -> list[Node]:
        model = self._model
        nodes: list[Node] = [Let(str(_POINTS), model.points)]
        nodes += [Let(f"count{axis}", each) for axis, each in enumerate(model.counts)]
        nodes += [Assign(EXITED, number(0, "i32"))] * model.has_exits
        if model.totals:
            counting = self._at_point(model.counting, {})
            main = self._scans.launches(
                _POINTS, counting, self._at_point(model.body, {}), self._buffers
            )
        else:
            main = self._with_histograms()
        return [
            *nodes,
            *self._for_logged_cells("clear", Log.cleared),
            *main,
            *self._for_logged_cells("replay", Log.replayed),
        ]

    def _axes_in_order(self) -> list[int]:
        """Puts last the axis along which the most arrays have their smallest stride."""
        axes = list(range(len(self._model.counts)))
        votes: Counter[int] = Counter()
        for strides in (each.strides for each in self._model.traces if each.strides):
            steady = [each for each in axes if strides[each].constant]
            votes.update(sorted(steady, key=lambda each: abs(strides[each].offset))[:1])
        fastest = max(axes, key=lambda each: (votes[each], each))
        return axes if self.logs else [*(each for each in axes if each != fastest), fastest]

    def _at_point(self, program: Steps, shared: Mapping[str, Histogram]) -> scans.AtPoint:
        def change(step: Step) -> list[Step]:
            if isinstance(step, Exit):
                return [Store(EXITED, number(0), number(1, "i32")), Leave()]
            if isinstance(step, Term):
                return [self.lists[step.fold].listed(step)]
            if not isinstance(step, Update):
                return [step]
            if log := self.logs.get(step.access.array):
                return [log.written(step)]
            histogram = shared.get(step.access.array)
            return [histogram.updated(step) if histogram else histograms.atomic(step)]

        def nodes(point: Poly) -> list[Node]:
            lets, rest = [Let("rank", point)], var("rank")
            for axis in self._order[:0:-1]:
                count = self._model.counts[axis]
                count = var(f"count{axis}") if count.constant is None else count
                lets.append(Let(axis_name(axis), rest % count))
                rest //= count
            lets.append(Let(axis_name(self._order[0]), rest))
            for each in self._copies:
                lets += each.placement(self._order, _OWN)
            start: list[Step] = [
                Define(axis_name(e), Index("i64", (), var(axis_name(e)))) for e in self._order
            ]
            start += [each.start(var("rank")) for each in self.logs.values()]
            lists = [*self.lists.values()] if program is self._model.body else []
            start += [each.start(var("rank")) for each in lists]
            end = [each.padded(var("rank")) for each in lists]
            return [*lets, run([*start, Scope(body), *end])]

        body = with_late_stores(privatised(steps.transformed(program, change), self._copies))
        return nodes

    def _all_points(self, shared: Mapping[str, Histogram]) -> Node:
        body = tuple(self._at_point(self._model.body, shared)(_POINT))
        return For(
            str(_POINT),
            _OWN,
            _POINT < _POINTS,
            GRID_SIZE[0] * BLOCK_SIZE[0],
            body,
            None if shared else 1,
        )

    def _with_histograms(self) -> list[Node]:
        names = [
            name
            for name, role in self._model.roles.items()
            if role is Role.ATOMIC and name in self._updates
        ]
        shared = {
            e: Histogram(
                self._updates[e][0], self._extents[e], _HISTOGRAM_BYTES // len(names) // 8 * 8
            )
            for e in names
        }
        fit = algebra.all_of(each.fits for each in shared.values())
        if not shared or self._copies or fit == FALSE:
            return self._plain()
        body = (
            *(each.cleared() for each in shared.values()),
            Barrier(),
            self._all_points(shared),
            Barrier(),
            *(each.flushed() for each in shared.values()),
        )
        blocks = algebra.minimum(algebra.ceil_div(_POINTS, _HISTOGRAM_THREADS), _HISTOGRAM_BLOCKS)
        variant = Variant(0, body, (*self._buffers, *(each.buffer for each in shared.values())))
        return when(
            fit, [_launch("histogram", blocks, poly(_HISTOGRAM_THREADS), variant)], self._plain()
        )

    def _plain(self) -> list[Node]:
        setup: list[Node] = [Let(str(THREADS), self._threads), Let("width", self._width)]
        setup += [let for each in self._copies for let in each.on_host()]
        variant = Variant(0, (self._all_points({}),), self._buffers)
        return [
            *setup,
            *self._for_kept_cells("fill", Copies.filled),
            _launch("free_form", THREADS // var("width"), var("width"), variant),
            *self._for_kept_cells("hand_back", Copies.handed_back),
        ]

    def _for_kept_cells(
        self, shape: str, work: Callable[[Copies, Sequence[int], Poly, Poly], Steps]
    ) -> list[Node]:
        kept, last_thread = self.kept, (_POINTS - 1) % THREADS
        works = [
            When(expr.test(e.cells > _OWN), work(e, self._order, last_thread, _OWN)) for e in kept
        ]
        return _for_cells(shape, [each.cells for each in kept], works)

    def _for_logged_cells(self, shape: str, step: Callable[[Log, Poly], Step]) -> list[Node]:
        logs = self.logs.values()
        return _for_cells(shape, [each.cells for each in logs], [step(e, _OWN) for e in logs])


def _for_cells(shape: str, counts: Sequence[Poly], works: Sequence[Step]) -> list[Node]:
    """Launches a thread for each cell of the longest of some arrays."""
    if not works:
        return []
    cells = algebra.maximum(*counts)
    variant = Variant(0, tuple(run([each]) for each in works))
    return when(cells > 0, [_launch(shape, algebra.ceil_div(cells, _WIDTH), poly(_WIDTH), variant)])


def _launch(shape: str, blocks: Poly, threads: Poly, variant: Variant) -> Launch:
    return Launch(
        shape,
        (blocks, poly(1), poly(1)),
        (threads, poly(1), poly(1)),
        threads.constant or _WIDTH,
        (variant,),
    )
