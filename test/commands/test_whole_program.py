"""Programs of many files, whose data stays on the device once the link has seen them all."""

import json
import shutil

import pytest

from gpujit._machine import find_compiler
from support import command
from tools.driver.whole import record
from tools.fuzz import split, split_programs

ARRAY_BYTES = 8 * 500
OURS = "-polly-acc-cuda-version=sm_80"
STEP = """void step(int n, double *u, const double *v) {
  for (int i = 0; i < n; i++) u[i] = u[i] / 2 + v[i];
}
"""
PROBE = "double probe(const double *u) { return u[1]; }\n"
MAIN = """#include <stdio.h>
#include <stdlib.h>
void step(int, double *, const double *);
double probe(const double *), u[500], v[500] = {1, 2, 3};
int main(int count, char **words) {
  double seen = 0;
  for (int turn = atoi(words[1]); turn > 0; turn--) {
    step(500, u, v);
    step(500, v, u);
    seen += probe(u);
  }
  printf("%a %a\\n", seen, v[2]);
}
"""
needs_flang = pytest.mark.skipif(not find_compiler("flang"), reason="needs flang")


@pytest.fixture(scope="module")
def cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def program(project, monkeypatch, cache_folder):
    monkeypatch.setenv("POLLY_CACHE_DIR", str(cache_folder))
    monkeypatch.setenv("POLLY_DEBUG", "1")
    project.OURS = (*project.OURS, OURS)
    for name, text in {"solve.c": MAIN, "step.c": STEP, "probe.c": PROBE}.items():
        project.write(name, text)
    return project


def growth(project, path="./a.out"):
    """Compares with the plain build, and returns the bytes that one more step moves."""
    moved = []
    for steps in ("3", "5"):
        printed = project.tool(path, steps, POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
        assert printed == project.tool("./plain", steps)
        stats = json.loads(project.read("stats.json"))
        assert stats["launches"] >= int(steps)
        moved.append(stats["bytes_to_device"] + stats["bytes_to_host"])
    return (moved[1] - moved[0]) / 2


def build_both(project, line):
    project.plain(f"{line} -o plain")
    assert project.ours(line).stderr == ""


@pytest.mark.parametrize("compiler", ["clang-22", "clang-14"])
def test_data_stays_between_the_sources_of_one_call(program, compiler, monkeypatch):
    monkeypatch.setenv("POLLY_CLANG", shutil.which(compiler) or pytest.skip(f"needs {compiler}"))
    build_both(program, "-g solve.c step.c probe.c")
    assert growth(program) == 8


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_only_the_members_that_the_linker_takes_are_seen(program, linker):
    program.write("unused.c", PROBE.replace("u[1]", "u[2]"))
    program.ours("-c solve.c step.c probe.c unused.c")
    program.tool("ar", "rcs", "libparts.a", "step.o", "probe.o", "unused.o")
    before = program.read("libparts.a")
    program.plain("solve.c step.c probe.c -o plain")
    assert program.ours(f"-fuse-ld={linker} solve.o -L. -lparts").stderr == ""
    assert growth(program) == 8
    assert program.read("libparts.a") == before


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_the_constructors_of_members_run_in_the_plain_order(program, linker):
    """The new main program mentions `step.o`, which the plain one reaches only by `probe.o`."""

    def constructor(name, code=""):
        return f"""int puts(const char *);
        __attribute__((constructor)) static void start(void) {{ puts("{name}"); {code} }}\n"""

    pointer = "void (*hook)(int, double *, const double *);\n"
    declaration = "void step(int, double *, const double *);\n"
    program.write("solve.c", MAIN.replace(declaration, pointer).replace("step(", "hook("))
    program.write("step.c", STEP + constructor("step"))
    setting = f"{declaration}extern {pointer}{constructor('probe', 'hook = step;')}"
    program.write("probe.c", PROBE + setting)
    program.write("whole.c", constructor("whole"))
    archives = "-L. -lparts -Wl,--whole-archive libwhole.a -Wl,--no-whole-archive"
    for build, output in ((program.plain, "plain"), (program.ours, "a.out")):
        build("-c solve.c step.c probe.c whole.c")
        program.tool("ar", "rcs", "libparts.a", "step.o", "probe.o")
        program.tool("ar", "rcs", "libwhole.a", "whole.o")
        done = build(f"-fuse-ld={linker} solve.o {archives} -o {output}")
    assert done.stderr == ""
    assert growth(program) == 8


def test_objects_link_without_us_and_leave_nothing_in_the_program(program):
    from gpujit._runtime import LIBRARY_DIR

    program.ours("-c solve.c step.c probe.c")
    program.plain("solve.c step.c probe.c -o plain")
    program.plain(f"solve.o step.o probe.o -L{LIBRARY_DIR} -Wl,-rpath,{LIBRARY_DIR} -lGPURuntime")
    assert growth(program) > ARRAY_BYTES
    assert b"opt-py.unit" not in program.read("a.out")


def test_a_program_without_kernels_is_clang_s_own(program):
    program.write("step.c", "void step(int n, double *u, const double *v) { *u += *v; }")
    program.ours("-c solve.c step.c probe.c")
    program.ours("solve.o step.o probe.o")
    program.plain("solve.c step.c probe.c -o plain")
    assert program.read("a.out") == program.read("plain")


def _flip(project):
    code = bytearray(project.read("probe.o"))
    code[-100] ^= 1
    (project.folder / "probe.o").write_bytes(code)


@pytest.mark.parametrize(
    "spoil",
    [
        _flip,
        lambda project: project.plain("-c probe.c"),
        lambda project: project.tool("objcopy", "--weaken", "probe.o"),
    ],
    ids=["damaged", "foreign", "stale"],
)
def test_an_object_without_a_good_record_may_look_at_anything(program, spoil):
    program.ours("-c solve.c step.c probe.c")
    assert record.read(program.read("probe.o"))
    spoil(program)
    assert record.read(program.read("probe.o")) is None
    program.plain("solve.c step.c probe.c -o plain")
    assert program.ours("solve.o step.o probe.o").stderr == ""
    assert growth(program) > ARRAY_BYTES


def test_a_record_of_a_later_version_is_ignored(program, monkeypatch):
    program.ours("-c probe.c")
    program.plain("-c probe.c -o plain.o")
    found = record.read(program.read("probe.o"))
    with monkeypatch.context() as later:
        later.setattr(record, "VERSION", record.VERSION + 1)
        code = record.attached(found, program.read("plain.o"))
    assert record.read(code) is None


OTHER_PROBE = "double %sprobe(const double *u) { return u[2] + 1; }\n"


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ("__attribute__((weak)) " + PROBE, OTHER_PROBE % "", ""),
        (PROBE, OTHER_PROBE % "__wrap_", "-Wl,--wrap=probe"),
        (PROBE, OTHER_PROBE % "", "-Wl,--allow-multiple-definition"),
    ],
    ids=["weak", "wrapped", "twice"],
)
def test_the_linker_may_choose_a_function_that_we_cannot_see(program, first, second, flags):
    program.write("probe.c", first)
    program.write("other.c", second)
    program.plain("-c other.c")
    build_both(program, f"solve.c step.c other.o probe.c {flags}")
    growth(program)


