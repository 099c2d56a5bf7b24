"""Searches slides for ganglion cells on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import Model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.verdicts import Verdicts, check
from mucosa.libs.manifest import Entry
from mucosa.ray_jobs.runtime.keeping import Keeper, Kept


@dataclass(frozen=True)
class Searcher(Keeper):
    def search(
        self, entries: Sequence[Entry], model: Model, settings: SearchSettings
    ) -> list[Kept[Findings]]:
        return self.once_each(
            "Searching slides",
            entries,
            Findings,
            (model.identity, model.device, sorted(settings.without)),
            lambda file, spread: search_slide(file, model, settings, spread),
        )

    def check(
        self, slides: Sequence[LabelledSlide], model: Model, settings: SearchSettings
    ) -> list[Verdicts]:
        searched = self.search([slide.entry for slide in slides], model, settings)
        return [check(slide, each.load()) for slide, each in zip(slides, searched, strict=True)]
