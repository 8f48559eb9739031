"""Schedules a model, and keeps each transformation that takes sequential work out of it."""

from __future__ import annotations

from passes.algebra.sets import BudgetExceededError
from passes.rejection import Reason, Rejection
from passes.schedule import dependences, tree
from passes.schedule.arrange import arrange
from passes.schedule.dependences import Dependences, carried_at
from passes.schedule.privatise import privatise
from passes.schedule.reductions import parallelise
from passes.schedule.snapshots import snapshot
from passes.schedule.splitting import split
from passes.schedule.tree import Node, Part, Schedule
from passes.scop.model import Scop

_BUDGET = 6_000_000
_MOST_TRIALS = 12


def schedule(scop: Scop) -> Schedule:
    with scop.sets.budget(_BUDGET):
        best = arrange(*privatise(scop))
    trials = 0
    for name in [each.name for each in best.scop.statements]:
        for transform in (snapshot, split, parallelise):
            part = next((each for each in tree.parts(best.nodes) if each.name == name), None)
            if part is None or trials == _MOST_TRIALS or not _is_stuck(part):
                break
            if transform is parallelise and part.point:
                break
            try:
                with scop.sets.budget(_BUDGET):
                    if changed := transform(best.scop, best.dependences, name):
                        trials += 1
                        trial = arrange(changed, dependences.analyse(changed))
                        best = trial if _is_better(trial, best, part) else best
            except BudgetExceededError:
                trials = _MOST_TRIALS
    _require_parallelism(best.scop, best.dependences, list(best.nodes))
    return best


def _chain(part: Part) -> int:
    """How many nested loops run the part's instances one after the other."""
    return len(part.hosts) + len(part.loops)


def _is_stuck(part: Part) -> bool:
    return _chain(part) > 1 or (bool(part.loops) and not part.point)


def _is_better(trial: Schedule, best: Schedule, stuck: Part) -> bool:
    """The statement, or the deepest of its pieces, gains parallelism, and no other loses any."""
    before = {part.name: len(part.point) for part in tree.parts(best.nodes)}
    after = {part.name: len(part.point) for part in tree.parts(trial.nodes)}
    pieces = [rank for name, rank in after.items() if name not in before]
    gains = after.get(stuck.name, max(pieces, default=0)) > len(stuck.point)
    return gains and all(after.get(name, rank) >= rank for name, rank in before.items())


def _require_parallelism(scop: Scop, found: Dependences, nodes: list[Node]) -> None:
    """A nest that is all sequential stays in a region only beside deeper, parallel ones."""
    parts = tree.parts(nodes)
    deepest = max((len(p.hosts) + len(p.point) + len(p.loops) for p in parts if p.point), default=0)
    for place in dict.fromkeys(part.statement.position[0] for part in parts):
        nest = [part for part in parts if part.statement.position[0] == place]
        worst = max(nest, key=lambda part: len(part.loops) + len(part.hosts))
        is_sequential = not any(
            part.point for part in nest if part.loops or not worst.loops or part.hosts
        )
        if is_sequential and worst.loops and len(worst.loops) + len(worst.hosts) >= deepest:
            raise Rejection(
                Reason.NoParallelism, worst.statement.origin, _culprit(scop, found, nest)
            )
    if not deepest:
        raise Rejection(Reason.NoParallelism)


def _culprit(scop: Scop, found: Dependences, nest: list[Part]) -> str:
    depths = {part.name: part.statement.depth for part in nest}
    for kind in ("flow", "false"):
        for name, flow in found.by_array.items():
            for (source, sink), relation in getattr(flow, kind).items():
                shared = min(depths.get(source, 0), depths.get(sink, 0))
                if any(carried_at(relation, level) for level in range(shared)):
                    return _advice(scop, name, source == sink and kind == "flow")
    return ""


def _advice(scop: Scop, array: str, is_recurrence: bool) -> str:
    text = f" through '{scop.arrays[array].label}'"
    writers = [each for each in scop.statements if each.target.array == array]
    if is_recurrence and any(
        each.target.type in ("float", "double")
        and any(use.access == each.target for use in each.reads)
        for each in writers
    ):
        text += (
            "; a floating-point sum or product runs in parallel only where it may be reordered "
            "(-polly-acc-fastmath or -ffast-math)"
        )
    return text
