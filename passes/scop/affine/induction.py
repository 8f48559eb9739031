"""Induction variables: the phis of a loop header that advance by a fixed step."""

from __future__ import annotations

from dataclasses import replace

from passes.algebra.poly import Condition, Poly, Select, atom, poly, select, var
from passes.ir import syntax
from passes.ir.analysis.cfg import Loop
from passes.ir.instruction import Instruction
from passes.ir.module import Block
from passes.ir.syntax import Value
from passes.model.scop import iterator
from passes.scop.affine.integer import Integer, merge
from passes.scop.affine.predicates import Counter
from passes.scop.analysis import Part, memoised

_LONGEST_RING = 4


class Induction(Part):
    def loop_of(self, phi: Instruction) -> Loop | None:
        """The loop whose header holds a phi."""
        block = self.analysis.block(phi)
        loop = self.flow.loop_of.get(block)
        return loop if loop and loop.header is block else None

    def preheader(self, loop: Loop) -> Block:
        block = self.flow.preheader(loop)
        assert block is not None
        return block

    def initial(self, phi: Instruction, loop: Loop) -> Value:
        return phi.incoming[self.preheader(loop).label]

    def following(self, phi: Instruction, loop: Loop) -> Value:
        return phi.incoming[loop.latches[0].label]

    @memoised
    def counter(self, loop: Loop) -> Counter:
        """Counts as the source's own variable does, so that subscripts keep their simple form."""
        name = iterator(len(self.region.loops_around(loop.header)) - 1)
        for direction in (1, -1):
            for phi in loop.header.phis:
                step = self.increment(phi, loop)
                if step and step[0] == direction and syntax.bits(phi.parts.type):
                    first = self.analysis.integers.at(self.initial(phi, loop), self.preheader(loop))
                    if first and first.poly.is_affine and self._is_tested(phi, loop):
                        return Counter(name, first.poly * direction)
        return Counter(name, poly(0))

    def _is_tested(self, phi: Instruction, loop: Loop) -> bool:
        """Whether an exit test looks at the phi. Fortran tests a second, falling counter."""
        if sum(self.increment(each, loop) is not None for each in loop.header.phis) == 1:
            return True
        pending = [each for source, _ in loop.exits for each in source.terminator.operands]
        tested: set[Instruction] = set()
        while pending:
            each = self.analysis.inside(pending.pop())
            if each and each not in tested:
                tested.add(each)
                pending += each.operands if each.opcode != "phi" else ()
        upwards = [each for each in loop.header.phis if (self.increment(each, loop) or [0])[0] == 1]
        return phi in tested or tested.isdisjoint(upwards)

    def increment(self, phi: Instruction, loop: Loop) -> tuple[int, frozenset[str]] | None:
        """The constant that one instruction adds to the phi, and that instruction's flags."""
        update = self.flow.definitions.get(self.following(phi, loop).text)
        if (
            update is None
            or update.opcode not in ("add", "sub")
            or update.operands[0] != phi.result
        ):
            return None
        step = update.operands[1].integer
        if step is None:
            return None
        flags = update.parts.flags - ({"nuw"} if step < 0 else set())
        return (step if update.opcode == "add" else -step), flags

    def value(self, phi: Instruction) -> Integer | None:
        loop = self.loop_of(phi)
        assert loop is not None
        if loop in self.region.folded:
            return None
        if (open_phi := self.analysis.memo.get(("stepping", loop))) and open_phi[0] is phi:
            return open_phi[1]  # type: ignore[no-any-return]
        first = self.analysis.integers.at(self.initial(phi, loop), self.preheader(loop))
        if first is None:
            return None
        counter = self.counter(loop)
        if turns := self.rotation(phi):
            return self._rotated(turns, self.preheader(loop))
        if increment := self.increment(phi, loop):
            step, flags = increment
            is_signed = first.is_signed and "nsw" in flags
            result = replace(
                first,
                poly=first.poly + (var(counter.name) - counter.first) * step,
                is_signed=is_signed,
                is_unsigned=first.is_unsigned and ("nuw" in flags or (is_signed and step > 0)),
            )
        elif open_phi or (found := self._solve(phi, loop, first, counter)) is None:
            return None
        else:
            result = found
        self.analysis.assume(self.preheader(loop), first.needs)
        return replace(result, needs=())

    @memoised
    def rotation(self, phi: Instruction) -> list[tuple[Condition, Value]]:
        """For a phi that only hands on values from before its loop: when it holds which.

        Swapped pointers do that, and so does a flag that is set in the first iteration.
        """
        loop = self.loop_of(phi)
        assert loop is not None
        if loop in self.region.folded:
            return []
        source = self.analysis.inside(following := self.following(phi, loop))
        if source is None or self.analysis.block(source) not in loop.blocks:
            count = var(self.counter(loop).name) - self.counter(loop).first
            return [(count <= 0, self.initial(phi, loop)), (count > 0, following)]
        ring = [phi]
        while (after := self.analysis.inside(self.following(ring[-1], loop))) is not phi:
            if after is None or after not in loop.header.phis or len(ring) == _LONGEST_RING:
                return []
            ring.append(after)
        counter = self.counter(loop)
        turn = (var(counter.name) - counter.first) % len(ring)
        return [(turn.equals(n), self.initial(each, loop)) for n, each in enumerate(ring)]

    def _rotated(self, turns: list[tuple[Condition, Value]], preheader: Block) -> Integer | None:
        result = None
        for when, value in reversed(turns):
            held = self.analysis.integers.at(value, preheader)
            result = held if held is None or result is None else merge(when, held, result)
            if result is None:
                return None
        return result

    def _solve(
        self, phi: Instruction, loop: Loop, first: Integer, counter: Counter
    ) -> Integer | None:
        """Evaluates the next value with the phi as an unknown, and reads the step off that."""
        name = f"unknown_{counter.name}"
        with self.analysis.tentatively():
            unknown = Integer(var(name), first.bits, is_signed=bool(first.base), base=first.base)
            self.analysis.memo["stepping", loop] = phi, unknown
            following = self.analysis.integers.at(self.following(phi, loop), loop.latches[0])
        if following is None or following.base != first.base:
            return None
        step = following.poly - var(name)
        if step.names.isdisjoint([name, counter.name]):
            value = first.poly + (var(counter.name) - counter.first) * step
        elif (kept := _kept_or_set(following.poly, name, first.poly, counter)) is not None:
            value = kept
        elif name in following.poly.names:
            # A toggle, such as `side = 1 - side`.
            second = following.poly.substitute({name: first.poly})
            if (
                counter.name in following.poly.names
                or following.poly.substitute({name: second}) != first.poly
            ):
                return None
            turn = (var(counter.name) - counter.first) % 2
            value = first.poly + (second - first.poly) * turn
            value = value if value.is_affine else select(turn.equals(0), first.poly, second)
        elif following.poly.substitute({counter.name: counter.first - 1}) == first.poly:
            value = following.poly.substitute({counter.name: var(counter.name) - 1})
        else:
            # The counter's last value, such as `j` in `for (i = 0, j = n - 1; i < n; j = i++)`.
            earlier = following.poly.substitute({counter.name: var(counter.name) - 1})
            value = select(var(counter.name) <= counter.first, first.poly, earlier)
        needs = [need.substitute({name: value}) for need in following.needs]
        self.analysis.assume(loop.latches[0], needs)
        # What was assumed on the way was forgotten with the unknown. It is found again when the
        # next value is evaluated for real, which `settle` sees to.
        self.analysis.memo["solved", phi] = loop
        return replace(unknown, poly=value)

    def settle(self) -> None:
        """Records the assumptions behind every step that was found by solving."""
        done: set[Instruction] = set()
        while pending := [
            (key[1], loop)
            for key, loop in self.analysis.memo.items()
            if isinstance(key, tuple) and key[0] == "solved" and key[1] not in done
        ]:
            for phi, loop in pending:
                done.add(phi)
                self.analysis.integers.at(self.following(phi, loop), loop.latches[0])


def _kept_or_set(following: Poly, name: str, first: Poly, counter: Counter) -> Poly | None:
    """For `if (fixed) k = e`, as a subscript that may be broadcast is updated."""
    for choice in (each for monomial in following.terms for each in monomial):
        if not isinstance(choice, Select) or not choice.condition.is_invariant:
            continue
        if (
            following == atom(choice)
            and choice.right == var(name)
            and name not in choice.left.names
        ):
            earlier = choice.left.substitute({counter.name: var(counter.name) - 1})
            return select(choice.condition & (var(counter.name) > counter.first), earlier, first)
    return None