@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_a_shared_library_trusts_only_what_it_hides(program, visibility):
    program.write("solve.c", MAIN.replace("int main", '[[gnu::visibility("default")]] int solve'))
    caller = "int solve(int, char **); int main(int n, char **words) { solve(n, words); }\n"
    program.write("caller.c", caller + OTHER_PROBE % "")
    library = f"-std=c2x -fPIC -fvisibility={visibility} -shared solve.c step.c probe.c -o"
    program.plain(f"{library} libplain.so")
    program.plain("caller.c ./libplain.so -o plain")
    program.ours(f"{library} libours.so")
    program.plain("caller.c ./libours.so")
    assert (growth(program) == 8) == (visibility == "hidden")


@pytest.mark.parametrize("kind", ["thin", "full"])
def test_link_time_optimisation(program, kind):
    flags = f"-flto={kind} -fuse-ld=lld"
    program.ours(f"-flto={kind} -c solve.c step.c probe.c")
    program.plain(f"{flags} solve.c step.c probe.c -o plain")
    assert program.ours(f"{flags} solve.o step.o probe.o").stderr == ""
    assert growth(program) == 8


LOOP = """#include <stdio.h>
#include <stdlib.h>
double flux(double, int), u[500], gain = 3;
int main(int count, char **words) {
  for (int turn = atoi(words[1]); turn > 0; turn--) {
    for (int i = 0; i < 500; i++) u[i] = flux(u[i], i);
    printf("%a\\n", gain += 1);
  }
  printf("%a\\n", u[499]);
}
"""


def test_a_kernel_calls_functions_of_other_files(program):
    program.write("loop.c", LOOP)
    flux = """extern double gain; double damp(double);
static const double table[4] = {1, 2, 4, 8};
static double pick(int i) { return table[i & 3]; }
double flux(double x, int i) { return damp(x) + gain * pick(i); }
"""
    program.write("flux.c", flux)
    program.write("damp.c", "double damp(double x) { return x / 2; }")
    program.ours("-g -c loop.c flux.c damp.c")
    program.tool("ar", "rcs", "libflux.a", "flux.o", "damp.o")
    program.plain("loop.c flux.c damp.c -o plain")
    remarks = program.ours("-pass-remarks=polly loop.o libflux.a").stderr
    assert "loop.c:6:5" in remarks
    assert growth(program) < 100


