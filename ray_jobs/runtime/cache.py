"""Works on each slide once: a result is kept under the key of all that made it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from mucosa.libs.io.files import Location, digest
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.parallel import MapFn, serial_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.inputs import attempt
from mucosa.ray_jobs.runtime.workers.base import Workers

# A larger slide could keep one worker busy long after the others had finished.
LARGEST_WHOLE_TASK_BYTES = 500 << 20


class Cacheable(Protocol):
    @property
    def retry(self) -> bool:
        """Whether another try might read what this one could not."""

    @classmethod
    def failed(cls, problem: str) -> Self: ...

    @classmethod
    def load(cls, path: Location) -> Self: ...

    def save(self, path: Location) -> None: ...


Cached = TypeVar("Cached", bound=Cacheable)


@dataclass(frozen=True)
class CachedResult(Generic[Cached]):
    """Results wait on the disk, so that the driver's memory does not grow with the job."""

    kind: type[Cached]
    path: Location
    reused: bool

    def load(self) -> Cached:
        return self.kind.load(self.path)


@dataclass(frozen=True)
class SlideCache:
    workers: Workers
    work: Location
    fallback_mpp: float | None

    def get_or_compute(
        self,
        title: str,
        entries: Sequence[ManifestRow],
        kind: type[Cached],
        method: object,
        work: Callable[[SlideFile, MapFn], Cached],
    ) -> list[CachedResult[Cached]]:
        """`method` changes whenever the result of `work` could."""

        def do(file: SlideFile, waiting: int) -> Cached:
            # Putting a slide's parts together is an eighth of its work, and one driver cannot do
            # that for a whole cluster. So while slides are plenty, each is one task.
            plenty = self.workers.kind == "ray" and waiting >= 2 * self.workers.parallelism
            if plenty and file.path.stat().st_size <= LARGEST_WHOLE_TASK_BYTES:
                return self.workers.map(lambda whole: work(whole, serial_map), [file])[0]
            return work(file, self.workers.map)

        def lead(item: tuple[int, ManifestRow]) -> CachedResult[Cached]:
            position, entry = item
            file = attempt(entry, lambda: entry.file(self.fallback_mpp))
            path = self.work / "slides" / digest(code_digest(), method, file)
            # Work that is missing or unreadable is done again.
            with contextlib.suppress(Exception):
                if not kind.load(path).retry:
                    return CachedResult(kind, path, reused=True)
            waiting = len(entries) - position
            found = (
                file
                if isinstance(file, str)
                else attempt(entry, lambda: file.unchanged(do(file, waiting)))
            )
            (kind.failed(found) if isinstance(found, str) else found).save(path)
            return CachedResult(kind, path, reused=False)

        return self.workers.for_each(title, lead, list(enumerate(entries)))
