"""`clang-py` stands in for clang."""

import json
import os
import re
import shutil

import pytest
import yaml

from support import command
from tools.driver import request, unit

CONSTRUCTORS = """#include <stdio.h>
int a[100];
__attribute__((constructor)) static void second(void) { puts("second"); }
__attribute__((constructor)) static void third(void) { puts("third"); }
__attribute__((constructor(200))) static void first(void) { puts("first"); }
__attribute__((destructor(200))) static void last(void) { puts("last"); }
__attribute__((destructor)) static void after(void) { puts("after"); }
int main(void) {
  for (int i = 0; i < 100; i++) a[i] = i;
  printf("%d\\n", a[99]);
}
"""
HEAP = """#include <stdio.h>
#include <stdlib.h>
#include "scale.h"
int main(void) {
  double *x = calloc(SIZE, sizeof *x);
  scale(SIZE, x, 1.1);
  printf("%a\\n", x[SIZE - 1]);
  free(x);
}
"""


def installed(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found and not os.environ.get("CI"):
        pytest.skip(f"needs {names[0]}")
    assert found, f"CI needs {names[0]}"
    return found


@pytest.fixture(params=["clang-22", "clang-14"])
def compiler(request, monkeypatch):
    """One whose back end reads our IR, and one for which we emit the code."""
    monkeypatch.setenv("POLLY_CLANG", installed(request.param))
    return request.param


def test_several_sources_in_one_call(project, compiler):
    (project.folder / "tmp").mkdir()
    done = project.ours("-march=native main.c scale.c", TMPDIR=project.folder / "tmp")
    assert done.stderr == ""
    project.assert_offloaded("-march=native main.c scale.c", compiler)
    assert ".debug_" not in project.tool("readelf", "-S", "a.out")
    assert not [*(project.folder / "tmp").iterdir()]


def test_objects_archives_and_a_link_of_its_own(project, compiler):
    project.ours("-g -c -MD -MP main.c scale.c")
    assert b"scale.o: scale.c include/scale.h" in project.read("scale.d")
    assert "scale.c" in project.tool("readelf", "--debug-dump=line", "scale.o")
    project.tool("ar", "rcs", "libscale.a", "scale.o")
    project.ours("main.o -L . -lscale -static-gpuruntime")
    project.assert_offloaded(compiler=compiler)
    dynamic = project.tool("readelf", "-d", "a.out")
    assert "GPURuntime" not in dynamic
    assert "RUNPATH" not in dynamic


def test_a_shared_library_serves_a_plain_program(project):
    project.ours("-shared -fPIC scale.c -o libscale.so -Wl,--no-undefined")
    project.plain("main.c ./libscale.so")
    project.assert_offloaded()


def test_assembly_from_standard_input(project, compiler):
    done = project.ours("-S -x c - -o -", stdin=project.read("scale.c").decode())
    project.write("scale.s", done.stdout)
    project.ours("main.c scale.s")
    project.assert_offloaded(compiler=compiler)


def test_saved_temporaries_are_made_anew(project, monkeypatch):
    monkeypatch.setenv("POLLY_CLANG", installed("clang-22"))
    project.write("scale.i", "void scale(int n, double *x) { while (n--) x[n] = 0; }")
    project.ours("-save-temps main.c scale.c")
    project.assert_offloaded()


def test_standard_input_is_read_again_where_nothing_is_offloaded(project):
    project.ours("-x c -", stdin='int puts(const char *); int main() { puts("read"); }')
    assert project.tool("./a.out") == "read\n"


def test_ir_is_offloaded_and_its_host_code_optimised(project, compiler):
    project.ours("-S -emit-llvm scale.c")
    assert b"@polly_launchKernel" in project.read("scale.ll")
    assert b"<2 x double>" in project.read("scale.ll")


def test_polly_s_own_line_in_a_response_file(project):
    project.write("inner", "-mllvm -polly -mllvm -polly-target=gpu -ldl -lGPURuntime")
    project.write("outer", "main.c 'scale.c' @inner -mllvm -polly-acc-codegen-managed-memory")
    project.ours("@outer")
    project.assert_offloaded()
    assert json.loads(project.read("stats.json"))["bytes_to_device"] == 0


def test_managed_mode_moves_the_heap_of_a_file_without_loops(project, compiler):
    project.write("heap.c", HEAP)
    project.ours("-polly-acc-codegen-managed-memory heap.c scale.c")
    project.assert_offloaded("heap.c scale.c", compiler)
    project.ours("-polly-acc-codegen-managed-memory -polly-acc-rewrite-managed-memory=0 -c heap.c")
    assert b"polly_" not in project.read("heap.o")


@pytest.mark.parametrize("line", ["-S main.c", "-E scale.c", "-M scale.c", "empty.c"])
def test_without_kernels_the_output_is_clang_s_own(project, line):
    project.ours(f"{line} -o ours")
    project.plain(f"{line} -o plain")
    assert project.read("ours") == project.read("plain")


@pytest.mark.parametrize("probe", ["--version", "-dumpmachine", "-print-search-dirs"])
def test_probes(project, probe):
    assert project.ours(probe).stdout == project.plain(probe)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-fsanitize=address", "with sanitizers"),
        ("--coverage", "with coverage"),
        ("-fprofile-generate", "with coverage or profile"),
        ("-flto=thin -O0", "with link-time optimisation"),
        ("--target=riscv64-linux-gnu", "for the target 'riscv64"),
    ],
)
def test_what_cannot_be_honoured_is_compiled_plainly_with_a_warning(project, compiler, flag, words):
    warning = project.ours(f"-Werror {flag} -c scale.c").stderr
    assert f"warning: all loops stay on the CPU: offloading does not work {words}" in warning
    ours = project.read("scale.o")
    project.plain(f"-Werror {flag} -c scale.c", compiler)
    assert ours == project.read("scale.o")


