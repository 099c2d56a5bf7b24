"""Runs a job's tasks on a Ray cluster."""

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

# Several tasks share a GPU, so that it computes for one while another reads.
TASKS_PER_GPU = 4


class RayWorkers(Workers):
    """Submits each task as a Ray task, which Ray retries if its worker dies."""

    kind = "ray"

    def __init__(self, compute: Compute) -> None:
        super().__init__(compute, _resolve_device(compute.device))
        gpus = 1 / TASKS_PER_GPU if self.device == "cuda" else 0
        # max_calls=0 keeps a GPU worker alive, with its nets loaded.
        self._remote_function: Any = ray.remote(
            num_cpus=1, num_gpus=gpus, max_calls=0, max_retries=3
        )(run_task)

    @property
    def parallelism(self) -> int:
        """Returns how many CPUs the cluster has now, and at least one."""
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [
            self._remote_function.remote(work, item, self.compute.cpus).future() for item in items
        ]

    def _result(self, task: Future[Result]) -> Result:
        try:
            return task.result()
        except RayTaskError as error:
            raise error.cause from error


def _resolve_device(requested: str) -> str:
    if requested != "cpu" and ray.cluster_resources().get("GPU"):
        return "cuda"
    if requested == "cuda" and started_here():
        raise InputError("compute.device=cuda, but Ray finds no GPU on this machine")
    # An autoscaling cluster has no GPU until one is asked for.
    return "cuda" if requested == "cuda" else "cpu"
