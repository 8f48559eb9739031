"""Makes the record of a source file, and turns a record back into a job for the compiler."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gpujit._machine import NEWEST_LLVM, find_compiler

from ... import files
from ...diagnostics import CommandError
from ...flags import Settings
from ..jobs import Job
from ..unit import Unit
from . import record
from .record import Description, Record

_OF_FILES = frozenset(
    [
        *("-o", "-dependency-file", "-MT", "-serialize-diagnostic-file", "-dumpdir"),
        *("-opt-record-file", "-opt-record-format", "-opt-record-passes", "-header-include-file"),
        *("-D", "-U", "-I", "-include", "-imacros", "-include-pch", "-isysroot", "-resource-dir"),
        *("-isystem", "-iquote", "-idirafter", "-internal-isystem", "-internal-externc-isystem"),
        *(
            "-module-dir",
            "-J",
            "-fintrinsic-modules-path",
            "-dependency-dot",
            "-diagnostic-log-file",
        ),
    ]
)
"""These and their values name outputs, or what only the front end reads."""
_ALSO_DROPPED = re.compile(
    r"-f(debug|coverage)-compilation-dir=.*|-f\w+-prefix-map=.*|-ftime-trace.*|-MP|-[DUI].+"
    r"|-object-file-name=.*|-stats-file=.*"
)
_NOT_REPEATABLE = re.compile(
    r"--?(load|plugin|add-plugin|fpass-plugin|split-dwarf|stack-usage|fprofile|fthin-link-bitcode"
    r"|fbasic-block-sections=list|mlink-|fembed|fmemory-profile|fxray|fcodegen-data).*|@.*"
)
"""With these, the back end runs other code, or reads or writes further files."""
_READS_MORE = re.compile(rb'\nmodule asm "(?!\.globl \w+"\n|"\n)|\.incbin|\.include')
"""Assembly may define or rename symbols behind the IR's back."""
_DEFINITION = re.compile(rb"\ndefine (?!internal|private|linkonce|weak|avail)[^@\n]*(@[\w.$]+)\(")


def is_wanted(settings: Settings) -> bool:
    options = settings.options
    is_copying = not any(
        map(options.get, ("managed_memory", "rewrite_managed_memory", "rewrite_allocas"))
    )
    is_enabled = settings.enabled and settings.target != "cpu"
    return is_enabled and is_copying and options.get("keep_on_device", True)


def _repeatable(words: Iterable[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word in _OF_FILES:
            next(rest, None)
        elif not _ALSO_DROPPED.fullmatch(word):
            yield word


def describe(unit: Unit, settings: Settings, release: int) -> Record | None:
    """Returns None if the job makes no object, or cannot be repeated from its IR alone."""
    job, ir = unit.job, unit.source
    is_object = job.action == "-emit-obj" or (job.action == "-emit-llvm-bc" and job.is_for_lto)
    if ir is None or not is_object or not is_wanted(settings) or _READS_MORE.search(ir):
        return None
    arguments = list(_repeatable(job.words[1:-3]))
    if any(map(_NOT_REPEATABLE.fullmatch, arguments)):
        return None
    description = Description(
        compiler="flang" if job.is_flang else "clang",
        release=release,
        arguments=arguments,
        source=job.source,
        options=settings.options,
        regions=unit.regions,
        defines=[each.decode() for each in _DEFINITION.findall(ir)],
        wishes=_wishes(unit),
        notes=list(unit.notes),
    )
    return Record.of(description, ir)


def _wishes(unit: Unit) -> list[tuple[str, list[str]]]:
    names = {each.function for each in unit.remarks if each.name == "UnknownCall"}
    if not names or unit.source is None:
        return []
    from passes.ir import loans
    from passes.ir.module import Module

    module = Module(unit.source.decode(errors="replace"))
    return [(each.function, list(each.callees)) for each in loans.wishes(module, names)]


def attach(found: Record, output: str) -> None:
    """An object without a record is still a good one, so a failure is not an error."""
    path = Path(output)
    with suppress(OSError, CommandError):
        if output != "-" and path.is_file():
            files.write(output, record.attached(found, path.read_bytes()))


def is_usable(description: Description) -> bool:
    """Says whether a record asks only for what this release would write into one."""
    from passes import OptionError, Options

    try:
        Options(**description.options)
    except (TypeError, OptionError):
        return False
    words = description.arguments
    return (
        (description.compiler, *words[:1]) in (("clang", "-cc1"), ("flang", "-fc1"))
        and description.release <= NEWEST_LLVM
        and not any(map(_NOT_REPEATABLE.fullmatch, words))
        and (description.release < NEWEST_LLVM or find_compiler(description.compiler) is not None)
    )


def job_of(description: Description, output: Path) -> Job:
    """The compiler is this machine's, whichever one made the object."""
    compiler = find_compiler(description.compiler) or description.compiler
    return Job(
        (
            compiler,
            *_repeatable(description.arguments),
            "-o",
            str(output),
            "-x",
            "ir",
            description.source,
        )
    )
