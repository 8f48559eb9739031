"""The cost model: what it counts, what it decides, and where its constants come from."""

import json
import re
import subprocess

import pytest

from gpujit import _runtime
from passes.algebra import poly as algebra
from passes.algebra.magnitudes import negative_below
from passes.codegen.targets import libdevice
from support import ROOT, command, compile_c, offload
from support.commands import environment
from tools import compilation, probes

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#define APART __attribute__((noinline))

APART void scale(long n, double *x) { for (long i = 0; i < n; i++) x[i] = 0.5 * x[i] + 1; }
APART void product(long n, double *c, double *a, double *b) {
  for (long i = 0; i < n; i++)
    for (long j = 0; j < n; j++)
      for (long k = 0; k < n; k++)
        c[i * n + j] += a[i * n + k] * b[k * n + j];
}
APART void fill(long n, double *y) { for (long i = 1; i < n; i++) y[i] = y[i - 1] / 3 + i; }
static void nothing(void) {}
void (*volatile opaque)(void) = nothing;

int main(int argc, char **argv) {
  long n = atol(argv[2]), times = atol(argv[3]);
  double *x = calloc(argv[1][0] == 'p' ? 3 * n * n : n, sizeof *x);
  if (argv[1][0] == 'f') {
    double *a = calloc(3 * 150 * 150, sizeof *a);
    for (long turn = 0; turn < times; turn++) {
      product(150, a, a + 150 * 150, a + 2 * 150 * 150);
      fill(n, x);
      scale(n, x);
    }
    return printf("%a\\n", x[n - 1] + a[0]) < 0;
  }
  for (long turn = 0; turn < times; turn++) {
    if (argv[1][0] == 'p')
      product(n, x, x + n * n, x + 2 * n * n);
    else
      scale(n, x);
    if (argv[1][0] == 'o')
      opaque();
    if (argv[1][0] == 'e')
      scale(8, x);
  }
  printf("%a\\n", x[0]);
}
"""
STARTING, COPIES = "not yet worth starting the GPU", "the copies would take longer"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs the program, built with default flags. The device "mock" is a stand-in libcuda."""
    folder = tmp_path_factory.mktemp("cost")
    ir = offload(compile_c(PROGRAM), min_compute=None, process_unprofitable=False).ir
    (folder / "p.o").write_bytes(compilation.to_object(ir, 2))
    runtime = [f"-L{_runtime.LIBRARY_DIR}", f"-Wl,-rpath,{_runtime.LIBRARY_DIR}", "-lGPURuntime"]
    subprocess.run(["cc", "p.o", *runtime, "-o", "p"], cwd=folder, check=True)
    subprocess.run(
        ["cc", "-shared", "-xc", "/dev/null", "-o", "libcuda.so.1"], cwd=folder, check=True
    )

    def run_program(*arguments, device="emulator", costs="", **variables):
        (folder / "costs").write_text(costs)
        variables |= {"POLLY_STATS": "stats.json", "POLLY_COSTS": "costs"}
        variables |= {"LD_LIBRARY_PATH": folder, "POLLY_DEVICE": device.replace("mock", "")}
        done = subprocess.run(
            ["./p", *map(str, arguments)],
            cwd=folder,
            env=environment(**variables),
            capture_output=True,
            text=True,
            check=True,
        )
        done.stats = json.loads((folder / "stats.json").read_text())
        reasons = [pair for each in done.stats["regions"] for pair in each["reasons"].items()]
        done.calls = lambda why: sum(n for text, n in reasons if why in text)
        return done

    return run_program


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("scale", 16, 1000), "too little work"),
        (("opaque", 1_000_000, 20), COPIES),
        (("product", 200, 3), STARTING),
    ],
    ids=["small", "copies", "start-up"],
)
def test_a_program_that_offloads_nothing_never_opens_the_driver(run, arguments, why):
    # Measured times count too, so the link is slow enough for any CPU.
    done = run(*arguments, device="mock", costs="byte = 5" * (why == COPIES), LD_DEBUG="libs")
    assert done.calls(why) == arguments[2]
    assert "libc.so" in done.stderr
    assert "libcuda" not in done.stderr
    assert done.stats["startup_ms"] == 0


def test_repeated_calls_earn_the_start_up(run):
    costs = "context = 10e6\nkernels = 0\npatience = 4\n"
    done = run("product", 100, 100, device="mock", costs=costs, LD_DEBUG="libs", POLLY_DEBUG=1)
    cpu, gpu = map(float, re.search(r"estimates: (\S+) ms on the CPU, (\S+)", done.stderr).groups())
    assert done.calls(STARTING) == pytest.approx(40 / (cpu - gpu), abs=3)
    # This driver is of no use, but it was asked.
    assert done.calls("no usable GPU") == 100 - done.calls(STARTING) > 0
    assert "libcuda" in done.stderr


