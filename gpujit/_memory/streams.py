"""Streams, and the events and gates that they wait for."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Self

from .. import _abi
from .._errors import Error
from .slices import Slice


class _Closable:
    def __init__(self, kind: str, *arguments: object) -> None:
        handle = ctypes.c_void_p()
        _abi.call(f"create{kind}", handle, *arguments)
        self.__handle: _abi.Owned | None = _abi.Owned(handle.value, f"close{kind}")

    @property
    def _handle(self) -> _abi.Owned:
        if (handle := self.__handle) is None:
            raise Error(f"the {type(self).__name__.lower()} is closed")
        return handle

    @property
    def closed(self) -> bool:
        return self.__handle is None

    def close(self) -> None:
        self.__handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Gate(_Closable):
    """Holds back the streams that wait for it until it is signalled, closed or collected."""

    def __init__(self) -> None:
        super().__init__("Gate")
        self._is_open = False

    def signal(self) -> None:
        """Opens the gate for good. Any thread may call this."""
        handle, self._is_open = self._handle, True
        _abi.function("signalGate")(handle)

    def close(self) -> None:
        self._is_open = True
        super().close()


class Event(_Closable):
    """A place in a stream, once `Stream.record` has put it there."""

    def __init__(self) -> None:
        super().__init__("Event")
        self._gates: weakref.WeakSet[Gate] = weakref.WeakSet()

    def synchronize(self) -> None:
        """Waits until the stream has got that far."""
        _abi.call("synchronizeEvent", self._handle)

    def done(self) -> bool:
        answer = ctypes.c_int()
        _abi.call("queryEvent", self._handle, answer)
        return bool(answer)


class _Calls:
    """Runs a stream's calls in order, on a thread that exists while there are any."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._waiting: deque[tuple[Event, Callable[[], object], Gate]] = deque()
        self._lock = threading.Lock()

    def add(self, turn: Event, call: Callable[[], object], finished: Gate) -> None:
        with self._lock:
            self._waiting.append((turn, call, finished))
            if len(self._waiting) == 1:
                # A daemon, or a gate that is never signalled would keep the process from ending.
                threading.Thread(target=self._serve, name="gpujit stream", daemon=True).start()

    def _serve(self) -> None:
        while True:
            turn, call, finished = self._waiting[0]
            try:
                turn.synchronize()
                if self.error is None:
                    call()
            except BaseException as error:
                self.error = self.error or error
            with self._lock:
                self._waiting.popleft()
                is_last = not self._waiting
            del turn, call
            finished.close()
            if is_last:
                return


class Stream(_Closable):
    """A queue of work that runs in order, while the thread that queued it goes on."""

    def __init__(self, *, device: int | None = None) -> None:
        super().__init__("Stream", _abi.device_number(device))
        self._calls = _Calls()
        self._gates: weakref.WeakSet[Gate] = weakref.WeakSet()  # those that may hold it back
        self._lock = threading.RLock()

    def copy(self, destination: Slice, source: Slice) -> None:
        """Queues a copy between slices of the same type and length."""
        for each in (destination, source):
            if not isinstance(each, Slice):
                name = type(each).__name__
                raise TypeError(f"expected a Slice, not {name}; gpujit.register makes one")
        if destination.dtype != source.dtype:
            raise TypeError(f"cannot copy {source.dtype} elements to {destination.dtype}")
        with self._lock:
            _abi.call("queueCopy", self._handle, destination._native, source._native)

    def call(self, function: Callable[..., object], /, *arguments: object) -> None:
        """Queues a call, such as one of an offloaded function. It runs on another thread.

        What it raises, `synchronize` raises, and the stream's later calls are left out.
        """
        finished = Gate()
        with self._lock:
            turn = self.record()
            _abi.call("queueWaitForGate", self._handle, finished._handle)
            self._calls.add(turn, lambda: function(*arguments), finished)

    def record(self, event: Event | None = None) -> Event:
        """Puts the event, or a new one, behind the work queued so far."""
        event = Event() if event is None else event
        if not isinstance(event, Event):
            raise TypeError(f"expected an Event, not {type(event).__name__}")
        with self._lock:
            _abi.call("recordEvent", self._handle, event._handle)
            event._gates = weakref.WeakSet(gate for gate in self._gates if not gate._is_open)
        return event

    def wait(self, obstacle: Event | Gate) -> None:
        """Makes later work wait for a recorded event, or for a gate's signal."""
        with self._lock:
            if isinstance(obstacle, Gate):
                _abi.call("queueWaitForGate", self._handle, obstacle._handle)
                self._gates.add(obstacle)
            elif isinstance(obstacle, Event):
                _abi.call("queueWaitForEvent", self._handle, obstacle._handle)
                self._gates |= obstacle._gates
            else:
                raise TypeError(f"expected an Event or a Gate, not {type(obstacle).__name__}")

    def synchronize(self) -> None:
        """Waits for the work queued so far, and raises the first failure."""
        _abi.call("synchronizeStream", self._handle)
        if self._calls.error:
            raise self._calls.error

    def close(self) -> None:
        """Synchronizes, unless work is behind a gate: that runs when the gate opens."""
        with self._lock:
            can_finish = not self.closed and all(gate._is_open for gate in self._gates)
        try:
            if can_finish:
                self.synchronize()
        finally:
            super().close()
