"""The one fan-out: several items at a time, each spreading its parts over all the workers."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

import cv2

from mucosa.conf.schema import Compute
from mucosa.libs.bundle import STARTER
from mucosa.libs.errors import InputError
from mucosa.libs.files import locate
from mucosa.libs.manifest import Entry
from mucosa.libs.parallel import Item, Result
from mucosa.ray_jobs.runtime.cluster import cluster_at_hand, ray_cluster, started_here
from mucosa.ray_jobs.runtime.console import Progress
from mucosa.ray_jobs.runtime.output import Output
from mucosa.ray_jobs.runtime.reach import require_visible

MOST_ITEMS_AT_ONCE = 512


class Workers:
    """Threads of this process."""

    kind = "threads"

    def __init__(self, compute: Compute) -> None:
        self.compute = compute
        self.progress = Progress()
        self.device = self._find_device() if compute.device != "cpu" else "cpu"
        self._threads = ThreadPoolExecutor(self.width)

    @property
    def width(self) -> int:
        """How many parts can run at once, just now."""
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return self.compute.cpus or len(usable) or os.cpu_count() or 1

    @property
    def about(self) -> dict[str, object]:
        return {"kind": self.kind, "count": self.width, "device": self.device}

    def spread(self, work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
        parts = self._submit(work, items)
        self.progress.watch(parts)
        return [self._result(part) for part in parts]

    def each(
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
                    room = min(at_once, self.width + 2) - len(running)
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

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _submit(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Future[Result]]:
        return [self._threads.submit(run_part, work, item) for item in items]

    def _result(self, part: Future[Result]) -> Result:
        return part.result()

    def _find_device(self) -> str:
        # Importing torch takes longer than searching a small slide.
        if self.compute.device == "cuda" or Path("/dev/nvidiactl").exists():
            import torch

            if torch.cuda.is_available():
                return "cuda"
        if self.compute.device == "cuda":
            raise InputError("compute.device=cuda, but torch finds no GPU on this machine")
        return "cpu"


StartWorkers = Callable[[Output, Sequence[Entry]], contextlib.AbstractContextManager[Workers]]


def run_part(work: Callable[[Item], Result], item: Item) -> Result:
    # Parts already fill the cores.
    cv2.setNumThreads(1)
    return work(item)


@contextlib.contextmanager
def start_workers(
    output: Output, entries: Sequence[Entry], *, need_ray: bool = False
) -> Iterator[Workers]:
    """For a job on slides."""
    config, least_mb = output.config, output.config.compute.ray_from_mb
    # On Ray, a file that crashes its reader takes only a worker with it.
    wants_ray = least_mb is not None and (
        cluster_at_hand() or output.crashed or _hold_megabytes(entries, least_mb)
    )
    with open_workers(config.compute, on_ray=need_ray or wants_ray) as workers:
        if workers.kind == "ray" and not started_here():
            one_per_folder = {entry.path.parent: entry.path for entry in entries}
            models = (getattr(config, key, None) for key in ("model", "before"))
            bundles = [locate(each) / "model.json" for each in models if each and each != STARTER]
            require_visible([output.folder / "config.yaml", *bundles, *one_per_folder.values()])
        yield workers


@contextlib.contextmanager
def open_workers(compute: Compute, *, on_ray: bool) -> Iterator[Workers]:
    if on_ray:
        with ray_cluster(compute.cpus):
            from mucosa.ray_jobs.runtime.ray_workers import RayWorkers

            with contextlib.closing(RayWorkers(compute)) as workers:
                yield workers
    else:
        with contextlib.closing(Workers(compute)) as threads:
            yield threads


def _hold_megabytes(entries: Sequence[Entry], least: float) -> bool:
    total = 0
    for entry in entries:
        with contextlib.suppress(Exception):  # that slide's own fault, and reported as such
            total += entry.path.stat().st_size
        if total >= least * 1e6:
            return True
    return False