def test_remarks_have_lines_without_debug_information(project):
    flags = "-Rpass=polly -Rpass-missed=polly -pass-remarks-output=all.yaml"
    missed, passed = project.ours(f"-c main.c scale.c {flags}").stderr.splitlines()
    assert missed.startswith("main.c:7:5: remark: loop stays on the CPU")
    assert passed.startswith("scale.c:3:3: remark: loop offloaded")
    assert passed.endswith("[-Rpass=polly]")
    records = [*yaml.load_all(project.read("all.yaml"), yaml.BaseLoader)]
    assert [record["Function"] for record in records] == ["main", "scale"]


def test_the_compiler_s_side_files_and_warnings(project):
    project.write("noisy.c", '#warning "once"\n#include "scale.c"\n')
    done = project.ours("-c noisy.c -fsave-optimization-record -MJ entry.json")
    assert done.stderr.count('warning: "once"') == 1
    assert b"Name:            Offloaded" in project.read("noisy.opt.yaml")
    assert b'"file": "noisy.c"' in project.read("entry.json")
    assert b"polly_launchKernel" in project.read("noisy.o")


def test_an_error_in_one_source_stops_the_link(project):
    project.write("bad.c", "int f(void) { return missing; }\n")
    done = project.ours("bad.c scale.c main.c", status=1)
    assert done.stderr.count("bad.c:1:22: error: use of undeclared identifier") == 1
    assert "linker" not in done.stderr
    assert not (project.folder / "a.out").exists()


def test_a_failed_link(project):
    assert "undefined reference to `main'" in project.ours("scale.c", status=1).stderr


@pytest.mark.parametrize(
    ("line", "variables", "message"),
    [
        ("-mllvm -polly-acc-mincomptue=1", {}, "did you mean '-polly-acc-mincompute=1'?"),
        ("-polly-acc-cuda-version=sm_1", {}, "sm_1"),
        ("--no-such-flag", {}, "--no-such-flag"),
        ("", {"POLLY_CLANG": "no-such-clang"}, "POLLY_CLANG is 'no-such-clang'"),
    ],
)
def test_mistakes(project, line, variables, message):
    assert message in project.ours(f"-c scale.c {line}", status=1, **variables).stderr


@pytest.mark.parametrize("linker", [("ld.bfd",), ("ld.gold",), ("ld.lld-22", "ld.lld")])
def test_constructors_run_under_every_linker(project, linker):
    path = installed(*linker)
    project.write("order.c", CONSTRUCTORS)
    project.plain("-Xclang -disable-llvm-passes -S -emit-llvm order.c")
    command("opt-py", *project.OURS, "-filetype=obj", "order.ll", "-o=order.o", cwd=project.folder)
    project.ours(f"--ld-path={path} order.o")
    project.assert_offloaded("order.c")


def test_an_internal_error_warns_and_leaves_the_loops(project):
    script = (
        "import sys; from passes import pipeline; from tools import clang;"
        "pipeline.schedule = lambda *_, **__: 1 / 0; sys.exit(clang.main())"
    )
    done = command("python", "-c", script, *project.FLAGS, "-c", "scale.c", cwd=project.folder)
    assert done.stderr.startswith("scale.c:3:3: warning: ")
    assert "ZeroDivisionError" in done.stderr
    project.plain("-c scale.c -o plain.o")
    project.plain("-shared -Wl,-s scale.o -o ours")
    project.plain("-shared -Wl,-s plain.o -o plain")
    assert project.read("ours") == project.read("plain")


