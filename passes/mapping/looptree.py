"""The one form in which every kernel shape, and the host's control flow, reaches code generation.

    Node = Let | For | If | Assign                                      anywhere
         | Fetch | While | Run | Speculation                            in kernels
         | Barrier | GridBarrier | MatrixMultiply                       in kernels
         | CopyAsync | CommitCopies | WaitCopies                        in kernels
         | Launch                                                       on the host

A kernel's body may use the hardware's indices, the region's parameters, the host's variables, and
`address(array)`. Whatever it mentions becomes an argument.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields

from passes.algebra.magnitudes import Magnitudes
from passes.algebra.poly import FALSE, TRUE, Condition, Operand, Poly, poly, total, var
from passes.model import expr, steps
from passes.model.expr import Access, Expr
from passes.model.scop import Array
from passes.model.steps import Atomic, Step, Steps, Store

THREAD = tuple(var(f"thread_{axis}") for axis in "xyz")
BLOCK = tuple(var(f"block_{axis}") for axis in "xyz")
BLOCK_SIZE = tuple(var(f"block_size_{axis}") for axis in "xyz")
GRID_SIZE = tuple(var(f"grid_size_{axis}") for axis in "xyz")

BYTES_IN_LANE = 4
"""A lane hands so many bytes of each row or column to an integer `MatrixMultiply`."""


def address(name: str) -> Poly:
    """Where an array starts, or what a pointer parameter holds, as a number."""
    return var(f"address_{name}")


@dataclass(frozen=True, eq=False)
class Node:
    def __str__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(str(getattr(self, f.name)) for f in fields(self))});"
        )


Body = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Let(Node):
    """Defines a variable for the nodes that follow it in its body."""

    name: str
    value: Poly

    def __str__(self) -> str:
        return f"{self.name} = {self.value};"


@dataclass(frozen=True, eq=False)
class For(Node):
    name: str
    first: Poly
    condition: Condition
    step: Poly
    body: Body
    unroll: int | None = None
    """How many iterations to write out: 1 for none, 0 for all, None as LLVM sees fit."""


@dataclass(frozen=True, eq=False)
class If(Node):
    condition: Condition
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True, eq=False)
class Speculation(If):
    """Its two sides do the same, but `body` may use quotients that are only nearly always right.

    If one is wrong, the private scalars are put back and `otherwise` runs after all. So they must
    read nothing else that they write, and must write the same cells whatever the values.
    """


@dataclass(frozen=True, eq=False)
class Assign(Node):
    target: Access
    value: Expr
    guard: Expr | None = None
    statement: str = ""
    """The statement that this is an instance of; empty for a copy."""

    def __str__(self) -> str:
        guard = f"if ({self.guard}) " if self.guard else ""
        return f"{guard}{self.target} = {self.value};" + (
            f"  // {self.statement}" * bool(self.statement)
        )


@dataclass(frozen=True, eq=False)
class Fetch(Node):
    """Like `Let`, for a signed integer that depends on data."""

    name: str
    value: Expr

    def __str__(self) -> str:
        return f"{self.name} = {self.value};"


@dataclass(frozen=True, eq=False)
class While(Node):
    """A loop whose test depends on data."""

    test: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class Run(Node):
    """Steps of a free-form body. The other members repeat what they mention."""

    steps: Steps
    roots: tuple[Expr, ...]
    targets: tuple[Access, ...]


def run(program: Iterable[Step]) -> Run:
    listed = tuple(program)
    roots = steps.roots(listed)
    targets = [each.access for each in steps.walk(listed) if isinstance(each, Store)]
    targets += [each.access for each in expr.walk(*roots) if isinstance(each, Atomic)]
    return Run(listed, tuple(roots), tuple(targets))


@dataclass(frozen=True, eq=False)
class Barrier(Node):
    """The threads of a block wait for each other."""


@dataclass(frozen=True, eq=False)
class GridBarrier(Barrier):
    """All threads of the grid wait for each other. `counter` is zero when the kernel starts."""

    counter: Access


@dataclass(frozen=True, eq=False)
class CopyAsync(Node):
    """Copies from global to shared memory. Both addresses are multiples of `size`: 4, 8 or 16."""

    target: Access
    source: Access
    size: int


@dataclass(frozen=True, eq=False)
class CommitCopies(Node):
    """Closes a group of this thread's asynchronous copies."""


@dataclass(frozen=True, eq=False)
class WaitCopies(Node):
    groups_left: int


@dataclass(frozen=True, eq=False)
class MatrixMultiply(Node):
    """A warp's `mma.sync`, which adds its products to each cell in order.

    With g = lane / 4 and q = lane % 4, `cells[2r + c]` is C[g + 8r][2q + c]. For doubles, `left[r]`
    is A[g + 8r][q] and `right[0]` is B[q][g]. One row is m8n8k4 (sm_80), two are m16n8k4 (sm_90).

    For 32-bit sums it is m16n8k16 (sm_80), and every factor is the extension of a byte. Then
    `left[4r + t]` is A[g + 8r][4q + t], and `right[t]` is B[4q + t][g].
    """

    cells: tuple[Access, ...]
    left: tuple[Expr, ...]
    right: tuple[Expr, ...]


