"""The calls into LLVM itself: parsing, target machines, optimisation and object files."""

from __future__ import annotations

import functools
import re
import weakref
from contextlib import suppress
from typing import Any

import llvmlite.binding as binding
import llvmlite.ir

from passes.errors import InputError
from passes.ir.read import input_text, subprocess_check
from passes.ir.syntax import NAME

ModuleRef = Any
TargetMachine = Any

SAFE_SELECTION = "-fast-isel=false"
"""At -O0, LLVM 22 folds the load of a `select`'s scalar into an AVX blend, which reads 16 bytes."""

_OPTIONS_SET: set[str] = set()

_BITCODE_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_PLACE = re.compile(r"^<string>:(\d+):(\d+): error: (.*)$", re.MULTILINE)
_LONGEST_CHAIN = 1000
_TRIPLE = re.compile(r'^\s*target\s+triple\s*=\s*"([^"]*)"', re.MULTILINE)
_UNSTATED = re.compile(r'(?m)^target (triple = "unknown-unknown-unknown"|datalayout = "")$')
"""What llvmlite's builder prints for a module that names no target."""
_LAYOUT = re.compile(r"^\s*target\s+datalayout\b", re.MULTILINE)

_PROCESSOR = re.compile(r'"(?:target|tune)-cpu"="([^"]*)"')
_KNOWN_PROCESSORS = {"generic", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"}
"""These belong to this machine's architecture. Each further one that is tried joins them."""
_UNUSUAL_CODE = re.compile(
    r' (?:asm [a-z ]*"(?!", "r")|gc "|addrspace\(|ifunc |(?!fast|cold|preserve_)\w+cc |cc\d)'
    r'|<vscale|-(?:sse2?|64bit|x87)[,"]'
    r"|@llvm\.(?:experimental(?!\.noalias)|coro|vp|x86|aarch64|arm|ppc)\."
    r"|@llvm\.(?:riscv|s390|wasm|nvvm|amdgcn|\w+_register)\."
)
"""What a back end may fail on. It then ends the process."""

_UNOPTIMISED = re.compile(r'^(attributes #\d+ = [^"\n]*) optnone', re.MULTILINE)
_STRUCTORS = re.compile(r"^@llvm\.global_([cd])tors = (.*)$", re.MULTILINE)
_STRUCTOR = re.compile(rf"\{{ i32 (-?\d+), ptr (@{NAME}), ptr (null|@{NAME}) \}}")
_DEFAULT_PRIORITY = 65535

_FEATURES = re.compile(r'("target-features"=")([^"]*)')
_RETIRED_FEATURES = re.compile(
    r".(3dnowa?|avx512(er|pf)|prefetchwt1|mpx|hle|amx-transpose|avx10..-256)"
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
    if isinstance(source, binding.ModuleRef | llvmlite.ir.Module):
        source = str(source)
    if not isinstance(source, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected LLVM IR as text, bytes or a module, not {type(source).__name__}")
    input_text.check_size(len(source))
    initialise()
    if isinstance(source, str):
        return _parse_text(source, is_valid=False)
    if (data := bytes(source)).startswith(_BITCODE_MAGIC):
        return _parse_bitcode(data)
    return _parse_text(input_text.decode(data), is_valid=isinstance(source, FromCompiler))


def _parse_bitcode(data: bytes) -> ModuleRef:
    if failure := subprocess_check.read(data, is_bitcode=True):
        problem = failure.removeprefix("LLVM bitcode parsing error\n")
        producer = re.search(r"Producer: 'LLVM(\d+)", problem)
        is_newer = producer and int(producer[1]) > binding.llvm_version_info[0]
        cause = "from a newer LLVM" if is_newer else "damaged or cut off"
        raise InputError(f"the bitcode is {cause}: {problem}")
    module = load(data)
    module.data_layout = module.data_layout or _layout_of(module.triple)
    return module


def _parse_text(text: str, *, is_valid: bool) -> ModuleRef:
    text, preface = _UNSTATED.sub("", input_text.cleaned(text)), ""
    # LLVM's default layout is no real machine's, and already its parser takes alignments from it.
    if not _LAYOUT.search(text):
        triple = _TRIPLE.search(text)
        preface = f'target datalayout = "{_layout_of(triple[1] if triple else "")}"\n'
    failure = None
    if not is_valid and (
        "Debug Info Version" in text or input_text.longest_chain(text) > _LONGEST_CHAIN
    ):
        failure = subprocess_check.read((preface + text).encode(), is_bitcode=False)
    if not failure:
        try:
            return reparse(preface + text)
        except RuntimeError as error:
            failure = str(error).strip()
    place = _PLACE.search(failure)
    found = InputError(f"the module is not valid: {failure}")
    if place:
        found = InputError(place[3], int(place[1]) - bool(preface), int(place[2]))
    raise input_text.explained(found, text, binding.llvm_version_info[0])


@functools.cache
def _layout_of(triple: str) -> str:
    module = reparse("")
    module.triple = triple
    with suppress(InputError):
        return str(host_machine(module).target_data)
    return ""


def reparse(text: str) -> ModuleRef:
    """Reads IR that we printed ourselves. A failure is our own fault, not the user's."""
    module = load(_FEATURES.sub(_known_features, text))
    module.verify()
    return module


def load(code: str | bytes, beside: ModuleRef | None = None) -> ModuleRef:
    """Reads trusted text or bitcode, without verifying it.

    The module gets a context of its own, unless it is to be linked with the module `beside`.
    """
    initialise()
    context = binding.create_context() if beside is None else beside._context
    read = binding.parse_assembly if isinstance(code, str) else binding.parse_bitcode
    module = read(code, context)
    # Python finalises the members of a reference cycle in any order, and a context that goes first
    # frees its modules, which then free themselves again. This keeps it out of the module's cycle.
    weakref.finalize(module, id, context).atexit = False
    return module


def _known_features(listed: re.Match[str]) -> str:
    known = (each for each in listed[2].split(",") if not _RETIRED_FEATURES.fullmatch(each))
    return listed[1] + ",".join(known)


def host_machine(module: ModuleRef, speed_level: int = 2, jit: bool = False) -> TargetMachine:
    """The machine for a module's triple. Each function's own attributes choose its features.

    Raises `InputError` if compiling the module would end the process.
    """
    initialise()
    triple, text = module.triple or binding.get_default_triple(), str(module)
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        raise InputError(f"cannot generate code for the target '{triple}'") from None
    _rehearse_if_unusual(triple, text, speed_level)
    return target.create_target_machine(
        opt=speed_level if SAFE_SELECTION in _OPTIONS_SET else max(speed_level, 1),
        reloc="pic",
        codemodel="jitdefault" if jit else "small",
        jit=jit,
    )


def selects_safely(code: str) -> bool:
    """Says whether some instructions can do without `SAFE_SELECTION` even when unoptimised."""
    return re.search(r"= select [^,\n]*, (float|double|half) ", code) is None


def select_instructions_safely() -> None:
    """Sets `SAFE_SELECTION` for the whole process, which only a command may do.

    Without it, no code is generated at -O0, where LLVM would use its fast instruction selector.
    """
    if SAFE_SELECTION not in _OPTIONS_SET:
        binding.set_option("", SAFE_SELECTION)
        _OPTIONS_SET.add(SAFE_SELECTION)


def _rehearse_if_unusual(triple: str, text: str, speed_level: int) -> None:
    here = binding.get_process_triple().split("-")[0]
    is_native = re.fullmatch(rf"{here}(-\w+)?-linux-(gnu|musl)", triple)
    new = set(_PROCESSOR.findall(text)) - _KNOWN_PROCESSORS - {binding.get_host_cpu_name()}
    if is_native and not new and not _UNUSUAL_CODE.search(text):
        return
    if failure := subprocess_check.generate(text, speed_level):
        raise InputError(f"cannot generate code for {triple}: {failure}")
    _KNOWN_PROCESSORS.update(new if is_native else ())


@functools.cache
def require_processor(attributes: str) -> None:
    """Raises `InputError` unless this architecture's back end takes these `target_attributes`."""
    host_machine(reparse(f"define void @f() {attributes} {{ ret void }}"), 0)


def target_attributes(attributes: str) -> str:
    """The part of a function's attributes that chooses its processor."""
    return " ".join(re.findall(r'"target-(?:cpu|features)"="[^"]*"', attributes))


def fuses_multiply_add(triple: str, attributes: str) -> bool:
    """Whether a function with these attributes computes `llvm.fmuladd` with a single rounding."""
    call = "%r = call double @llvm.{}.f64(double %a, double %b, double %c)"
    processor = target_attributes(attributes)
    maybe, surely = (_assembly(triple, processor, call.format(each)) for each in ("fmuladd", "fma"))
    return maybe == surely


def converts_to_unsigned(triple: str, attributes: str) -> bool:
    """Whether an x86 function with these attributes has an instruction for `fptoui`."""
    body = "%n = fptoui double %a to i64\n%r = bitcast i64 %n to double"
    return "cvttsd2usi" in _assembly(triple, target_attributes(attributes), body)


def default_triple() -> str:
    return str(binding.get_default_triple())


@functools.cache
def _assembly(triple: str, attributes: str, body: str) -> str:
    """Features follow from a processor's name in ways that only LLVM knows, so ask its back end."""
    module = reparse(
        f"define double @f(double %a, double %b, double %c) nounwind {attributes} {{\n"
        f"{body}\nret double %r }}"
    )
    module.triple = triple or default_triple()
    return str(host_machine(module).emit_assembly(module))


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
    if SAFE_SELECTION not in _OPTIONS_SET and " optnone" in (text := str(module)):
        module = reparse(_UNOPTIMISED.sub(r"\1", text))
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
