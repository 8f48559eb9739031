"""Under a real MPI, programs give the plain build's bits, and a message moves only its buffer."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from gpujit._machine import find_compiler
from support import compile_c, offload
from support.commands import command_line, environment

HERE = Path(__file__).parent
FEW, MANY = 3, 6
OURS = ("-polly-acc-mincompute=0", "-polly-acc-emulate")
DRIVERS = {"CC": "clang-py", "CXX": "clang++-py", "FC": "flang-py"}
WRAPPERS = {".c": "mpicc", ".cpp": "mpicxx", ".F90": "mpifort"}
ON_ONE_SMALL_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "pt2pt",
}


class Mpi:
    """One implementation, by the suffix that Debian gives its commands."""

    def __init__(self, name, folder):
        self.name, self._folder, self._built = name, folder, {}
        # Debian's `-lmpi` is otherwise the default implementation's.
        self._folders = [f"-L{each}" for each in Path("/usr/lib").glob(f"*/{name}/lib")]
        self._variables = dict(ON_ONE_SMALL_MACHINE)
        for variable, driver in DRIVERS.items():
            script = folder / driver
            script.write_text(f'#!/bin/sh\nexec {shlex.join(command_line(driver))} "$@"\n')
            script.chmod(0o755)
            self._variables |= {f"MPICH_{variable}": script, f"OMPI_{variable}": script}
        if name == "openmpi":  # whose mpif.h includes a file with a kind that flang may lack
            headers = Path(self._run("mpifort", "--showme:incdirs").split()[0].decode())
            lines = (headers / "mpif.h").read_text().splitlines(keepends=True)
            (folder / "mpif.h").write_text("".join(e for e in lines if "mpif-sizeof" not in e))

    def _run(self, tool, *arguments, **variables):
        done = subprocess.run(
            [f"{tool}.{self.name}", *map(str, arguments)],
            cwd=self._folder,
            env=environment(**self._variables, **variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def compile(self, source, *flags):
        """Returns an object file, which is made only once."""
        if source.suffix == ".F90" and not find_compiler("flang") and "CI" not in os.environ:
            pytest.skip("needs flang")
        if (source, flags) not in self._built:
            path = self._folder / f"{len(self._built)}.o"
            self._run(WRAPPERS[source.suffix], "-O2", "-I.", *flags, "-c", source, "-o", path)
            self._built[source, flags] = path
        return self._built[source, flags]

    def build(self, name, *flags, others=(), ours=OURS):
        """Returns the plain program and the offloaded one."""
        key, source = (name, flags, others, ours), HERE / name
        if key not in self._built:
            objects = [self.compile(source, *flags, *each) for each in (["-polly=false"], ours)]
            self._built[key] = [
                self._folder / f"{each.stem}-{len(self._built)}" for each in objects
            ]
            for each, program in zip(objects, self._built[key], strict=True):
                self._run(WRAPPERS[source.suffix], each, *others, *self._folders, "-o", program)
        return self._built[key]

    def compare(self, programs, ranks, *arguments):
        """Returns each rank's statistics."""
        variables = {"POLLY_DEVICE": "emulator", "POLLY_STATS": self._folder / "rank-%p.json"}
        for each in self._folder.glob("rank-*.json"):
            each.unlink()
        plain, offloaded = (
            self._run("mpirun", "-n", ranks, each, *arguments, **variables) for each in programs
        )
        assert plain
        assert offloaded == plain
        found = [json.loads(each.read_text()) for each in self._folder.glob("rank-*.json")]
        assert len(found) == ranks
        assert all(each["launches"] >= arguments[-1] for each in found)
        return found

    def step_bytes(self, programs, ranks, *arguments):
        """Returns what an average rank moves in each further step, both ways together."""
        few, many = (
            sum(each["bytes_to_device"] + each["bytes_to_host"] for each in stats)
            for stats in (self.compare(programs, ranks, *arguments, n) for n in (FEW, MANY))
        )
        return (many - few) / (MANY - FEW) / ranks


@pytest.fixture(scope="module", params=["mpich", "openmpi"])
def mpi(request, tmp_path_factory):
    has_tools = all(shutil.which(f"{each}.{request.param}") for each in ("mpicc", "mpirun"))
    has_header = any(Path("/usr/include").glob(f"*/{request.param}/mpi.h"))
    if not (has_tools and has_header and find_compiler("clang")) and "CI" not in os.environ:
        pytest.skip(f"needs clang and Debian's {request.param}")
    return Mpi(request.param, tmp_path_factory.mktemp(request.param))


# The stencils.


def assert_moves_only_halos(mpi, programs, ranks, exchange, size):
    """Two fields have two sides. Each is sent once, and its receipt takes at most four copies."""
    halo = 2 * 2 * size * 8
    assert 2 * halo <= mpi.step_bytes(programs, ranks, exchange, size) <= 5 * halo + 16


@pytest.mark.parametrize(("ranks", "size"), [(2, 96), (4, 48)])
@pytest.mark.parametrize("exchange", ["sendrecv", "blocking", "overlapped", "polled", "packed"])
def test_stencil_in_c(mpi, exchange, ranks, size):
    assert_moves_only_halos(mpi, mpi.build("stencil.c"), ranks, exchange, size)


@pytest.mark.parametrize(("ranks", "size"), [(2, 96), (4, 48)])
@pytest.mark.parametrize("exchange", ["sendrecv", "overlapped", "packed"])
def test_stencil_in_fortran(mpi, exchange, ranks, size):
    programs = mpi.build("stencil.F90", "-ffp-contract=off")
    assert_moves_only_halos(mpi, programs, ranks, exchange, size)