def test_cheap_calls_earn_their_copies_and_then_stay(run):
    done = run("scale", 200_000, 80)
    assert 0 < done.calls(COPIES) == done.stats["regions_on_cpu"] < 60
    assert (done.stats["bytes_to_device"], done.stats["bytes_to_host"]) == (1_600_000, 1_600_000)
    assert done.stdout == run("scale", 200_000, 80, device="cpu").stdout


def test_copies_that_recur_do_not_use_up_what_other_regions_gain(run):
    done = run("fill", 200_000, 100)
    offloads = {each["function"]: each["regions_offloaded"] for each in done.stats["regions"]}
    assert offloads["product"] == 100
    assert 0 < offloads["scale"] < 50
    assert done.stdout == run("fill", 200_000, 100, device="cpu").stdout


def test_a_small_call_moves_no_more_than_it_needs(run):
    done = run("edge", 400_000, 80)
    assert done.stats["regions_offloaded"] > 20
    assert done.stats["bytes_to_device"] < 3_200_000 + 80 * 64
    assert done.stdout == run("edge", 400_000, 80, device="cpu").stdout


def test_the_users_constants_decide(run):
    assert run("opaque", 200_000, 2).stats["launches"] == 0
    assert (
        run("opaque", 200_000, 2, costs="# A fast bus\n\n byte=0\ncopy = 0").stats["launches"] == 2
    )


def test_bad_constants_are_reported_and_ignored(run):
    done = run(
        "opaque", 200_000, 1, costs="bite = 0\nbyte = -1\nbyte 0\nbyte = 0 0\npatience = 0\n"
    )
    assert re.findall(r"warning: costs:(\d): ignored", done.stderr) == list("12345")
    assert done.stats["launches"] == 0


def test_calibration_gives_constants_that_the_runtime_reads(run, tmp_path):
    done = command("calibrate-py", "-o", tmp_path / "costs", POLLY_DEVICE="emulator")
    assert "only the CPU's costs" in done.stderr
    _runtime.select_device("emulator")
    lines = [f"{name} = {value}" for name, value in probes.gpu_costs(64).items()]
    text = (tmp_path / "costs").read_text() + "\n".join(lines)
    assert not run("scale", 200_000, 1, costs=text).stderr
    known = re.findall(r"\n +COST\((\w+)", (ROOT / "gpujit/runtime/core/costs.h").read_text())
    unmeasured = set(known) - set(re.findall(r"(?m)^(\w+) = ", text))
    shares = "warm_up", "team_warm_up", "patience"
    assert unmeasured == {"cpu_bus_byte", "launch", "context", "kernels", *shares}


@pytest.mark.gpu
def test_calibration_on_a_gpu():
    measured = dict(re.findall(r"(?m)^(\w+) = (\S+)", command("calibrate-py").stdout))
    assert all(float(measured[name]) > 0 for name in ("launch", "byte", "context", "kernels"))


def test_the_quick_test_passes_only_small_sizes():
    m, n = algebra.param("m"), algebra.param("n")
    work = algebra.select(n > 2, (n - 2) * algebra.minimum(m, n) // 2, 0) + 3 * m - 1000
    limit = negative_below(work, 1 << 20)
    sizes = [algebra.poly(each) for each in range(limit)]
    assert -200 < max(work.substitute({"m": a, "n": b}).offset for a in sizes for b in sizes) < 0
    assert negative_below(m, 100) == 0


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_costs_file_may_have_other_line_ends(run, end):
    done = run("s", 10**6, 1, costs=end.join(["\ufeff# Mine.", "launch = 1", "", "what = 2", ""]))
    assert re.findall(r"costs:(\d+): ignored", done.stderr) == ["4"]


def test_a_long_kernel_stays_off_a_card_with_a_watchdog(run):
    costs = "cpu_operation = 1e4\ngpu_operation = 1e3"
    assert run("s", 10**6, 1, costs=costs).stats["launches"] == 1
    assert run("s", 10**6, 1, costs=costs, POLLY_EMULATOR_WATCHDOG=1).calls("watchdog") == 1


@pytest.mark.skipif(not libdevice.find(), reason="needs libdevice")
def test_a_small_table_of_sines_does_not_follow_its_data(tmp_path):
    source = """#include <math.h>
    #include <stdio.h>
    static double table[64], a[1 << 15];
    int main(void) {
      for (int step = 0; step < 6; step++) {
        for (int k = 0; k < 64; k++) table[k] = sin(k + step);
        puts("");
        for (int i = 0; i < 1 << 15; i++)
          for (int k = 0; k < 64; k++) a[i] = 0.5 * a[i] + table[k];
      }
      printf("%a\\n", a[5]); }"""
    (tmp_path / "p.ll").write_text(compile_c(source))
    variables = {"POLLY_DEVICE": "emulator", "POLLY_STATS": "stats.json"}
    command("lli-py", "p.ll", cwd=tmp_path, **variables)
    regions = json.loads((tmp_path / "stats.json").read_text())["regions"]
    assert sorted(each["launches"] > 0 for each in regions) == [False, True]
