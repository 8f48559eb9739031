"""Computes any term of a sum from its number. A place that the program skips has the term -0.0."""

from __future__ import annotations

from passes.algebra import poly as algebra
from passes.algebra.poly import Poly, poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import Let, Node, Scratch, repeat, when
from passes.mapping.shapes.sums.numbering import PLACE, Numbering
from passes.mapping.shapes.sums.summaries import Arithmetic
from passes.mapping.shapes.sums.values import Cell, Value
from passes.model import expr
from passes.model.arithmetic import is_division, is_library_call
from passes.model.expr import Expr, Final, Gather, Read
from passes.model.scop import Array
from passes.schedule.transforms.additions import additions, padded

THREADS = 256
SEGMENT = 8
"""The consecutive terms that one thread summarises."""
TILE = THREADS * SEGMENT
_LARGEST_CHEAP_TERM = 24
"""A cheap term has at most so many nodes in its expressions."""
_MOST_CHEAP_READS = 4


class Terms:
    def __init__(self, task: Task) -> None:
        self.works = [work for work in task.works if work.name in task.summed]
        self._additions = {
            work: found
            for work in self.works
            if (found := additions(work.target, work.value, work.guard))
        }
        assert len(self._additions) == len(self.works)
        first = self.works[0]
        self.first = self._additions[first]
        """The statements agree with this one on all but their terms."""
        self.arithmetic = Arithmetic(first.target.type, self.first.type)
        all_terms = [term for each in self._additions.values() for term in each.terms]
        self.width = max(map(len, all_terms))
        """How many operands a term has."""
        counts = {work: len(each.terms) for work, each in self._additions.items()}
        self._numbering = numbering = Numbering(task, counts)
        self.most, self.count = numbering.most, var("terms")
        self.setup: list[Node] = [*numbering.setup, Let("terms", numbering.present)]
        """What the host computes before the launch, among it `count`."""
        self.scratch: list[Scratch] = []
        """Room for the operands of all terms, if they are too costly to compute in each pass."""
        if len(self.works) > 1 or _is_costly([each for term in all_terms for each in term]):
            size = scalar_bytes(self.first.type)
            strides = poly(size * self.width), poly(size)
            array = Array(f"terms_{first.name}", "terms", None, size, strides, is_local=True)
            places = algebra.ceil_div(self.most, TILE) * TILE
            self.scratch.append(Scratch(array, places * strides[0]))

    def kept(self, index: Poly) -> list[Cell]:
        """Where the operands of a term are in `scratch`."""
        name, type_ = self.scratch[0].array.name, self.arithmetic.term_type
        return [Cell.at(name, type_, index, each) for each in range(self.width)]

    def at(self, index: Poly) -> tuple[list[Node], list[Value]]:
        """The definitions of the loops' counters for a term, and its operands, which use them.

        Past the last term, that one is computed and dropped. Without a branch around the loads, a
        thread can have those of several terms under way at once.
        """
        type_, is_wanted = self.arithmetic.term_type, Value(expr.test(index < self.count))
        operands = []
        for number, nothing in enumerate(padded((), type_, self.width)):
            operand = nothing
            for site in self._numbering.sites:
                cases = [
                    (expr.test(site.term.equals(place)), padded(term, type_, self.width)[number])
                    for place, term in enumerate(self._additions[site.work].terms)
                ]
                own = expr.instantiate(expr.first_of(cases), site.counters)
                operand = expr.choice(expr.test(site.is_instance), own, operand)
            operands.append(is_wanted.select(Value(operand), Value(nothing)))
        place = Let(PLACE, algebra.minimum(index, self.count - 1))
        return [place, *self._numbering.decoding], operands

    def in_order(self) -> list[Node]:
        """The program's own statements, for each place in turn."""
        body = list(self._numbering.decoding)
        for site in self._numbering.sites:
            instance = site.work.instance(site.counters)
            body += when(site.is_instance & site.term.equals(0), [instance])
        return [repeat(PLACE, self.count, body)]


def _is_costly(operands: list[Expr]) -> bool:
    nodes = list(expr.walk(*operands))
    reads = {node.access for node in nodes if isinstance(node, Read) and node.access.names}
    return (
        len(nodes) > _LARGEST_CHEAP_TERM
        or len(reads) > _MOST_CHEAP_READS
        or any(isinstance(e, Final | Gather) or is_division(e) or is_library_call(e) for e in nodes)
    )
