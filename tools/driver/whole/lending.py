"""Finds the loops that become kernels once they can see the functions of other files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from passes import Remark
from passes.ir import syntax
from passes.ir.loans import Loan

from ..unit import place_of
from ..workers import in_parallel
from . import tasks
from .record import Record
from .tasks import Source

_OF_ARITHMETIC = re.compile(r"-ffp-contract=.*|-f(fast|unsafe)-math.*|-mreassociate|-fdenormal.*")
"""The back end applies these to all of a file, and so would to what the file borrows."""
_OF_PROCESSOR = ("-target-cpu", "-target-feature")


def _arithmetic(record: Record) -> list[str]:
    pairs = pairwise(["", *record.description.arguments])
    return [word for last, word in pairs if _OF_ARITHMETIC.fullmatch(word) or last in _OF_PROCESSOR]


class Lenders:
    """The functions that loops wish for, as far as they can be lent."""

    def __init__(self, records: Sequence[Record], is_bound: Collection[str] | None = None) -> None:
        """Only the symbols that are bound are lent, if those are known yet."""
        counts = Counter(symbol for each in records for symbol in each.description.defines)
        self._owners = {
            symbol: each
            for each in records
            for symbol in each.description.defines
            if counts[symbol] == 1 and (is_bound is None or symbol in is_bound)
            # A function with kernels of its own is better called with the residence.
            if all(name != syntax.unquote(symbol) for name, _, _ in each.description.regions)
        }
        self._loans: dict[str, Loan] = {}
        wished = (callees for each in records for _, callees in each.description.wishes)
        wanted = {symbol for each in wished if self._owners.keys() >= set(each) for symbol in each}
        asked: set[str] = set()
        while wanted := (wanted - asked) & self._owners.keys():
            asked |= wanted
            lists = (
                (each, sorted(wanted.intersection(each.description.defines))) for each in records
            )
            for found in in_parallel(tasks.lend, [each for each in lists if each[1]]):
                self._loans |= found
            wanted = {symbol for each in self._loans.values() for symbol in each.needs}

    def source(self, record: Record, functions: Collection[str] | None = None) -> Source:
        """Returns a file with the loans for the loops of some functions, or of all."""
        granted = [
            (function, closure)
            for function, callees in record.description.wishes
            if functions is None or syntax.unquote(function) in functions
            if (closure := self._closure(record, callees))
        ]
        symbols = sorted({symbol for _, closure in granted for symbol in closure})
        borrowers = tuple(sorted({function for function, _ in granted}))
        return Source(record, borrowers, {each: self._loans[each] for each in symbols})

    def _closure(self, borrower: Record, callees: Sequence[str]) -> list[str] | None:
        found = list(callees)
        for symbol in found:  # which grows on the way
            owner = self._owners.get(symbol)
            if (
                not owner
                or symbol not in self._loans
                or _arithmetic(owner) != _arithmetic(borrower)
            ):
                return None
            found += [each for each in self._loans[symbol].needs if each not in found]
        return found

    def gains(self, records: Sequence[Record]) -> Iterator[tuple[Source, list[Remark]]]:
        """Yields each file with the loans that it gains from, and the loops that then move."""
        trials = [self.source(each) for each in records]
        found = iter(in_parallel(tasks.offloaded_loops, [(each,) for each in trials if each.loans]))
        for trial in trials:
            old = set(map(tuple, trial.record.description.regions))
            new = [each for each in next(found) if place_of(each) not in old] if trial.loans else []
            source = self.source(trial.record, {each.function for each in new})
            yield source, new if source.loans else []
