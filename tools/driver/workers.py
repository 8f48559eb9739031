"""Spreads independent pieces of work over the processors."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_MOST_WORKERS = 16
"""Each may need some hundreds of megabytes, and `make -j` may run several links at once."""

_pieces: list[Callable[[], Any]] = []
"""A worker finds all the work here. A pool can hang on a failure if arguments fill its pipe."""


def in_parallel(
    work: Callable[..., _Result], arguments: Sequence[tuple[Any, ...]]
) -> list[_Result]:
    """Returns the result for each tuple of arguments, or raises what the first to fail raises."""
    pieces: list[Callable[[], Any]] = [partial(work, *each) for each in arguments]
    count = min(len(pieces), len(os.sched_getaffinity(0)), _MOST_WORKERS)
    if count <= 1:
        return [each() for each in pieces]
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, context, initializer=_start, initargs=(pieces,))
    # If a worker crashes, the pool writes to a pipe without readers before it says so.
    on_closed_pipe = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    try:
        results = list(pool.map(_run, range(len(pieces))))
        pool.shutdown()
    except Exception:
        pool.shutdown(cancel_futures=True)
        raise
    except BaseException:  # a signal, of which this process is about to die
        for each in multiprocessing.active_children():
            each.terminate()
        raise
    finally:
        signal.signal(signal.SIGPIPE, on_closed_pipe)
    return results


def _start(pieces: list[Callable[[], Any]]) -> None:
    """Signals end a worker at once, since only its parent has anything to clean up."""
    _pieces[:] = pieces
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def _run(number: int) -> Any:
    return _pieces[number]()
