"""Makes the stand-ins for OpenMP's constructs fork, wherever the CPU is to run them.

    stand-in:   in a parallel region already ? fork : guard ? GPU version : fork

The sequential loop is left only as long as the analyses need it. Before each fork, the stand-in
announces whatever the threads will touch and no region has announced.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from passes.codegen.host import libomp
from passes.codegen.host.residence import Residences
from passes.ir import blocks, cloning
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.instruction import Instruction
from passes.ir.module import Block, Function, Module
from passes.ir.openmp import calls
from passes.ir.openmp.calls import TEAM
from passes.ir.openmp.privates import can_be_undone
from passes.ir.openmp.stand_ins import Role, StandIn
from passes.ir.openmp.teams import Teams
from passes.residency.placement import Placements
from passes.residency.touches import ANYTHING, Touch, Use

_END_OF_CPU_WORK = Touch(Use.READS, "null", ("0",))


@dataclass(frozen=True)
class Takeover:
    """Where the threads take over from the stand-in of an offloaded loop."""

    headers: Sequence[str]
    """The labels of the loop's header, and of its copy's."""
    announced: Collection[str]
    """The labels of the blocks whose accesses a region announces."""


class Forks:
    def __init__(
        self,
        module: Module,
        teams: Teams,
        takeovers: Mapping[str, Takeover],
        placements: Placements | None,
    ) -> None:
        """Comes before any other edit, while the placements still describe the functions."""
        self._module, self._teams, self._takeovers = module, teams, takeovers
        self._placements = placements
        self._touches = {symbol: self._pending(symbol) for symbol in teams.stand_ins}
        self._effects = {
            symbol: _first_effects(module.functions[symbol])
            for symbol, each in teams.stand_ins.items()
            if each.role is Role.BLOCK
        }
        if teams.stand_ins or teams.in_threads:
            libomp.declare(module)

    @property
    def touches(self) -> list[Touch]:
        return [each for listed in self._touches.values() for each in listed]

    def team_of(self, symbol: str) -> str | None:
        """Returns the argument of `libomp.CORES` for a function, unless one thread runs it."""
        if symbol in self._takeovers:
            return TEAM[0]
        return libomp.IN_A_TEAM if self._teams.runs_in_team(symbol) else None

    def _pending(self, symbol: str) -> list[Touch]:
        """Returns what to announce for the threads, where the sequential loop would start."""
        if not self._placements or symbol not in self._placements.functions:
            return []
        takeover = self._takeovers.get(symbol)
        effects = self._placements.program.effects(symbol)
        flow = effects.flow
        starts = [flow.by_label[each] for each in takeover.headers] if takeover else []

        def is_available(name: str) -> bool:
            block = flow.block_of[source] if (source := flow.definitions.get(name)) else None
            return block is None or (
                bool(starts) and all(block is not e and flow.dominates(block, e) for e in starts)
            )

        announced = takeover.announced if takeover else ()
        rest = (each for each, block in flow.block_of.items() if block.label not in announced)
        touches = effects.over(rest, is_available)
        if takeover and not self._placements.functions[symbol].is_helper:
            return [ANYTHING]
        return [*touches, *effects.at_return()] if takeover else touches

    def insert(self, residences: Residences) -> None:
        """Comes after the splice."""
        for symbol, stand_in in self._teams.stand_ins.items():
            function = self._module.functions[symbol]
            is_placed = self._placements and symbol in self._placements.functions
            editor = _Editor(self._module, function, stand_in, residences if is_placed else None)
            takeover = self._takeovers.get(symbol)
            is_led = stand_in.role in (Role.REGION, Role.ORPHAN) and symbol in self._teams.used
            if takeover:
                editor.fork_at(takeover.headers, self._touches[symbol])
            if takeover or (is_led and symbol not in self._teams.single):
                editor.test_at_entry()
            elif self._effects.get(symbol):
                editor.fork_at(self._effects[symbol], self._touches[symbol])
            elif not is_led:
                editor.always_fork(self._touches[symbol])
            function.blocks[:] = blocks.pruned(function.blocks)


def _first_effects(function: Function) -> list[str]:
    """Returns where a block needs its team, so that `if (timing) start();` seldom forks.

    The list is empty if that is at once.
    """
    flow = ControlFlow(function)
    found = [b for b in flow.order if not all(can_be_undone(flow, e) for e in b.instructions)]
    return [] if flow.order[0] in found else [each.label for each in found]


class _Editor:
    def __init__(
        self, module: Module, function: Function, stand_in: StandIn, residences: Residences | None
    ) -> None:
        self._function, self._role = function, stand_in.role
        self._residence = residences and residences.of(function)
        self._names = blocks.fresh_names(function, "fork")
        self._place = cloning.any_place(function)
        threaded = module.functions[stand_in.threaded]
        if stand_in.role is Role.ORPHAN:
            listed = ", ".join(cloning.parameters(function))
            self._call = f"call {cloning.result_of(threaded)} {threaded.symbol}({listed})"
        else:
            given = {name: words[0] for name, words in list(threaded.arguments.items())[1:]}
            fork = libomp.add_fork(module, threaded, list(given.values()))
            given |= dict.fromkeys(TEAM, "i32")
            self._call = f"call void {fork}({', '.join(f'{t} {n}' for n, t in given.items())})"

    def _forking(self, touches: Sequence[Touch], first: Sequence[str] = ()) -> list[Instruction]:
        def announce(listed: Sequence[Touch]) -> list[str]:
            at = self._residence
            lines = (line for t in listed for line in at.lines(t, next(self._names))) if at else ()
            return [each + self._place for each in lines]

        *call, end = cloning.returning(self._function, self._call + self._place, next(self._names))
        return blocks.instructions(
            *announce(touches), *first, *call, *announce([_END_OF_CPU_WORK]), end
        )

    def _fork_unless(
        self, block: Block, position: int, lines: list[str], condition: str, code: list[Instruction]
    ) -> None:
        rest = blocks.split(self._function, block, position, next(self._names))
        fork = Block(next(self._names), code)
        self._function.blocks.append(fork)
        branch = f"br i1 {condition}, label {rest.label}, label {fork.label}"
        block.instructions[-1:] = blocks.instructions(*lines, branch)

    def always_fork(self, touches: Sequence[Touch]) -> None:
        blocks.separate_variables(self._function, next(self._names))
        self._function.blocks[0].instructions[-1:] = self._forking(touches)

    def fork_at(self, headers: Collection[str], touches: Sequence[Touch]) -> None:
        """The threads make their own private arrays, so those made so far are freed."""
        flow = ControlFlow(self._function)
        is_loop = self._role is Role.LOOP
        made = [each for each in flow.block_of if each.callee == "@malloc" and is_loop]

        def freeing(block: Block, earlier: Collection[Instruction]) -> list[str]:
            above = (
                e
                for e in made
                if flow.block_of[e] is not block and flow.dominates(flow.block_of[e], block)
            )
            return [
                f"call void @free({e.result})"
                for e in (*above, *filter(made.__contains__, earlier))
            ]

        for block in flow.order:
            if block.label in headers:
                block.instructions = [*block.phis, *self._forking(touches, freeing(block, ()))]
            for position, each in reversed(list(enumerate(block.instructions))):
                if each.callee == calls.REQUIRE:
                    del block.instructions[position]
                    fork = self._forking([ANYTHING], freeing(block, block.instructions[:position]))
                    self._fork_unless(block, position, [], each.operands[0].text, fork)

    def test_at_entry(self) -> None:
        """Nothing is offloaded from inside a team, and without a device a region forks once."""
        name = next(self._names)
        lines = [f"{name}.nested = call i32 @omp_in_parallel(){self._place}"]
        if self._role is Role.LOOP:
            lines.append(f"{name} = icmp eq i32 {name}.nested, 0")
        else:
            lines += [
                f"{name}.device = call i32 @polly_mayHaveDevice(){self._place}",
                f"{name}.is_outermost = icmp eq i32 {name}.nested, 0",
                f"{name}.has_device = icmp ne i32 {name}.device, 0",
                f"{name} = and i1 {name}.is_outermost, {name}.has_device",
            ]
        rest = blocks.separate_variables(self._function, next(self._names))
        self._fork_unless(rest, 0, lines, name, self._forking([ANYTHING]))
