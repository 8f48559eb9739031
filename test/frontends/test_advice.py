"""Each piece of advice in a remark exists in the program's language, and leads to a kernel.

A case is a text in which `[[before|after]]` marks what the advice changes. Flags change likewise.
"""

import re
from dataclasses import dataclass

import pytest

import passes
from passes.codegen.targets import libdevice
from support import compile_c

HEAD = "#include <complex.h>\n#include <errno.h>\n#include <math.h>\n#include <stdio.h>\n"
LOOP = "for (int i = 0; i < n; i++)"
LONG_C = "x = x * x + 0.5; " * 420
LONG_FORTRAN = "    x = x * x + 0.5d0\n" * 220


@dataclass(frozen=True)
class Case:
    advice: str
    text: str
    flags: str = ""


def version(text, number):
    return re.sub(r"\[\[(.*?)\|(.*?)\]\](?!\])", lambda found: found[number], text, flags=re.DOTALL)


def c_function(body, before=""):
    return f"{HEAD}{before}\nvoid f(int n, double *a, double *b) {{ {body} }}"


IN_C = [
    Case(
        "move the call out of the loop",
        c_function(f'{LOOP} {{ a[i] *= 2; [[|}} {LOOP} {{]] printf("%g", a[i]); }}'),
    ),
    Case(
        "define the function in this file",
        c_function(f"{LOOP} a[i] = g(a[i]);", "double g(double x)[[;|{ return x + 1; }]]"),
    ),
    Case(
        "call it by name",
        c_function(f"{LOOP} a[i] = [[p|fabs]](a[i]);", "double (*p)(double);"),
    ),
    Case(
        "__attribute__((always_inline)) overrides that",
        c_function(
            f"{LOOP} a[i] = g(a[i], n);",
            "[[|__attribute__((always_inline))]] static double g(double x, int n) {"
            f"for (int k = 0; k < n; k++) {{ {LONG_C} }} return x; }}",
        ),
    ),
    Case(
        "make it static",
        c_function(f"{LOOP} a[i] = g(a[i]);", "[[|static]] double g(double x) { return x + 1; }"),
        "-fPIC -fsemantic-interposition",
    ),
    Case(
        "pass -fno-semantic-interposition",
        c_function(f"{LOOP} a[i] = g(a[i]);", "double g(double x) { return x + 1; }"),
        "-fPIC -f[[|no-]]semantic-interposition",
    ),
    Case(
        "-fcx-limited-range does without it",
        c_function(f"{LOOP} z[i] /= w[i];", "double complex z[99], w[99];"),
        "[[|-fcx-limited-range]]",
    ),
    Case(
        "find the last iteration in a loop of its own",
        c_function(
            f'[[|int m = 0; while (m < n && !(b[m] < 0)) m++; n = m; puts("");]] '
            f"{LOOP} {{ [[if (b[i] < 0) break;|]] a[i] *= 2; }}"
        ),
    ),
    Case(
        "a bound must be a linear expression",
        c_function("for (int i = [[1; i < n; i *= 2|0; i < n; i++]]) a[i] = 1;"),
    ),
    Case(
        "keep the data in one array",
        c_function(f"{LOOP} [[rows[(int)a[i]][i]|b[i * n + 1]]] = 1;", "double **rows;"),
    ),
    Case(
        "loop over the cells that are written",
        c_function(
            f"[[|for (int k = 0; k < 99; k++)]] {LOOP} "
            "[[b[(int)a[i]] += a[i];|if ((int)a[i] == k) b[k] += a[i];]]"
        ),
    ),
    Case(
        "as in 'if (k >= 0 && k < n)'",
        c_function(f"{LOOP} {{ int k = a[i]; [[|if (k >= 0 && k < n)]] a[i] = b[k]; }}"),
    ),
    Case(
        "declare it before the loop",
        c_function(
            f"[[|double t[n];]] {LOOP} {{ [[double t[n];|]]"
            "for (int k = 0; k < n; k++) t[k] = i * k;"
            "for (int k = 0; k < n; k++) a[i] += t[n - 1 - k]; }"
        ),
    ),
    Case(
        "copy to another array",
        c_function(f"{LOOP} __builtin_memmove([[a|b]] + 9 * i, a + 9 * i + 1, 64);"),
    ),
    Case(
        "-fno-math-errno says",
        c_function(f"errno = 0; {LOOP} a[i] = sqrt(a[i]); b[0] = errno;"),
        "[[|-fno-math-errno]]",
    ),
    Case(
        "(-polly-acc-fastmath or -ffast-math)",
        c_function(f"double p = 1; {LOOP} p *= a[i]; *b = p;"),
        "[[|-ffast-math]]",
    ),
    Case("(-polly-acc-fastmath or", c_function(f"{LOOP} *b *= a[i];"), "[[|-polly-acc-fastmath]]"),
    Case(
        "-polly-process-unprofitable offloads it",
        c_function("for (int i = 0; i < 9; i++) a[i] *= 2;"),
        "[[|-polly-process-unprofitable]]",
    ),
]


