"""Searches slides on the workers, once: each result is kept under the key of what made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.files import digest
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import Model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.verdicts import Verdicts, check
from mucosa.libs.manifest import Entry
from mucosa.libs.version import VERSION
from mucosa.ray_jobs.runtime.fan_out import Workers
from mucosa.ray_jobs.runtime.inputs import attempt


@dataclass(frozen=True)
class Searched:
    """Findings wait on the disk, so that the driver's memory does not grow with the job."""

    path: Path
    reused: bool

    def load(self) -> Findings:
        return Findings.load(self.path)


@dataclass(frozen=True)
class Searcher:
    workers: Workers
    work: Path
    fallback_mpp: float | None

    def search(
        self, entries: Sequence[Entry], model: Model, settings: SearchSettings
    ) -> list[Searched]:
        method = digest(VERSION, model.identity, model.device, sorted(settings.without))

        def lead(entry: Entry) -> Searched:
            file = attempt(entry, lambda: entry.file(self.fallback_mpp))
            path = self.work / "slides" / f"{digest(method, file)}.parquet"
            kept = attempt(entry, lambda: Findings.load(path))
            if not isinstance(kept, str) and not kept.survey.retry:
                return Searched(path, reused=True)
            found = (
                file
                if isinstance(file, str)
                else attempt(
                    entry, lambda: search_slide(file, model, settings, self.workers.spread)
                )
            )
            (Findings.failed(found) if isinstance(found, str) else found).save(path)
            return Searched(path, reused=False)

        return self.workers.each("Searching slides", lead, entries)

    def check(
        self, slides: Sequence[LabelledSlide], model: Model, settings: SearchSettings
    ) -> list[Verdicts]:
        searched = self.search([slide.entry for slide in slides], model, settings)
        return [check(slide, each.load()) for slide, each in zip(slides, searched, strict=True)]
