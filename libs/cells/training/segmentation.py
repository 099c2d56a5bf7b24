"""Trains a net to segment a tissue's layers."""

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
from mucosa.libs.cells.training.batches import augmented, load_batches, logits_of, teacher_logits
from mucosa.libs.cells.training.crops import Crop, CropSampler, draw_crop
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import MapNet
from mucosa.libs.nets.pytorch.task import Round, TrainingTask
from mucosa.libs.nets.spec import DenseSpec

# These two targets are not layers. They index the last rows of the table of accepted classes.
GLASS = -2
UNLABELLED = -1
LABEL_SMOOTHING = 0.02
# This share of the crops has a side replaced by glass.
CUT_SHARE = 0.4


class SegmentationTask(TrainingTask):
    """Trains a layer segmenter on the outlines of annotated slides."""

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
        """Prepares to sample crops of each layer from the slides.

        `includes` names, for a layer, another that its outlines may hold. With `keep_unlabelled`,
        tissue outside the outlines keeps the classes that the net gives it now, so that the net
        does not forget the layers that nobody outlined.
        """
        self.net = net
        self.schedule = schedule
        self._teacher = copy.deepcopy(net) if keep_unlabelled else None
        names = net.spec.classes
        # A row says which classes count as right for one target.
        self._accepted = np.eye(len(names) + 2, len(names), dtype=bool)
        self._accepted[GLASS:] = True
        for outer, inner in (includes or {}).items():
            if outer in names and inner in names:
                self._accepted[names.index(outer), names.index(inner)] = True
        points_by_layer = [
            [slide.tissue_points_um(slide.layers.get(name, shapely.Polygon())) for slide in slides]
            for name in names
        ]
        if keep_unlabelled:
            points_by_layer.append(
                [slide.tissue.centres()[slide.tissue.values] for slide in slides]
            )
        samplers = [CropSampler(slides, points_um) for points_um in points_by_layer]
        self._samplers = [sampler for sampler in samplers if sampler]

    def losses(self, forward: nn.Module, training_round: Round) -> Iterator[Tensor]:
        """Yields the cross-entropy of each step, over the pixels that have a target."""
        forward.train()
        draw = functools.partial(_draw_batch, self._samplers, self.net.spec, self.schedule)
        return (
            self._loss(forward, *batch) for batch in load_batches(draw, training_round, self.net)
        )

    def _loss(self, forward: nn.Module, pixels: Tensor, labels: Tensor) -> Tensor:
        logits = logits_of(forward, augmented(pixels, self.schedule.dulled_share))
        log_probabilities = logits.log_softmax(-1)
        accepted = torch.from_numpy(self._accepted).to(labels.device)[labels]
        log_likelihood = log_probabilities.masked_fill(~accepted, -torch.inf).logsumexp(-1)
        errors = -log_likelihood.lerp(log_probabilities.mean(-1), LABEL_SMOOTHING)
        counted = labels >= 0
        if self._teacher:
            soft_targets = teacher_logits(self._teacher, pixels).softmax(-1)
            errors = errors.where(counted, -(soft_targets * log_probabilities).sum(-1))
            counted = labels != GLASS
        return (errors * counted).sum() / counted.sum().clamp(min=1)


def _draw_batch(
    samplers: Sequence[CropSampler],
    spec: DenseSpec,
    schedule: NetConfig,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    # The layers take turns, so that even a small batch shows most of them.
    chosen = np.resize(rng.permutation(len(samplers)), size).tolist()
    crops = [draw_crop(samplers[index], spec, schedule, jitter=0.4, rng=rng) for index in chosen]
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
    """Replaces one side of the crop with glass, in place.

    A biopsy's submucosa ends at glass. Without this, a net learns that any tissue which ends at
    glass is serosa.
    """
    rows, columns = np.indices(target.shape) - len(target) / 2
    angle = rng.uniform(0, 2 * np.pi)
    is_cut = rows * np.cos(angle) + columns * np.sin(angle) > rng.uniform(0, 0.4) * len(target)
    target[is_cut] = GLASS
    cut_pixels = is_cut.view(np.uint8).repeat(stride_px, 0).repeat(stride_px, 1)
    cv2.copyTo(np.full_like(crop.pixels, rng.integers(236, 256)), cut_pixels, crop.pixels)
