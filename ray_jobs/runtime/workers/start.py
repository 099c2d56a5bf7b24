"""Chooses between threads and Ray for a job, and starts them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from mucosa.conf.schema import Compute
from mucosa.libs.bundle import STARTER
from mucosa.libs.io.files import to_path
from mucosa.libs.manifest import ManifestRow
from mucosa.ray_jobs.runtime.cluster import cluster_at_hand, ray_cluster, started_here
from mucosa.ray_jobs.runtime.output import Output
from mucosa.ray_jobs.runtime.shared_storage import require_visible
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.ray_jobs.runtime.workers.threads import ThreadWorkers

StartWorkers = Callable[[Output, Sequence[ManifestRow]], contextlib.AbstractContextManager[Workers]]


@contextlib.contextmanager
def start_workers(
    output: Output, entries: Sequence[ManifestRow], *, need_ray: bool = False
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
            bundles = [to_path(each) / "model.json" for each in models if each and each != STARTER]
            require_visible([output.folder / "config.yaml", *bundles, *one_per_folder.values()])
        yield workers


@contextlib.contextmanager
def open_workers(compute: Compute, *, on_ray: bool) -> Iterator[Workers]:
    if on_ray:
        with ray_cluster(compute.cpus):
            from mucosa.ray_jobs.runtime.workers.ray_tasks import RayWorkers

            yield RayWorkers(compute)
    else:
        with contextlib.closing(ThreadWorkers(compute)) as threads:
            yield threads


def _hold_megabytes(entries: Sequence[ManifestRow], least: float) -> bool:
    total = 0
    for entry in entries:
        with contextlib.suppress(Exception):  # that slide's own fault, and reported as such
            total += entry.path.stat().st_size
        if total >= least * 1e6:
            return True
    return False
