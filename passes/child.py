"""Runs a script in another Python, for calls of LLVM or isl that may crash or never return."""

from __future__ import annotations

import subprocess
import sys

# The stack is small, so that what fits there also fits in any thread of ours.
_PREFACE = """
import resource, sys
task, seconds, *sys.path[:] = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for kind, most in (resource.RLIMIT_CPU, int(seconds)), (resource.RLIMIT_STACK, 2 << 20):
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if soft < 0 else min(soft, most), hard))
data = sys.stdin.buffer.read()
"""


def run(script: str, task: str, data: bytes, seconds: int) -> subprocess.CompletedProcess[bytes]:
    """The script sees `task`, `data` and `sys`. After so many CPU seconds it ends by SIGXCPU."""
    command = [sys.executable, "-S", "-c", _PREFACE + script, task, str(seconds), *sys.path]
    return subprocess.run(command, input=data, capture_output=True, check=False)
