"""Slices, streams, events and gates."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpujit
from gpujit import _runtime
from support import command, compile_c, offload

SCALE = "void scale(int n, double *x) { for (int i = 0; i < n; i++) x[i] *= 2; }"


def pinned(values):
    result = gpujit.pinned_empty(len(values), np.asarray(values).dtype)
    result.array[:] = values
    return result


def test_round_trip_through_slices(device):
    source, target = np.arange(100_000.0), np.zeros((10, 10_000))
    on_device = gpujit.device_empty(100_000)
    _runtime.reset_stats()
    with gpujit.Stream() as stream:
        stream.copy(on_device, gpujit.register(source).read_only())
        stream.copy(gpujit.register(target)[5:-5], on_device[10:])
        stream.copy(on_device[:0], on_device[7:7])
    assert target.ravel().tolist() == [0] * 5 + source[10:].tolist() + [0] * 5
    assert (gpujit.stats()["bytes_to_device"], gpujit.stats()["bytes_to_host"]) == (
        800_000,
        799_920,
    )


def test_copies_are_checked(device):
    host, on_device = gpujit.pinned_empty(8), gpujit.device_empty(8)
    frozen = np.zeros(8)
    frozen.flags.writeable = False
    mistakes = [
        (on_device, gpujit.pinned_empty(8, "int64"), TypeError, "int64"),
        (on_device, gpujit.pinned_empty(8, ">f8"), TypeError, "cannot copy"),
        (on_device, np.zeros(8), TypeError, "gpujit.register"),
        (on_device, host[1:], ValueError, "7 elements to 8"),
        (host.read_only()[:], on_device, ValueError, "read-only"),
        (gpujit.register(frozen), on_device, ValueError, "read-only"),
        (on_device[:4], on_device[3:7], ValueError, "overlap"),
    ]
    with gpujit.Stream() as stream:
        for destination, source, error, words in mistakes:
            with pytest.raises(error, match=words):
                stream.copy(destination, source)
    assert not host.read_only().array.flags.writeable


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: gpujit.device_empty(-1), ValueError),
        (lambda: gpujit.device_empty(1 << 62), MemoryError),
        (lambda: gpujit.device_empty(1, object), TypeError),
        (lambda: gpujit.device_empty(1, device=99), gpujit.DeviceError),
        (lambda: gpujit.device_empty(1).array, TypeError),
        (lambda: gpujit.device_empty(4)[::2], ValueError),
        (lambda: gpujit.register(np.zeros(8)[::2]), ValueError),
        (lambda: [gpujit.register(each) for each in [np.zeros(8)] * 2], gpujit.DeviceError),
        (lambda: gpujit.configure_pools(smallest_block=128), ValueError),
        (lambda: gpujit.configure_pools(largest_block=1000), ValueError),
    ],
)
def test_mistakes_raise(device, mistake, error):
    with pytest.raises(error):
        mistake()


def test_queued_work_keeps_its_memory(device):
    source, target = np.arange(1000.0), pinned(np.zeros(1000))
    alive, before = weakref.ref(source), gpujit.pool_status()["blocks"]
    with gpujit.Stream() as stream, gpujit.Gate() as gate:
        stream.wait(gate)
        on_device = gpujit.device_empty(1000)
        address = on_device.address
        stream.copy(on_device, gpujit.register(source))
        stream.copy(target, on_device)
        del source, on_device
        gc.collect()
        assert alive() is not None
        assert gpujit.device_empty(1000).address != address
    assert alive() is None
    assert gpujit.pool_status()["blocks"] == before
    assert target.array.tolist() == list(range(1000))


def test_a_kernel_waits_for_another_threads_signal(device):
    library = gpujit.load(offload(compile_c(SCALE), managed_memory=True))
    host, on_device = pinned(np.zeros(64)), gpujit.device_empty(64)
    _runtime.reset_stats()
    with gpujit.Stream() as stream, gpujit.Gate() as gate:
        stream.wait(gate)
        stream.copy(on_device, host)
        stream.call(library.scale, 64, on_device.address)
        stream.copy(host, on_device)
        finished = stream.record()
        assert not finished.done()
        assert gpujit.stats()["launches"] == 0

        def produce():
            host.array[:] = 21
            gate.signal()

        threading.Thread(target=produce).start()
        finished.synchronize()
        assert finished.done()
    assert host.array.tolist() == [42] * 64
    assert gpujit.stats()["launches"] == 1


def test_an_event_carries_a_gate_to_another_stream(device):
    source, middle, target = pinned([0]), gpujit.device_empty(1, int), pinned([0])
    gate = gpujit.Gate()
    with gpujit.Stream() as first, gpujit.Stream() as second:
        first.wait(gate)
        first.copy(middle, source)
        event = first.record()
        second.wait(event)
        second.copy(target, middle)
        finished = second.record()
        gpujit.Stream().record(event).synchronize()  # which does not move the wait above
    assert not finished.done()
    source.array[0] = 5
    gate.close()
    finished.synchronize()
    assert target.array[0] == 5


def test_waiting_for_an_unrecorded_event_points_to_the_gate(device):
    with gpujit.Stream() as stream, gpujit.Event() as event:
        for wait in (lambda: stream.wait(event), event.synchronize, event.done):
            with pytest.raises(ValueError, match=r"not been recorded.*gpujit\.Gate"):
                wait()
    with pytest.raises(gpujit.Error, match="the stream is closed"):
        stream.record()


def test_a_closed_gate_holds_up_nothing_else(device):
    with gpujit.Stream() as stream, gpujit.Gate() as gate:
        stream.wait(gate)
        stream.copy(gpujit.device_empty(4), pinned(np.zeros(4)))
        x = np.ones(64)
        with gpujit.load(offload(compile_c(SCALE))) as library:
            library.scale(64, x)
        gpujit.trim_pools()
    assert x.tolist() == [2] * 64


def test_a_gate_that_is_never_signalled_does_not_hang_the_exit(device):
    program = (
        "import gpujit; stream, gate = gpujit.Stream(), gpujit.Gate(); stream.wait(gate);"
        "stream.call(print, 'ran'); print('queued')"
    )
    assert command("python", "-c", program).stdout == "queued\n"


def test_a_calls_exception_comes_from_synchronize(device):
    stream, ran = gpujit.Stream(), []
    stream.call(ran.append, 1)
    stream.call(int, "x")
    stream.call(ran.append, 2)
    with pytest.raises(ValueError, match="'x'"):
        stream.close()
    assert ran == [1]
    assert stream.closed


def test_many_threads(device):
    def work(number):
        host, on_device = pinned([number] * 100), gpujit.device_empty(100, int)
        with gpujit.Stream() as stream:
            for _ in range(50):
                stream.copy(on_device, host)
                stream.copy(host[1:], on_device[:-1])
        return set(host.array)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16))) == [{number} for number in range(16)]


def test_without_a_device(monkeypatch):
    _runtime.select_device("cpu")
    with pytest.raises(gpujit.DeviceError, match="the selected device is cpu"):
        gpujit.Stream()
