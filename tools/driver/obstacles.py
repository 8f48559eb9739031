"""The compilations that must be left to the real compiler."""

from __future__ import annotations

import os
from pathlib import Path

from gpujit._machine import NEWEST_LLVM, OLDEST_LLVM

from .jobs import Job

# Instrumentation cannot see into kernels.
_ALWAYS = {
    r"-fsanitize(-coverage.*|=.*)": "sanitizers",
    r"-fprofile-(instrument=.*|generate.*|arcs)|-ftest-coverage|-coverage-(notes|data)-file=.*": (
        "coverage or profile instrumentation"
    ),
    r"-fcuda-is-device|-fsycl-is-.*|-fopenacc": "another GPU programming model",
    r"-fembed-bitcode=(all|bitcode)": "embedded bitcode",
    r"-fwhole-program-vtables": "-fwhole-program-vtables",
    r"-fopenmp-targets=.*|--offload-targets=.*|-fopenmp-is-(target-)?device": "OpenMP offloading",
}
# These act in the back end. That is ours, not the compiler's, when the compiler is older.
_WITH_OUR_BACK_END = {
    r"-flto(=.*)?": "link-time optimisation",
    r"-split-dwarf-file": "-gsplit-dwarf",
    r"-mcmodel=(?!small).*": "-mcmodel",
    r"-fpass-plugin=.*": "-fpass-plugin",
    r"-save-temps=.*": "-save-temps",
    r"-fprofile-(instrument-use|sample-use).*": "profile-guided optimisation",
    r"-fveclib=.*": "-fveclib",
    r"-femulated-tls": "-femulated-tls",
    r"-no-integrated-as": "-fno-integrated-as",
    r"-stack-usage-file": "-fstack-usage",
}


def usable(compiler: str) -> str:
    oldest = "" if compiler == "flang" else f"{OLDEST_LLVM} to "
    return f"{compiler} {oldest}{NEWEST_LLVM}"


def obstacle(job: Job, version: int) -> str | None:
    """What keeps a job from being offloaded, in words that follow "offloading does not work"."""
    if job.is_flang and version != NEWEST_LLVM:
        return f"with this compiler; set POLLY_FLANG to a {usable('flang')}"
    if not OLDEST_LLVM <= version <= NEWEST_LLVM:
        return f"with this compiler; set POLLY_CLANG to a clang from {OLDEST_LLVM} to {NEWEST_LLVM}"
    triple = job.value("-triple")
    if not triple.startswith(f"{os.uname().machine}-") or "linux" not in triple or "x32" in triple:
        return f"for the target '{triple}'"
    if job.source != "/dev/stdin" and Path(job.source).is_fifo():
        return "on a source that can be read only once"
    for pattern, feature in _ALWAYS.items():
        if job.last(pattern):
            return f"with {feature}"
    for pattern, feature in _WITH_OUR_BACK_END.items() if version != NEWEST_LLVM else ():
        if job.last(pattern):
            return f"with {feature} before clang {NEWEST_LLVM}"
    # The linker would generate the code, without the flag that unoptimised code needs.
    if job.is_for_lto and not job.is_optimised:
        return "with link-time optimisation at -O0"
    return None
