"""Pools, the managed heap, staged copies, streams and shutting down."""

import platform
import re

import pytest

LINUX = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def test_large_copies_are_staged(run, target):
    outcome = run("staged", device=target)
    assert outcome.words == ["0", "0"]  # the driver's own pageable copies
    assert outcome.stats["bytes_to_device"] == outcome.stats["bytes_to_host"] > 20 << 20


def test_copies_go_on_without_staging_buffers(run):
    assert run("staged", emulator_fail="cuMemHostAlloc").words == ["4", "4"]


def test_only_an_array_that_will_be_written_is_given_pages(run):
    read, write = 1, 2
    assert run("untouched_input", read).words == ["0"]
    assert run("untouched_input", write).words == ["16" if LINUX >= (5, 14) else "0"]


def test_many_threads_share_the_pools(run, libcuda):
    assert all(int(calls) < 10 for calls in run("churn", device=libcuda).words)


def test_a_block_is_not_reused_under_queued_work(run, libcuda):
    assert run("free_with_work_queued", device=libcuda).stats["launches"] == 1


def test_small_allocations_do_not_start_the_driver_and_kernels_reach_them(run, target):
    outcome = run("small_before_large", device=target, emulator_start_ms=1)
    assert (outcome.words, outcome.stats["launches"]) == (["0"], 1)


@pytest.mark.parametrize(("first", "count"), [(0, 512), (512, 512), (1536, 512)])
def test_a_range_may_be_registered_in_part(run, target, first, count):
    assert not run("partly_registered", 2048, first, count, device=target).stderr


@pytest.mark.parametrize(("architecture", "calls"), [(53, ["0", "1"]), (90, ["1", "0"])])
def test_pinned_is_the_default_without_concurrent_managed_access(run, architecture, calls):
    assert run("backing", managed_backing="", emulator_arch=architecture).words == calls


def test_leaks_are_reported_on_request(run, target):
    warning = "1 blocks of device memory"
    assert warning in run("leak", "yes", device=target, check_leaks=1).stderr
    assert not run("leak", device=target, check_leaks=1).stderr
    assert not run("leak", "yes", device=target).stderr


def test_the_context_is_released_at_exit_unless_it_holds_memory(run, libcuda):
    assert "released the context" in run("copy", 300_000, device=libcuda, debug=1).stderr
    assert "released the context" not in run("leak", "yes", device=libcuda, debug=1).stderr


def test_an_exit_handler_that_outlasts_the_driver_keeps_its_memory(run, libcuda):
    outcome = run("late_exit_handler", device=libcuda)
    assert (outcome.words, outcome.reasons) == (["cpu"], "the process is exiting")


@pytest.mark.parametrize(
    ("cells", "backing", "architecture", "prefetches"),
    [(10_000, "managed", 90, 1), (100, "managed", 90, 0), (10_000, "managed", 50, 0)],
)
def test_managed_arrays_are_prefetched(run, cells, backing, architecture, prefetches):
    outcome = run("prefetch", cells, managed_backing=backing, emulator_arch=architecture)
    assert outcome.words == ["1", str(prefetches)]
    assert not outcome.stderr


def test_pinned_arrays_are_not_prefetched(run):
    assert run("prefetch", 10_000).words == ["1", "0"]


def test_the_programs_own_managed_memory_stays_out_of_the_pool(run):
    assert run("programs_own_managed_memory", managed_backing="managed").stats["launches"] == 1


def test_moved_variables(run, target):
    assert run("moved_variables", device=target).stats["launches"] == 1


def test_a_kernel_waits_at_a_gate(run, libcuda):
    outcome = run("gated_kernel", device=libcuda)
    assert outcome.words == ["1", "0", "0", "0"]
    assert outcome.stats["launches"] == 1


def test_a_kernels_fault_is_its_streams(run):
    assert (
        "LAUNCH_FAILED"
        in run("gated_kernel", device="mock", emulator_fail="kernel", status=1).stderr
    )


def test_slices_are_checked(run, target):
    assert run("slices", device=target).stats["bytes_to_device"] == 70 * 8000
