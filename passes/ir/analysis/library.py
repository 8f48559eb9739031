"""The library functions whose use of the program's memory is known."""

from __future__ import annotations

import re

from passes.ir.analysis import linkage
from passes.ir.analysis.cfg import ControlFlow
from passes.ir.analysis.habits import Habits
from passes.ir.analysis.math_functions import LIBRARY_FUNCTIONS, UNRESERVED_NAMES
from passes.ir.attributes import string_attribute
from passes.ir.instruction import Instruction
from passes.ir.module import Module

# A signature has a letter for each argument. None of these functions keeps a pointer.
#   -  a number, or a handle such as a FILE
#   r  points into an object that is read
#   w  points into an object that is written
#   R  points to bytes that are read: as many as the product of the next run of `n` arguments
#   W  the same, written
#   F  the same, freed
#   x  points to an object that is freed
#   d  a Fortran descriptor whose elements are read
#   D  the same, written
#   o  points into an object that is read, as is what that object points to
#   O  the same, written; the object may be made to point to new memory
#   f  a printf format; the pointers among the further arguments are strings
#   s  a scanf format; the further arguments are written

SIGNATURE = "polly.signature"
"""The attribute by which a front end gives a function of its own such a signature."""

_MATH = [
    *(LIBRARY_FUNCTIONS.keys() - UNRESERVED_NAMES),
    *("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"),
    *("copysign", "fma", "fmin", "fmax", "lround", "llround", "lrint", "llrint"),
]

_NUMERIC = frozenset(name + suffix for name in _MATH for suffix in ("", "f", "l")) | {"abs"}
"""They take only numbers, and touch nothing but `errno`."""

CLOCKS = {
    "clock": "",
    "time": "w",
    "times": "w",
    "clock_gettime": "-w",
    "timespec_get": "w-",
    "gettimeofday": "ww",
    "getrusage": "-w",
    "omp_get_wtime": "",
    "omp_get_wtime_": "",
    "MPI_Wtime": "",
    "mpi_wtime_": "",
    "llvm.readcyclecounter": "",
    "llvm.readsteadycounter": "",
    "llvm.x86.rdtsc": "",
    "llvm.x86.rdtscp": "",
    "_ZNSt6chrono3_V212steady_clock3nowEv": "",
    "_ZNSt6chrono3_V212system_clock3nowEv": "",
    "_ZNSt3__16chrono12steady_clock3nowEv": "",
    "_ZNSt3__16chrono12system_clock3nowEv": "",
    "_FortranACpuTime": "",
    "_FortranASystemClockCount": "-",
    "_FortranADateAndTime": "WnWnWnr-D",
    "_FortranAEtime": "DDr-",
}

COPIES = {"llvm.memcpy": "WRn-", "llvm.memmove": "WRn-", "memcpy": "WRn", "memmove": "WRn"}
FILLS = {"llvm.memset": "W-n-", "memset": "W-n"}

ALLOCATORS = {
    "malloc": slice(1),
    "calloc": slice(2),
    "aligned_alloc": slice(1, 2),
    **dict.fromkeys(["_Znwm", "_Znam", "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t"], slice(1)),
}
"""The arguments whose product is the size of the new object."""

_GENERAL = {
    **CLOCKS,
    **COPIES,
    **FILLS,
    "llvm.lifetime.start": "w",
    "llvm.lifetime.end": "w",
    "llvm.stacksave": "",
    "malloc": "-",
    "aligned_alloc": "--",
    "posix_memalign": "O--",
    "free": "x",
    "_ZdlPv": "x",
    "_ZdaPv": "x",
    "_ZdlPvm": "Fn",
    "_ZdaPvm": "Fn",
    "strlen": "r",
    "NRT_MemInfo_alloc_aligned": "--",
    "MPI_Wtick": "",
    "mpi_wtick_": "",
    **{
        f"omp_get_{name}{suffix}": ""
        for name in ("max_threads", "num_threads", "thread_num")
        for suffix in ("", "_")
    },
    "omp_set_num_threads": "-",
    "omp_set_num_threads_": "r",
    **dict.fromkeys(["rand", "random", "drand48", "lrand48", "mrand48"], ""),
    **dict.fromkeys(["srand", "srandom", "srand48"], "-"),
    **dict.fromkeys(["atoi", "atol", "atof"], "r"),
    "strcmp": "rr",
    "strncmp": "rr-",
    "memcmp": "RRn",
    "_FortranASystemClockCountRate": "-",
    "_FortranASystemClockCountMax": "-",
    "_FortranAIsContiguous": "r",
    "_FortranATrim": "Oor-",
    "_FortranARandomNumber": "Dr-",
}

