"""`-polly-codegen-verify` catches a schedule that breaks a dependence."""

import pytest

import passes
from passes.schedule import dependences
from support import compile_c

PREFIX_SUMS = """void f(int n, double A[n][n]) {
    for (int i = 0; i < n; i++) for (int j = 1; j < n; j++) A[i][j] += A[i][j - 1]; }"""


def test_a_dropped_dependence_is_caught(monkeypatch):
    ir, options = compile_c(PREFIX_SUMS), passes.Options(verify=True)
    assert passes.offload(ir, options).kernels
    monkeypatch.setattr(dependences.Dependences, "edges", lambda self: {})
    with pytest.raises(passes.InternalError, match="the schedule reorders"):
        passes.offload(ir, options)
