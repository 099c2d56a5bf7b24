"""Searches slides for ganglion cells on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.evaluation.matches import SlideMatches, match_candidates
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.manifest import ManifestRow
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


@dataclass(frozen=True)
class Searcher(SlideCache):
    def search(
        self, entries: Sequence[ManifestRow], model: HcaModel, settings: SearchSettings
    ) -> list[CachedResult[Findings]]:
        return self.get_or_compute(
            "Searching slides",
            entries,
            Findings,
            (model.identity, model.device, sorted(settings.without)),
            lambda file, spread: search_slide(file, model, settings, spread),
        )

    def match_candidates(
        self, slides: Sequence[LabelledSlide], model: HcaModel, settings: SearchSettings
    ) -> list[SlideMatches]:
        searched = self.search([slide.entry for slide in slides], model, settings)
        return [
            match_candidates(slide, each.load())
            for slide, each in zip(slides, searched, strict=True)
        ]
