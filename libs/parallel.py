"""How library functions let their caller decide where work runs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# A user's cap on the cores, in the threads that do a job's parts.
most_cores: ContextVar[int | None] = ContextVar("most_cores", default=None)


class MapFn(Protocol):
    """Applies a picklable function to each item, anywhere, and gives the results in order."""

    def __call__(
        self, work: Callable[[Item], Result], items: Iterable[Item], /
    ) -> list[Result]: ...


def serial_map(work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
    return [work(item) for item in items]


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(work, items))


def usable_cores() -> int:
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return most_cores.get() or len(allowed) or os.cpu_count() or 1


def prefetch(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but the next result is made while the caller uses this one."""
    with ThreadPoolExecutor(1) as thread:
        ready = None
        for item in items:
            coming = thread.submit(work, item)
            if ready:
                yield ready.result()
            ready = coming
        if ready:
            yield ready.result()
