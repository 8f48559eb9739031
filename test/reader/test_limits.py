"""The limits in docs/limits.md: past one the loop stays on the CPU, and the remark names it."""

import signal
import subprocess

import pytest

import passes
from support import ROOT, command, compile_c
from support.commands import command_line, environment

EACH = "for (int i = 0; i < n; i++)"
PRODUCTS = [" * ".join(["i", *(f"g{k}" for k in range(first, 257, 9))]) for first in range(9)]
BODIES = {
    "12 nested loops": EACH * 13 + "x[i] += 1;",
    "128 statements": EACH + "{" + "".join(f"x[200 * i + {k}] = i;" for k in range(129)) + "}",
    "256 parameters": EACH
    + "{"
    + "".join(f"x[9 * i + {k}] *= {PRODUCTS[k]};" for k in range(9))
    + "}",
    "10000 instructions": EACH + "{ double s = x[i];" + "s = s * s / 3;" * 5001 + "x[i] = s; }",
}


@pytest.mark.parametrize("limit", BODIES)
@pytest.mark.usefixtures("without_free_form")
def test_past_a_limit(limit):
    arguments = "".join(f", double g{k}" for k in range(257))
    ir = compile_c(f"void f(int n, double *x{arguments}) {{ {BODIES[limit]} }}")
    outermost = passes.offload(ir, passes.Options(verify=True)).remarks[0]
    assert outermost.name == "TooComplex"
    assert f"more than {limit}" in outermost.message
    assert f" {int(limit.split()[0]):,} " in (ROOT / "docs/limits.md").read_text()


@pytest.mark.parametrize(("operations", "verdict"), [(5001, "Offloaded"), (15001, "TooComplex")])
def test_a_free_form_nest_may_be_longer(operations, verdict):
    body = "double s = x[i];" + "s = s * s / 3;" * operations + "x[i] = s;"
    ir = compile_c(f"void f(int n, double *x) {{ {EACH} {{ {body} }} }}")
    assert passes.offload(ir, passes.Options(cuda_version="sm_80")).remarks[0].name == verdict


def test_a_sum_of_hundreds_of_terms_is_within_the_limits():
    terms = " + ".join(f"x[i] * {k}" for k in range(2, 402))
    ir = compile_c(f"void f(int n, double *x) {{ {EACH} x[i] = {terms}; }}")
    assert "@polly_launchKernel" in command("opt-py", stdin=ir).stdout


def test_ctrl_c_ends_a_compilation_and_leaves_no_output(tmp_path):
    functions = (f"void f{k}(int n, double *x) {{ {EACH} x[i] += {k}; }}" for k in range(300))
    (tmp_path / "in.ll").write_text(compile_c("\n".join(functions)))
    child = subprocess.Popen(
        [*command_line("opt-py"), "in.ll", "-o", "out.ll"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        env=environment(PYTHONPROFILEIMPORTTIME=1),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )
    with child:
        assert any(b"passes.pipeline" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode == -signal.SIGINT
    assert [each.name for each in tmp_path.iterdir()] == ["in.ll"]


LOGGED = """int puts(const char *);
static double step(double x, int is_loud) { if (is_loud) puts("step"); return x * 2; }
void f(int n, double *x, int is_loud) { for (int i = 0; i < n; i++) x[i] = step(x[i], %s); }"""


def test_a_helper_that_calls_out_is_inlined_only_where_branches_may_fold():
    assert "calls 'step'" not in passes.offload(compile_c(LOGGED % "0")).remarks[0].message
    (remark,) = passes.offload(compile_c(LOGGED % "is_loud")).remarks
    assert "calls 'step', which calls 'puts'" in remark.message
