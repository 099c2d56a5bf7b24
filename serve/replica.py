"""A replica that holds nets. Requests run on threads, and their calls of a net are batched."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ray import serve
from ray.exceptions import RayActorError, RayTaskError

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.bundle import Bundle, wrap_every_net
from mucosa.libs.nets.spec import Net
from mucosa.libs.parallel import Item, Result
from mucosa.ray_jobs.runtime.workers.base import run_task
from mucosa.serve.schemas import ModelIdentity

REQUESTS_AT_ONCE = 4
FULL_BATCH = 64
NetCall = tuple[Net[Any], Rgb]


def _fullness(calls: list[NetCall]) -> int:
    shares = (pixels.size / 3 / net.batch_px for net, pixels in calls)
    return sum(math.ceil(FULL_BATCH * min(1, share)) for share in shares)


def run_together(calls: list[NetCall]) -> list[Array]:
    """One pass for each net and size of picture."""
    alike, results = defaultdict(list), dict[int, Array]()
    for index, (net, pixels) in enumerate(calls):
        alike[net, pixels.shape[1:]].append(index)
    for (net, _), indices in alike.items():
        batches = [calls[index][1] for index in indices]
        ends = np.cumsum([len(each) for each in batches[:-1]], dtype=int)
        results.update(zip(indices, np.split(net(np.concatenate(batches)), ends), strict=True))
    return [results[index] for index in range(len(calls))]


class _Queued:
    def __init__(self, net: Net[Any], submit: Callable[[NetCall], Array]) -> None:
        self.spec, self.batch_px, self._net, self._submit = net.spec, net.batch_px, net, submit

    def __call__(self, pixels: Rgb) -> Array:
        return self._submit((self._net, pixels))


class NetReplica:
    async def __init__(self, model: Bundle[Any, Any]) -> None:  # type: ignore[misc]
        self.model: Any = model
        self.about = ModelIdentity(**model.about)
        self._loop = asyncio.get_running_loop()
        self._threads, self._inference = ThreadPoolExecutor(), ThreadPoolExecutor(1)
        wrap_every_net(lambda net: _Queued(net, self._submit))

    async def run(self, work: Callable[[Item], Result], item: Item) -> Result:
        """A part of a job, or a whole request."""
        return await self._loop.run_in_executor(self._threads, run_task, work, item)

    def _submit(self, call: NetCall) -> Array:
        return asyncio.run_coroutine_threadsafe(self._infer(call), self._loop).result()

    # Nothing waits for company: a batch is what arrived while the last one ran.
    @serve.batch(max_batch_size=FULL_BATCH, batch_wait_timeout_s=0, batch_size_fn=_fullness)
    async def _infer(self, calls: list[NetCall]) -> list[Array]:
        return await self._loop.run_in_executor(self._inference, run_together, calls)


TRIES = 4


async def call_with_retry(method: Any, *arguments: object) -> Any:
    """`method` is a handle's. No model keeps state, so asking again is safe."""
    try:
        for _ in range(TRIES - 1):
            with contextlib.suppress(RayActorError):
                return await method.remote(*arguments)
        return await method.remote(*arguments)
    except RayTaskError as error:
        raise error.cause from None
