"""Chooses between threads and Ray for a job, and starts them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from mucosa.conf.schema import Compute
from mucosa.libs.bundle import STARTER
from mucosa.libs.io.files import to_path
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.cluster import cluster_available, ray_cluster, started_here
from mucosa.ray_jobs.runtime.output import Output
from mucosa.ray_jobs.runtime.shared_storage import require_visible
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.ray_jobs.runtime.workers.threads import ThreadWorkers

StartWorkers = Callable[
    [Output, Sequence[ManifestEntry]], contextlib.AbstractContextManager[Workers]
]


@contextlib.contextmanager
def start_workers(
    output: Output, entries: Sequence[ManifestEntry], *, need_ray: bool = False
) -> Iterator[Workers]:
    """Yields the workers for a job on slides: Ray if it is needed or worthwhile, else threads.

    On a cluster, it first checks that every node sees the output folder, the models and the slides.
    """
    config = output.config
    ray_from_mb = config.compute.ray_from_mb
    # On Ray, a file that crashes its reader takes only a worker with it.
    wants_ray = ray_from_mb is not None and (
        cluster_available() or output.crashed or _total_size_reaches(entries, ray_from_mb)
    )
    with open_workers(config.compute, on_ray=need_ray or wants_ray) as workers:
        if workers.kind == "ray" and not started_here():
            one_per_folder = {entry.path.parent: entry.path for entry in entries}
            models = (getattr(config, key, None) for key in ("model", "before"))
            bundles = [
                to_path(model) / "model.json" for model in models if model and model != STARTER
            ]
            require_visible([output.folder / "config.yaml", *bundles, *one_per_folder.values()])
        yield workers


@contextlib.contextmanager
def open_workers(compute: Compute, *, on_ray: bool) -> Iterator[Workers]:
    """Yields Ray or thread workers, and afterwards stops whatever it started."""
    if on_ray:
        with ray_cluster(compute.cpus):
            from mucosa.ray_jobs.runtime.workers.ray_tasks import RayWorkers

            yield RayWorkers(compute)
    else:
        with contextlib.closing(ThreadWorkers(compute)) as threads:
            yield threads


def _total_size_reaches(entries: Sequence[ManifestEntry], megabytes: float) -> bool:
    total_bytes = 0
    for entry in entries:
        # A slide that cannot be reached is reported later, as that slide's failure.
        with contextlib.suppress(Exception):
            total_bytes += entry.path.stat().st_size
        if total_bytes >= megabytes * 1e6:
            return True
    return False
