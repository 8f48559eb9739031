"""Why a loop stays on the CPU."""

from __future__ import annotations

from enum import Enum

from passes.ir.instruction import Instruction


class Reason(Enum):
    """Each name appears in remarks. `{}` takes the detail that the rejection gives."""

    UnknownCall = (
        "it calls {}, which cannot run on the GPU; move the call out of the loop, or define the "
        "function in this file so that it can be inlined"
    )
    VolatileOrAtomic = "it has a volatile or atomic access, whose order must be kept"
    UnsupportedInstruction = "it contains '{}', which cannot run on the GPU"
    UnsupportedType = "it computes with the type {}, which the GPU lacks"
    Vectorised = (
        "it has already been vectorised; compile it with -fno-vectorize -fno-slp-vectorize "
        "-fno-unroll-loops"
    )
    IrregularControlFlow = "its control flow is irregular: {}"
    NonAffineBound = (
        "its trip count is not known when it starts; the exit test must compare the counter with "
        "a linear expression of outer counters and of values that do not change in the loop"
    )
    DataDependentExit = "it can be left early, or trap, on a condition that depends on data"
    VariantBase = (
        "it accesses memory through a pointer that changes inside the loop; use one array with "
        "computed subscripts, not an array of row pointers"
    )
    NonAffineWrite = (
        "it writes {} at a subscript that is not linear in the loop counters, so iterations may "
        "collide"
    )
    NonAffineRead = (
        "it reads {} at a subscript that is not linear in the loop counters, and the size of that "
        "array is not known here"
    )
    AssumptionNeverHolds = "{} whenever it runs"
    NoLibdevice = (
        "it calls {}, which needs NVIDIA's libdevice; install the 'math' extra (the nvidia-nvvm "
        "package) or pass -polly-acc-libdevice=PATH"
    )
    NoEffect = "it computes nothing that is used afterwards"
    NoParallelism = "its iterations depend on each other{}"
    Unprofitable = (
        "it is too small ever to pay for a kernel launch; -polly-process-unprofitable offloads it "
        "all the same"
    )
    TooComplex = "it is too complex to analyse: {}"
    UnsupportedTarget = "the module's target is not little-endian with 64-bit pointers"
    InternalError = "of an internal error in opt-py: {}"


class Rejection(Exception):  # noqa: N818 - an outcome, not a fault
    """Raised by any stage before the splice. `place` is the instruction at fault, if one is."""

    def __init__(self, reason: Reason, place: Instruction | None = None, detail: str = "") -> None:
        super().__init__(reason.value.format(detail))
        self.reason = reason
        self.place = place
