"""isl's scheduler is spared trivial problems, and stopped on those that would take minutes."""

import time

import pytest

import passes
from passes.algebra import budget
from passes.algebra.budget import BudgetExceededError
from passes.mapping import plan
from passes.schedule import arrange, bands, search
from passes.scop import build
from support import check, compile_c, random_array
from tools.fuzz.trial import Bench

WAVEFRONT = """
void f(int n, double A[n][n]) {
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n - 1; j++) A[i][j] = A[i - 1][j + 1] * A[i][j - 1];
}"""
RUNNING_MINIMUM = """
void f(int n, int m, int p, int steps, double s, double *D, double *W, double *Y, double *Z) {
  for (unsigned char l = 0; l < steps; l++) {
    for (unsigned char i = 0; i < n; i++) {
      for (unsigned char j = i; j < m; j++)
        if (p > 0 && i < 9) s = s < D[(l * n + i) * m + j] ? s : D[(l * n + i) * m + j];
      Y[i] = s;
    }
    W[l] = s;
  }
  *(volatile double *)Z = s;
}"""


def code(source=WAVEFRONT):
    return passes.offload(compile_c(source), passes.Options(process_unprofitable=True))


def test_a_small_problem_that_takes_minutes_is_cut_off_with_only_a_remark(monkeypatch, capfd):
    monkeypatch.setattr(budget, "_SCHEDULER_SECONDS", 0.3)
    ir = Bench().compile_c(RUNNING_MINIMUM, "-O2", "-fno-vectorize", "-fno-unroll-loops")
    result = passes.offload(ir, passes.Options(process_unprofitable=True))
    assert result.kernels
    assert any("a limit of CPU time" in each.message for each in result.remarks)
    assert capfd.readouterr() == ("", "")


def test_a_loop_stays_on_the_cpu_if_the_scheduler_has_no_time(monkeypatch):
    monkeypatch.setattr(budget, "_SCHEDULER_SECONDS", 0)
    monkeypatch.setattr(budget, "_SCHEDULER_SECONDS_AFTERWARDS", 0)
    check("emulator", compile_c(WAVEFRONT), "f", 9, random_array((9, 9)), on_cpu="NoParallelism")
    assert all("a limit of CPU time" in each.message for each in code().remarks)


def test_no_remark_speaks_of_time_unless_a_limit_of_it_was_reached():
    assert ["CPU time" in each.message for each in code().remarks] == [False]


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


def test_the_parts_of_a_region_that_ran_out_of_budget_get_a_smaller_one(monkeypatch):
    budgets = []

    def endless(scop):
        budgets.append(scop.sets.context.get_max_operations())
        raise BudgetExceededError

    monkeypatch.setattr(search, "privatise", endless)
    result = code(WAVEFRONT + WAVEFRONT.replace("void f", "void g"))
    assert {remark.name for remark in result.remarks} == {"TooComplex"}
    assert budgets == [budget.SCHEDULE.operations, budget.SCHEDULE_AGAIN.operations] * 2


@pytest.mark.parametrize(
    ("stage", "step"), [(build, "shape_arrays"), (search, "privatise"), (plan, "footprints")]
)
@pytest.mark.usefixtures("without_free_form")
def test_the_time_that_a_rejected_region_took_is_lost_to_its_parts(stage, step, monkeypatch):
    spent = []

    def endless(first, *_):
        start, own = time.thread_time(), getattr(first, "scop", first).sets
        own.context.set_max_operations(0)
        try:
            while True:
                own.universe.is_subset(own.universe.complement().complement())
        finally:
            spent.append(time.thread_time() - start)

    monkeypatch.setattr(stage, step, endless)
    monkeypatch.setattr(budget, "_MOST_SECONDS", 1.5)
    monkeypatch.setattr(budget, "_LEAST_SECONDS", 0.3)
    result = code("""void f(int n, double A[n][n]) {
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) A[i][j] = 1; }""")
    assert {remark.name for remark in result.remarks} == {"TooComplex"}
    assert spent[1] < spent[0] / 2
