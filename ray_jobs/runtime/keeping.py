"""Works on each slide once: a result is kept under the key of all that made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from mucosa.libs.files import Location, digest
from mucosa.libs.manifest import Entry
from mucosa.libs.slides import SlideFile
from mucosa.libs.version import VERSION
from mucosa.ray_jobs.runtime.fan_out import Workers
from mucosa.ray_jobs.runtime.inputs import attempt


class Keepable(Protocol):
    @property
    def retry(self) -> bool:
        """Whether another try might read what this one could not."""

    @classmethod
    def failed(cls, problem: str) -> Self: ...

    @classmethod
    def load(cls, path: Location) -> Self: ...

    def save(self, path: Location) -> None: ...


Outcome = TypeVar("Outcome", bound=Keepable)


@dataclass(frozen=True)
class Kept(Generic[Outcome]):
    """Results wait on the disk, so that the driver's memory does not grow with the job."""

    kind: type[Outcome]
    path: Location
    reused: bool

    def load(self) -> Outcome:
        return self.kind.load(self.path)


@dataclass(frozen=True)
class Keeper:
    workers: Workers
    work: Location
    fallback_mpp: float | None

    def once_each(
        self,
        title: str,
        entries: Sequence[Entry],
        kind: type[Outcome],
        method: object,
        work: Callable[[SlideFile], Outcome],
    ) -> list[Kept[Outcome]]:
        """`method` changes whenever the result of `work` could."""

        def lead(entry: Entry) -> Kept[Outcome]:
            file = attempt(entry, lambda: entry.file(self.fallback_mpp))
            path = self.work / "slides" / digest(VERSION, method, file)
            kept = attempt(entry, lambda: kind.load(path))
            if not isinstance(kept, str) and not kept.retry:
                return Kept(kind, path, reused=True)
            found = file if isinstance(file, str) else attempt(entry, lambda: work(file))
            (kind.failed(found) if isinstance(found, str) else found).save(path)
            return Kept(kind, path, reused=False)

        return self.workers.each(title, lead, entries)