_FORTRAN_OBJECTS = {
    "_FortranAAllocatableSetBounds": "w---",
    "_FortranAAllocatableAllocate": "O--Or--",
    "_FortranAAllocatableDeallocate": "O-Or-",
    "_FortranAPointerSetBounds": "w---",
    "_FortranAPointerAllocate": "O-Or--",
    "_FortranAPointerDeallocate": "O-Or-",
    "_FortranAAssign": "Oor-",
    "_FortranAAssignTemporary": "Oor-",
}
"""Given a derived type, these copy its pointers and call its procedures."""
_DERIVED_TYPE = re.compile(r"@_Q\w*[X.]dt[X.]")

_FORTRAN_SPECIFIERS = "Access Action Advance Decimal Delim File Form Position Status"
_STREAMS = {
    "printf": "f",
    "fprintf": "-f",
    "sprintf": "wf",
    "snprintf": "Wnf",
    "__printf_chk": "-f",
    "__fprintf_chk": "--f",
    "__sprintf_chk": "w--f",
    "__snprintf_chk": "Wn--f",
    "puts": "r",
    "fputs": "r-",
    "putchar": "-",
    "putc": "--",
    "fputc": "--",
    "fwrite": "Rnn-",
    "fread": "Wnn-",
    **{
        prefix + name: signature
        for prefix in ("", "__isoc99_", "__isoc23_")
        for name, signature in {"scanf": "s", "fscanf": "-s", "sscanf": "rs"}.items()
    },
    **dict.fromkeys(["fseek", "fseeko", "fseeko64"], "---"),
    **dict.fromkeys(["ftell", "ftello", "ftello64", "rewind", "feof", "ferror"], "-"),
    **dict.fromkeys(["fgetc", "getc", "fflush"], "-"),
    "fopen": "rr",
    "fopen64": "rr",
    "fclose": "-",
    **{
        f"_FortranAio{name}": signature
        for name, signature in {
            "BeginExternalListOutput": "-r-",
            "BeginExternalFormattedOutput": "Rnd-r-",
            "BeginInternalListOutput": "Wn--r-",
            "BeginInternalFormattedOutput": "WnRnd--r-",
            "BeginUnformattedOutput": "-r-",
            "BeginOpenUnit": "-r-",
            "BeginOpenNewUnit": "r-",
            "BeginFlush": "-r-",
            "BeginClose": "-r-",
            "EnableHandlers": "------",
            "GetNewUnit": "-w-",
            **{f"Set{each}": "-Rn" for each in _FORTRAN_SPECIFIERS.split()},
            **dict.fromkeys(["SetPos", "SetRec", "SetRecl", "OutputLogical"], "--"),
            **{f"OutputInteger{bits}": "--" for bits in (8, 16, 32, 64, 128)},
            **{f"OutputReal{bits}": "--" for bits in (32, 64)},
            **{f"OutputComplex{bits}": "---" for bits in (32, 64)},
            "OutputAscii": "-Rn",
            "OutputDescriptor": "-d",
            "InputDescriptor": "-D",
            "InputInteger": "-w-",
            "InputReal32": "-w",
            "InputReal64": "-w",
            "EndIoStatement": "-",
        }.items()
    },
}

_INSERTERS = {
    r"_ZNSolsE([bd-fijlmstxy]|PKv|PFRSoS_E|PFRSt8ios_baseS0_E)|_ZNSo9_M_insertI\wEERSoT_": "--",
    r"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_[ach]|_ZNSo3putEc": "--",
    r"_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St\d+_Set\w+": "--",
    r"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc": "-r",
    r"_ZStlsIcSt11char_traitsIcESaIcEERSt13basic_ostreamIT_T0_ES7_RK\w+basic_string\w+": "-o",
    r"_ZSt16__ostream_insertIcSt11char_traitsIcEE\w+|_ZNSo5writeEPKcl": "-Rn",
    r"_ZSt(4endl|5flush)IcSt11char_traitsIcEE\w+|_ZNSo5flushEv": "-",
}
"""The operators of libstdc++ that write to a `std::ostream`, and return it."""
_STANDARD_STREAMS = ("@_ZSt4cout", "@_ZSt4cerr", "@_ZSt4clog")

_HOOKS = (
    "fmemopen",
    "open_memstream",
    "fopencookie",
    "register_printf_specifier",
    "register_printf_function",
    "_ZNSt9basic_iosIcSt11char_traitsIcEE5rdbufEPSt15basic_streambufIcS1_E",
    "_ZNSt9basic_iosIcSt11char_traitsIcEE10exceptionsESt12_Ios_Iostate",
    "_ZNSt9basic_iosIcSt11char_traitsIcEE5imbueERKSt6locale",
)
"""With these, a stream can reach the program's own memory or code."""


