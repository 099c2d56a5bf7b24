"""Searches slides for ganglion cells on the workers."""

from collections.abc import Sequence

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.evaluation.matches import SlideMatches, match_candidates
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


def search_slides(
    cache: SlideCache, entries: Sequence[ManifestEntry], model: HcaModel, settings: SearchSettings
) -> list[CachedResult[Findings]]:
    """Returns each slide's findings, and searches those slides that the cache does not have."""
    model = model.on(cache.workers.device)
    return cache.get_or_compute(
        "Searching slides",
        entries,
        Findings,
        (model.identity, model.device, sorted(settings.without)),
        lambda file, spread: search_slide(file, model, settings, spread),
    )


def search_labelled(
    cache: SlideCache, slides: Sequence[LabelledSlide], model: HcaModel, settings: SearchSettings
) -> list[SlideMatches]:
    """Searches labelled slides, and matches their candidates to the labels."""
    searched = search_slides(cache, [slide.entry for slide in slides], model, settings)
    return [
        match_candidates(slide, cached.load())
        for slide, cached in zip(slides, searched, strict=True)
    ]
