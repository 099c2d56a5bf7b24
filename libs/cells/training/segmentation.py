"""Teaches a net the layers of a tissue."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np
import shapely
import torch
from torch import Tensor, nn

from mucosa.libs.arrays import Array
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.cells.training.batches import augmented, load_batches, logits_of, teachers_logits
from mucosa.libs.cells.training.crops import Crop, CropSampler, draw_crop
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import MapNet
from mucosa.libs.nets.pytorch.task import Round, TrainingTask
from mucosa.libs.nets.spec import DenseSpec

# Targets that are no layer. They index the last rows of the table of accepted classes.
GLASS, UNLABELLED = -2, -1
LABEL_SMOOTHING = 0.02
# This share of the crops has a side replaced by glass.
CUT_SHARE = 0.4


class SegmentationTask(TrainingTask):
    net: MapNet
    schedule: NetConfig

    def __init__(
        self,
        net: MapNet,
        schedule: NetConfig,
        slides: Sequence[LabelledSlide],
        *,
        includes: Mapping[str, str] | None = None,
        keep_unlabelled: bool = False,
    ) -> None:
        """`includes` names, for a layer, another that its outlines may hold.

        With `keep_unlabelled`, tissue outside the outlines keeps the classes that the net gives it
        now, so that the net does not forget the layers that nobody outlined.
        """
        self.net, self.schedule = net, schedule
        self._teacher = copy.deepcopy(net) if keep_unlabelled else None
        names, nowhere = net.spec.classes, shapely.Polygon()
        self._accepted = np.eye(len(names) + 2, len(names), dtype=bool)
        self._accepted[GLASS:] = True
        for outer, inner in (includes or {}).items():
            if outer in names and inner in names:
                self._accepted[names.index(outer), names.index(inner)] = True
        pools = [
            [slide.tissue_points(slide.layers.get(name, nowhere)) for slide in slides]
            for name in names
        ]
        if keep_unlabelled:
            pools.append([slide.tissue.centres()[slide.tissue.values] for slide in slides])
        self._pools = [spots for points in pools if (spots := CropSampler(slides, points))]

    def losses(self, forward: nn.Module, round_: Round) -> Iterator[Tensor]:
        forward.train()
        draw = functools.partial(_draw_batch, self._pools, self.net.spec, self.schedule)
        return (self._loss(forward, *batch) for batch in load_batches(draw, round_, self.net))

    def _loss(self, forward: nn.Module, pixels: Tensor, labels: Tensor) -> Tensor:
        probabilities = logits_of(
            forward, augmented(pixels, self.schedule.dulled_share)
        ).log_softmax(-1)
        accepted = torch.from_numpy(self._accepted).to(labels.device)[labels]
        right = probabilities.masked_fill(~accepted, -torch.inf).logsumexp(-1)
        errors, counted = -right.lerp(probabilities.mean(-1), LABEL_SMOOTHING), labels >= 0
        if self._teacher:
            before = teachers_logits(self._teacher, pixels)
            errors = errors.where(counted, -(before.softmax(-1) * probabilities).sum(-1))
            counted = labels != GLASS
        return (errors * counted).sum() / counted.sum().clamp(min=1)


def _draw_batch(
    pools: Sequence[CropSampler],
    spec: DenseSpec,
    schedule: NetConfig,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    # The layers take turns, so that even a small batch shows most of them.
    turns = np.resize(rng.permutation(len(pools)), size).tolist()
    crops = [draw_crop(pools[index], spec, schedule, 0.4, rng) for index in turns]
    targets = np.stack([_target(crop, spec.classes) for crop in crops])
    for crop, target in zip(crops, targets, strict=True):
        if rng.random() < CUT_SHARE:
            _cut_away(crop, target, spec.stride_px, rng)
    return np.stack([crop.pixels for crop in crops]), targets


def _target(crop: Crop, classes: tuple[str, ...]) -> Array:
    target = np.where(crop.slide.tissue.at(crop.outputs_um), UNLABELLED, GLASS)
    for name, area in crop.slide.layers.items():
        target[covers(area, crop.outputs_um)] = classes.index(name)
    return target


def _cut_away(crop: Crop, target: Array, stride_px: int, rng: np.random.Generator) -> None:
    """A biopsy's submucosa ends at glass. Uncut, a net learns that whatever does is serosa."""
    rows, columns = np.indices(target.shape) - len(target) / 2
    angle = rng.uniform(0, 2 * np.pi)
    gone = rows * np.cos(angle) + columns * np.sin(angle) > rng.uniform(0, 0.4) * len(target)
    target[gone] = GLASS
    in_pixels = gone.view(np.uint8).repeat(stride_px, 0).repeat(stride_px, 1)
    cv2.copyTo(np.full_like(crop.pixels, rng.integers(236, 256)), in_pixels, crop.pixels)
