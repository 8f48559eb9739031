"""isl's scheduler is spared trivial problems, and gives the same in a child with limited time."""

import pytest

import passes
from passes.schedule import arrange, bands, solver
from support import check, compile_c, random_array

WAVEFRONT = """
void f(int n, double A[n][n]) {
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n - 1; j++) A[i][j] = A[i - 1][j + 1] * A[i][j - 1];
}"""


def code(source=WAVEFRONT):
    return passes.offload(compile_c(source), passes.Options(process_unprofitable=True))


def test_a_child_finds_the_same_schedule(monkeypatch):
    expected = code()
    monkeypatch.setattr(solver, "_FEW_CONSTRAINTS", 0)
    assert code().ir == expected.ir
    assert expected.kernels


def test_a_child_that_never_ends_is_stopped_and_not_asked_again(monkeypatch, tmp_path):
    log = tmp_path / "log"
    monkeypatch.setattr(solver, "_FEW_CONSTRAINTS", 0)
    monkeypatch.setattr(solver, "_SECONDS", 1)
    monkeypatch.setattr(solver, "_CHILD", f"open({str(log)!r}, 'a').write('x')\nwhile True: pass")
    check("emulator", compile_c(WAVEFRONT), "f", 9, random_array((9, 9)), on_cpu="NoParallelism")
    assert log.read_text() == "x"


@pytest.mark.parametrize(
    "body",
    [
        "if (x[i] < x[i - 1]) x[i] = x[i - 1] + 1;",
        "x[i] = x[i - 4] * 2;",
        "x[i] = x[i + 1] * 2;",
        "x[i] = x[n - i] * 2;",
        "x[i / 4] += y[i];",
        "x[i % 4] += y[i];",
        "if (i % 2) x[i] = x[i - 1];",
        "x[0] = y[i];",
    ],
)
def test_one_statement_in_one_loop_needs_no_solver(body, monkeypatch):
    source = f"void f(int n, double *x, double *y) {{ for (int i = 4; i < n; i++) {body} }}"
    with monkeypatch.context() as patch:
        patch.setattr(bands, "solve", lambda *_: pytest.fail("isl was asked"))
        quick = code(source)
    for module in (arrange, bands):
        monkeypatch.setattr(module, "is_one_loop", lambda _: False)
    thorough = code(source)
    assert (quick.ir, quick.remarks) == (thorough.ir, thorough.remarks)
