"""Why a loop stays on the CPU."""

from __future__ import annotations

from enum import Enum

from passes.ir.instruction import Instruction


class Reason(Enum):
    """Each name appears in remarks. `{}` takes the detail that the rejection gives."""

    UnknownCall = "it calls {}"
    VolatileOrAtomic = "it has {}, whose order must be kept"
    UnsupportedInstruction = "it has {}"
    UnsupportedType = "it computes with the type {}, which the GPU lacks"
    Vectorised = (
        "it has already been vectorised; compile it with -fno-vectorize -fno-slp-vectorize "
        "-fno-unroll-loops"
    )
    IrregularControlFlow = "its control flow is irregular: {}"
    NonAffineBound = (
        "the number of its iterations depends on {}; a bound must be a linear expression of outer "
        "counters and of values that are fixed before the outermost loop"
    )
    DataDependentExit = (
        "it can stop early, on a test of {}; find the last iteration in a loop of its own, and "
        "make that the bound"
    )
    VariantBase = (
        "it goes through a pointer that depends on {}; keep the data in one array and compute the "
        "subscripts, as in a[i * n + j]"
    )
    NonAffineWrite = (
        "it writes {}, so two iterations may write the same cell; loop over the cells that are "
        "written instead"
    )
    NonAffineRead = (
        "it reads {}, so the cells that it needs are not known; test or clamp the subscript "
        "against the array's length, as in 'if (k >= 0 && k < n)'"
    )
    AssumptionNeverHolds = "each time it runs, {}"
    NoLibdevice = (
        "it calls {}, which needs NVIDIA's libdevice; install the 'math' extra (the nvidia-nvvm "
        "package) or pass -polly-acc-libdevice=PATH"
    )
    BitsMayDiffer = "-polly-acc-require-same-bits is given, and {}"
    SetsErrno = (
        "it calls {}, and the program then reads errno, which kernels do not set; "
        "-fno-math-errno says that this does not matter"
    )
    LeftToThreads = "OpenMP's threads run it, and {}"
    NoEffect = "it {}"
    NoParallelism = "its iterations depend on each other{}"
    Unprofitable = (
        "it is too small ever to pay for a kernel launch; -polly-process-unprofitable offloads it "
        "all the same"
    )
    TooComplex = "it is too complex to analyse: {}"
    UnsupportedTarget = "the module's target is not little-endian with 64-bit pointers, or is a GPU"
    InternalError = "of an internal error in opt-py: {}"


class Rejection(Exception):  # noqa: N818 - an outcome, not a fault
    """Raised by any stage before the splice. `place` is the instruction at fault, if one is."""

    def __init__(self, reason: Reason, place: Instruction | None = None, detail: str = "") -> None:
        super().__init__(reason.value.format(detail))
        self.reason = reason
        self.place = place


def limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise Rejection(Reason.TooComplex, None, f"it has more than {most} {what}")


def no_effect(*, has_exits: bool = False) -> Rejection:
    checks = "only checks for errors, and a kernel for that would not pay"
    detail = checks if has_exits else "computes nothing that is used afterwards"
    return Rejection(Reason.NoEffect, None, detail)


def no_parallelism(place: Instruction | None, variable: str, *, is_product: bool) -> Rejection:
    """For a dependence through a variable, by the programmer's name for it.

    It `is_product` only if nothing but the variable's last value is used, as a tree needs.
    """
    advice = (
        "; a floating-point product runs in parallel only where it may be reordered "
        "(-polly-acc-fastmath or -ffast-math)"
    )
    return Rejection(Reason.NoParallelism, place, f" through '{variable}'{advice * is_product}")
