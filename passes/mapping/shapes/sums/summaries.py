"""What a run of additions does to any sum near a guess.

Sums are handled as their bit patterns. Within a binade, which is the numbers of one sign and
exponent, the difference of two patterns counts the ulps between them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from passes.algebra.poly import Poly, var
from passes.mapping.looptree import Node, unrolled
from passes.mapping.shapes.sums.values import Buffers, Cell, Value, typed
from passes.model.expr import Op

_V = TypeVar("_V", bound=Value, covariant=True)


@dataclass(frozen=True)
class Arithmetic:
    """The types of a sum, and the one operation that adds a term to it."""

    type: str
    term_type: str
    """Wider than `type` where a `float` is updated through `double` arithmetic."""

    @property
    def integer(self) -> str:
        """The type of a bit pattern."""
        return "i64" if self.type == "double" else "i32"

    @property
    def fraction_mask(self) -> int:
        return (1 << (52 if self.type == "double" else 23)) - 1

    @property
    def exponent_mask(self) -> int:
        return (1 << (63 if self.type == "double" else 31)) - 1 - self.fraction_mask

    def pattern(self, number: Value) -> Value:
        """All NaNs get one pattern, so that a guess of NaN is exactly right."""
        quiet_nan = self.exponent_mask + (self.fraction_mask + 1) // 2
        return number.equals(number).select(number.cast("bitcast", self.integer), quiet_nan)

    def number(self, pattern: Value) -> Value:
        return pattern.cast("bitcast", self.type)

    def accumulate(self, total: Value, term: Sequence[Value]) -> Value:
        """Adds a term in `term_type`. A term is one addend, or the two factors of a fused one."""
        if len(term) == 1:
            return total + term[0]
        return Value(Op(total.type, (term[0].node, term[1].node, total.node), "call", "fma"))

    def add(self, total: Value, term: Sequence[Value]) -> Value:
        """Adds a term to the sum, as the program does."""
        return self.accumulate(total.rounded(self.term_type), term).rounded(self.type)


class Summary(NamedTuple, Generic[_V]):
    """A run that starts from `guess + d` ends at `even + d` if d is even, and else at `odd + d`.

    This holds for `-below <= d <= above`. Both limits are 0 for a run that leaves its binade, or
    meets zero, an infinity or a NaN, and both are -1 in a summary that holds nowhere.
    """

    guess: _V
    below: _V
    above: _V
    even: _V
    odd: _V

    def covers(self, start: Value) -> Value:
        distance = start - self.guess
        return (distance >= self.below * -1) & (distance <= self.above)

    def end(self, start: Value) -> Value:
        """Where the run ends, for a start that the summary covers."""
        distance = start - self.guess
        return (distance & 1).equals(0).select(self.even, self.odd) + distance

    def then(self, later: Summary[Value]) -> Summary[Value]:
        """The summary of two consecutive runs, given that the later one covers `self.even`.

        Rounding is monotonic, so `even` and `odd` differ by 1 at most. Hence a limit that comes
        out negative can be raised to 0: it only concerns starts on its own side of the guess.
        """
        even, odd = self.even - later.guess, self.odd - later.guess
        return Summary(
            self.guess,
            self.below.min(later.below + even.min(odd)).max(0),
            self.above.min(later.above - even.max(odd)).max(0),
            later.end(self.even),
            later.end(self.odd + 1) - 1,
        )


def registers(buffers: Buffers, name: str, arithmetic: Arithmetic) -> Summary[Cell]:
    """A summary in a thread's registers."""
    return Summary(*(buffers.register(f"{name}_{f}", arithmetic.integer) for f in Summary._fields))


def assign(target: Summary[Cell], source: Summary[Value]) -> list[Node]:
    """The source must not read the target."""
    return [cell.set(value) for cell, value in zip(target, source, strict=True)]


def summarise(
    result: Summary[Cell],
    term: Callable[[Poly], Sequence[Value]],
    count: int,
    arithmetic: Arithmetic,
    buffers: Buffers,
) -> list[Node]:
    """Has one thread complete a summary whose `guess` is set, by adding its terms twice.

    The second run starts from the neighbour of the guess that differs only in its last bit.
    """
    guess, integer = result.guess, arithmetic.integer
    shift = (guess ^ 1) - guess
    runs = [buffers.register(name, arithmetic.type) for name in ("even_run", "odd_run")]
    even, odd = runs[0].cast("bitcast", integer), runs[1].cast("bitcast", integer) - shift
    lowest, highest = (buffers.register(name, integer) for name in ("lowest", "highest"))
    shrinks = buffers.register("shrinks", "i1")
    operands = term(var("term"))
    addend = arithmetic.accumulate(typed(arithmetic.term_type, -0.0), operands)
    step = [
        *(each.set(arithmetic.add(each, operands)) for each in runs),
        lowest.set(lowest.min(even.min(odd))),
        highest.set(highest.max(even.max(odd))),
        shrinks.set(shrinks | (guess < 0).select(addend > 0, addend < 0)),
    ]
    # A result at the foot of the binade may have been rounded up from the finer one below, unless
    # no term points that way. At the foot of the subnormal numbers, the sign of zero is at stake.
    exponent, foot = guess & arithmetic.exponent_mask, guess & ~arithmetic.fraction_mask
    floor = foot + (shrinks | exponent.equals(0)).cast("zext", integer)
    ceiling = guess | arithmetic.fraction_mask
    is_inside = (lowest >= floor - shift.min(0)) & (highest <= ceiling - shift.max(0))
    is_inside &= exponent < arithmetic.exponent_mask
    if arithmetic.term_type != arithmetic.type:
        is_inside &= exponent > 0  # Subnormal floats span many binades of the wider type.
    return [
        runs[0].set(arithmetic.number(guess)),
        runs[1].set(arithmetic.number(guess ^ 1)),
        lowest.set(guess),
        highest.set(guess),
        shrinks.set(0),
        unrolled("term", count, step),
        result.below.set(is_inside.select(lowest - floor, 0)),
        result.above.set(is_inside.select(ceiling - highest, 0)),
        result.even.set(arithmetic.pattern(runs[0])),
        result.odd.set(is_inside.select(odd, result.even)),
    ]
