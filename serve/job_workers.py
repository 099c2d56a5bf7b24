"""The fan-out's parts as requests to a model's replicas."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from ray.serve.exceptions import BackPressureError

from mucosa.conf.schema import Compute
from mucosa.conf.server import Served
from mucosa.libs.parallel import Item, Result
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.serve.models import device_of, most_replicas
from mucosa.serve.replica import REQUESTS_AT_ONCE, call_with_retry


class Cancelled(BaseException):
    """No `Exception`, or it would be recorded as one slide's failure."""


class ReplicaWorkers(Workers):
    kind = "serve"

    def __init__(self, handle: Any, served: Served, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(Compute(ray_from_mb=None), device_of(served))
        self._served, self.cancelled = served, False
        self._handle, self._loop = handle, loop
        # Enough to call up every replica, and to leave room for requests that want an answer now.
        self._room = asyncio.Semaphore(self.parallelism * REQUESTS_AT_ONCE // 2)

    @property
    def parallelism(self) -> int:
        return most_replicas(self._served)

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [
            asyncio.run_coroutine_threadsafe(self._run(work, each), self._loop) for each in items
        ]

    def _result(self, part: Future[Result]) -> Result:
        result = part.result()
        if self.cancelled:
            raise Cancelled
        return result

    async def _run(self, work: Callable[[Item], Result], item: Item) -> Any:
        async with self._room:
            while not self.cancelled:
                try:
                    return await call_with_retry(self._handle.run, work, item)
                except BackPressureError:
                    await asyncio.sleep(1)
        return None
