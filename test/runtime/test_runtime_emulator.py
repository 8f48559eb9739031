"""The emulator runs right kernels right, and exposes each kind of mistake."""

import pytest


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("kernel", ["barrier", "gather", "async", "grid", "shared"])
def test_right_kernels(run, kernel, seed):
    outcome = run("twin", kernel, 0, 0, emulator_seed=seed)
    assert (outcome.words, outcome.stderr) == (["right", "right"], "")


@pytest.mark.parametrize(
    ("kernel", "flaw"),
    [
        pytest.param("barrier", 1, id="missing barrier"),
        pytest.param("grid", 1, id="missing grid barrier"),
        pytest.param("async", 1, id="copy not waited for"),
        pytest.param("async", 2, id="copy not committed"),
        pytest.param("stale", 1, id="uninitialised shared memory"),
        pytest.param("reads", -1, id="read before an array"),
    ],
)
def test_mistakes_that_spoil_the_result(run, kernel, flaw):
    assert run("twin", kernel, flaw).words == ["wrong"]


@pytest.mark.parametrize(
    ("kernel", "flaw", "message"),
    [
        ("barrier", 2, "divergent barrier"),
        ("gather", 1, "divergent warp operation"),
        ("grid", 2, "divergent grid barrier"),
        ("async", 3, "misaligned asynchronous copy"),
        ("reads", 1, "block (2,0,0), thread (63,0,0): illegal access at offset 1536 of a device"),
        ("reads_on_fibers", 1, "illegal access at offset 1536 of a device allocation of 1536"),
        ("writes", 1, "illegal access at offset 1536"),
        ("writes", -1, "illegal write at offset -8"),
        ("shared", 1, "illegal access at offset 512 of 512 bytes of shared memory"),
        ("shared", -1, "illegal write at offset -8 of 512 bytes of shared memory"),
        ("traps", 1, "trap"),
    ],
)
def test_errors_are_loud_and_leave_the_emulator_working(run, kernel, flaw, message):
    outcome = run("twin", kernel, flaw, 0, flaw, 0)
    assert outcome.words == ["refused", "right"] * 2
    assert outcome.stderr.count("polly emulator: error: kernel") == 2
    assert message in outcome.stderr
    assert message in outcome.reasons


def test_alignment_moves_the_fence_to_the_front(run):
    assert "access at offset -8" in run("twin", "reads", -1, emulator_align=4096).stderr
    assert "write at offset 1536" in run("twin", "writes", 1, emulator_align=4096).stderr


def test_barrier_needs_its_flag(run):
    assert "POLLY_KERNEL_SYNCHRONIZES" in run("twin", "undeclared", 0).stderr


def test_kernel_needs_a_twin(run):
    outcome = run("copy_with_ptx", "")
    assert outcome.words == ["cpu", "cpu"]
    assert "-polly-acc-emulate" in outcome.reasons
    assert outcome.stderr.count("-polly-acc-emulate") == 1


def test_memory_that_was_not_copied_in_is_nan(run):
    assert run("missing_copy").stats["regions_offloaded"] == 1


def test_host_cannot_read_device_memory(run):
    outcome = run("host_reads_device", status=None)
    assert outcome.status not in (0, 99)
    assert not outcome.stdout


def test_kernel_cannot_read_host_memory_but_may_hold_its_address(run):
    assert "ordinary host memory, through argument 0" in run("host_pointer", 1).stderr
    assert run("host_pointer", 0).words == ["right"]


def test_work_runs_only_when_waited_for(run):
    assert run("work_waits").stats["launches"] == 1


def test_missing_synchronisation_fails_the_region(run):
    assert "missing synchronisation" in run("managed", "unsynchronized", status=1).stderr


@pytest.mark.parametrize("fibers", [(), ("on fibers",)])
def test_order_is_a_seeded_shuffle(run, fibers):
    def order(seed):
        return list(map(int, run("order", 5, 3, 2, 4, 3, 2, *fibers, emulator_seed=seed).words))

    first = order(1)
    assert first == order(1) != order(2)
    assert sorted(first) == list(range(720))
    blocks = [number // 24 for number in first]
    assert blocks != sorted(blocks)
    assert first[:24] != sorted(first[:24])


@pytest.mark.parametrize(
    "shape",
    [
        (2**31, 1, 1, 1, 1, 1),
        (1, 65536, 1, 1, 1, 1),
        (1, 1, 65536, 1, 1, 1),
        (1, 1, 1, 1025, 1, 1),
        (1, 1, 1, 32, 32, 2),
        (1, 1, 1, 1, 1, 65),
        (1, 1, 1, 0, 1, 1),
    ],
)
def test_launch_limits(run, shape):
    outcome = run("order", *shape)
    assert outcome.words == ["refused"]
    assert "illegal" in outcome.stderr


def test_largest_block(run):
    assert len(run("order", 2, 1, 1, 16, 1, 64, "on fibers").words) == 2048


@pytest.mark.parametrize(
    ("variable", "value"),
    [("fail", "cuNothing"), ("fail", "cuInit:0"), ("seed", "x"), ("arch", 1000), ("align", 24)],
)
def test_bad_settings_are_errors(run, variable, value):
    outcome = run("copy", 1, status=1, **{f"emulator_{variable}": value})
    assert f"POLLY_EMULATOR_{variable.upper()}" in outcome.stderr
