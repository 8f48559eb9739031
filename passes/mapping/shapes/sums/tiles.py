"""What a block does with one tile of consecutive terms, of which each thread has a segment.

All threads of the block run each piece of code here together. Each piece ends with a barrier
after its last use of shared memory, or else says what it leaves there.
"""

from __future__ import annotations

from passes.algebra.poly import Operand, Poly, var
from passes.ir.layout import scalar_bytes
from passes.mapping.looptree import (
    THREAD,
    Barrier,
    Buffer,
    Fetch,
    Node,
    While,
    repeat,
    unrolled,
    when,
)
from passes.mapping.shapes.sums import summaries
from passes.mapping.shapes.sums.summaries import Summary, assign
from passes.mapping.shapes.sums.terms import SEGMENT, THREADS, TILE, Terms
from passes.mapping.shapes.sums.values import Buffers, Cell, Value, branch

_RADIX = 4
"""How many partial sums each step of the prefix sum combines."""
_ME = THREAD[0]


class Tiles:
    """The shared buffers fit in 48 KiB, which every architecture has."""

    def __init__(self, terms: Terms, buffers: Buffers) -> None:
        self._terms, self._buffers, self._arithmetic = terms, buffers, terms.arithmetic
        self.own = summaries.registers(buffers, "own", terms.arithmetic)
        """The summary that a thread brings to `merge`."""
        self.before = buffers.register("before", "double")
        """After `scan`, the sum of what the earlier threads brought."""
        self.whole = buffers.register("whole", "double")
        """After `scan`, this is the sum of what all threads brought."""

    def merged(self, entry: Operand) -> Summary[Cell]:
        """After `merge`, the summary of the entries from this one up to its `reach`."""
        table = self._buffers.declare(Buffer("merged", True, 8, (len(Summary._fields), THREADS)))
        integer = self._arithmetic.integer
        return Summary(*(Cell.at(table, integer, n, entry) for n in range(len(Summary._fields))))

    def reach(self, entry: Operand) -> Cell:
        return Cell.at(self._buffers.declare(Buffer("reach", True, 4, (THREADS,))), "i32", entry)

    def _term(self, segment: Operand, number: Operand) -> list[Cell]:
        """A spare cell after each segment keeps the threads of a warp in different banks."""
        type_, width = self._arithmetic.term_type, self._terms.width
        shape = (width, THREADS, SEGMENT + 1)
        name = self._buffers.declare(Buffer("operands", True, scalar_bytes(type_), shape))
        return [Cell.at(name, type_, each, segment, number) for each in range(width)]

    def load(self, tile: Poly, is_first: bool = False) -> list[Node]:
        """Leaves a tile's terms in shared memory. Neighbouring threads fetch neighbouring ones.

        Costly terms are computed only the first time, and then kept in scratch memory.
        """
        terms, type_, turn = self._terms, self._arithmetic.term_type, var("turn")
        index = tile * TILE + turn * THREADS + _ME
        cells = self._term(turn * (THREADS // SEGMENT) + _ME // SEGMENT, _ME % SEGMENT)
        if terms.scratch and is_first:
            counters, operands = terms.at(index)
            stores = [*map(Cell.set, cells, operands), *map(Cell.set, terms.kept(index), cells)]
            return [repeat("turn", SEGMENT, [*counters, *stores], 1), Barrier()]
        counters, operands = ([], [*terms.kept(index)]) if terms.scratch else terms.at(index)
        # All loads come before the first store, so that they wait for memory together.
        shape = (len(cells), SEGMENT)
        name = self._buffers.declare(Buffer("loaded", False, scalar_bytes(type_), shape))
        held = [Cell.at(name, type_, each, turn) for each in range(len(cells))]
        return [
            unrolled("turn", SEGMENT, [*counters, *map(Cell.set, held, operands)]),
            unrolled("turn", SEGMENT, map(Cell.set, cells, held)),
            Barrier(),
        ]

    def scan(self, value: Value) -> list[Node]:
        """An ordinary prefix sum, which sets `before` and `whole`. It borrows a row of `merged`."""

        def partial(thread: Operand) -> Cell:
            return Cell.at(self.merged(0).guess.access.array, "double", 0, thread)

        running = self._buffers.register("running", "double")
        nodes: list[Node] = [running.set(value)]
        distance = 1
        while distance < THREADS:
            nodes += [partial(_ME).set(running), Barrier()]
            for back in range(distance, distance * _RADIX, distance):
                nodes += when(back <= _ME, [running.set(running + partial(_ME - back))])
            nodes.append(Barrier())
            distance *= _RADIX
        return [
            *nodes,
            partial(_ME).set(running),
            Barrier(),
            *when(_ME > 0, [self.before.set(partial(_ME - 1))], [self.before.set(-0.0)]),
            self.whole.set(partial(THREADS - 1)),
            Barrier(),
        ]

    def estimate(self) -> list[Node]:
        """Scans the segments of the loaded tile, in an order that is not the program's."""
        arithmetic = self._arithmetic
        subtotal = self._buffers.register("subtotal", arithmetic.term_type)
        step = subtotal.set(arithmetic.accumulate(subtotal, self._term(_ME, var("term"))))
        return [
            subtotal.set(-0.0),
            unrolled("term", SEGMENT, [step]),
            *self.scan(subtotal.rounded("double")),
        ]

    def summarise(self, start: Value) -> list[Node]:
        """Merges the segments of the loaded tile, given a `double` that guesses the sum so far."""
        arithmetic = self._arithmetic
        guess = arithmetic.pattern((start + self.before).rounded(arithmetic.type))
        return [
            *self.estimate(),
            self.own.guess.set(guess),
            *summaries.summarise(
                self.own, lambda n: self._term(_ME, n), SEGMENT, arithmetic, self._buffers
            ),
            *self.merge(),
        ]

    def merge(self) -> list[Node]:
        """Extends each thread's `own` summary over those of the following threads, while it holds.

        This is pointer jumping, so a summary can double its length in each step. The results stay
        in shared memory, in `merged` and `reach`.
        """
        own, reach = self.own, self._buffers.register("own_reach", "i32")
        later = summaries.registers(self._buffers, "later", self._arithmetic)
        joined = summaries.registers(self._buffers, "joined", self._arithmetic)
        publish = [*assign(self.merged(_ME), own), self.reach(_ME).set(reach), Barrier()]
        join = [*assign(joined, own.then(later)), *assign(own, joined)]
        join.append(reach.set(self.reach(var("next"))))
        attempt = [
            *assign(later, self.merged(var("next"))),
            *branch((own.above >= 0) & later.covers(own.even), join),
        ]
        step = [*publish, Fetch("next", reach.node), *when(var("next") < THREADS, attempt)]
        return [
            reach.set(_ME + 1),
            repeat("doubling", THREADS.bit_length() - 1, [*step, Barrier()], 1),
            *publish,
        ]

    def add_merged(self, total: Cell, steps: Cell) -> list[Node]:
        """Has the first thread add a summarised tile to `total`, and counts the steps that takes.

        A step applies a merged summary, or else adds one segment term by term.
        """
        arithmetic, at = self._arithmetic, self._buffers.register("segment", "i32")
        entry, start = var("entry"), self._buffers.register("start", arithmetic.integer)
        found = summaries.registers(self._buffers, "later", arithmetic)
        jump = [total.set(arithmetic.number(found.end(start))), at.set(self.reach(entry))]
        step = [
            Fetch("entry", at.node),
            start.set(arithmetic.pattern(total)),
            *assign(found, self.merged(entry)),
            *branch(found.covers(start), jump, [self._add_segment(total, entry), at.set(at + 1)]),
            steps.set(steps + 1),
        ]
        return when(_ME.equals(0), [at.set(0), While((at < THREADS).node, tuple(step))])

    def add_in_order(self, total: Cell, segments: Poly) -> list[Node]:
        """Has the first thread add the leading segments of the loaded tile, term by term."""
        loop = repeat("entry", segments, [self._add_segment(total, var("entry"))], 8)
        return when(_ME.equals(0), [loop])

    def _add_segment(self, total: Cell, segment: Poly) -> Node:
        added = self._arithmetic.add(total, self._term(segment, var("term")))
        return unrolled("term", SEGMENT, [total.set(added)])

    def broadcast(self, *cells: Cell) -> list[Node]:
        """Gives all threads the first thread's values of some registers."""
        name = self._buffers.declare(Buffer("broadcast", True, 8, (len(cells),)))
        shared = [Cell.at(name, each.type, number) for number, each in enumerate(cells)]
        return [
            *when(_ME.equals(0), map(Cell.set, shared, cells)),
            Barrier(),
            *map(Cell.set, cells, shared),
            Barrier(),
        ]
