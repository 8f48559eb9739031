"""The library functions whose use of the program's memory is known."""

from __future__ import annotations

from passes.scop.operations import LIBRARY_FUNCTIONS

# A signature has a letter for each argument:
#   -  a number, or a handle such as a FILE
#   r  points into an object that is read
#   w  points into an object that is written
#   R  points to as many bytes as the product of the `n` arguments, which are read
#   W  the same, written
#   f  a printf format; the pointers among the further arguments are strings

_MATH = [
    *LIBRARY_FUNCTIONS,
    *("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"),
    *("copysign", "fma", "fmin", "fmax", "lround", "llround", "lrint", "llrint"),
]

NUMERIC = frozenset(name + suffix for name in _MATH for suffix in ("", "f", "l")) | {"abs"}
"""They take only numbers, and touch nothing but `errno`."""

GENERAL = {
    "llvm.memcpy": "WRn-",
    "llvm.memmove": "WRn-",
    "llvm.memset": "W-n-",
    "llvm.lifetime.start": "w",
    "llvm.lifetime.end": "w",
    "llvm.stacksave": "",
    "memcpy": "WRn",
    "memmove": "WRn",
    "memset": "W-n",
    "malloc": "-",
    "rand": "",
    "drand48": "",
    "clock": "",
    "time": "w",
    "clock_gettime": "-w",
    "gettimeofday": "ww",
    "omp_get_wtime": "",
    "MPI_Wtime": "",
}

OUTPUT = {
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
    "fflush": "-",
    "fopen": "rr",
    "fopen64": "rr",
    "fclose": "-",
    "_FortranAioBeginExternalListOutput": "-r-",
    "_FortranAioBeginExternalFormattedOutput": "Rnr-r-",
    "_FortranAioOutputAscii": "-Rn",
    "_FortranAioOutputInteger32": "--",
    "_FortranAioOutputInteger64": "--",
    "_FortranAioOutputReal32": "--",
    "_FortranAioOutputReal64": "--",
    "_FortranAioEndIoStatement": "-",
}

OUTPUT_HOOKS = (
    "fmemopen",
    "open_memstream",
    "fopencookie",
    "register_printf_specifier",
    "register_printf_function",
)
"""With these, output can reach the program's own memory or code."""
