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


needs_flang = pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")


def launching_functions(directory, source, *objects):
    """Returns the functions that launch a kernel, in a program that prints what it did before."""
    (directory / "main.f90").write_text(source)
    ours, outputs = ["-polly-acc-mincompute=0", "-polly-acc-emulate"], []
    variables = environment(POLLY_DEVICE="emulator", POLLY_STATS=directory / "stats.json")
    for flags in (["-polly=false"], ours):
        command("flang-py", "-O2", *flags, "main.f90", *objects, "-o", "main", cwd=directory)
        outputs.append(subprocess.check_output(directory / "main", input=b"700", env=variables))
    assert outputs[0] == outputs[1]
    regions = json.loads((directory / "stats.json").read_text())["regions"]
    return {each["function"] for each in regions if each["launches"]}


@needs_flang
def test_an_escaping_counter_a_reduce_clause_and_a_minimum_of_three(tmp_path):
    (tmp_path / "show.f90").write_text(SHOW)
    command("flang-py", "-polly=false", "-c", "show.f90", cwd=tmp_path)
    assert launching_functions(tmp_path, SOURCE, "show.o") >= {"doubled_", "summed_", "least_"}


SPARSE = """
program main
  integer, allocatable :: starts(:), columns(:)
  real(8), allocatable :: entries(:), x(:), y(:)
  read *, n
  allocate (starts(n + 1), y(n))
  starts(1) = 1
  do i = 1, n
    starts(i + 1) = starts(i) + mod(7 * i, 12)
  end do
  columns = [(1 + mod(31 * k, n), k = 1, starts(n + 1) - 1)]
  entries = [(1d0 / k, k = 1, size(columns))]
  x = [(0.1d0 * i, i = 1, n)]
  call multiplied(n, starts, columns, entries, x, y)
  print '(z16)', y
end program
subroutine multiplied(n, starts, columns, entries, x, y)
  integer :: starts(n + 1), columns(*)
  real(8) :: entries(*), x(n), y(n), total
  do i = 1, n
    total = 0
    do k = starts(i), starts(i + 1) - 1
      total = total + entries(k) * x(columns(k))
    end do
    y(i) = total
  end do
end subroutine
"""


@needs_flang
def test_sparse_rows_in_arrays_of_assumed_size(tmp_path):
    assert "multiplied_" in launching_functions(tmp_path, SPARSE)


KEEP = "static int *kept; __attribute__((noinline)) void keep(int *p) { kept = p; }"


def test_the_counter_has_its_last_value_afterwards(device):
    ir = compile_c(f"""{KEEP} int f(int n, double *a) {{
        int k; for (k = 0; k < n; k++) a[k] += k; keep(&k); return *kept; }}""")
    check(device, ir, "f", 300, random_array(300))


def test_a_counter_that_the_loop_can_reach_by_another_name_stays_in_memory(device):
    ir = compile_c(f"""{KEEP} int f(int n, double *a) {{
        int k; keep(&k); for (k = 0; k < n; k++) {{ a[k] += 1; *kept += 1; }} return k; }}""")
    check(device, ir, "f", 300, random_array(300), on_cpu="NonAffineBound")