def fortran_module(body, procedures="", before=""):
    return (
        f"module m\n{before}\ncontains\nsubroutine f(n, a, z)\n  real(8) :: a(n), p\n"
        f"  complex(8) :: z(n, 2)\n{body}\nend subroutine\n{procedures}\nend module\n"
    )


HELPER = "subroutine g(x)\n  real(8) :: x\n  x = x + 1\nend subroutine"
LONG_HELPER = (
    "real(8) function g(y, n)\n  real(8), value :: y\n  real(8) :: x\n  x = y\n  do k = 1, n\n"
    f"{LONG_FORTRAN}  end do\n  g = x\nend function"
)
IN_FORTRAN = [
    Case(
        "calls Fortran's input and output, which cannot run on the GPU; move the call out",
        fortran_module("do i = 1, n\n a(i) = i\n[[|end do\ndo i = 1, n\n]] print *, a(i)\nend do"),
    ),
    Case(
        "calls 'g', which cannot run on the GPU; move the call out of the loop, or define the "
        "procedure in this file",
        fortran_module("do i = 1, n\n call g(a(i))\nend do", f"[[|{HELPER}]]"),
    ),
    Case(
        "'!dir$ forceinline' before the call",
        fortran_module(
            "do i = 1, n\n[[|!dir$ forceinline\n]] a(i) = g(a(i), n)\nend do", LONG_HELPER
        ),
    ),
    Case(
        "compile without -fPIC",
        fortran_module(
            "do i = 1, n\n a(i) = g(a(i), n)\nend do",
            LONG_HELPER.replace(LONG_FORTRAN, "    x = x * x + 0.5d0\n" * 60),
        ),
        "[[-fPIC|]]",
    ),
    Case(
        "as in 'if (k >= 1 .and. k <= n)'",
        "subroutine f(n, a, list)\n real(8) :: a(*)\n integer :: list(n)\n do i = 1, n\n"
        " k = merge(list(i), 1, a(i) > 0)\n [[|if (k >= 1 .and. k <= n)]] "
        " list(i) = merge(1, 2, a(k) > 1)\nend do\nend subroutine",
    ),
    Case(
        "as in a(j, i)",
        "subroutine f(n, a, rows, b)\n type row\n sequence\n"
        " real(8), pointer :: cells(:)\n end type\n"
        " type(row) :: rows(9)\n real(8) :: a(n), b(n, 9)\n do i = 1, n\n"
        " [[rows(int(a(i)))%cells(i)|b(i, 2)]] = 1\nend do\nend subroutine",
    ),
    Case(
        "-fcomplex-arithmetic=basic does without it",
        fortran_module("z(:, 1) = z(:, 1) / z(:, 2)"),
        "[[|-fcomplex-arithmetic=basic]]",
    ),
    Case(
        "(-polly-acc-fastmath or -ffast-math)",
        fortran_module("p = 1\ndo i = 1, n\n p = p * a(i)\nend do\na(1) = p"),
        "[[|-ffast-math]]",
    ),
]


