"""The kernel of a sum: all blocks summarise its tiles, and one block then walks through them.

    estimate each tile's total
    while tiles remain:
        guess the sum at each of them, from the true value so far, and summarise it
        in the first block, until the guesses have too often been wrong:
            apply as many summaries as hold for the true value
            add the next tile with guesses from the true value, or term by term

A sum of one sign leaves its binade in a few dozen tiles. A long `float` sum drifts away from the
first guesses, and takes a few rounds. A sum that hovers near zero is added term by term.
"""

from __future__ import annotations

from collections.abc import Sequence

from passes.algebra import poly as algebra
from passes.algebra.poly import TRUE, Condition, Operand, Poly, poly, var
from passes.mapping.kernel.program import program
from passes.mapping.kernel.task import Task
from passes.mapping.looptree import (
    BLOCK,
    GRID_SIZE,
    THREAD,
    Barrier,
    Fetch,
    For,
    GridBarrier,
    Launch,
    Let,
    Node,
    Scratch,
    Variant,
    While,
    when,
)
from passes.mapping.shapes.sums import summaries
from passes.mapping.shapes.sums.summaries import Summary, assign
from passes.mapping.shapes.sums.terms import SEGMENT, THREADS, TILE, Terms
from passes.mapping.shapes.sums.tiles import Tiles
from passes.mapping.shapes.sums.values import Buffers, Cell, Value, branch, typed
from passes.model import expr
from passes.model.scop import Array

_FEW_TILES = 4
"""Up to here one block walks through the tiles unaided. Most would leave their binade anyway."""
_FEW_TERMS = 512
"""So many are added term by term in less time than it takes to summarise them."""
_SHORT_LINE = 8192
"""Up to here one thread adds the terms of a single loop in about the same time."""
_MOST_BLOCKS = 1 << 10
"""The runtime cuts this down to what the device holds at once."""
_MOST_STEPS = 96
"""A tile that takes more steps through its summaries would have been quicker without them."""
_LONGEST_PAUSE = 31
"""The most tiles that are then added term by term before summaries get another try."""
_BLOCKS_PER_PROCESSOR = 4
_HEADER = 16
"""The cells of scratch memory before its rows. Each row has a cell for each tile."""
_ROWS = len(Summary._fields) + 2

_ME, _TILES = THREAD[0], var("tiles")
_IS_LONG = _TILES > _FEW_TILES
_ONE = (poly(1), poly(1), poly(1))


class Sum:
    """A task of one sum. Its other works have no loops, and run in the first thread."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._terms = Terms(task)
        self._kernel = _Kernel(self._terms, f"sum_{task.summed[0]}")

    @property
    def is_long(self) -> Condition:
        """Whether this kernel is quicker than one thread that is fed through shared memory.

        Only a host loop, which repeats the difference, is worth having both.
        """
        is_line = bool(self.task.hosts) and all(len(work.loops) <= 1 for work in self._terms.works)
        return self._terms.most > _SHORT_LINE if is_line else TRUE

    @property
    def scratch(self) -> list[Scratch]:
        cells = algebra.ceil_div(self._terms.most, TILE) * _ROWS + _HEADER
        array = Array(self._kernel.scratch, "sum", None, 8, (poly(8),), is_local=True)
        return [Scratch(array, cells * 8), *self._terms.scratch]

    @property
    def prologue(self) -> list[Node]:
        """Clears the counter of the grid's barrier, which each launch leaves fit for the next."""
        return [Launch("general", _ONE, _ONE, 1, (Variant(0, (self._kernel.arrivals.set(0),)),))]

    def launch(self) -> list[Node]:
        task, terms, kernel = self.task, self._terms, self._kernel
        others = [each for each in task.works if each not in terms.works]
        earlier = [each for each in others if all(map(each.precedes, terms.works))]
        before = program(earlier, task.launched)
        after = program([each for each in others if each not in earlier], task.launched)
        cell = terms.works[0].target
        body = kernel.body(Cell(expr.read(cell), cell), before, after)
        blocks = algebra.select(_IS_LONG, algebra.minimum(_TILES, _MOST_BLOCKS), 1)
        launch = Launch(
            "sum",
            (blocks, poly(1), poly(1)),
            (poly(THREADS), poly(1), poly(1)),
            THREADS,
            (Variant(0, tuple(body), (*task.private, *kernel.buffers.declared.values())),),
            _BLOCKS_PER_PROCESSOR,
            meaning=Variant(0, (*before, *terms.in_order(), *after), task.private),
        )
        return [*terms.setup, Let("tiles", algebra.ceil_div(terms.count, TILE)), launch]


