"""Runs one case, plain and offloaded, and compares the two."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import gpujit
import passes
from gpujit import _runtime
from gpujit._jit.image import Image
from passes import pipeline
from passes.ir.llvm import FromCompiler

from ..dev import cache, frontend
from .case import DTYPES, SIZES, Call, Case
from .linking import Linked
from .memory import Memory, Spans
from .vetting import Vetter

DEVICE_FAULT = re.compile(r"CUDA_ERROR|PTX|polly emulator: error.*")


@dataclass(frozen=True)
class Bench:
    """Where cases run, and what compiles them."""

    device: str = "emulator"
    is_cached: bool = False
    """Whether clang's output goes through the checkout's cache, for a machine without clang."""
    offload: Callable[[bytes, passes.Options], passes.Result] = pipeline.run

    def compile_c(self, source: str, *flags: str) -> str:
        """Unlike `frontend.compile_c`, leaves it to `flags` whether clang optimises."""
        clang, entry = frontend.clang(), cache.entry("fuzz-ir", source, *flags)
        if clang is None:
            if ir := cache.read(entry):
                return ir
            raise frontend.NoClangError("this needs clang, or the .cache folder that --cache fills")
        command = [clang, "-x", "c", "-w", "-S", "-emit-llvm", *flags, "-o", "-", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if done.returncode:
            raise frontend.FrontEndError(done.stderr)
        if self.is_cached:
            cache.write(entry, done.stdout)
        return done.stdout


@dataclass
class Verdict:
    stage: str = "prepare"
    fault: str = ""
    """Its kind: a shrunken case must have the same. Empty if all went well."""
    detail: str = ""
    call: Call | None = None
    """The last that was tried."""
    calls: int = 0
    launches: int = 0
    reasons: set[str] = field(default_factory=set)
    """Why loops stayed on the CPU."""


def compare(case: Case, bench: Bench, verdict: Verdict, enter: Callable[[str], None]) -> None:
    """Fills in the verdict, and calls `enter` with the name of each stage as it begins."""
    enter("prepare")
    vetter = Vetter(case, bench.compile_c)
    calls = [vetted for call in case.calls if (vetted := vetter.vet(call))]
    if not calls:
        return
    modules = [bench.compile_c(each, *case.flags) for each in case.sources()]
    enter("compile")
    options = passes.Options(**case.options, emulate=bench.device == "emulator")
    results = [bench.offload(FromCompiler(each.encode()), options) for each in modules]
    verdict.reasons = {remark.name for remark in results[0].remarks if not remark.offloaded}
    enter("load")
    # An optimiser may itself exploit undefined conversions, and the defaults of replaced functions.
    is_optimised = options.verify and case.family not in ("conversions", "linking")
    offloaded = _load(case, [each.ir for each in results], 2 if is_optimised else 0)
    # Where the back end may choose what to fuse, only the two sides of a region must agree.
    plain = offloaded if "-ffp-contract=fast" in case.flags else _load(case, modules, 0)
    for verdict.call, spans in calls:
        enter("prepare")
        _runtime.select_device("cpu")
        expected = _call(plain, case, verdict.call, spans, managed=False)
        enter("run")
        os.environ.update({f"POLLY_EMULATOR_{k}": str(v) for k, v in verdict.call.emulator.items()})
        _runtime.select_device(bench.device)
        _runtime.reset_stats()
        actual = _call(offloaded, case, verdict.call, spans, managed=options.managed_memory)
        verdict.detail = expected.difference(actual) or ""
        stats = gpujit.stats()
        verdict.calls += 1
        verdict.launches += stats["launches"]
        verdict.reasons.update(why for region in stats["regions"] for why in region["reasons"])
        verdict.fault = "mismatch" if verdict.detail else ""
        if verdict.fault or any(map(DEVICE_FAULT.search, verdict.reasons)):
            return


def _load(case: Case, modules: list[str], speed_level: int) -> Image | Linked:
    if case.linking:
        return Linked(case, modules, speed_level)
    return Image(FromCompiler(modules[0].encode()), speed_level=speed_level)


def _call(image: Image | Linked, case: Case, call: Call, spans: Spans, *, managed: bool) -> Memory:
    memory = Memory(case, call, spans, managed=managed)
    variables = [each.name for each in case.arrays if each.layout == "global"]
    pointers = [memory.addresses[each.name] for each in case.arrays if each.name not in variables]
    size_type = np.ctypeslib.as_ctypes_type(np.dtype(DTYPES[case.size_type]))
    types = [*[size_type] * len(SIZES), ctypes.c_int, *[ctypes.c_void_p] * len(pointers)]
    for name in variables:
        ctypes.memmove(image.addresses[name], memory.addresses[name], memory.cells(name).nbytes)
    sizes = [call.sizes[name] for name in SIZES]
    _runtime.checked(image.function("run", None, *types), *sizes, call.seed % 5, *pointers)
    for name in variables:
        ctypes.memmove(memory.addresses[name], image.addresses[name], memory.cells(name).nbytes)
    return memory