def test_use_mpi(mpi, tmp_path):
    """Debian's own module is gfortran's, so this one is made as the manual shows."""
    (source := tmp_path / "mpi.F90").write_text("module mpi\ninclude 'mpif.h'\nend module\n")
    folder = f"-I{tmp_path}"
    others = (mpi.compile(source, f"-J{tmp_path}"),)
    programs = mpi.build("stencil.F90", "-ffp-contract=off", "-DWITH_MODULE", folder, others=others)
    assert_moves_only_halos(mpi, programs, 2, "overlapped", 48)


def test_the_entry_points_of_mpi_f08(mpi):
    """A handle of theirs is a structure of one integer, so they can be called without a module."""
    if mpi.name == "mpich":
        pytest.skip("MPICH's take descriptors")
    names = ("irecv", "isend", "waitall", "barrier")
    renamed = (f"-Dmpi_{each}=mpi_{each}_f08" for each in names)
    programs = mpi.build("stencil.F90", "-ffp-contract=off", *renamed)
    assert_moves_only_halos(mpi, programs, 2, "overlapped", 48)


def test_the_cost_model_lets_packing_follow_the_grid(mpi):
    programs = mpi.build("stencil.c", ours=("-polly-acc-emulate",))
    size = 600
    few, many = (mpi.compare(programs, 2, "packed", size, steps)[0] for steps in (20, 24))
    assert many["bytes_to_host"] - few["bytes_to_host"] == 4 * (2 * 2 * size * 8 + 8)


def test_an_executable_at_a_fixed_address(mpi):
    programs = mpi.build("stencil.c", "-fno-pic", others=("-no-pie",))
    assert_moves_only_halos(mpi, programs, 2, "packed", 48)


def test_cxx_with_debug_information(mpi):
    assert mpi.step_bytes(mpi.build("halo.cpp", "-g"), 2, "", 1000) <= 32


@pytest.mark.parametrize("exchange", ["column-type", "persistent"])
def test_what_is_not_modelled_brings_the_grid_back(mpi, exchange):
    assert mpi.step_bytes(mpi.build("stencil.c"), 2, exchange, 48) > 2 * 48 * 48 * 8


def test_regions_that_copy_for_themselves_spare_a_pending_buffer(mpi):
    programs = mpi.build("stencil.c", ours=(*OURS, "-polly-acc-keep-on-device=false"))
    mpi.compare(programs, 2, "overlapped", 48, FEW)


# Single calls.

CELLS = 4096


def calls(mpi, *flags):
    other = mpi.compile(HERE / "other.c", "-polly=false", *flags)
    return mpi.build("calls.c", others=(other,))


@pytest.mark.parametrize(
    "case", ["rooted", "among-all", "uneven", "pending", "short", "failed-test"]
)
def test_a_call_moves_only_its_buffers(mpi, case):
    assert 0 < mpi.step_bytes(calls(mpi), 3, case, CELLS) < 2000


@pytest.mark.parametrize("case", ["foreign-request", "foreign-wait", "operation"])
def test_requests_of_another_file_and_operations_of_the_program(mpi, case):
    mpi.compare(calls(mpi), 2, case, CELLS, FEW)


@pytest.mark.parametrize(
    ("way", "case"),
    [
        ("WINDOW", "barriers"),
        ("REPLACEMENT", "barriers"),
        ("HANDLER", "error"),
        ("WRAPPER", "error"),
    ],
)
def test_another_file_can_give_a_call_a_way_to_other_memory(mpi, way, case):
    mpi.compare(calls(mpi, f"-D{way}"), 2, case, CELLS, FEW)


@pytest.mark.parametrize(
    ("flags", "case"),
    [((), "foreign-request"), ((), "foreign-wait"), (("-DWINDOW",), "barriers")],
)
def test_another_file_that_the_link_sees(mpi, flags, case):
    programs = mpi.build("calls.c", others=(mpi.compile(HERE / "other.c", *flags, *OURS),))
    assert b".polly.entry" in programs[1].read_bytes()
    mpi.compare(programs, 2, case, CELLS, FEW)


def test_a_barrier_moves_nothing_unless_other_threads_may_call_mpi(mpi):
    assert mpi.step_bytes(calls(mpi), 2, "barrier", CELLS) == 0
    assert mpi.step_bytes(calls(mpi), 2, "threads", CELLS) > 8 * CELLS


# What the compiler takes for MPI.

AROUND_A_CALL = """
{declaration}
void run(int n, int steps, double *x) {{
  for (int step = 0; step < steps; step++) {{
    for (int i = 0; i < n; i++) x[i] += i;
    MPI_Barrier({argument});
  }}
}}"""


@pytest.mark.parametrize(
    ("declaration", "argument", "is_mpi"),
    [
        ("int MPI_Barrier(int);", "0", True),
        ("int MPI_Barrier(void *);", "0", True),
        (
            "double *seen; __attribute__((noinline)) int MPI_Barrier(int c) { return ++*seen; }",
            "0",
            False,
        ),
        ("int MPI_Barrier(int, int);", "0, 0", False),
        ("int MPI_Barrier(double);", "0", False),
        ("int MPI_Barrier(int), shm_open(void); int f(void) { return shm_open(); }", "0", False),
    ],
    ids=["mpich", "open-mpi", "defined", "more-arguments", "other-type", "shared-memory"],
)
def test_which_calls_are_of_mpi(declaration, argument, is_mpi):
    result = offload(compile_c(AROUND_A_CALL.format(declaration=declaration, argument=argument)))
    assert result.kernels
    assert ("@polly_beforeMpi" in result.ir) == is_mpi
