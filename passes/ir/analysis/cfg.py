"""Control flow: dominators, natural loops, and the edges that leave a loop only to trap."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from passes.ir import syntax
from passes.ir.instruction import Instruction
from passes.ir.intrinsics import writes_memory
from passes.ir.module import Block, Function, outline

Edge = tuple[Block, Block]
_T = TypeVar("_T")
EXCEPTION = '"polly.exception"'
"""The attribute of an argument through which a function hands its caller an exception."""
_THROWS = "@__cxa_allocate_exception"


@dataclass(eq=False)
class Loop:
    header: Block
    latches: list[Block]
    blocks: set[Block]
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)
    """The edges that leave the loop, without those that lead only to a trap."""

    def nest(self) -> list[Loop]:
        """This loop and all the loops in it, outermost first."""
        return [self, *(inner for child in self.children for inner in child.nest())]

    def writes(self) -> list[Instruction]:
        """Its instructions that may write memory, in no particular order."""
        return [each for block in self.blocks for each in block.instructions if writes_memory(each)]


def reverse_postorder(entry: _T, successors: Callable[[_T], Iterable[_T]]) -> list[_T]:
    """Every node reachable from `entry`, with earlier successors first where there is a choice."""
    order, seen = [], {entry}
    stack = [(entry, list(successors(entry)))]
    while stack:
        pending = stack[-1][1]
        if not pending:
            order.append(stack.pop()[0])
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successors(successor))))
    return order[::-1]


def has_loop(function: Function) -> bool:
    """Whether any block can run twice."""
    _, successors = outline(function.body)
    order = reverse_postorder(next(iter(successors)), successors.__getitem__)
    rank = {label: number for number, label in enumerate(order)}
    return any(rank[each] <= rank[label] for label in order for each in successors[label])


def immediate_dominators(
    order: list[_T], predecessors: Callable[[_T], Iterable[_T]]
) -> dict[_T, _T]:
    """Cooper, Harvey and Kennedy's iteration over a reverse postorder. The entry maps to itself."""
    rank = {node: number for number, node in enumerate(order)}
    result = {order[0]: order[0]}
    changed = True
    while changed:
        changed = False
        for node in order[1:]:
            common, *others = (each for each in predecessors(node) if each in result)
            for other in others:
                while common is not other:
                    if rank[common] > rank[other]:
                        common = result[common]
                    else:
                        other = result[other]
            changed |= result.get(node) is not common
            result[node] = common
    return result


