"""Device selection, threads, fork, unloading, caches, tracing and statistics."""

import ctypes.util
import json
import os
import shutil
import subprocess

import pytest

from tools.dev import native


def test_cpu_device(run):
    outcome = run("managed", device="cpu")
    assert outcome.words == ["cpu"]
    assert outcome.reasons == "the selected device is cpu"


def test_unset_device_takes_a_gpu_that_works(run):
    assert run("copy", 10, device="mock-unset").stats["device"] == "cuda:0"
    outcome = run("copy", 10, device="mock-unset", emulator_fail="cuInit")
    assert outcome.words == ["cpu"]
    assert "no usable GPU: cuInit" in outcome.reasons


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_without_a_driver(run):
    assert "no CUDA driver" in run("copy", 10, device="").reasons
    assert "cannot use device cuda: no CUDA" in run("copy", 10, device="cuda", status=1).stderr


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x", "cuda:99999999999"])
def test_misspelt_device_is_an_error(run, name):
    assert f"unknown device '{name}'" in run("copy", 10, device=name, status=1).stderr


def test_absent_device_is_an_error(run):
    assert "cannot use device cuda:99" in run("copy", 10, device="cuda:99", status=1).stderr


def test_the_threads_context_is_used_and_left_as_it_was(run, libcuda):
    assert run("contexts", device=libcuda).stats["regions_offloaded"] == 2


def test_switching_devices(run, target):
    assert run("switch_devices", device=target).stats["regions_offloaded"] == 3


def test_errors_can_be_kept(run):
    assert not run("kept_errors", device="nonsense").stderr


def test_many_threads(run, target):
    stats = run("threads", device=target).stats
    assert stats["regions_offloaded"] == stats["launches"] == 200


def test_a_fault_belongs_to_the_thread_that_launched(run):
    stats = run("threads", emulator_fail="kernel:77").stats
    assert (stats["regions_offloaded"], stats["regions_on_cpu"]) == (199, 1)


def test_forked_child_runs_on_the_cpu(run, target, tmp_path):
    run("fork", device=target, stats=tmp_path / "each-%p.json")
    files = [json.loads(path.read_text()) for path in tmp_path.glob("each-[0-9]*.json")]
    child, parent = sorted(files, key=lambda stats: stats["launches"])
    assert (child["launches"], child["regions_on_cpu"], parent["launches"]) == (0, 1, 2)
    assert "forked" in str(child["regions"][0]["reasons"])


def test_a_child_runs_on_the_cpu_if_another_library_used_the_gpu(run, libcuda):
    assert "forked" in run("fork_after_another_library", device=libcuda).reasons


def test_dlclose_unloads_kernels_and_keeps_statistics(run, built):
    outcome = run("plugins", *[built / "plugin1.so", built / "plugin2.so"] * 2)
    assert outcome.words == ["1", "2", "1", "2"]
    assert [region["calls"] for region in outcome.stats["regions"]] == [4]


def test_a_thousand_loads_leave_nothing(run, built, target):
    outcome = run("cycles", built / "cycled.so", device=target)
    growth_kibibytes, managed_blocks = map(int, outcome.words)
    assert (outcome.stats["launches"], managed_blocks) == (1000, 1)
    if "sanitize" not in os.environ.get("RUNTIME_TEST_CFLAGS", ""):  # those hold on to freed memory
        assert growth_kibibytes < (128 if target == "emulator" else 4096)


@pytest.mark.parametrize(
    ("variables", "named", "expected"),
    [
        ({"SLURM_LOCALID": "1"}, "mock-unset", "cuda:1"),
        ({"SLURM_LOCALID": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "5"}, "mock", "cuda:2"),
        ({"SLURM_LOCALID": "nonsense"}, "mock", "cuda:0"),
        ({"MPI_LOCALRANKID": "1", "POLLY_DEVICE": "cuda:2"}, "mock", "cuda:2"),
    ],
)
def test_a_rank_takes_its_own_device_unless_told_otherwise(run, variables, named, expected):
    launcher = ["env", *map("=".join, variables.items())]
    outcome = run("copy", 10, device=named, launcher=launcher, emulator_devices=3)
    assert (outcome.words, outcome.stats["device"]) == (["device"], expected)


@pytest.mark.gpu
def test_ranks_share_the_gpus_that_there_are(run):
    assert run("copy", 10, device="cuda", launcher=["env", "SLURM_LOCALID=37"]).words == ["device"]


