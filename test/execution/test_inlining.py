"""Helpers are inlined where a loop can gain from it, and nowhere else."""

import pytest

import passes
from passes.ir import llvm
from passes.ir.canonicalise import normalise
from passes.ir.module import Module
from support import check, compile_c, offload, random_array

HEAD = """
int puts(const char *);
static double twice(double v) { return 2 * v; }
static void scale(int n, double *y, double *x) { for (int i = 0; i < n; i++) y[i] = twice(x[i]); }
"""
EACH = "for (int i = 0; i < n; i++)"


def program(body, helpers=""):
    return compile_c(f"{HEAD}{helpers}\nvoid f(int n, double *x, double *y) {{ {body} }}")


def check_f(device, ir):
    return check(device, ir, "f", 50, random_array(50, seed=1), random_array(50, seed=2))


@pytest.mark.parametrize(
    ("helpers", "body"),
    [
        ("static int verbose(void) { return 0; }", f'{EACH} {{ if (verbose()) puts("");'),
        (
            'static void note(int on) { if (on) puts(""); }',
            f"{EACH} {{ note(0);",
        ),
        (
            "struct o { int on; }; static int is_on(struct o *o) { return o->on; }",
            f'struct o o = {{0}}; o.on = 0; {EACH} {{ if (is_on(&o)) puts("");',
        ),
    ],
    ids=["result", "argument", "member"],
)
def test_a_call_behind_a_constant_test_is_no_obstacle(device, helpers, body):
    check_f(device, program(f"{body} y[i] = twice(x[i]); }}", helpers))


def test_helpers_with_loops_join_in_one_region_beside_output(device):
    body = 'for (int t = 0; t < 3; t++) { scale(n, y, x); scale(n, x, y); if (n < 0) puts(""); }'
    stats = check_f(device, program(body))
    assert stats["regions_offloaded"] == 3


@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_a_loop_among_computed_gotos(device, level):
    jumps = """static void *const places[] = {&&even, &&odd};
    goto *places[n & 1];
    odd: x[0] += 1;
    even: x[1] += 2;"""
    source = f"""{HEAD}
    void g(int n, double *x) {{ {jumps} }}
    void f(int n, double *x, double *y) {{ {jumps} g(n + 1, x); {EACH} y[i] = twice(x[i]); }}"""
    check_f(device, compile_c(source, level))


@pytest.mark.parametrize(
    ("helpers", "expected"),
    [
        ('static void say(void) { puts(""); }', "'say', which calls 'puts', which cannot run"),
        (
            "__attribute__((noinline)) void kept(void) {} static void say(void) { kept(); }",
            "'say', which calls 'kept', which was not inlined: its attributes forbid that",
        ),
        (
            "void say(void); void back(void) { say(); } void say(void) { back(); }",
            "'say', which was not inlined: it is recursive",
        ),
    ],
    ids=["outside", "noinline", "recursive"],
)
def test_nothing_is_inlined_beside_a_blocker_and_the_remark_names_it(helpers, expected):
    ir = program(f"{EACH} {{ y[i] = twice(x[i]); say(); }}", helpers)
    module = Module(str(llvm.parse(ir)))
    normalise.normalise(module, ["@f"])
    assert "@twice(" in module.functions["@f"].body
    (remark,) = (each for each in offload(ir).remarks if each.function == "f")
    assert expected in remark.message


def test_functions_without_a_region_stay_as_they_came():
    ir = program(f"scale(n, y, x); {EACH} x[i + 1] = twice(x[i]);")
    before, after = (Module(each).functions["@f"].body for each in (ir, offload(ir).ir))
    assert offload(ir).kernels
    assert (after.count("alloca"), after.count("@twice(")) == (before.count("alloca"), 1)


def test_a_loop_that_drives_many_nests_shares_their_kernels(device):
    calls = " ".join(f"scale(n, a, {number}.5);" for number in range(7))
    ir = compile_c(
        f"""static void scale(int n, double a[n][n], double by) {{
              for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[i][j] *= by; }}
            void f(int n, double a[n][n]) {{ for (int t = 0; t < 2; t++) {{ {calls} }} }}"""
    )
    result = passes.offload(ir)
    assert [each.function for each in result.kernels] == ["scale"]
    assert any("offloaded one by one" in each.message for each in result.remarks)
    assert check(device, ir, "f", 9, random_array((9, 9)))["launches"] == 14


def searched(ir):
    return {each.function for each in offload(ir).remarks}


def test_a_helper_that_is_inlined_everywhere_is_not_compiled_again(device):
    ir = program("for (int t = 0; t < 3; t++) { scale(n, y, x); scale(n, x, y); }")
    assert searched(ir) == {"f"}
    check_f(device, ir)


@pytest.mark.parametrize(
    "other",
    ["void g(int n, double *x) { scale(n, x, x); }", "void *table[] = {scale};"],
    ids=["called", "listed"],
)
def test_a_helper_with_another_use_keeps_its_region(other):
    ir = program("for (int t = 0; t < 3; t++) scale(n, y, x);", other)
    assert searched(ir) == {"f", "scale"}


def test_a_helper_gets_its_chance_when_its_inlined_copy_has_none():
    helper = "static void fill(long n, double *y) { for (long i = 0; i < n; i++) y[i] += 1; }"
    ir = program("for (int t = 0; t < 3; t++) fill(1, y);", helper)
    remarks = passes.offload(ir).remarks
    assert {each.function for each in remarks} == {"f", "fill"}
    assert {each.function for each in remarks if each.offloaded} == {"fill"}
