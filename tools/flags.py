"""Every flag of the commands, as a table, and the settings that they stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Place = Literal["settings", "options", "dumps", "nowhere"]


@dataclass
class Settings:
    """What a command line asks for."""

    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of `passes.Options`."""
    dumps: dict[str, bool] = field(default_factory=dict)
    """Whether to print each stage of the pipeline."""
    enabled: bool = True
    target: str = "gpu"
    speed_level: int = 2
    analyze: bool = False
    remarks_passed: re.Pattern[str] | None = None
    remarks_missed: re.Pattern[str] | None = None
    remarks_file: str | None = None
    output: str = "-"
    filetype: str = "ll"
    disable_output: bool = False
    static_runtime: bool = False
    help: bool = False
    version: bool = False


@dataclass(frozen=True)
class Flag:
    """One flag. It is a switch unless it has a `metavar` or a `constant`."""

    name: str
    place: Place
    key: str
    help: str
    metavar: str = ""
    convert: Callable[[str], object] = str
    """Reads the value, or raises `ValueError` with a message for the user."""
    constant: object = None

    def store(self, settings: Settings, value: object) -> None:
        if self.place == "settings":
            setattr(settings, self.key, value)
        elif self.place != "nowhere":
            getattr(settings, self.place)[self.key] = value


Sections = dict[str, tuple[Flag, ...]]
"""Flags under the headings of `--help`."""


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) >= 2**63:
        raise ValueError(f"'{text}' is not a whole number between 0 and 2^63 - 1")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None


def _path(text: str) -> str:
    if not text:
        raise ValueError("the file name is empty")
    return text


def _choice(name: str, place: Place, key: str, text: str, *values: str) -> Flag:
    def convert(value: str) -> str:
        if value not in values:
            raise ValueError(f"'{value}' is not supported; use {' or '.join(values)}")
        return value

    return Flag(name, place, key, text, "|".join(values), convert)


def _ignored(name: str) -> Flag:
    return Flag(name, "nowhere", "", "")


# fmt: off
COMPILER: Sections = {
    "Offloading": (
        Flag("polly-acc-codegen-managed-memory", "options", "managed_memory",
             "pass host pointers to kernels, and copy nothing"),
        Flag("polly-acc-rewrite-managed-memory", "options", "rewrite_managed_memory",
             "move the heap and static arrays to managed memory"),
        Flag("polly-acc-rewrite-allocas", "options", "rewrite_allocas",
             "move stack arrays to managed memory"),
        Flag("polly-acc-rewrite-ignore-linkage-for-globals", "options",
             "rewrite_ignore_linkage_for_globals",
             "also move globals that other files could name"),
        Flag("polly-acc-mincompute", "options", "min_compute",
             "offload regions of at least N operations; 0 offloads all", "N", _count),
        Flag("polly-process-unprofitable", "options", "process_unprofitable",
             "also generate kernels for nests too small ever to pay"),
        Flag("polly-acc-emulate", "options", "emulate",
             "embed each kernel's CPU twin, for POLLY_DEVICE=emulator"),
        Flag("polly-acc-cuda-version", "options", "cuda_version",
             "generate PTX for this one target", "sm_XX"),
        Flag("polly-acc-libdevice", "options", "libdevice",
             "where NVIDIA's math library is", "PATH", _path),
        Flag("polly-acc-fastmath", "options", "fastmath",
             "let kernels reorder and fuse floating-point operations"),
        Flag("polly-acc-require-same-bits", "options", "require_same_bits",
             "keep loops on the CPU if their results could differ"),
        Flag("polly-ignore-aliasing", "options", "ignore_aliasing",
             "assume that different pointers never overlap"),
        Flag("polly-acc-use-shared", "options", "use_shared",
             "stage reused data in shared memory (default: true)"),
        Flag("polly-acc-use-private", "options", "use_private",
             "keep reused cells in registers (default: true)"),
        Flag("polly-acc-keep-on-device", "options", "keep_on_device",
             "leave arrays on the device until the host may look (default: true)"),
        Flag("polly-invariant-load-hoisting", "options", "invariant_load_hoisting",
             "read bounds and base pointers once (default: true)"),
        Flag("polly-codegen-verify", "options", "verify",
             "check the compiler's own work, and stop at a fault"),
        Flag("polly", "settings", "enabled", "false offloads nothing (default: true)"),
        _choice("polly-target", "settings", "target", "cpu offloads nothing",
                "gpu", "hybrid", "cpu"),
    ),
    "Stages": (
        Flag("polly-scops", "dumps", "scops", "with -analyze, print the polyhedral models"),
        Flag("analyze", "settings", "analyze", "print analyses in place of the module"),
        Flag("polly-acc-dump-schedule", "dumps", "schedule", "print the schedules"),
        Flag("polly-acc-dump-code", "dumps", "code", "print the host's and the kernels' loops"),
        Flag("polly-acc-dump-kernel-ir", "dumps", "kernel-ir", "print the kernels' LLVM IR"),
        Flag("polly-acc-dump-kernel-asm", "dumps", "kernel-asm", "print the kernels' PTX"),
    ),
    "Remarks": (
        Flag("pass-remarks", "settings", "remarks_passed",
             "say what was offloaded, if REGEX matches 'polly'", "REGEX", _pattern),
        Flag("pass-remarks-missed", "settings", "remarks_missed",
             "say what was not, and why", "REGEX", _pattern),
        Flag("pass-remarks-output", "settings", "remarks_file",
             "write all remarks as YAML", "FILE", _path),
    ),
    "Accepted from Polly's command lines, without effect": (
        _ignored("polly-codegen-ppcg"),
        _choice("polly-gpu-arch", "nowhere", "", "", "nvptx64"),
        _choice("polly-gpu-runtime", "nowhere", "", "", "libcudart"),
        _choice("polly-stmt-granularity", "nowhere", "", "", "bb", "scalar-indep", "store"),
        _ignored("polly-use-llvm-names"),
        _ignored("polly-remarks-minimal"),
        _ignored("polly-acc-fail-on-verify-module-failure"),
        _ignored("polly-ignore-parameter-bounds"),
        _ignored("polly-detect-fortran-arrays"),
    ),
}
"""The flags that say how to offload, whatever the command."""

OUTPUT: Sections = {
    "Output": (
        Flag("o", "settings", "output", "write to FILE; - is standard output", "FILE", _path),
        Flag("S", "settings", "filetype", "write textual IR (the default)", constant="ll"),
        _choice("filetype", "settings", "filetype", "obj writes a position-independent object",
                "ll", "obj"),
        Flag("disable-output", "settings", "disable_output", "do not write the module"),
    ),
}

LINKING: Sections = {
    "Linking": (
        Flag("static-gpuruntime", "settings", "static_runtime",
             "link the runtime into the program, which then needs nothing of this package"),
    ),
}

GENERAL: Sections = {
    "General": (
        Flag("O0", "settings", "speed_level", "do not optimise host machine code", constant=0),
        Flag("O1", "settings", "speed_level", "optimise it a little", constant=1),
        Flag("O2", "settings", "speed_level", "optimise it (the default)", constant=2),
        Flag("O3", "settings", "speed_level", "optimise it harder", constant=3),
        Flag("help", "settings", "help", "print this text", constant=True),
        Flag("h", "settings", "help", "the same", constant=True),
        Flag("version", "settings", "version", "print the version", constant=True),
    ),
}
# fmt: on