@pytest.mark.parametrize(
    ("line", "left", "options"),
    [
        ("-mllvm -polly-acc-mincompute -mllvm 7 a.c", "a.c", {"min_compute": 7}),
        ("-mllvm=--polly-acc-fastmath -mllvm -other", "-mllvm -other", {"fastmath": True}),
        ("-o -polly-acc-fastmath", "-o -polly-acc-fastmath", {}),
        ("-mllvm -pass-remarks=inline -pass-remarks=polly", "-mllvm -pass-remarks=inline", {}),
        ("-c -- -polly.c - b.c", "-c ./-polly.c - b.c", {}),
    ],
)
def test_whose_flags_are_whose(line, left, options):
    asked = request.read(line.split())
    assert (asked.arguments, asked.settings.options) == (left.split(), options)


@pytest.mark.parametrize(
    ("body", "loops"),
    [("if (n) n++; else n--;", False), ("again: if (n--) goto again;", True)],
)
def test_files_without_loops_are_recognised_from_their_text(project, body, loops):
    project.write("f.c", f"void f(int n) {{ {body} }} void g(int n) {{ {body} }}")
    ir = project.plain("-O0 -fno-discard-value-names -S -emit-llvm f.c -o -")
    assert unit.may_loop(ir.encode()) == loops


def test_unoptimised_code_does_not_load_a_vector_for_a_chosen_float(project, compiler):
    project.write(
        "most.c",
        """void most(int n, float *y, float *x, float s) {
          for (int t = 0; t < n; t++) {
            float old = 1 - y[0];
            y[0] = 1;
            x[t] = s = old > s ? old : s;
            for (int i = 0; i < n; i++) y[i] += old;
          }
        }""",
    )
    project.ours("-O0 -march=x86-64-v3 -S most.c")
    assert b"kernel_0" in (assembly := project.read("most.s"))
    assert not re.search(rb"vblendvps.*\(", assembly)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_response_files_are_split_as_clang_splits_them(project, encoding):
    project.write("say.c", "#include <stdio.h>\nint main(void) { puts(A B C); }")
    words = r"""-DA='"it\'s"' "-DB=\" \\\\n\"" say.c
-DC=\"a\ #'b\""""
    (project.folder / "plain.rsp").write_text(words, encoding)
    (project.folder / "ours.rsp").write_text(f"-polly-acc-fastmath {words}", encoding)
    project.plain("@plain.rsp -o plain")
    project.ours("@ours.rsp")
    assert project.tool("./a.out") == project.tool("./plain") == "it's \\na #b\n"


@pytest.mark.parametrize(
    "words",
    ["-Wl,-L,lib -Wl,-l,scale", "-Wl,--library-path=lib,--library=scale", "-Wl,-Llib -Wl,-lscale"],
)
def test_an_archive_is_found_however_the_linker_is_told(project, words):
    project.ours("-c scale.c")
    (project.folder / "lib").mkdir()
    project.tool("ar", "rcs", "lib/libscale.a", "scale.o")
    project.ours(f"main.c {words}")
    project.assert_offloaded()


def test_our_flags_may_come_through_xclang(project):
    passed_on = "-Xclang -mllvm -Xclang"
    project.ours(
        f"{passed_on} -polly-target {passed_on} cpu {passed_on} -inline-threshold=9 -c scale.c"
    )
    assert b"polly_" not in project.read("scale.o")


@pytest.mark.skipif(not shutil.which("llvm-profdata-22"), reason="needs llvm-profdata")
def test_a_function_with_a_region_keeps_its_profile(project):
    project.plain("-fprofile-generate main.c scale.c -o counting")
    project.tool("./counting", LLVM_PROFILE_FILE="raw")
    project.tool("llvm-profdata-22", "merge", "raw", "-o", "counts")
    project.ours("-Werror -fprofile-use=counts main.c scale.c")
    project.assert_offloaded()
    project.ours("-fprofile-use=counts -S -emit-llvm scale.c")
    assert re.search(rb"define .*@scale\(.* !prof ", project.read("scale.ll"))


def test_one_remark_for_a_loop_that_is_inlined_several_times(project):
    project.write(
        "twice.c",
        "static void twice(int n, double *a) { for (int i = 0; i < n; i++) a[i] *= 2; }\n"
        "void f(int n, double *a) { while (a[0] < n) { twice(n, a); twice(n / 2, a); } }\n",
    )
    remarks = project.ours("-c -Rpass=polly -pass-remarks-output=r.yaml twice.c").stderr
    assert project.read("r.yaml").count(b"Line: 1,") > 1
    assert remarks.count("twice.c:1:") == 1
