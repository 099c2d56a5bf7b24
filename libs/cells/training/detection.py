"""Trains a net to put a peak on each target cell, and none on what resembles one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from mucosa.libs.arrays import Array, Points
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.cells.training.batches import (
    DrawBatch,
    augmented,
    load_batches,
    logits_of,
    teacher_logits,
)
from mucosa.libs.cells.training.copy_paste import paste_into
from mucosa.libs.cells.training.crops import Crop, CropSampler, draw_crop
from mucosa.libs.cells.training.mining import rescore_sample, sample_peaks, strongest_false_alarms
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import MapNet, TorchNet
from mucosa.libs.nets.pytorch.task import Round, TrainingTask
from mucosa.libs.nets.spec import DenseSpec


class _Shares(NamedTuple):
    """Holds the share of a batch that shows each kind of crop."""

    targets: float
    hard_negatives: float
    look_alikes: float
    background: float


DETECTOR_SHARES = _Shares(targets=0.4, hard_negatives=0.3, look_alikes=0.05, background=0.25)
# A verifier is only ever shown proposals, which therefore take the place of background.
VERIFIER_SHARES = _Shares(targets=0.4, hard_negatives=0.27, look_alikes=0.08, background=0.25)
HARD_NEGATIVES_PER_TARGET = 4
HARD_NEGATIVES_PER_WINDOW = 2
# Mining costs about a fifth of a round. It goes by the number of crops that the round trains on.
WINDOWS_PER_CROP = 0.04
RESCORED_PER_CROP = 0.4
MIN_WINDOWS = 160
# This share of the rescored proposals become a verifier's hard negatives.
HARDEST_SHARE = 0.12
# A layer with a smaller share of the targets holds only strays.
MIN_SHARE_OF_TARGETS = 0.1


class DetectionTask(TrainingTask):
    """Trains a point detector on heatmaps of the labelled cells, with hard negative mining."""

    net: MapNet
    schedule: NetConfig

    def __init__(
        self,
        net: MapNet,
        schedule: NetConfig,
        slides: Sequence[LabelledSlide],
        cell_radius_um: float,
        proposals_um: Sequence[Points] | None = None,
        teacher: nn.Module | None = None,
    ) -> None:
        """Prepares to sample crops of targets, look-alikes and background from the slides.

        Given `proposals_um`, another net's false alarms on each slide, this trains a verifier.
        Given a `teacher` of the same scale and stride, the net also learns to score as that does.
        """
        self.net = net
        self.schedule = schedule
        self._teacher = teacher
        self._slides = slides
        self._radius_um = cell_radius_um
        self._proposals_um = proposals_um
        self._targets = CropSampler(slides, [slide.cells for slide in slides])
        self._look_alikes = CropSampler(slides, [slide.look_alikes for slide in slides])
        # With one sampler, vast target-free layers would crowd out the tissue that targets lie in.
        samplers = (
            CropSampler(slides, [slide.tissue_points_um(slide.known) for slide in slides]),
            CropSampler(slides, _tissue_beside_targets(slides)),
        )
        self._tissue = [sampler for sampler in samplers if sampler]
        proposed = CropSampler(slides, proposals_um) if proposals_um else None
        self._background = [proposed] if proposed else self._tissue
        self._hard_negatives = self._background[0]

    def losses(self, forward: nn.Module, training_round: Round) -> Iterator[Tensor]:
        """Yields the loss of each step. Each later round begins by mining hard negatives."""
        if training_round.index:
            self._mine(training_round.steps * training_round.batch_size, training_round.rng)
        forward.train()
        batches = load_batches(self.draw_batch, training_round, self.net)
        return (self._loss(forward, *batch) for batch in batches)

    def false_alarms(self, windows: int, count: int, rng: np.random.Generator) -> list[Points]:
        """Searches `windows` samples of annotated tissue for the `count` strongest false alarms.

        Returns each slide's points, in microns.
        """
        net = TorchNet(self.net, self.net.spec)
        peaks = sample_peaks(net, self._slides, self._tissue, windows, rng)
        return strongest_false_alarms(self._slides, peaks, self._radius_um, count)

    def _mine(self, crops: int, rng: np.random.Generator) -> None:
        if self._proposals_um:
            net = TorchNet(self.net, self.net.spec)
            count = min(round(RESCORED_PER_CROP * crops), sum(map(len, self._proposals_um)))
            peaks = rescore_sample(net, self._slides, self._proposals_um, count, rng)
            hardest = 1 + round(HARDEST_SHARE * count)
            mined_um = strongest_false_alarms(self._slides, peaks, self._radius_um, hardest)
        else:
            cells = sum(len(slide.cells) for slide in self._slides)
            windows = max(MIN_WINDOWS, round(WINDOWS_PER_CROP * crops))
            count = min(HARD_NEGATIVES_PER_TARGET * cells, HARD_NEGATIVES_PER_WINDOW * windows)
            mined_um = self.false_alarms(windows, count, rng)
        self._hard_negatives = CropSampler(self._slides, mined_um) or self._background[0]

    @property
    def draw_batch(self) -> DrawBatch:
        """Returns a function that draws batches, with the hard negatives mined so far."""
        *shares, background_share = VERIFIER_SHARES if self._proposals_um else DETECTOR_SHARES
        shares += [background_share / len(self._background)] * len(self._background)
        look_alikes = self._look_alikes or self._hard_negatives
        samplers = self._targets, self._hard_negatives, look_alikes, *self._background
        return _PointCrops(samplers, shares, self.net.spec, self.schedule, self._radius_um)

    def _loss(self, forward: nn.Module, pixels: Tensor, heatmaps: Tensor, known: Tensor) -> Tensor:
        pixels = augmented(pixels, self.schedule.dulled_share)
        logits = logits_of(forward, pixels)
        # The loss is focal, so that the mass of easy background does not outweigh the few cells.
        errors = functional.binary_cross_entropy_with_logits(logits, heatmaps, reduction="none")
        focal = errors * (logits.sigmoid() - heatmaps).square() * known[..., None]
        loss = focal.sum()
        if self._teacher:
            soft_targets = teacher_logits(self._teacher, pixels).sigmoid()
            # Any classes that the teacher lacks come last.
            own = logits[..., : soft_targets.shape[-1]]
            loss = loss + functional.binary_cross_entropy_with_logits(
                own, soft_targets, reduction="sum"
            )
        return loss / len(pixels)


@dataclass(frozen=True)
class _PointCrops:
    """Draws a batch in which each sampler has its share of the crops. The last is background."""

    samplers: Sequence[CropSampler]
    shares: Sequence[float]
    spec: DenseSpec
    schedule: NetConfig
    radius_um: float

    def __call__(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        positions = (np.arange(size) + rng.random()) / size
        chosen = np.digitize(positions, np.cumsum(self.shares)[:-1])
        crops = [self._draw(self.samplers[index], rng) for index in chosen]
        heatmaps, known = zip(*map(self._target, crops), strict=True)
        for crop, crop_known in zip(crops, known, strict=True):
            if rng.random() < self.schedule.pasted_share:
                crop_known &= paste_into(crop, self._draw(self.samplers[-1], rng).pixels, rng)
        return (
            np.stack([crop.pixels for crop in crops]),
            np.array(heatmaps, np.float32),
            np.stack(known),
        )

    def _draw(self, sampler: CropSampler, rng: np.random.Generator) -> Crop:
        return draw_crop(sampler, self.spec, self.schedule, jitter=0.2, rng=rng)

    def _target(self, crop: Crop) -> tuple[Array, Array]:
        """Returns a heatmap with a Gaussian on each cell, and a mask of where the loss counts."""
        slide = crop.slide
        radius_um = self.radius_um
        to_cells_um = np.stack(
            [_nearest(crop, slide.cells[slide.cell_classes == name]) for name in self.spec.classes],
            axis=-1,
        )
        # A ring around each labelled cell is left out of the loss, so that the rest of a ganglion
        # is not learned as background.
        to_any_um = np.minimum(to_cells_um.min(-1), _nearest(crop, slide.uncertain))
        known = covers(slide.known, crop.outputs_um) | (
            _nearest(crop, slide.look_alikes) < radius_um
        )
        known &= to_any_um > 1.5 * radius_um
        known |= to_cells_um.min(-1) < 0.7 * radius_um
        return np.exp(-4.5 * (to_cells_um / radius_um) ** 2), known


def _tissue_beside_targets(slides: Sequence[LabelledSlide]) -> list[Points]:
    """Returns each slide's marked tissue, less the layers that hold hardly any targets."""
    targets: Counter[str] = Counter()
    for slide in slides:
        targets.update(
            {name: covers(area, slide.cells).sum() for name, area in slide.layers.items()}
        )
    points_um = []
    for slide in slides:
        kept_um = slide.tissue_points_um(slide.marked)
        for name, area in slide.layers.items():
            if targets[name] < MIN_SHARE_OF_TARGETS * targets.total():
                kept_um = kept_um[~covers(area, kept_um)]
        points_um.append(kept_um)
    return points_um


def _nearest(crop: Crop, points_um: Points) -> Array:
    """Returns the distance from each of the crop's outputs to the nearest of the points.

    Points far outside the crop are ignored.
    """
    grid_um = crop.outputs_um
    middle_um = (grid_um[0, 0] + grid_um[-1, -1]) / 2
    diagonal_um = np.linalg.norm(grid_um[-1, -1] - grid_um[0, 0])
    nearby_um = points_um[np.abs(points_um - middle_um).max(1) < diagonal_um]
    x, y = nearby_um.T[..., np.newaxis, np.newaxis]
    squared = (grid_um[..., 0] - x) ** 2 + (grid_um[..., 1] - y) ** 2
    distance_um: Array = np.sqrt(squared.min(0, initial=np.inf))
    return distance_um
