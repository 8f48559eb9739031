"""Offloads one file as the settings ask, and reports its stages and remarks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import gpujit
import passes
from passes.ir import llvm

from . import files, remarks
from .diagnostics import CommandError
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


def offload(source: bytes, settings: Settings, *, is_cached: bool = False) -> passes.Result:
    result = run(source, settings, is_cached=is_cached)
    for remark in remarks.for_people(result.remarks):
        remarks.say(remark, settings)
    if settings.remarks_file:
        files.write(settings.remarks_file, remarks.as_yaml(result.remarks))
    return result


def run(source: bytes, settings: Settings, *, is_cached: bool = False) -> passes.Result:
    """Prints the stages that were asked for, but no remarks."""
    if not settings.enabled or settings.target == "cpu":
        result = passes.Result(ir=str(llvm.parse(source)), kernels=(), remarks=())
    else:
        options = passes.Options(**settings.options)
        stages = [stage for stage in _STAGES if _wanted(stage, settings)]
        if is_cached and not stages:
            return gpujit.offload(source, options)
        from passes import pipeline

        result = pipeline.run(source, options, dumps=frozenset(stages), tolerant=not options.verify)
        for stage in stages:
            if text := result._stages.get(stage):
                files.write("-", text.removesuffix("\n") + "\n")
    return result


def is_tolerable(error: Exception, settings: Settings) -> bool:
    """Whether a failure is ours rather than the command line's, and the plain program will do."""
    is_about_flags = isinstance(error, CommandError) and not error.place
    return not is_about_flags and not settings.options.get("verify")


def to_object(ir: str, speed_level: int) -> bytes:
    llvm.select_instructions_safely()
    module = llvm.reparse(ir)
    machine = llvm.host_machine(module, speed_level)
    llvm.optimise(module, machine, speed_level)
    return llvm.emit_object(module, machine)


def _wanted(stage: str, settings: Settings) -> bool:
    return settings.dumps.get(stage, False) and (stage != "scops" or settings.analyze)