def in_c(case, number):
    words = version(case.flags, number).split()
    options = passes.Options(
        fastmath="-polly-acc-fastmath" in words,
        process_unprofitable="-polly-process-unprofitable" in words,
    )
    flags = [each for each in words if not each.startswith("-polly")]
    return passes.offload(compile_c(version(case.text, number), *flags), options)


def assert_followed(advice, before, after):
    """The remark that gave the advice is gone, or else is about the part that was split off."""
    (missed, *_) = (each for each in before.remarks if advice in each.message)
    assert not missed.offloaded
    assert after.kernels
    assert not before.kernels or all(each.offloaded for each in after.remarks)


@pytest.mark.parametrize("case", IN_C, ids=lambda case: case.advice)
def test_following_the_advice_in_c(case):
    assert_followed(case.advice, in_c(case, 1), in_c(case, 2))


def compiled(builder, name, text, *flags):
    """Offloads what a front end makes of a text."""
    (builder.folder / name).write_text(text)
    if name.endswith(".rs"):
        level = ("-Copt-level=2", "-Cno-prepopulate-passes", "--crate-type=lib")
        builder.tool("rustc", *level, *flags, "--emit=llvm-ir", name, "-o", "f.ll")
    else:
        tool = "flang" if name.endswith(".f90") else "clang"
        builder.tool(tool, *flags, "-S", "-emit-llvm", name, "-o", "f.ll")
    return passes.offload((builder.folder / "f.ll").read_text())


def in_fortran(builder, text, *flags):
    unoptimised = ("-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false")
    return compiled(builder, "f.f90", text, "-O2", *unoptimised, *flags)


@pytest.mark.parametrize("case", IN_FORTRAN, ids=lambda case: case.advice)
def test_following_the_advice_in_fortran(case, builder):
    before, after = (
        in_fortran(builder, version(case.text, n), *version(case.flags, n).split()) for n in (1, 2)
    )
    assert_followed(case.advice, before, after)


def test_following_the_advice_in_rust(builder):
    text = f"""
    [[|#[inline(always)] ]]fn g(mut x: f64, n: usize) -> f64 {{
        let mut k = 0; while k < n {{ {LONG_C} k += 1; }} x
    }}
    pub fn f(a: &mut [f64], n: usize) {{ for i in 0..a.len() {{ a[i] = g(a[i], n); }} }}"""
    before, after = (compiled(builder, "f.rs", version(text, n)) for n in (1, 2))
    assert_followed("#[inline(always)] overrides that", before, after)


def test_following_the_advice_for_vectorised_ir(builder):
    text = "void f(double *a) { for (int i = 0; i < 4096; i++) a[i] *= 2; }"
    advice = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops"
    before, after = (compiled(builder, "f.c", text, "-O2", *e.split()) for e in ("", advice))
    assert_followed(advice, before, after)


def test_following_the_advice_for_tensor_cores():
    text = c_function(
        f"double *c = a + n * n; {LOOP} for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)"
        "b[i * n + j] += a[i * n + k] * c[k * n + j];"
    )
    before, after = (passes.offload(compile_c(text, f"-march={e}")) for e in ("x86-64", "haswell"))
    assert "could use the tensor cores" in before.remarks[0].message
    assert "tensor cores" not in after.remarks[0].message
    assert any("mma." in ptx for each in after.kernels for ptx in each.variants.values())


@pytest.mark.parametrize(
    "body",
    [
        f"double x = 1; {LOOP} {{ a[i] = x; x *= 1.1; }}",
        f"double x = 1; {LOOP} x = x * x * a[i]; *b = x;",
        f"{LOOP} {{ *b *= 1.1; a[i] = *b; }}",
    ],
)
def test_fast_math_is_not_suggested_where_it_would_not_help(body):
    for flags in ([], ["-ffast-math"]):
        (remark,) = passes.offload(compile_c(c_function(body), *flags)).remarks
        assert remark.name == "NoParallelism"
        assert "math" not in remark.message


