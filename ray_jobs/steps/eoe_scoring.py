"""Scores the patches of many images on the workers, and caches the results."""

from collections.abc import Sequence

from mucosa.libs.eoe.scoring import PatchScorer, PatchScores, score_image
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


def score_images(
    cache: SlideCache, entries: Sequence[ManifestEntry], scorer: PatchScorer
) -> list[CachedResult[PatchScores]]:
    """Returns each image's patch scores, in order, and computes only those not yet cached."""
    return cache.get_or_compute(
        "Reading images",
        entries,
        PatchScores,
        scorer.identity,
        lambda file, spread: score_image(file, scorer, spread),
    )
