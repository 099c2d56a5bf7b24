"""Segments a slide's tissue into layers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, softmax
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, DenseSpec, Net, TransformerSpec
from mucosa.libs.parallel import MapFn
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.cover import cover
from mucosa.libs.slides.raster import Raster, dilate
from mucosa.libs.slides.tissue import MASK_MPP

# These are the sides of a detector's and a segmenter's units of work, in pixels of the tissue mask.
REGION_PX = 128
SEGMENTED_REGION_PX = 156
# This margin is read around each region, in the net's pixels.
CONTEXT_PX = 48
# A transformer's windows lie at most this share of their side apart.
STEP_SHARE = 0.82
WINDOWS_PER_TASK = 6
# A window's weight grows with the distance from its edge, up to this many pixels of the mask.
MAX_WEIGHT = 16
# A patch of a layer is convincing if this share of it has at least this probability.
CONVINCING_SHARE = 0.4
CONVINCING_PROBABILITY = 0.9


@dataclass(frozen=True)
class Layers:
    """Holds the segmenter's probability for each layer, on the tissue mask's grid."""

    names: tuple[str, ...]
    tissue: Raster
    # Each layer has a channel from 0 to 255. They are bytes, because the map spans the slide.
    probabilities: Array

    def probability(self, name: str) -> Array:
        """Returns a layer's probabilities from 0 to 255, or zeros if the model lacks the layer."""
        if name not in self.names:
            return np.zeros(self.probabilities.shape[:2], np.uint8)
        return self.probabilities[..., self.names.index(name)]

    @functools.cached_property
    def likeliest(self) -> Array:
        """Returns each pixel's likeliest layer as an index into `names`, or -1 on glass."""
        likeliest = np.full(self.tissue.values.shape, -1, np.int8)
        likeliest[self.tissue.values] = self.probabilities[self.tissue.values].argmax(-1)
        return likeliest

    def mask(self, *names: str) -> Mask:
        """Marks the tissue whose likeliest layer is one of these."""
        # The last entry stands for glass.
        chosen: Mask = np.array([*(name in names for name in self.names), False])[self.likeliest]
        return chosen

    def convincing(self, name: str, share: float = CONVINCING_SHARE) -> Mask:
        """Marks the connected patches of a layer in which the net is sure of at least `share`.

        Tissue of a kind that the net has never seen gets some class too, but seldom a sure one.
        """
        mask = self.mask(name)
        patches: Array = cv2.connectedComponents(mask.view(np.uint8))[1][mask]
        sure = self.probability(name)[mask] >= 255 * CONVINCING_PROBABILITY
        is_convincing = np.bincount(patches, sure) >= share * np.bincount(patches)
        mask[mask] = is_convincing[patches]
        return mask

    def surely(self, names: tuple[str, ...], probability: float, margin_um: float) -> Mask:
        """Marks the tissue that has at least `probability` of one of these layers.

        It must also lie at least `margin_um` from any tissue that does not.
        """
        sure = np.any([self.probability(name) >= 255 * probability for name in names], axis=0)
        doubtful = dilate(self.tissue.values & ~sure, margin_um / self.tissue.mpp)
        certain: Mask = self.tissue.values & ~doubtful
        return certain


def regions_of(mask: Raster, side_px: int = REGION_PX) -> list[Box]:
    """Returns the squares of a mask that are not empty. Each is one unit of work."""
    return [box for box in mask.box.split(side_px) if mask.crop(box).values.any()]


def segment(
    spec: DenseSpec, tissue: Raster, work: Callable[[list[Box]], list[Raster]], spread: MapFn
) -> Layers:
    """Segments the tissue in parts, and averages the parts' probabilities where they overlap.

    `work` is `segment_parts`, given its net and slide wherever it runs.
    """
    votes = Raster(np.zeros((*tissue.values.shape, len(spec.classes)), np.uint16), tissue.mpp)
    for task_votes in spread(work, _tasks(tissue, spec)):
        for part_votes in task_votes:
            votes.add(part_votes)
    probabilities = np.zeros(votes.values.shape, np.uint8)
    tissue_votes = votes.values[tissue.values]
    probabilities[tissue.values] = np.rint(
        tissue_votes * (255 / tissue_votes.sum(1, np.float32, keepdims=True))
    )
    return Layers(spec.classes, tissue, probabilities)


def _tasks(tissue: Raster, spec: DenseSpec) -> list[list[Box]]:
    """Cuts the tissue into parts that the net sees at once, and groups them into units of work."""
    if not isinstance(spec, TransformerSpec):
        return [
            [tissue.crop(box).bounding_box()] for box in regions_of(tissue, SEGMENTED_REGION_PX)
        ]
    parts = cover(tissue, max(1, int(spec.window_px * STEP_SHARE * spec.mpp / tissue.mpp)))
    return [parts[i : i + WINDOWS_PER_TASK] for i in range(0, len(parts), WINDOWS_PER_TASK)]


def segment_parts(net: Net, slide: Slide, parts: list[Box]) -> list[Raster]:
    """Returns weighted probabilities for each part, or for a transformer's window around it."""
    spec = net.spec
    scale = MASK_MPP / spec.mpp
    if isinstance(spec, TransformerSpec):
        # Each window is centred on its tissue, which then has the most context on every side.
        centres = [(box.x + box.width / 2, box.y + box.height / 2) for box in parts]
        windows = [Box.around(x * scale, y * scale, spec.window_px) for x, y in centres]
        parts = [window.scaled(1 / scale) for window in windows]
    else:
        windows = [box.scaled(scale).grown(CONTEXT_PX).aligned(ALIGN_PX) for box in parts]
    # Any damage here was already listed when the tissue was found.
    results = predict(net, slide, windows, [])
    return [
        _votes(logits, window, part, spec)
        for window, part, (_, logits) in zip(windows, parts, results, strict=True)
    ]


def _votes(logits: Array, window: Box, part: Box, spec: DenseSpec) -> Raster:
    """Resamples the net's output for a window to a part of the tissue mask's grid."""
    grid = Raster(np.empty((part.height, part.width)), MASK_MPP, part.x, part.y)
    points_px = grid.centres() / spec.mpp - (window.x, window.y)
    x, y = cv2.split((points_px / spec.stride_px - 0.5).astype(np.float32))
    probabilities = [
        cv2.remap(probability, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for probability in cv2.split(np.rint(255 * softmax(logits)).astype(np.uint8))
    ]
    # Where windows overlap, each counts by how much context it has there.
    to_far_edges_px = (window.width, window.height) - points_px
    to_edge_px = np.minimum(points_px, to_far_edges_px).min(-1, keepdims=True)
    weights = (to_edge_px * spec.mpp / MASK_MPP).clip(1, MAX_WEIGHT).astype(np.uint16)
    return grid.with_values(np.dstack(probabilities) * weights)