def test_a_library_function_is_not_to_be_defined():
    (remark,) = passes.offload(compile_c(c_function(f'{LOOP} printf("%g", a[i]);'))).remarks
    assert remark.message.endswith(
        "'printf', which cannot run on the GPU; move the call out of the loop"
    )


def test_a_loop_that_only_checks_is_not_said_to_compute_nothing():
    text = c_function("for (int i = 0; i < 9; i++) if (3 * i > n) abort();", "void abort(void);")
    (remark,) = passes.offload(compile_c(text)).remarks
    assert "only checks for errors" in remark.message


def test_a_fortran_counter_may_be_passed_to_a_call_later(builder):
    text = fortran_module("do i = 1, n\n a(i) = i\nend do\ncall g(i)")
    assert [each.offloaded for each in in_fortran(builder, text).remarks] == [True]


CPP = """
#include <iostream>
#include <vector>
void f(int n) {
  double *p = new double[n];
  std::vector<double> w(9);
  for (int i = 1; i < n; i++) p[i] = p[i - 1] * 2;
  for (int i = 1; i < n; i++) std::cout << p[i];
  for (int i = 1; i < n; i++) w.push_back(i);
}
void g(int n) {
  for (int t = 0; t < n; t++)
#pragma omp parallel for
    for (int i = 0; i < n; i++) std::cout << i;
}"""


@pytest.mark.parametrize(
    ("debug", "name"), [("-g", "'p'"), ("-gline-tables-only", "'(value of line 5)'")]
)
def test_remarks_have_no_names_of_the_compilers(builder, debug, name):
    flags = ("-O1", "-Xclang", "-disable-llvm-passes", "-fno-discard-value-names", "-fopenmp")
    remarks = compiled(builder, "f.cpp", CPP, debug, *flags).remarks
    text = "\n".join(each.message for each in remarks)
    for words in (
        name,
        "'std::ostream::operator<<',",
        "'std::vector::push_back',",
        "OpenMP parallel",
    ):
        assert words in text
    assert not re.search(r"'call|_Z|kmpc|clone", text)


def test_a_call_that_glibc_redirects_keeps_its_name():
    (remark,) = passes.offload(compile_c(c_function(f'{LOOP} scanf("%lg", a + i);'))).remarks
    assert "it calls 'scanf'," in remark.message


def test_a_variable_of_a_loop_that_flang_made_goes_by_its_line(builder):
    text = "logical function f(a)\n  character(20) :: a\n  f = a == 'yes'\nend\n"
    remarks = in_fortran(builder, text, "-g").remarks
    assert any("through '(value of line 3)'" in each.message for each in remarks)


def test_following_the_advice_for_tensor_cores_in_rust(builder):
    text = """type Matrix = [[f64; 64]; 64];
    #[no_mangle] pub fn f(c: &mut Matrix, a: &Matrix, b: &Matrix) {
        for i in 0..64 { for j in 0..64 { for k in 0..64 { c[i][j] = STEP; } } } }"""
    steps = "a[i][k] * b[k][j] + c[i][j]", "a[i][k].mul_add(b[k][j], c[i][j])"
    before, after = (compiled(builder, "f.rs", text.replace("STEP", each)) for each in steps)
    assert "as they are with mul_add" in before.remarks[0].message
    assert any("mma." in ptx for each in after.kernels for ptx in each.variants.values())


def test_following_the_advice_for_libdevice(tmp_path):
    ir = compile_c(c_function(f"{LOOP} a[i] = sin(a[i]);"))
    paths = str(tmp_path / "missing"), libdevice.find() or pytest.skip("needs libdevice")
    before, after = (passes.offload(ir, passes.Options(libdevice=each)) for each in paths)
    assert_followed("pass -polly-acc-libdevice=PATH", before, after)
