"""`gpujit.load`: calling, linking and unloading."""

import ctypes
import gc
import threading

import numpy as np
import pytest

import gpujit
import passes
from support import ROOT, command, compile_c, offload

BLUR = (ROOT / "examples/blur.ll").read_text()


def identity(kind, attribute=""):
    return gpujit.load(f"define {attribute} {kind} @f({kind} {attribute} %x) {{ ret {kind} %x }}").f


@pytest.mark.parametrize(
    ("kind", "attribute", "given", "returned"),
    [
        ("i1", "zeroext", True, True),
        ("i1", "", 0, False),
        ("i8", "signext", -128, -128),
        ("i8", "zeroext", 255, 255),
        ("i16", "zeroext", 65535, 65535),
        ("i32", "", 2**32 - 1, -1),
        ("i64", "", np.int64(-(2**63)), -(2**63)),
        ("float", "", 0.1, float(np.float32(0.1))),
        ("double", "", 3, 3.0),
        ("double", "", np.float32(0.5), 0.5),
        ("ptr", "", 4096, 4096),
        ("ptr", "", None, None),
    ],
)
def test_scalars_take_their_types_from_the_ir(kind, attribute, given, returned):
    result = identity(kind, attribute)(given)
    assert (result, type(result)) == (returned, type(returned))


@pytest.mark.parametrize(
    ("attribute", "cast", "value"), [("signext", "sext", -3), ("zeroext", "zext", 253)]
)
def test_narrow_arguments_are_extended(attribute, cast, value):
    ir = f"define i32 @f(i8 {attribute} %x) {{ %wide = {cast} i8 %x to i32\n ret i32 %wide }}"
    assert gpujit.load(ir).f(value) == value


@pytest.mark.parametrize(
    ("kind", "attribute", "value", "error"),
    [
        ("i8", "signext", 128, OverflowError),
        ("i8", "zeroext", -1, OverflowError),
        ("i32", "", 2**32, OverflowError),
        ("i32", "", 1.5, TypeError),
        ("double", "", "1", TypeError),
        ("ptr", "", [1, 2], TypeError),
        ("ptr", "", -1, OverflowError),
        ("ptr", "", np.zeros(8)[::2], ValueError),
        ("ptr", "", np.array([None]), TypeError),
    ],
)
def test_a_bad_argument_is_named(kind, attribute, value, error):
    with pytest.raises(error, match=r"argument 1 of f\(\)"):
        identity(kind, attribute)(value)


def test_the_number_of_arguments_is_checked():
    with pytest.raises(TypeError, match="takes 1 arguments, not 2"):
        identity("i32")(1, 2)


def test_pointers_are_passed_without_a_copy():
    address_of = identity("ptr")
    array, cell, row = np.zeros((4, 4), order="F"), ctypes.c_int(), (ctypes.c_double * 4)()
    assert address_of(array[:, 1:]) == array.ctypes.data + 32
    assert address_of(row) == ctypes.addressof(row)
    for form in (cell, ctypes.byref(cell), ctypes.pointer(cell)):
        assert address_of(form) == ctypes.addressof(cell)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("void @f(i128 %x)", "i128"),
        ("void @f(ptr byval([4 x i64]) %x)", "byval"),
        ("void @f(i32 %x, ...)", "variable number"),
        ("fastcc void @f()", "calling convention"),
    ],
)
def test_a_function_that_ctypes_cannot_call_is_refused(header, reason):
    library = gpujit.load(f"define {header} {{ ret void }}")
    with pytest.raises(TypeError, match=reason):
        library["f"]


def test_only_external_functions_are_attributes():
    library = gpujit.load("""
        @variable = global i32 0
        @"not UTF-8: \\FF" = global i32 0
        define internal i32 @hidden() { ret i32 1 }
        define i32 @close() { ret i32 2 }
        define i32 @"odd name"() { ret i32 3 }
    """)
    assert not any(hasattr(library, name) for name in ("variable", "hidden", "absent"))
    assert (library["close"](), library["odd name"]()) == (2, 3)


def test_undefined_symbols_are_listed():
    source = "extern int absent; int missing(void); int f(void) { return absent + missing(); }"
    with pytest.raises(gpujit.LoadError, match="undefined symbols: absent, missing"):
        gpujit.load(compile_c(source))


def test_a_weak_symbol_may_be_missing():
    source = "__attribute__((weak)) int absent(void); int f(void) { return absent ? absent() : 7; }"
    assert gpujit.load(compile_c(source)).f() == 7


def test_libm_and_the_compiler_s_support_routines_are_found():
    source = """
        double cbrt(double);
        double root(double x) { return cbrt(x); }
        long quotient(long a, long b) { return ((__int128)a << 64) / ((__int128)b << 63 | 1); }
    """
    library = gpujit.load(compile_c(source))
    assert (library.root(8), library.quotient(50, 3)) == (2, 33)


