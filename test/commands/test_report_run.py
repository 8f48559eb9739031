"""report-py --run, on programs that each have one obstacle.

No test depends on how fast anything is. Each program works for a fixed amount of CPU time, nearly
all of it in one loop, and the copies are counted and not timed.
"""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from gpujit import _machine
from support import ROOT, command
from support.commands import command_line, environment
from support.pages import Page

C = """#include <stdio.h>
#include <stdlib.h>
#include <time.h>
enum { N = 1 << 20 };
double field[N], other[N];
void monitor(int step);
static void smooth(void) {
  for (int i = 1; i < N - 1; i++) /* parallel <script>alert(1)</script> */
    other[i] = field[i - 1] / 3 + field[i] / 5 + field[i + 1] / 7;
  for (int i = 1; i < N - 1; i++)
    field[i] = other[i] / 3 + 1;
}
int main(int argc, char **argv) {
  FILE *log = fopen("/dev/null", "w");
  char mode = argv[1][0];
  for (int step = 0; step < 20; step++) {
    smooth();
    if (mode == 'c')
      monitor(step); /* call */
  }
  clock_t end = clock() + 0.4 * CLOCKS_PER_SEC;
  while (mode == 'p' && clock() < end)
    for (int i = 0; i < N / 16; i++)
      fprintf(log, "%g", field[i]); /* print */
  while (mode != 'p' && mode != 'c' && clock() < end)
    for (int i = 1; i < N; i++)
      field[i] = field[i - 1] / 3 + other[i]; /* dependence */
  printf("%g\\n", field[9]);
  fflush(stdout);
  if (mode == 'a')
    abort();
  while (mode == 'w')
    getchar();
  return mode == 'e' ? argc : 0;
}
"""
CPP = """#include <ctime>
#include <fstream>
#include <vector>
extern "C" void monitor(int step);
namespace sim {
struct Grid {
  std::vector<double> field = std::vector<double>(1 << 20, 1.0);
  void relax(int n) {
    for (int i = 0; i < n; i++) // parallel
      field[i] = field[i] / 3 + 1;
  }
} grid;
}
int main(int, char **argv) {
  std::ofstream log("/dev/null");
  const char mode = argv[1][0];
  const int n = sim::grid.field.size();
  for (int step = 0; step < 40; step++) {
    sim::grid.relax(n);
    if (mode == 'c')
      monitor(step); // call
  }
  const auto end = std::clock() + 0.4 * CLOCKS_PER_SEC;
  double *field = sim::grid.field.data();
  while (mode == 'p' && std::clock() < end)
    for (int i = 0; i < n / 16; i++)
      log << field[i]; // print
  while (mode == 'd' && std::clock() < end)
    for (int i = 1; i < n; i++)
      field[i] = field[i - 1] / 3 + field[i]; // dependence
}
"""
FORTRAN = """module state
  integer, parameter :: n = 2**20
  real(8) :: field(n)
end module
program main
  use state
  character :: mode
  real :: now = 0, last
  call get_command_argument(1, mode)
  open(9, file='/dev/null')
  do k = 1, 40
    do i = 1, n ! parallel
      field(i) = field(i) / 3 + 1
    end do
    if (mode == 'c') call monitor(k) ! call
  end do
  call cpu_time(last)
  do while (mode == 'p' .and. now < last + 0.4)
    do i = 1, n / 64
      write(9, *) field(i) ! print
    end do
    call cpu_time(now)
  end do
  do while (mode == 'd' .and. now < last + 0.4)
    do i = 2, n
      field(i) = field(i - 1) / 3 + field(i) ! dependence
    end do
    call cpu_time(now)
  end do
end program
"""
PROGRAMS = {"p.c": ("clang-py", C), "p.cpp": ("clang++-py", CPP), "p.f90": ("flang-py", FORTRAN)}
COSTS = {"slow": "byte = 100\n", "free": "byte = 0\ncopy = 0\n"}
"""With these buses, the rank of the copies is the same on any machine."""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Gives the folder in which a program has been built as `a.out`."""
    folders = {}

    def built(name, flags="-g"):
        driver, text = PROGRAMS[name]
        if not _machine.find_compiler(driver[:5]) and not os.environ.get("CI"):
            pytest.skip(f"needs {driver[:5]}")
        if (name, flags) not in folders:
            folder = tmp_path_factory.mktemp("run")
            (folder / name).write_text(text)
            for bus, costs in COSTS.items():
                (folder / bus).write_text(costs)
            (folder / "m.c").write_text("void monitor() {}\nvoid monitor_() {}\n")
            subprocess.run(["cc", "-c", "m.c"], cwd=folder, check=True)
            command(driver, "-O2", *flags.split(), name, "m.o", cwd=folder)
            folders[name, flags] = folder
        return folders[name, flags]

    return built


def run(folder, *words, **how):
    return command("report-py", *words, cwd=folder, **{"POLLY_DEVICE": "cpu", "COLUMNS": 999} | how)


def entries(report, title):
    """Each entry of a section, in single spaces."""
    section = report.partition(f"\n{title}")[2].partition("\n")[2].partition("\n\n")[0]
    return [" ".join(each.split()) for each in re.split(r"(?m)\n(?=.*  \[[\w ]+\]$)", section)]


def place(name, mark):
    lines = PROGRAMS[name][1].splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if re.search(rf"(/[*/]|!) {mark}\b", line))
    return f" {name}:{number} "


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_first_entry_is_the_obstacle(build, name):
    output = {"p.c": "'fprintf'", "p.cpp": "'std::ostream::operator<<'", "p.f90": "Fortran's input"}
    reasons = {
        "call": "it calls 'monitor', whose code the compiler cannot see",
        "print": f"it calls {output[name]}",
        "dependence": "its iterations depend on each other through '",
    }
    for mode, reason in reasons.items():
        costs = "slow" if mode == "call" else "free"
        report = run(build(name), "--run", "./a.out", mode, POLLY_COSTS=costs).stdout
        first = entries(report, "What to change first")[0]
        assert place(name, mode) in first, report
        assert reason in first
        assert "There is no GPU" in report
        if mode == "call":
            most = entries(report, "Lines that move data")[0]
            assert re.match(rf"~[\d.]+ MB{place(name, mode)}.* estimate: would move", most)
            assert re.search(r"copies: '(field|sim::grid)'", most)


def test_copies_that_were_made_are_those_of_the_statistics(build):
    folder = build("p.c", "-g -polly-acc-emulate -polly-acc-mincompute=0")
    report = run(folder, "--run", "./a.out", "call", POLLY_DEVICE="emulator", POLLY_STATS="s.json")
    most = entries(report.stdout, "Lines that move data")[0]
    stats = json.loads((folder / "s.json").read_text())
    assert stats["launches"] > 0
    assert place("p.c", "call") in most
    assert f"moved {stats['bytes_to_host'] / 1e6:.1f} MB to the host" in most
    assert "emulator's times say nothing" in report.stdout


def test_the_ranks_of_mpi_are_added_up(build):
    if not shutil.which("mpirun.mpich") and not os.environ.get("CI"):
        pytest.skip("needs MPICH")
    one, two = (
        run(build("p.c"), "--run", "mpirun.mpich", "-n", count, "./a.out", "call").stdout
        for count in "12"
    )
    assert "in 2 processes" in two
    assert "in 59 copies" in one
    assert "in 118 copies" in two


def test_the_program_keeps_its_arguments_output_and_status(build):
    done = run(build("p.c"), "--run", "./a.out", "exit", "--html", "--", "-h", status=5)
    assert re.match(r"[\d.]+\n\nThe run took", done.stdout)
    assert "the program's exit status is 5" in done.stderr


def test_a_crash_leaves_a_report(build):
    done = run(build("p.c"), "--run", "./a.out", "abort", status=128 + signal.SIGABRT)
    assert "ended by a signal (Aborted)" in done.stderr
    assert place("p.c", "dependence") in entries(done.stdout, "What to change first")[0]
    assert "There is no GPU. Estimate" in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_a_report_and_no_files(build, number, tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*command_line("report-py"), "--run", "./a.out", "wait"],
        cwd=build("p.c"),
        env=environment(POLLY_DEVICE="cpu", TMPDIR=tmp_path),
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
        **pipes,
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert place("p.c", "dependence") in process.stdout.read()
        assert "ended by a signal" in process.stderr.read()
    assert process.returncode == 128 + number
    assert list(tmp_path.iterdir()) == []


def test_without_debug_information_time_goes_by_function(build):
    done = run(build("p.c", ""), "--run", "./a.out", "dependence")
    assert "'a.out' has no debug information" in done.stderr
    assert any("(no line) main [CPU]" in each for each in entries(done.stdout, "Loops"))
    assert b".debug_opt_py" not in (build("p.c", "") / "a.out").read_bytes()


def test_notes_pass_through_objects_lto_and_the_links_own_compilations(project):
    project.write(
        "main.c",
        '#include <stdio.h>\n#include <time.h>\n#include "scale.h"\ndouble x[9999];\n'
        "int main(void) {\n  scale(9999, x, 2); scale(9999, x, 3);\n"
        "  while (clock() < 0.3 * CLOCKS_PER_SEC)\n"
        "    for (int i = 1; i < 9999; i++) x[i] = x[i - 1] / 3 + 1;\n}\n",
    )
    for flags in ("-g", "-g -flto -fuse-ld=lld"):
        project.ours(f"-w {flags} -c main.c scale.c")
        project.ours(f"{flags} main.o scale.o")
        first = entries(run(project.folder, "--run", "./a.out").stdout, "What to change first")[0]
        assert re.search(r" main\.c:8 .* depend on each other through 'x'", first)


def test_the_page_keeps_source_as_text(build):
    done = run(build("p.c"), "--html", "-", "--run", "./a.out", "call")
    page = Page(done.stdout)
    assert done.stdout.startswith("<!DOCTYPE")
    assert page.tags.isdisjoint({"script", "link", "img", "iframe"})
    assert all(line in page.text for line in C.splitlines())
    targets = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name == "href"} == targets != set()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--run ./missing", 1, "./missing: error: cannot run it: No such file"),
        ("--html missing/page.html --run touch ran", 1, "cannot write the page here"),
        ("--run", 2, "expected one argument"),
        ("stats.json --run touch ran", 2, "give either"),
        ("", 2, "give either"),
    ],
)
def test_bad_command_lines_run_nothing(tmp_path, words, status, message):
    assert message in run(tmp_path, *words.split(), status=status).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_manuals_example_goes_from_no_gain_to_a_gain(project):
    project.write("costs", COSTS["free"])
    source = (ROOT / "examples/rod.c").read_text()
    project.write("rod.c", source.replace("STEPS = 250", "STEPS = 40"))
    reports = []
    for flags in ([], ["-DCOUNT"]):
        command("clang-py", "-O3", "-g", *flags, "rod.c", "-lm", cwd=project.folder)
        reports.append(run(project.folder, "--run", "./a.out", POLLY_COSTS="costs").stdout)
    first = entries(reports[0], "What to change first")[0]
    assert re.search(
        r" rod\.c:17 .* the loop at rod\.c:11 stays on the CPU: it calls 'printf'", first
    )
    assert "rod.c:11 main [would be GPU]" in " ".join(entries(reports[1], "Loops"))


def test_building_the_callee_with_the_same_driver_ends_the_copies(build, tmp_path):
    folder = build("p.c")
    assert "build that code with the same driver" in run(folder, "--run", "./a.out", "call").stdout
    (tmp_path / "m.c").write_text("void monitor(int step) {}\n")
    command("clang-py", "-O2", "-g", "p.c", tmp_path / "m.c", "-o", tmp_path / "p", cwd=folder)
    report = run(folder, "--run", tmp_path / "p", "call").stdout
    assert "Lines that move data, by bytes\n  " in report
    assert "~" in report
    assert "'monitor'" not in report.partition("Lines that move data")[2]


SERIAL = """#include <time.h>
enum { N = 1 << 18 };
double a[N], b[N], s;
int main(int steps, char **argv) {
  while (clock() < 0.3 * CLOCKS_PER_SEC)
    for (int step = 0; step < 4 * steps; step++) {
      for (int i = 0; i < N; i++)
        s = s / 3 + a[i];
      for (int i = 0; i < N; i++)
        a[i] += b[i];
    }
}
"""


def test_a_region_that_is_mostly_serial_names_the_update(project):
    project.write("serial.c", SERIAL)
    command("clang-py", "-O2", "-g", "serial.c", cwd=project.folder)
    first = entries(run(project.folder, "--run", "./a.out").stdout, "What to change first")[0]
    assert " serial.c:8 " in first
    assert "too much of the work must run in sequence, since this update of 's'" in first


IDLE_TEAM = """#include <stdio.h>
#include <time.h>
static double a[1 << 16];
int main(void) {
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 1 << 16; i++)
    a[i] = i;
  FILE *log = fopen("/dev/null", "w");
  while (clock() < CLOCKS_PER_SEC)
    for (int i = 0; i < 1 << 16; i++)
      fprintf(log, "%g", a[i]);
}
"""


def test_threads_that_wait_are_no_obstacle(project):
    project.write("idle.c", IDLE_TEAM)
    command("clang-py", "-O2", "-g", "-fopenmp", "idle.c", cwd=project.folder)
    spinning = {"KMP_BLOCKTIME": "infinite", "KMP_USE_YIELD": 0}
    report = run(project.folder, "--run", "./a.out", **spinning).stdout
    assert all(" idle.c:" in each for each in entries(report, "What to change first")), report
    assert "OpenMP's threads wait here" in " ".join(entries(report, "Loops"))
