"""The fan-out's parts as Ray tasks."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import RayTaskError

from mucosa.conf.schema import Compute
from mucosa.libs.errors import InputError
from mucosa.libs.parallel import Item, Result
from mucosa.ray_jobs.runtime.cluster import started_here
from mucosa.ray_jobs.runtime.workers.base import Workers, run_task

# Several tasks share a card, so that it computes for one while another reads.
TASKS_PER_GPU = 4


class RayWorkers(Workers):
    kind = "ray"

    def __init__(self, compute: Compute) -> None:
        super().__init__(compute, _find_device(compute.device))
        gpus = 1 / TASKS_PER_GPU if self.device == "cuda" else 0
        # max_calls=0 keeps a GPU worker alive, with its nets loaded.
        self._task: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=0, max_retries=3)(
            run_task
        )

    @property
    def parallelism(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [self._task.remote(work, item, self.compute.cpus).future() for item in items]

    def _result(self, part: Future[Result]) -> Result:
        try:
            return part.result()
        except RayTaskError as error:
            raise error.cause from error


def _find_device(wanted: str) -> str:
    if wanted != "cpu" and ray.cluster_resources().get("GPU"):
        return "cuda"
    if wanted == "cuda" and started_here():
        raise InputError("compute.device=cuda, but Ray finds no GPU on this machine")
    # An autoscaling cluster has no GPU until one is asked for.
    return "cuda" if wanted == "cuda" else "cpu"
