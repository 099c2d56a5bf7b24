"""Runs a job's tasks without Ray."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from mucosa.conf.schema import Compute
from mucosa.libs.errors import InputError
from mucosa.libs.parallel import Item, Result, usable_cores
from mucosa.ray_jobs.runtime.workers.base import Workers, run_task


class ThreadWorkers(Workers):
    """Runs tasks on a pool of threads in this process."""

    kind = "threads"

    def __init__(self, compute: Compute) -> None:
        super().__init__(compute, _resolve_device(compute.device))
        self._threads = ThreadPoolExecutor(self.parallelism)

    @property
    def parallelism(self) -> int:
        """Returns `compute.cpus`, or else the number of usable cores."""
        return self.compute.cpus or usable_cores()

    def close(self) -> None:
        """Cancels the tasks that have not started, and waits for the others."""
        self._threads.shutdown(cancel_futures=True)

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [self._threads.submit(run_task, work, item, self.compute.cpus) for item in items]


def _resolve_device(requested: str) -> str:
    # Importing torch takes longer than searching a small slide.
    if requested == "cuda" or (requested == "auto" and Path("/dev/nvidiactl").exists()):
        import torch

        if torch.cuda.is_available():
            return "cuda"
    if requested == "cuda":
        raise InputError("compute.device=cuda, but torch finds no GPU on this machine")
    return "cpu"
