"""Draws training crops straight from the slides, at a random angle and size."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Points, Rgb
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.training.shrinkage import Shrinkage
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.spec import DenseSpec, TransformerSpec
from mucosa.libs.slides import Box

# Tissue is shown this much smaller or larger. Infants' cells are small.
ZOOM_RANGE = 0.7, 1.3
MOST_SPOTS_PER_SLIDE = 20_000


class CropSampler:
    """Places to draw crops from. A patient with many gets more draws, but not in proportion."""

    def __init__(self, slides: Sequence[LabelledSlide], points: Sequence[Points]) -> None:
        totals: Counter[str] = Counter()
        for slide, each in zip(slides, points, strict=True):
            totals[slide.entry.patient] += len(each)
        self._slides = slides
        self._points = [each[:: 1 + len(each) // MOST_SPOTS_PER_SLIDE] for each in points]
        self._weights = np.cumsum(
            [
                len(each) / math.sqrt(totals[slide.entry.patient] or 1)
                for slide, each in zip(slides, points, strict=True)
            ]
        )

    def __bool__(self) -> bool:
        return any(map(len, self._points))

    def draw(self, rng: np.random.Generator) -> tuple[LabelledSlide, Array]:
        index = int(np.searchsorted(self._weights, rng.random() * self._weights[-1], "right"))
        return self._slides[index], self._points[index][rng.integers(len(self._points[index]))]


@dataclass(frozen=True)
class Crop:
    slide: LabelledSlide
    pixels: Rgb
    # Where on the slide, in microns, each of the net's outputs lies: (rows, columns, 2).
    outputs_um: Array
    # The point of the slide that the crop was drawn for, such as a labelled cell.
    spot_um: Array


def draw_crop(
    spots: CropSampler,
    spec: DenseSpec,
    schedule: NetConfig,
    jitter: float,
    rng: np.random.Generator,
) -> Crop:
    """The spot lands up to `jitter` of the crop's side from its centre."""
    slide, spot = spots.draw(rng)
    side_px = spec.window_px if isinstance(spec, TransformerSpec) else schedule.crop_px
    angle = rng.uniform(0, math.tau)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    zoom = math.exp(rng.uniform(*np.log(ZOOM_RANGE))) * rng.uniform(0.9, 1.1, 2)
    step = turn / zoom * (rng.choice([-1, 1]), 1)  # one crop pixel, in source pixels
    shift = rng.uniform(-jitter, jitter, 2) * side_px
    centre = spot / spec.mpp + step @ shift
    reach = np.abs(step).sum(1) * side_px / 2 + 2
    source = Box.covering(*(centre - reach), *(centre + reach))
    pixels, _ = slide.file.open().read_with_damage(source, spec.mpp)
    corner = centre - (source.x, source.y) - 0.5 - step.sum(1) * (side_px - 1) / 2
    pixels = cv2.warpAffine(
        pixels,
        np.column_stack([step, corner]),
        (side_px, side_px),
        flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
    )
    offsets = np.arange(spec.stride_px / 2, side_px, spec.stride_px) - side_px / 2
    grid = np.stack(np.meshgrid(offsets, offsets), axis=-1)
    if rng.random() < schedule.shrunken_share:
        shrinkage = Shrinkage.draw(-shift, spec.mpp, rng)
        pixels, grid = shrinkage.apply(pixels), shrinkage.source_of(grid)
    return Crop(slide, pixels, (centre + grid @ step.T) * spec.mpp, spot)
