"""Generated code with one call removed fails, or gives a different result, on the emulator."""

import re

import pytest

import gpujit
from support import assert_same, compile_c, difference, offload, random_array, run

SCALE = """
void scale(int n, double *y, double *x) {
  for (int i = 0; i < n; i++)
    y[i] = 2 * x[i];
}
"""

PRODUCT = """
void product(int n, double C[n][n], double A[n][n], double B[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        C[i][j] += A[i][k] * B[k][j];
}
"""


def without(pattern, source, function, *arguments, managed=False):
    """The plain outcome, and a way to run the offloaded code less its calls to `pattern`."""
    plain = compile_c(source)
    whole = offload(plain, managed_memory=managed).ir
    broken, removed = re.subn(rf"(?m)^ *(tail )?call void {pattern}.*\n", "", whole)
    assert removed

    expected = run("emulator", plain, function, *arguments)
    assert_same(expected, run("emulator", whole, function, *arguments, managed=managed))
    return expected, lambda: run("emulator", broken, function, *arguments, managed=managed)


def assert_removal_shows(*case):
    expected, run_broken = without(*case)
    outcome = run_broken()
    assert outcome.stats["launches"] > 0
    assert difference(expected, outcome)


@pytest.mark.parametrize("direction", ["ToDevice", "ToHost"])
def test_a_removed_copy(direction):
    arrays = random_array(100, seed=1), random_array(100, seed=2)
    assert_removal_shows(rf"@polly_copy\w*{direction}\(", SCALE, "scale", 100, *arrays)


def test_a_removed_synchronisation():
    arrays = random_array(100, seed=1), random_array(100, seed=2)
    _, run_broken = without(
        r"@polly_synchronizeDevice\(", SCALE, "scale", 100, *arrays, managed=True
    )
    with pytest.raises(gpujit.DeviceError, match="missing synchronisation"):
        run_broken()


def test_a_removed_barrier():
    arrays = [random_array((70, 70), seed=seed) for seed in range(3)]
    # A twin calls its barrier through a pointer, with the thread as the only argument.
    assert_removal_shows(r"%\S+\(ptr [^,()]*\)", PRODUCT, "product", 70, *arrays)
