"""Lets a child process try first whatever could make LLVM end this one."""

from __future__ import annotations

import signal
import subprocess
import sys

# The stack is small, so that what fits there also fits in any thread of ours.
# Without the option, invalid IR that has debug information is a fatal error. It is process-wide.
_CHILD = """
import resource, sys
task, seconds, *sys.path[:] = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for kind, most in (resource.RLIMIT_CPU, int(seconds)), (resource.RLIMIT_STACK, 2 << 20):
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if soft < 0 else min(soft, most), hard))
data = sys.stdin.buffer.read()
import llvmlite.binding as llvm
llvm.set_option("", "-disable-auto-upgrade-debug-info")
try:
    module = llvm.parse_bitcode(data) if task == "bitcode" else llvm.parse_assembly(data.decode())
    module.verify()
    if not task.isdigit():
        llvm.ffi.lib.LLVMPY_PrintModuleToString(module, llvm.ffi.OutputString())
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        llvm.initialize_native_asmparser()
        module.triple = module.triple or llvm.get_default_triple()
        target = llvm.Target.from_triple(module.triple)
        machine = target.create_target_machine(opt=int(task), reloc="pic", codemodel="small")
        module.data_layout = module.data_layout or str(machine.target_data)
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(int(task)))
        builder.getModulePassManager().run(module, builder)
        machine.emit_object(module)
except RuntimeError as error:
    sys.exit(str(error))
"""
_LEAST_SECONDS = 20


def read(data: bytes, *, is_bitcode: bool) -> str | None:
    """What goes wrong when a module is parsed, verified and printed, if anything does."""
    return _failure("bitcode" if is_bitcode else "text", data, seconds_per_megabyte=5)


def generate(text: str, speed_level: int) -> str | None:
    """What goes wrong when a module is compiled to an object, if anything does."""
    return _failure(str(speed_level), text.encode(), seconds_per_megabyte=200)


def _failure(task: str, data: bytes, seconds_per_megabyte: int) -> str | None:
    seconds = _LEAST_SECONDS + (seconds_per_megabyte * len(data) >> 20)
    command = [sys.executable, "-S", "-c", _CHILD, task, str(seconds), *sys.path]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    if done.returncode == 0:
        return None
    if done.returncode == -signal.SIGXCPU:
        return f"LLVM has not finished with it after {seconds} s"
    said = done.stderr.decode(errors="replace").strip().replace("LLVM ERROR: ", "")
    return (
        "\n".join(dict.fromkeys(said.split("\n"))) or "it crashes LLVM; it may be nested too deeply"
    )