class ControlFlow:
    """The reachable blocks of one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.by_label = {block.label: block for block in function.blocks}
        self.successors = {
            block: [self.by_label[label] for label in dict.fromkeys(block.terminator.targets)]
            for block in function.blocks
        }
        self.order = reverse_postorder(function.blocks[0], self.successors.__getitem__)
        self.rank = {block: number for number, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in self.successors[block]:
                self.predecessors[successor].append(block)
        self.idom = immediate_dominators(self.order, self.predecessors.__getitem__)
        self.loops: list[Loop] = []
        """The outermost loops."""
        self.loop_of: dict[Block, Loop] = {}
        """The innermost loop of each block that is in one."""
        self.traps: set[Edge] = set()
        self.doomed: set[Block] = set()
        """The blocks from which the function neither returns nor comes to a loop."""
        self._find_loops()
        self._classify_exits()

    def dominates(self, above: Block, below: Block) -> bool:
        return self._subtrees[below].start in self._subtrees[above]

    @cached_property
    def _subtrees(self) -> dict[Block, range]:
        """The blocks that each one dominates, by their numbers in a preorder of the tree."""
        sizes = dict.fromkeys(self.order, 1)
        for block in self.order[:0:-1]:
            sizes[self.idom[block]] += sizes[block]
        result, next_free = {self.order[0]: range(len(self.order))}, {self.order[0]: 1}
        for block in self.order[1:]:
            start = next_free[self.idom[block]]
            result[block], next_free[block] = range(start, start + sizes[block]), start + 1
            next_free[self.idom[block]] += sizes[block]
        return result

    def all_loops(self) -> list[Loop]:
        return [inner for loop in self.loops for inner in loop.nest()]

    def preheader(self, loop: Loop) -> Block | None:
        """The one block that enters a loop, if it does nothing else."""
        outside = [block for block in self.predecessors[loop.header] if block not in loop.blocks]
        if len(outside) == 1 and outside[0].terminator.opcode == "br":
            return outside[0] if len(self.successors[outside[0]]) == 1 else None
        return None

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {each.name: each for each in self.block_of if each.name}

    @cached_property
    def block_of(self) -> dict[Instruction, Block]:
        return {each: block for block in self.order for each in block.instructions}

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        """The instructions that use each value, debug records included."""
        result: dict[str, list[Instruction]] = {}
        for each in self.block_of:
            for name in dict.fromkeys(syntax.locals_in(each.text)[1 if each.name else 0 :]):
                result.setdefault(name, []).append(each)
        return result

    def use_sites(self, user: Instruction, name: str) -> list[Block]:
        """Where an instruction needs a value: a phi does at the end of the blocks it comes from."""
        if user.opcode != "phi":
            return [self.block_of[user]]
        sources = (
            self.by_label[label] for label, value in user.incoming.items() if value.text == name
        )
        return [block for block in sources if block in self.rank]

    def _find_loops(self) -> None:
        for header in self.order:
            latches = [each for each in self.predecessors[header] if self.dominates(header, each)]
            if not latches:
                continue
            loop = Loop(header, latches, {header}, self.loop_of.get(header))
            pending = list(latches)
            while pending:
                if (block := pending.pop()) not in loop.blocks:
                    loop.blocks.add(block)
                    pending += self.predecessors[block]
            (loop.parent.children if loop.parent else self.loops).append(loop)
            self.loop_of.update(dict.fromkeys(loop.blocks, loop))

    def _reports_error(self, loop: Loop, edge: Edge) -> bool:
        """Says whether an exit throws, or returns an error by an unlikely way of its own."""
        source, target = edge
        is_own = any(map(self._raises, target.instructions)) or all(
            self.function.is_unlikely(other.terminator, target)
            for other, same in loop.exits
            if same is target
        )
        is_rotated = any(
            last in loop.latches and not self.function.is_unlikely(last.terminator, after)
            for last, after in loop.exits
        )
        is_test = source in loop.latches or (edge == loop.exits[0] and not is_rotated)
        return (
            is_own and not is_test and self.loop_of[source] is loop and target not in self.loop_of
        )

    def _raises(self, instruction: Instruction) -> bool:
        if instruction.opcode == "store" and EXCEPTION in self.function.header:
            return EXCEPTION in self.function.arguments.get(instruction.operands[1].text, ())
        return instruction.callee == _THROWS

    def _classify_exits(self) -> None:
        doomed = self.doomed
        for block in reversed(self.order):
            if block.terminator.opcode != "ret" and doomed.issuperset(self.successors[block]):
                doomed.add(block)
        for loop in reversed(self.all_loops()):
            edges = [
                (block, target)
                for block in sorted(loop.blocks, key=self.rank.__getitem__)
                for target in self.successors[block]
                if target not in loop.blocks and (block, target) not in self.traps
            ]
            loop.exits = [edge for edge in edges if edge[1] not in doomed]
            if not loop.exits:
                # The function ends in a call such as exit(), so the loop's own test is doomed too.
                loop.exits = ([edge for edge in edges if edge[0] in loop.latches] or edges)[:1]
            loop.exits = [edge for edge in loop.exits if not self._reports_error(loop, edge)]
            self.traps.update(
                edge for edge in edges if edge not in loop.exits and self.loop_of[edge[0]] is loop
            )