@pytest.mark.skipif(not shutil.which("mpirun") and "CI" not in os.environ, reason="needs mpirun")
def test_two_ranks_under_mpirun(run, tmp_path):
    permissions = ["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]
    permissions.append("OMPI_MCA_rmaps_base_oversubscribe=1")
    launcher = ["env", *permissions, "mpirun", "-n", "2"]
    outcome = run("copy", 10, launcher=launcher, emulator_devices=2, stats=tmp_path / "rank-%p")
    assert outcome.words == ["device", "device"]
    devices = [json.loads(path.read_text())["device"] for path in tmp_path.glob("rank-[0-9]*")]
    assert sorted(devices) == ["emulator", "emulator:1"]


def test_unloaded_owner_is_never_touched_again(run, target):
    assert run("unload_owner", device=target).stats["launches"] == 3


def test_region_kernels_are_loaded_once(run):
    assert run("region_loads").words == ["1", "1"]
    assert run("region_loads", nocache=1).words == ["3", "0"]


def test_pollys_own_calls(run, libcuda):
    stats = run("polly_calls", "a", "b", "a", device=libcuda).stats
    assert (stats["launches"], stats["regions"]) == (3, [])
    assert stats["device_ms"] > 0


def test_cache_by_content(run):
    assert run("polly_calls", "a", "b", "a", device="mock").words == ["2", "2"]
    assert run("polly_calls", "a", "b", "a", device="mock", nocache=1).words == ["3", "0"]
    assert run("polly_calls", *range(200), 199, 0, device="mock").words == ["201", "128"]


def test_errors_outside_a_region_are_fatal(run):
    assert "outside the 8 allocated" in run("copy_out_of_range", status=1).stderr
    assert "selected device is cpu" in run("polly_calls", "a", device="cpu", status=1).stderr


@pytest.mark.parametrize(
    ("steps", "answers"),
    [
        ([549, 550], "01 0"),
        ([500] * 10, "0000000001 0"),
        (["driver", 99, 100], "01 0"),
        (["driver", *[90] * 13], "0000000000001 0"),
        ([1, "run", 1], "01 1"),
    ],
    ids=str,
)
def test_starting_the_gpu_has_to_pay(run, tmp_path, steps, answers):
    (costs := tmp_path / "costs").write_text("context = 450e6\nkernels = 100e6\npatience = 10\n")
    outcome = run("pays_off", *steps, device="mock", costs=costs)
    assert outcome.stdout.strip() == answers
    assert outcome.reasons == "not yet worth starting the GPU"


@pytest.mark.parametrize("name", ["emulator", "cpu"])
def test_nothing_is_to_pay_without_a_gpu(run, name):
    assert run("pays_off", 1, device=name).words == ["1", "0"]


def test_debug_traces_calls(run):
    lines = run("managed", debug=1).stderr.splitlines()
    calls = " ".join(line.removeprefix("-> polly_") for line in lines if line.startswith("->"))
    assert "beginRegion getKernel launchKernel freeKernel synchronizeDevice endRegion" in calls


def test_statistics_of_a_region(run, target):
    stats = run("copy", 100_000, 100_000, device=target).stats
    (region,) = stats["regions"]
    assert stats["version"] == 1
    assert stats["device"].startswith(target)
    assert [region[key] for key in ("function", "file", "line", "column")] == ["f", "f.c", 3, 5]
    assert (region["calls"], region["regions_offloaded"], region["reasons"]) == (2, 2, {})
    assert 0 < region["device_ms"] < region["region_ms"]
    assert 0 < region["transfer_ms"] < region["region_ms"]
    assert stats["startup_ms"] == region["startup_ms"] > 0


def test_skips_are_counted_and_names_escaped(run):
    name = 'q"\\\n\x01é😀'
    (region,) = run("skips", name + os.fsdecode(b"\xff\xe0\x80")).stats["regions"]
    assert region["function"] == name + "\ufffd" * 3
    assert region["reasons"] == {"arrays overlap": 2, "unprofitable: too little work": 1}
    assert region["calls"] == region["regions_on_cpu"] == 3


def test_a_region_that_is_skipped_often_goes_quiet_unless_it_is_watched(run):
    assert run("many_skips", stats="").words == ["10000"]
    assert run("many_skips", stats="", debug=1).words == ["20000"]
    assert run("many_skips").stats["regions_on_cpu"] == 20000


def test_statistics_without_a_file(run):
    stats = json.loads(run("stats_in_memory", stats="").stdout)
    assert stats["launches"] == 1
    assert stats["device_ms"] > 0


def test_unwritable_statistics_file_is_a_warning(run, tmp_path):
    assert "cannot write POLLY_STATS" in run("copy", 1, stats=tmp_path / "no/file").stderr


@pytest.mark.parametrize(
    ("library", "flag", "prefixes"),
    [(native.SHARED, "-D", ("polly_",)), (native.STATIC, "-g", ("polly_", "gpurt_", "gpuemu_"))],
)
def test_symbols_keep_to_their_prefixes(library, flag, prefixes):
    command = ["nm", flag, "--defined-only", native.IN_PLACE / library]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    names = [line.split()[2] for line in lines if len(line.split()) == 3]
    assert "polly_beginRegion" in names
    assert [name for name in names if not name.startswith(prefixes)] == []
