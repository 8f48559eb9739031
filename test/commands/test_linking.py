"""Programs in which the linker, not the source file, decides what a name means."""

import json

import pytest

from gpujit._machine import find_compiler
from support import command

SOLVER = """
%s void damp(double *u, int n) { for (int i = 0; i < n; i++) u[i] *= 0.5; }
%s double probe(const double *u) { return -1; }
%s const int neighbours[2] = {0, 1};
double solve(double *u, double *v, int n) {
  double seen = 0;
  for (int step = 0; step < 4; step++) {
    for (int i = 0; i < n; i++) u[i] += v[i] + step;
    damp(u, n);
    seen += probe(u);
  }
  for (int i = 0; i < n - 3; i++)
    for (int k = 0; k < 2; k++) u[i] += v[i + neighbours[k]];
  return seen;
}
"""
CALLER = """#include <stdio.h>
double solve(double *, double *, int), u[500], v[500] = {1, 2, 4, 8, 16};
int main(void) {
  double seen = solve(u, v, 500);
  printf("%g %g\\n", seen, u[1]);
}
"""
REPLACEMENTS = """
void damp(double *u, int n) { u[1] -= 3; }
double probe(const double *u) { return u[1]; }
const int neighbours[2] = {3, 2};
"""


def emulated(project):
    printed = project.tool("./a.out", POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
    return printed, json.loads(project.read("stats.json"))


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_program_may_replace_what_a_library_exports(project, is_replaced):
    project.write("solver.c", SOLVER % ("__attribute__((noinline))", "__attribute__((weak))", ""))
    project.write("caller.c", CALLER + REPLACEMENTS * is_replaced)
    library = "-O1 -fno-unroll-loops -fPIC -shared solver.c -o libsolver.so"
    project.plain(library)
    project.plain("caller.c ./libsolver.so")
    expected = project.tool("./a.out")
    project.ours(library)
    printed, stats = emulated(project)
    assert printed == expected
    assert stats["launches"] == (5 if is_replaced else 9)


def test_data_stays_on_the_device_through_a_helper_that_was_not_replaced(project):
    project.write("solver.c", SOLVER % ("__attribute__((noinline))", "static", "static"))
    project.write("caller.c", CALLER)
    project.ours("-fPIC -shared solver.c -o libsolver.so")
    project.plain("caller.c ./libsolver.so")
    assert emulated(project)[1]["bytes_to_host"] == 8 * 500


def test_weak_definitions_may_be_replaced(project):
    project.write("solver.c", SOLVER % (("__attribute__((weak))",) * 3))
    project.write("caller.c", CALLER + REPLACEMENTS)
    project.ours("solver.c caller.c")
    project.assert_offloaded("solver.c caller.c")


def test_each_version_of_a_function_rounds_for_its_own_processor(project):
    clones = '__attribute__((target_clones("default", "arch=x86-64-v3")))'
    definition = project.read("scale.c").decode().removeprefix('#include "scale.h"')
    project.write("scale.c", clones + definition)
    project.ours("main.c scale.c")
    project.assert_offloaded()


@pytest.mark.parametrize("flags", ["-std=c11", "-std=gnu11", "-fno-builtin"])
def test_a_name_from_libm_may_be_the_programs_own(project, flags):
    source = """#include <stdio.h>
double j1(double), level[300], out[300];
int main(void) {
  for (int step = 0; step < 3; step++) {
    for (int i = 0; i < 300; i++) level[i] += i;
    printf("%g\\n", j1(step));
  }
  for (int i = 0; i < 300; i++) out[i] = j1(i);
  printf("%g\\n", out[7]);
}
"""
    project.write("levels.c", source)
    project.write("own.c", "extern double level[]; double j1(double x) { return level[2] + x; }")
    project.ours(f"{flags} levels.c own.c")
    project.assert_offloaded(f"{flags} levels.c own.c")


def test_kernels_give_way_to_another_exp(project):
    source = """#include <math.h>
#include <stdio.h>
double x[300] = {1};
int main(void) {
  for (int i = 0; i < 300; i++) x[i] = exp(x[i]);
  printf("%g\\n", x[0]);
}
"""
    project.write("grow.c", source)
    project.write("rough.c", "double exp(double x) { return 1 + x + x * x / 2; }")
    project.ours("grow.c rough.c")
    printed, stats = emulated(project)
    assert printed == "2.5\n"
    assert "'exp' is not glibc's" in stats["regions"][0]["failed_conditions"][0]["violation"]


@pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")
@pytest.mark.parametrize("block", ["", "/space/"])
def test_a_common_block_may_be_larger_in_another_file(project, block):
    picker = f"""subroutine pick(picked, places)
  integer :: places(200); real(8) :: picked(200), pool
  common {block} pool(2)
  do i = 1, 200; picked(i) = pool(places(i)); end do
end
"""
    main = f"""integer :: places(200); real(8) :: picked(200), pool
common {block} pool(400)
do i = 1, 400; pool(i) = i; end do
do i = 1, 200; places(i) = 2 * i; end do
call pick(picked, places)
print *, int(picked(200))
end
"""
    project.write("pick.f90", picker)
    project.write("main.f90", main)
    command("flang-py", "-O2", *project.OURS, "pick.f90", "main.f90", cwd=project.folder)
    printed, stats = emulated(project)
    assert printed.split() == ["400"]
    assert stats["launches"] > 0
    assert not [why for region in stats["regions"] for why in region["reasons"]]
