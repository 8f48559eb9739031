"""The buddy allocator. On the emulator it is in use only once its block sizes have been set."""

import gc
import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpujit
from gpujit import _runtime

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _empty_pools(monkeypatch):
    monkeypatch.setenv("POLLY_EMULATOR_ALIGN", "256")  # as CUDA's
    gc.collect()
    gpujit.trim_pools()
    yield
    gpujit.configure_pools()
    gpujit.trim_pools()
    monkeypatch.undo()
    _runtime.select_device("emulator")


def take(size, **keywords):
    return gpujit.device_empty(size, "uint8", **keywords)


SIZES = st.integers(0, 17).flatmap(lambda order: st.integers(1, 1 << order))
STEPS = st.lists(st.tuples(SIZES, st.none() | st.integers(0, 99)), max_size=60)


@settings(deadline=None, max_examples=60, suppress_health_check=list(HealthCheck), database=None)
@given(smallest=st.sampled_from([256, 1024]), steps=STEPS)
def test_blocks_never_overlap_and_all_merge_back(device, smallest, steps):
    largest, live = 1 << 16, []
    gpujit.configure_pools(smallest_block=smallest, largest_block=largest)
    for size, victim in steps:
        if victim is not None and live:
            del live[victim % len(live)]
        live.append(take(size))
        spans = sorted((each.address, each.address + len(each)) for each in live)
        assert all(start % 256 == 0 for start, _ in spans)
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
        sizes = [len(each) for each in live]
        rounded = [n if n > largest else max(smallest, 1 << (n - 1).bit_length()) for n in sizes]
        status = gpujit.pool_status()
        assert (status["blocks"], status["used_bytes"]) == (len(live), sum(rounded))
    live.clear()
    status = gpujit.pool_status()
    # Only a chunk that is one free block again can be given back.
    assert gpujit.trim_pools() == status["reserved_bytes"] == status["chunks"] * largest
    assert not any(gpujit.pool_status().values())


def test_a_freed_block_is_reused_and_a_large_one_is_not_kept(device):
    gpujit.configure_pools(largest_block=MIB)
    addresses = {take(size).address for size in (1000, 600, 1024)}
    assert len(addresses) == 1
    assert len(take(MIB + 1)) == MIB + 1
    assert gpujit.pool_status()["reserved_bytes"] == MIB


@pytest.fixture
def two_small_devices(monkeypatch):
    monkeypatch.setenv("POLLY_EMULATOR_DEVICES", "2")
    monkeypatch.setenv("POLLY_EMULATOR_MEMORY", "4")
    _runtime.select_device("emulator")
    gpujit.configure_pools(largest_block=2 * MIB)


def test_idle_memory_goes_back_under_pressure(two_small_devices):
    take(2 * MIB)
    assert gpujit.pool_status()["reserved_bytes"] == 2 * MIB
    large = take(3 * MIB)
    assert gpujit.pool_status()["reserved_bytes"] == len(large)
    assert len(take(MIB - 1000)) > 0  # no chunk fits any more, but the request itself does


def test_another_devices_memory_when_allowed(two_small_devices):
    first = take(3 * MIB, any_device=True)
    with pytest.raises(MemoryError, match="OUT_OF_MEMORY"):
        take(3 * MIB)
    second = take(3 * MIB, any_device=True)
    assert (first.device, second.device) == (0, 1)
    assert gpujit.pool_status(device=1)["used_bytes"] == 3 * MIB
    with pytest.raises(MemoryError):
        take(3 * MIB, any_device=True)
