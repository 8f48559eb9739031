"""isl's scheduler gives the same in a child process, where its time is limited."""

import passes
from passes.schedule import solver
from support import check, compile_c, random_array

WAVEFRONT = """
void f(int n, double A[n][n]) {
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n - 1; j++) A[i][j] = A[i - 1][j + 1] * A[i][j - 1];
}"""


def code():
    return passes.offload(compile_c(WAVEFRONT), passes.Options(process_unprofitable=True))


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
    assert log.read_text() == "xx"  # once for the nest, and once for its inner loop
