"""Every operation that a kernel may contain, against the host and against the emulator."""

import ctypes
import itertools
import re
from typing import NamedTuple

import numpy as np
import pytest

from gpujit import _runtime
from gpujit._jit.image import Image
from passes.ir.analysis.math_functions import EXACT_FUNCTIONS, LIBRARY_FUNCTIONS
from passes.ir.instruction import BINARY, CASTS
from passes.model.arithmetic import MATCHED_FUNCTIONS
from support import offload, run
from tools.dev.data import edge_array, edge_values

INTEGERS, FLOATS = ("i8", "i16", "i32", "i64"), ("float", "double")
DTYPES = {"float": "f4", "double": "f8"} | {each: f"i{int(each[1:]) // 8}" for each in INTEGERS}
SUFFIXES = {"float": "f32", "double": "f64"} | {each: each for each in INTEGERS}
RANDOM_ROWS = 20_000
EXACT_IN_LIBDEVICE = ("fmod", "remainder", "fdim", "nextafter", "logb")


class Operation(NamedTuple):
    type: str
    """That of the result, which the last line of `text` computes from `%a`, `%b` and `%c`."""
    text: str


def intrinsic(name, type_, arguments="a", extra="", result=None):
    listed = ", ".join(f"{type_} %{each}" for each in arguments) + extra
    suffix = f".{SUFFIXES[result]}" if result in SUFFIXES else ""
    callee = f"@llvm.{name}{suffix}.{SUFFIXES[type_]}{'.i32' * (name == 'powi')}"
    return f"call {result or type_} {callee}({listed})"


def flag(text):
    return Operation("i8", f"%.flag = {text}\nzext i1 %.flag to i8")


def integer_arithmetic(t):
    for opcode in ("add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr"):
        yield Operation(t, f"{opcode} {t} %a, %b")
    for opcode in ("sdiv", "udiv", "srem", "urem"):
        safe = f"%.up = add {t} %b, 1\n%.bad = icmp ult {t} %.up, 2\n"
        yield Operation(t, f"{safe}%.by = select i1 %.bad, {t} 7, {t} %b\n{opcode} {t} %a, %.by")
    for test in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        yield flag(f"icmp {test} {t} %a, %b")
    yield Operation(t, f"freeze {t} %a")


def integer_intrinsics(t):
    for name in ("smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"):
        yield Operation(t, intrinsic(name, t, "ab"))
    for name in ("ctpop", "bitreverse", *["bswap"] * (t != "i8")):
        yield Operation(t, intrinsic(name, t))
    yield from (Operation(t, intrinsic(n, t, extra=", i1 false")) for n in ("abs", "ctlz", "cttz"))
    yield from (Operation(t, intrinsic(name, t, "abc")) for name in ("fshl", "fshr"))
    yield from (Operation("i8", intrinsic(name, t, "ab", result="i8")) for name in ("scmp", "ucmp"))
    for sign, opcode in itertools.product("su", ("add", "sub", "mul")):
        pair = f"{{ {t}, i1 }}"
        call = "%.pair = " + intrinsic(f"{sign}{opcode}.with.overflow", t, "ab", result=pair)
        yield Operation("i8", f"{call}\n{flag(f'extractvalue {pair} %.pair, 1').text}")


def integer_conversions(t):
    for other in INTEGERS:
        is_wider = INTEGERS.index(other) > INTEGERS.index(t)
        opcodes = ("sext", "zext") if is_wider else ("trunc",) * (other != t)
        yield from (Operation(other, f"{opcode} {t} %a to {other}") for opcode in opcodes)
    for opcode, other in itertools.product(("sitofp", "uitofp"), FLOATS):
        yield Operation(other, f"{opcode} {t} %a to {other}")


def float_arithmetic(t):
    yield from (Operation(t, f"{op} {t} %a, %b") for op in ("fadd", "fsub", "fmul", "fdiv", "frem"))
    yield Operation(t, f"fneg {t} %a")
    for order, test in itertools.product("ou", ("eq", "ne", "lt", "le", "gt", "ge")):
        yield flag(f"fcmp {order}{test} {t} %a, %b")
    yield from (flag(f"fcmp {test} {t} %a, %b") for test in ("ord", "uno"))


