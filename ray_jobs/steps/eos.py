"""Finds eosinophils on slides, on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.eos.detection import Detections, detect
from mucosa.libs.eos.evaluation import Pair
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import ManifestRow
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache


@dataclass(frozen=True)
class Detector(SlideCache):
    def detect(
        self, entries: Sequence[ManifestRow], model: EosModel
    ) -> list[CachedResult[Detections]]:
        model = model.on(self.workers.device)
        return self.get_or_compute(
            "Finding eosinophils",
            entries,
            Detections,
            (model.identity, model.device),
            lambda file, spread: detect(file, model, spread),
        )

    def beside_labels(self, slides: Sequence[LabelledSlide], model: EosModel) -> list[Pair]:
        found = self.detect([slide.entry for slide in slides], model)
        return [(slide, each.load()) for slide, each in zip(slides, found, strict=True)]
