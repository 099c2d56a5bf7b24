"""Finds eosinophils on slides, on the workers."""

from collections.abc import Sequence

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.eos.detection import Detections, detect
from mucosa.libs.eos.evaluation import Pair
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


def detect_slides(
    cache: SlideCache, entries: Sequence[ManifestEntry], model: EosModel
) -> list[CachedResult[Detections]]:
    """Returns the detections of each slide, and computes those that are not cached."""
    model = model.on(cache.workers.device)
    return cache.get_or_compute(
        "Finding eosinophils",
        entries,
        Detections,
        (model.identity, model.device),
        lambda file, spread: detect(file, model, spread),
    )


def detect_labelled(
    cache: SlideCache, slides: Sequence[LabelledSlide], model: EosModel
) -> list[Pair]:
    """Returns each labelled slide with the eosinophils that are found on it."""
    results = detect_slides(cache, [slide.entry for slide in slides], model)
    return [(slide, cached.load()) for slide, cached in zip(slides, results, strict=True)]
