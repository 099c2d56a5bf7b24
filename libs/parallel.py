"""Provides the map functions by which a caller decides where a library function's work runs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# This holds a user's cap on the cores, in the threads that run a job's tasks.
max_cores: ContextVar[int | None] = ContextVar("most_cores", default=None)


class MapFn(Protocol):
    """Applies a picklable function to each item, anywhere, and gives the results in order."""

    def __call__(self, work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
        """Returns `work(item)` for each item."""


def serial_map(work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
    """Applies `work` to each item in this thread, and returns the results in order."""
    return [work(item) for item in items]


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
    """Applies `work` to the items on a thread for each core, and returns the results in order."""
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(work, items))


def usable_cores() -> int:
    """Returns the user's cap on the cores if one is set, else the number open to this process."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return max_cores.get() or len(allowed) or os.cpu_count() or 1


def prefetch(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `work(item)` for each item, making the next result while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        previous = None
        for item in items:
            current = thread.submit(work, item)
            if previous:
                yield previous.result()
            previous = current
        if previous:
            yield previous.result()
