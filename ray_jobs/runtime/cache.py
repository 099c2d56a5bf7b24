"""Caches each slide's result under a hash of the code, the method and the file."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from mucosa.libs.io.files import Location, digest
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.parallel import MapFn, serial_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.inputs import attempt
from mucosa.ray_jobs.runtime.workers.base import Workers

# A larger slide could keep one worker busy long after the others had finished.
MAX_SINGLE_TASK_BYTES = 500 << 20


class Cacheable(Protocol):
    """Describes a per-slide result that `SlideCache` can store."""

    @property
    def retry(self) -> bool:
        """Returns whether another try might read what this one could not."""

    @classmethod
    def failed(cls, problem: str) -> Self:
        """Returns the result for a slide that could not be processed."""

    @classmethod
    def load(cls, path: Location) -> Self:
        """Reads a result that `save` wrote."""

    def save(self, path: Location) -> None:
        """Writes the result to one file."""


Cached = TypeVar("Cached", bound=Cacheable)


@dataclass(frozen=True)
class CachedResult(Generic[Cached]):
    """Points to a stored result, so that the driver's memory does not grow with the job."""

    kind: type[Cached]
    path: Location
    reused: bool

    def load(self) -> Cached:
        """Reads the result from the cache."""
        return self.kind.load(self.path)


@dataclass(frozen=True)
class SlideCache:
    """Processes slides on the workers, and keeps their results under the `work` folder."""

    workers: Workers
    work: Location
    fallback_mpp: float | None

    def get_or_compute(
        self,
        title: str,
        entries: Sequence[ManifestEntry],
        kind: type[Cached],
        method: object,
        work: Callable[[SlideFile, MapFn], Cached],
    ) -> list[CachedResult[Cached]]:
        """Returns each slide's result, and calls `work` for those that are not cached.

        `method` is part of the cache key, so it must change whenever the result of `work` could. A
        slide that fails gets a result from `kind.failed`.
        """

        def compute(file: SlideFile, slides_left: int) -> Cached:
            # Merging the results of a slide's tasks is an eighth of its work, which one driver
            # cannot do for a whole cluster. So while many slides are left, each is a single task.
            many_left = self.workers.kind == "ray" and slides_left >= 2 * self.workers.parallelism
            if many_left and file.path.stat().st_size <= MAX_SINGLE_TASK_BYTES:
                return self.workers.map(lambda whole: work(whole, serial_map), [file])[0]
            return work(file, self.workers.map)

        def per_item(item: tuple[int, ManifestEntry]) -> CachedResult[Cached]:
            position, entry = item
            file = attempt(entry, lambda: entry.file(self.fallback_mpp))
            path = self.work / "slides" / digest(code_digest(), method, file)
            # A result that is missing or unreadable is computed again.
            with contextlib.suppress(Exception):
                if not kind.load(path).retry:
                    return CachedResult(kind, path, reused=True)
            slides_left = len(entries) - position
            outcome = (
                file
                if isinstance(file, str)
                else attempt(entry, lambda: file.require_unchanged(compute(file, slides_left)))
            )
            result = kind.failed(outcome) if isinstance(outcome, str) else outcome
            result.save(path)
            return CachedResult(kind, path, reused=False)

        return self.workers.for_each(title, per_item, list(enumerate(entries)))
