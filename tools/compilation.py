"""Offloads one file as the settings ask, and reports its stages and remarks."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import passes
from passes import pipeline
from passes.ir import llvm

from . import files, remarks
from .diagnostics import CommandError, report
from .flags import Settings

_STAGES = ("scops", "schedule", "code", "kernel-ir", "kernel-asm")


@contextmanager
def diagnosing(name: str) -> Iterator[None]:
    """Turns the compiler's exceptions into diagnostics about the file `name`."""
    try:
        yield
    except passes.InputError as error:
        place = files.display_name(name)
        if error.line:
            place += f":{error.line}:{error.column}"
        raise CommandError(error.message, place) from None
    except passes.Error as error:
        raise CommandError(str(error)) from None


def offload(source: bytes, settings: Settings) -> passes.Result:
    if not settings.enabled or settings.target == "cpu":
        result = passes.Result(ir=str(llvm.parse(source)), kernels=(), remarks=())
    else:
        options = passes.Options(**settings.options)
        stages = [stage for stage in _STAGES if _wanted(stage, settings)]
        result = pipeline.run(source, options, dumps=frozenset(stages), tolerant=not options.verify)
        for stage in stages:
            if text := result._stages.get(stage):
                files.write("-", text.removesuffix("\n") + "\n")
    _report(result.remarks, settings)
    return result


def to_object(ir: str, speed_level: int) -> bytes:
    module = llvm.parse(ir)
    machine = llvm.host_machine(module, speed_level)
    llvm.optimise(module, machine, speed_level)
    return llvm.emit_object(module, machine)


def _wanted(stage: str, settings: Settings) -> bool:
    return settings.dumps.get(stage, False) and (stage != "scops" or settings.analyze)


def _report(found: Sequence[passes.Remark], settings: Settings) -> None:
    for remark in found:
        pattern = settings.remarks_passed if remark.offloaded else settings.remarks_missed
        if remarks.selected(pattern):
            print(remarks.as_line(remark), file=sys.stderr, flush=True)
        elif remark.name == "InternalError":
            report(str(remark.location or remark.function), "warning", remark.message)
    if settings.remarks_file:
        files.write(settings.remarks_file, remarks.as_yaml(found))
