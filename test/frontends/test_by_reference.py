"""Variables that Fortran keeps in memory, and the reductions that it spells in its own way."""

import json
import subprocess

import pytest

from gpujit._machine import find_compiler
from support import check, command, compile_c, random_array
from support.commands import environment

SOURCE = """
program main
  real(8), allocatable :: a(:)
  real(8) :: s, m
  read *, n
  allocate (a(n))
  a = [(1 + mod(37 * i, 101), i = 1, n)]
  call doubled(n, a)
  call summed(n, a, s)
  m = 5
  call least(n, a, m)
  print *, a(n), s, m
end program
subroutine doubled(n, a)
  real(8) :: a(n)
  do istep = 1, 2
    do k = 1, n
      a(k) = 2 * a(k) + k
    end do
    call show(k)
  end do
end subroutine
subroutine summed(n, a, s)
  real(8) :: a(n), s
  s = 0
  do concurrent (i = 1:n) reduce(+:s)
    s = s + a(i) * a(i)
  end do
end subroutine
subroutine least(n, a, m)
  real(8) :: a(n), m
  do i = 1, n
    m = min(m, 1 / a(i), 2 * a(i))
  end do
end subroutine
"""
SHOW = "subroutine show(k)\n print *, k\n end"


@pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")
def test_an_escaping_counter_a_reduce_clause_and_a_minimum_of_three(tmp_path):
    (tmp_path / "main.f90").write_text(SOURCE)
    (tmp_path / "show.f90").write_text(SHOW)
    command("flang-py", "-polly=false", "-c", "show.f90", cwd=tmp_path)
    ours, outputs = ["-polly-acc-mincompute=0", "-polly-acc-emulate"], []
    variables = environment(POLLY_DEVICE="emulator", POLLY_STATS=tmp_path / "stats.json")
    for flags in (["-polly=false"], ours):
        command("flang-py", "-O2", *flags, "main.f90", "show.o", "-o", "main", cwd=tmp_path)
        outputs.append(subprocess.check_output(tmp_path / "main", input=b"700", env=variables))
    assert outputs[0] == outputs[1]
    regions = json.loads((tmp_path / "stats.json").read_text())["regions"]
    launching = {each["function"] for each in regions if each["launches"]}
    assert launching >= {"doubled_", "summed_", "least_"}


KEEP = "static int *kept; __attribute__((noinline)) void keep(int *p) { kept = p; }"


def test_the_counter_has_its_last_value_afterwards(device):
    ir = compile_c(f"""{KEEP} int f(int n, double *a) {{
        int k; for (k = 0; k < n; k++) a[k] += k; keep(&k); return *kept; }}""")
    check(device, ir, "f", 300, random_array(300))


def test_a_counter_that_the_loop_can_reach_by_another_name_stays_in_memory(device):
    ir = compile_c(f"""{KEEP} int f(int n, double *a) {{
        int k; keep(&k); for (k = 0; k < n; k++) {{ a[k] += 1; *kept += 1; }} return k; }}""")
    check(device, ir, "f", 300, random_array(300), on_cpu="NonAffineBound")
