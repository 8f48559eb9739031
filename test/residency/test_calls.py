"""Data stays through the calls that cannot touch it, and comes back for those that can."""

import re

import pytest

from gpujit._machine import find_compiler
from support import compile_c, offload
from support.stepping import BYTES, N, growth, in_c, needs_clang

needs_flang = pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")

TICK = "void tick(void) {}"
LOOK = """#include <stdio.h>
static double *kept;
void keep(void *pointer) { kept = pointer; }
void look(void) { printf("%.17g\\n", kept[7]); kept[8] = -1; }
"""
LOOK_THROUGH = LOOK.replace("kept = pointer", "kept = *(double **)pointer")


@needs_clang
@pytest.mark.parametrize(
    "source",
    [
        in_c("tick();"),
        in_c("tick();", arrays=f"double a[{N}] = {{0}}, b[{N}];"),
        in_c("tick();", before=f"static double a[{N}], b[{N}];", arrays=""),
        in_c(
            "tick();", before="static double *a, *b;", arrays="a = calloc(n, 8); b = calloc(n, 8);"
        ),
        in_c("hook();", before="void (*hook)(void) = tick;"),
        in_c(
            "timed(n, b);",
            before="""void timed(int n, double *x) {
              tick(); for (int i = 0; i < n; i++) x[i] += 1; tick(); }""",
        ),
    ],
    ids=["heap", "stack", "static", "static pointers", "indirect", "in a helper"],
)
def test_an_unknown_call_leaves_arrays_that_never_escaped(program, source):
    launches, *moved = growth(program("clang-py", source, TICK))
    assert launches >= 2
    assert moved == [0, 0]


@needs_clang
@pytest.mark.parametrize(
    ("source", "other"),
    [
        (in_c("keep(b); look();"), LOOK),
        (in_c("struct { double *p; } s = {b}; keep(&s); look();"), LOOK_THROUGH),
        (in_c("keep((void *)((unsigned long)b ^ zero)); look();", before="int zero;"), LOOK),
        (
            in_c(
                "double *from = b, *to; move(&to, &from); keep(to); look();",
                before="""__attribute__((noinline)) static void move(void *to, void *from) {
                  for (int i = 0; i < 8; i += 1 + i / 8) ((char *)to)[i] = ((char *)from)[i]; }""",
            ),
            LOOK,
        ),
        (
            in_c("tick();", before=f"double b[{N}];", arrays="double *a = calloc(n, 8);"),
            LOOK + "extern double b[]; void tick(void) { keep(b); look(); }",
        ),
        (
            in_c("shared = b; tick();", before="double *shared;"),
            LOOK + "extern double *shared; void tick(void) { keep(shared); look(); }",
        ),
        (
            in_c(
                "tick();",
                before=f"static double b[{N}]; double *get(void) {{ return b; }}",
                arrays="double *a = calloc(n, 8);",
            ),
            LOOK + "double *get(void); void tick(void) { keep(get()); look(); }",
        ),
        (
            in_c(
                "keep(show);",
                before='static double *b; static void show(void) { printf("%g\\n", b[7]++); }',
                arrays="double *a = calloc(n, 8); b = calloc(n, 8);",
            ),
            "void keep(void *function) { ((void (*)(void))function)(); }",
        ),
    ],
    ids=[
        "argument",
        "field",
        "integer",
        "bytes",
        "global",
        "stored",
        "callback",
        "passed function",
    ],
)
def test_only_the_array_that_escaped_moves(program, source, other):
    assert growth(program("clang-py", source, other)) == (2, BYTES, BYTES)


@needs_clang
def test_a_helper_does_not_trust_callers_in_other_files(program):
    helper = """void timed(int n, double *x) {
      for (int i = 0; i < n; i++) x[i] += 1;
      tick();
      for (int i = 0; i < n; i++) x[i] *= 2;
    }"""
    other = f"""{LOOK}
    void timed(int, double *);
    static double own[{N}];
    void tick(void) {{ keep(own); look(); }}
    void split(void) {{ timed({N}, own); }}"""
    runs = program("clang-py", in_c("timed(n, b); split();", before=helper), other)
    assert growth(runs) == (6, 2 * BYTES, 2 * BYTES)


@needs_clang
def test_a_child_process_finds_the_data(program):
    other = """#include <stdio.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void split(void) {
      int status;
      fflush(stdout);
      if (fork()) { wait(&status); exit(status != 0); }
    }"""
    runs = program("clang-py", in_c("if (step == 1) split();"), other)
    assert [each["launches"] for each in runs] == [3, 3]


@needs_clang
def test_a_host_loop_moves_only_the_arrays_that_it_may_touch(program):
    source = in_c(
        "for (int i = 0; i < 100; i++) c[i] += b[i];"
        "for (int i = 1; i < 100; i++) c[i] = c[i] / (1 + c[i - 1]);",
        before="""static double *a, *b, *c;
        static void set_up(int n) { a = calloc(n, 8); b = calloc(n, 8); c = calloc(100, 8); }""",
        arrays="set_up(n);",
    ).replace("c[i] = c[i] /", "c[i] = (tick(), c[i]) /")
    assert growth(program("clang-py", source, TICK))[1:] == (800, 800)