@pytest.mark.parametrize(
    ("ir", "error", "message"),
    [
        ("define", passes.InputError, "1:"),
        ('target triple = "wasm32-unknown-unknown"', gpujit.LoadError, "wasm32"),
        ("@counter = thread_local global i32 0", gpujit.LoadError, "thread-local"),
        (42, TypeError, "int"),
    ],
)
def test_what_cannot_be_loaded_is_an_exception(ir, error, message):
    with pytest.raises(error, match=message):
        gpujit.load(ir)


def test_multiply_add_is_fused_only_where_the_function_s_own_target_fuses():
    source = "double f(double a, double b, double c) { return a * b + c; }"
    arguments = (1 + 2**-30, 1 - 2**-30, -1)
    assert gpujit.load(compile_c(source)).f(*arguments) == 0
    assert gpujit.load(compile_c(source, "-mfma")).f(*arguments) == -(2**-60)


LIFE = """
int atexit(void (*)(void));
static int started, *trace;
__attribute__((constructor(300))) static void second(void) { started = started * 10 + 2; }
__attribute__((constructor(200))) static void first(void) { started = started * 10 + 1; }
static void handler(void) { *trace = *trace * 10 + 3; }
__attribute__((destructor)) static void last(void) { *trace = *trace * 10 + 4; }
void watch(int *cell) { trace = cell; *cell = started; atexit(handler); }
void call(void (*callback)(void)) { callback(); }
"""


@pytest.fixture
def trace():
    return ctypes.c_int()


def test_closing_runs_exit_handlers_and_destructors_once(trace):
    with gpujit.load(compile_c(LIFE)) as library:
        watch = library.watch
        watch(trace)
        assert trace.value == 12
    library.close()
    assert trace.value == 1234
    with pytest.raises(gpujit.Error, match="closed"):
        watch(trace)


def test_a_function_keeps_its_library_until_it_is_collected(trace):
    watch = gpujit.load(compile_c(LIFE)).watch
    gc.collect()
    watch(trace)
    assert trace.value == 12
    del watch
    assert trace.value == 1234


def test_closing_waits_for_a_call_in_progress(trace):
    library, seen = gpujit.load(compile_c(LIFE)), []
    library.watch(trace)
    library.call(ctypes.CFUNCTYPE(None)(lambda: (library.close(), seen.append(trace.value))))
    assert (seen, trace.value) == ([12], 1234)


def test_calls_release_the_gil():
    source = "void meet(volatile int *flags, int me) { flags[me] = 1; while (!flags[1 - me]); }"
    meet, flags = gpujit.load(compile_c(source)).meet, np.zeros(2, "int32")
    other = threading.Thread(target=meet, args=(flags, 1))
    other.start()
    meet(flags, 0)
    other.join()
    assert flags.all()


def test_a_library_loaded_after_another_was_closed_runs_its_own_kernels(device):
    for divisor in (3, 5, 3):
        out, before = np.zeros(100), gpujit.stats()["launches"]
        with gpujit.load(offload(BLUR.replace("3.0", f"{divisor}.0"))) as library:
            library.blur(100, out, np.full(100, 5.0))
        assert (out[1:-1] == 15 / divisor).all()
        assert gpujit.stats()["launches"] == before + 1


FAILING_CALL = """
import sys, gpujit
ir = sys.stdin.read()
try:
    out, source = gpujit.managed_empty(100), gpujit.managed_empty(100)
    gpujit.load(ir).blur(100, out, source)
except gpujit.DeviceError as error:
    print("caught:", error)
"""


@pytest.mark.parametrize("name", ["cuda:99", "abacus"])
def test_a_named_device_that_cannot_be_used_is_an_exception(name):
    done = command("python", "-c", FAILING_CALL, stdin=offload(BLUR).ir, POLLY_DEVICE=name)
    assert done.stdout.startswith("caught:")
    assert name in done.stdout


CALLING_BACK = """
import ctypes, sys, gpujit
library = gpujit.load(sys.stdin.read())
try:
    library.f(100, gpujit.managed_zeros(100), ctypes.CFUNCTYPE(None)(lambda: print(library.one())))
except gpujit.DeviceError as error:
    print("caught:", error)
"""


def test_a_failure_reaches_its_own_caller_past_a_callback_that_calls_again():
    source = """int one(void) { return 1; }
        void f(int n, double *x, void (*then)(void)) {
          for (int i = 0; i < n; i++) x[i] += 1;
          then(); }"""
    ir = offload(compile_c(source), managed_memory=True).ir
    variables = {"POLLY_DEVICE": "emulator", "POLLY_EMULATOR_FAIL": "kernel"}
    done = command("python", "-c", CALLING_BACK, stdin=ir, **variables)
    assert done.stdout.startswith("1\ncaught: the offloaded loops in f failed")
