"""The mathematical functions that kernels can call."""

EXACT_FUNCTIONS = frozenset(
    [
        "fabs",
        "sqrt",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "nearbyint",
        "round",
        "roundeven",
        "copysign",
        "fma",
        "minnum",
        "maxnum",
        "minimum",
        "maximum",
        "smin",
        "smax",
        "umin",
        "umax",
        "abs",
        "ctpop",
        "ctlz",
        "cttz",
        "bswap",
        "bitreverse",
        "fshl",
        "fshr",
        "sadd.sat",
        "uadd.sat",
        "ssub.sat",
        "usub.sat",
    ]
)
"""LLVM intrinsics that NVPTX computes to the same bits as the host."""

LIBRARY_FUNCTIONS = dict.fromkeys(
    [
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "exp",
        "exp2",
        "exp10",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "logb",
        "cbrt",
        "erf",
        "erfc",
        "tgamma",
        "j0",
        "j1",
        "y0",
        "y1",
    ],
    1,
) | dict.fromkeys(["pow", "atan2", "hypot", "fmod", "remainder", "fdim", "nextafter"], 2)
"""Functions of libm that libdevice has too, with the number of their arguments."""

UNRESERVED_NAMES = frozenset(["j0", "j1", "y0", "y1", "exp10"])
"""ISO C leaves these to the program, which may define them in another file."""
