"""Reads images with a classifier, or with another examiner, on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.eoe.scoring import PatchScorer, PatchScores, score_image
from mucosa.libs.manifest import ManifestRow
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


@dataclass(frozen=True)
class Reader(SlideCache):
    def read(
        self, entries: Sequence[ManifestRow], scorer: PatchScorer
    ) -> list[CachedResult[PatchScores]]:
        return self.get_or_compute(
            "Reading images",
            entries,
            PatchScores,
            scorer.identity,
            lambda file, spread: score_image(file, scorer, spread),
        )
