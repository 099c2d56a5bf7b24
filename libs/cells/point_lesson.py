"""Teaches a net to put a peak on each target cell, and none on what resembles one."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mucosa.libs.arrays import Array, Points
from mucosa.libs.cells.crops import Crop, Spots, augmented_logits, draw_crop
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.cells.peaks import WINDOW_PX, find_peaks
from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.lesson import Lesson, Round
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.run_torch import TorchNet
from mucosa.libs.nets.schedule import Schedule
from mucosa.libs.slides import Box

TARGET_SHARE, DECOY_SHARE = 0.4, 0.35
MINED_WINDOWS = 160
DECOYS_PER_TARGET = 4
MINING_HALO_PX = 16


class PointLesson(Lesson):
    net: DenseNet
    schedule: Schedule

    def __init__(
        self,
        net: DenseNet,
        schedule: Schedule,
        slides: Sequence[LabelledSlide],
        cell_radius_um: float,
        decoys: Sequence[Points] | None = None,
    ) -> None:
        """Given no `decoys` (hard negatives, for each slide), the net mines its own."""
        self.net, self.schedule = net, schedule
        self._slides, self._radius_um = slides, cell_radius_um
        self._targets = Spots(slides, [slide.cells for slide in slides])
        self._background = Spots(slides, [slide.tissue_points(slide.known) for slide in slides])
        self._mines = decoys is None
        self._decoys = Spots(slides, decoys) if decoys else self._background

    def losses(self, forward: nn.Module, turn: Round) -> Iterator[Tensor]:
        if turn.index and self._mines:
            self._mine(turn.rng)
        forward.train()
        return (self._loss(forward, turn.batch_size, turn.rng) for _ in range(turn.steps))

    def _mine(self, rng: np.random.Generator) -> None:
        """Searches a sample of the annotated tissue, and keeps the best false alarms as decoys."""
        net, spec = TorchNet(self.net, self.net.spec), self.net.spec
        windows: dict[int, set[Box]] = {id(slide): set() for slide in self._slides}
        for slide, spot in (self._background.draw(rng) for _ in range(MINED_WINDOWS)):
            x, y = (spot / spec.mpp).astype(int).tolist()
            windows[id(slide)].update(Box(x, y, 1, 1).cells(WINDOW_PX // 2, WINDOW_PX // 2))
        peaks = []
        for slide in self._slides:
            boxes = [window.grown(MINING_HALO_PX) for window in sorted(windows[id(slide)])]
            found = [
                find_peaks(logits, box, spec, floor=0.02)[:, :3]
                for box, (_, logits) in zip(
                    boxes, predict(net, slide.file.open(), boxes, []), strict=True
                )
            ]
            peaks.append(np.vstack([np.empty((0, 3)), *found]))
        decoys = best_decoys(self._slides, peaks, self._radius_um, DECOYS_PER_TARGET)
        self._decoys = Spots(self._slides, decoys)

    def draw_crops(self, count: int, rng: np.random.Generator) -> list[Crop]:
        pools = self._targets, self._decoys or self._background, self._background
        shares = (np.arange(count) + rng.random()) / count
        return [
            draw_crop(pools[pool], self.net.spec, self.schedule.crop_px, 0.25, rng)
            for pool in np.digitize(shares, [TARGET_SHARE, TARGET_SHARE + DECOY_SHARE])
        ]

    def _loss(self, forward: nn.Module, batch_size: int, rng: np.random.Generator) -> Tensor:
        crops = self.draw_crops(batch_size, rng)
        logits = augmented_logits(forward, crops, self.schedule.dulled_share)
        heat, known = (
            torch.from_numpy(np.stack(each)).to(logits)
            for each in zip(*map(self._target, crops), strict=True)
        )
        # Focal, so that the mass of easy background does not drown the few cells.
        errors = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
        focused = errors * (logits.sigmoid() - heat).square() * known[..., None]
        return focused.sum() / batch_size

    def _target(self, crop: Crop) -> tuple[Array, Array]:
        """A bump on each cell, and where that picture is to be believed."""
        slide, radius = crop.slide, self._radius_um
        to_cells = np.stack(
            [
                _nearest(crop, slide.cells[slide.cell_classes == name])
                for name in self.net.spec.classes
            ],
            axis=-1,
        )
        # The rest of a ganglion is no lesson in what a ganglion is not.
        to_any = np.minimum(to_cells.min(-1), _nearest(crop, slide.uncertain))
        known = covers(slide.known, crop.outputs_um) & (to_any > 1.5 * radius)
        return np.exp(-4.5 * (to_cells / radius) ** 2), known | (to_cells.min(-1) < 0.7 * radius)


def _nearest(crop: Crop, points: Points) -> Array:
    grid = crop.outputs_um
    near = points[np.abs(points - grid[0, 0]).max(1) < 2 * np.abs(grid[-1, -1] - grid[0, 0]).sum()]
    apart: Array = np.linalg.norm(grid[..., None, :] - near, axis=-1).min(-1, initial=np.inf)
    return apart


def best_decoys(
    slides: Sequence[LabelledSlide], peaks: Sequence[Array], radius_um: float, per_target: int
) -> list[Points]:
    """The strongest false alarms among `peaks` (x_um, y_um, score), for each slide."""
    alarms = [
        each[slide.is_false_alarm(each[:, :2], radius_um)]
        for slide, each in zip(slides, peaks, strict=True)
    ]
    wanted = per_target * sum(len(slide.cells) for slide in slides)
    floor = np.sort(np.vstack(alarms)[:, 2])[-wanted:].min(initial=np.inf)
    return [each[each[:, 2] >= floor, :2] for each in alarms]
