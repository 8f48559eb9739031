"""Under Debian's libomp, each worksharing loop is offloaded once, or else keeps its threads."""

import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpujit._machine import find_compiler
from support import command
from support.commands import environment

HERE = Path(__file__).parent
DRIVERS = {".c": "clang-py", ".cpp": "clang++-py", ".f90": "flang-py"}
FORCED = ("-polly-acc-mincompute=0",)
THREADS = 3
LOOPS = {
    **dict.fromkeys(["plain_for", "collapsed", "flat_with_division", "reductions"], 1),
    **dict.fromkeys(["region_reduction", "privates", "own_buffer", "clauses", "lookup"], 1),
    "orphan_alone": 1,
    "chunks": 2,
}
"""The number of worksharing loops in each case of modelled.c."""
UNMODELLED = re.findall(r"CASE\((\w+)\)", (HERE / "unmodelled.c").read_text())


@dataclass(frozen=True)
class Run:
    output: str
    errors: str
    stats: dict

    @property
    def threads(self):
        return int(self.errors)

    @property
    def offloaded_loops(self):
        own = (each for each in self.stats.get("regions", ()) if ".omp_for" in each["function"])
        return sum(each["regions_offloaded"] for each in own)

    @property
    def bytes(self):
        return self.stats["bytes_to_device"] + self.stats["bytes_to_host"]


class Programs:
    def __init__(self, folder):
        self._folder = folder
        self.build = functools.cache(self._build)

    def _build(self, name, *flags):
        """Returns the executable, and the remarks."""
        source, *others = (HERE / each for each in name.split())
        if source.suffix == ".f90" and not find_compiler("flang") and "CI" not in os.environ:
            pytest.skip("needs flang")
        path = self._folder / f"{source.stem}{len(list(self._folder.iterdir()))}"
        words = ["-O2", "-ffp-contract=off", "-fopenmp", "-Rpass=polly", "-Rpass-missed=polly"]
        words += [
            "-polly-acc-emulate",
            "-polly-codegen-verify",
            *flags,
            source,
            *others,
            "-o",
            path,
        ]
        return path, command(DRIVERS[source.suffix], *words, cwd=self._folder).stderr

    def run(self, name, flags, *arguments, **variables):
        stats = self._folder / "stats.json"
        stats.unlink(missing_ok=True)
        usual = {"OMP_NUM_THREADS": THREADS, "KMP_BLOCKTIME": 0, "POLLY_DEVICE": "emulator"}
        done = subprocess.run(
            [self.build(name, *flags)[0], *map(str, arguments)],
            env=environment(POLLY_STATS=stats, **usual | variables),
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        return Run(
            done.stdout, done.stderr, json.loads(stats.read_text()) if stats.exists() else {}
        )

    def compare(self, name, flags, *arguments, plain_threads=1, **variables):
        plain = self.run(name, ["-polly=false"], *arguments, OMP_NUM_THREADS=plain_threads)
        ours = self.run(name, flags, *arguments, **variables)
        assert plain.output
        assert ours.output == plain.output
        return ours

    def costs(self, **constants):
        path = self._folder / "costs.txt"
        path.write_text("".join(f"{name} = {value}\n" for name, value in constants.items()))
        return path


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("openmp"))


def test_each_loop_is_offloaded_once_and_whole(programs):
    for case, loops in LOOPS.items():
        run = programs.compare("modelled.c", FORCED, case, 50, 37)
        assert run.offloaded_loops == loops, case
        assert run.stats["launches"] >= loops, case
        for sizes in ((0, 5), (1, 1), (33, 2), (-6, -7)):
            programs.compare("modelled.c", FORCED, case, *sizes)


def test_the_cpu_version_keeps_its_threads(programs):
    for case in LOOPS:
        expected = programs.run("modelled.c", ["-polly=false"], case, 50, 37).threads
        for flags, device in (((), "emulator"), (FORCED, "cpu")):
            run = programs.compare("modelled.c", flags, case, 50, 37, POLLY_DEVICE=device)
            assert run.stats["launches"] == 0, case
            assert run.threads == expected, case
    assert programs.run("modelled.c", (), "clauses", 50, 37).threads == 5
    assert programs.run("modelled.c", (), "clauses", 30, 37).threads == 1


def test_data_stays_on_the_device_from_step_to_step(programs):
    for case in ("steps_around", "steps_inside"):
        few, many = (programs.compare("modelled.c", FORCED, case, 5000, n) for n in (4, 8))
        assert (few.offloaded_loops, many.offloaded_loops) == (8, 16)
        assert many.bytes - few.bytes <= 4 * 16


