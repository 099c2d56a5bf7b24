"""Runs a job's tasks as requests to a model's replicas."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from ray.serve.exceptions import BackPressureError

from mucosa.conf.schema import Compute
from mucosa.conf.server import Served
from mucosa.libs.parallel import Item, Result
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.serve.models import device_of, max_replicas
from mucosa.serve.replica import REQUESTS_AT_ONCE, call_with_retry


class Cancelled(BaseException):
    """Stops a job. It is not an `Exception`, which would be recorded as one slide's failure."""


class ReplicaWorkers(Workers):
    """Sends each task to a model's deployment, until `cancelled` is set."""

    kind = "serve"

    def __init__(self, handle: Any, served: Served, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(Compute(ray_from_mb=None), device_of(served))
        self.cancelled = False
        self._served = served
        self._handle = handle
        self._loop = loop
        # This many tasks make Serve start every replica, and leave room for direct predictions.
        self._slots = asyncio.Semaphore(self.parallelism * REQUESTS_AT_ONCE // 2)

    @property
    def parallelism(self) -> int:
        """Returns how many replicas the model may scale to."""
        return max_replicas(self._served)

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [
            asyncio.run_coroutine_threadsafe(self._run(work, item), self._loop) for item in items
        ]

    def _result(self, task: Future[Result]) -> Result:
        result = task.result()
        if self.cancelled:
            raise Cancelled
        return result

    async def _run(self, work: Callable[[Item], Result], item: Item) -> Any:
        async with self._slots:
            while not self.cancelled:
                try:
                    return await call_with_retry(self._handle.run, work, item)
                except BackPressureError:
                    await asyncio.sleep(1)
        return None
