"""The values that statements compute.

    Expr = Constant | Outside | Uniform | Index(Poly) | Test(Condition) | Read(Access)
         | Gather(Access, Expr) | Op(opcode, Expr...) | Choice(Expr, Expr, Expr)
         | Final(Repeat(Expr...), number) | Carried

Expressions share nodes, so they compare by identity and every walk visits a node once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from passes.algebra.poly import TRUE, Condition, Poly, Substitution, all_of
from passes.ir.layout import scalar_bytes
from passes.model.extents import Extent

OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
"""The order that holds where another, the end of a comparison's predicate, does not."""
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
"""The same order, with the operands swapped."""
INTEGER_DIVISIONS = ("sdiv", "udiv", "srem", "urem")


@dataclass(frozen=True)
class Access:
    """One value in an array.

    An affine access names its cell by `subscripts`. One whose place depends on data has none, and
    may touch any cell within its `extent`.
    """

    array: str
    subscripts: tuple[Poly, ...]
    type: str
    align: int
    extent: Extent | None = None

    @property
    def is_affine(self) -> bool:
        return self.extent is None

    def __str__(self) -> str:
        return self.array + "".join(f"[{each}]" for each in self.subscripts)

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(each.names for each in self.subscripts))

    def substitute(self, values: Substitution) -> Access:
        return replace(self, subscripts=tuple(each.substitute(values) for each in self.subscripts))

    def same_value(self, other: Access) -> bool:
        return self.is_affine and replace(self, align=other.align) == other

    def meets(self, other: Access, cell: int) -> Condition:
        """Says where two accesses of one array, with cells of `cell` bytes, may share a byte."""
        if not (self.is_affine and other.is_affine and self.subscripts):
            return TRUE
        *outer, last = (a - b for a, b in zip(self.subscripts, other.subscripts, strict=True))
        own, theirs = (max(scalar_bytes(each.type) // cell, 1) for each in (self, other))
        return all_of([*(gap.equals(0) for gap in outer), last.between(1 - own, theirs - 1)])


Placement = Callable[[Access], Access]


def in_place(access: Access) -> Access:
    return access


def moving(moves: Mapping[Access, Access]) -> Placement:
    return lambda access: moves.get(access, access)


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    type: str
    operands: tuple[Expr, ...]

    def __repr__(self) -> str:
        return _text(self, 12)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expr):
    """A number, as LLVM spells it."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Outside(Expr):
    """An operand of the host function. Only the definitions of parameters contain one."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Expr):
    """The value of a parameter."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Index(Expr):
    """A polynomial, wrapped to the type's width."""

    value: Poly


@dataclass(frozen=True, eq=False, repr=False)
class Test(Expr):
    condition: Condition


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    """A read of memory, wherever its place comes from."""

    access: Access


@dataclass(frozen=True, eq=False, repr=False)
class Read(Load):
    """A load with an affine access."""


@dataclass(frozen=True, eq=False, repr=False)
class Gather(Load):
    """A load at a byte offset, its operand, that depends on data."""


@dataclass(frozen=True, eq=False, repr=False)
class Op(Expr):
    """An LLVM instruction without side effects. `detail` is a predicate or a function's name."""

    opcode: str
    detail: str = ""
    may_reorder: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Expr):
    """`operands[0] ? operands[1] : operands[2]`, where only the chosen side is evaluated."""


@dataclass(frozen=True, eq=False, repr=False)
class Repeat(Expr):
    """`names = firsts; while (again) names = nexts;`, which only a `Final` uses.

    The operands are `again`, `nexts`, `firsts`, and what else to compute once, before the loop.
    """

    names: tuple[str, ...]

    @property
    def again(self) -> Expr:
        return self.operands[0]

    @property
    def nexts(self) -> tuple[Expr, ...]:
        return self.operands[1 : 1 + len(self.names)]

    @property
    def beforehand(self) -> tuple[Expr, ...]:
        return self.operands[1 + len(self.names) :]

    @property
    def firsts(self) -> tuple[Expr, ...]:
        return self.beforehand[: len(self.names)]


