"""Links a program whose objects are first compiled again, each with what it needs of the others."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from passes.link.graph import CallGraph, Linker
from passes.link.plan import File, plan

from ...diagnostics import CommandError
from ...flags import Settings
from .. import unit
from ..jobs import Job
from ..processes import run_quietly
from ..unit import Unit
from ..workers import in_parallel
from . import describing, inputs, ordering, tasks
from .inputs import Inputs, Object
from .lending import Lenders
from .tasks import Source


def link(
    found: Inputs,
    plain: Job,
    provide: Callable[[Collection[Path]], bool],
    settings: Settings,
    scratch: Path,
) -> bool:
    """Writes the output of a link that has the runtime, unless it returns False or raises.

    The ordinary link is then left to do, which also reports whatever is wrong with the program.
    """
    unusable = (e for e in found.objects if not describing.is_usable(e.record.description))
    found.exclude([*unusable, *(e for e in found.objects if not found.is_replaceable(e))])
    objects, trace = found.objects, None
    if any(each.member for each in objects):
        if not provide(()):
            return False
        if (trial := run_quietly(inputs.tracing(plain, scratch / "trial"))).returncode:
            return False
        objects = found.loaded(trace := trial.stdout)
    codes = _rebuilt(objects, Linker(found.is_library, found.may_define), settings, scratch)
    if not codes or not provide([each.path for each in codes]):
        return False
    job, originals = found.replacing(codes, scratch / "link")
    if trace is not None:
        job, originals = ordering.as_traced(job, trace, originals, scratch)
    done = run_quietly(job.words)
    if done.returncode:
        if not provide(()) or run_quietly(inputs.tracing(plain, scratch / "trial")).returncode:
            return False
        raise CommandError(os.fsdecode(done.stderr))
    inputs.restore_dependencies(job, originals)
    os.write(sys.stdout.fileno(), done.stdout)
    os.write(sys.stderr.fileno(), done.stderr)
    return True


def _rebuilt(
    objects: Sequence[Object], linker: Linker, settings: Settings, scratch: Path
) -> dict[Object, bytes]:
    records = [each.record for each in objects]
    summaries = in_parallel(tasks.summarise, [(Source(each),) for each in records])
    graph = CallGraph(summaries, linker)
    bound = {
        symbol for each in records for symbol in each.description.defines if graph.bound(symbol)
    }
    sources, files = [], []
    gains = Lenders(records, bound).gains(records)
    for (source, remarks), summary in zip(gains, summaries, strict=True):
        description = source.record.description
        unit.say_remarks(Unit(describing.job_of(description, scratch), tuple(remarks)), settings)
        names = {name for name, _, _ in description.regions} | {each.function for each in remarks}
        sources.append(source)
        summary = tasks.summarise(source) if source.loans else summary
        files.append(File(summary, names, description.source))
    rebuilds = plan(files, linker)
    changed = [n for n, each in enumerate(sources) if n in rebuilds or each.loans]
    # The longest jobs start first.
    changed.sort(key=lambda n: (-len(records[n].description.regions), -len(records[n].packed)))
    work = [(sources[each], rebuilds.get(each), scratch) for each in changed]
    codes = in_parallel(tasks.compile_again, work)
    return {objects[number]: code for number, code in zip(changed, codes, strict=True)}
