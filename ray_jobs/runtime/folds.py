"""Where the folds of an mRNA cohort run."""

from collections.abc import Iterator
from contextlib import contextmanager

from mucosa.conf.schema import Compute
from mucosa.libs.mrna.sources import Source
from mucosa.libs.parallel import Spread
from mucosa.ray_jobs.runtime.fan_out import start_workers

# Fewer lanes are cross-validated before Ray's workers could have made up for their start.
RAY_FROM_LANES = 1500


@contextmanager
def spread_for(source: Source, compute: Compute) -> Iterator[Spread]:
    is_large = len(source.lanes) >= RAY_FROM_LANES and compute.ray_from_mb is not None
    on_cpus = compute.model_copy(update={"device": "cpu"})
    with start_workers(on_cpus, (), need_ray=is_large) as workers:
        yield workers.spread