def test_a_borrowed_function_that_stays_a_call_keeps_its_kernels(program):
    calls = "for (int i = 0; i < turn % 2 + 1; i++) advance(u); probe(u); printf("
    text = LOOP.replace("printf(", calls, 1)
    program.write("loop.c", f"void advance(double *); double probe(const double *);\n{text}")
    program.write("flux.c", "double flux(double x, int i) { return x / 2 + i; }")
    advance = "void advance(double *u) { step(250, u, u + 250); }"
    program.write("step.c", f"__attribute__((noinline)) static {STEP}{advance}")
    build_both(program, "loop.c flux.c step.c probe.c")
    printed = program.tool("./a.out", "1", POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
    assert printed == program.tool("./plain", "1")
    assert json.loads(program.read("stats.json"))["launches"] == 3


def test_a_function_with_state_of_its_own_is_not_copied(program):
    program.write("loop.c", LOOP.replace("gain += 1", "flux(0, 0)"))
    program.write("flux.c", "double flux(double x, int i) { static int n; return x + n++; }")
    build_both(program, "loop.c flux.c")
    assert program.tool("./a.out", "2", POLLY_DEVICE="emulator") == program.tool("./plain", "2")


def test_a_forked_child_finds_the_private_arrays_of_main(program):
    main = """#include <stdio.h>
#include <stdlib.h>
void step(int, double *, const double *);
int split(void);
double u[500], v[500] = {1};
int main(int count, char **words) {
  double *own = calloc(500, sizeof *own);
  for (int turn = atoi(words[1]); turn > 0; turn--) {
    for (int i = 0; i < 500; i++) own[i] += i;
    step(500, u, v);
    if (split()) return printf("%a %a\\n", own[7], u[0]), 0;
  }
}
"""
    program.write("solve.c", main)
    program.write("split.c", "int spawn(void); int split(void) { return spawn(); }")
    spawn = "#include <sys/wait.h>\n#include <unistd.h>\n"
    program.write("spawn.c", spawn + "int spawn(void) { return !fork() || !wait(0); }")
    program.plain("-c spawn.c")
    build_both(program, "solve.c step.c split.c spawn.o")
    growth(program)


SHAPES = {
    "solver.h": """struct Solver {
  virtual void step(double *u, int turn) = 0;
  virtual double probe(const double *u) { return u[1]; }
};
Solver *make();
""",
    "solver.cpp": """#include "solver.h"
namespace {
struct Damped : Solver {
  void step(double *u, int turn) override {
    double scratch[500];
    for (int i = 0; i < 500; i++) scratch[i] = u[i] / 2 + i;
    if (turn == 1) throw turn;
    for (int i = 0; i < 500; i++) u[i] = scratch[499 - i];
  }
};
}
Solver *make() { return new Damped; }
""",
    "solve.cpp": """#include <cstdio>
#include <cstdlib>
#include "solver.h"
double u[500];
int main(int, char **words) {
  Solver *solver = make();
  double seen = 0;
  for (int turn = atoi(words[1]); turn > 0; turn--) {
    try { solver->step(u, turn); } catch (int) { seen += u[9]; }
    seen += solver->probe(u);
  }
  printf("%a %a\\n", seen, u[2]);
}
""",
}


def test_virtual_calls_and_exceptions(program):
    for name, text in SHAPES.items():
        program.write(name, text)
    build_both(program, "--driver-mode=g++ solve.cpp solver.cpp")
    assert growth(program) == ARRAY_BYTES + 8  # the scratch array, as it ends, and the probe


FIELDS = {
    "fields.f90": """module fields
  type :: field
    real(8), allocatable :: cells(:)
  contains
    procedure :: relax
  end type
contains
  subroutine relax(self, marks)
    class(field) :: self
    integer :: marks(4), i, mark, total
    total = 0
    do mark = 1, 4
      if (marks(mark) > total) total = total * 2 + marks(mark)
    end do
    do i = 1, size(self%cells)
      self%cells(i) = self%cells(i) / 2 + i + total
    end do
  end subroutine
  elemental real(8) function halved(x)
    real(8), intent(in) :: x
    halved = x / 2
  end function
end module
""",
    "solve.f90": """use fields
class(field), allocatable :: u
character(8) :: word
integer :: turn, turns, marks(4)
call get_command_argument(1, word)
read (word, *) turns
allocate (u)
allocate (u%cells(500))
u%cells = 1
do turn = 1, turns
  marks = turn
  call u%relax(marks)
  do i = 1, 500; u%cells(i) = halved(u%cells(i)); end do
end do
print *, u%cells(7)
end
""",
}


@needs_flang
def test_fortran_modules_and_type_bound_procedures(program):
    for name, text in FIELDS.items():
        program.write(name, text)
    line = ["-O2", "-ffp-contract=off", *FIELDS]
    program.tool(find_compiler("flang"), *line, "-o", "plain")
    assert command("flang-py", *program.OURS, *line, cwd=program.folder).stderr == ""
    assert growth(program) < 100


@needs_flang
def test_a_fortran_object_is_the_same_each_time(program):
    names = [f"part{number}" for number in range(6)]
    modules = "".join(f"module {each}\ninteger :: of_{each}\nend\n" for each in names)
    program.write("uses.f90", modules + "".join(f"use {each}\n" for each in names) + "end\n")
    records = set()
    for _ in range(3):
        command("flang-py", "-c", "uses.f90", cwd=program.folder)
        records.add(record.read(program.read("uses.o")).key)
    assert len(records) == 1


def test_a_second_link_takes_everything_from_the_cache(program, cache_folder):
    program.ours("-c solve.c step.c probe.c")
    program.ours("solve.o step.o probe.o")
    first, entries = program.read("a.out"), set(cache_folder.iterdir())
    program.ours("solve.o step.o probe.o")
    assert (program.read("a.out"), set(cache_folder.iterdir())) == (first, entries)
    program.write("probe.c", OTHER_PROBE % "")
    build_both(program, "solve.c step.c probe.c")
    assert growth(program) == 8


def _with_loans(project):
    """Writes a file in which one function has a region at once, and `main` only at the link."""
    project.write(
        "loop.c", STEP + LOOP.replace("    printf(", "    step(250, u, u + 250); printf(")
    )
    project.write("flux.c", "double flux(double x, int i) { return x / 2 + i; }")
    return "loop.c flux.c"


def test_the_link_does_not_search_a_function_again(program):
    program.ours("-c solve.c step.c probe.c")
    script = (
        "import sys; from passes import pipeline; from tools import clang;"
        "pipeline.build = lambda *_: sys.exit('it is modelled again'); sys.exit(clang.main())"
    )
    command("python", "-c", script, "solve.o", "step.o", "probe.o", cwd=program.folder)
    program.plain("solve.c step.c probe.c -o plain")
    assert growth(program) == 8


def test_the_program_does_not_depend_on_what_the_cache_holds(program, monkeypatch):
    sources = _with_loans(program)
    program.ours(f"-g -c {sources}")
    program.ours("loop.o flux.o")
    monkeypatch.setenv("POLLY_CACHE_DIR", "")
    program.ours("loop.o flux.o -o uncached")
    assert program.read("a.out") == program.read("uncached")
    program.plain(f"{sources} -o plain")
    assert growth(program) < 100


def test_a_file_that_the_link_leaves_alone_keeps_its_kernels(program):
    once = "int main() { extern void say(double *); static double u[500], v[500] = {1, 2};"
    program.write("once.c", f"{STEP}{once} step(500, u, v); say(u); }}")
    program.write("say.c", '#include <stdio.h>\nvoid say(double *u) { printf("%a\\n", u[1]); }')
    build_both(program, "once.c say.c")
    printed = program.tool("./a.out", POLLY_DEVICE="emulator", POLLY_STATS="stats.json")
    assert printed == program.tool("./plain")
    assert json.loads(program.read("stats.json"))["launches"] == 1


def test_the_linker_s_list_of_dependencies_names_the_real_objects(program):
    program.ours("-c solve.c step.c probe.c")
    program.ours("solve.o step.o probe.o -Wl,--dependency-file=link.d")
    names = program.read("link.d").decode().replace("\\", "").replace(":", "").split()
    assert all((program.folder / each).exists() for each in names)
    assert any(each.endswith("probe.o") for each in names)


def test_an_error_of_the_link_is_reported_once(program):
    stderr = program.ours("solve.c step.c", status=1).stderr
    assert "undefined reference to `probe'" in stderr
    assert "warning" not in stderr
    assert not (program.folder / "a.out").exists()


@pytest.mark.parametrize("seed", [0, 1])
def test_generated_programs(program, seed):
    verdict = split.trial(split_programs.generate(seed), program.folder)
    assert not verdict.fault
    assert verdict.launches
