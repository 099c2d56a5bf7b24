"""Chooses where the fits of an mRNA cohort run."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import joblib

from mucosa.conf.schema import Compute
from mucosa.libs.mrna.sources import Source
from mucosa.libs.parallel import Item, MapFn, Result, usable_cores
from mucosa.ray_jobs.runtime.cluster import cluster_available
from mucosa.ray_jobs.runtime.console import Progress
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.ray_jobs.runtime.workers.start import open_workers

# With fewer lanes than this, starting Ray's workers takes more time than they save.
RAY_FROM_LANES = 1500
TITLE = "Fitting"


@contextmanager
def open_map_fn(source: Source, compute: Compute) -> Iterator[MapFn]:
    """Yields a map function that runs fits in parallel, on Ray or in local processes."""
    is_large = len(source.lanes) >= RAY_FROM_LANES or compute.ray_from_mb == 0
    if compute.ray_from_mb is not None and (is_large or cluster_available()):
        with open_workers(compute.model_copy(update={"device": "cpu"}), on_ray=True) as workers:
            yield functools.partial(_map_on_ray, workers)
    else:
        yield functools.partial(_map_in_processes, compute.cpus or usable_cores())


def _map_on_ray(
    workers: Workers, work: Callable[[Item], Result], items: Iterable[Item], /
) -> list[Result]:
    return workers.for_each(TITLE, lambda item: workers.map(work, [item])[0], list(items))


def _map_in_processes(
    cores: int, work: Callable[[Item], Result], items: Iterable[Item], /
) -> list[Result]:
    """Maps a function over the items in local processes, and shows the progress.

    Threads will not do: a scikit-learn forest resets the whole process's warning filters.
    """
    calls = [joblib.delayed(work)(item) for item in items]
    results = []
    with Progress().showing(TITLE, len(calls)) as advance:
        for result in joblib.Parallel(cores, return_as="generator", max_nbytes=None)(calls):
            results.append(result)
            advance()
    return results
