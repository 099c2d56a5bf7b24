"""Finds eosinophils on slides, on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.eos.detection import Detections, detect
from mucosa.libs.eos.evaluation import Pair
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import Entry
from mucosa.ray_jobs.runtime.keeping import Keeper, Kept


@dataclass(frozen=True)
class Detector(Keeper):
    def detect(self, entries: Sequence[Entry], model: EosModel) -> list[Kept[Detections]]:
        model = model.on(self.workers.device)
        return self.once_each(
            "Finding eosinophils",
            entries,
            Detections,
            (model.identity, model.device),
            lambda file, spread: detect(file, model, spread),
        )

    def beside_labels(self, slides: Sequence[LabelledSlide], model: EosModel) -> list[Pair]:
        found = self.detect([slide.entry for slide in slides], model)
        return [(slide, each.load()) for slide, each in zip(slides, found, strict=True)]
