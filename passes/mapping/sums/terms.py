"""Numbers the terms of a sum in source order, so that any thread can compute any of them."""

from __future__ import annotations

from passes.algebra import poly as algebra
from passes.algebra.poly import Condition, Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import Let, Node, repeat, when
from passes.mapping.storage import Scratch
from passes.mapping.sums.summaries import Arithmetic
from passes.mapping.sums.values import Cell, Value
from passes.mapping.work import Task, Work
from passes.schedule.additions import Additions, additions
from passes.scop import expr
from passes.scop.expr import Expr, Final, Gather, Read
from passes.scop.model import Array
from passes.scop.operations import is_division, is_library_call

THREADS = 256
SEGMENT = 8
"""The consecutive terms that one thread summarises."""
TILE = THREADS * SEGMENT
_LARGEST_CHEAP_TERM = 24
_MOST_CHEAP_READS = 4


class Terms:
    """The sum's loops are padded to a box. A place in it that the program skips adds -0.0."""

    def __init__(self, task: Task, work: Work) -> None:
        found = additions(work.target, work.value, work.guard)
        assert found is not None
        self._work, self._additions, sets = work, found, task.sets
        self.arithmetic = Arithmetic(work.target.type, found.type)
        self.width = len(found.terms[0])
        """How many operands a term has."""
        self._firsts: dict[str, Poly] = {}
        lengths = []
        for name in work.loops:
            first = sets.least(sets.values(work.domain, var(name), [*task.hosts, *self._firsts]))
            self._firsts[name] = first
            lengths.append(sets.extent(work.domain, var(name) - first)[1] + 1)
        volume = algebra.product(lengths) * len(found.terms)
        self.most = algebra.select(sets.condition(sets.keep(work.domain)), volume, 0)
        """The number of terms in those iterations of the host's loops that have any."""
        present = algebra.select(sets.condition(work.points, task.launched), self.most, 0)
        self.setup: list[Node] = [Let("terms", present)]
        """What the host computes before the launch."""
        self.count = var("terms")
        """The number of terms in this iteration of the host's loops."""
        self._lengths = {}
        box = work.points
        for name, length in zip(work.loops, lengths, strict=True):
            box = box.intersect(sets.where((var(name) - self._firsts[name]).between(0, length - 1)))
            if length.constant is None:
                self.setup.append(Let(f"{name}_count", length))
            self._lengths[name] = length if length.constant else var(f"{name}_count")
        self._is_instance = sets.condition(work.domain, box)
        self.scratch: list[Scratch] = []
        """Room for the operands of all terms, if they are too costly to compute in each pass."""
        if _is_costly(found):
            size = scalar_bytes(found.type)
            strides = poly(size * self.width), poly(size)
            array = Array(f"terms_{work.name}", "terms", None, size, strides, is_local=True)
            self.scratch.append(
                Scratch(array, algebra.ceil_div(self.most, TILE) * TILE * strides[0])
            )

    def kept(self, index: Poly) -> list[Cell]:
        """Where the operands of a term are in `scratch`."""
        name, type_ = self.scratch[0].array.name, self.arithmetic.term_type
        return [Cell.at(name, type_, index, each) for each in range(self.width)]

    def at(self, index: Poly) -> tuple[list[Node], list[Value]]:
        """The definitions of the loops' counters for a term, and its operands, which use them.

        Past the last term, that one is computed and dropped. Without a branch around the loads, a
        thread can have those of several terms under way at once.
        """
        terms, neutral = self._additions.terms, self._additions.neutral
        nodes = [Let("index", algebra.minimum(index, self.count - 1))]
        operands = []
        for number, nothing in enumerate(neutral):
            cases = [
                (expr.test((var("index") % len(terms)).equals(place)), term[number])
                for place, term in enumerate(terms)
            ]
            operand = _only_if(self._is_instance, expr.first_of(cases), nothing)
            is_wanted = Value(expr.test(index < self.count))
            operands.append(is_wanted.select(Value(operand), Value(nothing)))
        return [*nodes, *self._counters(var("index") // len(terms))], operands

    def in_order(self) -> list[Node]:
        """The program's own statement, for each place in the box in turn."""
        body = [*self._counters(var("index")), *when(self._is_instance, [self._work.instance()])]
        return [repeat("index", self.count // len(self._additions.terms), body)]

    def _counters(self, place: Poly) -> list[Node]:
        outermost, *inner = self._work.loops
        nodes: list[Node] = [Let(f"{outermost}_step", place)]
        rest = var(f"{outermost}_step")
        for name in reversed(inner):
            nodes.append(Let(f"{name}_rows", rest // self._lengths[name]))
            nodes.append(Let(f"{name}_step", rest - var(f"{name}_rows") * self._lengths[name]))
            rest = var(f"{name}_rows")
        steps = [rest, *(var(f"{name}_step") for name in inner)]
        pairs = zip(self._firsts.items(), steps, strict=True)
        return [*nodes, *(Let(name, first + step) for (name, first), step in pairs)]


def _is_costly(found: Additions) -> bool:
    nodes = list(expr.walk(*found.operands))
    reads = {node.access for node in nodes if isinstance(node, Read) and node.access.names}
    return (
        len(nodes) > _LARGEST_CHEAP_TERM
        or len(reads) > _MOST_CHEAP_READS
        or any(isinstance(e, Final | Gather) or is_division(e) or is_library_call(e) for e in nodes)
    )


def _only_if(condition: Condition, value: Expr, otherwise: Expr) -> Expr:
    return expr.choice(expr.test(condition), value, otherwise)