@dataclass(frozen=True)
class Buffer:
    """A kernel's own array: one for each block if it is shared, or else one for each thread."""

    name: str
    is_shared: bool
    cell: int
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return self.cell * math.prod(self.shape)

    def offset(self, access: Access) -> Poly:
        strides = (self.cell * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return total(each * stride for each, stride in zip(access.subscripts, strides, strict=True))


@dataclass(frozen=True)
class Scratch:
    """Memory on the device that lasts for one run of a region."""

    array: Array
    size: Poly


@dataclass(frozen=True, eq=False)
class Variant:
    architecture: int
    """The lowest compute capability that runs it, or 0 if any does."""
    body: Body
    buffers: tuple[Buffer, ...] = ()


@dataclass(frozen=True, eq=False)
class Launch(Node):
    """A kernel, where it is launched. All its variants take the same grid."""

    shape: str
    grid: tuple[Poly, Poly, Poly]
    block: tuple[Poly, Poly, Poly]
    most_threads: int
    variants: tuple[Variant, ...]
    blocks_per_processor: int = 0
    """How many blocks should fit on a multiprocessor at once, which limits their registers."""
    magnitudes: Magnitudes = field(default_factory=dict)
    """Bounds on parameters and host variables that the host has checked before it launches."""
    divisors: tuple[str, ...] = ()
    """Positive host variables by which it divides so often that their reciprocals pay."""
    advice: str = ""
    """What the programmer could do to make it faster."""
    is_in_registers: bool = False
    """Whether its work is written out on registers. LLVM's -O2 would only take a third longer."""
    scratch: tuple[Scratch, ...] = ()
    """The memory that the region needs only for this kernel."""
    meaning: Variant | None = None
    """For a kernel that relies on how numbers round, what one thread would run to the same effect.
    The plan check has no numbers, so it runs this instead."""


def when(condition: Condition, body: Iterable[Node], otherwise: Iterable[Node] = ()) -> list[Node]:
    if condition == FALSE:
        return list(otherwise)
    return list(body) if condition == TRUE else [If(condition, tuple(body), tuple(otherwise))]


def repeat(name: str, count: Operand, body: Iterable[Node], unroll: int | None = None) -> For:
    """A loop from 0 up to, but not including, `count`."""
    return For(name, poly(0), var(name) < count, poly(1), tuple(body), unroll)


def unrolled(name: str, count: int, body: Iterable[Node]) -> For:
    """Only in such loops do private arrays stay in registers."""
    return repeat(name, count, body, 0)


def copy(target: Access, source: Access) -> Assign:
    return Assign(target, expr.read(source))


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Every node, without those inside launched kernels."""
    for node in body:
        yield node
        if isinstance(node, For | If | While):
            yield from walk(node.body)
        if isinstance(node, If):
            yield from walk(node.otherwise)


def control(body: Iterable[Node]) -> Iterator[Poly | Condition]:
    """The bounds, conditions and variables of a body, and of the kernels that it launches."""
    for node in walk(body):
        if isinstance(node, Let):
            yield node.value
        elif isinstance(node, For):
            yield from (node.first, node.condition, node.step)
        elif isinstance(node, If):
            yield node.condition
        elif isinstance(node, Launch):
            yield from node.grid
            yield from control(each for variant in node.variants for each in variant.body)


def lines(body: Sequence[Node], indent: str = "") -> Iterator[str]:
    for node in body:
        if isinstance(node, For):
            note = "  // unrolled" if node.unroll == 0 else ""
            head = f"for ({node.name} = {node.first}; {node.condition}; {node.name} += {node.step})"
            yield from (f"{indent}{head} {{{note}", *lines(node.body, indent + "  "), indent + "}")
        elif isinstance(node, While):
            yield f"{indent}while ({node.test}) {{"
            yield from (*lines(node.body, indent + "  "), indent + "}")
        elif isinstance(node, If):
            yield from (f"{indent}if ({node.condition}) {{", *lines(node.body, indent + "  "))
            if node.otherwise:
                yield from (indent + "} else {", *lines(node.otherwise, indent + "  "))
            yield indent + "}"
        elif isinstance(node, Run):
            yield from steps.lines(node.steps, indent)
        elif isinstance(node, Launch):
            yield f"{indent}launch {node.shape} <<<{list(node.grid)}, {list(node.block)}>>>"
            for variant in node.variants:
                yield f"{indent}{f'sm_{variant.architecture} ' if variant.architecture else ''}{{"
                for each in variant.buffers:
                    space = "shared" if each.is_shared else "private"
                    yield f"{indent}  {space} {each.name}{''.join(f'[{n}]' for n in each.shape)};"
                yield from (*lines(variant.body, indent + "  "), indent + "}")
        else:
            yield f"{indent}{node}"