def float_choices(t):
    """LLVM likes to turn these into minima and maxima, which treat the two zeros otherwise."""
    whole = f"%.n = fptosi {t} %b to i32\n%.whole = sitofp i32 %.n to {t}\n"
    for test, other in itertools.product(
        ("olt", "ogt", "ult", "uge"), ("0.0", "-0.0", "%.whole", "%b")
    ):
        compared = f"{whole * (other == '%.whole')}%.test = fcmp {test} {t} %a, {other}\n"
        yield Operation(t, f"{compared}select i1 %.test, {t} %a, {t} {other}")
        yield Operation(t, f"{compared}select i1 %.test, {t} {other}, {t} %a")


def float_intrinsics(t):
    for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round"):
        yield Operation(t, intrinsic(name, t))
    yield Operation(t, intrinsic("roundeven", t))
    for name in ("minnum", "maxnum", "minimum", "maximum", "copysign"):
        yield Operation(t, intrinsic(name, t, "ab"))
    for name, zero in itertools.product(("minnum", "maxnum"), ("0.0", "-0.0")):
        yield Operation(t, intrinsic(name, t, extra=f", {t} {zero}"))
    yield from (Operation(t, intrinsic(name, t, "abc")) for name in ("fma", "fmuladd"))
    yield from (Operation(t, intrinsic("powi", t, extra=f", i32 {n}")) for n in (-3, 0, 2, 7))
    for mask in (3, 96, 144, 264, 504, 516):
        yield flag(intrinsic("is.fpclass", t, extra=f", i32 {mask}", result="i1"))


def float_conversions(t):
    for opcode, other in itertools.product(("fptosi", "fptoui"), INTEGERS):
        yield Operation(other, f"{opcode} {t} %a to {other}")
        yield Operation(other, intrinsic(f"{opcode}.sat", t, result=other))
    for name in ("lrint", "llrint", "lround", "llround"):
        yield Operation("i64", intrinsic(name, t, result="i64"))
    other, opcode, bits = ("double", "fpext", 32) if t == "float" else ("float", "fptrunc", 64)
    yield Operation(other, f"{opcode} {t} %a to {other}")
    yield Operation(f"i{bits}", f"bitcast {t} %a to i{bits}")


def library_calls(t, *, are_exact):
    for stem, count in LIBRARY_FUNCTIONS.items():
        name = stem + "f" * (t == "float")
        if are_exact == (name in MATCHED_FUNCTIONS or stem in EXACT_IN_LIBDEVICE):
            yield Operation(t, f"call {t} @{name}({', '.join(f'{t} %{x}' for x in 'ab'[:count])})")


def exact_library_calls(t):
    return library_calls(t, are_exact=True)


EXACT_GROUPS = [
    *itertools.product([integer_arithmetic, integer_intrinsics, integer_conversions], INTEGERS),
    *itertools.product(
        [float_arithmetic, float_choices, float_intrinsics, float_conversions, exact_library_calls],
        FLOATS,
    ),
]


def module(type_, operations):
    """Returns one loop, which stores the result of each operation in an array of its own."""
    lines, declarations = [], {}
    for name in "abc":
        lines.append(f"%{name}.at = getelementptr inbounds {type_}, ptr %{name}s, i64 %i")
        lines.append(f"%{name} = load {type_}, ptr %{name}.at")
    for number, operation in enumerate(operations):
        *before, last = operation.text.replace("%.", f"%r{number}.").split("\n")
        lines += [*before, f"%r{number} = {last}"]
        lines.append(
            f"%to{number} = getelementptr inbounds {operation.type}, ptr %o{number}, i64 %i"
        )
        lines.append(f"store {operation.type} %r{number}, ptr %to{number}")
        if call := re.fullmatch(r"call (\w+ @(?!llvm).*)", last):
            declarations[call[1]] = f"declare {call[1]}"
    pointers = [*(f"{name}s" for name in "abc"), *(f"o{n}" for n in range(len(operations)))]
    return "\n".join(
        [
            *declarations.values(),
            f"define void @f(i64 %n, {', '.join(f'ptr noalias %{each}' for each in pointers)}) {{",
            "entry:\nbr label %loop\nloop:\n%i = phi i64 [0, %entry], [%next, %loop]",
            *lines,
            "%next = add nsw i64 %i, 1\n%more = icmp slt i64 %next, %n",
            "br i1 %more, label %loop, label %done\ndone:\nret void\n}",
        ]
    )