class _Kernel:
    def __init__(self, terms: Terms, scratch: str) -> None:
        self.scratch, self.buffers = scratch, Buffers()
        self.arrivals = Cell.at(scratch, "i32", 0)
        """The counter of the grid's barrier. A grid of one block does not use it."""
        self._terms, self._arithmetic = terms, terms.arithmetic
        self._tiles = Tiles(terms, self.buffers)
        self._total = self.buffers.register("total", terms.arithmetic.type)
        """The true sum of the tiles that are `_done`."""
        self._done = self.buffers.register("done", "i64")
        self._round = self.buffers.register("round", "i32")
        self._pause = self.buffers.register("pause", "i32")
        """How many of the next tiles to add term by term."""
        self._next_pause = self.buffers.register("next_pause", "i32")

    def _summary(self, tile: Poly) -> Summary[Cell]:
        places = (_HEADER + _TILES * row + tile for row in range(len(Summary._fields)))
        return Summary(*(Cell.at(self.scratch, self._arithmetic.integer, each) for each in places))

    def _move(self, round_: Operand, tile: Poly) -> Cell:
        """Roughly how far a tile moves the sum. Each round improves on this for the next."""
        row = len(Summary._fields) + poly(round_) % 2
        return Cell.at(self.scratch, "double", _HEADER + _TILES * row + tile)

    def body(self, cell: Cell, before: Sequence[Node], after: Sequence[Node]) -> list[Node]:
        total, done, tiles = self._total, self._done, self._tiles
        is_first = BLOCK[0].equals(0) & _ME.equals(0)
        has_terms = self._terms.count > 0
        progress = [total, done]
        posted = [Cell.at(self.scratch, c.type, _HEADER - 1 - n) for n, c in enumerate(progress)]
        share = [
            *when(is_first, map(Cell.set, posted, progress)),
            GridBarrier(self.arrivals.access),
            *map(Cell.set, progress, posted),
        ]
        estimate = [*tiles.load(var("tile"), is_first=True), *tiles.estimate()]
        estimate += when(_ME.equals(0), [self._move(0, var("tile")).set(tiles.whole)])
        each_tile = For("tile", BLOCK[0], var("tile") < _TILES, GRID_SIZE[0], tuple(estimate), 1)
        one_round = [
            *when(_IS_LONG, self._summarise()),
            GridBarrier(self.arrivals.access),
            *when(BLOCK[0].equals(0), self._walk()),
            *share,
            self._round.set(self._round + 1),
        ]
        # A cell that the program updates only under a condition may be written by nobody.
        is_changed = ~self._arithmetic.pattern(total).equals(self._arithmetic.pattern(cell))
        start, finish = [total.set(cell)], [cell.set(total, is_changed)]
        first_pass = when(TRUE if self._terms.scratch else _IS_LONG, [each_tile])
        condition, otherwise = self._terms.first.condition, self._terms.first.otherwise
        if condition is not None and otherwise is not None:
            holds = Value(condition)
            start = [total.set(cell, holds), done.set(_TILES, ~holds)]
            finish = [cell.set(holds.select(total, Value(otherwise)))]
            first_pass = when(has_terms, branch(holds, first_pass))
        return [
            *(each.set(0) for each in (total, done, self._round, self._next_pause)),
            self._pause.set(algebra.select(self._terms.count <= _FEW_TERMS, 1, 0)),
            *when(is_first, [*before, *when(has_terms, start)]),
            *first_pass,
            *share,
            While((done < _TILES).node, tuple(one_round)),
            *when(is_first, [*when(has_terms, finish), *after]),
        ]

    def _summarise(self) -> list[Node]:
        """Each block summarises a strip of the remaining tiles, and carries its guess along it."""
        tiles, arithmetic, tile, round_ = self._tiles, self._arithmetic, var("tile"), var("rounds")
        start, first, length = var("first_left"), var("strip_first"), var("strip_length")
        guess, move = (self.buffers.register(name, "double") for name in ("running_guess", "move"))
        earlier = (move.set(move + self._move(round_, tile)),)
        merged, stored = tiles.merged(0), self._summary(tile)
        is_whole = tiles.reach(0).equals(THREADS)
        # Unlike the estimate, the summary has seen how the sum rounds at about this size.
        end = arithmetic.number(merged.even).rounded("double")
        is_finite = (end - guess).equals(end - guess)
        store = [
            *assign(stored, merged),
            *branch(~is_whole, [stored.below.set(-1), stored.above.set(-1)]),
            self._move(round_ + 1, tile).set(
                (is_whole & is_finite).select(end - guess, tiles.whole)
            ),
        ]
        each_tile = [
            *tiles.load(tile),
            *tiles.summarise(guess),
            *when(_ME.equals(0), store),
            guess.set(is_whole.select(end, guess + tiles.whole)),
            Barrier(),
        ]
        is_in_strip = (tile < first + length) & (tile < _TILES)
        strip = [
            move.set(-0.0),
            For("tile", start + _ME, tile < first, poly(THREADS), earlier, 4),
            *tiles.scan(move),
            guess.set(self._total.rounded("double") + tiles.whole),
            For("tile", first, is_in_strip, poly(1), tuple(each_tile), 1),
        ]
        return [
            Fetch("rounds", self._round.node),
            Fetch("first_left", self._done.node),
            Let("strip_length", algebra.ceil_div(_TILES - start, GRID_SIZE[0])),
            Let("strip_first", start + BLOCK[0] * length),
            *when(first < _TILES, strip),
        ]

    def _walk(self) -> list[Node]:
        """Advances `_total` and `_done`, which stay the same in all threads of the block."""
        tiles, arithmetic, tile = self._tiles, self._arithmetic, var("tile")
        wrong = self.buffers.register("wrong_guesses", "i64")
        applies = self.buffers.register("applies", "i1")
        start, own = arithmetic.pattern(self._total), tiles.own
        head = summaries.registers(self.buffers, "head", arithmetic)
        look_ahead = [
            *assign(head, self._summary(tile)),
            *assign(own, self._summary(algebra.minimum(tile + _ME, _TILES - 1))),
            *when(tile + _ME >= _TILES, [own.below.set(-1), own.above.set(-1)]),
            applies.set(head.covers(start)),
            wrong.set(wrong + 1, ~applies & (head.above >= 0)),
        ]
        zero = typed(arithmetic.integer, 0)
        exact: Summary[Value] = Summary(start, zero, zero, head.end(start), head.end(start))
        jump = [
            *when(_ME.equals(0), assign(own, exact)),
            *tiles.merge(),
            self._total.set(arithmetic.number(tiles.merged(0).even)),
            self._done.set(self._done + tiles.reach(0).cast("sext", "i64")),
            Barrier(),
        ]
        step = [
            Fetch("tile", self._done.node),
            applies.set(0),
            *when(_IS_LONG, branch(self._pause.equals(0), look_ahead)),
            *branch(applies, jump, self._add_tile(tile)),
        ]
        # In a new round each block summarises its share of the remaining tiles. So the walk redoes
        # that many before it asks for one, and more once several rounds have not helped.
        share = (_TILES - var("tiles_done")) // GRID_SIZE[0] + 1
        goes_on = (self._done < _TILES) & (wrong < var("patience"))
        return [
            Fetch("tiles_done", self._done.node),
            Fetch("rounds", self._round.node),
            Let("patience", share * (var("rounds") // 4 + 1)),
            wrong.set(0),
            While(goes_on.node, tuple(step)),
        ]

    def _add_tile(self, tile: Poly) -> list[Node]:
        """Adds a tile whose summary does not hold. After one that was hard going, the next ones
        get no summaries, for a pause that doubles each time in a row that this happens."""
        tiles, total, pause, next_pause = self._tiles, self._total, self._pause, self._next_pause
        steps = self.buffers.register("steps", "i32")
        left = algebra.ceil_div(self._terms.count - tile * TILE, SEGMENT)
        in_order = [*tiles.add_in_order(total, algebra.minimum(left, THREADS))]
        is_hard = steps > _MOST_STEPS
        back_off = [
            pause.set(is_hard.select(next_pause, 0)),
            next_pause.set(is_hard.select((next_pause * 2 + 1).min(_LONGEST_PAUSE), 0)),
        ]
        with_summaries = [
            *tiles.summarise(total.rounded("double")),
            *tiles.add_merged(total, steps),
        ]
        return [
            *tiles.load(tile),
            steps.set(0),
            *branch(pause > 0, in_order, with_summaries),
            *tiles.broadcast(total, steps),
            *branch(pause > 0, [pause.set(pause - 1)], back_off),
            self._done.set(self._done + 1),
        ]
