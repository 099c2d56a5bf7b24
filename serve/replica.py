"""Defines a replica that batches the calls of its nets, and a way to call replicas with retries."""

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
MAX_TRIES = 4
NetCall = tuple[Net[Any], Rgb]


def _batch_size(calls: list[NetCall]) -> int:
    """Returns the size of a batch, where a net's `batch_px` pixels count as `FULL_BATCH`."""
    shares = (pixels.size / 3 / net.batch_px for net, pixels in calls)
    return sum(math.ceil(FULL_BATCH * min(1, share)) for share in shares)


def run_together(calls: list[NetCall]) -> list[Array]:
    """Returns each call's output, from one forward pass for each net and image size."""
    groups = defaultdict(list)
    for index, (net, pixels) in enumerate(calls):
        groups[net, pixels.shape[1:]].append(index)
    results: dict[int, Array] = {}
    for (net, _), indices in groups.items():
        batches = [calls[index][1] for index in indices]
        ends = np.cumsum([len(batch) for batch in batches[:-1]], dtype=int)
        results.update(zip(indices, np.split(net(np.concatenate(batches)), ends), strict=True))
    return [results[index] for index in range(len(calls))]


class _BatchedNet:
    """Stands in for a net, and sends each call to the replica's batch queue."""

    def __init__(self, net: Net[Any], submit: Callable[[NetCall], Array]) -> None:
        self.spec = net.spec
        self.batch_px = net.batch_px
        self._net = net
        self._submit = submit

    def __call__(self, pixels: Rgb) -> Array:
        return self._submit((self._net, pixels))


class NetReplica:
    """Holds a model, runs requests on threads, and batches their calls of the model's nets."""

    async def __init__(self, model: Bundle[Any, Any]) -> None:  # type: ignore[misc]
        self.model: Any = model
        self.about = ModelIdentity(**model.about)
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor()
        self._inference = ThreadPoolExecutor(1)
        wrap_every_net(lambda net: _BatchedNet(net, self._submit))

    async def run(self, work: Callable[[Item], Result], item: Item) -> Result:
        """Runs `work` on a thread. It may be one task of a job, or a whole request."""
        return await self._loop.run_in_executor(self._threads, run_task, work, item)

    def _submit(self, call: NetCall) -> Array:
        return asyncio.run_coroutine_threadsafe(self._infer(call), self._loop).result()

    # There is no batching delay: each batch holds the calls that queued during the previous one.
    @serve.batch(max_batch_size=FULL_BATCH, batch_wait_timeout_s=0, batch_size_fn=_batch_size)
    async def _infer(self, calls: list[NetCall]) -> list[Array]:
        return await self._loop.run_in_executor(self._inference, run_together, calls)


async def call_with_retry(method: Any, *arguments: object) -> Any:
    """Calls a method of a deployment's handle, and tries again if the replica dies.

    No model keeps state, so a retry is safe. An error that the method itself raises is not retried,
    and is raised here without Ray's wrapper.
    """
    try:
        for _ in range(MAX_TRIES - 1):
            with contextlib.suppress(RayActorError):
                return await method.remote(*arguments)
        return await method.remote(*arguments)
    except RayTaskError as error:
        raise error.cause from None