def operands(type_):
    """All pairs of edge values, and then random ones."""
    dtype = DTYPES[type_]
    pairs = [each.ravel() for each in np.meshgrid(edge_values(dtype), edge_values(dtype))]
    edges = [*pairs, edge_array(len(pairs[0]), dtype)]
    return [np.append(each, edge_array(RANDOM_ROWS, dtype, seed=n)) for n, each in enumerate(edges)]


def results(device, type_, operations):
    """Returns the results of the host's scalar instructions, of the emulator, and of the device."""
    ir, given = module(type_, operations), operands(type_)
    count = len(given[0])
    found = [[np.zeros(count, DTYPES[each.type]) for each in operations]]
    image, arrays = Image(ir, speed_level=0), [*given, *found[0]]
    plain = image.function("f", None, ctypes.c_long, *[ctypes.c_void_p] * len(arrays))
    plain(count, *(each.ctypes.data for each in arrays))
    result = offload(ir, verify=False, ignore_aliasing=True)
    for each in dict.fromkeys(["emulator", device]):
        outcome = run(each, result.ir, "f", count, *given, *map(np.zeros_like, found[0]))
        assert outcome.stats["launches"], (result.remarks, outcome.stats)
        found.append(outcome.arguments[4:])
    _runtime.select_device(device)
    return given, found[0], found[1], found[-1]


def describe(operation, given, right, actual, wrong):
    at = np.flatnonzero(wrong)[:1]
    shown = [f"{each[at[0]]!r}" for each in (*given, actual, right)] if len(at) else []
    text = "{}: {} rows; ({}, {}, {}) gives {}, not {}"
    return [text.format(operation.text, wrong.sum(), *shown)] if shown else []


def differs(right, actual):
    bits = f"u{right.itemsize}"
    return (right.view(bits) != actual.view(bits)) & ((right == right) | (actual == actual))


@pytest.mark.parametrize(("group", "type_"), EXACT_GROUPS)
def test_operations_give_the_hosts_bits(device, group, type_):
    operations = list(group(type_))
    given, host, *others = results(device, type_, operations)
    assert not [
        line
        for other in others
        for operation, right, actual in zip(operations, host, other, strict=True)
        for line in describe(operation, given, right, actual, differs(right, actual))
    ]


def is_far(operation, given, right, actual, ulps):
    """Bessel functions have an absolute error, which grows with the argument."""
    limits = np.finfo(right.dtype)
    is_bessel = re.search(r"@[jy][01]", operation.text)
    with np.errstate(all="ignore"):
        slack = ulps * (limits.eps * abs(right) + limits.smallest_subnormal)
        slack += (1e-5 if right.itemsize == 4 else 1e-11) if is_bessel else 0
        clipped = [np.clip(each, limits.min, limits.max) for each in (right, actual)]
        is_near = abs(clipped[0] - clipped[1]) <= np.minimum(slack, limits.max * limits.eps * ulps)
    return differs(right, actual) & ~is_near


@pytest.mark.parametrize("type_", FLOATS)
def test_libdevice_is_near_the_host_and_nearer_the_emulator(device, type_):
    operations = list(library_calls(type_, are_exact=False))
    given, host, emulated, actual = results(device, type_, operations)
    assert not [
        line
        for other, ulps in ((host, 16), (emulated, 4))
        for operation, right, found in zip(operations, other, actual, strict=True)
        for line in describe(
            operation, given, right, found, is_far(operation, given, right, found, ulps)
        )
    ]
    from_host, from_emulator = (
        sum(differs(right, found).sum() for right, found in zip(other, actual, strict=True))
        for other in (host, emulated)
    )
    print(f"{from_host} results differ from the host's, and {from_emulator} from the emulator's")
    assert from_emulator < from_host


@pytest.mark.parametrize("type_", FLOATS)
def test_no_choice_becomes_a_minimum_or_maximum(type_):
    """The emulator cannot show this, since the GPU's back end does it."""
    ir = module(type_, list(float_choices(type_)))
    (kernel,) = offload(ir, verify=False, ignore_aliasing=True).kernels
    assert not re.findall(r"\b(?:min|max)\.\S*f\d\d.*", kernel.ptx)


def test_no_operation_is_left_out():
    text = " ".join(each.text for group, type_ in EXACT_GROUPS for each in group(type_))
    on_pointers = {"ptrtoint", "ptrtoaddr", "inttoptr", "addrspacecast"}
    assert not [name for name in {*BINARY, *CASTS} - on_pointers if f"{name} " not in text]
    assert not [name for name in EXACT_FUNCTIONS if f"@llvm.{name}." not in text]
