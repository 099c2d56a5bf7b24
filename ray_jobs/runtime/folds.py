"""Where the folds of an mRNA cohort run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from mucosa.conf.schema import Compute
from mucosa.libs.mrna.sources import Source
from mucosa.libs.parallel import Item, Result, Spread
from mucosa.ray_jobs.runtime.cluster import cluster_at_hand
from mucosa.ray_jobs.runtime.start import open_workers

# Fewer lanes are cross-validated before Ray's workers could have made up for their start.
RAY_FROM_LANES = 1500


@contextmanager
def spread_for(source: Source, compute: Compute) -> Iterator[Spread]:
    is_large = len(source.lanes) >= RAY_FROM_LANES or compute.ray_from_mb == 0
    wants_ray = compute.ray_from_mb is not None and (is_large or cluster_at_hand())
    # scikit-learn's forests reset the process's warning filters, so threads must not fit at once.
    on_cpus = compute.model_copy(update={"device": "cpu", **({} if wants_ray else {"cpus": 1})})
    with open_workers(on_cpus, on_ray=wants_ray) as workers, threadpool_limits(1):

        def spread(work: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
            return workers.each("Fitting", lambda each: workers.spread(work, [each])[0], [*items])

        yield spread
