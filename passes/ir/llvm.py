"""The calls into LLVM itself: parsing, target machines, optimisation and object files."""

from __future__ import annotations

import functools
import re
import subprocess
import sys
from typing import Any

import llvmlite.binding as binding
import llvmlite.ir

from passes.errors import InputError
from passes.ir.syntax import NAME

ModuleRef = Any
TargetMachine = Any

_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_PLACE = re.compile(r"^<string>:(\d+):(\d+): error: (.*)$", re.MULTILINE)

# LLVM aborts the process on damaged bitcode, and on invalid IR that has debug information. The
# option that prevents the second is process-wide, so a child process reads such input first.
_TRIAL = """
import sys
sys.path[:] = sys.argv[2:]
import llvmlite.binding as llvm
llvm.set_option("", "-disable-auto-upgrade-debug-info")
data = sys.stdin.buffer.read()
try:
    module = llvm.parse_bitcode(data) if sys.argv[1] else llvm.parse_assembly(data.decode())
    module.verify()
except RuntimeError as error:
    sys.exit(str(error))
"""

_STRUCTORS = re.compile(r"^@llvm\.global_([cd])tors = (.*)$", re.MULTILINE)
_STRUCTOR = re.compile(rf"\{{ i32 (-?\d+), ptr (@{NAME}), ptr (null|@{NAME}) \}}")
_DEFAULT_PRIORITY = 65535

_FEATURES = re.compile(r'("target-features"=")([^"]*)')
_RETIRED_FEATURES = re.compile(
    r".(3dnowa?|avx512(er|pf)|prefetchwt1|mpx|amx-transpose|avx10..-256)"
)
"""Older front ends name these for -march=native. Our LLVM would complain, and ignore them."""


class FromCompiler(bytes):
    """Text that a front end has just printed, which is therefore safe to read in this process."""


@functools.cache
def initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()


def parse(source: object) -> ModuleRef:
    """A verified module of its own, from text, bitcode or either kind of llvmlite module."""
    if isinstance(source, FromCompiler):
        return _read(_decode(source))
    if isinstance(source, binding.ModuleRef | llvmlite.ir.Module):
        source = str(source)
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        if data.startswith(_BITCODE_MAGIC):
            _try_in_child(data, bitcode=True)
            return _read(data)
        source = _decode(data)
    if not isinstance(source, str):
        raise TypeError(f"expected LLVM IR as text, bytes or a module, not {type(source).__name__}")
    text = source.removeprefix("\ufeff")
    if "\0" in text:
        before = text[: text.index("\0")]
        column = len(before) - before.rfind("\n")
        raise InputError("the input contains a NUL byte", before.count("\n") + 1, column)
    if "Debug Info Version" in text:
        _try_in_child(text.encode(), bitcode=False)
    return _read(text)


def reparse(text: str) -> ModuleRef:
    """Reads IR that we printed ourselves. A failure is our own fault, not the user's."""
    initialise()
    module = binding.parse_assembly(_FEATURES.sub(_known_features, text), binding.create_context())
    module.verify()
    return module


def _known_features(listed: re.Match[str]) -> str:
    known = (each for each in listed[2].split(",") if not _RETIRED_FEATURES.fullmatch(each))
    return listed[1] + ",".join(known)


