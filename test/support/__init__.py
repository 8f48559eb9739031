"""What execution tests are written with.

    def test_scale(device, managed):
        ir = compile_c("void f(int n, double *x) { for (int i = 0; i < n; i++) x[i] *= 2; }")
        stats = check(device, ir, "f", 100, random_array(100), managed=managed)
        assert stats["launches"] == 1

`check` is `offload`, `run` for each version, and `assert_same`; tests can use those alone.
"""

from tools.dev.data import random_array

from .commands import ROOT, command
from .execution import Outcome, assert_same, check, compile_c, difference, linked, offload, run

__all__ = [
    "ROOT",
    "Outcome",
    "assert_same",
    "check",
    "command",
    "compile_c",
    "difference",
    "linked",
    "offload",
    "random_array",
    "run",
]
