"""Slices each statement down to the integer arithmetic that says where its lookups go.

An inspector runs before the region, so it can use only arrays that the region leaves alone. It
makes no load that the program would not make, so an index behind a test stays unread.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

from passes.ir.instruction import Instruction
from passes.model import expr
from passes.model.expr import Carried, Choice, Expr, Final, Gather, Load, Op, Repeat
from passes.model.inspection import MOST_FINDINGS, Inspection, Probe, Turn, is_inspected
from passes.model.scop import Scop, Statement
from passes.rejection import Reason, Rejection, limit

_NOTHING = expr.constant("i64", 0)
_NOTED = "noted"
"""The variable of an inner loop that makes each of its turns evaluate its probes."""


class _UnknownError(Exception):
    """The inspector cannot know a value. The argument says why, in the programmer's words."""


def with_inspections(scop: Scop, unbounded: Mapping[str, tuple[Instruction, str]]) -> Scop:
    """`unbounded` has a load of each array whose extent is unknown, and the words for it."""
    found = []
    for statement in scop.statements if unbounded else ():
        if arrays := [use.access.array for use in statement.reads if is_inspected(use.access)]:
            try:
                found.append(_inspection(scop, statement))
            except _UnknownError as why:
                load, place = unbounded[arrays[0]]
                raise Rejection(Reason.NonAffineRead, load, f"{place}, and {why}") from None
    scop = replace(scop, inspections=tuple(found))
    limit(len(scop.findings), MOST_FINDINGS, "ends of lookups to find")
    return scop


def _inspection(scop: Scop, statement: Statement) -> Inspection:
    root = statement.value
    if statement.guard is not None:
        root = Choice(root.type, (statement.guard, root, expr.constant(root.type, 0)))
    probes = _Slicer(scop).probes(root, frozenset())
    used = expr.names(probes)
    iterators = tuple(name for name in statement.iterators if name in used)
    domain = scop.sets.drop(statement.domain, [n for n in statement.iterators if n not in used])
    return Inspection(statement.name, domain, iterators, probes, _steering(probes))


class _Slicer:
    def __init__(self, scop: Scop) -> None:
        self._scop = scop
        self._values: dict[Expr, Expr] = {}

    def probes(self, root: Expr, known: frozenset[Expr]) -> Expr:
        """Returns what notes each lookup that evaluating an expression makes.

        The `known` nodes have been evaluated already, and their lookups noted.
        """
        if not any(map(_is_lookup, expr.walk(root))):
            return _NOTHING
        own = [each for each in expr.certain_nodes(root) if each not in known]
        known = known.union(own)
        return _together(self._own_probes(each, known) for each in own)

    def _own_probes(self, node: Expr, known: frozenset[Expr]) -> Expr:
        if isinstance(node, Gather) and is_inspected(node.access):
            return Probe("i64", (self._value(node.operands[0]),), node.access)
        if isinstance(node, Repeat):
            inside = (node.again, *node.nexts)
            if not any(_is_lookup(each) and each not in known for each in expr.walk(*inside)):
                return _NOTHING
            # The test runs once more than the body does, so the test itself notes its lookups.
            testing = self.probes(node.again, known)
            known = known.union(expr.certain_nodes(node.again))
            turn = Turn(
                "i64", (), sum(bool(e.operands) for e in expr.walk(*inside) if e not in known)
            )
            body = self.probes(Op("i64", node.nexts, "or"), known)
            return self._loop(node, _NOTED, testing, _together([body, turn]))
        if not isinstance(node, Choice):
            return _NOTHING
        sides = [self.probes(each, known) for each in node.operands[1:]]
        if all(each is _NOTHING for each in sides):
            return _NOTHING
        try:
            return Choice("i64", (self._value(node.operands[0]), *sides))
        except _UnknownError:
            # Both sides may be noted regardless, if that takes no load which is not made anyway.
            made = list(filter(_may_fault, known))
            needed = filter(_may_fault, expr.walk(*sides))
            if not all(any(expr.are_alike(one, other) for other in made) for one in needed):
                raise
            return _together(sides)

    def _value(self, node: Expr) -> Expr:
        """Returns the same value, with each inner loop cut down to what that depends on."""
        if node not in self._values:
            if isinstance(node, Final):
                loop = node.operands[0]
                assert isinstance(loop, Repeat)
                self._values[node] = self._loop(loop, loop.names[node.number], _NOTHING, _NOTHING)
            else:
                operands = tuple(map(self._value, node.operands))
                self._check(node)
                self._values[node] = replace(node, operands=operands)
        return self._values[node]

    def _check(self, node: Expr) -> None:
        if isinstance(node, Load):
            array = self._scop.arrays[node.access.array]
            if array.name in self._scop.written:
                raise _UnknownError(f"the loops change '{array.label}'")
            if array.is_on_device:
                raise _UnknownError(f"'{array.label}' is in device memory")
        if node.type in ("float", "double"):
            raise _UnknownError("floating-point values decide where it reads")

    def _loop(self, loop: Repeat, wanted: str, testing: Expr, noted: Expr) -> Expr:
        """Returns the last value of one variable, from a loop with only those that it needs."""
        again = self._value(loop.again)
        if testing is not _NOTHING:
            again = Op("i1", (again, Op("i1", (testing,), "trunc")), "or")
        steps: dict[str, tuple[Expr, Expr]] = (
            {_NOTED: (_NOTHING, noted)} if wanted == _NOTED else {}
        )
        while True:
            inside = list(expr.walk(again, *(following for _, following in steps.values())))
            used = {wanted, *(each.text for each in inside if isinstance(each, Carried))}
            missing = [n for n, name in enumerate(loop.names) if name in used - steps.keys()]
            if not missing:
                break
            for number in missing:
                ends = self._value(loop.firsts[number]), self._value(loop.nexts[number])
                steps[loop.names[number]] = ends
        firsts, nexts = zip(*steps.values(), strict=True)
        before = (self._values.get(each) for each in loop.beforehand[len(loop.names) :])
        inputs = [each for each in before if each is not None and each in inside]
        sliced = Repeat("i1", (again, *nexts, *firsts, *inputs), tuple(steps))
        return Final(steps[wanted][0].type, (sliced,), list(steps).index(wanted))


def _is_lookup(node: Expr) -> bool:
    return isinstance(node, Gather) and is_inspected(node.access)


def _may_fault(node: Expr) -> bool:
    return isinstance(node, Load | Repeat) or _may_divide_by_zero(node)


def _may_divide_by_zero(node: Expr) -> bool:
    return isinstance(node, Op) and node.opcode in expr.INTEGER_DIVISIONS


def _together(parts: Iterable[Expr]) -> Expr:
    kept = [each for each in parts if each is not _NOTHING]
    return reduce(lambda a, b: Op("i64", (a, b), "or"), kept) if kept else _NOTHING


def _steering(probes: Expr) -> frozenset[Expr]:
    roots: list[Expr] = []
    for node in expr.walk(probes):
        if isinstance(node, Repeat):
            steps = zip(node.names, node.firsts, node.nexts, strict=True)
            roots += [node.again, *(e for name, *ends in steps if name != _NOTED for e in ends)]
        elif isinstance(node, Choice):
            roots.append(node.operands[0])
        elif isinstance(node, Gather) or _may_divide_by_zero(node):
            roots += node.operands
    return frozenset(each for each in expr.walk(*roots) if isinstance(each, Load))
