"""The one fan-out: several items at a time, each spreading its parts over all the workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import ClassVar

import cv2

from mucosa.conf.schema import Compute
from mucosa.libs.parallel import Item, Result, most_cores
from mucosa.ray_jobs.runtime.console import Progress

MOST_ITEMS_AT_ONCE = 512


class Workers(ABC):
    kind: ClassVar[str]

    def __init__(self, compute: Compute, device: str) -> None:
        self.compute, self.device = compute, device
        self.progress = Progress()

    @property
    @abstractmethod
    def parallelism(self) -> int:
        """How many parts can run at once, just now."""

    @property
    def about(self) -> dict[str, object]:
        return {"kind": self.kind, "count": self.parallelism, "device": self.device}

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
        parts = self._submit(work, items)
        self.progress.watch(parts)
        return [self._result(part) for part in parts]

    def for_each(
        self,
        title: str,
        lead: Callable[[Item], Result],
        items: Sequence[Item],
        at_once: int = MOST_ITEMS_AT_ONCE,
    ) -> list[Result]:
        """Runs `lead` here for each item, in order. It hands the heavy parts to `spread`."""
        leads = ThreadPoolExecutor(MOST_ITEMS_AT_ONCE)
        started: list[Future[Result]] = []
        running: set[Future[Result]] = set()
        with self.progress.showing(title, len(items)) as advance:
            try:
                while running or len(started) < len(items):
                    # Asked anew each time, so that a job grows with its cluster.
                    room = min(at_once, self.parallelism + 2) - len(running)
                    for item in items[len(started) : len(started) + max(0, room)]:
                        started.append(leads.submit(lead, item))
                        running.add(started[-1])
                    finished, running = wait(running, 1, FIRST_COMPLETED)
                    for each in finished:
                        each.result()
                        advance()
            finally:
                leads.shutdown(wait=False, cancel_futures=True)
        return [each.result() for each in started]

    @abstractmethod
    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]: ...

    def _result(self, part: Future[Result]) -> Result:
        return part.result()


def run_task(work: Callable[[Item], Result], item: Item, cpus: int | None = None) -> Result:
    most_cores.set(cpus)
    # Parts already fill the cores.
    cv2.setNumThreads(1)
    return work(item)