def test_threads_and_kernels_see_each_others_results(programs):
    free_start = programs.costs(context=0, kernels=0, byte=0, cpu_operation=1, launch=20000)
    for case in ("steps_with_threads", "steps_into_cell"):
        assert programs.compare("modelled.c", FORCED, case, 5000, 4).offloaded_loops >= 4
        run = programs.compare("modelled.c", (), case, 200_000, 6, POLLY_COSTS=free_start)
        assert run.offloaded_loops >= 1


def test_threads_find_arrays_by_their_labels(programs):
    assert programs.compare("labelled.c", FORCED, 5000).offloaded_loops == 8


def test_data_stays_on_the_device_across_files(programs):
    files = "split_main.c split_loops.c"
    few, many = (programs.compare(files, FORCED, 5000, steps) for steps in (4, 8))
    assert (few.offloaded_loops, many.offloaded_loops) == (13, 25)
    assert many.bytes == few.bytes
    programs.compare(files, (), 5000, 4)


def test_the_cost_model_counts_the_cores_that_would_run(programs):
    def estimate(threads):
        variables = {"OMP_NUM_THREADS": threads, "POLLY_DEBUG": 1}
        errors = programs.run("modelled.c", (), "plain_for", 500, 500, **variables).errors
        return float(re.findall(r"estimates: (\S+) ms on the CPU", errors)[0])

    cores = len(os.sched_getaffinity(0))
    assert estimate(2) == pytest.approx(estimate(1) / min(cores, 2), abs=0.001)
    assert estimate(cores + 2) == estimate(cores)


def test_remarks_name_a_reduction_and_what_keeps_the_threads(programs):
    remarks = programs.build("modelled.c", *FORCED)[1]
    assert remarks.count("its OpenMP reduction clause lets") == 3
    remarks = programs.build("unmodelled.c", *FORCED)[1]
    for reason in (
        "leaves results in a private",
        "a threadprivate variable",
        "wait for the others",
    ):
        assert reason in remarks


SCATTERS = {
    "shared.c": """void f(int n, double *place, double *total) {
        #pragma omp parallel for
        for (int i = 0; i < n; i++) total[(int)place[i]] = i; }""",
    "private.c": """void f(int n, double *place, double *total) {
        #pragma omp parallel
        { double *mine = total + 1;
        #pragma omp for firstprivate(place)
        for (int i = 0; i < n; i++) mine[(int)place[i]] = i; } }""",
    "shared.f90": """subroutine f(n, place, total)
        real(8) :: place(n), total(n)
        !$omp parallel do
        do i = 1, n
          total(int(place(i))) = i
        end do
        end""",
}


@pytest.mark.parametrize("name", SCATTERS)
def test_remarks_call_variables_by_their_own_names(tmp_path, name):
    source = tmp_path / name
    if source.suffix == ".f90" and not find_compiler("flang") and "CI" not in os.environ:
        pytest.skip("needs flang")
    source.write_text(SCATTERS[name])
    words = "-O2", "-fopenmp", "-Rpass-missed=polly", "-c", source
    remarks = command(DRIVERS[source.suffix], *words, cwd=tmp_path).stderr
    assert "writes 'total' at a subscript that depends on data read from 'place'" in remarks


def test_what_is_not_modelled_behaves_as_in_the_plain_build(programs):
    for case in UNMODELLED:
        run = programs.compare("unmodelled.c", FORCED, case, 900, 1, plain_threads=THREADS)
        assert run.offloaded_loops == 0, case


@pytest.mark.parametrize("flags", [(), ("-g", "-O0")], ids=["optimised", "debug"])
def test_cpp(programs, flags):
    assert (
        programs.compare("containers.cpp", (*FORCED, *flags), "vectors", 700, 3).offloaded_loops
        == 4
    )
    programs.compare("containers.cpp", (*FORCED, *flags), "vectors", 700, 3, POLLY_DEVICE="cpu")


def test_fortran(programs):
    few, many = (programs.compare("grid.f90", FORCED, "", 40, steps) for steps in (2, 4))
    assert (few.offloaded_loops, many.offloaded_loops) == (7, 13)
    assert many.bytes - few.bytes <= 2 * 16
    for size in (0, 2, 5):
        programs.compare("grid.f90", FORCED, "", size, 2)
    assert programs.compare("grid.f90", (), "", 40, 3).stats["launches"] == 0
