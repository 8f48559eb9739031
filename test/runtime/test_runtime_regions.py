"""Regions in both modes: results, the commit point, and the reasons for staying on the CPU."""

import pytest

from support import ptx

COOPERATIVE = 2


@pytest.mark.skipif(ptx.ptxas() is None, reason="needs ptxas")
def test_the_hand_written_ptx_assembles(run):
    ptx.assemble(run("print_ptx").stdout)


def test_copy_mode(run, target):
    outcome = run("copy_leaves_nothing", 1, 100, 0, device=target)
    assert outcome.words == ["device"] * 3
    assert outcome.stats["launches"] == 2  # an empty grid is not launched
    assert outcome.stats["bytes_to_device"] == outcome.stats["bytes_to_host"] == 808


@pytest.mark.parametrize("scenario", ["managed", "managed_on_device_arrays", "copy_managed_arrays"])
def test_memory_that_the_device_reaches(run, target, scenario):
    outcome = run(scenario, device=target)
    assert outcome.words == ["device"]
    assert outcome.stats["launches"] == 1


@pytest.mark.parametrize(("backing", "calls"), [("managed", "2 0"), ("", "2 0"), ("pinned", "0 2")])
def test_managed_backing(run, backing, calls):
    assert run("managed_calls", managed_backing=backing).stdout == f"device\n{calls} 0\n"


def test_unknown_managed_backing(run):
    assert "takes managed or pinned" in run("managed", managed_backing="pined", status=1).stderr


@pytest.mark.parametrize("flaw", ["malloc", "too_long"])
def test_unreachable_array_stays_on_the_cpu(run, target, flaw):
    outcome = run("managed", flaw, device=target)
    assert outcome.words == ["cpu"]
    assert "array 1 is not reachable" in outcome.reasons


def test_device_with_pageable_access_takes_any_array(run):
    assert run("managed", "malloc", emulator_pageable=1).words == ["device"]


@pytest.mark.parametrize(
    ("cells", "step"), [(0, 1), (1, 1), (100, 1), (100, 3), (600_001, 1), (600_001, 50)]
)
def test_only_changed_cells_come_back(run, target, cells, step):
    assert run("changes", cells, step, device=target).stats["bytes_to_host"] == 8 * cells


@pytest.mark.parametrize("cell", [1, 2, 4, 8, 12, 16, 3 << 20])
def test_changes_with_each_cell_size(run, target, cell):
    assert run("cell_size", cell, 2_167_153, device=target).stats["bytes_to_host"] == 2_167_153


@pytest.mark.parametrize("cell", [4, 8])
def test_the_device_finds_the_changes_in_a_large_array(run, target, cell):
    outcome = run("cell_size", cell, 4_500_008, device=target, debug=1)
    assert "loaded gpurt_mask" in outcome.stderr
    assert outcome.words == ["1" if target == "emulator" else "0"]


def test_the_host_finds_them_if_the_device_cannot(run):
    assert run("cell_size", 8, 4_500_008, device="mock").words == ["0"]


def test_scratch_and_results(run, target):
    assert run("scratch", device=target).words == ["device"]


def test_result_is_readable_after_a_fault(run):
    assert run("scratch", emulator_fail="kernel:2").words == ["cpu"]


def test_uncertain_ranges_must_be_mapped(run, target):
    reasons = run("uncertain", device=target).reasons
    assert "not wholly mapped for reading" in reasons
    assert "not wholly mapped for writing" in reasons


def test_arrays_too_large_for_the_device(run):
    outcome = run("copy", 100_000, 100, emulator_memory=1)
    assert outcome.words == ["cpu", "device"]
    assert "do not fit" in outcome.reasons


@pytest.mark.parametrize(
    ("architecture", "variant"), [(35, -1), (75, 0), (80, 1), (86, 0), (90, 2), (120, 0)]
)
def test_last_variant_that_fits_is_used(run, architecture, variant):
    assert run("variants", emulator_arch=architecture).words == [str(variant)]


def test_shared_memory_limit_is_raised(run, target):
    assert run("resources", 0, 60 << 10, 2, device=target).words == ["device"]
    assert "no variant fits" in run("resources", 0, 1 << 20, 2, device=target).reasons


def test_cooperative_grid_is_cut_to_fit(run, target):
    assert run("resources", COOPERATIVE, 0, 1_000_000, device=target).words == ["device"]


def test_a_context_with_fewer_multiprocessors_gets_a_smaller_grid(run):
    refusal = "cuLaunchCooperativeKernel:1"
    assert run("resources", COOPERATIVE, 0, 1000, emulator_fail=refusal).words == ["device"]


def test_refused_ptx_gives_its_log_and_is_compiled_once(run, libcuda):
    outcome = run("copy_with_ptx", "not PTX\n", device=libcuda)
    assert outcome.words == ["cpu", "cpu"]
    assert "cannot load kernel: cuModuleLoadDataEx" in outcome.reasons
    assert outcome.stderr.count("refused PTX") == (libcuda == "mock")


def test_a_regions_kernels_are_compiled_once_each(run, libcuda):
    loads = "6" if libcuda == "mock" else "0"
    assert run("many_kernels", device=libcuda).words == ["device", "device", loads]
    outcome = run("many_kernels", "not PTX", device=libcuda)
    assert outcome.words[:2] == ["cpu", "cpu"]
    assert "cannot load kernel: cuModuleLoadDataEx" in outcome.reasons


def test_compiler_log_is_in_the_reason(run, libcuda):
    broken = run("print_ptx").stdout.replace("ret;", "nonsense;")
    assert "line" in run("copy_with_ptx", f"\n{broken}", device=libcuda).reasons


def test_newer_descriptors_stay_on_the_cpu(run):
    assert "descriptors are version 2" in run("future_descriptor").reasons


def test_kernel_fault_before_the_first_copy_back_runs_the_original(run):
    outcome = run("copy_leaves_nothing", 100, 100, emulator_fail="kernel:1")
    assert outcome.words == ["cpu", "device"]
    assert "injected fault" in outcome.reasons


def test_managed_region_commits_at_its_first_launch(run):
    assert run("managed", emulator_fail="cuLaunchKernel").words == ["cpu"]
    outcome = run("managed", emulator_fail="kernel", status=1)
    assert "loops in f at f.c:3:5 failed after writing" in outcome.stderr
    assert outcome.stats["regions_failed"] == 1