@needs_clang
def test_a_cell_is_copied_on_the_device(program):
    assert growth(program("clang-py", in_c("tick(); b[0] = b[n - 2]; tick();"), TICK)) == (2, 0, 0)


def in_cxx(between, arrays):
    before = "#include <chrono>\n#include <iomanip>\n#include <iostream>\n#include <vector>\n"
    return before + in_c(between, before=f"double ga[{N}], gb[{N}];", arrays=arrays)


@needs_clang
def test_streams_and_clocks_leave_even_arrays_that_have_escaped(program):
    between = """auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    std::cout << "step " << std::setw(4) << step << ' ' << std::scientific << 0.5 * step
              << (spent.count() >= 0) << std::endl;"""
    runs = program("clang++-py", in_cxx(between, "double *a = ga, *b = gb;"))
    assert growth(runs) == (2, 0, 0)


@needs_clang
@pytest.mark.parametrize(
    "arrays", ["std::vector<double> a(n), b(n);", "auto a = new double[n](), b = new double[n];"]
)
def test_an_unknown_call_leaves_arrays_from_new(program, arrays):
    assert growth(program("clang++-py", in_cxx("tick();", arrays), TICK)) == (2, 0, 0)


@needs_clang
def test_an_exception_from_an_unknown_call(program):
    before = f"""__attribute__((noinline)) static void inner(int n, double *x) {{
      double own[{N}];
      for (int i = 0; i < n; i++) own[i] = x[i] += 1;
      tick();
      for (int i = 0; i < n; i++) x[i] += own[n - 1 - i];
    }}
    __attribute__((noinline)) static int filled(void) {{
      volatile int own[4 * {N}];
      int sum = 0;
      for (volatile int &each : own) each = 1;
      for (volatile int &each : own) sum += each;
      return sum;
    }}"""
    source = in_c(
        'try { inner(n, b); } catch (int) { printf("%d %g\\n", filled(), b[3]); }',
        before=before,
        arrays="auto a = new double[n](), b = new double[n];",
    )
    assert growth(program("clang++-py", source, "void tick() { throw 1; }"))[0] == 3


def in_fortran(between, *, shared=True):
    arrays = "real(8), allocatable :: a(:), b(:)"
    return f"""module fields
      {arrays * shared}
    end module
    program sweeps
      use fields
      {arrays * (not shared)}
      integer :: n, steps, step, i, moment(8), unit
      integer(8) :: count, rate
      real :: seconds
      character(20) :: word
      read *, n, steps
      allocate(a(n), b(n))
      a = 1
      do step = 1, steps
        do i = 1, n; b(i) = a(i) + i; end do
        {between}
        do i = 1, n; a(i) = 0.5d0 * b(n + 1 - i); end do
      end do
      print *, a(5)
    end"""


@needs_flang
def test_fortran_clocks_and_printing_leave_module_arrays(program):
    between = """call cpu_time(seconds)
    call system_clock(count, rate)
    call date_and_time(time=word, values=moment)
    write(word, '(A, I3)') 'step', step
    write(*, '(A, F6.2)', advance='no') trim(word), 0.5 * step
    print *, seconds >= 0, rate > 0, cmplx(step, 1), moment(2) > 0
    flush(6)"""
    assert growth(program("flang-py", in_fortran(between))) == (2, 0, 0)


@needs_flang
@pytest.mark.parametrize(("section", "cells"), [("b(7)", 1), ("b(11:20)", 10), ("b(9:1:-2)", 9)])
def test_fortran_output_moves_only_what_it_prints(program, section, cells):
    assert growth(program("flang-py", in_fortran(f"print *, {section}"))) == (2, 0, 8 * cells)


@needs_flang
@pytest.mark.parametrize(("shared", "moved"), [(False, 0), (True, 2 * BYTES)])
def test_an_unknown_subroutine_reaches_module_arrays_but_not_local_ones(program, shared, moved):
    source = in_fortran("call tick(step)", shared=shared)
    runs = program("flang-py", source, "subroutine tick(step)\ninteger :: step\nend")
    assert growth(runs)[::2] == (2, moved)


@pytest.mark.parametrize("call", ["clock()", "tick()", "wrapped()"])
def test_whatever_may_be_a_clock_waits_for_queued_kernels(call):
    source = f"""long clock(void), tick(void); void *malloc(unsigned long);
    __attribute__((noinline)) static long wrapped(void) {{ return clock(); }}
    double f(int n) {{
      double *x = malloc(8 * n);
      for (int i = 0; i < n; i++) x[i] = i;
      long now = {call};
      for (int i = 0; i < n; i++) x[i] += now;
      return x[3];
    }}"""
    ir = offload(compile_c(source)).ir
    assert re.search(rf"shareWithHost\(.*, i64 0, i32 3\)(.*\n){{1,3}}.*@{call[:-2]}", ir)
    flags = re.findall(r"^@polly_region_\d+ = .*i32 (\d+), ptr null }", ir, re.MULTILINE)
    assert [int(each) & 8 for each in flags] == [8, 8]
