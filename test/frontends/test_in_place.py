"""Fortran that passes one array twice, or uses two sections of it."""

import json
import subprocess

import pytest

from gpujit._machine import find_compiler
from support import command
from support.commands import environment

pytestmark = pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")

SOURCE = """
module grid
  real(8), allocatable :: u(:, :), f(:, :)
contains
  subroutine reset(n)
    u = 1
    u(2:n, 2:5) = 3
  end subroutine
  subroutine mix(to, from)
    real(8) :: to(:, :), from(:, :)
    do j = 1, size(to, 2)
      do i = 1, size(to, 1)
        to(i, j) = to(i, j) + 0.5d0 * from(i, j)
      end do
    end do
  end subroutine
end module
subroutine advance(n, old, change, new)
  real(8) :: old(n), change(n), new(n)
  do i = 1, n
    new(i) = old(i) + change(i)
  end do
end subroutine
program main
  use grid
  integer :: step, steps
  read *, n, steps
  allocate (u(n, 6), f(n, 6))
  f = 0.25d0
  call reset(n)
  do step = 1, steps
    call advance(6 * n, u, f, u)
    call mix(u(1:n/2, :), u(n/2+1:n, :))
    call mix(u(2:n:2, :), u(1:n:2, :))
  end do
  print *, u
end program
"""


def test_calls_in_place_and_on_sections(tmp_path):
    (tmp_path / "main.f90").write_text(SOURCE)
    ours = ["-polly-acc-mincompute=0", "-polly-acc-emulate", "-polly-codegen-verify"]
    for name, flags in {"plain": ["-polly=false"], "ours": ours}.items():
        command("flang-py", "-O2", *flags, "main.f90", "-o", name, cwd=tmp_path)
    variables = environment(POLLY_DEVICE="emulator", POLLY_STATS=tmp_path / "stats.json")
    runs = []
    for steps in (2, 5):
        plain, offloaded = (
            subprocess.check_output(tmp_path / name, input=f"100 {steps}", env=variables, text=True)
            for name in ("plain", "ours")
        )
        assert offloaded == plain
        runs.append(json.loads((tmp_path / "stats.json").read_text()))
    few, many = runs
    assert many["launches"] - few["launches"] == 3 * 3
    assert many["bytes_to_device"] == few["bytes_to_device"]
    assert many["bytes_to_host"] == few["bytes_to_host"]
    resets = [each for each in many["regions"] if "reset" in each["function"]]
    assert sum(each["launches"] for each in resets) == 2