def is_standard(call: Instruction) -> bool:
    """Says whether a callee belongs to the language's own libraries, so the user has no source."""
    name = name_of(call)
    prefixes = ("_FortranA", "__", "_ZNS", "_ZNKS", "_ZS", "_Zn", "_Zd", "MPI_", "mpi_", "omp_")
    return name in _GENERAL or name in _STREAMS or name in ALLOCATORS or name.startswith(prefixes)


def name_of(call: Instruction) -> str:
    """The callee's name, without the types that an intrinsic's ends in."""
    return re.sub(r"(\.p0|\.i32|\.i64)+$", "", call.parts.detail[1:])


def stores_a_count(format_: str) -> bool:
    """Says whether a format for `printf` has a `%n`."""
    return re.search(r"%[-+ #0-9'.*$hlLqjzZtIwf]*n", format_) is not None


def leaves_the_stack(name: str) -> bool:
    """Says whether a function may go on in a new process, or on another stack."""
    pattern = r"_?(v?fork|Fork|daemon|clone|forkpty|syscall|FortranAFork)_?|(swap|set)context"
    return re.fullmatch(pattern, name) is not None


def hooks_streams(module: Module) -> bool:
    return any(module.defines(f"@{name}") for name in _HOOKS)


def is_numeric(symbol: str) -> bool:
    """Says whether a name is that of a math function."""
    return symbol[1:] in _NUMERIC


class Library:
    """What one module may assume of the functions that it calls."""

    def __init__(self, module: Module, elsewhere: Habits | None = None) -> None:
        self._module = module
        self._trusts_streams = not (
            hooks_streams(module) or (elsewhere and elsewhere.hooks_streams)
        )
        self._signatures = _GENERAL | (_STREAMS if self._trusts_streams else {})
        if not any(map(_DERIVED_TYPE.match, module.globals)):
            self._signatures |= _FORTRAN_OBJECTS

    def attributes(self, call: Instruction) -> str:
        """Returns the attributes of a call and of its callee's declaration."""
        declaration = self._module.declarations.get(call.parts.detail, "")
        return f"{self._module.attributes(call.text)} {self._module.attributes(declaration)}"

    def _is_builtin(self, call: Instruction) -> bool:
        words = self.attributes(call).split()
        is_declared = call.parts.detail in self._module.declarations
        return is_declared and ("builtin" in words or "nobuiltin" not in words)

    def is_allocation(self, instruction: Instruction) -> bool:
        return (
            instruction.opcode in ("call", "invoke")
            and (sizes := ALLOCATORS.get(name_of(instruction))) is not None
            and len(instruction.operands) >= sizes.stop
            and self._is_builtin(instruction)
        )

    def signature(self, call: Instruction, flow: ControlFlow) -> str | None:
        """Returns one only if it fits the call's arguments."""
        name, arguments = name_of(call), call.operands
        is_builtin = self._is_builtin(call)
        is_math = name in _NUMERIC and linkage.calls_libm(self._module, call)
        if is_math and all(each.type[:3] != "ptr" for each in arguments):
            return "-" * len(arguments)
        found = self._signatures.get(name) if is_builtin else None
        if callee := self._module.functions.get(call.parts.detail):
            found = string_attribute(self._module.attributes(callee.header), SIGNATURE)
        if found is None and self.writes_standard_stream(call, flow):
            found = _inserter(call)
        if found is None or len(arguments) < len(found):
            return None
        return found if len(arguments) == len(found) or found.endswith(("f", "s")) else None

    def knows(self, call: Instruction, flow: ControlFlow) -> bool:
        return self.is_allocation(call) or self.signature(call, flow) is not None

    def writes_standard_stream(self, call: Instruction, flow: ControlFlow) -> bool:
        """Whether it is a link in a chain such as `std::cout << x << std::endl`."""
        link: Instruction | None = call
        while self._trusts_streams and link and _inserter(link):
            stream = link.operands[0].text
            if stream in _STANDARD_STREAMS:
                return True
            link = flow.definitions.get(stream)
        return False


def _inserter(call: Instruction) -> str | None:
    if call.opcode not in ("call", "invoke") or not call.parts.detail.startswith("@_Z"):
        return None
    name = name_of(call)
    # A manipulator of the program's own may do anything.
    if not call.operands or ("PFR" in name and not call.operands[-1].text.startswith("@_ZSt")):
        return None
    return next((each for pattern, each in _INSERTERS.items() if re.fullmatch(pattern, name)), None)
