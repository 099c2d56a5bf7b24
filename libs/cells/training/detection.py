"""Teaches a net to put a peak on each target cell, and none on what resembles one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    teachers_logits,
)
from mucosa.libs.cells.training.copy_paste import paste_into
from mucosa.libs.cells.training.crops import Crop, CropSampler, draw_crop
from mucosa.libs.cells.training.mining import rescore_sample, sample_peaks, strongest_false_alarms
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import MapNet, TorchNet
from mucosa.libs.nets.pytorch.task import Round, TrainingTask
from mucosa.libs.nets.spec import DenseSpec

# The shares of a batch that show targets, hard negatives, labelled look-alikes and any background.
DETECTOR_SHARES = 0.4, 0.3, 0.05, 0.25
# A verifier is only ever shown proposals, which therefore take the place of background.
VERIFIER_SHARES = 0.4, 0.27, 0.08, 0.25
HARD_NEGATIVES_PER_TARGET, HARD_NEGATIVES_PER_WINDOW = 4, 2
# Mining costs about a fifth of a round. It goes by the number of crops that the round trains on.
WINDOWS_PER_CROP, RESCORED_PER_CROP = 0.04, 0.4
FEWEST_WINDOWS = 160
HARDEST_SHARE = 0.12
# A layer with a smaller share of the targets holds only strays.
LEAST_SHARE_OF_TARGETS = 0.1


class DetectionTask(TrainingTask):
    net: MapNet
    schedule: NetConfig

    def __init__(
        self,
        net: MapNet,
        schedule: NetConfig,
        slides: Sequence[LabelledSlide],
        cell_radius_um: float,
        proposals: Sequence[Points] | None = None,
        teacher: nn.Module | None = None,
    ) -> None:
        """Given `proposals`, another net's false alarms on each slide, this trains a verifier.

        Given a `teacher` of the same scale and stride, the net also learns to score as that does.
        """
        self.net, self.schedule, self._teacher = net, schedule, teacher
        self._slides, self._radius_um, self._proposals = slides, cell_radius_um, proposals
        self._targets = CropSampler(slides, [slide.cells for slide in slides])
        self._look_alikes = CropSampler(slides, [slide.look_alikes for slide in slides])
        # Apart, or vast target-free layers would crowd out the tissue that targets lie in.
        pools = (
            CropSampler(slides, [slide.tissue_points(slide.known) for slide in slides]),
            CropSampler(slides, _tissue_beside_targets(slides)),
        )
        self._tissue = [spots for spots in pools if spots]
        proposed = CropSampler(slides, proposals) if proposals else None
        self._background = [proposed] if proposed else self._tissue
        self._hard_negatives = self._background[0]

    def losses(self, forward: nn.Module, round_: Round) -> Iterator[Tensor]:
        if round_.index:
            self._mine(round_.steps * round_.batch_size, round_.rng)
        forward.train()
        batches = load_batches(self.draw_batch, round_, self.net)
        return (self._loss(forward, *batch) for batch in batches)

    def false_alarms(self, windows: int, count: int, rng: np.random.Generator) -> list[Points]:
        """Searches a sample of the annotated tissue, and returns its `count` worst mistakes."""
        net = TorchNet(self.net, self.net.spec)
        peaks = sample_peaks(net, self._slides, self._tissue, windows, rng)
        return strongest_false_alarms(self._slides, peaks, self._radius_um, count)

    def _mine(self, crops: int, rng: np.random.Generator) -> None:
        if self._proposals:
            net = TorchNet(self.net, self.net.spec)
            count = min(round(RESCORED_PER_CROP * crops), sum(map(len, self._proposals)))
            peaks = rescore_sample(net, self._slides, self._proposals, count, rng)
            hardest = 1 + round(HARDEST_SHARE * count)
            mined = strongest_false_alarms(self._slides, peaks, self._radius_um, hardest)
        else:
            cells = sum(len(slide.cells) for slide in self._slides)
            windows = max(FEWEST_WINDOWS, round(WINDOWS_PER_CROP * crops))
            count = min(HARD_NEGATIVES_PER_TARGET * cells, HARD_NEGATIVES_PER_WINDOW * windows)
            mined = self.false_alarms(windows, count, rng)
        self._hard_negatives = CropSampler(self._slides, mined) or self._background[0]

    @property
    def draw_batch(self) -> DrawBatch:
        """Draws from the hard negatives that have been mined so far."""
        *shares, rest = VERIFIER_SHARES if self._proposals else DETECTOR_SHARES
        shares += [rest / len(self._background)] * len(self._background)
        look_alikes = self._look_alikes or self._hard_negatives
        pools = self._targets, self._hard_negatives, look_alikes, *self._background
        return _PointCrops(pools, shares, self.net.spec, self.schedule, self._radius_um)

    def _loss(self, forward: nn.Module, pixels: Tensor, heat: Tensor, known: Tensor) -> Tensor:
        pixels = augmented(pixels, self.schedule.dulled_share)
        logits = logits_of(forward, pixels)
        # Focal, so that the mass of easy background does not drown the few cells.
        errors = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
        focused = errors * (logits.sigmoid() - heat).square() * known[..., None]
        loss = focused.sum()
        if self._teacher:
            taught = teachers_logits(self._teacher, pixels).sigmoid()
            # Any classes that the teacher lacks come last.
            own = logits[..., : taught.shape[-1]]
            loss = loss + functional.binary_cross_entropy_with_logits(own, taught, reduction="sum")
        return loss / len(pixels)


@dataclass(frozen=True)
class _PointCrops:
    """Draws a batch in which each pool has its share of the crops. The last is background."""

    pools: Sequence[CropSampler]
    shares: Sequence[float]
    spec: DenseSpec
    schedule: NetConfig
    radius_um: float

    def __call__(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        turns = np.digitize((np.arange(size) + rng.random()) / size, np.cumsum(self.shares)[:-1])
        crops = [self._draw(self.pools[each], rng) for each in turns]
        heat, known = zip(*map(self._target, crops), strict=True)
        for crop, believed in zip(crops, known, strict=True):
            if rng.random() < self.schedule.pasted_share:
                believed &= paste_into(crop, self._draw(self.pools[-1], rng).pixels, rng)
        return (
            np.stack([crop.pixels for crop in crops]),
            np.array(heat, np.float32),
            np.stack(known),
        )

    def _draw(self, spots: CropSampler, rng: np.random.Generator) -> Crop:
        return draw_crop(spots, self.spec, self.schedule, 0.2, rng)

    def _target(self, crop: Crop) -> tuple[Array, Array]:
        """A bump on each cell, and where that picture is to be believed."""
        slide, radius = crop.slide, self.radius_um
        to_cells = np.stack(
            [_nearest(crop, slide.cells[slide.cell_classes == name]) for name in self.spec.classes],
            axis=-1,
        )
        # The rest of a ganglion is no lesson in what a ganglion is not.
        to_any = np.minimum(to_cells.min(-1), _nearest(crop, slide.uncertain))
        known = covers(slide.known, crop.outputs_um) | (_nearest(crop, slide.look_alikes) < radius)
        known &= to_any > 1.5 * radius
        return np.exp(-4.5 * (to_cells / radius) ** 2), known | (to_cells.min(-1) < 0.7 * radius)


def _tissue_beside_targets(slides: Sequence[LabelledSlide]) -> list[Points]:
    """Returns each slide's marked tissue, less the layers that hold hardly any targets."""
    targets: Counter[str] = Counter()
    for slide in slides:
        targets.update(
            {name: covers(area, slide.cells).sum() for name, area in slide.layers.items()}
        )
    points = []
    for slide in slides:
        kept = slide.tissue_points(slide.marked)
        for name, area in slide.layers.items():
            if targets[name] < LEAST_SHARE_OF_TARGETS * targets.total():
                kept = kept[~covers(area, kept)]
        points.append(kept)
    return points


def _nearest(crop: Crop, points: Points) -> Array:
    grid = crop.outputs_um
    middle, side = (grid[0, 0] + grid[-1, -1]) / 2, np.linalg.norm(grid[-1, -1] - grid[0, 0])
    x, y = points[np.abs(points - middle).max(1) < side].T[..., np.newaxis, np.newaxis]
    apart: Array = np.sqrt(
        ((grid[..., 0] - x) ** 2 + (grid[..., 1] - y) ** 2).min(0, initial=np.inf)
    )
    return apart
