"""Spreads independent pieces of work over the processors."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_MOST_WORKERS = 16
"""Each may need some hundreds of megabytes, and `make -j` may run several links at once."""


def in_parallel(
    work: Callable[..., _Result], arguments: Sequence[tuple[Any, ...]]
) -> list[_Result]:
    """Returns the result for each tuple of arguments, or raises what the first to fail raises."""
    count = min(len(arguments), len(os.sched_getaffinity(0)), _MOST_WORKERS)
    if count <= 1:
        return [work(*each) for each in arguments]
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, initializer=_end_on_signals) as pool:
        try:
            return list(pool.map(work, *zip(*arguments, strict=True)))
        except BaseException:
            # The pool would wait for them, and its threads must outlive their pipes.
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            for each in multiprocessing.active_children():
                each.terminate()
            raise


def _end_on_signals() -> None:
    """Only the parent cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