@dataclass(frozen=True, eq=False, repr=False)
class Variable(Expr):
    """A name for a value that changes while the expression around it is in use."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Carried(Variable):
    """A variable of the `Repeat` around it, in the present iteration."""


@dataclass(frozen=True, eq=False, repr=False)
class Final(Expr):
    """A variable of its operand, a `Repeat`, when that has ended."""

    number: int


def constant(type_: str, value: int) -> Constant:
    if type_ == "ptr":
        return Constant(type_, (), "null")
    return Constant(type_, (), f"{value}.0" if type_ in ("float", "double") else str(value))


def read(access: Access) -> Read:
    return Read(access.type, (), access)


def test(condition: Condition) -> Test:
    return Test("i1", (), condition)


def choice(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    if if_true is if_false or (isinstance(condition, Test) and condition.condition == TRUE):
        return if_true
    if isinstance(condition, Test) and ~condition.condition == TRUE:
        return if_false
    both_read = isinstance(if_true, Read) and isinstance(if_false, Read)
    if both_read and if_true.access == if_false.access:  # type: ignore[attr-defined]
        return if_true
    return Choice(if_true.type, (condition, if_true, if_false))


def first_of(cases: Sequence[tuple[Expr, Expr]]) -> Expr:
    """The value whose test passes. One does."""
    result = cases[-1][1]
    for passes, value in reversed(cases[:-1]):
        result = choice(passes, value, result)
    return result


def walk(*roots: Expr | None) -> Iterator[Expr]:
    """Every node once, operands before their users."""
    seen: set[Expr] = set()
    users: list[Expr] = []
    pending: list[Iterator[Expr]] = [filter(None, roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                if node.operands:
                    users.append(node)
                    pending.append(iter(node.operands))
                    break
                yield node
        else:
            pending.pop()
            if users:
                yield users.pop()


def always_needed(node: Expr) -> tuple[Expr, ...]:
    if isinstance(node, Repeat):
        return node.beforehand
    return node.operands[:1] if isinstance(node, Choice) else node.operands


def certain_nodes(root: Expr) -> dict[Expr, None]:
    """The nodes that every evaluation of an expression needs, whatever it chooses."""
    found, pending = {root: None}, [root]
    while pending:
        for operand in always_needed(pending.pop()):
            if operand not in found:
                found[operand] = None
                pending.append(operand)
    return found


def rewrite(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every node, from the leaves up."""
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        operands = tuple(new[each] for each in node.operands)
        new[node] = change(node if operands == node.operands else replace(node, operands=operands))
    return new[root]


def replaced(root: Expr, by: Mapping[Expr, Expr]) -> Expr:
    """Replaces whole parts. Unlike `rewrite`, it knows a part as it was before any change."""
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        operands = tuple(new[each] for each in node.operands)
        is_same = operands == node.operands
        new[node] = by.get(node) or (node if is_same else replace(node, operands=operands))
    return new[root]