def _decode(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", errors="replace")
    text = data.decode("utf-8", errors="surrogateescape")
    # A byte that is not UTF-8 can only be in a comment or a string, where LLVM reads \XX.
    return re.sub("[\udc80-\udcff]", lambda match: f"\\{ord(match[0]) - 0xDC00:02X}", text)


def _read(source: str | bytes) -> ModuleRef:
    initialise()
    try:
        if isinstance(source, str):
            return reparse(source)
        module = binding.parse_bitcode(source, binding.create_context())
        module.verify()
    except RuntimeError as error:
        raise _input_error(str(error)) from None
    return module


def _try_in_child(data: bytes, *, bitcode: bool) -> None:
    command = [sys.executable, "-S", "-c", _TRIAL, "bitcode" if bitcode else "", *sys.path]
    trial = subprocess.run(command, input=data, capture_output=True, check=False)
    if trial.returncode != 0:
        raise _input_error(trial.stderr.decode(errors="replace") or "LLVM cannot read the input")


def _input_error(report: str) -> InputError:
    if place := _PLACE.search(report):
        return InputError(place[3], int(place[1]), int(place[2]))
    report = report.strip()
    if report.startswith("LLVM bitcode parsing error"):
        return InputError("invalid bitcode: " + report.partition("\n")[2])
    return InputError("the module is not valid: " + report)


def host_machine(module: ModuleRef, speed_level: int = 2, jit: bool = False) -> TargetMachine:
    """The machine for a module's triple. Each function's own attributes choose its features."""
    initialise()
    try:
        target = binding.Target.from_triple(module.triple or binding.get_default_triple())
    except RuntimeError:
        raise InputError(f"cannot generate code for the target '{module.triple}'") from None
    return target.create_target_machine(
        opt=speed_level, reloc="pic", codemodel="jitdefault" if jit else "small", jit=jit
    )


def target_attributes(attributes: str) -> str:
    """The part of a function's attributes that chooses its processor."""
    return " ".join(re.findall(r'"target-(?:cpu|features)"="[^"]*"', attributes))


def fuses_multiply_add(triple: str, attributes: str) -> bool:
    """Whether a function with these attributes computes `llvm.fmuladd` with a single rounding."""
    return _fuses(triple, target_attributes(attributes))


@functools.cache
def _fuses(triple: str, attributes: str) -> bool:
    # Features follow from the processor's name in ways that only LLVM knows, so ask its back end.
    def assembly(body: str) -> list[str]:
        module = reparse(
            f"define double @f(double %a, double %b, double %c) nounwind {attributes} {{\n"
            f"%r = call double @llvm.{body}.f64(double %a, double %b, double %c)\nret double %r }}"
        )
        module.triple = triple or binding.get_default_triple()
        return str(host_machine(module).emit_assembly(module)).splitlines()

    return assembly("fmuladd") == assembly("fma")


def pass_builder(machine: TargetMachine, speed_level: int, *, vectorise: bool = False) -> Any:
    tuning = binding.create_pipeline_tuning_options(speed_level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = vectorise
    return binding.create_pass_builder(machine, tuning)


def optimise(
    module: ModuleRef, machine: TargetMachine, speed_level: int, *, vectorise: bool = True
) -> None:
    """Runs LLVM's default pipeline, as `clang -O<speed_level>` would."""
    builder = pass_builder(machine, speed_level, vectorise=vectorise and speed_level > 1)
    run_passes(builder.getModulePassManager(), module, builder)


def run_passes(manager: Any, code: Any, builder: Any) -> None:
    """Runs a pass manager on a module or a function, and frees it, which llvmlite 0.50 does not."""
    manager.run(code, builder)
    binding.newpassmanagers.NewPassManager._dispose(manager)
    manager.detach()


def emit_object(module: ModuleRef, machine: TargetMachine) -> bytes:
    """The module as an object file. LLVM changes the module on the way."""
    return bytes(machine.emit_object(_for_linker(module, machine)))


def emit_assembly(module: ModuleRef, machine: TargetMachine) -> str:
    return str(machine.emit_assembly(_for_linker(module, machine)))


def _for_linker(module: ModuleRef, machine: TargetMachine) -> ModuleRef:
    if not module.triple:
        module.triple = machine.triple
    if not module.data_layout:
        module.data_layout = str(machine.target_data)
    # Only LLVM's own lists have this linkage. Names are no guide: llvmlite fails on some.
    has_lists = any(each.linkage == binding.Linkage.appending for each in module.global_variables)
    if not has_lists or "linux" not in module.triple:
        return module
    text = str(module)
    return reparse(_STRUCTORS.sub(lambda listed: _as_array_entries(listed, text), text))


def _as_array_entries(listed: re.Match[str], text: str) -> str:
    """llvmlite would put constructors in `.ctors`, which lld links but nothing then runs."""
    array = ".init_array" if listed[1] == "c" else ".fini_array"
    lines = []
    for number, (priority, function, key) in enumerate(_STRUCTOR.findall(listed[2])):
        suffix = "" if int(priority) == _DEFAULT_PRIORITY else f".{int(priority):05}"
        # An entry with a key is dropped with the key's group, so that it runs once in a program.
        group = f", comdat(${key[1:]})" if f"\n${key[1:]} = comdat " in text else ""
        place = f'section "{array}{suffix}"{group}'
        lines.append(f"@polly{array}.{number} = private global ptr {function}, {place}")
    return "\n".join(lines)
