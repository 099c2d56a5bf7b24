"""Teaches a net the layers of a tissue."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
import torch
from torch import Tensor, nn
from torch.nn import functional

from mucosa.libs.arrays import Array
from mucosa.libs.cells.crops import Crop, Spots, augmented_logits, draw_crop
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.lesson import Lesson, Round
from mucosa.libs.nets.schedule import Schedule

UNLABELLED = -1


class LayerLesson(Lesson):
    net: DenseNet
    schedule: Schedule

    def __init__(self, net: DenseNet, schedule: Schedule, slides: Sequence[LabelledSlide]) -> None:
        self.net, self.schedule = net, schedule
        nowhere = shapely.Polygon()
        by_layer = (
            Spots(
                slides, [slide.tissue_points(slide.layers.get(name, nowhere)) for slide in slides]
            )
            for name in net.spec.classes
        )
        self._pools = [spots for spots in by_layer if spots]

    def losses(self, forward: nn.Module, turn: Round) -> Iterator[Tensor]:
        forward.train()
        return (self._loss(forward, turn.batch_size, turn.rng) for _ in range(turn.steps))

    def _loss(self, forward: nn.Module, batch_size: int, rng: np.random.Generator) -> Tensor:
        crops = [
            draw_crop(self._pools[pool], self.net.spec, self.schedule.crop_px, 0.4, rng)
            for pool in rng.integers(len(self._pools), size=batch_size)
        ]
        targets = np.stack([self._target(crop) for crop in crops])
        for crop, target in zip(crops, targets, strict=True):
            if rng.random() < 0.4:
                self._cut_away(crop, target, rng)
        logits = augmented_logits(forward, crops, self.schedule.dulled_share)
        labels = torch.from_numpy(targets).to(logits.device)
        total = functional.cross_entropy(
            logits.flatten(0, 2),
            labels.flatten(),
            ignore_index=UNLABELLED,
            label_smoothing=0.02,
            reduction="sum",
        )
        return total / (labels != UNLABELLED).sum().clamp(min=1)

    def _target(self, crop: Crop) -> Array:
        target = np.full(crop.outputs_um.shape[:2], UNLABELLED)
        for name, area in crop.slide.layers.items():
            target[covers(area, crop.outputs_um)] = self.net.spec.classes.index(name)
        return target

    def _cut_away(self, crop: Crop, target: Array, rng: np.random.Generator) -> None:
        """A biopsy's submucosa ends at glass. Uncut, a net learns that whatever does is serosa."""
        rows, columns = np.indices(target.shape) - len(target) / 2
        angle = rng.uniform(0, 2 * np.pi)
        gone = rows * np.cos(angle) + columns * np.sin(angle) > rng.uniform(0, 0.4) * len(target)
        target[gone] = UNLABELLED
        stride = self.net.spec.stride_px
        crop.pixels[gone.repeat(stride, 0).repeat(stride, 1)] = rng.integers(236, 256)