def instantiate(root: Expr, values: Substitution, place: Placement = in_place) -> Expr:
    """Moves each access with `place`, then substitutes variables everywhere."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Read):
            return read(place(node.access).substitute(values))
        if isinstance(node, Index):
            return replace(node, value=node.value.substitute(values))
        if isinstance(node, Test):
            return test(node.condition.substitute(values))
        return choice(*node.operands) if isinstance(node, Choice) else node

    return rewrite(root, change)


def are_alike(one: Expr, other: Expr) -> bool:
    """Whether two expressions are written alike, as two loads of one cell are."""
    pending, seen = [(one, other)], set()
    while pending:
        pair = left, right = pending.pop()
        if left is not right and pair not in seen:
            seen.add(pair)
            own = [{**vars(each), "operands": len(each.operands)} for each in pair]
            if type(left) is not type(right) or own[0] != own[1]:
                return False
            pending += zip(left.operands, right.operands, strict=True)
    return True


def conjuncts(condition: Expr) -> list[Expr]:
    """Returns the conditions that must all hold, however `&&` is spelt."""
    return _joined(condition, "and", 2, ("0", "false"))


def disjuncts(condition: Expr) -> list[Expr]:
    """Returns the conditions of which one must hold, however `||` is spelt."""
    return _joined(condition, "or", 1, ("1", "-1", "true"))


def _joined(condition: Expr, opcode: str, side: int, shortcuts: tuple[str, ...]) -> list[Expr]:
    """A choice joins two conditions if its operand at `side` is one of the constant `shortcuts`."""
    found, pending, seen = [], [condition], set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        kind = "select" if isinstance(node, Choice) else getattr(node, "opcode", None)
        shortcut = node.operands[side] if kind == "select" else None
        if kind == opcode:
            pending += reversed(node.operands)
        elif isinstance(shortcut, Constant | Test) and repr(shortcut) in shortcuts:
            pending += [node.operands[3 - side], node.operands[0]]
        else:
            found.append(node)
    return found


def names(*roots: Expr | None) -> set[str]:
    """The variables and parameters that expressions mention."""
    result: set[str] = set()
    for node in walk(*roots):
        if isinstance(node, Read):
            result |= node.access.names
        elif isinstance(node, Index):
            result |= node.value.names
        elif isinstance(node, Test):
            result |= node.condition.names
        elif isinstance(node, Uniform):
            result.add(node.text)
    return result


def arrays(*roots: Expr | None) -> set[str]:
    """The arrays that expressions read."""
    return {node.access.array for node in walk(*roots) if isinstance(node, Load)}


@dataclass(frozen=True)
class Evaluation:
    """When a node is evaluated: only where `condition` holds, and always there if `is_certain`."""

    condition: Condition = TRUE
    is_certain: bool = True

    def under(self, chooser: Expr, side: bool) -> Evaluation:
        if not isinstance(chooser, Test):
            return Evaluation(self.condition, is_certain=False)
        taken = chooser.condition if side else ~chooser.condition
        return Evaluation(self.condition & taken, self.is_certain)

    def merged(self, other: Evaluation) -> Evaluation:
        if self == other or Evaluation() in (self, other):
            return other if other == Evaluation() else self
        return Evaluation(self.condition | other.condition, self.is_certain and other.is_certain)


def evaluations(root: Expr) -> dict[Expr, Evaluation]:
    """When each node of an expression is evaluated."""
    result = {root: Evaluation()}
    for node in reversed(list(walk(root))):
        own = result[node]
        found = [own] * len(node.operands)
        if isinstance(node, Choice):
            found[1:] = [own.under(node.operands[0], True), own.under(node.operands[0], False)]
        elif isinstance(node, Repeat):
            found[1 : 1 + len(node.names)] = [replace(own, is_certain=False)] * len(node.names)
        for operand, each in zip(node.operands, found, strict=True):
            result[operand] = result[operand].merged(each) if operand in result else each
    return result


def _text(node: Expr, depth: int) -> str:
    if isinstance(node, Constant | Outside | Uniform | Variable):
        return node.text
    if isinstance(node, Index):
        return f"({node.value})"
    if isinstance(node, Test):
        return str(node.condition)
    if isinstance(node, Read):
        return str(node.access)
    parts = [_text(each, depth - 1) if depth else "..." for each in node.operands]
    if isinstance(node, Choice):
        return "({} ? {} : {})".format(*parts)
    if isinstance(node, Gather):
        return f"{node.access.array}<{parts[0]}>"
    if isinstance(node, Final):
        return f"{parts[0]}.{node.number}"
    if isinstance(node, Repeat):
        steps = zip(node.names, parts[1 + len(node.names) :], parts[1:], strict=False)
        listed = "; ".join(f"{name} = {first}, {following}" for name, first, following in steps)
        return f"while({parts[0]}; {listed})"
    if not isinstance(node, Op):
        return f"{type(node).__name__}({', '.join(parts)})"
    name = node.detail if node.opcode == "call" else f"{node.opcode} {node.detail}".strip()
    return f"{name}({', '.join(parts)})"
