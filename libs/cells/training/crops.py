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
MAX_POINTS_PER_SLIDE = 20_000


class CropSampler:
    """Samples the points of slides that crops are drawn around.

    A patient is drawn in proportion to the square root of their number of points.
    """

    def __init__(self, slides: Sequence[LabelledSlide], points_um: Sequence[Points]) -> None:
        totals: Counter[str] = Counter()
        for slide, own_um in zip(slides, points_um, strict=True):
            totals[slide.entry.patient] += len(own_um)
        self._slides = slides
        self._points_um = [
            own_um[:: 1 + len(own_um) // MAX_POINTS_PER_SLIDE] for own_um in points_um
        ]
        self._cumulative_weights = np.cumsum(
            [
                len(own_um) / math.sqrt(totals[slide.entry.patient] or 1)
                for slide, own_um in zip(slides, points_um, strict=True)
            ]
        )

    def __bool__(self) -> bool:
        return any(map(len, self._points_um))

    def draw(self, rng: np.random.Generator) -> tuple[LabelledSlide, Array]:
        """Returns a random slide and one of its points, in microns."""
        position = rng.random() * self._cumulative_weights[-1]
        index = int(np.searchsorted(self._cumulative_weights, position, "right"))
        points_um = self._points_um[index]
        return self._slides[index], points_um[rng.integers(len(points_um))]


@dataclass(frozen=True)
class Crop:
    """Holds the pixels of a training crop, and where on its slide they lie."""

    slide: LabelledSlide
    pixels: Rgb
    # This is where each of the net's outputs lies on the slide, with shape (rows, columns, 2).
    outputs_um: Array
    # This is the point of the slide that the crop was drawn for, such as a labelled cell.
    anchor_um: Array


def draw_crop(
    sampler: CropSampler,
    spec: DenseSpec,
    schedule: NetConfig,
    jitter: float,
    rng: np.random.Generator,
) -> Crop:
    """Reads a randomly rotated, flipped and zoomed crop around a point from `sampler`.

    The point lands up to `jitter` of the crop's side from its centre.
    """
    slide, anchor_um = sampler.draw(rng)
    side_px = spec.window_px if isinstance(spec, TransformerSpec) else schedule.crop_px
    angle = rng.uniform(0, math.tau)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    zoom = math.exp(rng.uniform(*np.log(ZOOM_RANGE))) * rng.uniform(0.9, 1.1, 2)
    # This matrix maps an offset in the crop to one in the source pixels, and may flip it.
    to_source = rotation / zoom * (rng.choice([-1, 1]), 1)
    shift_px = rng.uniform(-jitter, jitter, 2) * side_px
    centre_px = anchor_um / spec.mpp + to_source @ shift_px
    reach_px = np.abs(to_source).sum(1) * side_px / 2 + 2
    source = Box.covering(*(centre_px - reach_px), *(centre_px + reach_px))
    pixels, _ = slide.file.open().read_with_damage(source, spec.mpp)
    corner_px = centre_px - (source.x, source.y) - 0.5 - to_source.sum(1) * (side_px - 1) / 2
    pixels = cv2.warpAffine(
        pixels,
        np.column_stack([to_source, corner_px]),
        (side_px, side_px),
        flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
    )
    offsets_px = np.arange(spec.stride_px / 2, side_px, spec.stride_px) - side_px / 2
    grid_px = np.stack(np.meshgrid(offsets_px, offsets_px), axis=-1)
    if rng.random() < schedule.shrunken_share:
        shrinkage = Shrinkage.draw(-shift_px, spec.mpp, rng)
        pixels = shrinkage.apply(pixels)
        grid_px = shrinkage.source_of(grid_px)
    return Crop(slide, pixels, (centre_px + grid_px @ to_source.T) * spec.mpp, anchor_um)
