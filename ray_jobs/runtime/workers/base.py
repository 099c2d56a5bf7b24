"""Defines how a job runs in parallel: several items at a time, each split into tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import ClassVar

import cv2

from mucosa.conf.schema import Compute
from mucosa.libs.parallel import Item, Result, max_cores
from mucosa.ray_jobs.runtime.console import Progress

MAX_ITEMS_AT_ONCE = 512


class Workers(ABC):
    """Runs a job's tasks. Subclasses send them to threads, to Ray or to a server's replicas."""

    kind: ClassVar[str]

    def __init__(self, compute: Compute, device: str) -> None:
        self.compute = compute
        self.device = device
        self.progress = Progress()

    @property
    @abstractmethod
    def parallelism(self) -> int:
        """Returns how many tasks can run at once just now."""

    @property
    def about(self) -> dict[str, object]:
        """Returns the workers' kind, count and device, for a job's summary."""
        return {"kind": self.kind, "count": self.parallelism, "device": self.device}

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
        """Runs `work` on each item as a task, and returns the results in order."""
        tasks = self._submit(work, items)
        self.progress.watch(tasks)
        return [self._result(task) for task in tasks]

    def for_each(
        self,
        title: str,
        per_item: Callable[[Item], Result],
        items: Sequence[Item],
        at_once: int = MAX_ITEMS_AT_ONCE,
    ) -> list[Result]:
        """Calls `per_item` for several items at a time, and returns the results in order.

        `per_item` runs on a thread of this process, and should hand its heavy work to `map`. The
        progress is shown under `title`.
        """
        threads = ThreadPoolExecutor(MAX_ITEMS_AT_ONCE)
        started: list[Future[Result]] = []
        running: set[Future[Result]] = set()
        with self.progress.showing(title, len(items)) as advance:
            try:
                while running or len(started) < len(items):
                    # The parallelism is read on each pass, so that a job grows with its cluster.
                    free_slots = min(at_once, self.parallelism + 2) - len(running)
                    for item in items[len(started) : len(started) + max(0, free_slots)]:
                        started.append(threads.submit(per_item, item))
                        running.add(started[-1])
                    finished, running = wait(running, 1, FIRST_COMPLETED)
                    for future in finished:
                        future.result()
                        advance()
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
        return [future.result() for future in started]

    @abstractmethod
    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]: ...

    def _result(self, task: Future[Result]) -> Result:
        return task.result()


def run_task(work: Callable[[Item], Result], item: Item, cpus: int | None = None) -> Result:
    """Runs one task inside a worker, with at most `cpus` cores for the library's own threads."""
    max_cores.set(cpus)
    # The tasks already fill the cores, so OpenCV needs no threads of its own.
    cv2.setNumThreads(1)
    return work(item)
