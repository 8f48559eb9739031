"""The model of a free-form nest: independent iterations, whose body need not be understood.

    for (line...) { for (stage...) for (k = 0; k < 1 << stage; k++) x[line][...] = ...; }

The outer loops are the *axes* of a grid, and each *point* of that grid runs the original body. An
inspector runs the body's integer arithmetic on the host, and notes each access in a *trace*. From
the traces the guard learns what to copy, and whether the points are really independent.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from passes.algebra.poly import Poly, product
from passes.model.expr import Access, Expr, Op
from passes.model.extents import Extent
from passes.model.scop import Scop
from passes.model.steps import Local, Step, Steps, locals_in

OLD = "old"
"""In the value of an `Update`, the variable for what the cell held before."""
TERM = ("term", "factor")
"""In the step of a `Fold`, the variables for what it takes in."""
WEIGHT = "weight"
"""The variable in which an inspector adds up the operations of one point."""
GUESSED = "guessed"
"""In this one it counts the iterations that the program may not make, beyond each point's share."""
_ATOMICS = {name: name for name in ("add", "sub", "and", "or", "xor", "umin", "umax")}
_ATOMICS |= {"smin": "min", "smax": "max"}


def axis_name(number: int) -> str:
    """Returns the variable that counts from zero along an axis."""
    return f"g{number}"


def turn_name(axis: int) -> str:
    """Returns the inspector's variable that changes as a loop of an axis starts or ends."""
    return f"turn{axis}"


@dataclass(frozen=True, eq=False, repr=False)
class Pointee(Expr):
    """The base for all that the pointers in a table, its operand, lead to.

    It is null, so that an offset from it is an address.
    """

    @property
    def table(self) -> str:
        return str(self.operands[0])


class Role(Enum):
    """How the points share an array that they write."""

    OWNED = auto()
    """Each cell belongs to one point, or else is scratch that each point fills for itself."""
    ATOMIC = auto()
    """Each access is an integer update that commutes with the others."""
    ORDERED = auto()
    """Each access is an update, and those of one cell must keep their order."""
    APPENDED = auto()
    """Each store goes to the next free place, which a running total counts."""
    FOLDED = auto()
    """Each cell that is written is the result of a `Fold`."""


MARKED = (Role.OWNED, Role.ORDERED)
"""With these roles an inspector marks each cell. Of any other array it finds only the ends."""


@dataclass(frozen=True)
class Trace:
    """Those accesses of an array that one inspector notes together."""

    array: str
    strides: tuple[Poly, ...] | None
    """How many bytes they move along each axis, so that only the first point needs inspecting.
    None if all points do."""

    @property
    def private_axes(self) -> list[int]:
        """The axes along which the accesses stay in place."""
        return [axis for axis, stride in enumerate(self.strides or ()) if stride == 0]


@dataclass(frozen=True, eq=False)
class Note(Step):
    """In an inspector, this stands for an access."""

    trace: Trace
    offset: Expr
    size: Expr
    is_write: bool
    is_certain: bool


@dataclass(frozen=True, eq=False)
class Update(Step):
    """A load, some arithmetic on `OLD`, and a store to the same cell. No other step sees these."""

    access: Access
    offset: Expr
    value: Expr


def atomic_form(update: Update) -> tuple[str, Expr] | None:
    """Returns the `atomicrmw` operation that does an update, and its operand."""
    value = update.value
    if not isinstance(value, Op) or value.type not in ("i32", "i64") or len(value.operands) != 2:
        return None
    operation = _ATOMICS.get(value.detail if value.opcode == "call" else value.opcode)
    for old, other in [value.operands, value.operands[::-1]][: 1 if operation == "sub" else 2]:
        is_free = all(each.text != OLD for each in locals_in(other))
        if operation and isinstance(old, Local) and old.text == OLD and is_free:
            return operation, other
    return None


@dataclass(frozen=True, eq=False)
class Exit(Step):
    """The program takes an error exit here, which only its original loops can do."""


@dataclass(frozen=True)
class Total:
    """An integer or a pointer to which each point adds something that does not depend on it.

    The body takes it from `cell`, and leaves its next value there.
    """

    cell: Access
    first: Expr
    result: Access
    assigned: Access | None = None
    """If the points replace the value instead, each says in this cell whether it has."""


@dataclass(frozen=True)
class Follower:
    """A variable that takes a new value whenever a minimum or maximum does."""

    first: Expr
    result: Access


@dataclass(frozen=True)
class Fold:
    """A sum, a minimum or the like, which is not used until the nest has ended."""

    name: str
    first: Expr
    step: Expr
    """The next value, in terms of `OLD` and of the variables in `TERM`."""
    result: Access
    """A result for the host, or else a cell of the program's, with its offset as the subscript."""
    followers: tuple[Follower, ...] = ()
    """With any, the step chooses the term if a strict comparison holds."""


@dataclass(frozen=True, eq=False)
class Term(Step):
    """If the test holds, the named fold takes in a value, or the product of two."""

    fold: str
    test: Expr
    value: Expr
    factor: Expr | None = None
    following: tuple[Expr, ...] = field(default=(), kw_only=True)
    """What each follower takes if this term wins."""


@dataclass(frozen=True)
class Mix:
    """Estimates of one point's operations, from before any inspector has run."""

    operations: Poly
    inspecting: Poly
    """As many of them take as long as the inspector of all points does over one."""
    is_rough: bool
    """Whether the lengths of some loops had to be guessed."""
    steps: int
    """The operations in the text of the body. The other members are shares of these."""
    divisions: int
    calls: int
    doubles: int


@dataclass(frozen=True, eq=False)
class FreeForm:
    scop: Scop
    """It has the parameters, arrays and assumptions. Its statements only say what is written."""
    counts: tuple[Poly, ...]
    """The length of each axis, from the outermost loop inwards."""
    body: Steps
    buffers: Mapping[str, int]
    """The size of each stack array that lives within one point."""
    roles: Mapping[str, Role]
    """Each array that the body writes has a role."""
    traces: tuple[Trace, ...]
    bounds: Mapping[str, Extent]
    """What the accesses that are in no trace may touch."""
    first_point: Steps
    every_point: Steps
    """The two inspectors, each for one point. The second is empty if no trace needs it."""
    in_place: tuple[tuple[str, str], ...]
    """A written array, and another that each point reads first. The two may be one."""
    totals: tuple[Total, ...]
    counting: Steps
    """The part of the body that advances the totals, without any other effect."""
    folds: tuple[Fold, ...]
    has_exits: bool
    mix: Mix

    @property
    def points(self) -> Poly:
        return product(self.counts)

    @property
    def tallies(self) -> list[str]:
        """The inspectors count one point's terms of a fold, or updates of an array, by its name."""
        ordered = [name for name, role in self.roles.items() if role is Role.ORDERED]
        return [*ordered, *(each.name for each in self.folds)]

    def trace_of(self, array: str) -> Trace:
        """Returns the one trace of an array whose role is `OWNED` or `ORDERED`."""
        return next(each for each in self.traces if each.array == array)
